"""The review's own sections."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from django.db.models import Max
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from skillapp.calllog.facets import SPANS, Facet
from skillapp.calllog.periods import QUARTER, Period, local_time
from skillapp.health.formatting import count, percent
from skillapp.health.links import CallLinks, calls_path
from skillapp.health.measures import Measures
from skillapp.kinds.registry import callable_kinds
from skillapp.models.calls import Feedback, Rollup
from skillapp.models.catalog import Skill
from skillapp.monitoring.review.facts import Reads, SkillWeek, marks_in
from skillapp.monitoring.review.scope import Scope
from skillapp.monitoring.review.sections import Cell, Column, Compared, LazyRows, Link, Section, Unit
from skillapp.monitoring.review.weeks import Week
from skillapp.releases.statistics import wilson

RARE_CALLS = 5
_MOST_CALLS = 0.8


def measure_columns() -> list[Column]:
    return [
        Column("calls", _("Calls"), Unit.COUNT),
        Column("success_rate", _("Success rate"), Unit.RATE, "up"),
        Column("fault_rate", _("Fault rate"), Unit.RATE, "down"),
        Column("param_error_rate", _("Parameter errors"), Unit.RATE, "down"),
        Column("avg_ms", _("Average latency"), Unit.MS, "down"),
        Column("p95_ms", _("p95 latency"), Unit.MS, "down"),
    ]


def measure_cells(now: Measures, before: Measures, period: Period, calls: dict[str, str] | None) -> list[Compared]:
    """`calls` is the filter that lists the calls behind the figures. With None, they are no links."""
    links = CallLinks(period, closed=not now.calls or calls is None, **calls or {})

    def cell(measure: str, **filters: Any) -> Compared:
        small = measure != "calls" and (now.small or before.small)
        path = links.to(**filters)
        return Compared(
            getattr(now, measure), getattr(before, measure), path, small, now.clearly_differs(before, measure)
        )

    return [
        cell("calls"),
        cell("success_rate", outcome="declined,invalid,fault,timeout,refused"),
        cell("fault_rate", outcome="fault,timeout"),
        cell("param_error_rate", outcome="invalid"),
        cell("avg_ms", min_latency_ms=now.avg_ms),
        cell("p95", min_latency_ms=now.p95),
    ]


def skills_section(skills: Collection[SkillWeek], week: Week, scope: Scope) -> Section:
    called = [skill for skill in skills if skill.now.measures.calls or skill.before.measures.calls]
    called.sort(key=lambda skill: (-skill.now.measures.calls, skill.name))
    calls = [skill.now.measures.calls for skill in called if skill.now.measures.calls]
    total, total_before = sum(calls), sum(skill.before.measures.calls for skill in called)

    def row_of(skill: SkillWeek) -> list[Cell]:
        return [
            Link(skill.name, _health_path(skill.name, week.period, scope)),
            Compared(_share(skill.now.measures.calls, total), _share(skill.before.measures.calls, total_before)),
            *measure_cells(skill.now.measures, skill.before.measures, week.period, _calls_of(skill.name, scope)),
        ]

    columns = [Column("skill", _("Skill")), Column("share", _("Share"), Unit.RATE), *measure_columns()]
    return Section("skills", _("Calls by skill"), _spread(calls), columns, LazyRows(called, row_of))


def _calls_of(skill: str, scope: Scope) -> dict[str, str] | None:
    return {"skill": skill} if scope.reads(skill) else None


def _health_path(skill: str, period: Period, scope: Scope) -> str:
    if "/" in skill:  # an imported name may hold a slash, which no skill's address can
        return calls_path(period, skill=skill) if scope.reads(skill) else ""
    last_day = local_time(period.end - 1).date()
    return f"{reverse('skill-health', args=[skill])}?from={period.starts_at.date()}&to={last_day}"


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _spread(calls: list[int]) -> str:
    if len(calls) < 2:
        return _("One skill took every call.") if calls else _("No skill was called.")
    most = _MOST_CALLS * sum(calls)
    few, theirs = next(pair for pair in enumerate(accumulate(calls), 1) if pair[1] >= most)
    sentence = _("%(few)s of the %(skills)s skills that were called took %(share)s of the calls.")
    return sentence % {"few": count(few), "skills": count(len(calls)), "share": percent(theirs / sum(calls))}


def unused_section(skills: Collection[SkillWeek], week: Week, scope: Scope, reads: Reads) -> Section:
    calls = {skill.name: skill.now.measures.calls for skill in skills}
    served = reads.once(_owners_of_served, week.period)
    owners = {name: owner for name, owner in served.items() if scope.shows(name) and calls.get(name, 0) < RARE_CALLS}
    last_called = reads.once(_last_called, week.period) if owners else {}
    never = _("never")

    def row_of(name: str) -> list[Cell]:
        path = reverse("skill", args=[name])
        return [Link(name, path), calls.get(name, 0), last_called.get(name, never), owners[name]]

    rows = LazyRows(sorted(owners, key=lambda name: (calls.get(name, 0), last_called.get(name, ""), name)), row_of)
    sentence = ngettext(
        "%(skills)s skill in service had fewer than %(rare)s calls. Improve its description, or retire it.",
        "%(skills)s skills in service had fewer than %(rare)s calls. Improve their descriptions, or retire them.",
        len(rows),
    )
    sentence = sentence if rows else _("No skill in service had fewer than %(rare)s calls.")
    columns = [
        Column("skill", _("Skill")),
        Column("calls", _("Calls"), Unit.COUNT),
        Column("last_called", _("Last called")),
        Column("owner", _("Owner")),
    ]
    figures = {"skills": count(len(rows)), "rare": RARE_CALLS}
    return Section("unused", _("Rarely or never used"), sentence % figures, columns, rows)


def _owners_of_served(period: Period) -> dict[str, str]:
    served = Skill.objects.filter(enabled=True, retired=False, stable__isnull=False, created_at__lt=period.ends_at)
    rows = served.filter(kind__in=callable_kinds()).values_list("name", "owner", "author")
    return {name: owner or author for name, owner, author in rows}


def _last_called(period: Period) -> dict[str, str]:
    last: dict[str, float] = {}
    # Days are UTC, so the last of them may reach past the week's end: the finer buckets make up that part.
    for span, start, end in Period(period.start - 400 * SPANS[-1], period.end).cover():
        buckets = Rollup.objects.filter(facet=Facet.OUTCOME, span=span, start__gte=start, start__lt=end)
        for skill, at in buckets.values_list("skill").annotate(Max("last_at")):
            last[skill] = max(at, last.get(skill, 0))
    day_of = cache(lambda quarter: local_time(quarter * QUARTER).date().isoformat())
    return {skill: day_of(at // QUARTER) for skill, at in last.items()}


def releases_section(skills: Collection[SkillWeek]) -> Section:
    releases = sorted(((each, skill.name) for skill in skills for each in skill.releases), key=lambda pair: pair[0].id)
    results = {"promoted": _("promoted"), "aborted": _("aborted"), "running": _("under way")}
    rows: list[list[Cell]] = [
        [Link(name, reverse("release", args=[each.id])), each.stable, each.canary, results[each.state], each.reason]
        for each, name in releases
    ]
    states = Counter(each.state for each, _name in releases)
    sentence = _("%(promoted)s promoted, %(aborted)s aborted and %(running)s under way.") % states
    titles = {
        "skill": _("Skill"),
        "stable": pgettext("version", "From"),
        "canary": pgettext("version", "To"),
        "result": _("Result"),
        "reason": _("Why"),
    }
    columns = [Column(*pair) for pair in titles.items()]
    return Section("releases", _("Releases"), sentence if rows else _("No release ran."), columns, rows)


def accuracy_section(week: Week, scope: Scope, reads: Reads) -> Section:
    marks: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for skill, version, mark, marked in reads.once(marks_in, week.period):
        if scope.reads(skill):
            marks[skill, version][mark] = marked
    total = sum(marks.values(), Counter[str]())
    figures = {"right": count(total[Feedback.Mark.RIGHT]), "marked": count(total.total())}
    none = _("No call is marked yet. Success says only that a skill answered: mark a sample to learn if it was right.")
    sentence = _("%(right)s of %(marked)s marked calls were right.") % figures if marks else none
    columns = [
        Column("skill", _("Skill")),
        Column("version", _("Version")),
        Column("marked", _("Marked"), Unit.COUNT),
        Column("accuracy", _("Accuracy"), Unit.RATE),
        Column("interval", _("95% interval")),
        Column("wrong_result", _("Wrong result"), Unit.COUNT),
        Column("wrong_skill", _("Wrong skill"), Unit.COUNT),
    ]
    rows = [list(_accuracy_cells(*key, marks[key], week.period)) for key in sorted(marks)]
    link = Link(_("Mark a sample"), f"{reverse('review-sample')}?week={week.name}{scope.query}")
    return Section("accuracy", _("Accuracy"), sentence, columns, rows, link)


def _accuracy_cells(skill: str, version: str, marks: Counter[str], period: Period) -> Iterator[Cell]:
    right, marked = marks[Feedback.Mark.RIGHT], marks.total()
    yield from (skill, version, marked)
    yield Link(right / marked, calls_path(period, skill=skill, version=version, mark=Feedback.Mark.RIGHT))
    yield "{:.0%} – {:.0%}".format(*wilson(right, marked))
    for mark in (Feedback.Mark.WRONG_RESULT, Feedback.Mark.WRONG_SKILL):
        yield Link(marks[mark], calls_path(period, skill=skill, version=version, mark=mark))
