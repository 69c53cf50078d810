"""Tells a client that listens when its own list of tools has changed."""

import asyncio
import hashlib
import json
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from skillapp.calls.asgi import Send
from skillapp.catalog.snapshot import ServedVersion, Snapshot
from skillapp.discovery.listing import Asker, Listing
from skillapp.discovery.pacing import paced
from skillapp.errors import Busy, NotFound, Refusal
from skillapp.mcp import streams
from skillapp.mcp.direct import revision_of
from skillapp.mcp.request import SESSION_HEADER, McpRequest
from skillapp.mcp.tools import definition
from skillapp.runtime.runtime import Runtime
from skillapp.spec.serving import NOW

POLL_SECONDS = 1
MOST_STREAMS = 256
MOST_FOR_A_KEY = 64


@dataclass(eq=False)
class Listener:
    request: McpRequest
    asker: Asker
    digest: str = ""
    """It stands for the list that the client was last told of, and is the same in every process."""
    revision: int = -1
    replaced: bool = False


class Listeners:
    """A part of the runtime."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: set[Listener] = set()
        self._listings: WeakKeyDictionary[Listing, dict[tuple[str, bool], str]] = WeakKeyDictionary()
        self._tools: WeakKeyDictionary[ServedVersion, dict[bool, bytes]] = WeakKeyDictionary()
        # One change wakes every listener, and together they must not fill the threads that searches need.
        self._turn = asyncio.Lock()

    @contextmanager
    def admitted(self, request: McpRequest, asker: Asker) -> Iterator[Listener]:
        """Raises `Busy`. A session's new stream ends its last one, since a notice may be sent on only one."""
        own = {other for other in self._open if other.request.actor.id == request.actor.id}
        session = request.headers.get(SESSION_HEADER)
        for other in [other for other in own if session and other.request.headers.get(SESSION_HEADER) == session]:
            other.replaced = True
            own.remove(other)
            self._open.remove(other)
        if len(own) >= MOST_FOR_A_KEY or len(self._open) >= MOST_STREAMS:
            raise Busy("Too many clients are listening for changes.", hint="List the tools again now and then.")
        self._open.add(listener := Listener(request, asker))
        try:
            yield listener
        finally:
            self._open.discard(listener)

    async def changed(self, listener: Listener) -> bool:
        """Says whether its list differs from the one before. Raises a `Refusal` if it may no longer list."""
        runtime, before = self._runtime, listener.digest
        snapshot = runtime.snapshot
        actor = await runtime.authenticator.actor(listener.request.headers[b"authorization"].decode("latin-1"))
        if snapshot.revision != listener.revision:
            async with self._turn:
                asker, group = Asker(actor, listener.asker.caller), listener.request.group
                listener.digest = await runtime.discovery.in_search_thread(self._digest, snapshot, asker, group)
            listener.revision = snapshot.revision
        return listener.digest != before

    async def follow(self, listener: Listener, on_poll: Callable[[bool], Awaitable[None]]) -> None:
        """Returns when the client leaves or loses its access, or the server begins to stop."""
        over = listener.request.connection.watch()
        while not (await asyncio.wait([over], timeout=POLL_SECONDS))[0]:
            if self._runtime.stopping or listener.replaced:
                return
            try:
                changed = await self.changed(listener)
            except Refusal:
                return
            await on_poll(changed)

    def _digest(self, snapshot: Snapshot, asker: Asker, group: str) -> str:
        listing, has_user_id = self._runtime.discovery.listed(snapshot, asker), bool(asker.caller.user_id)
        known = self._listings.setdefault(listing, {})
        if (group, has_user_id) not in known:
            try:
                versions = list(listing.in_group(group).callable.versions.values())
            except NotFound:
                versions = []
            tools = b"".join(self._tool_digest(version, has_user_id) for version in paced(versions))
            known[group, has_user_id] = hashlib.sha256(tools).hexdigest()[:24]
        return known[group, has_user_id]

    def _tool_digest(self, version: ServedVersion, has_user_id: bool) -> bytes:
        known = self._tools.setdefault(version, {})
        if has_user_id not in known:
            # A definition may hold the time, whose passing is no change.
            written = json.dumps({"description": version.spec.description, "parameters": version.spec.parameters})
            timeless = version.spec.model_copy(update=json.loads(written.replace(NOW, "now")))
            known[has_user_id] = hashlib.sha256(
                json.dumps(definition(timeless, has_user_id=has_user_id)).encode()
            ).digest()
        return known[has_user_id]


async def serve_notices(request: McpRequest, send: Send) -> None:
    """Serves the GET stream of the revisions with `initialize`. A `Refusal` comes before anything is sent.

    An event's id names the list, so a client that reconnects is told of a change that it missed.
    """
    listeners, stream = request.runtime.part(Listeners), streams.EventStream(send)
    written_at = time.monotonic()

    def event_id() -> str:
        return f"{listener.digest}-{secrets.token_hex(6)}"

    async def write(changed: bool) -> None:
        nonlocal written_at
        if changed:
            await stream.notify("notifications/tools/list_changed", {}, event_id())
        elif time.monotonic() - written_at >= streams.KEEP_ALIVE_SECONDS:
            await stream.keep_alive()
        else:
            return
        written_at = time.monotonic()

    with listeners.admitted(request, request.asker(None)) as listener:
        await listeners.changed(listener)
        last = request.headers.get(b"last-event-id", b"").decode("latin-1").partition("-")[0]
        if last and last != listener.digest:
            await write(True)
        elif revision_of(request.headers) >= b"2025-11-25":  # earlier clients fail on an event with no data
            await stream.event(b"", event_id())
        else:
            await stream.keep_alive()
        await listeners.follow(listener, write)
    await stream.end()
