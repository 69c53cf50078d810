"""Builds the error that the caller gets when a step stops a run."""

from typing import Any

from skillapp.access.actor import Actor
from skillapp.calllog.masking import MASK
from skillapp.calllog.record import CANCELLED, FAULTY, RAN, Outcome, Source
from skillapp.calls.call import Call
from skillapp.calls.outcomes import DO_NOT_REPEAT, Judgement, repeatable
from skillapp.config.message import Message
from skillapp.errors import Forbidden
from skillapp.spec.workflow.plan import Plan
from skillapp.workflows.state import FINISHED, HeldRun, Status, Task

STEP_FAILED = "STEP_FAILED"
SHORTEST_STEP = 0.005
"""With less time than this, a step could only time out, and be blamed for it."""
_NOT_APPROVED = ("APPROVAL_DENIED", "APPROVAL_EXPIRED", CANCELLED)


def barred_step(step: str, workflow: str, actor: Actor) -> Forbidden:
    if actor.teams:
        return Forbidden(
            Message(
                'Step "{step}" of {workflow} uses a skill that {name} may not call.',
                step=step,
                workflow=workflow,
                name=actor.name,
            ),
            hint=Message("Nothing ran. Have an operator who may call that skill grant it to the workflow."),
        )
    message = Message(
        'Step "{step}" of {workflow} uses a skill outside the scope of the key {key}.',
        step=step,
        workflow=workflow,
        key=actor.name,
    )
    return Forbidden(
        message, hint=Message("Nothing ran. Widen the key, or have an operator grant the workflow its steps.")
    )


def fail_task(task: Task, code: str, message: str, outcome: Outcome = Outcome.FAULT) -> None:
    """Marks a task as failed for a cause in the workflow itself, and not in a call."""
    task.status, task.outcome = Status.FAILED, outcome
    task.error = {"code": code, "message": message, "retryable": False, "hint": "", "fields": []}


def failed_run(call: Call, run: HeldRun, plan: Plan, task: Task) -> Judgement:
    """A step that answered or broke gives the run its outcome and code. One that never ran is the workflow's fault."""
    cause: dict[str, Any] = task.error or {}
    outcome, code = (Outcome(task.outcome), cause["code"]) if task.outcome in RAN else (Outcome.FAULT, STEP_FAILED)
    reason = cause.get("cause") or cause["code"]
    if task.outcome == Outcome.REFUSED and reason in (*_NOT_APPROVED, "APPROVAL_REQUIRED"):
        # It is no fault of the workflow's, and its fallback would be a way round the approval.
        outcome, code = Outcome.REFUSED, reason if reason in _NOT_APPROVED else STEP_FAILED
    elif task.outcome != Outcome.DECLINED and call.seconds_left < SHORTEST_STEP:
        outcome, code = Outcome.TIMEOUT, "SKILL_TIMEOUT"
    elif outcome is Outcome.DECLINED and code in call.skill.fault_codes:
        outcome = Outcome.FAULT
    completed = [step.id for step in plan.steps if run.tasks[step.id].status == Status.SUCCEEDED]
    subject = Message('Step "{step}" failed.', step=task.key) if task.key else Message("The workflow's output failed.")
    # This message is logged with the workflow, so it must not repeat what the step's own skill keeps out of the log.
    said = cause["message"] if task.shows_payloads or not call.logs_payloads else f"{cause['code']}: {MASK}"
    safe = repeatable(call.version.spec)
    error = {
        "code": code,
        "message": f"{subject} {said}",
        "retryable": safe and cause["retryable"],
        "hint": _hint(call, run, task, safe),
        "fields": [],
        "step": task.key,
        "cause": reason,
        "completed": completed,
        "run_id": run.id,
    }
    if "body" in cause and (task.shows_payloads or not call.logs_payloads):
        error["body"] = cause["body"]
    logged = None
    if task.answered_by_another_team:
        logged = {key: error[key] for key in error if key != "body"} | {
            "message": f"{subject} {code}: {MASK}",
            "hint": "",
        }
    asked = any(one.calls and one.calls[-1].get("waited") and one.status not in FINISHED for one in run.tasks.values())
    return Judgement(outcome, error=error, fall_back=safe and outcome in FAULTY and not asked, logged_error=logged)


def _hint(call: Call, run: HeldRun, task: Task, safe: bool) -> str:
    cause = task.error or {}
    own = cause["hint"] if task.outcome == Outcome.DECLINED or cause["code"] == "FORBIDDEN" else DO_NOT_REPEAT
    if (cause.get("cause") or cause["code"]) in _NOT_APPROVED and not task.unknown_effects:
        return Message(
            "The workflow stopped at that step. Tell the user. Do not repeat it, or try another way to do the same."
        )
    if safe or call.request.within or call.request.source is Source.TEST:
        return str(own)
    if any(one.undecided or (one.unknown_effects and one.status not in FINISHED) for one in run.tasks.values()):
        return Message(
            "A write may or may not have happened. Do not call the workflow again: a person must check, and resume."
        )
    resume = Message("POST /api/v1/runs/{id}/resume goes on from there", id=run.id)
    if call.request.source is Source.PLAYGROUND:
        resume = Message("its run can be resumed from there")
    return Message(
        "{own} Calling the workflow again would repeat the steps that finished; {resume}.", own=own, resume=resume
    ).strip()
