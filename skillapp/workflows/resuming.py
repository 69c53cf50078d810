"""Resumes a run that failed or was interrupted."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from django.db.models import F, Q, QuerySet
from pydantic import BaseModel, ConfigDict, Field, model_validator

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import allowed, authorize
from skillapp.access.encryption import decrypt, encrypt
from skillapp.calllog.record import TRIAL_SOURCES, Source, new_call_id
from skillapp.calls.payloads import require_within_limits
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Answer, Caller, CallRequest, envelope_of
from skillapp.calls.waiting import store
from skillapp.catalog.scope import StepScope
from skillapp.catalog.snapshot import ServedVersion
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, Forbidden, Refusal
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread
from skillapp.models.workflows import Run
from skillapp.releases.split import Reason
from skillapp.workflows.failures import barred_step
from skillapp.workflows.given_results import require_usable
from skillapp.workflows.queries import get_run
from skillapp.workflows.state import FINISHED, Status, Task, step_of, unknown_effects
from skillapp.workflows.storage import StoredRuns, note_resumption, start_of, store_task, tasks_of, unfinished_runs

_LOOK_AGAIN_SECONDS = 0.1


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["retry", "done"] = Field(description="`retry`: the write did not happen. `done`: it did.")
    result: Any = Field(None, description="With `done`: what the step would have returned.")

    @model_validator(mode="before")
    @classmethod
    def _action_alone(cls, given: Any) -> Any:
        return {"action": given} if isinstance(given, str) else given


@dataclass(frozen=True)
class ResumeOptions:
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    latest_versions: bool = False
    reason: str = ""
    seen: int | None = None
    """The run's `claims` when the person looked at it. If it has been resumed since, this resume is refused."""


async def resume_run(
    run_id: str, options: ResumeOptions, pipeline: Pipeline, runs: StoredRuns, *, actor: Actor
) -> Answer:
    """Raises a `Refusal` when nothing was resumed. A run that has succeeded gives its answer again."""
    run = await in_thread(get_run, run_id, actor=actor)
    require_may_resume(run, actor, deciding=bool(options.decisions))
    skill = pipeline.catalog.snapshot.find(run.workflow, actor)
    run = await _once_stopped(run, actor)
    if run.status == Run.Status.SUCCEEDED:
        return await in_thread(_answer_again, run)
    if run.status == Run.Status.WAITING:
        hint = Message("It goes on by itself once a person has decided.")
        raise Conflict(Message("The run waits for an approval."), code="RUN_IN_PROGRESS", hint=hint)
    for decision in options.decisions.values():
        require_within_limits(decision.result, Message("The values of a decision's result"), pipeline.limits)
    start, version = start_of(run), await pipeline.catalog.version(skill, run.version)
    if allowed(actor, Right.VIEW, run.workflow):
        done = [name for name, decision in options.decisions.items() if decision.action == "done"]
        await in_thread(require_steps_left, run, StepScope(pipeline.catalog.snapshot, actor), version, done)
    request = CallRequest(
        run.workflow,
        start.arguments,
        actor,
        Caller.model_validate(start.caller),
        Source(run.source) if run.source in TRIAL_SOURCES else Source.API,
        chosen=(version, Reason.PINNED),
        resumes=run.id,
        call_id=new_call_id(),
    )
    await in_thread(_claim, run, options, runs.holder, actor)
    runs.leases.hold(run.id)
    try:
        answer = await pipeline.call_in_place(request)
    finally:
        runs.leases.let_go(run.id)
        await in_thread(_release_claim, run, request)
    answer.envelope["run_id"] = run.id
    return answer


def require_may_resume(run: Run, actor: Actor, *, deciding: bool = False) -> None:
    authorize(actor, Right.CALL if run.actor_id == actor.id else Right.OPERATE, run.workflow)
    if deciding and not allowed(actor, Right.VIEW, run.workflow):
        hint = Message("An operator decides on the run's page.")
        raise Forbidden(Message("An agent key cannot decide whether a write happened."), hint=hint)
    if run.outer_id:
        message = Message("This run is a step of the run {outer_id}.", outer_id=run.outer_id)
        raise Conflict(message, code="NOT_RESUMABLE", hint=Message("Resume that one, and this one goes on with it."))
    if run.draft:
        raise Conflict(
            Message("This was a trial of a draft."), code="NOT_RESUMABLE", hint=Message("Run the draft again.")
        )


def require_steps_left(run: Run, scope: StepScope, version: ServedVersion, done: Iterable[str]) -> None:
    """A team may resume a run whose steps in other teams' skills are over, though it may not call those."""
    if not (barred := list(scope.barred_steps(scope.snapshot.skills[run.workflow], version))):
        return
    over = set(done)
    over.update(path + key for path, _, tasks in unfinished_runs(run) for key in tasks if tasks[key].status in FINISHED)
    for step in barred:
        if not any(f"{step.name}/".startswith(f"{name}/") for name in over):
            raise barred_step(step.name, run.workflow, scope.actor)


def _answer_again(run: Run) -> Answer:
    envelope = envelope_of(decrypt(run.sealed_answer)["data"], None, run.workflow, run.version, "ok", run.id, 0)
    if unknown := unknown_effects(tasks_of(run)):
        envelope["unknown_effects"] = unknown
    return Answer(200, envelope | {"run_id": run.id}, replayed=True)


async def _once_stopped(run: Run, actor: Actor) -> Run:
    """Waits until the run's lease is renewed or expires, because a run still looks alive just after a crash."""
    seen = run
    while run.state == Run.Status.RUNNING and run.held_until == seen.held_until:
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        run = await in_thread(get_run, run.id, actor=actor)
    if seen.status == Run.Status.RUNNING and run.state in (Run.Status.RUNNING, Run.Status.FAILED):
        raise _in_progress()
    return run


def _in_progress() -> Conflict:
    message = Message("The run is under way, or was resumed a moment ago.")
    return Conflict(
        message, code="RUN_IN_PROGRESS", hint=Message("Nothing was started twice. Read the run to see how it ends.")
    )


def _claim(run: Run, options: ResumeOptions, holder: str, actor: Actor) -> None:
    with audited_change(actor, "run.resume", run.workflow, options.reason) as change:
        # With `held_until`, a holder that has woken since we looked keeps its run.
        claims = run.claims if options.seen is None else options.seen
        unmoved = Run.objects.filter(pk=run.id, claims=claims, held_until=run.held_until, status=run.status)
        # The run of a stored call goes on by itself after a restart.
        calls = Q(pk=run.id) | Q(pk__in=run.resumptions.values("pk"))
        if _unfinished_calls().filter(calls).exists() or not unmoved.update(
            claims=F("claims") + 1, status=Run.Status.RUNNING, holder=holder, **Run.renewal()
        ):
            raise _in_progress()
        unfinished = list(unfinished_runs(run))
        _decide(unfinished, options.decisions, actor)
        if options.latest_versions:
            for _, inner, tasks in unfinished:
                _forget_versions(inner, tasks)
        decisions = {name: decision.action for name, decision in options.decisions.items()}
        change.after = {"run": run.id, "decisions": decisions, "latest_versions": options.latest_versions}


def _release_claim(run: Run, request: CallRequest) -> None:
    """Sets the run's status if the engine did not take it over: the call was refused, or needs approval itself."""
    with store.turn():
        waits = _unfinished_calls().filter(pk=request.call_id).exists()
        untaken = Run.objects.filter(pk=run.id, claims=run.claims + 1)
        if untaken.update(status=Run.Status.WAITING if waits else run.state) and waits:
            note_resumption(request.call_id, run.id, request.actor.name)


def _unfinished_calls() -> QuerySet[StoredCall]:
    return StoredCall.objects.filter(has_steps=True).exclude(state=StoredCall.State.DONE)


def _forget_versions(run: Run, tasks: dict[str, Task]) -> None:
    """An inner run that has begun stays on its version: its stored steps belong to that definition."""
    start = start_of(run)
    begun = {step_of(task.key) for task in tasks.values() if task.inner_run and task.status not in FINISHED}
    start.versions = {step: number for step, number in start.versions.items() if step in begun}
    Run.objects.filter(pk=run.id).update(sealed_start=encrypt(vars(start)))


def _decide(unfinished: list[tuple[str, Run, dict[str, Task]]], given: Mapping[str, Decision], actor: Actor) -> None:
    waiting = {
        path + task.key: (run, task)
        for path, run, tasks in unfinished
        for task in tasks.values()
        if task.undecided or (task.given_by_hand and path + task.key in given)
    }
    if unknown := [name for name in given if name not in waiting]:
        hint = (
            Message("These wait for one: {waiting}.", waiting=comma_list(waiting))
            if waiting
            else Message("Resume without `decisions`.")
        )
        raise Refusal(Message("Step {name!r} does not wait for a decision.", name=unknown[0][:200]), hint=hint)
    if missing := [name for name in waiting if name not in given]:
        raise Conflict(
            Message(
                "The effect of step {missing} is unknown: its write may or may not have happened.",
                missing=comma_list(missing),
            ),
            code="DECISION_NEEDED",
            hint=Message(
                'A person must check, then resume with {{"decisions": {{"{missing}": "retry"}}}}, or "done".',
                missing=missing[0],
            ),
            fields=[{"field": f"decisions.{name}", "message": Message("Did this write happen?")} for name in missing],
        )
    for name, (run, task) in waiting.items():
        decision = given[name]
        if task.given_by_hand and decision.action != "done":
            raise Refusal(
                Message("Step {name} was decided as done, and never runs again.", name=name),
                hint=Message("Only its result can change."),
            )
        task.status, task.decision = Status.FAILED, {"action": decision.action, "by": actor.name}
        task.unknown_effects = []
        if decision.action == "done":
            try:
                require_usable(name, decision.result, run, task)
            except Refusal as refusal:
                refusal.fields = [{"field": f"decisions.{name}.result", "message": refusal.text}]
                raise
            task.status, task.result, task.error = Status.SUCCEEDED, decision.result, None
        store_task(run.id, task)
