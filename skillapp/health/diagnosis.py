"""Finds what is behind a skill's trouble. Home, Health, alerts and the review all ask here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from skillapp.calllog.facets import Facet
from skillapp.calllog.filters import BLANK, CallFilter
from skillapp.calllog.periods import Period, local_time
from skillapp.calllog.queries import start_of
from skillapp.calllog.record import Outcome
from skillapp.calllog.rollups import read_rollups
from skillapp.calllog.storage import fitted
from skillapp.health.concerns import OUTCOMES_OF, SLOWER_BY, ConcernKind, share_of
from skillapp.health.links import period_query
from skillapp.health.measures import SMALL_SAMPLE, Measures
from skillapp.health.series import Tally, first_calls, measures_by, tallies
from skillapp.health.significance import p_above, p_risen
from skillapp.models.calls import Call
from skillapp.releases.statistics import rate

_NEARLY_ALL = 0.8
_OUT_OF_PROPORTION = 1.4
_SAMPLED_CALLS = 100
_CALLER_BY_CHANCE = 0.01
_BEYOND_CHANCE = 0.0001  # the best of about a hundred moments is tested

Amount = tuple[float, int]
"""Bad calls, or for slow ones their milliseconds, and the calls that they are among."""


@dataclass(frozen=True)
class Symptom:
    """Says which of a skill's calls are the bad ones."""

    skill: str
    kind: ConcernKind
    flag: str = ""
    error_code: str = ""
    parameter: str = ""
    problem: str = ""
    repaired: bool = False
    """The parameter was repaired, and not rejected."""
    slowest_ms: float | None = None
    version: str | None = None

    @property
    def filters(self) -> dict[str, Any]:
        """The call log's filters that list these calls."""
        filters = {"skill": self.skill, "version": self.version, "min_latency_ms": self.slowest_ms}
        if self.parameter:
            return filters | {"repaired" if self.repaired else "wrong": self.parameter, "kind": self.problem}
        narrowed = {"flag": self.flag or None, "error_code": self.error_code or None}
        return filters | narrowed | {"outcome": OUTCOMES_OF.get(self.kind)}


@dataclass(frozen=True)
class Cause:
    error_code: str = ""
    message: str = ""
    """The most common message among the latest bad calls."""
    parameter: str = ""
    problem: str = ""
    """The kind of problem that the parameter mostly had."""
    version: str = ""
    """This new version has nearly all of the bad calls, has had them from its start, and is worse than the others."""
    caller: str = ""
    """Nearly all of the bad calls come from this caller, well beyond its share of the calls."""
    began: float | None = None
    seen_since: float | None = None
    """With no moment at which it began, this is how far back it can be seen."""
    example: Call | None = None


def cause_of(symptom: Symptom, period: Period, before: Period) -> Cause:
    if symptom.kind is ConcernKind.SILENT:
        return Cause()
    narrowed = _narrowed(symptom, period)
    calls = _latest_bad_calls(narrowed, period)
    messages = [what_went_wrong(call, symptom.flag) for call in calls]
    [(common, times)] = Counter(messages).most_common(1) or [("", 0)]
    told = narrowed.error_code or (symptom.flag and 2 * times > len(calls))
    return replace(
        _history(symptom, period, before),
        error_code=narrowed.error_code,
        message=common if told else "",
        parameter=narrowed.parameter,
        problem=narrowed.problem,
        caller=_one_caller(symptom, period, calls),
        example=calls[messages.index(common)] if calls else None,
    )


def latest_calls(skill: str, errors: list[Tally]) -> dict[str, Call]:
    """For each error code, its last call, while the log still has that."""
    calls = Call.objects.filter(skill=fitted(skill), at__in=[local_time(error.last_at) for error in errors])
    calls = calls.only("id", "at", "error_code", "error", "attempts").order_by("at", "seq")
    return {call.error_code: call for call in calls}


def what_went_wrong(call: Call, flag: str = "") -> str:
    """A caller is told only that a skill crashed. Its author needs the traceback's last line."""
    if flag:
        return next((each["message"] for each in call.flags if each["kind"] == flag), "")
    crashed = call.error_code == "SKILL_INTERNAL_ERROR"
    detail = call.attempts[-1].get("detail", "").strip() if crashed and call.attempts else ""
    if "Traceback" in detail:
        return detail.splitlines()[-1]
    return (call.error or {}).get("message", "")


def _narrowed(symptom: Symptom, period: Period) -> Symptom:
    """Adds the parameter that is most often wrong, or the error that has half of the bad calls."""
    if symptom.parameter or symptom.error_code or symptom.kind not in OUTCOMES_OF:
        return symptom
    scope = symptom.skill, period, symptom.version
    if symptom.kind is ConcernKind.INVALID and (wrong := [each for each in tallies(Facet.WRONG, *scope) if each.value]):
        return replace(symptom, parameter=wrong[0].value, problem=next(iter(wrong[0].details)))
    errors = {error.value: share_of(error.measures, symptom.kind)[0] for error in tallies(Facet.ERROR, *scope)}
    return replace(symptom, error_code=_largest(errors, at_least=0.5))


def _latest_bad_calls(symptom: Symptom, period: Period) -> list[Call]:
    filters = symptom.filters | period_query(period) | {"live": True}
    calls = CallFilter.read(filters | ({"version": BLANK} if symptom.version == "" else {})).calls()
    calls = calls.defer("arguments", "result", "context", "query").annotate(arguments_start=start_of("arguments"))
    return list(calls.order_by("-at", "-seq")[:_SAMPLED_CALLS])


def _one_caller(symptom: Symptom, period: Period, latest: list[Call]) -> str:
    """Rollups count a caller's outcomes. For anything finer, the latest bad calls stand for the rest."""
    if symptom.kind is ConcernKind.SLOW:
        return ""
    callers = {each.value: each.measures for each in tallies(Facet.CALLER, symptom.skill, period, symptom.version)}
    if symptom.flag or symptom.parameter or symptom.error_code:
        bad = dict(Counter(call.caller for call in latest))
    else:
        bad = {name: share_of(own, symptom.kind)[0] for name, own in callers.items()}
    name = _largest(bad, _NEARLY_ALL)
    if not name or name not in callers:
        return ""
    share = rate(callers[name].calls, Measures.total(callers.values()).calls)
    sure = p_above((bad[name], sum(bad.values())), share) < _CALLER_BY_CHANCE
    return name if sure and share * _OUT_OF_PROPORTION <= 1 else ""


def _history(symptom: Symptom, period: Period, before: Period) -> Cause:
    """Finds the version that brought the trouble, or else the time at which it began."""
    earlier = Period(before.start, period.start).steps()
    steps, slow = [*earlier, *period.steps()], symptom.kind is ConcernKind.SLOW
    versions = _amounts(symptom, steps)
    shown = {number: own for number, own in versions.items() if symptom.version in (None, number)}
    suspect = _largest({number: _sum(own[len(earlier) :])[0] for number, own in shown.items()}, _NEARLY_ALL)
    if suspect and _onset(versions[suspect], slow=slow) is None:
        own = _sum(versions[suspect])
        others = _sum([each for number, series in versions.items() if number != suspect for each in series])
        if others[1] and _clearly_worse(own, others, slow=slow):
            first = first_calls(symptom.skill, period)
            if first[suspect] >= before.start and first[suspect] > min(first.values()):
                return Cause(version=suspect, began=first[suspect])
    series = [_sum(step) for step in zip(*shown.values(), strict=True)]
    if (onset := _onset(series, slow=slow)) is not None:
        return Cause(began=steps[onset].start)
    since = next((step.start for step, (bad, _) in zip(steps, series, strict=False) if bad), None)
    # A step is up to a day long, and the skill's first call may be late in it.
    return Cause(seen_since=since and max(since, min(first_calls(symptom.skill, period).values(), default=since)))


def _amounts(symptom: Symptom, steps: list[Period]) -> dict[str, list[Amount]]:
    """Returns each version's amount in each step."""
    versions = measures_by("version", steps, skills=[symptom.skill])
    if symptom.kind is ConcernKind.SLOW:
        return {number: [(each.total_ms, each.timed) for each in own] for number, own in versions.items()}
    if not (symptom.parameter or symptom.error_code):
        return {
            number: [share_of(each, symptom.kind, symptom.flag) for each in own] for number, own in versions.items()
        }
    facet = Facet.ERROR if symptom.error_code else Facet.REPAIRED if symptom.repaired else Facet.WRONG
    wanted = (symptom.error_code, Outcome.DECLINED) if symptom.error_code else (symptom.parameter, symptom.problem)
    bad: dict[tuple[str, int], int] = defaultdict(int)
    rows = read_rollups([facet], steps, ["version", "value", "detail"], skills=[symptom.skill])
    for index, number, value, detail, calls, *_ in rows:
        bad[number, index] += calls * ((value, detail) == wanted)
    return {
        number: [(bad[number, index], each.calls) for index, each in enumerate(own)] for number, own in versions.items()
    }


def _onset(series: Sequence[Amount], *, slow: bool) -> int | None:
    """Returns the step that best parts a better time from a worse one, if they clearly differ."""
    amount, calls = _sum(series)
    leading = accumulate(series, lambda one, other: (one[0] + other[0], one[1] + other[1]))
    splits = {
        index: ((amount - bad, calls - seen), (bad, seen))
        for index, (bad, seen) in enumerate(leading, 1)
        if 0 < seen < calls and series[index][1]
    }

    def contrast(index: int) -> float:
        later, earlier = splits[index]
        return (rate(*later) - rate(*earlier)) * (later[1] * earlier[1]) ** 0.5

    best = max(splits, key=contrast, default=None)
    if best is None or not _clearly_worse(*splits[best], slow=slow):
        return None
    later, earlier = ((round(bad), seen) for bad, seen in splits[best])
    sure = min(later[1], earlier[1]) >= SMALL_SAMPLE if slow else p_risen(later, earlier) < _BEYOND_CHANCE
    return best if sure else None


def _clearly_worse(one: Amount, other: Amount, *, slow: bool) -> bool:
    return rate(*one) > rate(*other) * (SLOWER_BY if slow else _OUT_OF_PROPORTION)


def _sum(amounts: Sequence[Amount]) -> Amount:
    return sum(amount for amount, _ in amounts), sum(calls for _, calls in amounts)


def _largest(amounts: Mapping[str, float], at_least: float) -> str:
    """Returns the name that has at least that share of the whole, or ""."""
    name = max(amounts, key=amounts.__getitem__, default="")
    return name if amounts.get(name, 0) >= at_least * sum(amounts.values()) > 0 else ""
