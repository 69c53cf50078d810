"""Readers for a definition's simple fields. Each raises `Unfit` with what it expected."""

import re
from collections.abc import Callable
from typing import Any

from skillapp.config.message import Message, comma_list, joined
from skillapp.spec.diagnostics import did_you_mean
from skillapp.spec.model import Action, Approval, DeclaredError, Example, Expectation
from skillapp.spec.parsing.scalars import as_number, as_switch, is_null, settle

_DURATION = re.compile(r"([0-9.]+) ?(ms|s|sec|seconds?|m|min|minutes?|h|hours?|d|days?)")
_DAY = 86_400
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": _DAY}


class Unfit(Exception):
    """Its argument is a sentence that says what the value must be. A second one names the key at fault in a map."""


def text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise Unfit(Message("It must be text."))
    return "" if value is None else str(value).strip()


def prose(value: Any) -> str:
    """Brackets or a colon turn an unquoted sentence into a list or a map. This turns it back."""
    if isinstance(value, list):
        return ", ".join(map(prose, value))
    if isinstance(value, dict):
        return " ".join(key if is_null(item) else f"{key}: {prose(item)}" for key, item in value.items())
    return text(value)


def person(value: Any) -> str:
    return prose(value["name"] if isinstance(value, dict) and "name" in value else value)


def names(value: Any) -> tuple[str, ...]:
    listed = re.split("[,，、]", value) if isinstance(value, str) else value
    if not isinstance(listed, list) or any(isinstance(item, dict | list) for item in listed):
        raise Unfit(Message("It must be a list of names."))
    return tuple(dict.fromkeys(filter(None, map(text, listed))))


def variable_names(value: Any) -> tuple[str, ...]:
    listed = names(value)
    if not all(name.isascii() and name.isidentifier() for name in listed):
        raise Unfit(Message("It must be a list of environment variable names, such as ORDERS_TOKEN."))
    return listed


def switch(value: Any) -> bool:
    if (state := as_switch(value)) is None:
        raise Unfit(Message("It must be true or false."))
    return state


def one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value.strip().lower() not in choices:
            raise Unfit(Message("It must be {others} or {last}.", others=comma_list(choices[:-1]), last=choices[-1]))
        return value.strip().lower()

    return read


def whole_number(least: int, most: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        number = as_number(value)
        if number is None or not least <= number <= most or number != int(number):
            raise Unfit(Message("It must be a whole number from {least} to {most:,}.", least=least, most=most))
        return int(number)

    return read


def seconds(least: float, most: int = _DAY) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        number = as_number(value)
        if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip().lower())):
            scale = 0.001 if match[2] == "ms" else _SECONDS_IN[match[2][0]]
            number = None if (amount := as_number(match[1])) is None else amount * scale
        if number is None or not least <= number <= most:
            raise Unfit(Message("It must be a number of seconds from {least:g} to {day:,}.", least=least, day=most))
        return number

    return read


expiry = seconds(1, 7 * _DAY)


def section(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unfit(Message("It must be a map."))
    return dict(settle(value))


def declared_errors(value: Any) -> tuple[DeclaredError, ...]:
    if isinstance(value, dict) and "code" not in value:
        value = [
            {"code": code} | (about if isinstance(about, dict) else {"message": about}) for code, about in value.items()
        ]
    return tuple(map(_declared_error, _listed(value)))


def _declared_error(value: Any) -> DeclaredError:
    if isinstance(value, str):
        value = {"code": value}
    if not isinstance(value, dict) or not (code := prose(value.get("code", value.get("error_code")))):
        raise Unfit(Message("It must be a list of errors, each with a `code` and a `message`."))
    message = prose(value.get("message", value.get("description")))
    return DeclaredError(code=code, message=message, hint=prose(value.get("hint")))


def expectations(value: Any) -> tuple[Expectation, ...]:
    return tuple(map(_expectation, _listed(value)))


def _expectation(value: Any) -> Expectation:
    if not isinstance(value, dict) or not isinstance(value.get("that"), str) or value.keys() - {"that", "message"}:
        raise Unfit(Message("It is ignored: it must be a list of rules, each with `that` and perhaps a `message`."))
    return Expectation(that=condition(value["that"]), message=prose(value.get("message")))


def condition(value: Any) -> str:
    written = text(value)
    # A workflow's author writes conditions in this wrapper.
    return written[2:-1].strip() if written.startswith("${") and written.endswith("}") else written


def approval(value: Any) -> Approval | None:
    shapes = Message("It must be true, false, or a map of `when`, `approvers` and `expires`.")
    if not isinstance(value, dict):
        if (state := as_switch(value)) is None:
            raise Unfit(shapes)
        return Approval() if state else None
    readers: dict[str, Callable[[Any], Any]] = {"when": condition, "approvers": text, "expires": expiry}
    rule: dict[str, Any] = {}
    for written, given in value.items():
        if (key := written.strip().lower()) not in readers or key in rule:
            unknown = Message("`{key}` is repeated or not known.", key=written[:60])
            raise Unfit(joined(unknown, did_you_mean(key, readers.keys() - {key}, 0.6), shapes), written)
        try:
            rule |= {} if is_null(given) else {key: readers[key](given)}
        except Unfit as unfit:
            raise Unfit(Message("`{key}` does not fit. {cause}", key=key, cause=unfit.args[0]), written) from None
    return Approval.model_validate(rule)


def examples(value: Any) -> tuple[Example, ...]:
    return tuple(map(_example, _listed(value)))


def _example(value: Any) -> Example:
    if isinstance(value, str):
        return Example(user=text(value))
    if not isinstance(value, dict) or not prose(value.get("user")):
        raise Unfit(Message("It must be a list of requests, each as text or as a map with `user` and `actions`."))
    return Example(user=prose(value["user"]), actions=tuple(map(_action, _listed(value.get("actions")))))


def _action(value: Any) -> Action:
    if not isinstance(value, dict) or not prose(value.get("skill")):
        raise Unfit(Message("It must be a list of requests whose actions each have a `skill` and its `parameters`."))
    arguments = value.get("parameters", value.get("arguments"))
    if not is_null(arguments) and not isinstance(arguments, dict):
        raise Unfit(Message("It must be a list of requests whose actions give `parameters` as a map."))
    return Action(skill=prose(value["skill"]), parameters=arguments if isinstance(arguments, dict) else {})


def _listed(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if not is_null(item)]
