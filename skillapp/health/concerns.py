"""Finds what needs attention. Among many skills some look bad by chance, so all of them are tested together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from skillapp.calllog.facets import latency_bin
from skillapp.calllog.record import FAULTY, Outcome
from skillapp.health.measures import SMALL_SAMPLE, Measures
from skillapp.health.significance import FEWEST_EVENTS, Share, discovery_cutoff, p_above, p_risen
from skillapp.releases.statistics import ONE_SIDED_95, rate, wilson
from skillapp.results.flags import FlagKind

SLOWER_BY = 2
SLOWER_BY_MS = 50
USUAL_CALLS = 100


class ConcernKind(StrEnum):
    """The kinds are listed with the most urgent first."""

    FAULTS = "faults"
    FAILING = "failing"
    """Most calls do not succeed, and no one outcome is a concern by itself."""
    FLAGGED = "flagged"
    REFUSED = "refused"
    INVALID = "invalid"
    DECLINED = "declined"
    SLOW = "slow"
    SILENT = "silent"


OUTCOMES_OF: dict[ConcernKind, Sequence[str]] = {
    ConcernKind.FAULTS: sorted(FAULTY),
    ConcernKind.REFUSED: [Outcome.REFUSED],
    ConcernKind.INVALID: [Outcome.INVALID],
    ConcernKind.DECLINED: [Outcome.DECLINED],
    ConcernKind.FAILING: [outcome for outcome in Outcome if outcome is not Outcome.OK],
}
_MOSTLY = 0.5
_LIMITS = {ConcernKind.FAULTS: 0.02, ConcernKind.REFUSED: 0.02, ConcernKind.INVALID: 0.05}
_RATES = [*((kind, "") for kind in OUTCOMES_OF), *((ConcernKind.FLAGGED, flag.value) for flag in FlagKind)]
_RISE = 0.10
_DRIFT = 0.02  # how far a healthy skill's rate may move by itself
_CLEARLY_WORSE = 1.5
_DAY = 1  # the place of the last 24 hours among the windows, when there is a longer one


@dataclass(frozen=True)
class Concern:
    skill: str
    kind: ConcernKind
    window: int
    """The index of the window that shows it."""
    events: int
    calls: int
    now: float | None
    usual: float | None
    """A rate, or for `SLOW` an average in milliseconds, or for `SILENT` a number of calls."""
    over: bool = False
    """True when the last 24 hours had enough calls to judge by, and were within the limit."""
    flag: str = ""


def concerns(by_skill: Mapping[str, Sequence[Measures]]) -> list[Concern]:
    """Each skill has its measures in windows from the shortest to the longest, and last in the period before.

    The measures of a skill that `looks_slow` need their latency bins.
    """
    called = {skill: measures for skill, measures in by_skill.items() if measures[-2].calls}
    tests, p_values = {}, list[float]()
    for skill, measures in called.items():
        if any(map(_could_show_trouble, measures[:-1])):
            tests[skill] = _p_values(measures)
            p_values += (p for windows in tests[skill].values() for p in windows.values())
        else:  # its tests could find nothing, and still count among all tests
            p_values += [1] * (len(_RATES) + 1) * sum(1 for window in measures[:-1] if window.calls)
    cutoff = discovery_cutoff(p_values)
    found = [
        Concern(skill, ConcernKind.SILENT, len(measures) - 2, 0, 0, 0, measures[-1].calls)
        for skill, measures in by_skill.items()
        if skill not in called and measures[-1].calls >= USUAL_CALLS
    ]
    for skill, own in tests.items():
        sure = {subject: [index for index, p in windows.items() if p <= cutoff] for subject, windows in own.items()}
        found += _distinct([_concern(skill, *each, shown, by_skill[skill]) for each, shown in sure.items() if shown])
    urgency = list(ConcernKind).index
    return sorted(found, key=lambda concern: (concern.over, urgency(concern.kind), -concern.events, concern.skill))


def possible_concerns(skill: str, measures: Measures) -> list[Concern]:
    """The rates that are over their limits, whether or not there are enough calls to be sure of it."""
    shares = {subject: share_of(measures, *subject) for subject in _RATES}
    return _distinct(
        [
            Concern(skill, kind, 0, *share, rate(*share), None, flag=flag)
            for (kind, flag), share in shares.items()
            if rate(*share) > _limit(kind, flag, measures)
        ]
    )


def mostly_fails(measures: Measures) -> bool:
    """Whether over half of the calls did not succeed, or answered with what reads as an error."""
    return measures.outcomes[Outcome.OK] - measures.flags[FlagKind.ERROR_LIKE] < _MOSTLY * measures.calls


def looks_slow(measures: Sequence[Measures]) -> bool:
    return measures[-1].timed >= SMALL_SAMPLE and any(_average_rose(window, measures[-1]) for window in measures[:-1])


def share_of(measures: Measures, kind: ConcernKind, flag: str = "") -> Share:
    if kind is ConcernKind.FLAGGED:
        return measures.flags[flag], measures.outcomes[Outcome.OK]
    events = sum(measures.outcomes[outcome] for outcome in OUTCOMES_OF[kind])
    return events, measures.ran if kind is ConcernKind.FAULTS else measures.calls


def slower_than(measures: Measures, ms: float) -> Share:
    """Counts the calls in the latency bins past the one that holds `ms`."""
    last = latency_bin(ms)
    return sum(calls for number, (calls, _) in measures.bins.items() if number > last), measures.timed


def _could_show_trouble(window: Measures) -> bool:
    """In a large catalog, most skills have too few calls for any test."""
    if (calls := window.calls) < FEWEST_EVENTS:
        return False
    return calls >= SMALL_SAMPLE or max(calls - window.outcomes["ok"], *window.flags.values()) >= FEWEST_EVENTS


def _p_values(measures: Sequence[Measures]) -> dict[tuple[ConcernKind, str], dict[int, float]]:
    """Tests each possible concern in each window that has calls."""
    windows = [index for index, window in enumerate(measures[:-1]) if window.calls]
    rates = {subject: {index: _p_rate(*subject, index, measures) for index in windows} for subject in _RATES}
    return rates | {(ConcernKind.SLOW, ""): {index: _p_slow(measures[index], measures[-1]) for index in windows}}


def _p_rate(kind: ConcernKind, flag: str, index: int, measures: Sequence[Measures]) -> float:
    share = share_of(measures[index], kind, flag)
    if not share[0]:
        return 1
    p = p_above(share, max(_limit(kind, flag, measures[index]), _LIMITS[ConcernKind.FAULTS]))
    if kind not in (ConcernKind.DECLINED, ConcernKind.FLAGGED):
        return p
    # Declining, or finding nothing, is part of some skills' job, so it also counts when it rises.
    usual = share_of(measures[-1], kind, flag)
    if usual[1] < SMALL_SAMPLE:  # a young skill is compared with the rest of the longest window
        events, calls = share_of(measures[-2], kind, flag)
        usual = usual[0] + events - share[0], usual[1] + calls - share[1]
    risen = rate(*share) > rate(*usual) + _RISE
    return 2 * min(p, p_risen(share, usual, _DRIFT) if risen else 1)


def _limit(kind: ConcernKind, flag: str, measures: Measures) -> float:
    """Returns the rate that is too high even if it was always so."""
    if flag == FlagKind.ERROR_LIKE:  # as many as would leave fewer than half of all calls good
        return max(1 - rate(_MOSTLY * measures.calls, measures.outcomes[Outcome.OK]), 0)
    return 1 if flag in (FlagKind.EMPTY, FlagKind.UNUSUAL) else _LIMITS.get(kind, _MOSTLY)


def _average_rose(window: Measures, before: Measures) -> bool:
    usual = before.avg_ms or 0
    enough = min(window.timed, before.timed) >= SMALL_SAMPLE
    return enough and (window.avg_ms or 0) > max(usual * SLOWER_BY, usual + SLOWER_BY_MS)


def _p_slow(window: Measures, before: Measures) -> float:
    """One very slow call can lift an average, so more calls must also be past the earlier p50, p95 or p99."""
    if not _average_rose(window, before):
        return 1
    marks = [mark or 0 for mark in (before.p50, before.p95, before.p99)]
    return len(marks) * min(p_risen(slower_than(window, mark), slower_than(before, mark)) for mark in marks)


def _concern(skill: str, kind: ConcernKind, flag: str, sure: list[int], measures: Sequence[Measures]) -> Concern:
    """The longest window has the most evidence. A shorter one is shown only when it is clearly worse."""
    slow = kind is ConcernKind.SLOW
    shares = [(each.timed, each.timed) if slow else share_of(each, kind, flag) for each in measures]
    values = [each.avg_ms or 0 for each in measures] if slow else [rate(*share) for share in shares]
    shown = sure[-1]
    for index in reversed(sure[:-1]):
        if (values[index] if slow else wilson(*shares[index], ONE_SIDED_95)[0]) > _CLEARLY_WORSE * values[shown]:
            shown = index
    usual = values[-1] if shares[-1][1] else None
    concern = Concern(skill, kind, shown, *shares[shown], values[shown], usual, flag=flag)
    if shown <= _DAY or shares[_DAY][1] < SMALL_SAMPLE:
        return concern
    if slow:
        return replace(concern, over=not _average_rose(measures[_DAY], measures[-1]))
    limit = _LIMITS.get(kind) or min(values[-1] + _RISE, _MOSTLY)
    return replace(concern, over=values[_DAY] <= limit / 2)


def _distinct(found: list[Concern]) -> list[Concern]:
    """Drops those of one skill's concerns that repeat another. An empty result is often an unusual one too."""
    flagged = [each for each in found if each.flag]
    rest = [each for each in found if not each.flag]
    if any(each.kind in OUTCOMES_OF and each.kind is not ConcernKind.FAILING for each in rest):
        rest = [each for each in rest if each.kind is not ConcernKind.FAILING]
    return rest + sorted(flagged, key=lambda each: -(each.now or 0))[:1]
