"""The attempts of a call that holds its slot: the first, and the retries that are safe and have time."""

import asyncio
import json
import time

from skillapp.calllog.record import Outcome
from skillapp.calls.asgi import Disconnected
from skillapp.calls.call import Call
from skillapp.calls.files.keeping import FileStore, judge_with_files
from skillapp.calls.large_results import LargeResults
from skillapp.calls.outcomes import Judgement, judge, repeatable, stopped
from skillapp.calls.start_window import StartWindow
from skillapp.errors import Refusal
from skillapp.execution.attempt import Encoded, Ending, Job, Reply, Runner
from skillapp.execution.offload import Offloader

SHORTEST_ATTEMPT = 0.05  # with less time than this, a retry or a fallback could only time out


async def run_attempts(
    runner: Runner, call: Call, window: StartWindow, files: FileStore | None, large: LargeResults
) -> Judgement:
    judgement, canary = None, call.skill.canary
    # A release in shadow compares the result with its candidate's.
    offloader = large.offloader if call.request.encoded and not (canary and canary.shadow) else None
    while True:
        began = time.monotonic()
        try:
            reply = await runner.run(_job(call, window, files, offloader))
            if reply.files and files:
                latest = await judge_with_files(reply, call, files)
            elif type(reply.data) is Encoded:
                latest = await large.judge(reply, call)
            else:
                latest = judge(reply, call.version, call.skill.fault_codes)
        except Exception as error:
            # Nothing says how far the runner got, so the skill may have run.
            call.ran = call.ran or not isinstance(error, Refusal)
            raise
        except asyncio.CancelledError:
            _note_stopped(call, began)
            raise
        call.note_attempt(reply, latest, began)
        # A retry that cannot start must not hide that an earlier attempt ran.
        if judgement is None or latest.outcome is not Outcome.REFUSED:
            judgement = latest
        if window.abandoned and reply.ending is Ending.NOT_STARTED:
            raise Disconnected
        if not latest.retry or (delay := _pause_before_retry(call, reply, window.needed())) is None:
            return judgement
        if window.connection:
            window.connection.watch()
        await asyncio.sleep(delay)
        if window.abandoned or call.seconds_left <= window.needed():
            return judgement


def _note_stopped(call: Call, began: float) -> None:
    """Nothing says how far the attempt got, so the skill may have run."""
    judgement = stopped(call.cancellation.by, ran=True, safe=repeatable(call.version.spec))
    call.note_attempt(Reply(Ending.CRASHED, run_ms=(time.monotonic() - began) * 1000), judgement, began)


def _job(call: Call, window: StartWindow, files: FileStore | None, offloader: Offloader | None) -> Job:
    spec = call.version.spec
    now = time.monotonic()
    timeout = min(call.deadline - now, spec.attempt_timeout or spec.timeout)
    return Job(
        code=call.version.code,
        arguments=call.values,
        timeout=timeout,
        call_id=call.record.id,
        environment={**call.skill.variables, **call.secrets},
        repeatable=repeatable(spec),
        allowed_hosts=call.snapshot.policy.allowed_hosts,
        proxy=call.snapshot.policy.outgoing_proxy(call.snapshot.secrets),
        caller=call.header_values(),
        end_user=_end_user(call),
        hide=call.credentials.append,
        allow_builds=call.snapshot.policy.allow_builds,
        trace_context=call.trace_context,
        file_store=files,
        offloader=offloader,
        shadow=call.request.shadow,
        progress=call.note_progress,
        start_by=lambda: window.start_by(now + timeout),
    )


def _end_user(call: Call) -> str:
    caller = call.request.caller
    if not (caller.user_id or caller.session_id):
        return ""
    return json.dumps([call.request.actor.name, caller.user_id, "" if caller.user_id else caller.session_id])


def _pause_before_retry(call: Call, reply: Reply, needed: float) -> float | None:
    """Returns None when the retries are spent, or the time left has no room for another."""
    spec = call.version.spec
    if len(call.record.attempts) > spec.retries:
        return None
    delay = max(spec.retry_delay, reply.retry_after or 0)
    # What hung once may hang again, and must then leave the fallback some time.
    reserved = (spec.attempt_timeout or 0) if spec.fallback and reply.ending is Ending.TIMED_OUT else 0
    return delay if call.seconds_left >= delay + reserved + max(needed, SHORTEST_ATTEMPT) else None
