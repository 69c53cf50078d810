"""`/mcp` and `/mcp/search` as bare ASGI: the origin, the key and the size of every request are checked here."""

import asyncio
import gc
import json
import logging
from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl

from skillapp.calls.asgi import Receive, Scope, Send, read_body, send_json
from skillapp.calls.baggage import baggage_in
from skillapp.calls.payloads import read_json
from skillapp.errors import Refusal
from skillapp.mcp import search_tools, tools
from skillapp.mcp.batches import is_batch, serve_batch
from skillapp.mcp.direct import DirectCall, direct_call
from skillapp.mcp.origins import answer_preflight, require_allowed_origin, with_cors
from skillapp.mcp.request import InvalidParams, Json, McpRequest
from skillapp.runtime.current import current_runtime

logger = logging.getLogger(__name__)

TOOLSETS: Mapping[str, ModuleType] = {
    "/mcp": tools,
    "/mcp/": tools,
    "/mcp/search": search_tools,
    "/mcp/search/": search_tools,
}
_SERVER_ERROR = -32000
_INTERNAL_ERROR = -32603


async def serve_mcp(scope: Scope, receive: Receive, send: Send) -> None:
    headers = dict(scope["headers"])
    try:
        if b"origin" in headers:
            require_allowed_origin(headers)
            send = with_cors(send, headers[b"origin"])
            if scope["method"] == "OPTIONS":
                await answer_preflight(send, headers)
                return
        request = await _admit(scope, headers)
        # JSON may spell one character as six bytes, so the exact limit is checked on the arguments themselves.
        body = await read_body(receive, headers, limit=6 * request.runtime.limits.argument_bytes + 65_536)
    except Refusal as refusal:
        error = {"code": _SERVER_ERROR, "message": refusal.text}
        reply = {"jsonrpc": "2.0", "id": None, "error": error | {"data": refusal.as_error()}}
        await send_json(send, refusal.status, reply)
        return
    # With a header given twice, a gateway and this code might each read a different one.
    plain = scope["method"] == "POST" and len(headers) == len(scope["headers"])
    message = _message(body) if plain else None
    if is_batch(message, headers):
        await serve_batch(message, partial(_serve_message, request, scope, receive), send)
    else:
        await _serve_message(request, scope, receive, message, send, body)


async def _serve_message(
    request: McpRequest, scope: Scope, receive: Receive, message: Any, send: Send, body: bytes | None = None
) -> None:
    """A message from a batch has no `body` of its own."""
    toolset = TOOLSETS[scope["path"]]
    if call := direct_call(message, request.headers):
        await send_json(send, 200, await _answer(call, toolset, request))
        return
    sdk = _load_sdk() if _load_sdk.cache_info().currsize else await asyncio.to_thread(_load_sdk)
    replay = _replaying(json.dumps(message).encode() if body is None else body, receive)
    await request.runtime.part(sdk.Transports).serve(toolset, request, scope, replay, send)


async def _admit(scope: Scope, headers: Mapping[bytes, bytes]) -> McpRequest:
    runtime = current_runtime()
    actor = await runtime.authenticator.actor(headers.get(b"authorization", b"").decode("latin-1"))
    query = scope["query_string"]
    return McpRequest(
        runtime,
        actor,
        headers,
        dict(parse_qsl(query.decode("latin-1"))).get("group", "") if query else "",
        baggage_in(scope["headers"]) if b"baggage" in headers else "",
    )


def _message(body: bytes) -> Any:
    try:
        return read_json(body)
    except Refusal:
        return None


async def _answer(call: DirectCall, toolset: ModuleType, request: McpRequest) -> Json:
    try:
        return call.reply(await toolset.call_tool(request, call.name, call.arguments, call.meta))
    except InvalidParams as refusal:
        return call.error(refusal)
    except Exception:
        logger.exception("An MCP call failed.")
        error = {"code": _INTERNAL_ERROR, "message": "The console failed on this request. Its log has the details."}
        return {"jsonrpc": "2.0", "id": call.id, "error": error}


@cache
def _load_sdk() -> ModuleType:
    sdk = import_module("skillapp.mcp.server")
    # As at start: its thousands of classes live for good, and would lengthen every full collection.
    gc.freeze()
    return sdk


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Mapping[str, Any]:
        return unread.pop() if unread else await receive()

    return replay
