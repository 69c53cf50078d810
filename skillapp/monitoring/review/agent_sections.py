"""The review's sections on the dispatcher and on chains. Conversations in the chat playground are left out."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar
from urllib.parse import urlencode

from django.db.models import Count, F, Q, QuerySet
from django.urls import reverse
from django.utils.translation import gettext as _

from skillapp.access.actor import SYSTEM
from skillapp.agent.dispatch.selection import normalized
from skillapp.calllog.periods import Period
from skillapp.calllog.record import Source
from skillapp.models.agent import Dispatch, DispatchFeedback
from skillapp.monitoring.review.facts import Reads
from skillapp.monitoring.review.scope import EVERYTHING, Scope
from skillapp.monitoring.review.sections import Cell, Column, Compared, Link, Section, Unit
from skillapp.workflows.chains.logged import covering_workflows, find_chains
from skillapp.workflows.chains.mining import Chain

_ROWS = 10
_CHAINS = 5
_REQUESTS_READ = 2_000
_FEW_MARKS = 20

T = TypeVar("T")
Tally = dict[str, tuple[int, int]]
"""By the right skill: the dispatches that chose it, and all those with feedback."""


def dispatch_sections(
    week: Period, before: Period, scope: Scope = EVERYTHING, reads: Reads | None = None
) -> Iterator[Section]:
    reads, whole = reads or Reads(), scope.readable is None
    if whole and not (_dispatches(week).exists() or _marks(week).exists()):
        return
    marks = [_within(scope, reads.once(_tally, period)) for period in (week, before)]
    choices = [Counter(_within(scope, reads.once(_choices, period))) for period in (week, before)]
    if whole or marks[0] or choices[0]:
        yield _accuracy(week, *marks)
        yield _spread(week, *choices)
    if whole:  # a request that found no skill is no team's
        yield _unserved(week)


def chain_sections(
    week: Period, before: Period, scope: Scope = EVERYTHING, reads: Reads | None = None
) -> Iterator[Section]:
    """The log is mined once for all readers. Each gets the chains that keep to the skills which they may view."""
    every_chain = (reads or Reads()).once(_chains, week)
    chains = [chain for chain in every_chain if all(map(scope.reads, chain.skills))][:_CHAINS]
    if not chains:
        return
    page = f"{reverse('chains')}?{urlencode({'from': week.starts_at.isoformat(), 'to': week.ends_at.isoformat()})}"
    page += scope.query
    yield Section(
        "chains",
        _("Chains that could be workflows"),
        _("As one workflow, the best would have saved about %(turns)s model turns.")
        % {"turns": f"{chains[0].turns_saved:,}"},
        columns=[
            Column("chain", _("Chain")),
            Column("count", _("Times"), Unit.COUNT),
            Column("turns_saved", _("Turns saved"), Unit.COUNT),
            Column("workflows", _("Already in")),
        ],
        rows=[
            [Link(" → ".join(one.skills), page), one.count, one.turns_saved, _workflows(one, scope)] for one in chains
        ],
        link=Link(_("All chains"), page),
    )


def _chains(week: Period) -> list[Chain]:
    return find_chains(week, actor=SYSTEM).chains


def _workflows(chain: Chain, scope: Scope) -> str:
    return ", ".join(filter(scope.reads, covering_workflows(chain)))


def _within(scope: Scope, by_skill: Mapping[str, T]) -> dict[str, T]:
    return {skill: value for skill, value in by_skill.items() if scope.reads(skill)}


def _accuracy(week: Period, now: Tally, then: Tally) -> Section:
    title, link = _("Selection accuracy"), Link(_("Dispatches with no feedback"), _path(week, mark="none"))
    if not now:
        sentence = _("No dispatch got feedback. Name the right skill for a few, and the accuracy appears here.")
        return Section("selection", title, sentence, link=link)
    right, marked = (sum(column) for column in zip(*now.values(), strict=True))
    sentence = _("The right skill was chosen in %(right)d of the %(marked)d dispatches with feedback (%(rate).0f%%).")
    rows: list[list[Cell]] = []
    for skill, (own_right, own) in sorted(now.items(), key=lambda row: (row[1][0] - row[1][1], row[0]))[:_ROWS]:
        old_right, old = then.get(skill, (0, 0))
        accuracy = Compared(own_right / own, old_right / old if old else None, small=min(own, old) < _FEW_MARKS)
        rows.append([skill or _("No skill"), own, accuracy])
    columns = [
        Column("skill", _("Right skill")),
        Column("marked", _("With feedback"), Unit.COUNT),
        Column("accuracy", _("Chosen"), Unit.RATE, better="up"),
    ]
    sentence %= {"right": right, "marked": marked, "rate": 100 * right / marked}
    return Section("selection", title, sentence, columns, rows, Link(_("Wrong choices"), _path(week, mark="wrong")))


def _spread(week: Period, now: Counter[str], then: Counter[str]) -> Section:
    title = _("Spread of choices")
    if not now:
        return Section("choices", title, _("No skill was chosen."))
    [(first, most)] = now.most_common(1)
    sentence = _("Skills chosen: %(skills)d. %(first)s took the most, %(share).0f%% of %(total)d choices.")
    sentence %= {"skills": len(now), "first": first, "share": 100 * most / now.total(), "total": now.total()}
    rows: list[list[Cell]] = [
        [
            skill,
            Link(count, _path(week, skill=skill)),
            Compared(count / now.total(), then[skill] / then.total() if then else None),
        ]
        for skill, count in now.most_common(_ROWS)
    ]
    columns = [
        Column("skill", _("Skill")),
        Column("chosen", _("Chosen"), Unit.COUNT),
        Column("share", _("Share"), Unit.RATE),
    ]
    return Section("choices", title, sentence, columns, rows, Link(_("All dispatches"), _path(week)))


def _unserved(week: Period) -> Section:
    """Lists the requests that found no skill, and those that feedback says should have found none."""
    title = _("Requests that no skill served")
    found = _dispatches(week).filter(Q(ending=Dispatch.Ending.NO_SKILL) | Q(feedback__right_skill=""))
    requests = list(found.exclude(message="").order_by("-id").values_list("id", "message")[:_REQUESTS_READ])
    if not (total := found.count()):
        return Section("unserved", title, _("A skill was found for every request."))
    newest = {normalized(text): Link(text[:200], reverse("dispatch", args=[pk])) for pk, text in reversed(requests)}
    counts = Counter(normalized(text) for _pk, text in requests)
    sentence = _("No skill served %(total)d of %(all)d messages. One that recurs may need a skill, or an example.")
    return Section(
        "unserved",
        title,
        sentence % {"total": total, "all": _dispatches(week).count()},
        [Column("request", _("Request")), Column("times", _("Times"), Unit.COUNT)],
        [[newest[text], count] for text, count in counts.most_common(_ROWS)],
        Link(_("All that found no skill"), _path(week, ending=Dispatch.Ending.NO_SKILL)),
    )


def _dispatches(period: Period) -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(source=Source.API, at__gte=period.starts_at, at__lt=period.ends_at)


def _marks(period: Period) -> QuerySet[DispatchFeedback]:
    within = {"dispatched_at__gte": period.starts_at, "dispatched_at__lt": period.ends_at}
    return DispatchFeedback.objects.filter(source=Source.API, **within)


def _tally(period: Period) -> Tally:
    right = Count("pk", filter=Q(chosen=F("right_skill")))
    rows = _marks(period).values_list("right_skill").annotate(agreed=right, marked=Count("pk"))
    return {skill: (agreed, marked) for skill, agreed, marked in rows}


def _choices(period: Period) -> Counter[str]:
    rows = _dispatches(period).exclude(skill="").values_list("skill").annotate(Count("pk")).order_by("skill")
    return Counter(dict(rows))


def _path(week: Period, **terms: str) -> str:
    within = {"source": Source.API, "from": week.starts_at.isoformat(), "to": week.ends_at.isoformat()}
    return f"{reverse('dispatches')}?{urlencode(within | terms)}"
