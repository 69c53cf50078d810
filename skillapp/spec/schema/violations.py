"""Every way in which a value does not fit its shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from skillapp.config.message import Message, comma_list
from skillapp.spec.schema.formatting import expected, listed, nearest
from skillapp.spec.schema.shape import Shape, type_of
from skillapp.spec.schema.subschemas import Path

MOST_VIOLATIONS = 25
_MOST_VALUES_TO_EXPLAIN = 2000
_KINDS = {
    keyword: kind
    for kind, keywords in {
        "type": "type",
        "enum": "enum const",
        "format": "format",
        "pattern": "pattern",
        "range": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "length": "minLength maxLength minItems maxItems minProperties maxProperties",
        "repeated": "uniqueItems",
    }.items()
    for keyword in keywords.split()
}


@dataclass(frozen=True)
class Violation:
    path: Path
    kind: str
    """`missing`, `unknown`, `type`, `enum`, `format`, `pattern`, `range`, `length`, `repeated` or `rule`."""
    shape: Shape
    """The shape that the value had to fit. For an `unknown` field, the shape of the object that holds it."""
    value: Any = None
    rule: str = ""
    """The demand of a `rule` violation, as the end of a sentence that begins "It must"."""


def violations(shape: Shape, value: Any) -> list[Violation]:
    return list(islice(_violations(shape, value, ()), MOST_VIOLATIONS))


def _violations(shape: Shape, value: Any, path: Path) -> Iterator[Violation]:
    if shape.accepts(value):
        return
    if not _has_type(shape, value):
        yield Violation(path, "type", shape, value)
        return
    meant, explained = shape.meant_for(value), set()
    if isinstance(value, dict | list):
        for violation in _inside(meant, value, path):
            explained.add(violation.path[len(path)])
            yield violation
    own = list(_own(meant, value, path, explained)) if _is_small(value) else []
    yield from own or ([] if explained else [Violation(path, "rule", shape, value, must_be(shape))])


def _has_type(shape: Shape, value: Any) -> bool:
    return type_of(value) in shape.types or (
        isinstance(value, float) and value.is_integer() and "integer" in shape.types
    )


def _inside(shape: Shape, value: dict[str, Any] | list[Any], path: Path) -> Iterator[Violation]:
    if isinstance(value, dict):
        yield from (Violation((*path, n), "missing", shape.child(n)) for n in shape.required if n not in value)
    for step, held, child in shape.members(value):
        if not child.types and isinstance(step, str) and step not in shape.properties:
            yield Violation((*path, step), "unknown", shape, held)
        else:
            yield from _violations(child, held, (*path, step))


def _own(shape: Shape, value: Any, path: Path, explained: set[str | int]) -> Iterator[Violation]:
    """Yields what the members do not explain: limits on the value itself, and rules that tie its members together."""
    said = set()
    for error in shape.validator.errors(value):
        keyword, facts = error.kind.name, error.kind.as_dict()
        if error.instance_path:
            if error.instance_path[0] not in explained:
                yield _conditional(shape, value, path, error.instance_path[0], error.schema_path[-1])
        elif keyword == "required":
            if (name := facts["property"]) not in explained:
                yield Violation((*path, name), "missing", shape.child(name))
        elif keyword == "unevaluatedProperties":
            yield from (Violation((*path, n), "unknown", shape) for n in facts["unexpected"] if n not in explained)
        elif kind := _KINDS.get(facts.get("keyword", keyword)):
            said.add(kind)
        elif rule := _rule(shape, keyword, facts, explained):
            yield Violation(path, "rule", shape, value, rule)
    if said:
        yield Violation(path, min(said, key=list(_KINDS.values()).index), shape, value)


def _conditional(shape: Shape, value: Any, path: Path, step: str | int, keyword: str | int) -> Violation:
    rule = Message('meet the "{keyword}" rule that applies given the other values', keyword=keyword)
    held = value.get(step) if isinstance(value, dict) else value[step]
    return Violation((*path, step), "rule", shape.child(step), held, rule)


def _rule(shape: Shape, keyword: str, facts: dict[str, Any], explained: set[str | int]) -> str:
    if keyword in ("anyOf", "oneOf"):
        return _union_rule(shape, keyword) if shape.branches else ""
    if keyword == "not" and isinstance(facts["schema"], dict) and set(facts["schema"]) == {"required"}:
        return Message("not have all of {fields}", fields=listed(facts["schema"]["required"]))
    if keyword in ("additionalProperties", "falseSchema") and explained:
        return ""
    return Message('meet the "{keyword}" rule of its schema', keyword=keyword)


def _union_rule(shape: Shape, keyword: str) -> str:
    choices = [[name for name in leaf.required if name not in shape.required] for leaf in shape.alternatives]
    if not all(choices) or len(set(map(tuple, choices))) < len(choices):
        return (
            Message("be exactly one of: {expected}", expected=expected(shape)) if keyword == "oneOf" else must_be(shape)
        )
    fields = comma_list(map(listed, choices), "; ")
    if keyword == "oneOf":
        return Message("have exactly one of: {fields}", fields=fields)
    return Message("have at least one of: {fields}", fields=fields)


def must_be(shape: Shape) -> str:
    """Returns the rule that a value fits the shape."""
    return Message("be {expected}", expected=expected(shape))


def _is_small(value: Any) -> bool:
    """The validator lists every error before it gives the first, which takes seconds on a huge wrong array."""
    waiting = [value]
    for item in waiting:
        if isinstance(item, dict | list):
            waiting.extend(item.values() if isinstance(item, dict) else item)
        if len(waiting) > _MOST_VALUES_TO_EXPLAIN:
            return False
    return True


def nearest_option(violation: Violation) -> str | None:
    options = [option for leaf in violation.shape.alternatives for option in leaf.options or ()]
    return nearest(violation.value, options) if isinstance(violation.value, str) else None
