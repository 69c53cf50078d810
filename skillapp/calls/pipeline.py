"""choose the version -> admit -> wait for a slot -> attempt (retry, fall back) -> log -> reply

It is handed a catalog, a runner and a log, and needs no Django. It runs on one event loop.
"""

import asyncio
import dataclasses
import logging
import time
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from skillapp.calllog.flagging import Flagger
from skillapp.calllog.masking import drop_payloads
from skillapp.calllog.record import CallLog, CallRecord, Outcome, Source
from skillapp.calls.admission import CHECKS, Admission, Deferred
from skillapp.calls.asgi import Disconnected
from skillapp.calls.attempts import SHORTEST_ATTEMPT, run_attempts
from skillapp.calls.beginning import begin_call
from skillapp.calls.call import Call
from skillapp.calls.cancellation import Cancelled
from skillapp.calls.files.keeping import FileStore
from skillapp.calls.grace import Overruns, grace_left
from skillapp.calls.idempotency import Idempotency
from skillapp.calls.large_results import LargeResults
from skillapp.calls.outcomes import (
    Judgement,
    Waiting,
    console_fault,
    refused,
    repeatable,
    stopped,
    stopped_run,
    unfinished_run,
)
from skillapp.calls.rate_limits import RateLimits
from skillapp.calls.request import Answer, CallRequest, envelope_of
from skillapp.calls.slots import SlotRequest, Slots
from skillapp.calls.start_window import RunTimes, StartWindow
from skillapp.catalog.snapshot import Catalog
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Busy, Conflict, Refusal, Unavailable
from skillapp.execution.attempt import Ending, Reply, Runner
from skillapp.execution.offload import Offloader

logger = logging.getLogger(__name__)

_LONG_ENOUGH_TO_LEAVE = 0.1
"""Asking whether the caller is still there costs a task, which a call quicker than these seconds is spared."""

RunWorkflow = Callable[["Pipeline", Call], Awaitable[Judgement]]


class Pipeline:
    def __init__(
        self,
        catalog: Catalog,
        runner: Runner,
        log: CallLog,
        limits: Limits,
        *,
        admission: Iterable[Admission] = CHECKS,
        idempotency: Idempotency | None = None,
        slots: Slots | None = None,
        rate_limits: RateLimits | None = None,
        engine: RunWorkflow | None = None,
        flagger: Flagger | None = None,
        files: FileStore | None = None,
        observers: Iterable[Callable[[CallRecord], None]] = (),
        shadow: Callable[["Pipeline", Call, Judgement], None] | None = None,
    ) -> None:
        """The `observers` are told of each logged call, and `shadow` of those in a shadow release. None may wait."""
        self.catalog, self.runner, self.log, self.limits = catalog, runner, log, limits
        self.admission, self.idempotency = tuple(admission), idempotency
        self.slots, self.rate_limits = slots or Slots(limits.waiting_calls), rate_limits or RateLimits()
        self.engine, self.flagger, self.observers, self.shadow = engine, flagger, list(observers), shadow
        self.files, self.large_results = files, LargeResults(Offloader(), limits, flagger)
        self.run_times: defaultdict[tuple[str, str], RunTimes] = defaultdict(RunTimes)
        """Run times are kept for each skill and version."""
        self.under_way: dict[str, Call] = {}
        """The calls that have been admitted and have no answer yet, by id, oldest first."""
        self._overruns = Overruns()
        self._runs_without_steps: set[str] = set()

    async def call(self, request: CallRequest) -> Answer:
        """Never raises a `Refusal`. If the caller is cancelled, the call still ends and is logged."""
        return await asyncio.shield(self.call_in_place(request))

    async def call_in_place(self, request: CallRequest) -> Answer:
        """`call`, without a task of its own, for a caller that is cancelled only as the console stops."""
        try:
            call = await begin_call(request, self.catalog, self.limits, self.rate_limits)
            await self._admit(call)
            keyed = self.idempotency if request.idempotency_key else None
            if not self.log.writable:
                if keyed and (answer := await keyed.first_answer(call)):
                    return answer
                raise Unavailable(
                    Message("The call log cannot be written, so the call did not run."),
                    hint=Message("Try again shortly."),
                )
            if keyed:
                return await keyed.once(call, self._answer)
        except Deferred as deferred:
            return deferred.answer
        except Refusal as refusal:
            return Answer.turned_away(request.skill, refusal)
        return await self._answer(call)

    async def close(self) -> None:
        """Waits for what answered calls have still to store."""
        await self._overruns.close()
        await self.large_results.offloader.close()
        if self.idempotency:
            await self.idempotency.close()

    async def _answer(self, call: Call) -> Answer:
        """Whatever goes wrong from here on, the call is logged."""
        judgement: Judgement | None
        self.under_way[call.record.id] = call
        try:
            judgement = await self._judgement(call)
            if type(judgement) is Waiting:  # it is stored, and is logged when it ends
                return Answer(judgement.status, judgement.data, ran=True)
            answer = call.finish(judgement, self.flagger)
            if judgement.fall_back and call.version.spec.fallback:
                answer = await self._fall_back(call) or answer
            if time.monotonic() - call.started > _LONG_ENOUGH_TO_LEAVE and answer.ran:
                call.record.caller_left = await _caller_left(call.request)
        except Exception as error:
            _report(error, call)
            judgement, answer = None, _bare_fault(call)
        except asyncio.CancelledError:
            if call.record.latency_ms is None:
                call.finish(_stopped(call), None)
            if not call.request.claimed:
                await self._logged(call)
            raise
        finally:
            self.under_way.pop(call.record.id, None)
        if not call.request.claimed and not await self._logged(call):
            answer.envelope["logged"] = False
        for observer in self.observers:
            try:
                observer(call.record)
            except Exception as error:
                _report(error, call)
        if call.skill.canary and call.skill.canary.shadow and self.shadow and judgement:
            self.shadow(self, call, judgement)
        return answer

    async def _admit(self, call: Call) -> None:
        """A denial is answered later, since an earlier answer to the same idempotency key takes precedence."""
        try:
            for step in self.admission:
                await step.admit(call)
        except Deferred:
            raise
        except Exception as error:
            call.start_clock()
            call.denial = _judge_error(error, call, call.started)
        else:
            call.start_clock()

    async def _judgement(self, call: Call) -> Judgement:
        began = time.monotonic()
        try:
            return call.denial or await self._run(call)
        except Cancelled:
            return _stopped(call)
        except Exception as error:
            return _judge_error(error, call, began)

    def _logged(self, call: Call) -> Awaitable[bool]:
        return self.log.write(call.record, grace_left(call))

    async def _run(self, call: Call) -> Judgement:
        request, spec = call.request, call.version.spec
        self._runs_without_steps.discard(request.parent_id)
        # The outermost run holds the only slot that is held while waiting for another, so nesting cannot deadlock.
        if spec.capabilities.has_steps and request.within:
            return await self._run_workflow(call)
        window = StartWindow(call, self.run_times[call.skill.name, "draft" if request.draft else call.version.number])
        try:
            with call.cancellation:
                slot = await self.slots.take(_slot_request(call, window))
        except Busy:
            if window.abandoned:
                raise Disconnected from None
            raise
        try:
            if request.claimed:  # nobody is kept waiting, so the time in the queue is not taken from the skill
                call.start_clock()
            window.require_open()
            if spec.capabilities.has_steps:  # cancelling stops its steps, and its run then ends in order
                judgement = await self._run_outermost(call)
            else:
                with call.cancellation:
                    judgement = await run_attempts(self.runner, call, window, self.files, self.large_results)
            # Before the slot is released, since it decides whether the next in the queue can still finish.
            if judgement.outcome is Outcome.OK and call.record.attempts:
                window.run_times.note(call.record.attempts[-1]["run_ms"] / 1000)
            return judgement
        finally:
            slot.release()

    async def _run_outermost(self, call: Call) -> Judgement:
        """A run that the database holds up is answered for when the grace ends. It then stores its state alone."""
        run_id = call.request.resumes or call.record.id
        # It works on a copy, since the record must not change once it has been masked for the log.
        copy = dataclasses.replace(call, record=dataclasses.replace(call.record, attempts=[]))
        self._runs_without_steps.add(run_id)
        try:
            run = await self._overruns.wait(self._run_workflow(copy), grace_left(call))
        finally:
            call.ran = run_id not in self._runs_without_steps
            self._runs_without_steps.discard(run_id)
        if not run.done():
            return unfinished_run(call.version.spec, run_id, ran=call.ran)
        judgement = run.result()
        call.record, call.ran, call.extra = copy.record, copy.ran, copy.extra
        call.started, call.deadline = copy.started, copy.deadline  # a run that has waited counts its earlier time
        return judgement

    async def _run_workflow(self, call: Call) -> Judgement:
        """Once: its steps are retried, and a whole workflow never is."""
        if self.engine is None:
            raise Conflict(
                Message("{skill} is a workflow, and none can run here.", skill=call.skill.name), code="NOT_CALLABLE"
            )
        try:
            judgement = await self.engine(self, call)
        except Exception as error:
            call.ran = not isinstance(error, Refusal)
            raise
        if call.cancellation.took_effect and type(judgement) is not Waiting:
            judgement = stopped_run(call.cancellation.by, judgement, ran=call.ran, safe=repeatable(call.version.spec))
            call.record.attempts.clear()
        return judgement

    async def _fall_back(self, call: Call) -> Answer | None:
        """The fallback's answer, if it ran. Otherwise the first failure says more than the fallback's refusal."""
        fallback, chain = call.version.spec.fallback, (*call.request.stands_in_for, call.skill.name)
        if fallback in chain or call.seconds_left < SHORTEST_ATTEMPT:
            return None
        request = dataclasses.replace(
            call.request,
            skill=fallback,
            version="",
            draft=None,
            chosen=None,
            resumes="",
            idempotency_key="",
            detached=False,
            claimed=None,
            cancellation=call.cancellation,
            progress=call.note_progress,
            call_id="",
            step="",
            parent_id=call.record.id,
            stands_in_for=chain,
            deadline=call.deadline,
            hidden=call.hidden_values(),
            log_payloads=call.logs_payloads,
            connection=None if call.ran else call.request.connection,
        )
        answer = await self.call_in_place(request)
        call.record.fallback_id = answer.record.id if answer.record else ""
        if answer.status != 200:
            return None
        answer.envelope["fallback_for"] = call.skill.name
        answer.ran = answer.ran or call.ran
        if call.request.claimed:  # the fallback is in the log, and this call is not yet
            answer.record = call.record
        return answer


def _slot_request(call: Call, window: StartWindow) -> SlotRequest:
    """The stable version's cap holds for all of a skill's calls. Another version's cap can only hold it to fewer."""
    name, version, capping = call.skill.name, call.version, call.skill.stable or call.version
    # A load gate on a waiting version must not make live calls queue.
    if call.request.source is Source.TEST:
        name, capping = f"{name} (shadow)" if call.request.shadow else f"{name} (under test)", version
    return SlotRequest(
        call_id=call.record.id,
        name=name,
        limit=capping.spec.max_concurrency,
        version=version.code.digest,
        version_limit=version.spec.max_concurrency,
        start_by=window.leave_queue_by,
        connection=window.connection,
    )


async def _caller_left(request: CallRequest) -> bool:
    """A step answers its workflow, and a gate goes on without whoever started it."""
    if request.connection is None or request.within or request.source is Source.TEST:
        return False
    return await request.connection.has_left()


def _stopped(call: Call) -> Judgement:
    return stopped(call.cancellation.by, ran=call.ran, safe=repeatable(call.version.spec))


def _judge_error(error: Exception, call: Call, began: float) -> Judgement:
    if isinstance(error, Refusal):
        call.retry_after = error.retry_after if isinstance(error, Busy) else None
        return refused(error)
    _report(error, call)
    judgement = console_fault(call.version.spec, ran=call.ran)
    ending = Ending.CRASHED if call.ran else Ending.NOT_STARTED
    call.note_attempt(Reply(ending, detail="".join(traceback.format_exception(error))), judgement, began)
    return judgement


def _report(error: Exception, call: Call) -> None:
    """The error's own words may hold a secret, so only the call's record has them, masked."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("The console failed on call %s with %s:\n%s", call.record.id, type(error).__name__, frames)


def _bare_fault(call: Call) -> Answer:
    """Ends a call whose reply could not be made. Masking may be what failed, so its record keeps no payload."""
    record, error = call.record, console_fault(call.version.spec, ran=call.ran).error
    record.error = None
    drop_payloads(record)
    record.outcome, record.error = Outcome.FAULT, error
    record.latency_ms = latency_ms = round((time.monotonic() - call.started) * 1000, 3)
    envelope = envelope_of(None, error, record.skill, record.version, record.outcome, record.id, latency_ms)
    return Answer(200, envelope, record=record, ran=call.ran)
