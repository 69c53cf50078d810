"""The figures of a set of calls. A figure with no calls behind it is None, never 0."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from skillapp.calllog.record import FAULTY, RAN, Outcome
from skillapp.releases.statistics import ONE_SIDED_95, wilson
from skillapp.results.flags import FlagKind

SMALL_SAMPLE = 30
_NOTICEABLE, _NOTICEABLE_MS = 1.2, 10
_NO_OUTCOMES = {outcome.value: 0 for outcome in Outcome}
_NO_FLAGS = {kind.value: 0 for kind in FlagKind}


@dataclass(slots=True)
class Measures:
    outcomes: dict[str, int] = field(default_factory=_NO_OUTCOMES.copy)
    timed: int = 0
    total_ms: float = 0
    bins: dict[int, tuple[int, float]] = field(default_factory=dict)
    """Calls and their total latency, by bin. Empty unless percentiles were asked for."""
    flags: dict[str, int] = field(default_factory=_NO_FLAGS.copy)
    """Answered calls by kind of flag. A call with two kinds counts under both."""

    @classmethod
    def total(cls, parts: Iterable["Measures"]) -> "Measures":
        whole = cls()
        for part in parts:
            for outcome, calls in part.outcomes.items():
                whole.outcomes[outcome] += calls
            for kind, calls in part.flags.items():
                whole.flags[kind] += calls
            whole.timed += part.timed
            whole.total_ms += part.total_ms
            for number, (calls, total_ms) in part.bins.items():
                calls_so_far, ms_so_far = whole.bins.get(number, (0, 0.0))
                whole.bins[number] = calls_so_far + calls, ms_so_far + total_ms
        return whole

    def count(self, outcome: str, calls: int, timed: int, total_ms: float) -> None:
        self.outcomes[outcome] += calls
        self.timed += timed
        self.total_ms += total_ms

    @property
    def calls(self) -> int:
        return sum(self.outcomes.values())

    @property
    def ran(self) -> int:
        return sum(self.outcomes[outcome] for outcome in RAN)

    @property
    def faults(self) -> int:
        """Timeouts count as faults."""
        return sum(self.outcomes[outcome] for outcome in FAULTY)

    @property
    def small(self) -> bool:
        return 0 < self.calls < SMALL_SAMPLE

    @property
    def success_rate(self) -> float | None:
        return _share(self.outcomes[Outcome.OK], self.calls)

    @property
    def fault_rate(self) -> float | None:
        return _share(self.faults, self.ran)

    @property
    def param_error_rate(self) -> float | None:
        return _share(self.outcomes[Outcome.INVALID], self.calls)

    @property
    def avg_ms(self) -> float | None:
        return _share(self.total_ms, self.timed)

    @property
    def p50(self) -> float | None:
        return self.percentile(50)

    @property
    def p95(self) -> float | None:
        return self.percentile(95)

    @property
    def p99(self) -> float | None:
        return self.percentile(99)

    def percentile(self, percent: float) -> float | None:
        """The mean of the bin that holds the nearest rank, so a lone call reports its own latency."""
        rank = math.ceil(sum(calls for calls, _ in self.bins.values()) * percent / 100)
        for number in sorted(self.bins):
            calls, total_ms = self.bins[number]
            if (rank := rank - calls) <= 0:
                return total_ms / calls
        return None

    def clearly_differs(self, other: "Measures", measure: str) -> bool:
        """A rate must differ by more than chance would explain, and any other figure by enough to notice."""
        values = getattr(self, measure), getattr(other, measure)
        if None in values:
            return False
        if not measure.endswith("rate"):
            return bool(max(values) > max(min(values) * _NOTICEABLE, min(values) + _NOTICEABLE_MS))
        sizes = (side.ran if measure == "fault_rate" else side.calls for side in (self, other))
        sides = sorted(zip(values, sizes, strict=True))
        lower, higher = (wilson(rate * calls, calls, ONE_SIDED_95) for rate, calls in sides)
        return higher[0] > lower[1]


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
