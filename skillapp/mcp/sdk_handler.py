"""Adapts a function of an `McpRequest` to the SDK. It imports the SDK, which a client of tools alone never loads."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from skillapp.errors import NotFound, Refusal
from skillapp.mcp.request import InvalidParams, McpRequest

SCOPE_KEY = "skill_console.request"
_RESOURCE_NOT_FOUND = -32002

Result = TypeVar("Result")
Context = ServerRequestContext[Any, Any]


def handler(work: Callable[[McpRequest, Any], Awaitable[Result]]) -> Callable[[Context, Any], Awaitable[Result]]:
    async def handle(context: Context, params: Any) -> Result:
        assert context.request is not None
        try:
            return await work(context.request.scope[SCOPE_KEY], params)
        except Refusal as refusal:
            message = str(refusal.text)
            if isinstance(refusal, NotFound) and context.method == "resources/read":
                # Revision 2026-07-28 retired the code that a missing resource had to itself.
                is_earlier = context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS
                code = _RESOURCE_NOT_FOUND if is_earlier else InvalidParams.rpc_code
                raise MCPError(code, message, {"uri": params.uri}) from None
            raise MCPError(InvalidParams.rpc_code, message) from None

    return handle
