"""Calls a minute for each API key that has a limit."""

import fcntl
import math
import os
import struct
import time
from collections.abc import Callable
from pathlib import Path

from skillapp.access.actor import Actor
from skillapp.calls.shared_files import cannot_count, open_shared
from skillapp.config.message import Message
from skillapp.errors import Busy

WINDOW = 60
Seconds = list[tuple[float, int]]
"""For each recent second that had calls, oldest first: when the last of them came, and how many there were."""
_SECOND = struct.Struct("dq")


class RateLimits:
    """No stretch of 60 seconds holds more calls than the limit. Calls that are turned away do not count.

    With a `folder`, every process that is given it shares the counts.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic, folder: Path | None = None) -> None:
        self._clock, self._folder = clock, folder
        self._counts: dict[str, Seconds] = {}

    def admit(self, actor: Actor, what: str = "calls") -> None:
        """Each value of `what` is counted apart from the others."""
        if not actor.rate_limit:
            return
        name = f"{what} {actor.id}"
        if self._folder is None:
            self._counts[name] = _with_call(self._counts.get(name, []), actor.name, actor.rate_limit, self._clock())
            return
        file = open_shared(self._folder, name)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            stored = list(_SECOND.iter_unpack(os.pread(file, _SECOND.size * (WINDOW + 1), 0)))
            seconds = _with_call(stored, actor.name, actor.rate_limit, self._clock())
            packed = b"".join([_SECOND.pack(*second) for second in seconds])
            os.pwrite(file, packed.ljust(_SECOND.size * len(stored), b"\0"), 0)
        except OSError as error:
            raise cannot_count(error) from None
        finally:
            os.close(file)


def _with_call(seconds: Seconds, key: str, limit: int, now: float) -> Seconds:
    # A time in the future was stored before the machine restarted.
    seconds = [second for second in seconds if now - WINDOW < second[0] <= now and second[1]]
    excess = sum([calls for _, calls in seconds]) - limit
    for last, calls in seconds if excess >= 0 else ():
        if (excess := excess - calls) < 0:
            wait = math.ceil(last + WINDOW - now)
            message = Message("The key {key} has reached its limit of {limit} calls a minute.", key=key, limit=limit)
            raise Busy(
                message,
                code="RATE_LIMITED",
                hint=Message("It did not run. Try again in {wait} s.", wait=wait),
                retry_after=wait,
            )
    earlier = seconds.pop()[1] if seconds and int(seconds[-1][0]) == int(now) else 0
    return [*seconds, (now, earlier + 1)]
