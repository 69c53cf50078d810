"""Reports a run with all its steps, masked for the reader."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.access.encryption import decrypt
from skillapp.calllog.masking import MASK, mask
from skillapp.calllog.periods import local_time
from skillapp.catalog.snapshot import Snapshot
from skillapp.models.workflows import Run
from skillapp.spec.diagnostics import Diagnostics
from skillapp.spec.model import name_key
from skillapp.spec.workflow.plan import Plan, Step, make_plan
from skillapp.workflows.state import FINISHED, Start, Status, Task, item_key, step_of
from skillapp.workflows.storage import start_of, tasks_of, unfinished_runs

_WORST_FIRST = (Status.UNKNOWN, Status.FAILED, Status.RUNNING, Status.WAITING, Status.INTERRUPTED)


class StepCall(BaseModel):
    id: str
    version: str
    at: datetime
    latency_ms: float | None = None
    outcome: str | None = Field(None, description="Null while it runs, and if it was cut off.")
    attempts: list[dict[str, Any]] = []
    waited: bool = Field(False, description="It, or a step within it, needed approval. The wait is not in its latency.")


class StepReport(BaseModel):
    id: str
    skill: str
    status: Status
    version: str | None = None
    call_id: str | None = Field(None, description="Its latest call.")
    input: Any = None
    output: Any = None
    error: dict[str, Any] | None = None
    withheld: bool = Field(False, description="Its payloads are not logged, or the reader may not see its skill's.")
    calls: list[StepCall] = Field([], description="One, and one more for each resume that ran the step.")
    run_id: str | None = Field(None, description="For a step that is a workflow: its own run.")
    effect_unknown: bool = Field(False, description="A write of it, or within it, may or may not have happened.")
    decision: dict[str, Any] | None = None
    items: "list[StepReport] | None" = Field(default=None, description="For a step with `for_each`.")


class RunSummary(BaseModel):
    id: str
    workflow: str
    version: str
    status: Run.Status
    failed_step: str | None
    caller: str
    source: str
    started_at: datetime
    ended_at: datetime | None
    outer_run_id: str | None = Field(description="The run that this one is a step of.")


class Resumed(BaseModel):
    call_id: str
    by: str
    at: datetime


class RunReport(RunSummary):
    input: Any
    output: Any
    error: dict[str, Any] | None
    withheld: bool
    steps: list[StepReport]
    undecided: list[str] = Field(description="Writes whose effect is unknown. A resume needs a decision on each.")
    unknown_effects: list[str] = Field(description="Those, and any that the run went on without, being optional.")
    resumes: list[Resumed]


def summary_of(run: Run) -> RunSummary:
    failed_step = run.failed_step if run.state == Run.Status.FAILED else ""
    return RunSummary.model_validate(
        vars(run) | {"status": run.state, "failed_step": failed_step or None, "outer_run_id": run.outer_id or None}
    )


def plan_of_run(run: Run) -> Plan:
    return make_plan(start_of(run).definition, Diagnostics(""))


def report_of(run: Run, snapshot: Snapshot, *, actor: Actor) -> RunReport:
    start, tasks, state = start_of(run), tasks_of(run), run.state
    stopped = state in (Run.Status.FAILED, Run.Status.INTERRUPTED)
    hidden = [*start.hidden, *(value for task in tasks.values() for value in task.hidden)]
    view = _View(start, tasks, hidden, stopped, snapshot, actor)
    answer = decrypt(run.sealed_answer) if state in (Run.Status.SUCCEEDED, Run.Status.FAILED) else {}
    shown = start.shows_payloads
    undecided, passed_over = _writes_in_doubt(run, stopped)
    steps = plan_of_run(run).steps
    failed = [step for step in steps if step.id == step_of(run.failed_step) and run.failed_step in tasks]
    quotes_others = any(view.is_another_teams(step, tasks[run.failed_step]) for step in failed)
    return RunReport(
        **dict(summary_of(run)),
        input=view.masked(start.arguments, start.secret_names) if shown else None,
        output=view.masked(answer.get("data")) if shown else None,
        error=view.error(answer.get("error"), shown and not quotes_others),
        withheld=not shown,
        steps=[view.step(step) for step in steps],
        undecided=undecided,
        unknown_effects=sorted(undecided + passed_over),
        resumes=[Resumed.model_validate(vars(one)) for one in run.resumptions.order_by("at")],
    )


def _writes_in_doubt(run: Run, stopped: bool) -> tuple[list[str], list[str]]:
    """Returns the writes that wait for a decision, and the optional writes that the run went on without."""
    tasks = [(path, task) for path, _, inner in unfinished_runs(run) for task in inner.values()]
    return (
        [path + task.key for path, task in tasks if stopped and task.undecided],
        [path + name for path, task in tasks if task.status in FINISHED for name in task.unknown_effects],
    )


@dataclass
class _View:
    start: Start
    tasks: dict[str, Task]
    hidden: list[str]
    stopped: bool
    snapshot: Snapshot
    actor: Actor

    def step(self, step: Step) -> StepReport:
        task = self.tasks.get(step.id) or Task(step.id)
        report = self._task(step, task)
        if task.items is not None:
            keys = (item_key(step.id, index) for index in range(task.items))
            report.items = [self._task(step, self.tasks.get(key) or Task(key)) for key in keys]
            report.output = [item.output for item in report.items] if task.status in FINISHED else None
            report.effect_unknown = any(item.effect_unknown for item in report.items)
            present = Counter(item.status for item in report.items)
            own = Status.DEFAULTED if present[Status.DEFAULTED] and task.status in FINISHED else report.status
            report.status = next((status for status in _WORST_FIRST if present[status]), own)
        return report

    def masked(self, value: Any, secret_names: list[str] | None = None) -> Any:
        if secret_names and isinstance(value, dict):
            value = {name: MASK if name_key(name) in secret_names else held for name, held in value.items()}
        return mask(value, self.hidden)

    def error(self, error: dict[str, Any] | None, shown: bool) -> dict[str, Any] | None:
        if shown or not error:
            return self.masked(error) if error else error
        return {key: error[key] for key in error if key != "body"} | {"message": "", "hint": "", "fields": []}

    def is_another_teams(self, step: Step, task: Task) -> bool:
        """Whether a member or a key of a team may not view the step's skill, or the one that answered for it."""
        if not self.actor.teams or allowed(self.actor, Right.VIEW):
            return False
        names = {step.skill, *(call["skill"] for call in task.calls if "skill" in call)}
        passed_on = bool(task.inner_run and task.error and task.answered_by_another_team)
        return passed_on or not all(allowed(self.actor, Right.VIEW, name) for name in names)

    def _task(self, step: Step, task: Task) -> StepReport:
        shown = task.shows_payloads and self._may_read(step.skill) and not self.is_another_teams(step, task)
        calls = [
            StepCall.model_validate(
                call | {"at": local_time(call["at"])} | ({} if shown else {"attempts": _bare(call)})
            )
            for call in task.calls
        ]
        return StepReport(
            id=task.key,
            skill=step.skill,
            status=self._status(task),
            version=calls[-1].version if calls else step.given.version or self.start.versions.get(step.id),
            call_id=calls[-1].id if calls else None,
            input=self.masked(task.arguments, task.secret_names) if shown else None,
            output=self.masked(task.result) if shown else None,
            error=self.error(task.error, shown),
            withheld=not shown,
            calls=calls,
            run_id=task.inner_run or None,
            effect_unknown=bool(task.unknown_effects) or (self.stopped and task.undecided),
            decision=task.decision,
        )

    def _status(self, task: Task) -> Status:
        if self.stopped and task.status == Status.RUNNING:
            return Status.UNKNOWN if task.undecided else Status.INTERRUPTED
        return Status.RUNNING if task.status == Status.WAITING and task.approved else Status(task.status)

    def _may_read(self, name: str) -> bool:
        """A grant lets a key have the workflow's output, and not all that the granted skill returned."""
        skill = self.snapshot.skills.get(name)
        return allowed(self.actor, Right.VIEW, name) or (skill is not None and allowed(self.actor, Right.CALL, skill))


def _bare(call: dict[str, Any]) -> list[dict[str, Any]]:
    return [attempt | {"message": ""} for attempt in call.get("attempts", ())]
