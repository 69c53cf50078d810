"""One pass over a plan. After a wait or a resume comes another, in which each finished task gives its stored result."""

import asyncio
import json
from collections.abc import Container, Iterator
from typing import Any

from skillapp.calllog.record import CANCELLED, Outcome
from skillapp.calls.outcomes import Judgement, judge
from skillapp.calls.payloads import require_within_limits
from skillapp.config.message import Message
from skillapp.errors import Refusal, Unavailable
from skillapp.execution.attempt import Ending, Reply
from skillapp.spec.workflow.conditions import ANY_FIELD, BadCondition, StrictInterpreter, property_names
from skillapp.spec.workflow.expressions import BadExpression, Scope, Template, fill, is_true
from skillapp.spec.workflow.plan import Plan, Step
from skillapp.workflows.failures import SHORTEST_STEP, fail_task, failed_run
from skillapp.workflows.state import FINISHED, HeldRun, Runs, Status, Task, item_key, step_of
from skillapp.workflows.steps import StepCaller


class Execution:
    def __init__(self, plan: Plan, run: HeldRun, runs: Runs, steps: StepCaller) -> None:
        self._plan, self._run, self._runs, self._steps = plan, run, runs, steps
        self._call, self._limits = steps.call, steps.pipeline.limits
        self._results: dict[str, Any] = {}
        self._scope: Scope = {"input": run.start.input, "steps": self._results}
        self._over = {step.id: asyncio.Event() for step in plan.steps}
        self._failed = self._earlier_failure()
        self._reported = -1
        self._bad_conditions: set[str] = set()

    async def judgement(self) -> Judgement:
        self._report_progress("")
        async with asyncio.TaskGroup() as group:
            for step in self._plan.steps:
                group.create_task(self._in_turn(step))
        if waiting := next((key for key, task in self._run.tasks.items() if task.status == Status.WAITING), ""):
            try:
                if await self._must_wait(waiting):
                    return await self._runs.suspend(self._run, self._call, self._steps.waits)
            except Unavailable as error:
                self._give_up(waiting, error.code, error.message)
        failed = self._failed or Task("")
        if self._failed is None:
            try:
                return judge(self._output(), self._call.version, self._call.skill.fault_codes)
            except BadExpression as error:
                fail_task(failed, "BAD_EXPRESSION", str(error))
        return failed_run(self._call, self._run, self._plan, failed)

    def _earlier_failure(self) -> Task | None:
        """Returns the step that stops the run, if one failed in an earlier pass or was refused while the run waited."""
        optional = {step.id for step in self._plan.steps if step.given.optional}
        failed = [
            task for key, task in self._run.tasks.items() if self._has_failed(task) and step_of(key) not in optional
        ]
        return min(failed, key=lambda task: (task.error or {}).get("code") == CANCELLED, default=None)

    def _has_failed(self, task: Task) -> bool:
        return task.status in (Status.FAILED, Status.UNKNOWN) and task.tried_by == self._steps.waits.call_id

    async def _must_wait(self, waiting: str) -> bool:
        """A run that has failed withdraws the steps that wait for approval, and waits for those that are under way."""
        cancellation = self._call.cancellation
        if cancellation.by:
            cancellation.took_effect = True
            self._give_up(waiting, CANCELLED, Message("The run was cancelled."))
        if self._failed is None:
            return True
        if cancellation.asked and not cancellation.by:  # the console is stopping, and the next one may go on
            return False
        return await self._runs.withdraw(self._run, self._steps.waits) and not cancellation.asked

    def _give_up(self, key: str, code: str, message: str) -> None:
        fail_task(task := Task(key), code, message)
        self._failed = self._failed or task

    def _report_progress(self, step_id: str) -> None:
        done = sum(self._task(step.id).status in FINISHED for step in self._plan.steps)
        if done > self._reported:
            self._reported = done
            self._steps.report_progress(done, len(self._plan.steps), step_id)

    async def _in_turn(self, step: Step) -> None:
        for earlier in step.waits_for:
            await self._over[earlier].wait()
        task = self._task(step.id)
        try:
            if self._failed is None and all(self._task(earlier).status in FINISHED for earlier in step.waits_for):
                await self._do_step(step, task)
                self._report_progress(step.id)
        except Unavailable as error:
            fail_task(task, error.code, error.message)
            self._failed = self._failed or task
        finally:
            self._over[step.id].set()

    async def _do_step(self, step: Step, task: Task) -> None:
        if task.status not in FINISHED:
            try:
                await self._perform(step, task)
            except BadExpression as error:
                self._expression_failed(task, error)
                await self._settle(step, task)
        if step.repeats and task.status == Status.SUCCEEDED:
            self._results[step.id] = [self._task(item_key(step.id, at)).result for at in range(task.items or 0)]
        else:
            self._results[step.id] = task.result

    async def _perform(self, step: Step, task: Task) -> None:
        if not is_true(self._fill(step.condition, self._scope, is_condition=True)):
            task.status, task.result = Status.SKIPPED, self._default(step, whole=True)
            await self._runs.save(self._run, task)
        elif step.repeats:
            await self._repeat(step, task)
        else:
            await self._call_once(step, task, self._scope)

    async def _repeat(self, step: Step, task: Task) -> None:
        items, most = self._fill(step.items, self._scope), step.given.max_items or self._limits.workflow_items
        if not isinstance(items, list | None):
            raise BadExpression(Message("`for_each` needs a list, and {items} is not one.", items=step.items))
        if len(items or ()) > most:
            fail_task(
                task,
                "TOO_MANY_ITEMS",
                Message("`for_each` has {count} items, and the limit is {most}.", count=len(items or ()), most=most),
            )
            await self._settle(step, task)
            return
        task.items, waiting = len(items or ()), enumerate(items or ())
        await self._runs.save(self._run, task)
        await asyncio.gather(*(self._take_items(step, waiting) for _ in range(step.given.concurrency)))
        if all(self._task(item_key(step.id, at)).status in FINISHED for at in range(task.items)):
            task.status, task.error = Status.SUCCEEDED, None
            await self._runs.save(self._run, task)

    async def _take_items(self, step: Step, waiting: Iterator[tuple[int, Any]]) -> None:
        for index, item in waiting:
            task = self._task(item_key(step.id, index))
            try:
                if self._failed is None and task.status not in FINISHED:
                    await self._call_once(step, task, self._scope | {"item": item, "index": index})
            except Unavailable as error:
                fail_task(task, error.code, error.message)
                self._failed = self._failed or task
            if task.status == Status.WAITING:  # it is still one of the `concurrency` items under way
                return

    async def _call_once(self, step: Step, task: Task, scope: Scope) -> None:
        if task.status == Status.WAITING and task.stored_call:
            self._steps.keep_waiting(task)
            return
        if self._has_failed(task):
            await self._settle(step, task)
            return
        if task.undecided:
            fail_task(task, "DECISION_NEEDED", Message("It may have had its effect already."))
            task.status, self._failed = Status.UNKNOWN, self._failed or task
            return
        if self._call.seconds_left < SHORTEST_STEP and task.status != Status.WAITING:
            fail_task(task, "SKILL_TIMEOUT", Message("The run's time was up before it could start."), Outcome.TIMEOUT)
        else:
            await self._send(step, task, scope)
        await (self._runs.save(self._run, task) if task.status == Status.WAITING else self._settle(step, task))

    async def _send(self, step: Step, task: Task, scope: Scope) -> None:
        try:
            arguments = self._fill(step.arguments, scope)
            require_within_limits(arguments, Message("Its arguments"), self._limits)
            task.arguments = arguments
            request = await self._steps.prepare(step, task)
        except BadExpression as error:
            self._expression_failed(task, error)
        except Refusal as refusal:
            task.status, task.outcome, task.error = Status.FAILED, Outcome.REFUSED, refusal.as_error()
        else:
            # Stored first: after a crash, this is how a write is known to have been under way.
            await self._runs.save(self._run, task)
            await self._steps.send(request, task)

    def _expression_failed(self, task: Task, error: BadExpression) -> None:
        fail_task(task, "BAD_EXPRESSION", str(error))
        if isinstance(error, BadCondition):
            self._bad_conditions.add(task.key)

    async def _settle(self, step: Step, task: Task) -> None:
        # A step that was stopped from outside has not failed, and whoever goes on with the run tries it again.
        stopped = self._call.cancellation.took_effect
        task.tried_by = "" if stopped else self._steps.waits.call_id
        # To go on without a step whose condition failed would be to guess the branch.
        if task.status not in FINISHED and step.given.optional and not (stopped or task.key in self._bad_conditions):
            try:
                task.result, task.status = self._default(step, whole=task.key == step.id), Status.DEFAULTED
            except BadExpression as error:
                task.error = (task.error or {}) | {"message": Message("Its default failed too. {error}", error=error)}
        if task.status not in FINISHED:
            self._failed = self._failed or task
        await self._runs.save(self._run, task)

    def _default(self, step: Step, *, whole: bool) -> Any:
        """For a step that repeats, the default stands for one item. Where it has no items, its result is empty."""
        return [] if step.repeats and whole else self._fill(step.default, self._scope)

    def _fill(self, template: Template, scope: Scope, *, is_condition: bool = False, allow_blanks: bool = False) -> Any:
        strict = self._call.version.spec.strict_conditions
        interpreter = StrictInterpreter(self._declared, is_condition=is_condition) if strict else None
        return fill(template, scope, allow_blanks=allow_blanks, interpreter=interpreter)

    def _declared(self, source: str) -> Container[str]:
        step = next((step for step in self._plan.steps if source == f"steps.{step.id}"), None)
        if step is None:
            return property_names(self._call.version.spec.parameters)
        if any(step_of(key) == step.id and task.status != Status.SUCCEEDED for key, task in self._run.tasks.items()):
            return ANY_FIELD  # A default need not have all that the skill would have returned.
        skill = self._call.snapshot.skills.get(step.skill)
        serving = (skill.stable, skill.canary and skill.canary.version) if skill else ()
        return property_names([version.spec.returns for version in serving if version])

    def _task(self, key: str) -> Task:
        return self._run.tasks.setdefault(key, Task(key, shows_payloads=self._call.logs_payloads))

    def _output(self) -> Reply:
        if self._plan.output is None:
            data = {step.id: self._results[step.id] for step in self._plan.steps}
        else:
            data = self._fill(self._plan.output, self._scope, allow_blanks=True)
        try:
            size = len(json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
        except (ValueError, TypeError):
            raise BadExpression(Message("It made a value that JSON cannot carry.")) from None
        if size > self._limits.result_bytes:
            message = Message(
                "The result takes {size:,} bytes. The limit is {result_bytes:,}.",
                size=size,
                result_bytes=self._limits.result_bytes,
            )
            return Reply(Ending.TOO_LARGE, message=message)
        return Reply(Ending.ANSWERED, data)
