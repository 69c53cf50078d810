"""One ASGI application for everything. Calls go straight to the pipeline, and the rest to Django."""

import asyncio
import gc
import os
import re
import signal
import threading
import traceback
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import cache
from typing import Any

from django.core.asgi import get_asgi_application
from django.urls import get_resolver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django_application = get_asgi_application()

from skillapp.api.challenge import with_challenge  # noqa: E402
from skillapp.api.invoke import serve_invoke, serve_result  # noqa: E402
from skillapp.api.otlp import is_otlp, serve_otlp  # noqa: E402
from skillapp.calls.admission import Admission  # noqa: E402
from skillapp.calls.asgi import (  # noqa: E402
    ClientConnection,
    Receive,
    Scope,
    Send,
    current_connection,
    require_size,
    send_json,
    send_refusal,
)
from skillapp.config.limits import MIB  # noqa: E402
from skillapp.discovery.queries import INDEX_AHEAD_FROM  # noqa: E402
from skillapp.errors import TooLarge  # noqa: E402
from skillapp.mcp.endpoint import TOOLSETS, serve_mcp  # noqa: E402
from skillapp.models.threads import in_thread  # noqa: E402
from skillapp.runtime.current import current_runtime, running  # noqa: E402
from skillapp.runtime.jobs import JOBS  # noqa: E402
from skillapp.runtime.runtime import Runtime  # noqa: E402
from skillapp.runtime.scheduler import TimedJob, timed_work  # noqa: E402

_INVOKE = re.compile(r"/api/v1/skills/([^/]+)/invoke")
_RESULT = re.compile(r"/api/v1/calls/([^/]+)/result")


class Application:
    def __init__(self, jobs: list[TimedJob], admission: Sequence[Admission] = ()) -> None:
        self._jobs, self._admission = jobs, admission
        self._tokens = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            connection = ClientConnection(scope, receive, send)
            current_connection.set(connection)
            await _route(scope, receive, with_challenge(connection.send, scope) if self._tokens else connection.send)

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        stage = "startup"
        try:
            async with self._serving():
                await send({"type": "lifespan.startup.complete"})
                await receive()
                stage = "shutdown"
        except Exception:
            await send({"type": f"lifespan.{stage}.failed", "message": traceback.format_exc()})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            with _loading_for_good():
                runtime = await stack.enter_async_context(running(self._admission))
                if len(runtime.snapshot.skills) >= INDEX_AHEAD_FROM:  # the first search would wait for both
                    await in_thread(runtime.discovery.index_ahead, runtime.snapshot)
                    await asyncio.to_thread(_load_urls)
            self._tokens = runtime.authenticator.tokens is not None
            jobs = ExitStack()
            jobs.enter_context(timed_work(runtime, self._jobs))
            try:
                with _noticing_stop(runtime):
                    yield
            finally:
                await asyncio.to_thread(jobs.close)


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """What is loaded at start lives for good. Leaving it out of collections keeps the start and their pauses short."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


@contextmanager
def _noticing_stop(runtime: Runtime) -> Iterator[None]:
    """ASGI tells of a shutdown only after every request has ended, and a client that listens never ends its own."""
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    servers = {int(number): handler for number in stops if callable(handler := signal.getsignal(number))}

    def notice(number: int, frame: Any) -> None:
        runtime.stopping = True
        servers[number](number, frame)

    for number in servers:
        signal.signal(number, notice)
    try:
        yield
    finally:
        for number, handler in servers.items():
            signal.signal(number, handler)


async def _route(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["method"] == "POST" and (invoke := _INVOKE.fullmatch(scope["path"])):
        await serve_invoke(invoke[1], scope, receive, send)
    elif scope["path"] in TOOLSETS:
        await serve_mcp(scope, receive, send)
    elif scope["method"] == "GET" and (result := _RESULT.fullmatch(scope["path"])):
        await serve_result(result[1], scope, send)
    elif is_otlp(scope):
        await serve_otlp(scope, receive, send)
    elif scope["path"] == "/healthz":
        trouble = current_runtime().trouble
        await send_json(send, 503 if trouble else 200, {"status": trouble or "ok"})
    else:
        await _serve_django(scope, receive, send)


@cache
def _load_urls() -> None:
    """Django would import every route on the event loop, and no call would be answered meanwhile."""
    get_resolver().url_patterns  # noqa: B018
    gc.freeze()


async def _serve_django(scope: Scope, receive: Receive, send: Send) -> None:
    """Django stores a whole body before any view sees it, so the limit on uploads is held here."""
    limit, size = current_runtime().limits.archive_bytes + MIB, 0

    async def counted() -> Mapping[str, Any]:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        require_size(size, limit)
        return message

    try:
        require_size(int(dict(scope["headers"]).get(b"content-length", 0)), limit)
        if not _load_urls.cache_info().currsize:
            await asyncio.to_thread(_load_urls)
        await django_application(scope, counted, send)
    except TooLarge as refusal:
        await send_refusal(send, refusal)


application = Application(JOBS)
