"""Judges an attempt's reply: whose fault it is, and whether running it again is safe."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from skillapp.calllog.record import CANCELLED, Outcome
from skillapp.catalog.snapshot import ServedVersion
from skillapp.config.message import Message, joined
from skillapp.errors import Refusal, Unavailable
from skillapp.execution.attempt import Ending, Reply
from skillapp.spec.model import DeclaredError, Effects, SkillSpec

EFFECT_UNKNOWN = Message("Its effect is unknown: the write may have happened. Check before you call it again.")
DO_NOT_REPEAT = Message("Do not repeat this call now. Tell the user that it failed.")
_CODES = {
    Ending.CRASHED: "SKILL_INTERNAL_ERROR",
    Ending.UNREACHABLE: "SKILL_INTERNAL_ERROR",
    Ending.TIMED_OUT: "SKILL_TIMEOUT",
    Ending.INVALID_RESULT: "INVALID_RESULT",
    Ending.TOO_LARGE: "RESULT_TOO_LARGE",
}


@dataclass(slots=True)
class Judgement:
    outcome: Outcome
    data: Any = None
    error: dict[str, Any] | None = None
    status: int = 200
    retry: bool = False
    """Another attempt is safe, and may go better."""
    fall_back: bool = False
    """Handing the call to another skill is safe."""
    interrupted: bool = False
    """A server or a worker node stopped while the skill ran."""
    unknown_effects: Sequence[str] = ()
    """A workflow's steps whose write may or may not have happened."""
    files: Sequence[dict[str, Any]] = ()
    """The description of each file that the result holds."""
    logged_error: dict[str, Any] | None = None
    """It stands for `error` in the log of a workflow, whose team may not read another team's words."""


class Waiting(Judgement):
    """A workflow's run waits for a step, so its call has not ended. `data` is the envelope that its caller gets."""

    @classmethod
    def of(cls, status: int = 202, envelope: dict[str, Any] | None = None) -> "Waiting":
        return cls(Outcome.REFUSED, envelope, status=status)


def judge(reply: Reply, version: ServedVersion, fault_codes: Collection[str]) -> Judgement:
    spec = version.spec
    if reply.ending is Ending.ANSWERED:
        problems = version.result_check.check(reply.data)
        return broke_returns(spec, problems) if problems else Judgement(Outcome.OK, reply.data)
    if reply.fields is not None:
        return refused(invalid_arguments(spec.name, reply.fields))
    if reply.ending is Ending.FAILED:
        return _own_error(reply, spec, fault_codes)
    if reply.ending is Ending.NOT_STARTED:
        error = _error("UNAVAILABLE", reply.message, True, reply.hint or Message("It did not run. Try again shortly."))
        return Judgement(Outcome.REFUSED, error=error, status=503, retry=True, fall_back=True)
    safe = reply.ending is Ending.UNREACHABLE or repeatable(spec)
    # The same arguments would give the same oversized or malformed result.
    passing = safe and reply.ending not in (Ending.INVALID_RESULT, Ending.TOO_LARGE)
    hint = f"{reply.hint} {DO_NOT_REPEAT if safe else EFFECT_UNKNOWN}".strip()
    error = _error(_CODES[reply.ending], reply.message or Message("{skill} failed.", skill=spec.name), passing, hint)
    outcome = Outcome.TIMEOUT if reply.ending is Ending.TIMED_OUT else Outcome.FAULT
    return Judgement(outcome, error=error, retry=passing, fall_back=safe, interrupted=reply.interrupted)


def refused(refusal: Refusal) -> Judgement:
    outcome = Outcome.INVALID if refusal.code == "INVALID_ARGUMENTS" else Outcome.REFUSED
    return Judgement(outcome, error=refusal.as_error(), status=refusal.status)


def console_fault(spec: SkillSpec, *, ran: bool) -> Judgement:
    """The console's own code raised an error that it did not expect."""
    safe = repeatable(spec) or not ran
    message = Message("The console failed while it was calling {skill}. Its log has the details.", skill=spec.name)
    error = _error("SKILL_INTERNAL_ERROR", message, False, DO_NOT_REPEAT if safe else EFFECT_UNKNOWN)
    return Judgement(Outcome.FAULT, error=error, fall_back=safe)


def stopped(by: str, *, ran: bool, safe: bool) -> Judgement:
    """The call was cancelled `by` someone, or else the console stopped. It is `safe` if it cannot have written."""
    hint = Message("It did not run.") if not ran else DO_NOT_REPEAT if safe else EFFECT_UNKNOWN
    if by:
        error = _error(CANCELLED, Message("The call was cancelled by {by}.", by=by), False, hint)
        return Judgement(Outcome.REFUSED, error=error, status=200 if ran else 409)
    if not ran:
        return refused(
            Unavailable(Message("The console is shutting down."), hint=Message("It did not run. Try again shortly."))
        )
    error = _error("SKILL_INTERNAL_ERROR", Message("The console stopped while the call ran."), safe, hint)
    return Judgement(Outcome.FAULT, error=error, interrupted=True)


def stopped_run(by: str, run: Judgement, *, ran: bool, safe: bool) -> Judgement:
    """A workflow that was stopped still says how far its run got."""
    judgement = stopped(by, ran=ran, safe=safe)
    kept = {name: value for name, value in (run.error or {}).items() if name in ("step", "completed", "run_id")}
    judgement.error, judgement.unknown_effects = (judgement.error or {}) | kept, run.unknown_effects
    return judgement


def unfinished_run(spec: SkillSpec, run_id: str, *, ran: bool) -> Judgement:
    """A workflow's run was still waiting for the database when the call had to be answered."""
    if not ran:
        return refused(
            Unavailable(
                Message("The run could not be stored in time."), hint=Message("It did not run. Try again shortly.")
            )
        )
    message = Message("The run's time was up while it waited for the database.")
    error = _error("SKILL_TIMEOUT", message, repeatable(spec), DO_NOT_REPEAT if repeatable(spec) else EFFECT_UNKNOWN)
    return Judgement(Outcome.TIMEOUT, error=error | {"run_id": run_id})


def invalid_arguments(skill: str, problems: list[dict[str, Any]]) -> Refusal:
    return Refusal(
        joined(Message("The arguments do not fit {skill}.", skill=skill), _listed(problems)),
        code="INVALID_ARGUMENTS",
        hint=Message("It did not run. Correct every field that is listed, and call it again."),
        fields=problems,
    )


def repeatable(spec: SkillSpec) -> bool:
    return spec.effects is not Effects.WRITE


def _own_error(reply: Reply, spec: SkillSpec, fault_codes: Collection[str]) -> Judgement:
    code = reply.code or "SKILL_ERROR"
    declared = next((error for error in spec.exceptions if error.code == code), DeclaredError(code=code))
    message, hint = reply.message or declared.message or code, reply.hint or declared.hint
    if not reply.retryable and code not in fault_codes:
        return Judgement(Outcome.DECLINED, error=_error(code, message, False, hint))
    safe = repeatable(spec) or (reply.retryable and "retries" in spec.declared)
    error = _error(code, message, reply.retryable, f"{hint} {DO_NOT_REPEAT}".strip())
    retry = safe and reply.retryable
    return Judgement(Outcome.FAULT, error=error, retry=retry, fall_back=safe)


def broke_returns(spec: SkillSpec, problems: list[dict[str, Any]]) -> Judgement:
    message = joined(Message("The result of {skill} does not fit its `returns`.", skill=spec.name), _listed(problems))
    error = _error("INVALID_RESULT", message, False, DO_NOT_REPEAT if repeatable(spec) else EFFECT_UNKNOWN)
    return Judgement(Outcome.FAULT, error=error | {"fields": problems}, fall_back=repeatable(spec))


def _listed(problems: list[dict[str, Any]]) -> str:
    return joined(*(problem["message"] for problem in problems))


def _error(code: str, message: str, retryable: bool, hint: str) -> dict[str, Any]:
    return {"code": code, "message": message, "retryable": retryable, "hint": hint, "fields": []}
