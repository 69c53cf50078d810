"""Lists and calls the tools of other MCP servers. This imports the SDK, so import it where it is first used."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError
from mcp.types import CONNECTION_CLOSED

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.execution.http_client import tls_context
from skillapp.kinds.http.client import broken_off
from skillapp.kinds.mcp.endpoint import Endpoint
from skillapp.kinds.mcp.failures import REFRESH, SessionFailed, ends_session, explain, session_expired
from skillapp.kinds.mcp.messages import as_sent, wants_headers
from skillapp.kinds.mcp.paging import Listing, Page, read_pages
from skillapp.kinds.mcp.progress import Relay
from skillapp.kinds.mcp.results import read_remote_result
from skillapp.kinds.mcp.sessions import Session, SessionPool
from skillapp.kinds.mcp.stateless import Unfinished, post_call
from skillapp.kinds.mcp.transport import Exchange, current_exchange

_LOOKUP_SECONDS = 5
# A result travels twice, as structured content and as escaped text.
_WIRE_FACTOR = 3
# Python servers begin the error of a tool that they did find in this way.
_TOOL_WAS_FOUND = re.compile(r"Error (executing|calling) tool")
Result = TypeVar("Result")
Work = Callable[[Session, Client], Awaitable[Result]]


class McpClient:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        tls_context()  # Loading the certificates is slow, so the first call must not do it.
        self._sessions = SessionPool(_WIRE_FACTOR * limits.result_bytes)

    async def call_tool(self, endpoint: Endpoint, tool: str, job: Job, timeout: float) -> Reply:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout

        try:
            with closing(Relay(job.progress)) as relay:
                result = await self._in_session(endpoint, timeout, partial(_call, tool, job, relay))
        except SessionFailed as failure:
            return failure.reply
        if result is None:
            return Reply(
                Ending.NOT_STARTED, message=Message("The call's time ran out while its MCP session was being opened.")
            )
        reply = await read_remote_result(result, job, self._limits, deadline - loop.time())
        if result.get("isError") and await self._is_gone(endpoint, tool, reply.message, deadline - loop.time()):
            message = Message("The MCP server no longer offers the tool {tool}.", tool=tool)
            return Reply(Ending.UNREACHABLE, message=message, hint=REFRESH, detail=reply.message)
        return reply

    async def list_tools(self, endpoint: Endpoint, timeout: float) -> Listing:
        """Raises `SessionFailed`."""
        return await self._in_session(endpoint, timeout, lambda _, client: _list(client))

    async def answers(self, endpoint: Endpoint, timeout: float) -> bool:
        """Says whether an MCP server lists tools there."""
        with suppress(SessionFailed):
            await self._in_session(endpoint, timeout, lambda _, client: client.list_tools())
            return True
        return False

    async def close(self) -> None:
        await self._sessions.close()

    async def _is_gone(self, endpoint: Endpoint, tool: str, error: str, seconds_left: float) -> bool:
        """Many servers report an unknown tool like any failure, each in its own words, so their listing decides."""
        names_it = re.search(rf"(?<!\w){re.escape(tool)}(?!\w)|(?i:unknown tool|tool not found)", error)
        if not names_it or _TOOL_WAS_FOUND.match(error):
            return False
        with suppress(SessionFailed):
            listing = await self.list_tools(endpoint, min(_LOOKUP_SECONDS, seconds_left / 2))
            return listing.complete and tool not in listing.tools
        return False

    async def _in_session(self, endpoint: Endpoint, timeout: float, work: Work[Result]) -> Result:
        """Tries once more, in a new session, only when the first is gone and the server has certainly run nothing."""
        deadline = asyncio.get_running_loop().time() + timeout
        try:
            return await self._attempt(Exchange(endpoint, deadline), work)
        except SessionFailed as failure:
            if not failure.expired:
                raise
        return await self._attempt(Exchange(endpoint, deadline), work)

    async def _attempt(self, exchange: Exchange, work: Work[Result]) -> Result:
        try:
            session = self._sessions.borrow(exchange)
        except httpx2.InvalidURL as error:
            raise SessionFailed(broken_off(error, sent=False), Message("Check the URL.")) from error
        token = current_exchange.set(exchange)
        try:
            return await session.run(work, exchange.deadline)
        except Exception as error:
            seen = exchange if session.client else session.opener
            cause = session.error or error
            failure = explain(cause, seen, self._limits)
            failure.expired = session_expired(cause, exchange, session)
            if failure.expired or ends_session(cause, exchange, session):
                self._sessions.discard(session)
            raise failure from error
        finally:
            exchange.over = True
            current_exchange.reset(token)
            self._sessions.give_back(session)


async def _call(tool: str, job: Job, relay: Relay, session: Session, client: Client) -> dict[str, Any] | None:
    """Returns None when opening the session has left no time for the call."""
    # The SDK learns from the listing which arguments the server wants repeated in headers.
    if needs_listing := wants_headers(job.code.spec.parameters):
        await _list(client)
    if job.too_late():
        return None
    state = None
    if session.posts_plainly and not needs_listing:
        try:
            return await post_call(session.wire, session.url, client.protocol_version, tool, job, relay)
        except Unfinished as unfinished:
            # What sent this call round again, such as a redirect, would do so to the next.
            state, session.posts_plainly = unfinished.state, False
    meta: Any = dict(job.trace_context) or None
    return as_sent(
        await client.call_tool(tool, job.arguments, progress_callback=relay.report, meta=meta, request_state=state)
    )


async def _list(client: Client) -> Listing:
    async def get_page(cursor: str | None) -> Page:
        try:
            return as_sent(await client.list_tools(cursor=cursor))
        except MCPError as error:
            if cursor != "" or error.code == CONNECTION_CLOSED:
                raise
            # The server sent an empty cursor for none.
            return {"tools": []}

    return await read_pages(get_page)
