"""What the flags on a release's results say of its canary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skillapp.releases.statistics import Odds, rate
from skillapp.results.flags import Flag, FlagKind
from skillapp.results.paths import covers, steps_of
from skillapp.results.rules import is_structural

HOLD_AT = 100 * len(FlagKind)
"""The odds at which a release is held. Between them, the kinds reach them wrongly in at most 1 release of 100."""
RUN = 20
_STABLE_RESULTS_NEEDED = 10
_STABLE_FLAGS_ALLOWED = 0.1
_MOST_PATHS = 200
DIFFERS = "differs"
"""The kind of change that a release is held for in shadow."""


class Watch(NamedTuple):
    """The operator's and the author's word on which changes count against the canary."""

    on: bool = True
    ignore: Sequence[str] = ()
    declared: Sequence[str] = ()
    accepted: Sequence[Sequence[str]] = ()
    """The kind and the path of each change that a person has said is meant."""

    def counts(self, kind: str, path: str, message: str = "") -> bool:
        if not self.on or (self.ignore and self._ignores(path)):
            return False
        # A schema declares a result's shape, which excuses neither an empty answer nor an error.
        if path in self.declared and kind not in (FlagKind.EMPTY, FlagKind.ERROR_LIKE, FlagKind.UNEXPECTED):
            return False
        # A change that was accepted in shadow would be unusual once users get it.
        kinds = (kind, DIFFERS) if kind == FlagKind.UNUSUAL else (kind,)
        # New values that were accepted do not excuse a field that then goes missing or has another type.
        if is_structural(message):
            kinds = ("structural", DIFFERS)
        return not any(accepted in kinds and place == path for accepted, place in self.accepted)

    def _ignores(self, path: str) -> bool:
        """As in a replay, a name stands for that field at any depth."""
        steps = steps_of(path)
        ends = [path, *(".".join(steps[start:]) for start in range(1, len(steps)))]
        return any(covers(pattern, end) for pattern in self.ignore for end in ends)


@dataclass(slots=True)
class FlagTally:
    calls: int = 0
    kinds: dict[FlagKind, int] = field(default_factory=dict)
    paths: dict[FlagKind, dict[str, int]] = field(default_factory=dict)

    def add(self, flags: Sequence[Flag]) -> None:
        self.calls += 1
        if not flags:
            return
        for kind in {flag.kind for flag in flags}:
            self.kinds[kind] = self.kinds.get(kind, 0) + 1
        for kind, path in dict.fromkeys((flag.kind, flag.path) for flag in flags):
            paths = self.paths.setdefault(kind, {})
            if path in paths or len(paths) < _MOST_PATHS:
                paths[path] = paths.get(path, 0) + 1

    def of(self, kind: FlagKind) -> tuple[int, int]:
        return self.kinds.get(kind, 0), self.calls

    def at(self, kind: FlagKind, path: str) -> tuple[int, int]:
        return self.paths.get(kind, {}).get(path, 0), self.calls


@dataclass(slots=True)
class ResultEvidence:
    """Only the flags that count are in it. It starts afresh, in a new round, whenever the `Watch` changes."""

    round: int = 0
    canary: FlagTally = field(default_factory=FlagTally)
    stable: FlagTally = field(default_factory=FlagTally)
    odds: dict[FlagKind, Odds] = field(default_factory=lambda: {kind: Odds() for kind in FlagKind})
    runs: dict[FlagKind, list[tuple[str, str]]] = field(default_factory=dict)
    """The key and the arguments of the canary's latest calls, for each kind that all of them had."""
    stable_recent: list[list[FlagKind]] = field(default_factory=list)
    """The kinds of flag on each of stable's latest results."""
    finding: FlagKind | None = None
    """The kind for which the release is to be held."""

    def weigh(self, kind: FlagKind, *, on_canary: bool, percent: float) -> None:
        self.odds[kind].add(on_canary=on_canary, percent=percent)
        if on_canary and self.finding is None and self.odds[kind].value >= HOLD_AT:
            self.finding = kind

    def follow_stable(self, kinds: list[FlagKind]) -> None:
        self.stable_recent = [*self.stable_recent[1 - RUN :], kinds]
        # A run that stable shares comes from the service behind both.
        if self.runs:
            self.runs = {kind: run for kind, run in self.runs.items() if rate(*self.lately(kind)) <= 0.5}

    def follow_canary(self, kinds: list[FlagKind], request: tuple[str, str], *, keys_needed: int) -> None:
        """Counting each key once is blind when users are few, so a run of flagged results is watched as well."""
        self.runs = {kind: [*self.runs.get(kind, [])[1 - RUN :], request] for kind in kinds}
        for kind, run in self.runs.items():
            varied = len(set(run)) > 1 and len({key for key, _ in run}) >= keys_needed
            usual = len(self.stable_recent) < _STABLE_RESULTS_NEEDED or rate(*self.lately(kind)) > _STABLE_FLAGS_ALLOWED
            if self.finding is None and len(run) == RUN and varied and not usual:
                self.finding = kind

    def lately(self, kind: FlagKind) -> tuple[int, int]:
        return sum(kind in kinds for kinds in self.stable_recent), len(self.stable_recent)

    def changes(self) -> list[tuple[FlagKind, str]]:
        """Returns the places where the canary stands out, the finding's first. One change often shows at several."""
        if self.finding is None:
            return []

        def excess(place: tuple[FlagKind, str]) -> float:
            return rate(*self.canary.at(*place)) - rate(*self.stable.at(*place))

        places = [(kind, path) for kind, paths in self.canary.paths.items() for path in paths]
        first, *rest = sorted(places, key=lambda place: (place[0] != self.finding, -excess(place)))
        return [first, *(place for place in rest if excess(place) > abs(excess(first)) / 2)]
