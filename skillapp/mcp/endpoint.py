"""`/mcp` and `/mcp/search` as bare ASGI: the origin, the key and the size of every request are checked here."""

import asyncio
import gc
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl

from skillapp.calls.asgi import AsgiEvent, Receive, Scope, Send, current_connection, read_body, send_json
from skillapp.calls.baggage import baggage_in
from skillapp.calls.payloads import read_json
from skillapp.errors import Busy, Refusal
from skillapp.mcp import search_tools, tools
from skillapp.mcp.batches import is_batch, send_accepted, serve_batch
from skillapp.mcp.cancellation import OpenCalls, with_session
from skillapp.mcp.direct import (
    DirectCall,
    DirectRequest,
    direct_call,
    direct_request,
    is_about_session,
    is_initialized_notice,
    is_stateless,
)
from skillapp.mcp.files import with_blobs
from skillapp.mcp.handshake import handshake_result, send_only_post
from skillapp.mcp.list_changes import serve_notices
from skillapp.mcp.origins import answer_preflight, require_allowed_origin, with_cors
from skillapp.mcp.request import InvalidParams, Json, McpRequest
from skillapp.mcp.streams import EventStream, Progress, accepts_events, progress_token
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
        if scope["method"] == "GET" and _may_listen(scope, headers):
            await serve_notices(request, send)
            return
    except Refusal as refusal:
        error = {"code": _SERVER_ERROR, "message": refusal.text}
        reply = {"jsonrpc": "2.0", "id": None, "error": error | {"data": refusal.as_error()}}
        # Clients go on without a stream only if it is refused with 405.
        await send_json(send, 405 if isinstance(refusal, Busy) else refusal.status, reply)
        return
    message = _message(body) if scope["method"] == "POST" else None
    if is_batch(message, headers) and _headers_are_single(request, scope):
        await serve_batch(
            message,
            lambda one, reply: _serve_message(replace(request), scope, receive, one, reply),
            with_blobs(request, send),
        )
    else:
        await _serve_message(request, scope, receive, message, send, body)


def _may_listen(scope: Scope, headers: Mapping[bytes, bytes]) -> bool:
    """The search toolset never changes, and revision 2026-07-28 listens with a POST."""
    wants_events = b"text/event-stream" in headers.get(b"accept", b"")
    return wants_events and TOOLSETS[scope["path"]] is tools and not is_stateless(headers)


def _headers_are_single(request: McpRequest, scope: Scope) -> bool:
    """With a header given twice, a gateway and this code might each read a different one. The SDK judges that."""
    return len(request.headers) == len(scope["headers"])


async def _serve_message(
    request: McpRequest, scope: Scope, receive: Receive, message: Any, send: Send, body: bytes | None = None
) -> None:
    """A message from a batch has no `body` of its own."""
    toolset, alone = TOOLSETS[scope["path"]], body is not None
    if _headers_are_single(request, scope) and (call := direct_call(message, request.headers)):
        if "progressToken" in call.meta:
            await _serve_call(request, message, partial(_send_answer, call, toolset, request), send, alone=alone)
            return
        request.encoded, open_calls = alone, request.runtime.part(OpenCalls)
        open_calls.add(request, call.id)
        try:
            reply = await _answer(call, toolset, request)
        finally:
            open_calls.remove(request)
        await (EventStream(send).end() if request.withdrawn else send_json(send, 200, reply))
        return
    if _headers_are_single(request, scope):
        if asked := direct_request(message, request.headers):
            await _send_answer(asked, toolset, request, with_session(send) if asked.method == "initialize" else send)
            return
        if is_initialized_notice(message, request.headers):
            await send_accepted(send)
            return
        if is_about_session(scope["method"], request.headers):
            await send_only_post(send)
            return
    by_sdk = partial(_serve_by_sdk, request, scope, receive, json.dumps(message).encode() if body is None else body)
    match message:
        case {"method": "tools/call", "id": int() | str()}:
            await _serve_call(request, message, by_sdk, send, alone=alone)
        case {"method": "resources/read"} if alone:
            await by_sdk(with_blobs(request, send))
        case {"method": "initialize"}:
            await by_sdk(with_session(send))
        case {"method": "notifications/cancelled", "params": params} if "id" not in message:
            await request.runtime.part(OpenCalls).cancel(request, params)
            await by_sdk(send)
        case _:
            await by_sdk(send)


async def _serve_call(
    request: McpRequest, message: Json, serve: Callable[[Send], Awaitable[None]], send: Send, *, alone: bool
) -> None:
    """`serve` answers in JSON. That stands, with its status, unless a report or a keep-alive has begun a stream."""
    stream, open_calls = EventStream(send), request.runtime.part(OpenCalls)
    reply: list[AsgiEvent] = []

    async def collect(event: AsgiEvent) -> None:
        reply.append(event)

    # A batch is answered as one JSON array, which has no room for progress.
    if (token := progress_token(message.get("params"))) is not None and alone and accepts_events(request.headers):
        request.progress = Progress(token, stream)
    open_calls.add(request, message["id"])
    try:
        await serve(collect)
    finally:
        open_calls.remove(request)
        if request.progress:
            request.progress.end()
    if request.progress:
        await request.progress.relayed
    if request.withdrawn:
        await stream.end()
    elif stream.begun:
        await stream.event(b"".join(event.get("body", b"") for event in reply))
        await stream.end()
    else:
        for event in reply:
            await send(event)


async def _serve_by_sdk(request: McpRequest, scope: Scope, receive: Receive, body: bytes, send: Send) -> None:
    sdk = _load_sdk() if _load_sdk.cache_info().currsize else await asyncio.to_thread(_load_sdk)
    toolset = TOOLSETS[scope["path"]]
    await request.runtime.part(sdk.Transports).serve(toolset, request, scope, _replaying(body, receive), send)


async def _send_answer(asked: DirectRequest, toolset: ModuleType, request: McpRequest, send: Send) -> None:
    await send_json(send, 200, await _answer(asked, toolset, request))


async def _admit(scope: Scope, headers: Mapping[bytes, bytes]) -> McpRequest:
    runtime = current_runtime()
    actor = await runtime.authenticator.actor(headers.get(b"authorization", b"").decode("latin-1"))
    query, connection = scope["query_string"], current_connection.get()
    assert connection is not None
    return McpRequest(
        runtime,
        actor,
        headers,
        connection,
        dict(parse_qsl(query.decode("latin-1"))).get("group", "") if query else "",
        baggage_in(scope["headers"]) if b"baggage" in headers else "",
    )


def _message(body: bytes) -> Any:
    try:
        return read_json(body)
    except Refusal:
        return None


async def _answer(asked: DirectRequest, toolset: ModuleType, request: McpRequest) -> Json:
    try:
        if isinstance(asked, DirectCall):
            return asked.reply(await toolset.call_tool(request, asked.name, asked.arguments, asked.meta))
        return asked.reply(await handshake_result(asked, toolset, request))
    except InvalidParams as refusal:
        return asked.error(refusal)
    except Exception:
        logger.exception("An MCP request failed.")
        error = {"code": _INTERNAL_ERROR, "message": "The console failed on this request. Its log has the details."}
        return {"jsonrpc": "2.0", "id": asked.id, "error": error}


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
