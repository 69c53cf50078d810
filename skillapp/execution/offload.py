"""Runs pure functions in processes of the console's own, so that work on a large result holds up no other call.

A thread would not do: decoding JSON keeps the interpreter's lock from start to end.
"""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from skillapp.execution.watchdog.scheduling import heavy_cores, move, usable_cores
from skillapp.execution.worker.confinement import yield_to_server
from skillapp.execution.worker.frames import HEADER, frame, length_of

T = TypeVar("T")

MOST_PROCESSES = 2
IDLE_SECONDS = 60
WORTH_A_PROCESS = 0.02
"""Work is done in place until it has taken these seconds within `IDLE_SECONDS`, so a rare result starts nothing."""
_BOOT = f"import sys;sys.path[:]=sys.argv[2:];from {__name__} import serve;serve(int(sys.argv[1]))"


@dataclass(eq=False)
class _Process:
    popen: "subprocess.Popen[bytes]"
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, work: bytes) -> Any:
        self.writer.write(frame(work))
        return pickle.loads(await self.reader.readexactly(length_of(await self.reader.readexactly(HEADER))))


class Offloader:
    """For use from one event loop. Whenever no process can do the work in time, it is done in place."""

    def __init__(self) -> None:
        self._ready: set[_Process] = set()
        self._free: asyncio.LifoQueue[_Process | None] = asyncio.LifoQueue()
        self._waiting = 0
        self._starting: asyncio.Task[None] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._spent, self._spent_since = 0.0, 0.0
        self._closed = False

    @property
    def process_ids(self) -> list[int]:
        return [process.popen.pid for process in self._ready]

    async def run(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """The function may run twice, so it must change nothing. It waits for a process for at most `seconds`."""
        work = pickle.dumps((function, arguments))
        if self._ready:
            with suppress(TimeoutError, OSError, EOFError):
                async with asyncio.timeout(seconds):
                    return await self._elsewhere(work)
        began = time.monotonic()
        result = function(*arguments)
        if began > self._spent_since + IDLE_SECONDS:
            self._spent, self._spent_since = 0, began
        self._spent += time.monotonic() - began
        if self._spent > WORTH_A_PROCESS and not self._ready:
            self._start(work)
        return result

    async def close(self) -> None:
        self._closed = True
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        if self._idle_timer:
            self._idle_timer.cancel()
        await asyncio.gather(*map(self._end, list(self._ready)))

    async def _elsewhere(self, work: bytes) -> Any:
        if self._free.empty() and len(self._ready) < MOST_PROCESSES:
            self._start(work)
        self._waiting += 1
        try:
            process = await self._free.get()
        finally:
            self._waiting -= 1
        if process is None:
            raise EOFError
        try:
            result = await process.ask(work)
        except BaseException:
            self._end(process)
            raise
        self._set_free(process)
        return result

    def _start(self, work: bytes) -> None:
        if not self._closed and (self._starting is None or self._starting.done()):
            self._spent = 0
            self._starting = asyncio.create_task(self._warm_up(work))

    async def _warm_up(self, work: bytes) -> None:
        """A process is ready once it has repeated some work, and so has imported what that needs."""
        with suppress(OSError, EOFError):
            ours, theirs = socket.socketpair()
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            try:
                popen = await asyncio.to_thread(_spawn, theirs)
            except BaseException:
                writer.close()
                raise
            process = _Process(popen, reader, writer)
            try:
                await process.ask(work)
            except BaseException:
                self._end(process)
                raise
            self._ready.add(process)
            self._set_free(process)

    def _set_free(self, process: _Process) -> None:
        self._free.put_nowait(process)
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end_idle)

    def _end_idle(self) -> None:
        while not self._free.empty():
            if process := self._free.get_nowait():
                self._end(process)

    def _end(self, process: _Process) -> "asyncio.Future[int]":
        self._ready.discard(process)
        for _ in range(0 if self._ready else self._waiting):
            self._free.put_nowait(None)
        process.writer.transport.abort()
        process.popen.kill()
        return asyncio.get_running_loop().run_in_executor(None, process.popen.wait)


def _spawn(channel: socket.socket) -> "subprocess.Popen[bytes]":
    with channel:
        command = [sys.executable, "-c", _BOOT, str(channel.fileno()), *sys.path]
        nowhere = subprocess.DEVNULL  # an error's words may hold a secret, and the server meets the same error
        return subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, pass_fds=[channel.fileno()])


def serve(descriptor: int) -> None:
    """It ends with its channel, and so with the server, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield_to_server()
    move([os.getpid()], heavy_cores(usable_cores()) or usable_cores())
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as incoming:
        while header := incoming.read(HEADER):
            function, arguments = pickle.loads(incoming.read(length_of(header)))
            channel.sendall(frame(pickle.dumps(function(*arguments))))
