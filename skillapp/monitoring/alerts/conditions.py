"""Decides whether a skill breaks a rule, and words the evidence."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from django.utils.translation import gettext_lazy

from skillapp.calllog.facets import BIN_RATIO
from skillapp.calllog.record import Outcome
from skillapp.config.message import Message, joined, translated
from skillapp.health.concerns import ConcernKind, share_of, slower_than
from skillapp.health.formatting import count, latency, percent
from skillapp.health.measures import Measures
from skillapp.health.significance import discovery_cutoff, p_above, p_risen
from skillapp.releases.statistics import rate
from skillapp.results.flags import FlagKind


class Measure(StrEnum):
    FAULT_RATE = "fault_rate"
    SUCCESS_RATE = "success_rate"
    PARAM_ERROR_RATE = "param_error_rate"
    FLAG_RATE = "flag_rate"
    P95_MS = "p95_ms"
    CALLS_CHANGE = "calls_change"
    CALLS_BELOW = "calls_below"
    CALLS_ABOVE = "calls_above"
    RELEASE = "release"
    SOURCE = "source"

    @property
    def is_rate(self) -> bool:
        return self.endswith("_rate")

    @property
    def is_frequency(self) -> bool:
        return self.startswith("calls_")


class RuleState(StrEnum):
    BREACHED = "broken"
    OK = "calm"
    UNKNOWN = "unknown"
    """There are too few calls to say."""


@dataclass(frozen=True)
class Judgement:
    state: RuleState
    evidence: str
    usual_calls: int | None = None
    p_value: float = 1
    """The chance that a healthy skill would look as bad."""
    flag: str = ""


CONCERN_OF = {
    Measure.FAULT_RATE: ConcernKind.FAULTS,
    Measure.SUCCESS_RATE: ConcernKind.FAILING,
    Measure.PARAM_ERROR_RATE: ConcernKind.INVALID,
    Measure.FLAG_RATE: ConcernKind.FLAGGED,
    Measure.P95_MS: ConcernKind.SLOW,
}
_HEALTHY = 0.2
"""A healthy skill is taken to stay under this part of a limit. For the default limits, that gives Home's."""
_FALSE_DISCOVERY_RATE = 0.01  # lower than Home's, because rules are checked all day
_CONDITIONS = {
    Measure.FAULT_RATE: gettext_lazy("Fault rate over %(limit)s in %(minutes)s min"),
    Measure.SUCCESS_RATE: gettext_lazy("Success rate under %(limit)s in %(minutes)s min"),
    Measure.PARAM_ERROR_RATE: gettext_lazy("Parameter errors over %(limit)s in %(minutes)s min"),
    Measure.FLAG_RATE: gettext_lazy("Flagged results up by over %(limit)s of all in %(minutes)s min"),
    Measure.P95_MS: gettext_lazy("p95 latency over %(limit)s in %(minutes)s min"),
    Measure.CALLS_CHANGE: gettext_lazy("%(limit)s times more or fewer calls than usual in %(minutes)s min"),
    Measure.CALLS_BELOW: gettext_lazy("Fewer than %(limit)s calls in %(minutes)s min"),
    Measure.CALLS_ABOVE: gettext_lazy("More than %(limit)s calls in %(minutes)s min"),
    Measure.RELEASE: gettext_lazy("A release is judged worse, or is held for wrong results"),
    Measure.SOURCE: gettext_lazy("A tool changes at its source"),
}


def describe(measure: Measure, threshold: float, minutes: int) -> str:
    return _CONDITIONS[measure] % {"limit": translated(_format(measure, threshold)), "minutes": count(minutes)}


def judge_level(
    measure: Measure, threshold: float, min_calls: int, measures: Measures, start: str, *, firing: bool
) -> Judgement:
    """It takes `min_calls` to fire and to recover, so that thin traffic neither wakes nor reassures anybody."""
    calls = {Measure.FAULT_RATE: measures.ran, Measure.P95_MS: measures.timed}.get(measure, measures.calls)
    value = measures.p95 if measure is Measure.P95_MS else getattr(measures, measure)
    if value is not None:
        broken = value < threshold if measure is Measure.SUCCESS_RATE else value > threshold
        if calls >= min_calls or (broken and (firing or _mostly_failed(measure, threshold, min_calls, measures))):
            figures = {"value": _format(measure, value), "calls": count(calls), "start": start}
            evidence = {
                Measure.FAULT_RATE: Message(
                    "{value} of the {calls} calls that ran since {start} failed or timed out.", **figures
                ),
                Measure.SUCCESS_RATE: Message("{value} of the {calls} calls since {start} succeeded.", **figures),
                Measure.PARAM_ERROR_RATE: Message(
                    "{value} of the {calls} calls since {start} had wrong arguments.", **figures
                ),
                Measure.P95_MS: Message("The p95 latency of the {calls} calls since {start} was {value}.", **figures),
            }[measure]
            limit = Message("The limit is {limit}.", limit=_format(measure, threshold))
            if not broken:
                return Judgement(RuleState.OK, joined(evidence, limit))
            return Judgement(
                RuleState.BREACHED, joined(evidence, limit), p_value=_p_value(measure, threshold, measures)
            )
    return _too_few(calls, start)


def judge_flags(
    threshold: float, min_calls: int, measures: Measures, usual: Measures, start: str, *, firing: bool
) -> Judgement:
    """Judges the kind of flag whose share of the results has risen the most."""
    shares = {flag: [share_of(side, ConcernKind.FLAGGED, flag) for side in (measures, usual)] for flag in FlagKind}
    flag = max(shares, key=lambda flag: rate(*shares[flag][0]) - rate(*shares[flag][1]))
    now, before = shares[flag]
    broken = rate(*now) - rate(*before) > threshold
    if before[1] < min_calls:
        return Judgement(RuleState.UNKNOWN, Message("There are too few earlier results to compare with."))
    if now[1] < min_calls and not (broken and firing):
        return _too_few(now[1], start)
    figures = {"value": percent(rate(*now)), "calls": count(now[1]), "start": start}
    if not broken:
        return Judgement(
            RuleState.OK,
            Message(
                "The {calls} results since {start} are flagged about as often as usual.",
                calls=count(now[1]),
                start=start,
            ),
        )
    observed = {
        FlagKind.EMPTY: Message("{value} of the {calls} results since {start} were empty.", **figures),
        FlagKind.ERROR_LIKE: Message("{value} of the {calls} results since {start} read as errors.", **figures),
        FlagKind.UNUSUAL: Message("{value} of the {calls} results since {start} were unusual.", **figures),
        FlagKind.UNEXPECTED: Message("{value} of the {calls} results since {start} broke its rules.", **figures),
    }[flag]
    evidence = joined(observed, Message("The week before: {figure}.", figure=percent(rate(*before))))
    p_value = len(shares) * p_risen(now, before, threshold * _HEALTHY)
    return Judgement(RuleState.BREACHED, evidence, p_value=p_value, flag=flag.value)


def beyond_chance(judgements: Mapping[str, Judgement], firing: Container[str]) -> dict[str, Judgement]:
    """Leaves out the new breaches that chance would explain among so many skills."""
    tested = [each.p_value for each in judgements.values() if each.state is not RuleState.UNKNOWN]
    cutoff = discovery_cutoff(tested, _FALSE_DISCOVERY_RATE)
    return {skill: each for skill, each in judgements.items() if each.p_value <= cutoff or skill in firing}


def _p_value(measure: Measure, threshold: float, measures: Measures) -> float:
    if measure is Measure.P95_MS:
        return p_above(slower_than(measures, threshold / BIN_RATIO), 0.05 * _HEALTHY)
    if measure is Measure.SUCCESS_RATE:  # a healthy skill may decline many calls
        return p_above(share_of(measures, ConcernKind.FAILING), (1 - threshold) * 2 / 3)
    return p_above(share_of(measures, CONCERN_OF[measure]), threshold * _HEALTHY)


def _too_few(calls: int, start: str) -> Judgement:
    too_few = Message("There were too few calls to judge: {calls:,} since {start}.", calls=calls, start=start)
    return Judgement(RuleState.UNKNOWN, too_few)


def _mostly_failed(measure: Measure, threshold: float, min_calls: int, measures: Measures) -> bool:
    """Most of `min_calls` have failed already, so the rule would be broken even if all the others succeeded."""
    failed = measures.calls - measures.outcomes[Outcome.OK]
    return measure is Measure.SUCCESS_RATE and failed > min_calls * max(1 - threshold, 0.5)


def judge_count(measure: Measure, threshold: float, calls: int, observed: str) -> Judgement:
    """`observed` is the sentence that gives the window and its calls."""
    broken = calls < threshold if measure is Measure.CALLS_BELOW else calls > threshold
    limit = Message("The limit is {limit}.", limit=count(threshold))
    return Judgement(RuleState.BREACHED if broken else RuleState.OK, joined(observed, limit))


def judge_change(factor: float, min_calls: int, calls: int, baselines: Sequence[int], observed: str) -> Judgement:
    """A change counts only against every baseline, so a night or a weekend that is always quiet is none."""
    if not baselines:
        return Judgement(RuleState.OK, observed)
    dropped = min(baselines) >= min_calls and calls * factor <= min(baselines)
    surged = calls >= min_calls and calls >= max(baselines) * factor
    if not (dropped or surged):
        return Judgement(RuleState.OK, joined(observed, Message("That is not unusual for this time.")))
    usual = min(baselines) if dropped else max(baselines)
    against = (
        Message("Usually it has {usual:,} or more.", usual=usual)
        if dropped
        else Message("Usually it has {usual:,} at most.", usual=usual)
    )
    return Judgement(RuleState.BREACHED, joined(observed, against), usual)


def _format(measure: Measure, value: float) -> str:
    if measure.is_rate:
        return percent(value)
    return latency(value) if measure is Measure.P95_MS else f"{value:,.10g}"
