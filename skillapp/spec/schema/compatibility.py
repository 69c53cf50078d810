"""Checks that every value which one shape accepts is accepted by another. In doubt, it reports a break."""

import json
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from skillapp.config.message import Message
from skillapp.spec.model import Schema
from skillapp.spec.schema.formatting import LIMIT_WORDS, TYPE_WORDS, expected, listed, type_names
from skillapp.spec.schema.repairs import Repairer
from skillapp.spec.schema.shape import Shape
from skillapp.spec.schema.subschemas import Path, at, children, resolve, walk

Where = tuple[str, ...]
"""Field names, with `[]` for the items of an array."""
Break = tuple[Where, Message]
"""A place, and a sentence whose `subject` the caller fills in with the name of that place."""

_ANNOTATIONS = {
    "description",
    "title",
    "examples",
    "example",
    "default",
    "deprecated",
    "$comment",
    "$defs",
    "definitions",
}
_FLOORS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_CEILINGS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
# Rules that are not reasoned about. Each group is compatible only when it is unchanged.
_OPAQUE = (
    ("not",),
    ("if", "then", "else"),
    ("contains", "minContains", "maxContains"),
    ("dependentRequired",),
    ("dependentSchemas",),
    ("dependencies",),
    ("propertyNames",),
    ("patternProperties",),
    ("$dynamicRef",),
    ("$recursiveRef",),
)
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


def fingerprint(shape: Shape) -> str:
    """Returns a text that is equal for shapes that are written alike, descriptions aside."""
    root = shape.document.root
    return _fingerprint(root, {"allOf": [at(root, place) for place in shape.places]})


def _fingerprint(root: Schema, schema: Schema) -> str:
    reached, waiting = {"": _bare(schema)}, [""]
    for name in waiting:
        for _, part in walk(reached[name]):
            if isinstance(reference := part.get("$ref"), str) and reference not in reached:
                target = at(root, resolve(root, reference) or ())
                reached[reference] = _bare({"allOf": [target], "anchors": None if "/" in reference else root})
                waiting.append(reference)
    return json.dumps(reached, sort_keys=True)


def _bare(schema: Schema) -> Schema:
    bare = {k: v.copy() if isinstance(v, dict | list) else v for k, v in schema.items() if k not in _ANNOTATIONS}
    for path, child in list(children(bare)):
        at(bare, path[:-1])[path[-1]] = _bare(child)
    return bare


class Narrowing:
    """`renamed` maps an old parameter to the new one that takes its name as an alias."""

    def __init__(self, renamed: Mapping[str, str] | None = None) -> None:
        self._renamed = renamed or {}
        self._known: dict[tuple[Shape, Shape], list[Break]] = {}

    def between(self, old: Shape, new: Shape) -> list[Break]:
        return list(dict.fromkeys(self._compare(old, new, self._renamed)))

    def _below(self, step: str, old: Shape, new: Shape) -> list[Break]:
        if (old, new) not in self._known:
            # A recursive schema meets this pair again, and has then shown nothing new.
            self._known[old, new] = []
            self._known[old, new] = list(self._compare(old, new, {}))
        return [((step, *where), what) for where, what in self._known[old, new]]

    def _compare(self, old: Shape, new: Shape, renamed: Mapping[str, str]) -> Iterator[Break]:
        if not new.places or (not renamed and _same_draft(old, new) and fingerprint(old) == fingerprint(new)):
            return
        for leaf in old.alternatives:
            if leaf.options is not None:
                yield from _lost_options(leaf, new)
                continue
            for name in type_names(leaf.types):
                candidates = [other for other in new.alternatives if name in other.types]
                tries = [list(self._alternative(leaf, other, name, renamed)) for other in candidates]
                yield from min(tries, key=len, default=[((), _lost_type(old, new, name))])

    def _alternative(self, old: Shape, new: Shape, type_name: str, renamed: Mapping[str, str]) -> Iterator[Break]:
        if new.options is not None and not _covers(new, type_name):
            yield (), Message("{subject} must now be {wanted}.", subject="", wanted=expected(new))
        elif not all(_limit_holds(old, keyword, limit) for keyword, limit in _limits(new, type_name)):
            was, wanted = expected(old, 0), expected(new, 0)
            yield (), Message("{subject} was {was}, and must now be {wanted}.", subject="", was=was, wanted=wanted)
        for keyword in _unproven_rules(old, new, frozen=bool(renamed)):
            yield (
                (),
                Message(
                    '{subject} has a new or changed "{keyword}" rule, which may refuse what was accepted.',
                    subject="",
                    keyword=keyword,
                ),
            )
        if type_name == "object":
            yield from self._fields(old, new, renamed)
        elif type_name == "array":
            for index in range(max(old.positions, new.positions) + 1):
                yield from self._below("[]", old.child(index), new.child(index))

    def _fields(self, old: Shape, new: Shape, renamed: Mapping[str, str]) -> Iterator[Break]:
        was_required = {renamed.get(name, name) for name in old.required}
        for name in (name for name in new.required if name not in was_required):
            if name in old.properties:
                yield (name,), Message("{subject} is now required.", subject="")
            else:
                yield (name,), Message("{subject} is new, and required.", subject="")
        for name, shape in old.properties.items():
            if renamed.get(name, name) in new.properties:
                yield from self._below(name, shape, new.properties[renamed.get(name, name)])
            else:
                yield (name,), Message("{subject} was removed.", subject="")
        for name in (name for name in new.properties if name not in old.properties and name not in renamed.values()):
            # Where nothing was said of other fields, nobody was promised that this name would stay free.
            if old.child(name).places or name in old.required:
                yield from self._below(name, old.child(name), new.properties[name])
        if new.other_properties.types:
            yield from self._below("*", old.other_properties, new.other_properties)
        elif old.other_properties.types:
            yield (), Message("{subject} no longer takes fields that it does not name.", subject="")
        if new.other_properties.places and old.each("patternProperties") != new.each("patternProperties"):
            reason = Message(
                '{subject} has a changed "patternProperties" rule, which may refuse what was accepted.', subject=""
            )
            yield (), reason


def _same_draft(old: Shape, new: Shape) -> bool:
    return old.document.root.get("$schema") == new.document.root.get("$schema")


def _lost_type(old: Shape, new: Shape, type_name: str) -> Message:
    wanted = expected(new, 0)
    if not old.places or len(old.types) > 3:
        return Message("{subject} must now be {wanted}.", subject="", wanted=wanted)
    lost = Message("a fraction") if type_name == "number" and "integer" in new.types else TYPE_WORDS[type_name]
    return Message("{subject} can no longer be {lost}: it must be {wanted}.", subject="", lost=lost, wanted=wanted)


def _lost_options(old: Shape, new: Shape) -> Iterator[Break]:
    options = [option for option in old.options or () if old.accepts(option)]
    if lost := [option for option in options if not new.accepts(option)]:
        yield (), Message("{subject} can no longer be {values}.", subject="", values=listed(lost))
    spellings = (case(text) for text in options if isinstance(text, str) for case in (str.upper, str.lower, str.title))
    if not lost and any(_takes(old, text) and not _takes(new, text) for text in spellings):
        yield (), Message("{subject} no longer takes its choices in another letter case.", subject="")


def _takes(shape: Shape, value: Any) -> bool:
    return shape.accepts(Repairer().mend(shape, value))


def _covers(shape: Shape, type_name: str) -> bool:
    every = {"boolean": (True, False), "null": (None,)}.get(type_name)
    return every is not None and all(map(shape.accepts, every))


def _limits(shape: Shape, type_name: str) -> Iterator[tuple[str, Any]]:
    family = "number" if type_name == "integer" else type_name
    for keyword in (keyword for keyword, (limited, _) in LIMIT_WORDS.items() if limited == family):
        yield from ((keyword, limit) for limit in shape.each(keyword) if limit is not False)


def _limit_holds(old: Shape, keyword: str, limit: Any) -> bool:
    """Says whether what `old` accepts is within the limit already."""
    had = old.each(keyword)
    if limit is True and keyword.startswith("exclusive"):
        bound = keyword.removeprefix("exclusive").lower()
        return any(flag is True for flag in had) and bool(old.each(bound))
    if keyword == "multipleOf":
        steps = had if "number" in old.types else [*had, 1]
        return any(Fraction(str(step)) % Fraction(str(limit)) == 0 for step in steps)
    if keyword not in _FLOORS | _CEILINGS:
        return limit in had
    sign, bound = (1, "minimum") if keyword in _FLOORS else (-1, "maximum")
    if not keyword.lower().endswith(bound):
        return any(sign * value >= sign * limit for value in (had if sign < 0 else [*had, 0]))
    strict = [value for value in old.each(f"exclusive{bound.title()}") if not isinstance(value, bool)]
    closed = old.each(bound) + [value + sign for value in strict if "number" not in old.types and value % 1 == 0]
    return any(sign * value >= sign * limit for value in strict) or any(
        sign * value > sign * limit or (value == limit and keyword == bound) for value in closed
    )


def _unproven_rules(old: Shape, new: Shape, *, frozen: bool) -> Iterator[str]:
    """A rule may name a field, so with `frozen`, after a rename, even an unchanged one is not trusted."""
    had = {} if frozen else _rules(old)
    yield from (keyword for mark, keyword in _rules(new).items() if mark not in had)
    if not _same_draft(old, new) and "draft-04" in str(new.document.root.get("$schema")):
        yield "$schema"


def _rules(shape: Shape) -> dict[str, str]:
    root, found = shape.document.root, {}
    for place, part in shape.parts.items():
        groups: list[tuple[str, ...]] = [group for group in _OPAQUE if group[0] in part]
        if "oneOf" in part and not _exclusive(shape, place, len(part["oneOf"])):
            groups.append(("oneOf",))
        if "$ref" in part and resolve(root, part["$ref"]) is None:
            groups.append(("$ref",))
        groups += [(keyword, *part) for keyword in _UNEVALUATED if keyword in part]
        for group in groups:
            found[_fingerprint(root, {keyword: part[keyword] for keyword in group if keyword in part})] = group[0]
    return found


def _exclusive(shape: Shape, place: Path, count: int) -> bool:
    """Says whether no value can fit two branches of a `oneOf`, so that it means the same as `anyOf`."""
    branches = [shape.document.shape((*place, "oneOf", index)) for index in range(count)]
    return all(_apart(one, other) for index, one in enumerate(branches) for other in branches[:index])


def _apart(one: Shape, other: Shape) -> bool:
    shared = one.types & other.types
    if not shared or _no_shared_option(one, other):
        return True
    tags = (name for name in one.properties if name in one.required or name in other.required)
    return shared == {"object"} and any(_no_shared_option(one.child(name), other.child(name)) for name in tags)


def _no_shared_option(one: Shape, other: Shape) -> bool:
    return one.options is not None and not any(map(other.accepts, one.options))
