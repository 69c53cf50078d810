"""Checks a result that a person gives for a step against what the rest of the run reads of it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from jmespath.visitor import TreeInterpreter

from skillapp.catalog.workflow_effects import pinned_version
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Refusal
from skillapp.models.workflows import Run
from skillapp.spec.schema.results import ResultCheck
from skillapp.spec.workflow.conditions import is_misspelt, parts_of, property_names
from skillapp.spec.workflow.expressions import (
    OPTIONS,
    BadExpression,
    Expression,
    Node,
    Scope,
    Template,
    expressions_in,
    fill,
    is_true,
)
from skillapp.spec.workflow.plan import Plan, Step
from skillapp.workflows.report import plan_of_run
from skillapp.workflows.state import FINISHED, Status, Task, item_key, step_of
from skillapp.workflows.storage import start_of, tasks_of


def require_usable(name: str, result: Any, run: Run, task: Task) -> None:
    steps = {step.id: step for step in plan_of_run(run).steps}
    step = steps[step_of(task.key)]
    if result is None:
        if readers := [other.id for other in steps.values() if step.id in other.reads]:
            message = Message("Step {readers} reads the result of {name}.", readers=comma_list(readers), name=name)
            raise Refusal(message, hint=Message("Give the decision a `result`: what the step would have returned."))
        return
    version = pinned_version(step.skill, task.calls[-1]["version"])
    if version and (problems := ResultCheck(version.spec).check(result)):
        message = Message(
            "The result given for {name} does not fit the `returns` of {skill}.", name=name, skill=step.skill
        )
        raise Refusal(joined(message, *(problem["message"] for problem in problems)))
    finder = _MissingFieldFinder(result, property_names(version.spec.returns) if version else ())
    for reader, expression in _dry_run(run, task.key, result, finder):
        if finder.missing:
            facts = {"name": name, "field": finder.missing, "expression": expression}
            if reader:
                message = Message(
                    'The result given for {name} has no "{field}", which step {step} reads in {expression}.',
                    step=reader,
                    **facts,
                )
            else:
                message = Message(
                    'The result given for {name} has no "{field}", which the output reads in {expression}.', **facts
                )
            raise Refusal(message, hint=Message("Add it, as null if the step would have left it out."))


class _MissingFieldFinder(TreeInterpreter):
    """Notes the first field that is read of the result and is not in it."""

    def __init__(self, result: Any, optional: Collection[str]) -> None:
        super().__init__(OPTIONS)
        self.missing = ""
        self._optional, self._has_fallback = optional, False
        self._ids = {id(part) for part in parts_of(result) if part is not None}

    def visit_or_expression(self, node: Node, current: Any) -> Any:
        before, self._has_fallback = self._has_fallback, True
        try:
            return super().visit_or_expression(node, current)
        finally:
            self._has_fallback = before

    def visit_field(self, node: Node, current: Any) -> Any:
        name, fields = node["value"], current if isinstance(current, dict) else {}
        if id(current) in self._ids and name not in fields:
            may_be_absent = self._has_fallback or name in self._optional
            if not may_be_absent or is_misspelt(name, [key for key in fields if key not in self._optional]):
                self.missing = self.missing or name
        return super().visit_field(node, current)


def _dry_run(run: Run, key: str, result: Any, finder: _MissingFieldFinder) -> Iterator[tuple[str, Expression]]:
    """Evaluates what the run has still to evaluate, with no call, and yields after each expression."""
    plan, tasks = plan_of_run(run), tasks_of(run) | {key: Task(key, Status.SUCCEEDED, result=result)}
    scope = {"input": start_of(run).input, "steps": {step.id: _result(step, tasks) for step in plan.steps}}
    for reader, template, seen in _still_to_fill(plan, tasks, scope):
        for _, expression in expressions_in(template):
            with suppress(BadExpression):
                expression.evaluate(seen, lambda one, within: finder.visit(one.tree, within))
            yield reader, expression
    if outer := Run.objects.filter(pk=run.outer_id).first():
        output = scope["steps"] if plan.output is None else _filled(plan.output, scope)
        for task in tasks_of(outer).values():
            if task.inner_run == run.id:
                yield from _dry_run(outer, task.key, output, finder)


def _still_to_fill(plan: Plan, tasks: dict[str, Task], scope: Scope) -> Iterator[tuple[str, Template, Scope]]:
    """Yields each template with the id of its step, which is empty for the output."""
    finished = {key for key, task in tasks.items() if task.status in FINISHED}
    for step in (step for step in plan.steps if step.id not in finished):
        yield step.id, step.condition, scope
        if step.reads <= finished and not is_true(_filled(step.condition, scope)):
            continue
        yield step.id, step.items, scope
        items = _filled(step.items, scope) if step.repeats else [None]
        for index, item in enumerate(items if isinstance(items, list) else ()):
            yield step.id, step.arguments, scope | {"item": item, "index": index}
    yield "", plan.output, scope


def _filled(template: Template, scope: Scope) -> Any:
    try:
        return fill(template, scope, allow_blanks=True)
    except BadExpression:
        return None


def _result(step: Step, tasks: dict[str, Task]) -> Any:
    task = tasks.get(step.id) or Task(step.id)
    if task.items is None:
        return task.result
    return [one.result if (one := tasks.get(item_key(step.id, at))) else None for at in range(task.items)]
