"""Puts the whole weekly review together, and sends it to channels."""

import logging
from collections.abc import Collection, Iterator
from functools import cache, partial

from django.db import transaction
from django.utils.translation import gettext as _

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.config.message import Message, joined
from skillapp.errors import Refusal
from skillapp.health.links import public_url
from skillapp.models.alerts import Channel, Delivery
from skillapp.monitoring.alerts.channels import get_channels
from skillapp.monitoring.alerts.deliveries import queue
from skillapp.monitoring.alerts.notices import Notice, NoticeType
from skillapp.monitoring.alerts.ownership import Teams
from skillapp.monitoring.review.agent_sections import chain_sections, dispatch_sections
from skillapp.monitoring.review.export import Format, as_data, as_html, file_name, shown_rows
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
    owners = {channel.pk: channel.team for channel in get_channels(channels)}
    for team in owners.values():
        authorize(actor, Right.OPERATE, OfTeam(team))
    shared, reads = Scope.of(actor, teams), Reads()
    notices = {team: _notice_for(week, shared, reads, team) for team in set(owners.values())}
    with audited_change(actor, "review.send", week.name) as change:
        chosen = get_channels(channels)
        change.after = {"channels": [channel.name for channel in chosen]}
        change.team = next(iter(notices)) if len(notices) == 1 else ""
        return [_queue(*notices[owners[channel.pk]], channel) for channel in chosen]


def send_due_review() -> None:
    week = due_week()
    awaiting = Channel.objects.filter(weekly_review=True, reviewed__lt=week.monday)
    notice_for = cache(partial(_notice_for, week, EVERYTHING, Reads()))
    for channel in awaiting:
        notice, scope = notice_for(channel.team)
        with transaction.atomic():
            if awaiting.filter(pk=channel.pk, team=channel.team).update(reviewed=week.monday):
                _queue(notice, scope, channel)


def _review(week: Week, scope: Scope, reads: Reads) -> Review:
    return review_of(week, scope, reads, _added_sections(week, scope, reads))


def _notice_for(week: Week, shared: Scope, reads: Reads, team: str) -> tuple[Notice, Scope]:
    scope = Scope.of_team(team) if team else shared
    return _notice(_review(week, scope, reads)), scope


def _queue(notice: Notice, scope: Scope, channel: Channel) -> Delivery:
    return queue(notice, channel, about=None if scope.shown is None else sorted(scope.shown))


def _notice(review: Review) -> Notice:
    figures = (
        f"{each.column.title}: {each.text}" + (f" ({each.before})" if each.before else "")
        for each in shown_rows(review.total)[0]
    )
    findings = (
        f"{rank}. {each.topic.skill}: {joined(each.advice.evidence, each.advice.cause, each.advice.next_step)} "
        + _("Owner: %(owner)s.") % {"owner": each.owner}
        for rank, each in enumerate(review.findings[:_FIRST_FINDINGS], 1)
    )
    follow_up = (f"{each.title}: {each.sentence}" for each in review.sections if each.key == "follow_up")
    lines = [review.total.sentence, " · ".join(figures), *findings, *follow_up]
    files = {file_name(review, Format.HTML): as_html(review)}
    return Notice(NoticeType.REVIEW, review.title, lines, public_url(review.path), as_data(review), files)


def _added_sections(week: Week, scope: Scope, reads: Reads) -> Iterator[Section]:
    for name, sections in (("agent", dispatch_sections), ("chains", chain_sections)):
        try:
            yield from sections(week.period, week.before, scope, reads)
        except Exception:
            # The findings must not be lost for the sake of one section.
            logger.exception("The weekly review's %s section failed.", name)
            yield Section(name, name, _("This section could not be made. The server's log says why."))
