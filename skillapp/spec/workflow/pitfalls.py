"""Expressions that are valid JMESPath and do not do what they appear to, as far as that shows before a run."""

import json
import re
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from typing import Any

from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import did_you_mean, shown
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.shape import shape_of, type_of
from skillapp.spec.workflow.conditions import (
    COUNT_FIX,
    EMPTY_FIX,
    LIST_FIX,
    ORDERINGS,
    TYPE_FIX,
    is_empty_literal,
    mentions_null,
)
from skillapp.spec.workflow.expressions import Expression, Node
from skillapp.spec.workflow.references import ANYTHING, Doubt, Trace, Value

_PROJECTIONS = ("projection", "filter_projection", "value_projection")
_PATHS = ("subexpression", "index_expression", "flatten", *_PROJECTIONS)
_LOGIC = ("and_expression", "or_expression")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_GIVES = {
    "boolean": ("comparator", "not_expression", "contains", "starts_with", "ends_with"),
    "number": ("length", "sum", "avg", "abs", "ceil", "floor", "to_number"),
    "string": ("join", "to_string", "type"),
    "array": (*_PROJECTIONS, "multi_select_list", "keys", "values", "map", "sort", "sort_by", "to_array"),
    "object": ("multi_select_dict", "merge"),
}
_TYPES = {name: kind for kind, names in _GIVES.items() for name in names}
_TYPE_NAMES = (*_GIVES, "null")
_NEGATED_PATH = re.compile(r'!\s*((?:\w+|"[^"]*")(?:\.(?:\w+|"[^"]*"|\*)|\[[^\[\]]*\])+)')


def loose_negation(expression: Expression) -> Doubt | None:
    """`!a.b` is `(!a).b`, which is always null."""
    if not any(
        node["type"] in _PATHS and _kind(node["children"][0]) == "not_expression" for node in _nodes(expression.tree)
    ):
        return None
    mended = _NEGATED_PATH.sub(r"!(\1)", expression.text)
    fix = (
        Message("Write ${{{mended}}}.", mended=mended)
        if mended != expression.text
        else Message("Put all that it negates in brackets: !(a.b).")
    )
    return "error", Message("! applies only to the name that follows it, so this is always null."), fix


def optional_inputs(spec: SkillSpec) -> set[str]:
    """Returns the parameters that may be left out and have no default, as an expression names them."""
    shape = shape_of(spec.parameters)
    optional = (name for name, child in shape.properties.items() if "default" not in child.keywords)
    return {f"input.{name}" for name in optional if name not in shape.required}


@dataclass
class Pitfalls:
    expression: Expression
    trace: Trace
    optional_inputs: Collection[str]
    declared: Container[str]
    """The fields of steps that have a `default`, whose results the trace knows nothing of."""

    def find(self, *, is_condition: bool) -> Iterator[Doubt]:
        tree = self.expression.tree
        if doubt := loose_negation(self.expression):
            yield doubt
            return
        filters = [node for node in _nodes(tree) if node["type"] == "filter_projection"]
        for node in filters:
            yield from self._names_in_filter(node["children"][2])
            yield from self._condition(node["children"][2])
            yield from self._position_after_filter(node)
        if is_condition:
            yield from self._condition(tree)
            yield from self._unverifiable(tree)

    @property
    def _roots(self) -> tuple[str, str]:
        in_scope = self.trace.holders[id(self.expression.tree)].members or {}
        return "input", "result" if "result" in in_scope else "steps"

    def _condition(self, tree: Node) -> Iterator[Doubt]:
        for node in _tested(tree):
            yield from self._truth(node)
        for node in _nodes(tree):
            kind, children = _kind(node), node["children"]
            if kind == "comparator":
                yield from self._comparison(children[0], children[1], ordered=node["value"] in ORDERINGS)
            elif kind == "contains" and children[0]["type"] == "multi_select_list":
                for choice in children[0]["children"]:
                    yield from self._comparison(children[1], choice, ordered=False)
            elif kind == "not_expression":
                yield from (doubt for inner in _tested(node) for doubt in self._truth(inner))
            elif kind in _LOGIC and (children[0]["type"] == "literal" or children[1].get("value") is True):
                yield _FIXED_VALUE
            elif kind in _LOGIC:
                yield from _contradiction(node)
            elif kind == "pipe" and _kind(children[0]) in ("and_expression", "comparator", "not_expression"):
                reason = Message("| takes all that stands before it, && and == too.")
                yield ("error", reason, Message("Put brackets around the pipe."))
            elif kind == "pipe" and any(name in self._roots for name in self._unlisted(children[1])):
                reason = Message("After |, input and {other} are out of reach.", other=self._roots[1])
                yield ("error", reason, Message("Put brackets around the pipe."))

    def _truth(self, node: Node) -> Iterator[Doubt]:
        element = self._value(node).element
        if node["type"] == "literal" and node["value"] not in (None, "", [], {}) and node["value"] is not False:
            if node is not self.expression.tree or node["value"] is not True:
                yield _FIXED_VALUE
        elif node["type"] in ("multi_select_list", "multi_select_dict"):
            reason = Message("A list or object that is written out is always true.")
            yield ("error", reason, Message("Join conditions with && or ||."))
        elif self._types(node) == {"number"}:
            yield "error", Message("A number is tested, and every number is true, even zero."), COUNT_FIX
        elif element and _named(element.types) == {"boolean"}:
            yield "error", Message("A list of true and false is tested, which is true whatever it holds."), LIST_FIX

    def _comparison(self, left: Node, right: Node, *, ordered: bool) -> Iterator[Doubt]:
        types = self._types(left), self._types(right)
        if all(types) and not types[0] & types[1]:
            first, second = (comma_list(sorted(one), " or ") for one in types)
            reason = Message(
                "A value of type {first} is compared with {second}, so the answer is always the same.",
                first=first,
                second=second,
            )
            yield "error", reason, LIST_FIX if "array" in types[0] | types[1] else TYPE_FIX
            return
        for one, other in ((left, right), (right, left)):
            if ordered:
                yield from self._ordering(one)
            elif _kind(one) == "type" and other["type"] == "literal" and other["value"] not in _TYPE_NAMES:
                reason = Message("type() never gives {value}.", value=shown(other["value"]))
                yield ("error", reason, Message("It gives {type_names}.", type_names=comma_list(_TYPE_NAMES)))
            elif _kind(one) != "type" and other["type"] == "literal" and other["value"] is not None:
                yield from self._choice(self._value(one), other["value"])
                name = self._value(one).name
                if name in self.optional_inputs and is_empty_literal(other) and not mentions_null(self.expression.tree):
                    reason = Message("{name} may be left out, and null is not equal to an empty value.", name=name)
                    yield ("warning", reason, EMPTY_FIX)

    def _ordering(self, node: Node) -> Iterator[Doubt]:
        types, name = self._types(node), self._value(node).name
        if (types and not types & {"number", "string"}) or (node["type"] == "literal" and node["value"] is None):
            reason = Message("Only numbers and text can be compared by size.")
            yield ("error", reason, Message("For a range, write a > `1` && a < `5`."))
        elif name in self.optional_inputs and self.expression.text.count(name) == 1:
            fix = Message("Give the parameter a default, or begin with {name} != `null` &&.", name=name)
            yield "warning", Message("{name} may be left out, and null cannot be compared by size.", name=name), fix

    def _choice(self, value: Value, wanted: Any) -> Iterator[Doubt]:
        choices = [shape.options for shape in value.shapes if shape.types != {"null"}]
        if choices and None not in choices:
            options = [option for some in choices for option in some or ()]
            if wanted not in options:
                fix = did_you_mean(str(wanted), map(str, options), 0.6) or Message(
                    "It is one of {options}.", options=shown(options)
                )
                reason = Message(
                    "{name} is never {wanted}, by {schema}.",
                    name=value.name,
                    wanted=shown(wanted),
                    schema=value.schema,
                )
                yield ("error", reason, fix)
        elif wanted in ("null", "None"):
            reason = Message("'{wanted}' is text, which a missing value never equals.", wanted=wanted)
            yield ("warning", reason, Message("Write `null`, in backticks."))

    def _names_in_filter(self, condition: Node) -> Iterator[Doubt]:
        """Within a filter any name is a field of the item, so nothing else shows these slips."""
        in_scope = self.trace.holders[id(self.expression.tree)].members or {}
        paths = {node["children"][0].get("value") for node in _nodes(condition) if _begins_with_name(node)}
        for name in self._unlisted(condition):
            quoted = re.escape(json.dumps(name, ensure_ascii=False))
            if name.lower() in _WORDS:
                reason = Message("{name} is read as a field's name.", name=name)
                yield ("error", reason, Message("Put it in backticks: `{words}`.", words=_WORDS[name.lower()]))
            elif name in in_scope and (name in paths or name in ("item", "index")):
                fix = Message(
                    "Pass the value to a step that filters. For a field of that name, write @.{name}.", name=name
                )
                reason = Message("A filter sees only its own item, so {name} is read as a field of that.", name=name)
                yield ("error", reason, fix)
            elif re.search(rf"[=<>,]\s*{quoted}(?!\s*[.\[=!<>])", self.expression.text):
                fix = Message("Text goes in single quotes: '{name}'. For a field, write @.\"{name}\".", name=name)
                reason = Message('"{name}" is in double quotes, so it is read as a field\'s name.', name=name)
                yield ("error", reason, fix)

    def _position_after_filter(self, node: Node) -> Iterator[Doubt]:
        each = node["children"][1]
        first = next((one for one in _starts(each) if one["type"] == "index_expression"), None)
        if first is None or [child["type"] for child in first["children"][:2]] != ["identity", "index"]:
            return
        if "array" not in _named(self._value(first["children"][0]).types):
            reason = Message("A position straight after a filter applies to each match, and not to the list of them.")
            yield "error", reason, Message("Write rows[?...] | [0].")

    def _unverifiable(self, tree: Node) -> Iterator[Doubt]:
        """A field that is only tested may be left out on purpose, so a run cannot tell that its name is wrong."""
        for node in _tested(tree):
            last = node["children"][-1] if node["type"] == "subexpression" else node
            holder = self.trace.holders.get(id(last), ANYTHING)
            listed = holder.members is not None or any(shape.properties for shape in holder.shapes)
            if last["type"] == "field" and not listed and last["value"] not in self.declared:
                reason = Message(
                    'No schema lists "{value}", so a wrong name would be taken for false.', value=last["value"]
                )
                yield (
                    "warning",
                    reason,
                    Message("List it in `returns` or `parameters`, or compare it, as in a == `true`."),
                )

    def _unlisted(self, tree: Node) -> Iterator[str]:
        """The names that paths begin with, unless a schema lists them."""
        if tree["type"] == "field":
            holder = self.trace.holders.get(id(tree), ANYTHING)
            if not any(tree["value"] in shape.properties for shape in holder.shapes):
                yield tree["value"]
        for child in _children(tree)[: 1 if tree["type"] in (*_PATHS, "pipe") else None]:
            yield from self._unlisted(child)

    def _value(self, node: Node) -> Value:
        return self.trace.values.get(id(node), ANYTHING)

    def _types(self, node: Node) -> set[str]:
        """Returns the types that a node may give, or none if they are not known."""
        if node["type"] == "literal":
            return _named([type_of(node["value"])])
        if node["type"] == "pipe":
            return self._types(node["children"][1])
        return {_TYPES[_kind(node)]} if _kind(node) in _TYPES else _named(self._value(node).types)


_FIXED_VALUE: Doubt = (
    "error",
    Message("A fixed value is tested, so the answer is always the same."),
    Message(
        "Write each comparison out, as in a == 'x' || a == 'y'. For a switch that is on unless set, write a != `false`."
    ),
)


def _contradiction(node: Node) -> Iterator[Doubt]:
    """A value always differs from one of two others, and never equals both."""
    either = node["type"] == "or_expression"
    compared = [
        child["children"]
        for child in node["children"]
        if child["type"] == "comparator" and child["value"] == ("ne" if either else "eq")
    ]
    if len(compared) == 2 and all(fixed["type"] == "literal" for _, fixed in compared):
        (first, one), (second, other) = compared
        if first == second and one != other:
            fix = Message("For neither, write a != 'x' && a != 'y'. For either, write a == 'x' || a == 'y'.")
            if either:
                yield "error", Message("One value is compared with two, so this is always true."), fix
            else:
                yield "error", Message("One value is compared with two, so this is always false."), fix


def _named(types: Collection[str] | None) -> set[str]:
    return {"number" if name == "integer" else name for name in types or () if name != "null"}


def _kind(node: Node) -> str:
    return str(node["value"] if node["type"] == "function_expression" else node["type"])


def _begins_with_name(node: Node) -> bool:
    return bool(node["type"] == "subexpression" and node["children"][0]["type"] == "field")


def _children(node: Node) -> list[Node]:
    return [child for child in node["children"] if isinstance(child, dict)]


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _starts(node: Node) -> Iterator[Node]:
    """A path, and each shorter one that it begins with."""
    yield node
    if node["type"] in _PATHS:
        yield from _starts(node["children"][0])


def _tested(node: Node) -> Iterator[Node]:
    """The parts of a condition whose truth decides it."""
    if node["type"] in (*_LOGIC, "not_expression"):
        for child in node["children"]:
            yield from _tested(child)
    else:
        yield node
