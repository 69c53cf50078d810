"""Checks a workflow against the skills that it uses."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import Diagnostics, Problem, Unloadable, did_you_mean, has_errors
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.arguments import ArgumentCheck
from skillapp.spec.schema.checks import check_schemas
from skillapp.spec.schema.shape import shape_of
from skillapp.spec.serving import context_parameters
from skillapp.spec.workflow.composition import effects_of_steps, longest_nesting, strongest
from skillapp.spec.workflow.conditions import field_names, property_names
from skillapp.spec.workflow.definition import steps_of
from skillapp.spec.workflow.expressions import Expression, Template, expressions_in
from skillapp.spec.workflow.pitfalls import Pitfalls, optional_inputs
from skillapp.spec.workflow.plan import Plan, Step, plan_of
from skillapp.spec.workflow.references import ANYTHING, Trace, Value, scope_of, trace

FindVersion = Callable[[str, str], SkillSpec | None]


@dataclass(frozen=True)
class Usable:
    """The skills that steps may name."""

    specs: Mapping[str, SkillSpec]
    stored: FindVersion | None = None
    """Any other version, for a step that pins one. A folder has none."""

    def __call__(self, name: str, version: str) -> list[SkillSpec]:
        spec = self.specs.get(name)
        if spec and version:
            stored = self.stored(name, version) if self.stored else None
            spec = stored or (spec if version == (spec.version or "1.0.0") else None)
        return [spec] if spec else []


def check_workflow(spec: SkillSpec, usable: Usable, limits: Limits) -> list[Problem]:
    if not spec.capabilities.has_steps:
        return []
    diagnostics = Diagnostics(spec.definition, spec.lines)
    if (count := len(steps_of(spec))) > limits.workflow_steps:
        reason = Message(
            "The workflow has {count} steps, and the limit is {workflow_steps}.",
            count=count,
            workflow_steps=limits.workflow_steps,
        )
        diagnostics.error("workflow.steps", reason, Message("Move some into a workflow of their own."))
        return diagnostics.problems
    try:
        plan = plan_of(spec)
    except Unloadable as error:
        return error.problems
    _Wiring(spec, usable, limits, diagnostics, pitfalls=diagnostics).check(plan)
    _check_empty_conditions(spec, diagnostics)
    _check_nesting(spec, plan, usable, limits, diagnostics)
    if not has_errors(diagnostics.problems):
        _check_claims(spec, usable, diagnostics)
    return sorted(dict.fromkeys(diagnostics.problems), key=lambda problem: problem.line or 0)


def misleading_conditions(spec: SkillSpec, usable: Usable | None = None) -> list[Problem]:
    """Warns of the conditions that a new version would be refused for, in a version without `strict_conditions`."""
    if not spec.workflow or spec.strict_conditions:
        return []
    found = Diagnostics(spec.definition, spec.lines)
    _Wiring(spec, usable or Usable({}), Limits(), Diagnostics(""), pitfalls=found).check(plan_of(spec))
    return [replace(problem, level="warning") for problem in dict.fromkeys(found.problems) if problem.level == "error"]


def _check_empty_conditions(spec: SkillSpec, diagnostics: Diagnostics) -> None:
    for index, step in enumerate((spec.workflow or {})["steps"]):
        if step.get("if", True) is None:
            reason = Message('The `if` of step "{id}" is empty, so the step always runs.', id=step["id"])
            diagnostics.warn(f"workflow.steps.{index}.if", reason, Message("Write a condition, or remove the line."))


def _check_nesting(spec: SkillSpec, plan: Plan, usable: Usable, limits: Limits, diagnostics: Diagnostics) -> None:
    names = longest_nesting(spec, usable, limits.workflow_depth)
    path = next((f"{step.path}.skill" for step in plan.steps if [step.skill] == names[1:2]), "workflow")
    if names[-1] in names[:-1]:
        reason = Message("Workflows call each other in a cycle: {names}.", names=" -> ".join(names))
        diagnostics.error(path, reason, Message("Remove one of those steps."))
    elif len(names) > limits.workflow_depth:
        reason = Message(
            "Workflows are nested deeper than the limit of {workflow_depth}: {names}.",
            workflow_depth=limits.workflow_depth,
            names=" -> ".join(names),
        )
        diagnostics.error(path, reason, Message("Call the inner steps directly."))


def _check_claims(spec: SkillSpec, usable: Usable, diagnostics: Diagnostics) -> None:
    effects = effects_of_steps(spec, usable)
    if "effects" in spec.declared and strongest([effects, spec.effects]) is not spec.effects:
        reason = Message(
            "It says `effects: {effects}`, but its steps make it `{actual}`, and that is what holds.",
            effects=spec.effects,
            actual=effects,
        )
        diagnostics.warn("effects", reason, Message("Remove the line: a workflow's effects follow from its steps."))
    if "retries" in spec.declared and spec.retries:
        reason = Message("A whole workflow is never retried.")
        diagnostics.warn("retries", reason, Message("Set `retries` on the skills of its steps."))


@dataclass
class _Wiring:
    spec: SkillSpec
    usable: Usable
    limits: Limits
    diagnostics: Diagnostics
    pitfalls: Diagnostics
    results: dict[str, Value] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)

    def check(self, plan: Plan) -> None:
        given = Value.fitting("input", shape_of(self.spec.parameters), Message("the workflow's `parameters`"))
        for step in plan.steps:
            outside = scope_of(given, self.results)
            self._trace(step.condition, f"{step.path}.if", outside, is_condition=True)
            self._trace(step.default, f"{step.path}.default", outside)
            inside = scope_of(given, self.results, self._item(step, outside)) if step.repeats else outside
            self._trace(step.arguments, f"{step.path}.with", inside)
            skill = self._skill(step)
            if skill and isinstance(step.arguments, dict):
                self._check_names(step, skill)
                self._check_values(step, skill, inside)
            self.results[step.id] = _result(step, skill)
            if skill and step.default:
                self.declared |= property_names(skill.returns) | field_names(step.given.default)
        self._trace(plan.output, "workflow.output", scope_of(given, self.results))

    def _trace(self, template: Template, path: str, scope: Value, *, is_condition: bool = False) -> None:
        for where, expression in expressions_in(template, path):
            found = trace(expression, scope)
            pitfalls = Pitfalls(expression, found, self._optional_inputs, self.declared).find(is_condition=is_condition)
            for diagnostics, doubts in ((self.pitfalls, pitfalls), (self.diagnostics, found.doubts)):
                for level, reason, fix in doubts:
                    diagnostics.add(
                        level, where, Message("In {expression}: {reason}", expression=expression, reason=reason), fix
                    )

    @cached_property
    def _optional_inputs(self) -> set[str]:
        return optional_inputs(self.spec)

    def _item(self, step: Step, scope: Value) -> Value:
        self._trace(step.items, f"{step.path}.for_each", scope)
        if (step.given.max_items or 0) > self.limits.workflow_items:
            reason = Message(
                "`max_items` is {max_items}, and the limit is {workflow_items}.",
                max_items=step.given.max_items,
                workflow_items=self.limits.workflow_items,
            )
            self.diagnostics.error(f"{step.path}.max_items", reason)
        if not isinstance(step.items, Expression):
            return ANYTHING
        listing = Trace()
        item = listing.element_of(trace(step.items, scope).value)
        for level, doubt, _ in listing.doubts:
            self.diagnostics.add(level, f"{step.path}.for_each", doubt, Message("`for_each` needs a list."))
        return item

    def _skill(self, step: Step) -> SkillSpec | None:
        name, version, known = step.skill, step.given.version, self.usable.specs
        if name not in known and name != self.spec.name:
            where = (
                Message("Publish that skill first.")
                if self.usable.stored
                else Message("Give the folder that holds it as --beside.")
            )
            fix = did_you_mean(name, known) or where
            reason = Message('Step "{id}" uses the unknown skill "{name}".', id=step.id, name=name)
            self.diagnostics.error(f"{step.path}.skill", reason, fix)
        for skill in self.usable(name, version):
            if not skill.callable:
                reason = Message("{name} holds instructions, and cannot be a step.", name=name)
                self.diagnostics.error(f"{step.path}.skill", reason)
            # A skill with a broken schema is refused for that, and nothing can be checked against it.
            return skill if skill.callable and not has_errors(check_schemas(skill)) else None
        if name in known and not self.usable.stored:
            reason = Message(
                "The folder does not hold {name} {version}, so this step cannot be checked or run here.",
                name=name,
                version=version,
            )
            self.diagnostics.warn(f"{step.path}.version", reason)
        elif name in known:
            fix = Message("Leave `version` out to follow the one in service.")
            reason = Message('{name} has no version "{version}".', name=name, version=version)
            self.diagnostics.error(f"{step.path}.version", reason, fix)
        return None

    def _check_names(self, step: Step, skill: SkillSpec) -> None:
        shape, path = shape_of(skill.parameters), f"{step.path}.with"
        given = {skill.aliases.get(name, name) for name, value in step.arguments.items() if value is not None}
        for name in shape.required:
            nullable = name in step.arguments and "null" in shape.child(name).types
            if name not in given and name not in context_parameters(skill, has_user_id=True) and not nullable:
                reason = Message(
                    'Step "{id}" does not give "{name}", which {skill} requires.',
                    id=step.id,
                    name=name,
                    skill=skill.name,
                )
                self.diagnostics.error(path, reason, Message("Add it under `with`."))
        for name in step.arguments:
            if name in skill.from_context:
                reason = Message(
                    '{name} takes "{parameter}" from the caller\'s context, so this value is not used.',
                    name=skill.name,
                    parameter=name,
                )
                self.diagnostics.warn(f"{path}.{name}", reason, Message("Remove it."))
            elif not shape.child(skill.aliases.get(name, name)).types:
                takes = (
                    Message("It takes {properties}.", properties=comma_list(shape.properties))
                    if shape.properties
                    else Message("It takes none.")
                )
                fix = did_you_mean(name, shape.properties, 0.6) or takes
                reason = Message('{name} has no parameter "{parameter}".', name=skill.name, parameter=name)
                self.diagnostics.error(f"{path}.{name}", reason, fix)

    def _check_values(self, step: Step, skill: SkillSpec, scope: Value) -> None:
        shape, path = shape_of(skill.parameters), f"{step.path}.with"
        fixed = {name: value for name, value in step.arguments.items() if not any(expressions_in(value))}
        for problem in ArgumentCheck(skill).check(fixed, context={}, user_id="").problems:
            name = re.split(r"[.\[]", problem["field"])[0]
            if fixed.get(name) is not None and name in shape.properties and name not in skill.from_context:
                reason = Message('Step "{id}": {message}', id=step.id, message=problem["message"])
                self.diagnostics.error(f"{path}.{name}", reason)
        for name, value in step.arguments.items():
            if isinstance(value, Expression):
                self._check_wire(f"{path}.{name}", trace(value, scope).value, skill, skill.aliases.get(name, name))

    def _check_wire(self, path: str, value: Value, skill: SkillSpec, name: str) -> None:
        gives = (value.types or frozenset[str]()) - {"null"}
        takes = shape_of(skill.parameters).child(name).types - {"null"}
        # Text is repaired into other types where that is certain, and nothing is repaired into text.
        if gives and takes and "string" not in gives and not gives & takes:
            reason = Message(
                '{name} is {gives}, but "{parameter}" takes {takes}.',
                name=value.name,
                gives=comma_list(sorted(gives), " or "),
                parameter=name,
                takes=comma_list(sorted(takes), " or "),
            )
            self.diagnostics.warn(path, reason, Message("Pick a field of it, or convert it, as with to_string()."))
        source = value.name.removeprefix("input.")
        if name in skill.secret_parameters and source != value.name and source not in self.spec.secret_parameters:
            reason = Message(
                '"{name}" is a secret of {skill}, but the workflow\'s "{source}" is not one.',
                name=name,
                skill=skill.name,
                source=source,
            )
            self.diagnostics.warn(path, reason, Message("Mark it `secret: true`, so that it is never logged."))


def _result(step: Step, skill: SkillSpec | None) -> Value:
    name = f"steps.{step.id}"
    # A default may have fields that the skill's own result lacks.
    shape = shape_of(skill.returns) if skill and skill.returns and not step.default else None
    result = Value.fitting(
        f"{name}[*]" if step.repeats else name, shape, Message("the `returns` of {skill}", skill=step.skill)
    )
    return Value(name, element=result) if step.repeats else result
