"""One running console: its snapshot, runners, log and pipeline, on one event loop."""

import asyncio
import multiprocessing
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings

from skillapp.access.actor import Actor
from skillapp.access.audit import changed
from skillapp.agent.dispatch.chooser import open_chooser
from skillapp.agent.dispatch.feedback_cache import LiveFeedback
from skillapp.calllog.live_flagger import LiveFlagger
from skillapp.calllog.traces import Spans
from skillapp.calllog.writer import LogWriter
from skillapp.calls.admission import CHECKS, Admission
from skillapp.calls.files.store import DatabaseStore
from skillapp.calls.idempotency import Idempotency
from skillapp.calls.machine_slots import MachineSlots
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.rate_limits import RateLimits
from skillapp.calls.request import Answer, CallRequest
from skillapp.calls.shadowing import Shadowing
from skillapp.calls.stored_claims import StoredClaims
from skillapp.calls.waiting.admission import WaitingStep
from skillapp.calls.waiting.background import BackgroundCalls
from skillapp.catalog.live_catalog import LiveCatalog
from skillapp.catalog.snapshot import Snapshot
from skillapp.config.limits import Limits
from skillapp.discovery.queries import Discovery
from skillapp.execution.options import WorkerOptions
from skillapp.gates.context import OpenChooser
from skillapp.gates.routing.takeovers import CompetingInService
from skillapp.kinds.runners import Runners
from skillapp.models.threads import give_back_connection, in_thread, with_connection
from skillapp.releases.shadow import store_pair
from skillapp.runtime.authenticator import Authenticator
from skillapp.workflows.engine import Engine
from skillapp.workflows.resuming import ResumeOptions, resume_run
from skillapp.workflows.storage import StoredRuns

if TYPE_CHECKING:
    from skillapp.cluster.server import ClusterServer

T = TypeVar("T")


def _cluster_server(limits: Limits) -> "ClusterServer | None":
    if not settings.BROKER_URL:
        return None
    from skillapp.cluster.server import ClusterServer

    return ClusterServer(settings.BROKER_URL, limits.waiting_calls)


class Runtime:
    def __init__(self, loop: asyncio.AbstractEventLoop, admission: Sequence[Admission] = ()) -> None:
        """Blocks while it reads the catalog. The steps of `admission` run after the built-in checks."""
        self.loop = loop
        self.stopping = False
        """The server has been told to stop, and waits for its requests to end."""
        self.options = WorkerOptions.from_environment(hidden=(settings.HOME,))
        self.limits = self.options.limits
        self.catalog = LiveCatalog()
        with_connection(self.catalog.refresh)
        changed.connect(self.catalog.refresh)
        self.authenticator = Authenticator(self.catalog)
        self.flagger = LiveFlagger()
        with_connection(self.refresh_profiles)
        changed.connect(self.refresh_profiles)
        self.log = LogWriter()
        self.cluster = _cluster_server(self.limits)
        self.runners = Runners(settings.CACHE, self.options, self.cluster.runner if self.cluster else None)
        self.runs = StoredRuns()
        self._spans = Spans.from_environment()
        self.shadowing = Shadowing(lambda release, pair: in_thread(store_pair, release, pair))
        # Only the processes of `serve --workers` have a supervisor. One that is alone counts in memory.
        shared = settings.HOME / "limits" if multiprocessing.parent_process() else None
        machine_slots = MachineSlots(self.limits.waiting_calls, shared) if shared else None
        self.pipeline = Pipeline(
            self.catalog,
            self.runners,
            self.log,
            self.limits,
            admission=(*CHECKS, *admission, WaitingStep(self.limits)),
            idempotency=Idempotency(StoredClaims(), self.log),
            slots=self.cluster.slots if self.cluster else machine_slots,
            rate_limits=RateLimits(folder=shared),
            engine=Engine(self.runs),
            flagger=self.flagger,
            files=DatabaseStore(),
            observers=[self._spans.observe] if self._spans else [],
            shadow=self.shadowing.offer,
        )
        self.background = BackgroundCalls(self.pipeline, loop)
        self.discovery = Discovery()
        self.feedback = LiveFeedback(self.discovery)
        self.open_chooser: OpenChooser = open_chooser
        self._parts: dict[Callable[[Runtime], Any], Any] = {}
        self._making_part = threading.RLock()

    async def open(self) -> None:
        if self.cluster:
            await self.cluster.open()

    @property
    def snapshot(self) -> Snapshot:
        return self.catalog.snapshot

    @property
    def trouble(self) -> str:
        """Why this process can take no call at all, if it cannot."""
        if not self.log.writable:
            return "log not writable"
        return "broker not reachable" if self.cluster and not self.cluster.membership.broker.reachable else ""

    def refresh_profiles(self, **_: Any) -> None:
        self.flagger.refresh(self.snapshot.revision)

    def learn_profiles(self) -> None:
        if self.flagger.learn(pace=4):
            self.refresh_profiles()

    def competing_skills(self) -> CompetingInService:
        return CompetingInService(self.discovery, self.snapshot)

    def call(self, request: CallRequest) -> Answer:
        """From a page, a command or a job. On the event loop, await `pipeline.call` instead."""
        return self.wait(self.pipeline.call(request))

    def resume(self, run_id: str, options: ResumeOptions, *, actor: Actor) -> Answer:
        return self.wait(resume_run(run_id, options, self.pipeline, self.runs, actor=actor))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` on the event loop, from another thread."""
        # The work may need a connection itself, and requests that held them all while waiting would starve it.
        give_back_connection()
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def part(self, make: Callable[["Runtime"], T]) -> T:
        """The one result of `make` for this runtime, made on first use. If it has an async `close`, that is awaited."""
        if make not in self._parts:
            with self._making_part:
                if make not in self._parts:
                    self._parts[make] = make(self)
        return self._parts[make]

    async def close(self) -> None:
        changed.disconnect(self.catalog.refresh)
        changed.disconnect(self.refresh_profiles)
        await self.background.close()
        await self.shadowing.close()
        for part in self._parts.values():
            if hasattr(part, "close"):
                await part.close()
        self.runs.leases.close()
        self.discovery.close()
        await self.runners.close()
        await self.pipeline.close()
        if self.cluster:
            await self.cluster.close()
        await asyncio.to_thread(self.log.close)
        if self._spans:
            await asyncio.to_thread(self._spans.close)
