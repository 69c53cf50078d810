"""Evaluates conditions, which are a step's `if` and every filter, and fails where JMESPath's answer would mislead.

It never gives another answer than JMESPath does. Its messages repeat no value, as the caller may not see every result.
"""

import difflib
import operator
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from jmespath.exceptions import JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from skillapp.config.message import Message, comma_list
from skillapp.spec.model import name_key
from skillapp.spec.workflow.expressions import FUNCTIONS, OPTIONS, BadExpression, Expression, Node, Scope, is_true

ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
COUNT_FIX = Message("Compare it, as in a > `0`, or write a != `null` to ask whether it is there.")
TYPE_FIX = Message(
    "Text goes in single quotes, and numbers and `true` in backticks. to_number() and to_string() convert."
)
EMPTY_FIX = Message("Test the value alone, as in a or !(a), which counts both as empty.")
LIST_FIX = Message("Filter it, as in rows[?ok], or take one item, as in rows[0].ok.")
_KINDS = {
    str: Message("text"),
    int: Message("a number"),
    float: Message("a number"),
    bool: Message("true or false"),
    list: Message("a list"),
    dict: Message("an object"),
}
_MOST_COMPARED = 200


class BadCondition(BadExpression):
    """No branch can be taken."""


class _AnyField:
    def __contains__(self, name: object) -> bool:
        return True


ANY_FIELD = _AnyField()


@dataclass(frozen=True)
class _Place:
    """The point in an expression that the evaluation has reached."""

    in_condition: bool = False
    compared: bool = False
    negated: bool = False
    items: "_Items | None" = None


class _Items:
    """The items of a projection. They need not be alike, so a field is absent only if none of them has it."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self.excused: set[tuple[str, bool]] = set()

    @cached_property
    def names(self) -> set[str]:
        return field_names(self._values)


class StrictInterpreter(TreeInterpreter):
    def __init__(self, declared: Callable[[str], Container[str]], *, is_condition: bool) -> None:
        """`declared` takes "input" or "steps.ID", and gives the fields that are known to be sometimes left out."""
        super().__init__(OPTIONS)
        self._declared, self._is_condition = declared, is_condition
        self._place, self._source = _Place(), ""
        self._scope: Scope = {}
        self._tree: Node = {}

    def __call__(self, expression: Expression, scope: Scope) -> Any:
        self._scope, self._tree = scope, expression.tree
        try:
            return self.visit(_tested(expression.tree) if self._is_condition else expression.tree, scope)
        except _Misleading as error:
            raise BadCondition(
                Message("In {expression}, {reason}", expression=expression, reason=error.reason), error.fix
            ) from None

    def visit_tested(self, node: Node, current: Any) -> Any:
        [child] = node["children"]
        with self._at(in_condition=True, compared=False):
            if child["type"] in ("and_expression", "or_expression"):
                return self.visit(child | {"children": [_tested(one) for one in child["children"]]}, current)
            try:
                value = self.visit(child, current)
            except JMESPathTypeError as error:
                raise _Misleading(
                    Message(
                        "{function}() needs {needs}.",
                        function=error.function_name,
                        needs=comma_list(error.expected_types, " or "),
                    )
                ) from None
            except (TypeError, ValueError, ArithmeticError):
                raise _Misleading(Message("a value has a type that cannot be worked with."), TYPE_FIX) from None
        if _is_number(value) and value == 0:
            raise _Misleading(Message("a zero is tested, which JMESPath takes for true."), COUNT_FIX)
        if isinstance(value, str) and value.strip().lower() in ("false", "0"):
            raise _Misleading(
                Message("text that reads as false is tested, and any text is true."), Message("Compare it with ==.")
            )
        if isinstance(value, list) and value and all(isinstance(one, bool) for one in value) and not all(value):
            raise _Misleading(Message("a list of true and false is tested, which is true whatever it holds."), LIST_FIX)
        return value

    def visit_not_expression(self, node: Node, current: Any) -> Any:
        if not self._place.in_condition:
            return super().visit_not_expression(node, current)
        with self._at(negated=True):
            return not is_true(self.visit(_tested(node["children"][0]), current))

    def visit_or_expression(self, node: Node, current: Any) -> Any:
        with self._at(compared=False):
            return super().visit_or_expression(node, current)

    def visit_comparator(self, node: Node, current: Any) -> Any:
        if not self._place.in_condition:
            return super().visit_comparator(node, current)
        asks_for_null = any(child["type"] == "literal" and child["value"] is None for child in node["children"])
        with self._at(compared=not asks_for_null):
            left, right = (self.visit(child, current) for child in node["children"])
        if node["value"] in ORDERINGS:
            self._require_ordered(left, right, ORDERINGS[node["value"]])
        else:
            _require_comparable(left, right)
            self._require_present(node, left, right)
        return super().visit_comparator(node | {"children": [_literal(left), _literal(right)]}, current)

    def visit_function_expression(self, node: Node, current: Any) -> Any:
        name = node["value"]
        with self._at(compared=name == "contains" or (self._place.compared and name in ("to_number", "to_string"))):
            arguments = [self.visit(child, current) for child in node["children"]]
        with self._at(compared=False):  # For the references that sort_by() and its like evaluate.
            result = FUNCTIONS.call_function(name, arguments)
        if name == "contains" and self._place.in_condition and isinstance(arguments[0], list) and not result:
            for item in arguments[0]:
                _require_comparable(item, arguments[1])
        if name == "to_number" and self._place.compared and result is None and _has_digits(arguments[0]):
            fix = Message("Have the skill give a number. To pass over such text, write (to_number(a) || `0`).")
            raise _Misleading(Message("to_number() cannot read text with a separator or a unit, and gives null."), fix)
        return result

    def visit_filter_projection(self, node: Node, current: Any) -> Any:
        source, each, condition = node["children"]
        items = self._items(source, current)
        with self._at(items=_Items(items), negated=False):
            return super().visit_filter_projection(
                node | {"children": [_literal(items), each, _tested(condition)]}, current
            )

    def visit_projection(self, node: Node, current: Any) -> Any:
        source, each = node["children"]
        items = self._items(source, current)
        with self._at(items=_Items(items)):
            return super().visit_projection(node | {"children": [_literal(items), each]}, current)

    def visit_flatten(self, node: Node, current: Any) -> Any:
        return super().visit_flatten(
            node | {"children": [_literal(self._items(node["children"][0], current))]}, current
        )

    def visit_index(self, node: Node, current: Any) -> Any:
        self._require_list(current)
        return super().visit_index(node, current)

    def visit_field(self, node: Node, current: Any) -> Any:
        name = node["value"]
        if current is self._scope:
            self._source = name
        elif current is self._scope.get("steps"):
            self._source = f"steps.{name}"
        elif self._place.in_condition and isinstance(current, dict):
            if name not in current:
                self._require_optional(name, current)
        elif self._place.in_condition and current is not None:
            raise _Misleading(
                Message(
                    '"{name}" is read from {current}, which has no fields.', name=name, current=_KINDS[type(current)]
                )
            )
        return super().visit_field(node, current)

    def _items(self, source: Node, current: Any) -> Any:
        self._require_list(items := self.visit(source, current))
        return items

    def _require_list(self, value: Any) -> None:
        if self._place.in_condition and not isinstance(value, list | None):
            raise _Misleading(
                Message("[] is applied to {value}.", value=_KINDS[type(value)]),
                Message("For the first of many matches, write | [0]."),
            )

    def _require_optional(self, name: str, holder: dict[str, Any]) -> None:
        items, compared = self._place.items, self._place.compared
        if items and ((name, compared) in items.excused or name in items.names):
            return
        if name not in self._declared(self._source):
            if is_misspelt(name, items.names if items else holder):
                raise _Misleading(Message('there is no field "{name}", but one that is spelt much like it.', name=name))
            if compared and self._source.startswith("steps."):
                fix = Message(
                    "If it may be left out, list it in `returns`, or give a stand-in, as in ({name} || '').", name=name
                )
                raise _Misleading(
                    Message(
                        '"{name}" is compared, but {source} has no such field there.', name=name, source=self._source
                    ),
                    fix,
                )
        if items:
            items.excused.add((name, compared))

    def _require_present(self, comparison: Node, left: Any, right: Any) -> None:
        """`a != ''` asks whether there is a value, and is true when there is none."""
        with_empty = any(map(is_empty_literal, comparison["children"]))
        if with_empty and None in (left, right) and not mentions_null(self._tree):
            raise _Misleading(Message("null is compared with an empty value, and never equals it."), EMPTY_FIX)

    def _require_ordered(self, left: Any, right: Any, order: Callable[[Any, Any], bool]) -> None:
        if left is None or right is None:
            # An item that lacks the value is no match, as in SQL. Its negation would make it one.
            if self._place.items is None or self._place.negated:
                fix = Message("Give it a stand-in, as in (a || `0`), or begin with a != `null` &&.")
                raise _Misleading(Message("null is compared by size, and is neither more nor less."), fix)
        elif isinstance(left, str) and isinstance(right, str):
            numbers = as_number(left), as_number(right)
            if None not in numbers and order(*numbers) != order(left, right):
                raise _Misleading(
                    Message("numbers are compared as text, where '10' is less than '9'."), "Use to_number()."
                )
        elif not (_is_number(left) and _is_number(right)):
            raise _Misleading(
                Message("{left} is compared by size with {right}.", left=_KINDS[type(left)], right=_KINDS[type(right)]),
                TYPE_FIX,
            )

    @contextmanager
    def _at(self, **changes: Any) -> Iterator[None]:
        before, self._place = self._place, replace(self._place, **changes)
        try:
            yield
        finally:
            self._place = before


class _Misleading(BadExpression):
    """Its reason still lacks the expression that it is about."""


def field_names(value: Any) -> set[str]:
    """The keys of every object within a value."""
    return {name for part in parts_of(value) if isinstance(part, dict) for name in part}


def property_names(schema: Any) -> set[str]:
    """The properties that a schema lists, at any depth."""
    listed = (part.get("properties") for part in parts_of(schema) if isinstance(part, dict))
    return {name for properties in listed if isinstance(properties, dict) for name in properties}


def parts_of(value: Any) -> list[Any]:
    """A value, and all that it holds."""
    parts = [value]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return parts


def is_misspelt(name: str, present: Collection[str]) -> bool:
    keys = [name_key(key[:100]).replace("_", "") for key in islice(present, _MOST_COMPARED)]
    return bool(difflib.get_close_matches(name_key(name).replace("_", ""), keys, n=1, cutoff=0.75))


def is_empty_literal(node: Node) -> bool:
    return node["type"] == "literal" and node["value"] in ("", [], {})


def mentions_null(tree: Node) -> bool:
    return any(part == _literal(None) for part in parts_of(tree))


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _require_comparable(left: Any, right: Any) -> None:
    """Values of two types are never equal. That misleads only if they look alike, or one holds many."""
    if left is None or right is None or _KINDS[type(left)] == _KINDS[type(right)]:
        return
    if isinstance(left, dict | list) or isinstance(right, dict | list) or _reading(left) == _reading(right):
        fix = LIST_FIX if list in (type(left), type(right)) else TYPE_FIX
        raise _Misleading(
            Message(
                "{left} is compared with {right}, and never equals it.",
                left=_KINDS[type(left)],
                right=_KINDS[type(right)],
            ),
            fix,
        )


def _reading(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {"true": True, "false": False}.get(value.strip().lower(), as_number(value))


def _has_digits(value: Any) -> bool:
    return isinstance(value, str) and any(map(str.isdigit, value))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _tested(node: Node) -> Node:
    return node if node["type"] == "tested" else {"type": "tested", "children": [node]}


def _literal(value: Any) -> Node:
    return {"type": "literal", "value": value, "children": []}
