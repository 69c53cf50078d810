"""Stores runs. Their arguments and results are encrypted, because the log's masking would spoil a resume."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from django.db import DatabaseError, InterfaceError, transaction
from django.db.models import F
from django.utils import timezone

from skillapp.access.encryption import decrypt, encrypt
from skillapp.calllog.record import CANCELLED
from skillapp.calls.call import Call
from skillapp.calls.grace import GRACE, grace_left
from skillapp.calls.outcomes import Judgement, Waiting
from skillapp.calls.request import Waits
from skillapp.calls.waiting import store
from skillapp.calls.waiting.runs import stop_runs
from skillapp.config.message import Message
from skillapp.errors import Refusal, Unavailable
from skillapp.models.fields import storable
from skillapp.models.leases import LeaseKeeper
from skillapp.models.threads import in_thread
from skillapp.models.workflows import Resumption, Run, RunTask
from skillapp.workflows import waiting
from skillapp.workflows.state import FINISHED, HeldRun, Start, Status, Task

logger = logging.getLogger(__name__)
T = TypeVar("T")


def start_of(run: Run) -> Start:
    return Start(**decrypt(run.sealed_start))


def tasks_of(run: Run) -> dict[str, Task]:
    tasks = {key: Task(**decrypt(sealed)) for key, sealed in run.tasks.values_list("key", "sealed")}
    waiting.bring_up_to_date(run, tasks.values())
    return tasks


def unfinished_runs(run: Run, path: str = "") -> Iterator[tuple[str, Run, dict[str, Task]]]:
    """Yields the run and each unfinished inner run, with the prefix of its steps' names and its tasks."""
    tasks = tasks_of(run)
    yield path, run, tasks
    for task in tasks.values():
        inner = Run.objects.filter(pk=task.inner_run).first() if task.inner_run else None
        if inner and task.status not in FINISHED:
            yield from unfinished_runs(inner, f"{path}{task.key}/")


def store_task(run_id: str, task: Task) -> None:
    RunTask.objects.bulk_create(
        [RunTask(run_id=run_id, key=task.key, sealed=encrypt(vars(task)))],
        update_conflicts=True,
        unique_fields=["run", "key"],
        update_fields=["sealed"],
    )


class StoredRuns:
    def __init__(self) -> None:
        self.holder = secrets.token_hex(8)
        self.leases = LeaseKeeper(Run.objects.filter(holder=self.holder, status=Run.Status.RUNNING))

    async def begin(self, call: Call, start: Start) -> HeldRun:
        run = await _stored(lambda: self._create(call.record.id, call, start))
        self.leases.hold(run.id)
        return run

    async def reopen(self, call: Call, start: Start) -> HeldRun:
        run = await _stored(lambda: self._take_over(call, start))
        self.leases.hold(run.id)
        return run

    async def save(self, run: HeldRun, task: Task) -> None:
        def save() -> None:
            _update_held(run, **Run.renewal())
            store_task(run.id, task)

        await _stored(save)

    async def withdraw(self, run: HeldRun, waits: Waits) -> bool:
        def withdraw() -> tuple[set[str], set[str]]:
            row = Run.objects.get(pk=run.id)
            tasks = [task for *_, inner in unfinished_runs(row) for task in inner.values()]
            steps = {task.stored_call for task in tasks if task.stored_call}
            under_way = store.withdraw(steps)
            _update_held(run, **Run.renewal())
            run.tasks |= _collected(row)
            return steps, under_way

        steps, under_way = await _stored(store.turn()(withdraw))
        waits.awaited.difference_update(steps)
        waits.awaited |= under_way
        for step in steps:
            waits.asked.pop(step, None)
        return bool(under_way)

    async def suspend(self, run: HeldRun, call: Call, waits: Waits) -> Judgement:
        def suspend() -> Judgement:
            if grace_left(call) < GRACE / 2 and not (call.request.claimed or call.request.within):
                raise Unavailable(
                    Message("The run's state could not be stored in time.")
                )  # its call is answered without it
            _update_held(run, status=Run.Status.WAITING, sealed_start=encrypt(vars(run.start)))
            return waiting.suspend(call, waits) if waits.call_id == call.record.id else Waiting.of()

        run.start.waited_as, run.start.spent = call.record.id, time.monotonic() - call.started
        judgement = await _stored(store.turn()(suspend))
        self.leases.let_go(run.id)
        return judgement

    async def end(self, run: HeldRun, answer: dict[str, Any] | None) -> None:
        def end() -> None:
            _update_held(run, ended_at=timezone.now(), **_ending(answer))
            if any(task.inner_run and task.calls and task.calls[-1].get("waited") for task in run.tasks.values()):
                stop_runs([run.id], Refusal(Message("Its workflow has stopped."), code=CANCELLED).as_error())

        try:
            await _stored(end)
        finally:
            self.leases.let_go(run.id)

    def _create(self, run_id: str, call: Call, start: Start) -> HeldRun:
        request = call.request
        Run.objects.create(
            id=run_id,
            workflow=call.skill.name,
            version=call.version.number,
            draft=request.draft is not None,
            outer_id=request.parent_id if request.step else "",
            actor_id=request.actor.id,
            caller=storable(request.actor.name),
            source=request.source,
            holder=self.holder,
            sealed_start=encrypt(vars(start)),
            **Run.renewal(),
        )
        return HeldRun(run_id, start)

    def _take_over(self, call: Call, start: Start) -> HeldRun:
        run_id = call.request.resumes or call.record.id
        taken = {"status": Run.Status.RUNNING, "holder": self.holder, "ended_at": None, **Run.renewal()}
        if Run.objects.filter(pk=run_id).update(claims=F("claims") + 1, **taken):
            run = Run.objects.get(pk=run_id)
            # Approved steps run on their own, side by side, so the longest of them counts.
            took = max((task.collected_ms for *_, tasks in unfinished_runs(run) for task in tasks.values()), default=0)
            held = HeldRun(run.id, start_of(run), _collected(run), run.claims)
            held.spent = held.start.spent + took / 1000 if held.start.waited_as == call.record.id else 0
        else:
            held = self._create(run_id, call, start)
        if call.record.id != run_id:
            note_resumption(call.record.id, run_id, call.request.actor.name)
        return held


def note_resumption(call_id: str, run_id: str, by: str) -> None:
    Resumption.objects.get_or_create(call_id=call_id, defaults={"run_id": run_id, "by": storable(by)})


def _collected(run: Run) -> dict[str, Task]:
    """Returns the run's tasks, and stores the answers of its stored calls, which are kept for less long than it is."""
    tasks = tasks_of(run)
    for task in tasks.values():
        if task.stored_call and task.status != Status.WAITING:
            task.collected_ms = 0
            store_task(run.id, task)
    return tasks


def _ending(answer: dict[str, Any] | None) -> dict[str, Any]:
    if answer is None:
        return {"status": Run.Status.INTERRUPTED}
    error = answer["error"]
    status = Run.Status.FAILED if error else Run.Status.SUCCEEDED
    return {"status": status, "failed_step": (error or {}).get("step", ""), "sealed_answer": encrypt(answer)}


def _update_held(run: HeldRun, **columns: Any) -> None:
    if not Run.objects.filter(pk=run.id, claims=run.claim).update(**columns):
        raise Unavailable(Message("The run seemed to have stopped, and was resumed elsewhere."))


async def _stored(work: Callable[[], T]) -> T:
    try:
        return await in_thread(transaction.atomic(work))
    except (DatabaseError, InterfaceError) as error:
        logger.warning("A run could not be stored: %s", error)
        raise Unavailable(Message("The run's state cannot be stored."), hint=Message("Try again shortly.")) from error
