"""JSON-RPC batches, which only revision 2025-03-26 has and the SDK does not serve."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeGuard

from skillapp.calls.asgi import Send, send_json
from skillapp.discovery.providers.tool_calls import MOST_CALLS
from skillapp.mcp.direct import revision_of, speaks_json
from skillapp.mcp.request import Json

_INVALID_REQUEST = -32600

ServeOne = Callable[[Any, Send], Awaitable[None]]


def is_batch(message: Any, headers: Mapping[bytes, bytes]) -> TypeGuard[list[Any]]:
    return isinstance(message, list) and revision_of(headers) == b"2025-03-26" and speaks_json(headers)


async def serve_batch(messages: list[Any], serve_one: ServeOne, send: Send) -> None:
    """Serves all the messages at once, each as if it had come alone, and answers in their order."""
    if not 0 < len(messages) <= MOST_CALLS:
        await send_json(send, 400, _invalid(f"A batch holds 1 to {MOST_CALLS} messages, not {len(messages):,}."))
        return
    answers = await asyncio.gather(*(_reply_to(message, serve_one) for message in messages))
    if replies := [reply for reply in answers if reply]:
        await send_json(send, 200, replies)
    else:
        await send_accepted(send)


async def send_accepted(send: Send) -> None:
    await send({"type": "http.response.start", "status": 202, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


async def _reply_to(message: Any, serve_one: ServeOne) -> Json | None:
    """Returns None for a notification or a response."""
    if not isinstance(message, dict):
        return _invalid("Each message of a batch must be an object.")
    if message.get("method") == "initialize":
        return _invalid("`initialize` cannot be part of a batch. Send it alone.", message)
    body = bytearray()

    async def collect(event: Mapping[str, Any]) -> None:
        body.extend(event.get("body", b""))

    await serve_one(message, collect)
    if not body.startswith(b"{"):
        # The SDK refuses some headers in plain text.
        return _invalid(body.decode(), message) if body else None
    # The SDK leaves the id out of some errors, and in a batch nothing else says which request failed.
    reply: Json = json.loads(body)
    return reply | {"id": _id_of(message)}


def _invalid(reason: str, message: Json | None = None) -> Json:
    return {"jsonrpc": "2.0", "id": _id_of(message or {}), "error": {"code": _INVALID_REQUEST, "message": reason}}


def _id_of(message: Json) -> int | str | None:
    return message["id"] if type(message.get("id")) in (int, str) else None
