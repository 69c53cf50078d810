"""Who sent an MCP request, and on whose behalf."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import DatabaseError, InterfaceError
from pydantic import ValidationError

from skillapp.access.actor import Actor
from skillapp.calllog.record import Source
from skillapp.calls.asgi import ClientConnection
from skillapp.calls.baggage import with_baggage
from skillapp.calls.cancellation import Cancellation
from skillapp.calls.request import Answer, Caller, CallRequest
from skillapp.calls.waiting.decisions import result_of
from skillapp.discovery.listing import Asker
from skillapp.errors import Refusal
from skillapp.mcp.streams import Progress
from skillapp.models.files import StoredFile
from skillapp.runtime.runtime import Runtime

Json = dict[str, Any]
SESSION_HEADER = b"mcp-session-id"
JOIN_SECONDS = 25
"""A repeat waits this long for a stored call that is running. Clients give up after about a minute."""
_ID_HEADERS = (("user_id", b"x-user-id"), ("session_id", b"x-session-id"))


class InvalidParams(Refusal):
    """A JSON-RPC error, for the client's code. What a model could put right is a tool's result instead."""

    rpc_code = -32602


class _Meta(Caller):
    idempotency_key: str = ""
    traceparent: str = ""
    baggage: Any = ""


@dataclass(slots=True, eq=False)
class McpRequest:
    runtime: Runtime
    actor: Actor
    headers: Mapping[bytes, bytes]
    connection: ClientConnection
    group: str = ""
    """When the address names a group, only that group's tools are listed."""
    baggage: str = ""
    """The header. That of `_meta` wins over it."""
    progress: Progress | None = None
    """It is set when the client has asked for progress."""
    cancellation: Cancellation = field(default_factory=Cancellation, init=False)
    withdrawn: bool = False
    """The client itself has cancelled the request, and is sent no answer."""
    encoded: bool = False
    """The reply is sent as plain JSON, on its own, so a large result need not be decoded for it."""
    blobs: dict[str, StoredFile] = field(default_factory=dict)
    """The files that the reply is to hold, by their placeholders. The messages of a batch share them."""

    def withdraw(self) -> None:
        self.withdrawn = True
        self.cancellation.cancel(self.actor.name)

    def asker(self, meta: Mapping[str, Any] | None) -> Asker:
        return Asker(self.actor, self._caller(meta))

    async def call(self, name: str, arguments: Any, meta: Mapping[str, Any] | None, *, compact: bool = False) -> Answer:
        """Calls a skill. This must not be cancelled, or the call would go unlogged."""
        caller = self._caller(meta)
        request = CallRequest(
            name,
            {} if arguments is None else arguments,
            self.actor,
            caller,
            Source.MCP,
            compact=compact,
            idempotency_key=caller.idempotency_key,
            traceparent=caller.traceparent or self.headers.get(b"traceparent", b"").decode("latin-1"),
            progress=self.progress.report if self.progress else None,
            cancellation=self.cancellation,
            encoded=self.encoded,
        )
        answer = await self.runtime.pipeline.call_in_place(request)
        return await self._joined(answer) if answer.status == 202 else answer

    async def _joined(self, answer: Answer) -> Answer:
        """Waits for a stored call that is running. A client that leaves stops neither it nor a later repeat."""
        deadline, over = time.monotonic() + JOIN_SECONDS, self.connection.watch()
        while answer.status == 202 and answer.envelope["state"] == "running" and time.monotonic() < deadline:
            if self.progress and answer.envelope["progress"]:
                self.progress.report(answer.envelope["progress"])
            await asyncio.wait([over], timeout=0.2)
            if over.done() or self.withdrawn or self.runtime.stopping:
                break
            try:
                answer = await result_of(answer.envelope["call_id"], actor=self.actor)
            except (Refusal, DatabaseError, InterfaceError):
                break
        return answer

    def _caller(self, meta: Mapping[str, Any] | None) -> _Meta:
        given = {key: self.headers[name].decode(errors="replace") for key, name in _ID_HEADERS if name in self.headers}
        if meta:
            given.update((key, value) for key, value in meta.items() if value not in (None, ""))
        try:
            caller = _Meta.model_validate(given)
        except ValidationError as error:
            raise InvalidParams.of_validation(error.errors()) from None
        if isinstance(caller.baggage, str):
            caller = with_baggage(caller, caller.baggage)
        return with_baggage(caller, self.baggage)
