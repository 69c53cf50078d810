"""Puts the whole weekly review together, and sends it to channels."""

import logging
from collections.abc import Collection, Iterator
from functools import cache, partial
from typing import Any

from django.db import transaction
from django.utils import translation
from django.utils.translation import gettext as _

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.config.languages import Language
from skillapp.config.message import Message, comma_list, translated
from skillapp.errors import Refusal
from skillapp.health.links import public_url
from skillapp.models.alerts import Channel, Delivery
from skillapp.monitoring.alerts.channels import get_channels
from skillapp.monitoring.alerts.deliveries import queue
from skillapp.monitoring.alerts.notices import Notice, NoticeType
from skillapp.monitoring.alerts.ownership import Teams
from skillapp.monitoring.review.agent_sections import chain_sections, dispatch_sections
from skillapp.monitoring.review.export import Format, as_data, as_html, file_name, shown_rows, with_aside
from skillapp.monitoring.review.facts import Reads
from skillapp.monitoring.review.review import Review, review_of
from skillapp.monitoring.review.scope import EVERYTHING, Scope
from skillapp.monitoring.review.sections import Section
from skillapp.monitoring.review.weeks import Week, due_week

_FIRST_FINDINGS = 5

logger = logging.getLogger(__name__)


def weekly_review(week: Week, *, actor: Actor, teams: Teams = None) -> Review:
    return _review(week, Scope.of(actor, teams), Reads())


def send_review(week: Week, channels: Collection[int], *, actor: Actor, teams: Teams = None) -> list[Delivery]:
    """A shared channel gets the review of `teams`. A team's channel always gets that team's."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    if not channels:
        raise Refusal(Message("No channel was chosen."), hint=Message("Choose at least one."))
    readers = {channel.pk: (channel.team, channel.language) for channel in get_channels(channels)}
    owners = {team for team, _language in readers.values()}
    for team in owners:
        authorize(actor, Right.OPERATE, OfTeam(team))
    shared, reads = Scope.of(actor, teams), Reads()
    notices = {reader: _notice_for(week, shared, reads, *reader) for reader in set(readers.values())}
    with audited_change(actor, "review.send", week.name) as change:
        chosen = get_channels(channels)
        change.after = {"channels": [channel.name for channel in chosen]}
        change.team = next(iter(owners)) if len(owners) == 1 else ""
        return [_queue(*notices[readers[channel.pk]], channel) for channel in chosen]


def send_due_review() -> None:
    week = due_week()
    awaiting = Channel.objects.filter(weekly_review=True, reviewed__lt=week.monday)
    notice_for = cache(partial(_notice_for, week, EVERYTHING, Reads()))
    for channel in awaiting:
        notice, scope = notice_for(channel.team, channel.language)
        with transaction.atomic():
            if awaiting.filter(pk=channel.pk, team=channel.team).update(reviewed=week.monday):
                _queue(notice, scope, channel)


def _review(week: Week, scope: Scope, reads: Reads) -> Review:
    return review_of(week, scope, reads, _added_sections(week, scope, reads))


def _notice_for(week: Week, shared: Scope, reads: Reads, team: str, language: str) -> tuple[Notice, Scope]:
    """A webhook's `data` is for programs, so it is English in every language."""
    scope = Scope.of_team(team) if team else shared
    with translation.override(Language.ENGLISH):
        review = _review(week, scope, reads)
        data = as_data(review)
    with translation.override(language):
        return _notice(review if language == Language.ENGLISH else _review(week, scope, reads), data), scope


def _queue(notice: Notice, scope: Scope, channel: Channel) -> Delivery:
    return queue(notice, channel, about=None if scope.shown is None else sorted(scope.shown))


def _notice(review: Review, data: dict[str, Any]) -> Notice:
    figures = (_labelled(each.column.title, with_aside(each.text, each.before)) for each in shown_rows(review.total)[0])
    findings = (
        f"{rank}. {_labelled(each.topic.skill, each.text)}"
        for rank, each in enumerate(review.findings[:_FIRST_FINDINGS], 1)
    )
    follow_up = (_labelled(each.title, each.sentence) for each in review.sections if each.key == "follow_up")
    lines = [review.total.sentence, " · ".join(figures), *findings, *follow_up]
    files = {file_name(review, Format.HTML): as_html(review)}
    return Notice(NoticeType.REVIEW, review.title, lines, public_url(review.path), data, files)


def _labelled(label: str, text: str) -> str:
    return translated(comma_list([label, text], ": "))


def _added_sections(week: Week, scope: Scope, reads: Reads) -> Iterator[Section]:
    for name, sections in (("agent", dispatch_sections), ("chains", chain_sections)):
        try:
            yield from sections(week.period, week.before, scope, reads)
        except Exception:
            # The findings must not be lost for the sake of one section.
            logger.exception("The weekly review's %s section failed.", name)
            yield Section(name, name, _("This section could not be made. The server's log says why."))
