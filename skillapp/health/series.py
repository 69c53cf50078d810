"""Figures from the rollups, for pages, routes, alerts and reviews. The caller has checked the right to view them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from skillapp.calllog.facets import LIFETIME, Facet
from skillapp.calllog.periods import DAY, WEEK, Period
from skillapp.calllog.rollups import COUNTS_AND_TIMES, read_rollups
from skillapp.health.measures import Measures
from skillapp.models.calls import Rollup
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable

Split = Literal["skill", "version"]

_SPARKLINE_POINTS = 14


@dataclass(frozen=True)
class Trend:
    total: Measures
    series: list[Measures]

    @property
    def buckets(self) -> list[dict[str, int]]:
        return [point.outcomes for point in self.series]


@dataclass
class Tally:
    """The calls with one value of a facet: one caller, error code, parameter, step or kind of recovery."""

    value: str
    first_at: float
    last_at: float
    calls: int = 0
    """For a parameter, a call counts once for each kind of problem that it had."""
    details: dict[str, int] = field(default_factory=dict)
    """Calls by outcome, or for a parameter by kind. The most frequent is first."""
    measures: Measures = field(default_factory=Measures)
    """These are empty for a parameter."""


def measures_by(
    split: Split | None,
    periods: Sequence[Period],
    *,
    skills: Collection[str] | None = None,
    version: str | None = None,
    percentiles: bool = False,
) -> dict[str, list[Measures]]:
    """For each skill or version that had calls, its measures in each period. Any other key gives empty ones."""
    found: dict[str, list[Measures]] = defaultdict(lambda: [Measures() for _ in periods])
    scope: dict[str, Any] = {"skills": skills, "version": version}
    facets = [Facet.OUTCOME, Facet.FLAG, *([Facet.LATENCY] if percentiles else [])]
    by = ["facet", "value", *([split] if split else [])]
    for row in read_rollups(facets, periods, by, **scope):
        _add(found[row[3] if split else ""][row[0]], row)
    return found


def _add(measures: Measures, row: tuple[Any, ...]) -> None:
    """The row begins with its period, facet and value, and ends with its counts."""
    facet, value = row[1], row[2]
    if facet == "outcome":
        measures.count(value, row[-3], row[-2], row[-1])
    elif facet == "flag":
        measures.flags[value] += row[-3]
    else:
        measures.bins[int(value)] = row[-3], row[-1]


class Overview:
    """Every skill's measures in a period and around it, from one reading of the period's buckets."""

    def __init__(self, period: Period, recent: Sequence[Period], skills: Collection[str] | None = None) -> None:
        steps, whole = sparkline_steps(period), len(recent)
        self.series = [Measures() for _ in steps]
        """The measures of all skills together, in each step of the period."""
        self.by_skill: dict[str, list[Measures]] = defaultdict(lambda: [Measures() for _ in range(whole + 2)])
        """Each skill's measures in the recent periods, the period and the one before."""
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        periods = [*steps, *recent, period.before()]
        places = [*[whole] * len(steps), *range(whole), whole + 1]
        for row in read_rollups([Facet.OUTCOME, Facet.FLAG], periods, ["facet", "value", "skill"], skills=skills):
            _add(self.by_skill[row[3]][places[row[0]]], row)
            if row[0] < len(steps):
                _add(self.series[row[0]], row)
                self._rows[row[3]].append(row)

    def trend(self, skill: str) -> Trend:
        series = [Measures() for _ in self.series]
        for row in self._rows.get(skill, ()):
            _add(series[row[0]], row)
        return Trend(Measures.total(series), series)


def measures_in(
    periods: Sequence[Period],
    *,
    skills: Collection[str] | None = None,
    version: str | None = None,
    percentiles: bool = False,
) -> list[Measures]:
    return measures_by(None, periods, skills=skills, version=version, percentiles=percentiles)[""]


def first_calls(skill: str, period: Period) -> dict[str, float]:
    """When each version was first called, at any time up to the period's end."""
    rows = read_rollups([Facet.OUTCOME], [Period(0, period.end)], ["version"], skills=[skill], amounts=COUNTS_AND_TIMES)
    return {number: first_at for _, number, *_amounts, first_at, _last_at in rows}


def logged_names(containing: str = "") -> list[str]:
    """The skills that have calls and are not published, in alphabetical order."""
    rollups = Rollup.objects.filter(facet=Facet.OUTCOME, span=LIFETIME, skill__icontains=storable(containing))
    unpublished = rollups.exclude(skill__in=Skill.objects.values("name"))
    return list(unpublished.order_by("skill").values_list("skill", flat=True).distinct())


def skill_trends(names: Collection[str], period: Period | None = None) -> dict[str, Trend]:
    """Reads rates and a sparkline for each skill in one query. The period is the last 7 days by default."""
    series = measures_by("skill", sparkline_steps(period or Period.last(WEEK)), skills=names)
    return {name: Trend(Measures.total(series[name]), series[name]) for name in names}


def sparkline_steps(period: Period) -> list[Period]:
    step = period.step
    longer = step * max(1, period.seconds // step // _SPARKLINE_POINTS)
    return period.steps(longer if longer < DAY or step >= DAY else step)


def tallies(facet: Facet, skill: str, period: Period, version: str | None = None) -> list[Tally]:
    """Returns one skill's tallies, the most frequent first."""
    return tallies_by_skill(facet, period, skills=[skill], version=version).get(skill, [])


def tallies_by_skill(
    facet: Facet, period: Period, *, skills: Collection[str] | None = None, version: str | None = None
) -> dict[str, list[Tally]]:
    by = ["skill", "value", "detail"]
    rows = read_rollups(facet, [period], by, skills=skills, version=version, amounts=COUNTS_AND_TIMES)
    found: dict[str, dict[str, Tally]] = defaultdict(dict)
    for _, skill, value, detail, calls, timed, total_ms, first_at, last_at in sorted(rows, key=lambda row: -row[4]):
        tally = found[skill].setdefault(value, Tally(value, first_at, last_at))
        tally.calls += calls
        tally.details[detail] = calls
        tally.first_at, tally.last_at = min(tally.first_at, first_at), max(tally.last_at, last_at)
        if facet not in (Facet.WRONG, Facet.REPAIRED):
            tally.measures.count(detail, calls, timed, total_ms)
    return {
        skill: sorted(each.values(), key=lambda tally: (-tally.calls, tally.value)) for skill, each in found.items()
    }
