"""Repairs and problems as a model reads them, and as the health pages count them."""

import json
from typing import Any

from skillapp.config.message import Message, joined
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.formatting import TYPE_WORDS, expected, listed, nearest, shortened, shown
from skillapp.spec.schema.repairs import Repair
from skillapp.spec.schema.samples import samples
from skillapp.spec.schema.shape import type_of
from skillapp.spec.schema.subschemas import Path, field_name
from skillapp.spec.schema.violations import Violation, nearest_option

Note = dict[str, Any]
"""`field` (such as `items[0].count`), `parameter` (`items`), `kind` and `message`.

A problem may also have `expected`, `example`, `suggestion`, and `sent`: the JSON type of what was sent.
"""

_LONGEST_EXAMPLE = 200
_NO_ARGUMENT_CAN = Message("The application must supply it: no argument can.")


def _note(path: Path, kind: str, message: str, **more: Any) -> Note:
    place = {"field": _name(path), "parameter": _name(path[:1])}
    return place | {"kind": kind, "message": message} | {key: value for key, value in more.items() if value is not None}


def _name(path: Path) -> str:
    return shortened(field_name(path), 100)


def _sent_type(value: Any) -> str:
    return "number" if type_of(value) == "integer" else type_of(value)


class Feedback:
    """Never repeats the value of a secret parameter, of one from the context, or of one that it does not know."""

    def __init__(self, spec: SkillSpec, from_context: dict[str, str]) -> None:
        self._from_context = from_context
        self._secret = spec.secret_parameters
        self._aliases = spec.aliases

    @staticmethod
    def alias(name: str, alias: str) -> Note:
        return _note((name,), "alias", Message('"{alias}" was taken as "{name}".', alias=alias, name=name))

    @staticmethod
    def conflict(name: str, alias: str) -> Note:
        return _note(
            (name,),
            "conflict",
            Message(
                '"{alias}" is another name for "{name}", and they differ. Send only "{name}".', alias=alias, name=name
            ),
        )

    @staticmethod
    def overridden(name: str, key: str) -> Note:
        return _note(
            (name,),
            "context",
            Message('"{name}" comes from the caller\'s "{key}", so the argument was ignored.', name=name, key=key),
        )

    @staticmethod
    def unfit_for_header(key: str, *, given: bool) -> Note:
        source = "user_id" if key == "user_id" else f"context.{key}"
        if given:
            message = Message(
                "A header comes from the caller's {source}, which is not one line of text.", source=source
            )
        else:
            message = Message("A header comes from the caller's {source}, which is missing.", source=source)
        return _note((source,), "context", joined(message, _NO_ARGUMENT_CAN))

    def repair(self, repair: Repair) -> Note:
        name = _name(repair.path)
        if repair.kind == "null":
            message = Message('In "{name}", null was taken as left out.', name=name)
        elif repair.kind == "json":
            message = Message(
                'In "{name}", JSON text was read as {type}.', name=name, type=TYPE_WORDS[type_of(repair.after)]
            )
        elif self._is_private(repair.path):
            message = Message('In "{name}", the text was converted to what the schema asks for.', name=name)
        else:
            message = Message(
                'In "{name}", {before} was read as {after}.',
                name=name,
                before=shown(repair.before),
                after=shown(repair.after),
            )
        return _note(repair.path, repair.kind, message, sent=_sent_type(repair.before))

    def problems(self, violations: list[Violation]) -> list[Note]:
        return [self._problem(violation) for violation in violations]

    def _is_private(self, path: Path) -> bool:
        return not path or path[0] in self._secret or path[0] in self._from_context

    def _problem(self, violation: Violation) -> Note:
        path = violation.path
        if path and path[0] in self._from_context:
            return self._context_problem(violation)
        if violation.kind == "unknown":
            return self._unknown(violation)
        wanted, example = expected(violation.shape), self._example(violation)
        subject = f'"{_name(path)}"' if path else Message("The arguments")
        suggestion = None if self._is_private(path) else nearest_option(violation)
        if violation.kind == "missing":
            message: str = Message("{subject} is required. It must be {expected}.", subject=subject, expected=wanted)
        elif violation.kind == "rule":
            message = Message("{subject} must {rule}.", subject=subject, rule=violation.rule)
        else:
            message = Message(
                "{subject} must be {expected}, but got {got}.",
                subject=subject,
                expected=wanted,
                got=self._got(violation),
            )
        if suggestion is not None:
            message = joined(message, Message("Did you mean {value}?", value=shown(suggestion)))
        elif example is not None and not violation.shape.options:
            message = joined(message, Message("Example: {value}.", value=shown(example, _LONGEST_EXAMPLE)))
        sent = None if violation.kind == "missing" else _sent_type(violation.value)
        return _note(path, violation.kind, message, expected=wanted, example=example, suggestion=suggestion, sent=sent)

    def _got(self, violation: Violation) -> str:
        value, name = violation.value, _sent_type(violation.value)
        noun = TYPE_WORDS.get(name, name)
        if value is None or self._is_private(violation.path):
            return noun if violation.kind == "type" else Message("something else")
        if isinstance(value, dict | list) or (isinstance(value, str) and len(value) > 50):
            return Message("{type} of length {length}", type=noun, length=len(value))
        if violation.kind != "type":
            return shown(value)
        if name == "string":
            return Message("the string {value}", value=shown(value))
        return (
            Message("the number {value}", value=shown(value))
            if name == "number"
            else Message("the boolean {value}", value=shown(value))
        )

    def _example(self, violation: Violation) -> Any:
        if self._is_private(violation.path):
            return None
        # A model copies an example. A made-up "text" would come back as the value of a missing parameter.
        plain = violation.shape.types <= {"string", "null"} and not any(
            "format" in leaf.keywords for leaf in violation.shape.alternatives
        )
        found = samples(violation.shape, invent=not plain)
        return next((value for value in found if len(json.dumps(value, ensure_ascii=False)) <= _LONGEST_EXAMPLE), None)

    def _unknown(self, violation: Violation) -> Note:
        path, top = violation.path, len(violation.path) == 1
        known = [name for name in violation.shape.properties if not (top and name in self._from_context)]
        aliases = {alias: name for alias, name in self._aliases.items() if top and name in known}
        near = nearest(str(path[-1]), [*aliases, *known])
        suggestion = aliases.get(near, near) if near else None
        if top:
            message = Message('"{name}" is not a parameter.', name=_name(path))
            fix = (
                Message("Leave it out. The parameters are {known}.", known=listed(known))
                if known
                else Message("There are no parameters.")
            )
        else:
            message = Message('"{name}" is not a field.', name=_name(path))
            fix = (
                Message("Leave it out. The fields are {known}.", known=listed(known))
                if known
                else Message("There are no fields.")
            )
        if suggestion:
            fix = Message('Did you mean "{close}"?', close=suggestion)
        return _note(path, "unknown", joined(message, fix), suggestion=suggestion, sent=_sent_type(violation.value))

    def _context_problem(self, violation: Violation) -> Note:
        key = self._from_context[str(violation.path[0])]
        source = "user_id" if key == "user_id" else f"context.{key}"
        wanted = expected(violation.shape)
        words = {"name": _name(violation.path), "source": source}
        if violation.kind == "missing":
            message = Message('"{name}" comes from the caller\'s {source}, which is missing.', **words)
        else:
            message = Message(
                '"{name}" comes from the caller\'s {source}, which is not {expected}.', expected=wanted, **words
            )
        return _note(violation.path, "context", joined(message, _NO_ARGUMENT_CAN), expected=wanted)
