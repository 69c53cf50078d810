"""Starts and ends workers for an event loop, on threads, and never has more processes than the cap."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from skillapp.config.message import Message
from skillapp.execution.attempt import Code, Ending, Reply
from skillapp.execution.code_cache import code_folder
from skillapp.execution.environments import Environments, NotReady
from skillapp.execution.node import node_packages_of
from skillapp.execution.options import WorkerOptions
from skillapp.execution.process import Launch, WorkerProcess
from skillapp.execution.requirements import read_requirements
from skillapp.execution.watchdog.client import watchdog_for
from skillapp.execution.worker_connection import Connection, Silence
from skillapp.execution.worker_replies import reply_to_failed_load

logger = logging.getLogger(__name__)


class Launcher:
    def __init__(
        self,
        cache: Path,
        options: WorkerOptions,
        drop_idle: Callable[[Connection], None],
        idle_since: Callable[[Connection], float | None],
    ) -> None:
        self._cache = cache.resolve()
        self._options = options
        self._drop_idle, self._idle_since = drop_idle, idle_since
        self._environments = Environments(self._cache, options)
        # Threads of our own: they live as long as the workers that they start, and no other work can fill them.
        self._starting = ThreadPoolExecutor(4, "worker-start")
        self._ending = ThreadPoolExecutor(4, "worker-end")
        self._places = asyncio.Semaphore(options.max_workers)
        self._living: set[Connection] = set()
        self._dying: dict[Connection, asyncio.Future[str]] = {}
        self._closed = False

    async def start(
        self, code: Code, environment: Mapping[str, str], allow_builds: bool, *, aside: bool
    ) -> Connection | Reply:
        """A worker with its skill loaded, or why there is none."""
        await self._places.acquire()
        try:
            spawning = self._starting.submit(self._spawn, code, environment, allow_builds, aside)
            process = await asyncio.wrap_future(spawning)
        except Exception as error:
            self._places.release()
            return _not_started(code, error)
        worker = Connection(process, self._drop_idle)
        self._offer_when_idle(worker)
        self._living.add(worker)
        try:
            await worker.open()
            answer = Silence.DIED if self._closed else await worker.ask(process.setup, self._options.load_seconds)
        except OSError as error:
            self.end(worker)
            return _not_started(code, error)
        if isinstance(answer, dict) and answer.get("loaded"):
            process.begin_calls()
            return worker
        reply = reply_to_failed_load(answer, self._options.load_seconds)
        if answer is Silence.DIED:
            await self.examine(worker, reply)
            if process.passed_limit:
                reply.hint = Message("This happened while its code was loading, so the call did not run.")
        else:
            reply.output = worker.take_output()
            self.end(worker)
        return reply

    async def examine(self, worker: Connection, reply: Reply) -> None:
        """Adds to a reply how its worker died, and what it printed. Of the causes, a caller is told only a limit."""
        reply.output = worker.take_output()
        self.end(worker, died=True)
        dying = self._dying.get(worker)
        reply.detail = await asyncio.shield(dying) if dying else Message("The worker was stopped.")
        reply.message = worker.process.passed_limit or reply.message

    def end(self, worker: Connection, *, died: bool = False) -> None:
        if worker not in self._living:
            return
        self._living.remove(worker)
        if not died:
            worker.process.halt()
        worker.close()
        self._dying[worker] = asyncio.get_running_loop().run_in_executor(self._ending, worker.process.end, died)
        self._dying[worker].add_done_callback(lambda _: self._bury(worker))

    async def close(self) -> None:
        self._closed = True
        for worker in [worker for worker in self._living if worker.opened]:
            self.end(worker)
        # Holding every place means that no worker is left, not even one that was still starting.
        for _ in range(self._options.max_workers):
            await self._places.acquire()
        for _ in range(self._options.max_workers):
            self._places.release()
        watchdog_for(self._options).stop_if_unused()
        self._starting.shutdown(wait=False)
        self._ending.shutdown(wait=False)

    def _offer_when_idle(self, worker: Connection) -> None:
        """Lets the watchdog's thread choose this worker when the memory budget is passed."""
        loop = asyncio.get_running_loop()

        def idle_seconds() -> float | None:
            return None if (since := self._idle_since(worker)) is None else time.monotonic() - since

        def retire() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._drop_idle, worker)

        worker.process.watch.idle_seconds, worker.process.watch.retire = idle_seconds, retire

    def _bury(self, worker: Connection) -> None:
        del self._dying[worker]
        self._places.release()

    def _spawn(self, code: Code, environment: Mapping[str, str], allow_builds: bool, aside: bool) -> WorkerProcess:
        spec = code.spec
        if self._closed or spec.entry is None:
            raise NotReady(
                Message("The console is shutting down.") if self._closed else Message("The skill has no code to run."),
                "",
            )
        folder = code_folder(self._cache, code)
        packages = self._environments.installed(read_requirements(folder, spec.requirements), allow_builds)
        node_packages = self._environments.installed(node_packages_of(folder, spec.entry), allow_builds)
        launch = Launch(
            folder,
            spec.entry,
            packages,
            environment,
            spec.memory_mb,
            spec.network,
            aside=aside,
            node_packages=node_packages,
            returns_files=spec.returns_files,
            skill=spec.name,
        )
        return WorkerProcess(launch, self._options)


def _not_started(code: Code, error: Exception) -> Reply:
    if isinstance(error, NotReady):
        message, detail = error.args
        return Reply(Ending.NOT_STARTED, message=message, detail=detail)
    logger.error("No worker could be started for %s", code.spec.name, exc_info=error)
    return Reply(
        Ending.NOT_STARTED, message=Message("The console could not start a worker for the skill."), detail=repr(error)
    )
