"""Runs a call of a workflow for the pipeline, and returns its judgement."""

import logging
import time
import weakref
from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.calllog.masking import secret_names
from skillapp.calllog.record import Source
from skillapp.calls.call import Call
from skillapp.calls.outcomes import Judgement, Waiting
from skillapp.calls.payloads import encode_json
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Caller, Waits
from skillapp.calls.routing import version_to_call
from skillapp.catalog.scope import StepScope, with_grants
from skillapp.catalog.snapshot import ServedVersion
from skillapp.config.message import Message
from skillapp.errors import Conflict, Unavailable
from skillapp.execution.attempt import Ending, Reply
from skillapp.spec.workflow.plan import Plan, plan_of
from skillapp.workflows.execution import Execution
from skillapp.workflows.failures import barred_step
from skillapp.workflows.state import HeldRun, Runs, Start, UnstoredRuns, unknown_effects
from skillapp.workflows.steps import StepCaller

logger = logging.getLogger(__name__)


class Engine:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._plans: weakref.WeakKeyDictionary[ServedVersion, Plan] = weakref.WeakKeyDictionary()

    async def __call__(self, pipeline: Pipeline, call: Call) -> Judgement:
        """Raises a `Refusal` only before any step has run."""
        self._require_sound_nesting(call, pipeline.limits.workflow_depth)
        plan, actor = self._plan(call.version), with_grants(call.request.actor, call.skill)
        caller = _routed(call)
        self._require_scope(call, caller)
        runs = UnstoredRuns() if call.request.source is Source.TEST else self._runs
        start = _start(call, plan, actor, caller)
        # A stored call's run may exist already: it has waited, or its process has stopped.
        run = await (runs.reopen if call.request.resumes or call.request.claimed else runs.begin)(call, start)
        call.started -= run.spent
        call.deadline = min(call.deadline, max(call.started + call.version.spec.timeout, time.monotonic()))
        judgement = None
        try:
            waits = call.request.waits or Waits(call.record.id)
            steps = StepCaller(pipeline, call, run, actor, Caller.model_validate(run.start.caller), waits)
            steps.began -= run.spent
            judgement = await Execution(plan, run, runs, steps).judgement()
            if isinstance(judgement, Waiting):
                return judgement
            judgement.unknown_effects = unknown_effects(run.tasks)
            judgement.files = _files_passed_on(run, judgement)
        finally:
            if not isinstance(judgement, Waiting):
                await _end(runs, run, judgement)
        ending = Ending.FAILED if judgement.error else Ending.ANSWERED
        call.note_attempt(Reply(ending, run_ms=steps.elapsed_ms), judgement, steps.began)
        return judgement

    def _plan(self, version: ServedVersion) -> Plan:
        if version not in self._plans:
            self._plans[version] = plan_of(version.spec)
        return self._plans[version]

    def _require_sound_nesting(self, call: Call, limit: int) -> None:
        """Publishing checks this too, but versions that were each sound can be activated into a cycle."""
        names = [*call.request.within, call.skill.name]
        if call.skill.name in call.request.within or len(names) > limit:
            fault = (
                Message("in a cycle")
                if call.skill.name in call.request.within
                else Message("deeper than the limit of {limit}", limit=limit)
            )
            message = Message("Workflows are nested {fault}: {names}.", fault=fault, names=" -> ".join(names))
            raise Conflict(message, code="NOT_CALLABLE", hint=Message("An operator must roll one of them back."))

    def _require_scope(self, call: Call, caller: Caller) -> None:
        """The pipeline checks each step again. This spares a run that is sure to stop halfway."""
        actor = call.request.actor
        if call.request.resumes and allowed(actor, Right.VIEW, call.skill.name):
            return  # `resume_run` has checked the steps that are left
        scope = StepScope(
            call.snapshot, actor, lambda one: one.stable and version_to_call(one.stable, one.canary, actor, caller)[0]
        )
        if not call.request.within and (step := scope.blocking_step(call.skill, call.version)):
            raise barred_step(step, call.skill.name, actor)


def _routed(call: Call) -> Caller:
    """A run with no id and no trace is its own routing key, so that two steps of one skill get one version."""
    caller, key = call.request.caller, call.record.routing_key or call.record.id
    return caller if caller.routing_key else caller.model_copy(update={"request_id": key})


def _start(call: Call, plan: Plan, actor: Actor, caller: Caller) -> Start:
    spec, skills = call.version.spec, {step.id: call.snapshot.skills.get(step.skill) for step in plan.steps}
    return Start(
        definition=spec.workflow or {},
        arguments=call.request.arguments,
        input=call.values,
        caller=caller.model_dump(include=set(Caller.model_fields)),
        versions={
            step: version_to_call(skill.stable, skill.canary, actor, caller)[0].number
            for step, skill in skills.items()
            if skill and skill.stable
        },
        hidden=list(call.hidden_values()),
        secret_names=sorted(secret_names(spec)),
        shows_payloads=call.logs_payloads,
    )


def _files_passed_on(run: HeldRun, judgement: Judgement) -> list[dict[str, Any]]:
    """Only a file that one of its own steps returned counts, whatever else its result seems to describe."""
    if not (returned := {file["url"]: file for task in run.tasks.values() for file in task.files}):
        return []
    result = encode_json(judgement.data)
    return [file for url, file in returned.items() if url in result]


async def _end(runs: Runs, run: HeldRun, judgement: Judgement | None) -> None:
    answer = {"outcome": judgement.outcome, "data": judgement.data, "error": judgement.error} if judgement else None
    try:
        await runs.end(run, answer)
    except Unavailable as error:
        logger.error("The end of run %s could not be stored, so it will show as interrupted: %s", run.id, error)
