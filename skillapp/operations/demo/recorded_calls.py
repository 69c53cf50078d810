"""Each distinct call of the history runs once, for real. Its times, ids and callers are then made up."""

import json
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from skillapp.calllog.record import CallRecord, Outcome, new_call_id
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Caller, CallRequest
from skillapp.operations.demo.conversations import Ask
from skillapp.operations.demo.revisions import LOGISTICS_THAT_IS_SLOW
from skillapp.operations.demo.story import OPERATOR
from skillapp.runtime.runtime import Runtime

_USUAL_MS, _SLOW_MS, _OVERHEAD_MS, _RETRY_DELAY_MS = 1.2, 420, 0.4, 500
_RETRIED_SHARE = 0.03
_CARRIER_BUSY = {"outcome": Outcome.FAULT, "code": "CARRIER_BUSY", "message": "The carrier asked to try again."}


class CallRecorder:
    """Runs each distinct call once. It is its own pipeline's log, so that these runs stay out of the console's."""

    writable = True

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pipeline = Pipeline(runtime.catalog, runtime.runners, self, runtime.limits, flagger=runtime.flagger)
        self._logged: list[CallRecord] = []
        self._known: dict[str, list[CallRecord]] = {}

    async def write(self, record: CallRecord, seconds: float | None = None) -> bool:
        self._logged.append(record)
        return True

    def records(self, ask: Ask, version: str, user_id: str) -> list[CallRecord]:
        """Returns the record of the call, and then that of its fallback if it had one."""
        customer = user_id if user_id.startswith("customer") else ""  # only the shop's answers depend on who asks
        key = json.dumps([ask.skill, version, ask.arguments, customer])
        if key not in self._known:
            self._logged = []
            request = CallRequest(ask.skill, ask.arguments, OPERATOR, Caller(user_id=customer), version=version)
            self._runtime.wait(self._pipeline.call(request))
            self._known[key] = self._logged[::-1]
        return self._known[key]


def backdated_copies(recorded: list[CallRecord], at: float, rng: Random, **facts: Any) -> list[CallRecord]:
    """Returns copies of a call and its fallback that began `at`, and have these `facts`."""
    call = _retimed(recorded[0], at, rng, facts)
    if len(recorded) == 1:
        return [call]
    fallback = _retimed(recorded[1], at + (call.latency_ms or 0) / 1000, rng, facts | {"parent_id": call.id})
    call.fallback_id = fallback.id
    return [call, fallback]


def _retimed(record: CallRecord, at: float, rng: Random, facts: dict[str, Any]) -> CallRecord:
    attempts = list(_attempts(record, rng))
    ended_ms = attempts[-1]["start_ms"] + attempts[-1]["run_ms"] if attempts else 0
    latency_ms = round(ended_ms + _OVERHEAD_MS * rng.uniform(0.5, 1.5), 3)
    return replace(record, id=new_call_id(at), at=at, attempts=attempts, latency_ms=latency_ms, **facts)


def _attempts(record: CallRecord, rng: Random) -> Iterator[dict[str, Any]]:
    slow = (record.skill, record.version) == (LOGISTICS_THAT_IS_SLOW.skill, LOGISTICS_THAT_IS_SLOW.number)
    attempts = record.attempts
    if slow and record.outcome == Outcome.OK and rng.random() < _RETRIED_SHARE:
        attempts = [attempts[0] | _CARRIER_BUSY, *attempts]
    start_ms = 0.1
    for attempt in attempts:
        run_ms = round((_SLOW_MS if slow else _USUAL_MS) * rng.lognormvariate(0, 0.35), 3)
        yield attempt | {"start_ms": round(start_ms, 3), "run_ms": run_ms}
        start_ms += run_ms + _RETRY_DELAY_MS
