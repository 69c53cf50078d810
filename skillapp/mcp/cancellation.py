"""Stops a call that its client withdraws: by `notifications/cancelled` or, from 2026-07-28, by disconnecting.

A quick call only enters a table in memory. Those that outlast a tick have their connections watched, and are looked
for among the notices that other processes have stored.
"""

import asyncio
import hashlib
import json
import logging
import secrets
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from skillapp.calls.asgi import AsgiEvent, Send
from skillapp.mcp.direct import is_stateless
from skillapp.mcp.request import SESSION_HEADER, McpRequest
from skillapp.models.mcp import McpCancellation
from skillapp.models.threads import in_thread
from skillapp.runtime.runtime import Runtime

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
MOST_NOTICES = 256
"""This many of one actor's notices are stored at a time."""
_NOTICES_LAST = timedelta(minutes=1)


def with_session(send: Send) -> Send:
    """Clients that share a key count their requests alike, and the id tells them apart. Nothing is stored for it."""

    async def send_with_session(event: AsgiEvent) -> None:
        if event.get("status") == 200:
            event = {**event, "headers": [*event["headers"], (SESSION_HEADER, secrets.token_urlsafe(16).encode())]}
        await send(event)

    return send_with_session


class OpenCalls:
    """A part of the runtime. It holds the calls of this process that have no answer yet."""

    def __init__(self, runtime: Runtime) -> None:
        self._loop = runtime.loop
        self._new: dict[McpRequest, int | str] = {}
        self._recent: dict[McpRequest, int | str] = {}
        self._long: dict[McpRequest, str] = {}
        """The calls that have outlasted a tick, each with the digest by which a notice names it, if one can."""
        self._timer: asyncio.TimerHandle | None = None
        self._looking: asyncio.Task[None] | None = None

    def add(self, request: McpRequest, request_id: int | str) -> None:
        self._new[request] = request_id
        if self._timer is None:
            self._timer = self._loop.call_later(TICK_SECONDS, self._tick)

    def remove(self, request: McpRequest) -> None:
        if self._new.pop(request, None) is None and self._recent.pop(request, None) is None:
            del self._long[request]

    async def cancel(self, notice: McpRequest, params: Any) -> None:
        """A notice that is malformed, or names no request of its own actor and session, changes nothing."""
        request_id = params.get("requestId") if isinstance(params, dict) else None
        if type(request_id) not in (int, str) or not (digest := _digest(notice, request_id)):
            return
        young = (self._new | self._recent).items()
        known = self._long | {request: _digest(request, own) for request, own in young if own == request_id}
        if named := [request for request, own in known.items() if own == digest]:
            for request in named:
                request.withdraw()
            return
        try:
            await in_thread(_store_notice, digest, notice.actor.id)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("An MCP client's cancellation could not be stored: %s", error)

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._looking:
            await self._looking

    def _tick(self) -> None:
        for request, request_id in self._recent.items():
            self._long[request] = _digest(request, request_id)
            if is_stateless(request.headers):
                self._withdraw_on_disconnect(request)
        self._recent, self._new = self._new, {}
        if any(self._long.values()) and (self._looking is None or self._looking.done()):
            self._looking = self._loop.create_task(self._look_for_notices())
        self._timer = self._loop.call_later(TICK_SECONDS, self._tick) if self._recent or self._long else None

    def _withdraw_on_disconnect(self, request: McpRequest) -> None:
        def over(_: object) -> None:
            if request in self._long:
                request.withdraw()

        request.connection.watch().add_done_callback(over)

    async def _look_for_notices(self) -> None:
        try:
            named = await in_thread(_take_notices, set(self._long.values()))
        except (DatabaseError, InterfaceError) as error:
            logger.warning("MCP clients' cancellations could not be read, and will be tried again: %s", error)
            return
        for request in [request for request, digest in self._long.items() if digest in named]:
            request.withdraw()


def _digest(request: McpRequest, request_id: object) -> str:
    """Returns "" for a request with no session, which cannot be told from another client's."""
    if is_stateless(request.headers) or not (session := request.headers.get(SESSION_HEADER)):
        return ""
    return hashlib.sha256(json.dumps([request.actor.id, session.hex(), request_id]).encode()).hexdigest()


def _store_notice(digest: str, actor_id: str) -> None:
    McpCancellation.objects.filter(at__lt=timezone.now() - _NOTICES_LAST).delete()
    if McpCancellation.objects.filter(actor_id=actor_id).count() < MOST_NOTICES:
        McpCancellation.objects.bulk_create([McpCancellation(id=digest, actor_id=actor_id)], ignore_conflicts=True)


def _take_notices(digests: set[str]) -> set[str]:
    recent = McpCancellation.objects.filter(at__gte=timezone.now() - _NOTICES_LAST)
    if named := digests.intersection(recent.values_list("pk", flat=True)):
        McpCancellation.objects.filter(pk__in=named).delete()
    return named
