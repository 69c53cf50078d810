"""One request to one instance. This imports httpx2, so import it where it is first used."""

import asyncio
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import httpx2

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.execution.http_client import (
    USER_AGENT,
    BodyTooLarge,
    UnreadableBody,
    guarded_transport,
    read_capped,
    require_allowed,
)
from skillapp.execution.network_guard import Barred, Proxy
from skillapp.execution.worker.frames import LARGE_RESULT
from skillapp.kinds.http.files import may_be_file, read_file_or_text
from skillapp.kinds.http.request import Outbound
from skillapp.kinds.http.response import read_failure, read_headers, read_large_response, read_response, too_large


@dataclass
class Progress:
    """Records whether a request began to leave. Until it has, it can have had no effect."""

    sent: bool = False
    connect_timer: asyncio.Timeout | None = field(default=None, repr=False)
    deadline: float = 0

    async def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith("send_request_headers.started"):
            self.sent = True
            if self.connect_timer and not self.connect_timer.expired():
                self.connect_timer.reschedule(self.deadline)


def broken_off(error: BaseException, *, sent: bool) -> Reply:
    """The reply for a request that got no whole response."""
    detail = f"{type(error).__name__}: {error}".rstrip(": ")
    if isinstance(error, Barred):
        return Reply(Ending.NOT_STARTED, message=str(error))
    if isinstance(error, UnreadableBody):
        return Reply(
            Ending.INVALID_RESULT, message=Message("The service's reply cannot be read: {error}.", error=error)
        )
    if isinstance(error, httpx2.ProxyError):
        return Reply(
            Ending.UNREACHABLE,
            message=Message("The outgoing proxy did not connect to the service: {error}.", error=error),
        )
    if not sent:
        return Reply(Ending.UNREACHABLE, message=Message("No connection to the service could be made."), detail=detail)
    if isinstance(error, TimeoutError):
        return Reply(Ending.TIMED_OUT, message=Message("The service did not answer in time."))
    return Reply(
        Ending.CRASHED, message=Message("The connection broke before the service had answered."), detail=detail
    )


class Connections:
    """Pooled connections, shared by all skills. There is no client, so no cookie or redirect carries over."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # One pool per origin: httpx2 walks a whole pool on each request, and a hanging origin would fill a shared one.
        self._pools: dict[tuple[str, bytes, Proxy | None], httpx2.AsyncBaseTransport] = {}

    async def send(
        self, job: Job, base: str, outbound: Outbound, *, deadline: float, connect_by: float
    ) -> tuple[Reply, bool]:
        """The reply, and whether the request was sent. Both times are on the event loop's clock."""
        progress, began = Progress(deadline=deadline), monotonic()
        try:
            request = _request(job, base, outbound, progress)
            async with asyncio.timeout_at(connect_by) as progress.connect_timer:
                reply = await self._exchange(request, job)
        except Exception as error:
            reply = broken_off(error, sent=progress.sent)
        reply.run_ms = (monotonic() - began) * 1000
        return reply, progress.sent

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def _exchange(self, request: httpx2.Request, job: Job) -> Reply:
        origin = (request.url.scheme, request.url.netloc, job.proxy)
        if origin not in self._pools:
            self._pools[origin] = guarded_transport(job.proxy)
        response = await self._pools[origin].handle_async_request(request)
        try:
            if request.method not in ("HEAD", "OPTIONS") and may_be_file(response, job):
                return await read_file_or_text(response, job, self._limits)
            # The length that a HEAD declares is that of a body which does not come.
            body = await (
                response.aread() if request.method == "HEAD" else read_capped(response, self._limits.result_bytes)
            )
        except BodyTooLarge:
            if response.is_success:
                return too_large(self._limits)
            return read_failure(response.status_code, response.headers, b"")
        finally:
            await response.aclose()
        if request.method in ("HEAD", "OPTIONS") and response.is_success and not body:
            return read_headers(response.headers)
        if job.offloader and len(body) > LARGE_RESULT and response.is_success:
            received = (response.status_code, dict(response.headers), body, self._limits)
            return await job.offloader.run(job.timeout / 10, read_large_response, *received)
        return read_response(response.status_code, response.headers, body, self._limits)


def _request(job: Job, base: str, outbound: Outbound, progress: Progress) -> httpx2.Request:
    headers = {b"user-agent": USER_AGENT.encode(), b"accept-encoding": b"gzip"}
    if job.call_id:
        headers[b"x-request-id"] = job.call_id.encode()
    headers |= {name.encode(): value.encode() for name, value in job.trace_context.items()}
    path = outbound.path_and_query
    request = httpx2.Request(
        outbound.method,
        (base.rstrip("/") if path.startswith("/") else base) + path,
        headers=headers | outbound.headers,
        content=outbound.body,
        extensions={"trace": progress.trace},
    )
    require_allowed(request.url.host, job.allowed_hosts)
    return request
