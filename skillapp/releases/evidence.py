"""What a release has shown so far, built up one call at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skillapp.calllog.record import EVENT_OF_OUTCOME, JudgedEvent
from skillapp.releases.result_evidence import ResultEvidence, Watch
from skillapp.releases.statistics import Durations, Odds
from skillapp.results.flags import Flag, FlagKind

WORSE_AT = 300
"""The odds at which a canary is worse. Each of the three events reaches them wrongly in at most 1 release of 300."""
STREAK = 20
STABLE_FAULTS_ALLOWED = 2
LONG_STREAK = 60
MANY_KEYS = 20
SLOW_FLOOR_MS = 50
TIMINGS_NEEDED = 20
_EVERYTHING = Watch()


Counted = set[tuple[str, str]]
"""The routing keys that have been counted for an event. Each counts once."""


class Observation(NamedTuple):
    """The first attempt of a live call."""

    on_canary: bool
    percent: float
    """The canary's share when the call's version was chosen."""
    key: str
    """The routing key's digest. It is empty when the call was assigned at random."""
    outcome: str
    run_ms: float | None = None
    arguments: str = ""
    """The arguments' digest. It is filled in only for a fault or a flagged result on the canary."""
    flags: Sequence[Flag] = ()

    @property
    def may_count(self) -> bool:
        """Whether it can be an event, whatever stable's speed turns out to be."""
        return self.outcome in EVENT_OF_OUTCOME or (self.run_ms or 0) > SLOW_FLOOR_MS or bool(self.flags)


@dataclass(slots=True)
class Tally:
    calls: int = 0
    events: dict[JudgedEvent, int] = field(default_factory=dict)
    flags: dict[FlagKind, int] = field(default_factory=dict)

    def add(self, events: list[JudgedEvent], flags: Sequence[Flag]) -> None:
        self.calls += 1
        for kind in _kinds(flags):
            self.flags[kind] = self.flags.get(kind, 0) + 1
        for event in events:
            self.events[event] = self.events.get(event, 0) + 1

    def of(self, event: JudgedEvent) -> tuple[int, int]:
        return self.events.get(event, 0), self.calls

    def flagged(self, kind: FlagKind) -> tuple[int, int]:
        return self.flags.get(kind, 0), self.calls


@dataclass(slots=True)
class Step:
    """Health is judged step by step: pooled over different shares, an outage would weigh more on one version.

    Its tallies hold only the flags that count against the canary, and the release's totals hold them all.
    """

    percent: float = 0
    began: float = 0
    canary: Tally = field(default_factory=Tally)
    stable: Tally = field(default_factory=Tally)
    keys: list[str] = field(default_factory=list)
    keys_wanted: int = 0


@dataclass(slots=True)
class Streak:
    """The canary's faults in a row."""

    length: int = 0
    requests: list[tuple[str, str]] = field(default_factory=list)
    """The key and the arguments of each of the latest faults."""
    stable_calls: int = 0
    """The calls that stable has had since the streak began."""


@dataclass(slots=True)
class Finding:
    """Why the canary is worse, with (events, calls) of each version at that moment."""

    event: JudgedEvent
    canary: tuple[int, int]
    stable: tuple[int, int]
    in_a_row: bool = False
    slow_ms: float | None = None


@dataclass(slots=True)
class Evidence:
    canary: Tally = field(default_factory=Tally)
    stable: Tally = field(default_factory=Tally)
    named: Tally = field(default_factory=Tally)
    """Calls of named users and keys. They are shown, but chance did not place them, so they prove nothing."""
    step: Step = field(default_factory=Step)
    odds: dict[JudgedEvent, Odds] = field(default_factory=lambda: {event: Odds() for event in JudgedEvent})
    canary_times: Durations = field(default_factory=Durations)
    stable_times: Durations = field(default_factory=Durations)
    slow_ms: float | None = None
    streak: Streak | None = None
    stable_keys: list[str] = field(default_factory=list)
    """Stable's first routing keys, enough to tell whether stable has many users."""
    canary_keys: list[str] = field(default_factory=list)
    stable_recent: list[bool] = field(default_factory=list)
    """Whether each of stable's latest calls was a fault."""
    finding: Finding | None = None
    results: ResultEvidence = field(default_factory=ResultEvidence)

    def enter_step(self, percent: float, began: float, keys_wanted: int) -> None:
        if (percent, began) != (self.step.percent, self.step.began):
            self.step = Step(percent, began)
        self.step.keys_wanted = keys_wanted

    def enter_round(self, number: int) -> None:
        if number != self.results.round:
            self.results, self.canary_keys = ResultEvidence(number, stable_recent=self.results.stable_recent), []

    def count(self, call: Observation) -> list[JudgedEvent]:
        """Adds the call to its version's totals without weighing it, and returns its events."""
        events = self._events(call)
        (self.canary if call.on_canary else self.stable).add(events, call.flags)
        return events

    def add(self, call: Observation, counted: Counted, watch: Watch = _EVERYTHING) -> list[JudgedEvent]:
        events = self.count(call)
        if call.flags:
            call = call._replace(flags=[flag for flag in call.flags if watch.counts(*flag)])
        if call.percent == self.step.percent:
            self._add_to_step(call, events)
        for event in events:
            self._weigh(call, event, counted)
        if call.outcome == "ok":
            self._weigh_result(call, counted)
        if call.on_canary:
            self._follow_canary(call)
        else:
            self.follow_stable(call)
            _remember(self.stable_keys, call.key, MANY_KEYS)
        return events

    def add_named(self, call: Observation) -> None:
        self.named.add(self._events(call), call.flags)

    def follow_stable(self, call: Observation) -> None:
        """Learns what is usual for stable. Calls from before the release may be given too."""
        fault = EVENT_OF_OUTCOME.get(call.outcome) is JudgedEvent.FAULT
        self.stable_recent.append(fault)
        del self.stable_recent[:-STREAK]
        if call.outcome == "ok":
            self.results.follow_stable(_kinds(call.flags))
        if self.streak:
            self.streak.stable_calls += 1
            # Faults from a shared outage must not be held against the canary because stable was seen to recover first.
            if sum(self.stable_recent) > STREAK / 2:
                self.streak = None
        if call.run_ms is not None and not fault:
            self.stable_times.add(call.run_ms)
            if self.stable_times.count % TIMINGS_NEEDED == 0:
                self.slow_ms = max(SLOW_FLOOR_MS, 2 * (self.stable_times.percentile(95) or 0))

    def _events(self, call: Observation) -> list[JudgedEvent]:
        event = EVENT_OF_OUTCOME.get(call.outcome)
        events = [event] if event else []
        if self.slow_ms and call.run_ms and call.run_ms > self.slow_ms and event is not JudgedEvent.FAULT:
            events.append(JudgedEvent.SLOW)
        return events

    def _add_to_step(self, call: Observation, events: list[JudgedEvent]) -> None:
        step = self.step
        (step.canary if call.on_canary else step.stable).add(events, call.flags)
        if call.on_canary:
            _remember(step.keys, call.key, step.keys_wanted)

    def _weigh(self, call: Observation, event: JudgedEvent, counted: Counted) -> None:
        if not _first_of_key(call, event, counted):
            return
        self.odds[event].add(on_canary=call.on_canary, percent=call.percent)
        if call.on_canary and self.finding is None and self.odds[event].value >= WORSE_AT:
            self.finding = Finding(event, self.canary.of(event), self.stable.of(event), slow_ms=self.slow_ms)

    def _weigh_result(self, call: Observation, counted: Counted) -> None:
        results, kinds = self.results, _kinds(call.flags)
        (results.canary if call.on_canary else results.stable).add(call.flags)
        for kind in kinds:
            if _first_of_key(call, f"{kind}{results.round}", counted):
                results.weigh(kind, on_canary=call.on_canary, percent=call.percent)
        if call.on_canary:
            _remember(self.canary_keys, call.key, MANY_KEYS)
            # With many users the sequential test decides alone, and a run is as likely to be one user's habit.
            if len(self.canary_keys) < MANY_KEYS or call.percent == 100:
                keys_needed = 1 if len(self.stable_keys) < MANY_KEYS or not call.key else 2
                results.follow_canary(kinds, (call.key, call.arguments), keys_needed=keys_needed)

    def _follow_canary(self, call: Observation) -> None:
        """Counting each key once is blind when users are few, so a run of faults is watched as well."""
        if EVENT_OF_OUTCOME.get(call.outcome) is not JudgedEvent.FAULT:
            self.streak = None
            if call.run_ms is not None:
                self.canary_times.add(call.run_ms)
            return
        streak = self.streak = self.streak or Streak()
        streak.length += 1
        streak.requests = [*streak.requests[1 - STREAK :], (call.key, call.arguments)]
        if self.finding is None and self._blames_canary(streak):
            stable = sum(self.stable_recent), len(self.stable_recent)
            self.finding = Finding(JudgedEvent.FAULT, (streak.length, streak.length), stable, in_a_row=True)

    def _blames_canary(self, streak: Streak) -> bool:
        if streak.length < STREAK or len(set(streak.requests)) == 1 or sum(self.stable_recent) > STABLE_FAULTS_ALLOWED:
            return False
        # A burst on the canary may be the first to meet a shared outage. A busy stable will soon say whether it is.
        stable_answered = streak.stable_calls > STABLE_FAULTS_ALLOWED
        return stable_answered or len(self.stable_keys) < MANY_KEYS or streak.length >= LONG_STREAK


def _first_of_key(call: Observation, event: str, counted: Counted) -> bool:
    """A key counts once, so that one retrying user cannot sink a release. At 0%, as in a hold, it keeps its say."""
    if (event, call.key) in counted or not call.percent:
        return False
    if call.key:
        counted.add((event, call.key))
    return True


def _kinds(flags: Sequence[Flag]) -> list[FlagKind]:
    return list(dict.fromkeys(flag.kind for flag in flags)) if flags else []


def _remember(keys: list[str], key: str, most: int) -> None:
    if len(keys) < most and not (key and key in keys):
        keys.append(key)
