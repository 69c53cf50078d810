"""The runtime of this process."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from skillapp.calls.admission import Admission
from skillapp.config.message import Message
from skillapp.errors import Unavailable
from skillapp.models.threads import DatabaseThreads, close_connections, in_thread
from skillapp.runtime.runtime import Runtime

_current: Runtime | None = None


def current_runtime() -> Runtime:
    if _current is None:
        raise Unavailable(Message("The console is starting or stopping."), hint=Message("Try again shortly."))
    return _current


@asynccontextmanager
async def running(admission: Sequence[Admission] = ()) -> AsyncIterator[Runtime]:
    """Runs the console on the current event loop, as the server does."""
    global _current
    loop = asyncio.get_running_loop()
    loop.set_default_executor(DatabaseThreads())
    runtime = await in_thread(Runtime, loop, admission)
    await runtime.open()
    _current = runtime
    try:
        yield runtime
    finally:
        await runtime.close()
        _current = None
        await in_thread(close_connections)


@contextmanager
def running_in_background() -> Iterator[Runtime]:
    """Runs the console on an event loop of its own, for a command that calls skills."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="runtime", daemon=True)
    thread.start()
    lifetime = running()
    runtime = asyncio.run_coroutine_threadsafe(lifetime.__aenter__(), loop).result()
    try:
        yield runtime
    finally:
        asyncio.run_coroutine_threadsafe(lifetime.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
