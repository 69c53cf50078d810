"""Each skill's concurrency cap, with a bounded queue in order of arrival."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from skillapp.calls.asgi import ClientConnection
from skillapp.config.message import Message
from skillapp.errors import Busy

_HINT = Message("It did not run. Try again shortly.")
_WATCH_AFTER = 0.05
"""Watching a caller's connection costs a task, and most waits are over before this many seconds."""


class Slot(Protocol):
    def release(self) -> None: ...


@dataclass(slots=True)
class SlotRequest:
    call_id: str
    name: str
    limit: int
    """The cap on the skill's calls, of all versions together."""
    version: str
    version_limit: int
    """The cap on this version's calls among them."""
    start_by: Callable[[], float]
    """When the call stops waiting, on the monotonic clock. It can move either way."""
    connection: ClientConnection | None = None


@dataclass(slots=True, eq=False)
class _Waiter:
    request: SlotRequest
    turn: asyncio.Future[Slot]
    timer: asyncio.TimerHandle | None = None


@dataclass(slots=True)
class _Lane:
    limit: int = 1
    version_limits: dict[str, int] = field(default_factory=dict)
    """The caps are those of the latest arrival, so that an operator's change also holds for the calls that wait."""
    running: int = 0
    by_version: Counter[str] = field(default_factory=Counter)
    waiting: deque[_Waiter] = field(default_factory=deque)

    def has_room(self, version: str) -> bool:
        return self.running < self.limit and self.by_version[version] < self.version_limits[version]

    def hold(self, version: str) -> Slot:
        self.running += 1
        self.by_version[version] += 1
        return _HeldSlot(self, version)

    def release(self, version: str) -> None:
        self.running -= 1
        self.by_version[version] -= 1
        self.admit()
        if not self.running:
            self.by_version.clear()
            self.version_limits.clear()

    def admit(self) -> None:
        """A call whose own version is at its cap holds up no other version."""
        while self.running < self.limit and (waiter := self._next()):
            if self.review(waiter):
                self.waiting.remove(waiter)
                waiter.turn.set_result(self.hold(waiter.request.version))

    def review(self, waiter: _Waiter) -> bool:
        """Says whether the call may still start. If not, it leaves the queue."""
        if not waiter.turn.done() and time.monotonic() < waiter.request.start_by():
            return True
        if waiter in self.waiting:
            self.waiting.remove(waiter)
        if not waiter.turn.done():
            waiter.turn.set_exception(too_late(waiter.request.name))
        return False

    def review_when_due(self, waiter: _Waiter) -> None:
        if self.review(waiter):
            left = waiter.request.start_by() - time.monotonic()
            waiter.timer = waiter.turn.get_loop().call_later(left, self.review_when_due, waiter)

    def watch(self, waiter: _Waiter) -> None:
        if connection := waiter.request.connection:
            connection.watch().add_done_callback(lambda _: waiter.turn.done() or self.review(waiter))
        self.review_when_due(waiter)

    def _next(self) -> _Waiter | None:
        return next((waiter for waiter in self.waiting if self.has_room(waiter.request.version)), None)


@dataclass(slots=True)
class _HeldSlot:
    lane: _Lane
    version: str

    def release(self) -> None:
        self.lane.release(self.version)


class Slots:
    def __init__(self, waiting_limit: int) -> None:
        self._waiting_limit = waiting_limit
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)

    def counts(self) -> tuple[Counter[str], Counter[str]]:
        """Calls running, and calls waiting, by skill. From any thread."""
        busy = {name: lane for name, lane in dict(self._lanes).items() if lane.running}
        running = Counter({name: lane.running for name, lane in busy.items()})
        return running, Counter({name: len(lane.waiting) for name, lane in busy.items()})

    async def take(self, request: SlotRequest) -> Slot:
        """The caller must `release()` the slot. Raises `Busy` when the queue is full or `start_by` comes first."""
        lane = self._lanes[request.name]
        lane.limit, lane.version_limits[request.version] = request.limit, request.version_limit
        if lane.waiting:
            lane.admit()
        if lane.has_room(request.version):
            return lane.hold(request.version)
        if len(lane.waiting) >= self._waiting_limit:
            raise Busy(
                Message(
                    "{skill} has {running} calls running and {count} waiting.",
                    skill=request.name,
                    running=lane.running,
                    count=len(lane.waiting),
                ),
                hint=_HINT,
            )
        return await _wait(lane, _Waiter(request, asyncio.get_running_loop().create_future()))


async def _wait(lane: _Lane, waiter: _Waiter) -> Slot:
    turn = waiter.turn
    lane.waiting.append(waiter)
    if waiter.request.start_by() - time.monotonic() > _WATCH_AFTER:
        waiter.timer = turn.get_loop().call_later(_WATCH_AFTER, lane.watch, waiter)
    else:
        lane.watch(waiter)
    try:
        return await turn
    except asyncio.CancelledError:
        if turn.cancelled():
            lane.review(waiter)
        elif turn.exception() is None:
            turn.result().release()
        raise
    finally:
        if waiter.timer:
            waiter.timer.cancel()


def too_late(name: str) -> Busy:
    return Busy(Message("Too little of the call's time was left for {name} to finish.", name=name), hint=_HINT)
