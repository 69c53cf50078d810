"""Turns a task into a call through the pipeline, and the answer into the task's state."""

import time
from dataclasses import dataclass, field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.calllog.masking import secret_names, secret_values
from skillapp.calllog.record import TRIAL_SOURCES, Source, new_call_id
from skillapp.calls.call import Call
from skillapp.calls.outcomes import repeatable
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Answer, Caller, CallRequest, Waits
from skillapp.calls.routing import version_to_call
from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.config.message import Message
from skillapp.errors import Conflict, Forbidden
from skillapp.releases.split import Reason
from skillapp.spec.model import SkillSpec
from skillapp.spec.workflow.plan import Step
from skillapp.workflows.state import HeldRun, Status, Task, attempts_to_keep


@dataclass
class StepCaller:
    pipeline: Pipeline
    call: Call
    run: HeldRun
    actor: Actor
    caller: Caller
    waits: Waits
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._hide([value for task in self.run.tasks.values() for value in task.hidden])

    @property
    def elapsed_ms(self) -> float:
        return (time.monotonic() - self.began) * 1000

    async def prepare(self, step: Step, task: Task) -> CallRequest:
        """Marks the task as running, ready to be stored before its call. Raises a `Refusal`."""
        skill = self._skill(step)
        version, reason = await self._version(step, skill)
        # A nested run that waited goes on under the same call, which has not been logged yet.
        earlier = task.calls.pop() if task.status == Status.WAITING and task.tried_by == self.waits.call_id else {}
        spec, outer, call_id = version.spec, self.call.request, earlier.get("id") or new_call_id()
        task.stored_call, task.approved, task.tried_by = "", False, self.waits.call_id
        nested = spec.capabilities.has_steps
        resumes = task.inner_run if nested else ""
        task.status, task.error, task.outcome, task.unknown_effects = Status.RUNNING, None, "", []
        task.writes, task.inner_run = self._may_write(spec), (resumes or call_id) if nested else ""
        task.shows_payloads = self.call.logs_payloads and skill.log_payloads
        task.secret_names = sorted(secret_names(spec))
        task.hidden = list(secret_values(task.arguments, task.secret_names))
        task.calls.append(earlier | {"id": call_id, "version": version.number, "at": time.time()})
        self._hide(task.hidden)
        # A pinned version is held to the rule for the caller's own pins, unless an operator granted the skill.
        # A grant names no version, so it stands neither for a second person's approval of one nor for another team's.
        own = self.call.skill.team in ("", skill.team)
        grantable = version.pinnable or (own and not self.call.snapshot.policy.second_person)
        vouched = not step.given.version or (grantable and step.skill in self.call.skill.grants)
        return CallRequest(
            step.skill,
            task.arguments,
            self.actor,
            self.caller,
            outer.source if outer.source in TRIAL_SOURCES else Source.WORKFLOW,
            version=version.number,
            chosen=(version, reason) if vouched else None,
            traceparent=outer.traceparent,
            call_id=call_id,
            parent_id=self.run.id,
            step=step.id,
            within=(*outer.within, self.call.skill.name),
            workflow_version=self.call.version.number,
            resumes=resumes,
            waits=self.waits if outer.can_wait else None,
            deadline=self.call.deadline,
            hidden=self.call.hidden_values(),
            log_payloads=self.call.logs_payloads,
            shadow=outer.shadow,
            cancellation=self.call.cancellation,
        )

    async def send(self, request: CallRequest, task: Task) -> None:
        answer = await self.pipeline.call_in_place(request)
        if answer.status == 202:
            task.status, task.calls[-1]["waited"] = Status.WAITING, True
            task.stored_call = request.call_id if request.call_id in self.waits.asked else ""
            self.keep_waiting(task)
            return
        task.take(answer.envelope)
        task.calls[-1] |= {
            "attempts": attempts_to_keep(answer.record.attempts if answer.record else [], task.shows_payloads),
            "other_team": self._is_another_teams(answer),
            "latency_ms": round((time.time() - task.calls[-1]["at"]) * 1000, 3),
        }

    def keep_waiting(self, task: Task) -> None:
        if task.stored_call:
            self.waits.awaited.add(task.stored_call)

    def report_progress(self, done: int, total: int, step: str) -> None:
        # The pipeline gives the outermost run a copy of its call.
        listed = self.pipeline.under_way.get(self.call.record.id, self.call)
        listed.note_progress({"done": done, "total": total, "message": step})
        self.call.progress = listed.progress

    def _is_another_teams(self, answer: Answer) -> bool:
        """An inner workflow of this team may pass on another team's error, which its own record then leaves out."""
        team, skill = self.call.skill.team, self.call.snapshot.skills.get(answer.envelope["skill"])
        if answer.record is None or skill is None:
            return False
        return skill.team != team or bool(team and answer.record.error != answer.envelope["error"])

    def _skill(self, step: Step) -> ServedSkill:
        skill = self.pipeline.catalog.snapshot.skills.get(step.skill)
        if skill is None:
            hint = Message("An operator must restore it, or release a version of the workflow without it.")
            raise Conflict(
                Message("{skill} is retired or was removed.", skill=step.skill), code="SKILL_NOT_FOUND", hint=hint
            )
        if not allowed(self.actor, Right.CALL, skill):
            if self.actor.teams:
                hint = Message("Have an operator who may call it grant it to the workflow.")
                raise Forbidden(Message("{key} may not call its skill.", key=self.actor.name), hint=hint)
            hint = Message("Widen the key, or have an operator grant the workflow its steps.")
            raise Forbidden(Message("Its skill is outside the scope of the key {key}.", key=self.actor.name), hint=hint)
        return skill

    async def _version(self, step: Step, skill: ServedSkill) -> tuple[ServedVersion, Reason]:
        number = step.given.version or self.run.start.versions.get(step.id, "")
        if skill.stable and not step.given.version:
            version, reason = version_to_call(skill.stable, skill.canary, self.actor, self.caller)
            if number in ("", version.number):
                return version, reason
        if not number:
            hint = Message("An operator must activate a version.")
            raise Conflict(
                Message("{skill} has no version in service.", skill=skill.name), code="NOT_CALLABLE", hint=hint
            )
        return await self.pipeline.catalog.version(skill, number), Reason.PINNED

    def _may_write(self, spec: SkillSpec) -> bool:
        """Whether the skill or one of its fallbacks may write. A nested workflow's own run tracks its writes."""
        specs, skills = [spec], self.pipeline.catalog.snapshot.skills
        while (skill := skills.get(specs[-1].fallback)) and skill.stable and skill.stable.spec not in specs:
            specs.append(skill.stable.spec)
        return not all(map(repeatable, specs[1:] if spec.capabilities.has_steps else specs))

    def _hide(self, values: list[str]) -> None:
        """What a step takes as a secret stays out of later steps' records, and of the workflow's own."""
        self.call.request.hidden = tuple(dict.fromkeys((*self.call.request.hidden, *values)))
