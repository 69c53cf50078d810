"""The little of ASGI that the routes outside Django need."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any

from skillapp.calls.payloads import encode_reply
from skillapp.config.message import Message
from skillapp.errors import Malformed, Refusal, TooLarge

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]


async def read_body(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> bytes:
    require_size(int(headers.get(b"content-length", 0)), limit)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Malformed(Message("The connection closed before the body ended."))
        body += message.get("body", b"")
        require_size(len(body), limit)
        if not message.get("more_body"):
            return bytes(body)


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(Message("The request's body is over {limit:,} bytes.", limit=limit))


async def send_json(
    send: Send, status: int, value: Any, retry_after: int | None = None, replayed: bool = False
) -> None:
    body = encode_reply(value)
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        (b"x-content-type-options", b"nosniff"),
    ]
    if retry_after is not None:
        headers.append((b"retry-after", b"%d" % retry_after))
    if replayed:
        headers.append((b"idempotent-replayed", b"true"))
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def send_refusal(send: Send, refusal: Refusal) -> None:
    await send_json(send, refusal.status, {"success": False, "error": refusal.as_error()})


AsgiEvent = Mapping[str, Any]


class Disconnected(Refusal):
    status = 499
    code = "CALLER_DISCONNECTED"
    retryable = True

    def __init__(self) -> None:
        super().__init__(
            Message("The caller disconnected before the call could start."), hint=Message("It did not run.")
        )


class ClientConnection:
    """One ASGI request. Watching it costs a task, so that begins only when a call has to wait."""

    def __init__(
        self, scope: Scope, receive: Callable[[], Awaitable[AsgiEvent]], send: Callable[[AsgiEvent], Awaitable[None]]
    ) -> None:
        self.scope, self.lost = scope, False
        self._receive, self._send = receive, send
        self._answered = False
        self._watcher: asyncio.Task[None] | None = None

    def send(self, message: AsgiEvent) -> Awaitable[None]:
        self._answered = message["type"] == "http.response.body" and not message.get("more_body")
        return self._send(message)

    def watch(self) -> "asyncio.Future[None]":
        """The result is done once the request is over, and `lost` then says how. The body must have been read."""
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._until_over())
        return self._watcher

    async def has_left(self) -> bool:
        """A client that has gone is known to the server already, so one turn of the loop finds out."""
        self.watch()
        await asyncio.sleep(0)
        return self.lost

    async def _until_over(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        # ASGI reports a request that has been answered in the same way, and work that it began may go on.
        self.lost = not self._answered


current_connection: ContextVar[ClientConnection | None] = ContextVar("current_connection", default=None)
"""The request that is being served. It follows the work into Django's threads and back to the event loop."""
