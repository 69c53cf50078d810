"""The load gate: calls arrive at a set rate, however slowly they are answered."""

import asyncio
import math
import time
from dataclasses import dataclass

from skillapp.calllog.record import Outcome
from skillapp.calls.waiting.approval import lacked_approval
from skillapp.config.message import Message, joined
from skillapp.gates.cases.automatic import ordinary_calls
from skillapp.gates.cases.expectations import described
from skillapp.gates.cases.files import Case
from skillapp.gates.context import NEEDS_APPROVAL, WRITES, GateContext
from skillapp.gates.report import Report, Result
from skillapp.spec.model import SkillSpec

LOWEST_RATE, HIGHEST_RATE = 10, 2000
MOST_CALLS = 20_000
_ANSWERED = (Outcome.OK, Outcome.DECLINED)


@dataclass(frozen=True, slots=True)
class _Sample:
    milliseconds: float
    call_id: str
    failure: str


def default_rate(peak_rate: float) -> float:
    return min(max(2 * peak_rate, LOWEST_RATE), HIGHEST_RATE)


async def load_gate(context: GateContext) -> Report:
    if why_not := context.why_not_callable or ("" if context.may_invent else WRITES):
        return Report.skipped("load", why_not)
    if not (cases := ordinary_calls(context)):
        message = Message("There is nothing to call it with. Add a case that expects ok.")
        return Report(gate="load", results=[Result(name="load", status="failed", message=message)])
    rate = context.load.rate or default_rate(context.peak_rate)
    count = min(math.ceil(rate * context.load.seconds), MOST_CALLS)
    if not (cases := await _without_approval(context, cases)):
        return Report.skipped("load", NEEDS_APPROVAL)
    warming = await context.call(cases[0])
    if warming["outcome"] == Outcome.REFUSED:
        result = Result(
            name="load", status="failed", message=Message("It cannot be called: {answer}", answer=described(warming))
        )
        return Report(gate="load", results=[result])
    began, calls = time.monotonic(), []
    async with asyncio.TaskGroup() as group:
        for index in range(count):
            due = began + index / rate
            await asyncio.sleep(due - time.monotonic())
            calls.append(group.create_task(_timed(context, cases[index % len(cases)], due)))
    return _judged(context, [call.result() for call in calls], rate, time.monotonic() - began)


async def _without_approval(context: GateContext, cases: list[Case]) -> list[Case]:
    """Only a run shows whether a workflow reaches a step that needs approval."""
    free = [case for case in cases if not context.needs_approval(case)]
    if context.spec.capabilities.has_steps and any(other.approval for other in _in_service(context)):
        return [case for case in free if not lacked_approval(await context.call(case))]
    return free


def _in_service(context: GateContext) -> list[SkillSpec]:
    return [skill.stable.spec for skill in context.pipeline.catalog.snapshot.skills.values() if skill.stable]


async def _timed(context: GateContext, case: Case, due: float) -> _Sample:
    """A call is timed from when it was due, so that falling behind counts as being slow."""
    envelope = await context.call(case)
    failure = "" if envelope["outcome"] in _ANSWERED else described(envelope)
    return _Sample((time.monotonic() - due) * 1000, envelope["call_id"] or "", failure)


def _judged(context: GateContext, samples: list[_Sample], rate: float, seconds: float) -> Report:
    ordered = sorted(samples, key=lambda sample: sample.milliseconds)
    median, slow = (ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95))
    failed = [sample for sample in samples if sample.failure]
    fault_rate, most_ms = len(failed) / len(samples), context.load.p95_ms or context.spec.timeout * 500
    latency = Result(
        name=Message("p95 latency"),
        status="passed" if slow.milliseconds <= most_ms else "failed",
        message=Message(
            "{milliseconds:,.0f} ms at {rate:g} calls a second; the limit is {most_ms:,.0f} ms.",
            milliseconds=slow.milliseconds,
            rate=rate,
            most_ms=most_ms,
        ),
        call_id=slow.call_id,
        seconds=seconds,
    )
    first = Message("The first was {failure}", failure=failed[0].failure) if failed else ""
    share = Message(
        "{failed:,} of {calls:,} calls failed; the limit is {limit:.1%}.",
        failed=len(failed),
        calls=len(samples),
        limit=context.load.fault_rate,
    )
    faults = Result(
        name=Message("fault rate"),
        status="passed" if fault_rate <= context.load.fault_rate else "failed",
        message=joined(share, first),
        call_id=failed[0].call_id if failed else "",
    )
    figures = {
        "rate": rate,
        "peak_rate": context.peak_rate,
        "calls": len(samples),
        "p50_ms": round(median.milliseconds, 3),
        "p95_ms": round(slow.milliseconds, 3),
        "fault_rate": fault_rate,
    }
    return Report(gate="load", results=[latency, faults], figures=figures)
