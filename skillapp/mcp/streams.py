"""Replies as event streams, and the progress of a call whose client asked for it."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skillapp.calls.asgi import Send
from skillapp.calls.payloads import encode_json
from skillapp.spec.schema.validators import encodable

KEEP_ALIVE_SECONDS = 15
LARGEST_EVENT = 1_040_000
"""Python's client drops an event of over 1 MiB. This leaves room for the message around a result."""
_UNSENT_REPORTS = 64
"""A client that reads slowly loses the older reports."""
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def accepts_events(headers: Mapping[bytes, bytes]) -> bool:
    accepted = headers.get(b"accept", b"")
    return b"text/event-stream" in accepted or b"*/*" in accepted


class EventStream:
    """The response begins with the first thing that is written."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.begun = False

    async def event(self, data: bytes, event_id: str = "") -> None:
        await self._write((b"id: %s\n" % event_id.encode() if event_id else b"") + b"data: %s\n\n" % data)

    async def notify(self, method: str, params: Mapping[str, Any], event_id: str = "") -> None:
        await self.event(encode_json({"jsonrpc": "2.0", "method": method, "params": params}).encode(), event_id)

    async def keep_alive(self) -> None:
        await self._write(b": keep-alive\n\n")

    async def end(self) -> None:
        await self._write(b"", more=False)

    async def _write(self, body: bytes, *, more: bool = True) -> None:
        if not self.begun:
            self.begun = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


class Progress:
    """Relays a call's reports from a task of its own, so that a slow client never holds up the call."""

    def __init__(self, token: int | str, stream: EventStream) -> None:
        self._token, self._stream = token, stream
        self._unsent: deque[dict[str, Any]] = deque(maxlen=_UNSENT_REPORTS)
        self._highest, self._over = -math.inf, False
        self._woken = asyncio.Event()
        self.relayed = asyncio.create_task(self._relay())

    def report(self, report: Mapping[str, Any]) -> None:
        """The protocol needs each figure to be above the last, and a retry or a fallback counts from the start."""
        if report["done"] > self._highest and not self._over:
            self._highest = report["done"]
            params = {"progressToken": self._token, "progress": report["done"]}
            self._unsent.append(params | {key: encodable(report[key]) for key in ("total", "message") if report[key]})
            self._woken.set()

    def end(self) -> bool:
        """Takes no more reports. Says whether the answer will be an event in a stream."""
        self._over = True
        self._woken.set()
        return self._stream.begun or bool(self._unsent)

    async def _relay(self) -> None:
        while self._unsent or not self._over:
            if self._unsent:
                await self._stream.notify("notifications/progress", self._unsent.popleft())
                continue
            self._woken.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._woken.wait()
            if not self._woken.is_set():
                await self._stream.keep_alive()


def progress_token(params: Any) -> int | str | None:
    match params:
        case {"_meta": {"progressToken": int() | str() as token}} if not isinstance(token, bool):
            return token
    return None
