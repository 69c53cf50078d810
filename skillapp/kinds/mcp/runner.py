"""Runs skills that are tools of another MCP server."""

import asyncio
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.kinds.http.auth import Authorizer, Headers
from skillapp.kinds.http.request import Unsendable, fill_headers, fill_url, shown_url
from skillapp.kinds.mcp.endpoint import Endpoint
from skillapp.kinds.mcp.target import McpTarget
from skillapp.kinds.remote import REFERENCE

if TYPE_CHECKING:
    from skillapp.kinds.mcp.client import McpClient


class McpRunner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._client: McpClient | None = None
        self._authorizer = Authorizer()

    async def run(self, job: Job) -> Reply:
        deadline = monotonic() + job.timeout
        target = McpTarget.model_validate(job.code.spec.mcp)
        try:
            endpoint = _endpoint(target, job)
        except Unsendable as error:
            return error.reply
        if self._client is None:
            opened = await asyncio.to_thread(_open_client, self._limits)
            self._client = self._client or opened
            if job.too_late():
                return Reply(
                    Ending.NOT_STARTED, message=Message("The console was still starting when the call's time ran out.")
                )
        client = self._client

        async def send(token: Headers) -> Reply:
            began = monotonic()
            reply = await client.call_tool(replace(endpoint, token=token), target.tool, job, deadline - began)
            reply.run_ms = (monotonic() - began) * 1000
            return reply

        reply = await self._authorizer.run(job, target.auth, send)
        reply.instance = shown_url(target.url, job.environment)
        return reply

    async def close(self) -> None:
        if self._client:
            await self._client.close()


def _endpoint(target: McpTarget, job: Job) -> Endpoint:
    auth = target.auth.model_dump_json() if target.auth else ""
    return Endpoint(
        fill_url(target.url, job.environment),
        fill_headers(target.headers, job.environment, job.caller),
        job.allowed_hosts,
        job.proxy,
        account=(auth, *(job.environment.get(name) for _, name in REFERENCE.findall(auth))),
        owner="everyone" if target.session == "shared" else job.end_user,
    )


def _open_client(limits: Limits) -> "McpClient":
    """Importing the SDK takes long enough to hold up other calls, so a thread does this."""
    from skillapp.kinds.mcp.client import McpClient

    return McpClient(limits)
