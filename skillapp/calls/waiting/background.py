"""Runs the stored calls that are ready, through the pipeline, in whichever server process claims each."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.db import DatabaseError, InterfaceError

from skillapp.access.encryption import decrypt
from skillapp.calllog.record import Outcome
from skillapp.calls.call import Call
from skillapp.calls.cancellation import Cancellation
from skillapp.calls.origin import stored_origin
from skillapp.calls.outcomes import Judgement, refused
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Answer, CallRequest, Claimed
from skillapp.calls.waiting import plain_calls, store
from skillapp.calls.waiting.in_service import require_in_service
from skillapp.calls.waiting.requests import request_of
from skillapp.errors import Refusal
from skillapp.models.polling import Poll
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread
from skillapp.releases.split import Reason

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 30
_LAST_WRITE_SECONDS = 5
_AT_ONCE = 0.001
_RETRY_SECONDS = 1
_LOOKED_AT = 500
_RUNNING = Poll(lambda: StoredCall.objects.filter(state=StoredCall.State.RUNNING).values_list("state"))


@dataclass
class _Run:
    skill: str
    task: "asyncio.Task[None]"
    stored: StoredCall | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    progress: dict[str, Any] | None = None


class BackgroundCalls:
    def __init__(self, pipeline: Pipeline, loop: asyncio.AbstractEventLoop) -> None:
        self._pipeline, self._loop = pipeline, loop
        self._runs: dict[str, _Run] = {}
        self._looking: asyncio.Task[None] | None = None
        self._look_again = self._closed = False
        self._tending = asyncio.Lock()
        self._plain = plain_calls.PlainCalls(pipeline.under_way)
        self._reported: dict[str, Any] = {}
        """The report that was last stored for each call."""
        self._renewed_at = 0.0
        self._failed_at = float("-inf")
        """When the database last failed this process."""
        store.moved.connect(self.wake)

    def wake(self, **_: Any) -> None:
        """Looks for calls to start or to stop, and renews the leases of those that run here. From any thread."""
        if not self._closed:
            self._loop.call_soon_threadsafe(self._begin_looking)

    async def close(self) -> None:
        """A call that outlasts the wait is stopped. It ends with its effect unknown, or is left for the next server."""
        self._closed = True
        store.moved.disconnect(self.wake)
        await self._wait_for_runs(DRAIN_SECONDS)
        for run in self._runs.values():
            run.cancellation.interrupt()
        await self._wait_for_runs(_LAST_WRITE_SECONDS)
        tasks = [run.task for run in self._runs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *filter(None, [self._looking]), return_exceptions=True)
        with suppress(DatabaseError, InterfaceError):
            await self._plain.close()

    async def _wait_for_runs(self, seconds: float) -> None:
        deadline = self._loop.time() + seconds
        while self._runs and self._loop.time() < deadline:
            self._begin_looking()
            await asyncio.wait([run.task for run in self._runs.values()], timeout=0.25)

    def _begin_looking(self) -> None:
        self._look_again = True
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())

    async def _look(self) -> None:
        while self._look_again:
            self._look_again = False
            try:
                async with self._tending:
                    await self._tend()
                if not self._closed and self._pipeline.log.writable:
                    await self._start_ready()
            except (DatabaseError, InterfaceError) as error:
                self._failed_at = self._loop.time()
                logger.warning("Stored calls could not be read, and will be tried again: %s", error)

    async def _start_ready(self) -> None:
        if not await in_thread(_RUNNING.exists):
            return
        full = {skill for skill, count in self._by_skill().items() if count >= self._cap(skill)}
        ready = StoredCall.objects.filter(StoredCall.lapsed_leases(), state=StoredCall.State.RUNNING)
        ready = ready.exclude(skill__in=full).exclude(pk__in=list(self._plain.listed)).order_by("due_at")
        found = await in_thread(lambda: list(ready.values_list("pk", "skill")[:_LOOKED_AT]))
        running = self._by_skill()
        for call_id, skill in found:
            if call_id not in self._runs and running[skill] < self._cap(skill) and not self._closed:
                running[skill] += 1
                self._runs[call_id] = _Run(skill, asyncio.create_task(self._run(call_id)))

    def _by_skill(self) -> Counter[str]:
        return Counter(run.skill for run in self._runs.values())

    def _cap(self, name: str) -> int:
        """The calls beyond a skill's cap stay in the database, where their time does not run."""
        skill = self._pipeline.catalog.snapshot.skills.get(name)
        return skill.stable.spec.max_concurrency if skill and skill.stable else 1

    async def _tend(self) -> None:
        """Stores the progress of the calls that run here, renews their leases, and stops those that were cancelled."""
        await self._plain.update()
        runs = {call_id: run for call_id, run in self._runs.items() if run.stored}
        held: dict[str, _Run | Call] = {**runs, **self._plain.listed}
        latest = {call_id: each.progress for call_id, each in held.items()}
        if held:
            reports = {
                call_id: self._as_stored(call_id, report)
                for call_id, report in latest.items()
                if report and report is not self._reported.get(call_id)
            }
            leases = [(list(runs), StoredCall.lease_seconds), (list(self._plain.listed), plain_calls.LEASE_SECONDS)]
            renew = (now := self._loop.time()) - self._renewed_at > StoredCall.lease_seconds / 5
            for call_id, by in await in_thread(_keep, list(held), reports, leases if renew else []):
                held[call_id].cancellation.cancel(by)
            self._renewed_at = now if renew else self._renewed_at
        self._reported = latest

    def _as_stored(self, call_id: str, report: dict[str, Any]) -> dict[str, Any]:
        """A skill that is set to log no payloads has none of its words stored."""
        call = self._pipeline.under_way.get(call_id)
        return report if call and call.logs_payloads else report | {"message": ""}

    async def _run(self, call_id: str) -> None:
        run = self._runs[call_id]
        try:
            after_outage = self._loop.time() - self._failed_at < StoredCall.lease_seconds / 2
            run.stored = stored = await in_thread(store.claim, call_id, after_outage=after_outage)
            if stored is not None:
                ending = await self._call(run, stored)
                if ending is None:
                    await self._stop_renewing(run)
                    await _insist(store.put_back, stored, _AT_ONCE if self._closed else _RETRY_SECONDS)
                elif isinstance(ending, Answer) and ending.interrupted and stored.repeatable:
                    await self._stop_renewing(run)
                    await in_thread(store.leave_to_repeat, stored)
                elif isinstance(ending, Answer) and ending.status == 202 and not ending.replayed:
                    await self._stop_renewing(run)  # a workflow, which has been suspended
                else:
                    await _insist(store.finish, stored, ending)
                self._begin_looking()
        except (DatabaseError, InterfaceError) as error:
            self._failed_at = self._loop.time()
            logger.warning("Call %s could not use the database: %s", call_id, error)
        finally:
            del self._runs[call_id]

    async def _stop_renewing(self, run: _Run) -> None:
        """A renewal that is on its way would undo the end of the lease."""
        run.stored = None
        async with self._tending:
            pass

    async def _call(self, run: _Run, stored: StoredCall) -> Answer | Judgement | None:
        """Returns None if the call did not run, and may get to later."""
        try:
            request = await in_thread(request_to_run, stored)
        except Refusal as refusal:
            return refused(refusal)
        except (DatabaseError, InterfaceError):
            return None
        request.progress, request.cancellation = lambda report: setattr(run, "progress", report), run.cancellation
        stored_origin.set(request.claimed.origin if request.claimed else "")
        answer = await self._pipeline.call_in_place(request)
        if answer.status in (429, 503) and not answer.ran:
            return None
        if answer.record is None and not answer.replayed and answer.status != 202:
            return Judgement(Outcome.REFUSED, error=answer.envelope["error"], status=answer.status)
        return answer


def _keep(held: list[str], reports: dict[str, Any], leases: list[tuple[list[str], float]]) -> list[tuple[str, str]]:
    """Returns each call that is to stop, with who cancelled it."""
    running = StoredCall.objects.filter(state=StoredCall.State.RUNNING)
    if reports or leases:
        with store.turn():
            for call_id, report in reports.items():
                running.filter(pk=call_id).update(progress=report)
            for call_ids, seconds in leases:
                running.filter(pk__in=call_ids).update(**StoredCall.renewal(seconds))
    return list(running.filter(pk__in=held).exclude(cancelled_by="").values_list("pk", "cancelled_by"))


async def _insist(write: Callable[[StoredCall, Any], None], stored: StoredCall, ending: object) -> None:
    """Only this process knows how the claim ended, so it holds on to that until the database takes it."""
    while True:
        try:
            return await in_thread(write, stored, ending)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("The end of call %s could not be stored, and will be tried again: %s", stored.pk, error)
            await asyncio.sleep(_RETRY_SECONDS)


def request_to_run(stored: StoredCall) -> CallRequest:
    sealed = decrypt(stored.sealed_request)
    chosen = require_in_service(stored, Reason(sealed["reason"]))
    request = request_of(stored, sealed)
    request.chosen = chosen
    approved = (stored.approval or {}).get("decision") == "approved"
    request.claimed = Claimed(sealed["values"], approved=approved, origin=sealed.get("origin", ""))
    return request
