"""`max_concurrency` across the processes of `serve --workers`, by locks on the bytes of one empty file for each line.

The first `limit` bytes are the slots. A call that waits locks the byte of its arrival time, far beyond them. The kernel
frees the locks of a process that dies, so nothing has to be renewed or cleaned up.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillapp.calls.shared_files import open_shared
from skillapp.calls.shared_slots import Place, SharedSlots
from skillapp.calls.slots import SlotRequest, too_late

_ARRIVALS = 2**30
_PATIENCE_NS = 20_000_000
"""A call may pass one that came this much earlier. In strict order, a free slot would idle until that one looks."""
_QUICKEST_POLL, _SLOWEST_POLL = 0.002, 0.025


class _Line:
    """Locks belong to the process, which therefore keeps its own account of those that its calls have."""

    def __init__(self, file: int) -> None:
        self.file = file
        self.held: dict[Place, int] = {}
        self.arrivals: list[int] = []
        os.lseek(file, _ARRIVALS, os.SEEK_SET)

    def take(self, place: Place, arrival: int) -> bool:
        if self._waits_since(arrival - _PATIENCE_NS):
            return False
        ours = set(self.held.values())
        for byte in range(place.limit):
            if byte not in ours and self._lock(byte):
                self.held[place] = byte
                return True
        return False

    @contextmanager
    def waiting(self, arrival: int) -> Iterator[None]:
        self.arrivals.append(arrival)
        self._lock(_ARRIVALS + arrival)
        try:
            yield
        finally:
            self.arrivals.remove(arrival)
            self.unlock(_ARRIVALS + arrival)

    def unlock(self, byte: int) -> None:
        fcntl.lockf(self.file, fcntl.LOCK_UN, 1, byte)

    def _lock(self, byte: int) -> bool:
        try:
            fcntl.lockf(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _waits_since(self, moment: int) -> bool:
        try:
            os.lockf(self.file, os.F_TEST, moment)
        except (BlockingIOError, PermissionError):
            return True
        return bool(self.arrivals) and self.arrivals[0] < moment


class MachineSlots(SharedSlots):
    def __init__(self, waiting_limit: int, folder: Path) -> None:
        super().__init__(waiting_limit)
        self._folder = folder
        self._lines: dict[str, _Line] = {}

    async def _wait_in_line(self, place: Place, request: SlotRequest) -> None:
        if place.name not in self._lines:
            self._lines[place.name] = _Line(open_shared(self._folder, f"slots {place.name}"))
        line, arrival = self._lines[place.name], time.monotonic_ns()
        if line.take(place, arrival):
            return
        with line.waiting(arrival):
            while True:
                waited = (time.monotonic_ns() - arrival) / 1e9
                await asyncio.sleep(min(max(waited / 10, _QUICKEST_POLL), _SLOWEST_POLL))
                if waited > _SLOWEST_POLL and request.connection:
                    request.connection.watch()
                if time.monotonic() >= request.start_by():
                    raise too_late(request.name)
                if line.take(place, arrival):
                    return

    def _leave(self, place: Place) -> None:
        if line := self._lines.get(place.name):
            if place in line.held:
                line.unlock(line.held.pop(place))
            if not line.held and not line.arrivals:
                os.close(self._lines.pop(place.name).file)
