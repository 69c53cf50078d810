"""The answers to the requests with which a client connects, lists the tools and leaves, as the SDK would give them."""

from types import ModuleType

from skillapp.calls.asgi import Send
from skillapp.errors import Refusal
from skillapp.mcp import tools
from skillapp.mcp.direct import STATELESS_REVISION, DirectRequest, server_info
from skillapp.mcp.request import InvalidParams, Json, McpRequest

_NOT_TO_BE_CACHED = {"cacheScope": "private", "ttlMs": 0}
_ONLY_POST = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Method Not Allowed"}}'


async def handshake_result(asked: DirectRequest, toolset: ModuleType, request: McpRequest) -> Json:
    match asked.method:
        case "initialize":
            return _about(toolset) | {"protocolVersion": asked.params["protocolVersion"], "serverInfo": server_info()}
        case "server/discover":
            return _about(toolset) | {"supportedVersions": [STATELESS_REVISION]} | _NOT_TO_BE_CACHED
        case "tools/list":
            return await _listed(asked, toolset, request) | (_NOT_TO_BE_CACHED if asked.stateless else {})
    return {}


async def send_only_post(send: Send) -> None:
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(_ONLY_POST)),
        (b"allow", b"POST"),
    ]
    await send({"type": "http.response.start", "status": 405, "headers": headers})
    await send({"type": "http.response.body", "body": _ONLY_POST})


def _about(toolset: ModuleType) -> Json:
    capabilities = {
        "tools": {"listChanged": toolset is tools},
        "resources": {"listChanged": False, "subscribe": False},
        "extensions": {"io.modelcontextprotocol/skills": {}},
    }
    return {"capabilities": capabilities, "instructions": toolset.INSTRUCTIONS}


async def _listed(asked: DirectRequest, toolset: ModuleType, request: McpRequest) -> Json:
    in_search_thread = request.runtime.discovery.in_search_thread
    try:
        listed: Json = await in_search_thread(toolset.list_tools, request, asked.meta, asked.params.get("cursor"))
    except Refusal as refusal:
        raise InvalidParams(str(refusal.text)) from None
    for tool in listed["tools"]:
        # The SDK leaves out a null at the root of a schema, such as `default: null`.
        for name in tool.keys() & {"inputSchema", "outputSchema"}:
            tool[name] = {keyword: value for keyword, value in tool[name].items() if value is not None}
    return listed
