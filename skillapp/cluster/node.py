"""A worker node's side of an attempt: bid for it when there is room, run it if the server agrees, and reply."""

import asyncio
import logging
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from skillapp.access.encryption import decrypt
from skillapp.calls.files.store import DatabaseStore
from skillapp.cluster.broker import BEAT, SILENCE, BrokerDown
from skillapp.cluster.broker_slots import prolong_slot
from skillapp.cluster.membership import Membership
from skillapp.cluster.messaging import Inbox
from skillapp.cluster.prefetch import Prefetch
from skillapp.cluster.serialization import pack_reply, unpack_files, unpack_job
from skillapp.config.message import Message
from skillapp.execution.attempt import Code, Ending, Job, Reply
from skillapp.execution.code_cache import has_code
from skillapp.execution.limits import limits_in_force
from skillapp.execution.options import WorkerOptions
from skillapp.execution.pool import WorkerPool
from skillapp.execution.process import children_memory
from skillapp.execution.sandbox import isolation_in_force

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 60
_LOOK_FOR_ROOM = 0.05
_WEIGH_EVERY = 10


class WorkerNode:
    """A worker node must be used from one event loop."""

    def __init__(self, url: str, cache: Path, options: WorkerOptions, prefetch: Prefetch) -> None:
        self._cache, self._options, self._prefetch = cache, options, prefetch
        self._fetching: dict[str, asyncio.Task[None]] = {}
        self._pool = WorkerPool(cache, options)
        self._file_store = DatabaseStore()
        self._isolation = isolation_in_force(options)
        self._membership = Membership(url, self._describe)
        self._messaging = self._membership.messaging
        self._attempts: set[asyncio.Task[None]] = set()
        self._stopping = self._cutting = False
        self._memory_bytes, self._weighed_at = 0, 0.0

    async def open(self) -> None:
        await self._membership.join(self._weigh_when_due)

    def receive(self, offer: str) -> None:
        attempt = asyncio.create_task(self._consider(offer))
        self._attempts.add(attempt)
        attempt.add_done_callback(self._ended)

    async def close(self) -> None:
        """Lets running attempts finish. Those that have not begun are offered again by their servers."""
        self._stopping = True
        await self._membership.report()
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=DRAIN_SECONDS)
        self._cutting = True
        await self._pool.close()
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=BEAT)
        await self._membership.leave()

    def _ended(self, attempt: "asyncio.Task[None]") -> None:
        self._attempts.remove(attempt)
        if not attempt.cancelled() and (error := attempt.exception()):
            logger.error("An offered attempt was dropped.", exc_info=error)

    async def _consider(self, offer: str) -> None:
        opened = decrypt(offer)
        server, job = opened["server"], unpack_job(opened["job"], self._file_store)
        if not has_code(self._cache, job.code):
            await self._fetch(job.code)
        if not await self._room_for(job):
            return
        with self._messaging.inbox() as inbox:
            needs_files = not has_code(self._cache, job.code)
            node = self._membership.name
            self._messaging.post(server, kind="bid", bidder=inbox.address, node=node, needs_files=needs_files)
            answer = await inbox.next(SILENCE / 2)
            reply = (
                await self._run(_as_agreed(job, answer), server, inbox) if answer and answer["kind"] == "yes" else None
            )
        if answer is None:
            # The server may have said yes. It can then offer the attempt again, and need not wonder what ran.
            reply = Reply(Ending.NOT_STARTED, message=Message("The worker node did not hear from the server in time."))
        if reply:
            await self._send_reply(reply, server, inbox.address)

    async def _fetch(self, code: Code) -> None:
        """Fetches a version's files once for all waiting offers. In the broker they would hold up other messages."""
        if code.digest not in self._fetching:
            self._fetching[code.digest] = asyncio.create_task(asyncio.to_thread(self._prefetch.fetch, code))
            self._fetching[code.digest].add_done_callback(lambda _: self._fetching.pop(code.digest))
        await self._fetching[code.digest]

    async def _room_for(self, job: Job) -> bool:
        """While this node waits for room, another may take the attempt."""
        given_up_at = time.monotonic() + min(job.timeout, SILENCE)
        while not self._stopping and time.monotonic() < given_up_at:
            if self._pool.has_room_for(job.code.spec.name):
                return True
            await asyncio.sleep(_LOOK_FOR_ROOM)
        return False

    async def _run(self, job: Job, server: str, inbox: Inbox) -> Reply | None:
        """Returns None if the server cancels the attempt."""
        say_working = partial(self._messaging.post, server, kind="working", bidder=inbox.address)
        job.progress = lambda report: say_working(progress=report)
        running = asyncio.create_task(self._pool.run(job))
        running.add_done_callback(lambda _: inbox.put({"kind": "ended"}))
        while not running.done():
            if (message := await inbox.next(BEAT)) is None:
                say_working()
                prolong_slot(self._membership.broker, job.code.spec.name, server, job.call_id)
            elif message["kind"] == "cancel":
                running.cancel()
        return None if running.cancelled() else running.result()

    async def _send_reply(self, reply: Reply, server: str, bidder: str) -> None:
        """Retries for as long as the server waits, so that a broker's restart loses no finished work."""
        interrupted = self._cutting and reply.ending is Ending.CRASHED
        given_up_at = time.monotonic() + SILENCE
        while time.monotonic() < given_up_at:
            try:
                await self._messaging.send(
                    server, kind="reply", bidder=bidder, reply=pack_reply(reply), interrupted=interrupted
                )
                return
            except BrokerDown:
                await asyncio.sleep(BEAT / 5)

    def _weigh_when_due(self) -> None:
        def weigh() -> None:
            self._memory_bytes = children_memory(os.getpid())

        if time.monotonic() - self._weighed_at > _WEIGH_EVERY:
            self._weighed_at = time.monotonic()
            asyncio.get_running_loop().run_in_executor(None, weigh)

    def _describe(self) -> dict[str, Any]:
        return {
            "role": "worker",
            "stopping": self._stopping,
            "workers": self._pool.workers_by_skill(),
            "workers_used": self._pool.workers_used_by_skill(),
            "cap": self._options.max_workers,
            "idle_seconds": self._options.idle_seconds,
            "memory_bytes": self._memory_bytes,
            "isolation": self._isolation,
            "limits": limits_in_force(self._options),
            "readable": list(map(str, self._options.readable)),
            "writable": list(map(str, self._options.writable)),
        }


def _as_agreed(job: Job, answer: dict[str, Any]) -> Job:
    code = job.code
    if (files := answer["files"]) is not None:
        code = replace(code, read_files=lambda: unpack_files(files))
    # A server of release 1.0.0 sends no `start_within`.
    start_by = time.monotonic() + answer.get("start_within", answer["seconds"])
    return replace(job, code=code, timeout=answer["seconds"], start_by=lambda: start_by)
