"""The official SDK's server, for all that `direct.py` leaves. It is stateless, and speaks every revision."""

import asyncio
import sys
from contextlib import AsyncExitStack
from types import ModuleType
from typing import Any

from mcp import MCPError, types
from mcp.extensions.skills.server import Skills
from mcp.server import Server, apply_extensions
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import SUBSCRIPTION_ID_META_KEY

from skillapp.calls.asgi import Receive, Scope, Send
from skillapp.errors import Busy, Refusal
from skillapp.mcp import resources, search_tools, tools
from skillapp.mcp.direct import server_info
from skillapp.mcp.list_changes import Listeners
from skillapp.mcp.request import InvalidParams, McpRequest
from skillapp.mcp.sdk_handler import SCOPE_KEY, Context, handler
from skillapp.runtime.runtime import Runtime


class Transports:
    """A part of the runtime. The SDK serves only while a task holds its context open."""

    def __init__(self, runtime: Runtime) -> None:
        # The endpoint has already checked the origin and the size.
        self._managers = {
            toolset: StreamableHTTPSessionManager(
                _server(toolset), json_response=True, stateless=True, max_request_body_size=sys.maxsize
            )
            for toolset in (tools, search_tools)
        }
        self._open, self._closing = asyncio.Event(), asyncio.Event()
        self._holder = runtime.loop.create_task(self._hold_open())

    async def serve(self, toolset: ModuleType, request: McpRequest, scope: Scope, receive: Receive, send: Send) -> None:
        await self._open.wait()
        await self._managers[toolset].handle_request(scope | {SCOPE_KEY: request}, receive, send)  # type: ignore[arg-type]

    async def close(self) -> None:
        self._closing.set()
        await self._holder

    async def _hold_open(self) -> None:
        async with AsyncExitStack() as stack:
            for manager in self._managers.values():
                await stack.enter_async_context(manager.run())
            self._open.set()
            await self._closing.wait()


class _Server(Server[Any]):
    def get_capabilities(self, *args: Any, **kwargs: Any) -> types.ServerCapabilities:
        """The SDK declares every kind of notice or none, and only that of tools is sent."""
        declared = super().get_capabilities(*args, **kwargs)
        declared.tools = types.ToolsCapability(list_changed=bool(self.get_request_handler("subscriptions/listen")))
        declared.resources = types.ResourcesCapability(subscribe=False, list_changed=False)
        return declared


async def _listen(context: Context, params: types.SubscriptionsListenRequestParams) -> types.SubscriptionsListenResult:
    """The SDK's own handler would tell every listener of every change, and acknowledge kinds that are never sent."""
    assert context.request is not None
    request: McpRequest = context.request.scope[SCOPE_KEY]
    listeners, wanted = request.runtime.part(Listeners), params.notifications.tools_list_changed or None
    meta: Any = {SUBSCRIPTION_ID_META_KEY: context.request_id}

    async def notify(changed: bool) -> None:
        if changed and wanted:
            notice = types.ToolListChangedNotification(params=types.NotificationParams(_meta=meta))
            await context.session.send_notification(notice, related_request_id=context.request_id)

    try:
        with listeners.admitted(request, request.asker(params.meta)) as listener:
            await listeners.changed(listener)
            honored = types.SubscriptionFilter(tools_list_changed=wanted)
            acknowledged = types.SubscriptionsAcknowledgedNotification(
                params=types.SubscriptionsAcknowledgedNotificationParams(notifications=honored, _meta=meta)
            )
            await context.session.send_notification(acknowledged, related_request_id=context.request_id)
            await listeners.follow(listener, notify)
    except Refusal as refusal:
        code = types.INTERNAL_ERROR if isinstance(refusal, Busy) else InvalidParams.rpc_code
        raise MCPError(code, str(refusal.text)) from None
    return types.SubscriptionsListenResult(_meta=meta)


def _server(toolset: ModuleType) -> Server[Any]:
    @handler
    async def list_tools(request: McpRequest, params: types.PaginatedRequestParams) -> types.ListToolsResult:
        listed = await request.runtime.discovery.in_search_thread(
            toolset.list_tools, request, params.meta, params.cursor
        )
        return types.ListToolsResult.model_validate(listed)

    @handler
    async def call_tool(request: McpRequest, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await asyncio.shield(toolset.call_tool(request, params.name, params.arguments, params.meta))
        return types.CallToolResult.model_validate(result)

    server = _Server(
        **server_info(),
        instructions=toolset.INSTRUCTIONS,
        # No listed tool takes arguments in headers. Without this, the SDK would list them all on each call.
        get_tool_input_schema=lambda name: None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=resources.list_resources,
        on_list_resource_templates=resources.list_templates,
        on_read_resource=resources.read_resource,
        on_subscriptions_listen=_listen if toolset is tools else None,
    )
    apply_extensions(server, [Skills(list_skills=resources.list_skills, get_skill=resources.get_skill)])
    return server
