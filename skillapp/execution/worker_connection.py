"""The event loop's side of one worker: send a message, and await the answer, the deadline or the worker's death."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, cast

from skillapp.execution.attempt import Encoded
from skillapp.execution.process import WorkerProcess, read_message
from skillapp.execution.worker.frames import HEADER, LARGE_RESULT, length_of
from skillapp.execution.worker.progress import PAUSE, Pace, report_of

FLOOD_PAUSE = 0.005
_MOST_REPORTS_AT_ONCE = 5000
"""A worker paces its reports, so only a skill that writes to the channel itself can send so many."""


class Silence(Enum):
    """The reason why a worker gave no answer."""

    LATE = auto()
    DIED = auto()
    GARBLED = auto()


Answer = dict[str, Any] | Silence


class Connection(asyncio.Protocol):
    def __init__(self, process: WorkerProcess, on_idle_loss: Callable[["Connection"], None]) -> None:
        self.process = process
        self.usable = True
        self.opened = False
        self.cold = True
        self._on_idle_loss = on_idle_loss
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._answer: asyncio.Future[Answer] | None = None
        self._transport: asyncio.Transport | None = None
        self._closed = False
        self._progress: Callable[[dict[str, Any]], None] | None = None
        self._pace: Pace | None = None
        self._leaves_encoded = False

    async def open(self) -> None:
        await self._loop.create_unix_connection(lambda: self, sock=self.process.channel)
        self._watch_output()
        self.opened = True

    async def ask(
        self,
        message: bytes,
        timeout: float,
        progress: Callable[[dict[str, Any]], None] | None = None,
        *,
        leave_encoded: bool = False,
    ) -> Answer:
        if not self.usable or self._transport is None:
            return Silence.DIED
        self._answer = answer = self._loop.create_future()
        self._progress, self._pace, self._leaves_encoded = progress, None, leave_encoded
        timer = self._loop.call_later(timeout, self._give_up, Silence.LATE)
        self._transport.write(message)
        try:
            return await answer
        except asyncio.CancelledError:
            self.usable = False
            raise
        finally:
            timer.cancel()
            self._answer = self._progress = None

    def take_output(self) -> str:
        return "" if self._closed else self.process.output.take()

    def close(self) -> None:
        self._closed = True
        self._give_up(Silence.DIED)
        self._loop.remove_reader(self.process.output.descriptor)
        self.process.output.close()
        if self._transport is None:
            self.process.channel.close()
        else:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_up(Silence.DIED)

    def data_received(self, data: bytes) -> None:
        if not self.usable:
            return
        received = self._received
        received += data
        while self.usable and len(received) >= HEADER:
            end = HEADER + length_of(received)
            if self._answer is None or self._answer.done() or end > self.process.largest_message:
                self._give_up(Silence.GARBLED)
            elif len(received) < end:
                return
            else:
                message = self._read(received, end)
                del received[:end]
                if message is not None and "progress" in message:
                    self._take_report(message["progress"])
                elif message is None or received:
                    self._give_up(Silence.GARBLED)
                else:
                    self._answer.set_result(message)

    def _read(self, received: bytearray, end: int) -> dict[str, Any] | None:
        if end <= LARGE_RESULT or (line_end := received.find(b"\n", HEADER, end)) < 0:
            return read_message(received[HEADER:end])
        message, result = read_message(received[HEADER:line_end]), bytes(memoryview(received)[line_end + 1 : end])
        if message is None or (self._leaves_encoded and "files" not in message):
            return message and message | {"data": Encoded(result)}
        wrapped = read_message(b'{"data":%b}' % result)
        return wrapped and message | {"data": wrapped["data"]}

    def _take_report(self, said: Any) -> None:
        report = report_of(said.get("done"), said.get("total"), said.get("message")) if type(said) is dict else None
        self._pace = self._pace or Pace(_MOST_REPORTS_AT_ONCE, PAUSE / 2)
        if report and self._progress and self._pace.allows():
            self._progress(report)
        else:
            self._give_up(Silence.GARBLED)

    def _give_up(self, why: Silence) -> None:
        if why is Silence.LATE and self._answer is not None and self._answer.done():
            return
        was_usable, self.usable = self.usable, False
        if self._answer is None:
            if was_usable and not self._closed:
                self._on_idle_loss(self)
        elif not self._answer.done():
            self._answer.set_result(why)

    def _watch_output(self) -> None:
        if not self._closed:
            self._loop.add_reader(self.process.output.descriptor, self._read_output)

    def _read_output(self) -> None:
        output = self.process.output
        still_open = output.read()
        if output.full or not still_open:
            self._loop.remove_reader(output.descriptor)
            # A skill that prints without end waits on its full pipe, and does not keep the server busy.
            if still_open:
                self._loop.call_later(FLOOD_PAUSE, self._watch_output)
