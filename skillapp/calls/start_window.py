"""Decides how much of its time a call must have left to be worth starting.

In a long queue every call reaches the front just before its deadline. Were each started then, each would time out and
cost a worker, and an overloaded skill would answer nobody. A write would also be stopped midway.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_high, median_low

from skillapp.calllog.record import Source
from skillapp.calls.asgi import ClientConnection, Disconnected
from skillapp.calls.call import Call
from skillapp.calls.outcomes import repeatable
from skillapp.calls.slots import too_late

_REMEMBERED = 20
_MARGIN = 1.25
_LEAST = 0.05
_MOST_OF_TIMEOUT = 0.9
_TRUSTED_FOR = 300


class RunTimes:
    """The latest successful attempts of one version."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds: deque[float] = deque(maxlen=_REMEMBERED)
        self._clock, self._noted_at = clock, -math.inf

    def note(self, seconds: float) -> None:
        self._seconds.append(seconds)
        self._noted_at = self._clock()

    def needed_in_queue(self, allowance: float, *, writes: bool) -> float:
        """The seconds that a call must keep while it waits for a slot, out of the `allowance` that it began with."""
        least = min(_LEAST, allowance / 10)
        if not self._seconds:
            return allowance / 2 if writes else least
        # A few slow calls among quick ones take at most half of the time that the quick ones may wait.
        return max(least, _MARGIN * median_high(self._seconds), min(_MARGIN * max(self._seconds), allowance / 2))

    def needed_to_write(self, allowance: float, timeout: float) -> float:
        """The seconds that an attempt to write must have.

        This also applies to calls that never queued, so it must not shut a skill out for good: a call with its whole
        `timeout` always starts, and old run times do not stop a step or a fallback that began with less.
        """
        usual = median_low(self._seconds) if self._clock() - self._noted_at < _TRUSTED_FOR else 0
        cautious = min(self.needed_in_queue(allowance, writes=True), allowance / 2)
        return max(cautious, min(usual, _MOST_OF_TIMEOUT * timeout))


@dataclass(slots=True)
class StartWindow:
    """Says until when a call may start. Ask again after each wait: run times become known, and callers leave."""

    call: Call
    run_times: RunTimes

    @property
    def connection(self) -> ClientConnection | None:
        """Returns None for a call that goes on without its caller: it or its workflow has begun, or a gate made it."""
        request = self.call.request
        return None if self.call.ran or request.within or request.source is Source.TEST else request.connection

    @property
    def abandoned(self) -> bool:
        return bool((connection := self.connection) and connection.lost)

    def leave_queue_by(self) -> float:
        call = self.call
        needed = self.run_times.needed_in_queue(call.deadline - call.started, writes=not repeatable(call.version.spec))
        return -math.inf if self.abandoned else call.deadline - needed

    def start_by(self, deadline: float) -> float:
        """Tells a runner how late it may start an attempt that must end at `deadline`."""
        if connection := self.connection:
            connection.watch()
        latest = -math.inf if self.abandoned else deadline - self.needed()
        call, spec = self.call, self.call.version.spec
        if (
            call.request.claimed
            and not spec.fallback
            and all(one["outcome"] == "refused" for one in call.record.attempts)
        ):
            # A stored call can go back and wait, so it does not start with much of its time gone.
            return min(latest, call.started + max(1, (1 - _MOST_OF_TIMEOUT) * spec.timeout))
        return latest

    def needed(self) -> float:
        call, spec = self.call, self.call.version.spec
        if repeatable(spec):
            return 0
        timeout = min(spec.attempt_timeout or spec.timeout, spec.timeout)
        return self.run_times.needed_to_write(min(timeout, call.deadline - call.started), timeout)

    def require_open(self) -> None:
        if self.abandoned:
            raise Disconnected
        left = self.call.seconds_left
        if left < _MOST_OF_TIMEOUT * self.call.version.spec.timeout and left <= self.needed():
            raise too_late(self.call.skill.name)
