"""Follows an expression through what is known before a run: which steps it reads, and fields that cannot exist."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import did_you_mean
from skillapp.spec.schema.shape import Shape
from skillapp.spec.workflow.expressions import Expression, Node


@dataclass(frozen=True)
class Value:
    """The facts known about a value before a run. With nothing set, the value may be anything."""

    name: str = ""
    shapes: tuple[Shape, ...] = ()
    """The value fits one of these."""
    schema: str = ""
    """Names the schema that the shapes come from, for messages."""
    members: "Mapping[str, Value] | None" = None
    """Lists all that the scope or `steps` holds. Other values have None."""
    element: "Value | None" = None
    """Describes each item of a list that the workflow makes."""

    @classmethod
    def fitting(cls, name: str, shape: Shape | None, schema: str) -> "Value":
        return cls(name, tuple(shape.alternatives), schema) if shape else ANYTHING

    @property
    def types(self) -> frozenset[str] | None:
        if self.element:
            return frozenset({"array"})
        return frozenset().union(*(shape.types for shape in self.shapes)) if self.shapes else None

    def within(self, name: str, shapes: list[Shape]) -> "Value":
        return Value(name, tuple(leaf for shape in shapes for leaf in shape.alternatives), self.schema)


ANYTHING = Value()
STEPS = "steps"
Doubt = tuple[Literal["error", "warning"], str, str]
"""Level, reason and fix."""


@dataclass
class Trace:
    steps: set[str] = field(default_factory=set)
    reads_every_step: bool = False
    doubts: list[Doubt] = field(default_factory=list)
    value: Value = ANYTHING
    values: dict[int, Value] = field(default_factory=dict)
    """Maps the `id` of a node to the value that it gives."""
    holders: dict[int, Value] = field(default_factory=dict)
    """Maps the `id` of a node to the value that it is applied to."""

    def follow(self, node: Node, current: Value) -> Value:
        self.holders[id(node)] = current
        self.values[id(node)] = value = self._result(node, current)
        return value

    def _result(self, node: Node, current: Value) -> Value:
        kind, children = node["type"], node["children"]
        if kind == "field":
            return self._field(current, node["value"])
        if kind in ("identity", "current"):
            return current
        if kind in ("subexpression", "index_expression", "pipe"):
            for child in children:
                current = self.follow(child, current)
            return current
        if kind in ("index", "slice"):
            element = self.element_of(current, node.get("value"))
            return element if kind == "index" else Value(current.name, element=element)
        if kind in ("projection", "filter_projection"):
            element = self.element_of(self.follow(children[0], current))
            for condition in children[2:]:
                self.follow(condition, element)
            return Value(Message("the list"), element=self.follow(children[1], element))
        if kind == "flatten":
            element = self.element_of(self.follow(children[0], current))
            return Value(Message("the list"), element=ANYTHING if "array" in (element.types or {"array"}) else element)
        self._operands(node, current)
        return ANYTHING

    def use_whole(self, value: Value) -> None:
        self.reads_every_step |= value.members is not None

    def element_of(self, value: Value, index: int | None = None) -> Value:
        self.use_whole(value)
        if value.element or not value.shapes:
            return value.element or ANYTHING
        lists = [shape for shape in value.shapes if "array" in shape.types]
        if not lists:
            reason = Message("{name} is not a list, by {schema}.", name=value.name, schema=value.schema)
            return self._doubt("error", reason)
        if any(shape.positions for shape in lists):
            return ANYTHING
        return value.within(f"{value.name}[{'*' if index is None else index}]", [shape.items for shape in lists])

    def _operands(self, node: Node, current: Value) -> None:
        for place, child in enumerate(node["children"]):
            on_each = node["type"] == "expref" or (node["type"] == "value_projection" and place > 0)
            self.use_whole(self.follow(child, ANYTHING if on_each else current))

    def _field(self, value: Value, name: str) -> Value:
        if value.members is not None:
            return self._member(value, value.members, name)
        if value.types is None:
            return ANYTHING
        objects = [shape for shape in value.shapes if "object" in shape.types]
        if not objects:
            fix = (
                Message("Write [0].{name} for its first item, or [*].{name} for all.", name=name)
                if "array" in value.types
                else ""
            )
            reason = Message('{name} is not an object, so it has no "{field}".', name=value.name, field=name)
            return self._doubt("error", reason, fix)
        allowed = [shape.child(name) for shape in objects if shape.child(name).types]
        listed = list(dict.fromkeys(known for shape in objects for known in shape.properties))
        fix = did_you_mean(name, listed, 0.7) or (
            Message("It has {listed}.", listed=comma_list(listed[:20])) if listed else ""
        )
        if not allowed:
            reason = Message(
                '{name} cannot have "{field}", by {schema}.',
                name=value.name,
                field=name,
                schema=value.schema,
            )
            return self._doubt("error", reason, fix)
        if listed and not any(shape.places for shape in allowed):
            reason = Message(
                '{name} may have no "{field}": it is not in {schema}.',
                name=value.name,
                field=name,
                schema=value.schema,
            )
            return self._doubt("warning", reason, fix)
        return value.within(f"{value.name}.{name}", allowed)

    def _member(self, value: Value, members: Mapping[str, Value], name: str) -> Value:
        if name in members:
            if value.name == STEPS:
                self.steps.add(name)
            return members[name]
        if value.name == STEPS:
            fix = did_you_mean(name, members, 0.6) or Message("The steps are {members}.", members=comma_list(members))
            return self._doubt("error", Message('There is no step "{name}".', name=name), fix)
        return self._doubt("error", Message('"{name}" means nothing here.', name=name), _meant(name, members))

    def _doubt(self, level: Literal["error", "warning"], reason: str, fix: str = "") -> Value:
        self.doubts.append((level, reason, fix))
        return ANYTHING


def scope_of(given: Value, steps: Mapping[str, Value], item: Value | None = None) -> Value:
    members = {"input": given, STEPS: Value(STEPS, members=steps)}
    return Value(members=members if item is None else members | {"item": item, "index": ANYTHING})


def trace(expression: Expression, scope: Value) -> Trace:
    found = Trace()
    found.value = found.follow(expression.tree, scope)
    found.use_whole(found.value)
    return found


def _meant(name: str, scope: Mapping[str, Value]) -> str:
    if name in ("true", "false", "null"):
        return Message("Put it in backticks: `{name}`.", name=name)
    if STEPS in scope and name in ("item", "index"):
        return Message("Only the `with` of a step that has `for_each` can use it.")
    if STEPS in scope and name in (scope[STEPS].members or ()):
        return Message("Write steps.{name}.", name=name)
    return did_you_mean(name, scope, 0.7) or Message(
        "Begin with {scope}. Text goes in single quotes: '{name}'.", scope=comma_list(scope, " or "), name=name
    )
