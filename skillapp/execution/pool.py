"""Warm worker processes for Python skills, under one cap for all of them."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skillapp.config.message import Message
from skillapp.execution.attempt import Code, Ending, Job, Reply
from skillapp.execution.file_intake import with_worker_files
from skillapp.execution.launcher import Launcher
from skillapp.execution.options import WorkerOptions
from skillapp.execution.worker.frames import frame, to_json
from skillapp.execution.worker_connection import Connection, Silence
from skillapp.execution.worker_replies import reply_to_call

_NONE_READY = Message("No worker was ready for the skill in time.")


def has_room(held: int, held_by_all: int, cap: int) -> bool:
    """Says whether a skill that keeps `held` workers busy may have another.

    A busy worker cannot be taken away, so room is kept beforehand: the more a skill holds the more it must leave,
    and the last eighth goes only to skills that hold none.
    """
    free = cap - held_by_all
    return free > (max(1, cap // 8, held // 2) if held else 0)


@dataclass(eq=False)
class _WorkerGroup:
    """The workers of one version, or of one file's functions, with one environment, and the calls that wait."""

    code: Code
    environment: Mapping[str, str]
    skill: str
    """The name that its busy workers are counted under. Shadow calls have one of their own."""
    key: tuple[str, str]
    skills: set[str] = field(default_factory=set)
    """The skills whose latest call came here."""
    idle: list[Connection] = field(default_factory=list)
    waiting: deque["asyncio.Future[Connection | Reply]"] = field(default_factory=deque)
    patient: set["asyncio.Future[Connection | Reply]"] = field(default_factory=set)
    """The waiting calls that want a worker which the group already has, and not a new one."""
    size: int = 0
    starting: int = 0
    replaced: bool = False
    allow_builds: bool = False


class WorkerPool:
    """A `Runner`, for use from one event loop."""

    def __init__(self, cache: Path, options: WorkerOptions) -> None:
        self.options = options
        self._launcher = Launcher(cache, options, self._drop_idle, self._idle_since)
        self._groups: dict[tuple[str, str], list[_WorkerGroup]] = {}
        """The functions of a file have a group for each environment among them."""
        self._counted_as: dict[str, str] = {}
        self._idle: dict[Connection, tuple[_WorkerGroup, float]] = {}
        """Longest idle first."""
        self._queued: dict[_WorkerGroup, None] = {}
        self._held: Counter[str] = Counter()
        """Workers that are running a call or starting, by skill."""
        self._held_by_all = 0
        self._sizes: Counter[str] = Counter()
        self._failing: set[str] = set()
        """Skills whose latest call or start cost a worker. Replacing those must not slow the others."""
        self._starts: set[asyncio.Task[None]] = set()
        self._reaper: asyncio.TimerHandle | None = None
        self._closed = False

    def workers_by_skill(self) -> Counter[str]:
        return Counter({skill: size for skill, size in dict(self._sizes).items() if size})

    def workers_used_by_skill(self) -> Counter[str]:
        """A worker that several skills share counts for each of them. Another thread may ask, hence the copies."""
        used: Counter[str] = Counter()
        for groups in list(self._groups.values()):
            for group in list(groups):
                used.update(dict.fromkeys(list(group.skills), group.size))
        return +used

    def has_room_for(self, skill_name: str) -> bool:
        held = self._held[self._counted_as.get(skill_name, skill_name)]
        return has_room(held, self._held_by_all, self.options.max_workers)

    async def run(self, job: Job) -> Reply:
        if job.shadow and 2 * (self._held_by_all + 1) > self.options.max_workers:
            return _not_started(Message("Half of the workers are kept for live calls."))
        deadline = time.monotonic() + job.timeout
        request = frame(to_json([function, job.arguments] if (function := _function_of(job.code)) else job.arguments))
        group = self._group_for(job)
        if group.idle and not group.waiting and self.has_room_for(group.skill):
            worker = self._take_idle(group)
        elif isinstance(found := await self._wait_for_worker(group, job, deadline), Reply):
            return found
        elif job.too_late():
            self._release(group, found)
            return _not_started(_NONE_READY)
        else:
            worker = found
        began = time.monotonic()
        try:
            if began >= deadline or not worker.usable:
                return _not_started(_NONE_READY)
            leave_encoded = job.offloader is not None and not _server_of(job.code)
            answer = await worker.ask(request, deadline - began, job.progress, leave_encoded=leave_encoded)
            reply = reply_to_call(answer, job.timeout, time.monotonic() - began)
            if isinstance(answer, dict) and "files" in answer:
                reply = await with_worker_files(reply, answer["files"], worker, job, deadline, self.options.limits)
            reply.cold, worker.cold = worker.cold, False
            if isinstance(answer, dict) and "spent" in answer:
                worker.usable = False
            if answer is Silence.DIED:
                await self._launcher.examine(worker, reply)
            else:
                reply.output = worker.take_output()
            return reply
        finally:
            self._release(group, worker)

    async def close(self) -> None:
        self._closed = True
        if self._reaper:
            self._reaper.cancel()
        self._dispatch()
        for worker in list(self._idle):
            self._drop_idle(worker)
        await self._launcher.close()
        await asyncio.gather(*self._starts)

    def _group_for(self, job: Job) -> _WorkerGroup:
        name, skill = job.code.spec.name, _sharing_name(job.code)
        if job.shadow:
            skill = f"{skill} (shadow)"
        else:
            self._counted_as[name] = skill
        # An MCP server may keep state, so one that has served an end user serves no other.
        key = (skill, job.end_user if _server_of(job.code) else job.code.digest)
        for group in list(self._groups.get(key, ())):
            self._drop_stale(group)
            if name in group.skills and group.environment != job.environment:
                self._leave(group, name)
        groups = self._groups.setdefault(key, [])
        found = next((group for group in groups if group.environment == job.environment), None)
        if found is None:
            groups.append(found := _WorkerGroup(job.code, dict(job.environment), skill, key))
        found.skills.add(name)
        found.replaced = False
        return found

    def _leave(self, group: _WorkerGroup, name: str) -> None:
        """Workers whose environment no skill has any longer must go: they may hold a secret that was withdrawn."""
        group.skills.remove(name)
        if not group.skills:
            group.replaced = True
            for worker in list(group.idle):
                self._drop_idle(worker)

    async def _wait_for_worker(self, group: _WorkerGroup, job: Job, deadline: float) -> Connection | Reply:
        group.allow_builds = job.allow_builds
        turn: asyncio.Future[Connection | Reply] = asyncio.get_running_loop().create_future()
        group.waiting.append(turn)
        self._queued[group] = None
        if job.end_user and _server_of(job.code):
            group.patient.add(turn)
        self._dispatch()
        try:
            if turn in group.patient:
                # An end user's state is in one process. Yet if that hangs, this call must still have time for another.
                await asyncio.wait([turn], timeout=(min(deadline, job.start_by()) - time.monotonic()) / 2)
                group.patient.remove(turn)
                self._dispatch()
            while not turn.done() and (left := min(deadline, job.start_by()) - time.monotonic()) > 0:
                await asyncio.wait([turn], timeout=left)
            if turn.done():
                return turn.result()
            cause = (
                Message("The skill's code was still loading")
                if group.starting
                else Message("Every worker was still busy")
            )
            return _not_started(Message("{cause} when too little of the call's time was left.", cause=cause))
        except asyncio.CancelledError:
            if turn.done() and isinstance(worker := turn.result(), Connection):
                self._release(group, worker)
            raise
        finally:
            group.patient.discard(turn)
            if turn in group.waiting:
                group.waiting.remove(turn)
            self._forget_if_unused(group)

    def _dispatch(self) -> None:
        """Serve waiting calls one at a time, always from the skill that holds the fewest workers."""
        while self._queued:
            for group in sorted(self._queued, key=lambda group: self._held[group.skill]):
                del self._queued[group]
                served = self._serve(group)
                if group.waiting:
                    self._queued[group] = None
                if served:
                    break
            else:
                return

    def _serve(self, group: _WorkerGroup) -> bool:
        while group.waiting and group.waiting[0].done():
            group.waiting.popleft()
        self._drop_stale(group)
        if group.waiting and self._closed:
            group.waiting.popleft().set_result(_not_started(Message("The console is shutting down.")))
        elif not group.waiting or not self.has_room_for(group.skill):
            return False
        elif group.idle:
            group.waiting.popleft().set_result(self._take_idle(group))
        elif not group.size or group.starting < _wanting_a_start(group):
            self._begin_start(group)
        else:
            return False
        return True

    def _begin_start(self, group: _WorkerGroup) -> None:
        """A start belongs to no call: code that is slow to load is then warm for the next one."""
        if self._held_by_all + len(self._idle) >= self.options.max_workers:
            self._drop_idle(next(iter(self._idle)))
        self._hold(group, 1)
        self._resize(group, 1)
        group.starting += 1
        start = asyncio.create_task(self._start(group))
        self._starts.add(start)
        start.add_done_callback(self._starts.discard)

    async def _start(self, group: _WorkerGroup) -> None:
        aside = group.skill in self._failing
        started = await self._launcher.start(group.code, group.environment, group.allow_builds, aside=aside)
        group.starting -= 1
        # Straight to a call: were it idle for a moment, another skill could evict it before it had done anything.
        if turn := next((turn for turn in group.waiting if not turn.done()), None):
            group.waiting.remove(turn)
            turn.set_result(started)
        if isinstance(started, Reply):
            self._failing.add(group.skill)
            self._hold(group, -1)
            self._resize(group, -1)
            self._dispatch()
        elif turn is None:
            self._release(group, started)

    def _take_idle(self, group: _WorkerGroup) -> Connection:
        # The one used last, so that spare workers grow old and are reaped.
        worker = group.idle.pop()
        del self._idle[worker]
        self._hold(group, 1)
        return worker

    def _release(self, group: _WorkerGroup, worker: Connection) -> None:
        self._hold(group, -1)
        if not worker.usable:
            self._failing.add(group.skill)
        elif not worker.cold:
            self._failing.discard(group.skill)
        if worker.usable and not self._closed and (group.waiting or not group.replaced):
            group.idle.append(worker)
            self._idle[worker] = group, time.monotonic()
            if self._reaper is None:
                self._reap()
        else:
            self._launcher.end(worker)
            self._resize(group, -1)
        self._dispatch()

    def _idle_since(self, worker: Connection) -> float | None:
        """Another thread may ask."""
        return self._idle.get(worker, (None, None))[1]

    def _drop_idle(self, worker: Connection) -> None:
        if worker in self._idle:
            group, _ = self._idle.pop(worker)
            group.idle.remove(worker)
            self._launcher.end(worker)
            self._resize(group, -1)

    def _drop_stale(self, group: _WorkerGroup) -> None:
        """The worker that is next in line must still have its files: the cache may have been deleted."""
        while group.idle and not group.idle[-1].process.has_its_folders():
            self._drop_idle(group.idle[-1])

    def _reap(self) -> None:
        self._reaper = None
        for worker, (_, since) in list(self._idle.items()):
            if (left := since + self.options.idle_seconds - time.monotonic()) > 0:
                self._reaper = asyncio.get_running_loop().call_later(left, self._reap)
                return
            self._drop_idle(worker)

    def _hold(self, group: _WorkerGroup, change: int) -> None:
        self._held[group.skill] += change
        self._held_by_all += change

    def _resize(self, group: _WorkerGroup, change: int) -> None:
        group.size += change
        self._sizes[group.code.spec.name] += change
        self._forget_if_unused(group)

    def _forget_if_unused(self, group: _WorkerGroup) -> None:
        if not group.size and not group.waiting and group in (groups := self._groups.get(group.key, [])):
            groups.remove(group)
            if not groups:
                del self._groups[group.key]


def _wanting_a_start(group: _WorkerGroup) -> int:
    return len(group.waiting) - sum(not turn.done() for turn in group.patient)


def _function_of(code: Code) -> str:
    entry = code.spec.entry
    return entry.name if entry and entry.style == "function" else ""


def _server_of(code: Code) -> str:
    entry = code.spec.entry
    return entry.name if entry and entry.style == "mcp" else ""


def _sharing_name(code: Code) -> str:
    """The functions of a file, or the tools of a server, count as one skill if their workers are started alike."""
    spec = code.spec
    if server := _server_of(code):
        return f"{server} {spec.memory_mb} {spec.network}"
    if spec.entry and _function_of(code):
        return f"{code.digest}/{spec.entry.file} {spec.memory_mb} {spec.network}"
    return spec.name


def _not_started(message: str) -> Reply:
    return Reply(Ending.NOT_STARTED, message=message)
