"""A tool call in the revisions that have no sessions, where it is one POST.

The SDK's client takes more CPU for that than a server takes to answer it, so it is left the rare cases.
"""

import json
from typing import Any

import httpx2
from mcp import MCPError
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PROTOCOL_VERSION_HEADER, encode_header_value
from mcp.types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    CONNECTION_CLOSED,
    HEADER_MISMATCH,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
)

from skillapp.config.message import Message
from skillapp.execution.attempt import Job
from skillapp.execution.http_client import USER_AGENT
from skillapp.kinds.mcp.progress import Relay
from skillapp.kinds.mcp.transport import Wire

CLIENT_INFO = {"name": USER_AGENT, "version": "1"}
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "content-type": "application/json",
    MCP_METHOD_HEADER: "tools/call",
}


class Unfinished(Exception):
    """The server asks for the call again: at another path, with more headers, or with the state that it gave."""

    def __init__(self, state: str | None = None) -> None:
        self.state = state


async def post_call(wire: Wire, url: httpx2.URL, revision: str, tool: str, job: Job, relay: Relay) -> dict[str, Any]:
    """Returns the result as it was sent. Raises `Unfinished`, or what the SDK's client would."""
    meta = {PROTOCOL_VERSION_META_KEY: revision, CLIENT_INFO_META_KEY: CLIENT_INFO, CLIENT_CAPABILITIES_META_KEY: {}}
    params = {
        "name": tool,
        "arguments": job.arguments,
        "_meta": {**job.trace_context, **meta, "progressToken": job.call_id or 1},
    }
    request = httpx2.Request(
        "POST",
        url,
        headers=_HEADERS | {MCP_PROTOCOL_VERSION_HEADER: revision, MCP_NAME_HEADER: encode_header_value(tool)},
        content=json.dumps({"jsonrpc": "2.0", "id": job.call_id or 1, "method": "tools/call", "params": params}),
    )
    response = await wire.handle_async_request(request)
    response.request = request
    try:
        if response.status_code in (307, 308):
            raise Unfinished
        answer = await _read_answer(response, relay)
    finally:
        await response.aclose()
    match answer:
        case {"error": {"code": int(code), "message": str(message)}}:
            raise Unfinished() if code == HEADER_MISMATCH else MCPError(code, message)
        case {"result": {"resultType": "input_required"} as result}:
            if result.get("inputRequests") or not isinstance(result.get("requestState"), str):
                raise MCPError(INVALID_REQUEST, Message("The tool asks for input, which the console does not give."))
            raise Unfinished(result["requestState"])
        case {"result": dict(result)} if response.is_success and result.get("resultType", "complete") == "complete":
            return result
    raise MCPError(PARSE_ERROR, Message("The reply is neither a result nor an error."))


async def _read_answer(response: httpx2.Response, relay: Relay) -> Any:
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        return json.loads(await response.aread())
    async for event in httpx2.EventSource(response, max_event_size=None):
        if event.event != "message" or not event.data:
            continue
        match message := json.loads(event.data):
            case {"method": "notifications/progress", "params": {"progress": done} as report}:
                await relay.report(done, report.get("total"), report.get("message"))
            case _ if "method" not in message:
                return message
    raise MCPError(CONNECTION_CLOSED, Message("The stream ended without an answer."))
