"""The rules that a profile is made of. Each checks a value, says itself in words, and may become an `expect`."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

from skillapp.config.message import Message, comma_list
from skillapp.results.flags import Flag, FlagKind
from skillapp.results.paths import IDS, ITEMS, path_to, steps_of
from skillapp.results.symptoms import empty_flag
from skillapp.results.values import listed, named, shape_of, shown, shown_shape, type_of

_SEARCHED = 10_000
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Rule:
    at: str
    """The path of the values that it checks."""
    terms: tuple[Any, ...]
    """What was learned: types, a key, bounds, values, shapes or an argument's name."""
    always: bool = False
    """Every result had this path, with one type, so an expectation need not allow for anything else."""

    kind: ClassVar[str]
    checks: ClassVar[str] = ""
    """The type of the values that it says anything about."""

    @property
    def id(self) -> str:
        """It stays the same when the profile is learned again."""
        return f"{self.kind}:{self.path}"

    @property
    def path(self) -> str:
        return self.at

    @property
    def words(self) -> Message:
        raise NotImplementedError

    @property
    def expectation(self) -> str:
        """The rule as JMESPath over `input` and `result`, or "" where JMESPath cannot say it."""
        steps = steps_of(self.at)
        return "" if IDS in steps else self._expectation("result", steps)

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        raise NotImplementedError

    def flag(self, value: Any, *, keep_values: bool) -> Flag:
        return Flag(FlagKind.UNUSUAL, self.path, self._complaint(value, keep_values))

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        raise NotImplementedError

    def _condition(self, subject: str) -> str:
        return ""

    def _expectation(self, subject: str, steps: list[str]) -> str:
        for number, step in enumerate(steps):
            if step == ITEMS:
                each = self._expectation("@", steps[number + 1 :])
                return each and f"!({subject}[?!({each})])"
            field = step if step.startswith('"') else _identifier(step)
            subject = field if subject == "@" else f"{subject}.{field}"
        condition = self._condition(subject)
        if condition and self.checks and not self.always:
            return f"type({subject}) != '{self.checks}' || ({condition})"
        return condition


class Types(Rule):
    kind = "type"

    @property
    def words(self) -> Message:
        return Message("{place} has the type {types}.", place=named(self.at), types=" | ".join(self.terms))

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return type_of(value) in self.terms

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        return Message(
            "{place} has the type {type}, and usually has the type {types}.",
            place=named(self.at),
            type=type_of(value),
            types=" | ".join(self.terms),
        )

    def _condition(self, subject: str) -> str:
        types = self.terms if self.always else sorted({*self.terms, "null"})
        return " || ".join(f"type({subject}) == '{name}'" for name in types)


class Present(Rule):
    kind, checks = "present", "object"

    @property
    def path(self) -> str:
        return path_to(self.at, self.terms[0])

    @property
    def words(self) -> Message:
        return Message("{place} is always there.", place=named(self.path))

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return type(value) is not dict or self.terms[0] in value

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        return Message("{place} is missing, and is usually there.", place=named(self.path))

    def _condition(self, subject: str) -> str:
        return f"contains(keys({subject}), {_literal(self.terms[0])})"


class Range(Rule):
    kind, checks = "range", "number"

    @cached_property
    def limits(self) -> tuple[float, float]:
        """A number may be up to twice outside the range that was seen."""
        low, high = self.terms
        return min(low / 2, low * 2), max(high / 2, high * 2)

    @property
    def words(self) -> Message:
        low, high = map(shown, self.terms)
        if low == high:
            return Message("{place} is about {value}.", place=named(self.at), value=low)
        return Message("{place} is between about {low} and {high}.", place=named(self.at), low=low, high=high)

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return type(value) not in (int, float) or self.limits[0] <= value <= self.limits[1]

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        if not keep_values:
            return Message("{place} is far outside its usual range.", place=named(self.at))
        return Message(
            "{place} is {value}, far outside its usual range of {low} to {high}.",
            place=named(self.at),
            value=shown(value),
            low=shown(self.terms[0]),
            high=shown(self.terms[1]),
        )

    def _condition(self, subject: str) -> str:
        low, high = map(_literal, self.limits)
        return f"{subject} >= {low} && {subject} <= {high}"


class Values(Rule):
    kind, checks = "values", "string"

    @property
    def words(self) -> Message:
        return Message(
            "{place} is {values}.",
            "{place} is one of {values}.",
            place=named(self.at),
            values=listed(map(shown, self.terms)),
            count=len(self.terms),
        )

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return type(value) is not str or value in self.terms

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        if not keep_values:
            return Message("{place} has a value that it usually does not.", place=named(self.at))
        return Message("{place} has the new value {value}.", place=named(self.at), value=shown(value))

    def _condition(self, subject: str) -> str:
        return f"contains([{comma_list(map(_literal, self.terms))}], {subject})"


class Shapes(Rule):
    kind = "shapes"

    @property
    def words(self) -> Message:
        return Message(
            "{place} has the format {shapes}.",
            "{place} has one of the formats {shapes}.",
            place=named(self.at),
            shapes=listed(map(shown_shape, self.terms)),
            count=len(self.terms),
        )

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return type(value) is not str or shape_of(value) in self.terms

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        return Message(
            "{place} has the format {shape}, and usually has {shapes}.",
            place=named(self.at),
            shape=shown_shape(shape_of(value)),
            shapes=listed(map(shown_shape, self.terms)),
        )


class Repeats(Rule):
    kind = "repeats"

    @staticmethod
    def matches(value: Any, argument: Any) -> bool:
        return bool(value == argument)

    @property
    def words(self) -> Message:
        return Message("{place} repeats the argument `{name}`.", place=named(self.at), name=self.terms[0])

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        argument = arguments.get(self.terms[0])
        return argument is None or type(value) not in (str, int, float) or self.matches(value, argument)

    def _complaint(self, value: Any, keep_values: bool) -> Message:
        return Message(
            "{place} does not repeat the argument `{name}`, as it usually does.",
            place=named(self.at),
            name=self.terms[0],
        )

    def _condition(self, subject: str) -> str:
        # A filter sees only its own item, and not `input`.
        if ITEMS in steps_of(self.at) or not self.always:
            return ""
        argument = f"input.{_identifier(self.terms[0])}"
        return f"{argument} == `null` || {self._comparison(subject, argument)}"

    def _comparison(self, subject: str, argument: str) -> str:
        return f"{subject} == {argument}"


class Mentions(Repeats):
    kind = "mentions"

    @staticmethod
    def matches(value: Any, argument: Any) -> bool:
        return type(value) is str and type(argument) in (str, int) and value.find(str(argument), 0, _SEARCHED) >= 0

    @property
    def words(self) -> Message:
        return Message("{place} has the argument `{name}` in its text.", place=named(self.at), name=self.terms[0])

    def _comparison(self, subject: str, argument: str) -> str:
        return f"contains({subject}, to_string({argument}))"


class MainList(Rule):
    kind = "list"

    @property
    def words(self) -> Message:
        return Message("{place} is the main list, so a result with nothing in it is empty.", place=named(self.at))

    def allows(self, value: Any, arguments: dict[str, Any]) -> bool:
        return bool(value != [])

    def flag(self, value: Any, *, keep_values: bool) -> Flag:
        return empty_flag(self.at)


RULES = {rule.kind: rule for rule in (Types, Present, Range, Values, Shapes, Repeats, Mentions, MainList)}
_STRUCTURAL = {cast(Message, rule("", ("",)).flag(None, keep_values=False).message).forms for rule in (Types, Present)}


def is_structural(message: str) -> bool:
    """Whether a flag's message says that a field is missing or has another type. A stored flag names no rule."""
    return isinstance(message, Message) and message.forms in _STRUCTURAL


def _identifier(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) else json.dumps(key, ensure_ascii=False)


def _literal(value: Any) -> str:
    if isinstance(value, str) and value.isprintable() and not {"'", "\\"} & set(value):
        return f"'{value}'"
    return "`" + json.dumps(value).replace("`", "\\u0060") + "`"
