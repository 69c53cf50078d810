"""Writes one argument as text, in the styles that OpenAPI defines for a path, a query, a header and a cookie."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from skillapp.config.message import Message
from skillapp.kinds.http.target import Placement

Escape = Callable[[str], str]
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
# Servers do not decode a cookie, so only what one cannot hold is escaped (RFC 6265, section 4.1.1).
_COOKIE_OCTETS = "!#$%&'()*+-./:<=>?@[]^_`{|}~"


class Unwritable(ValueError):
    """The value cannot be written so that the service reads it back. The text follows the parameter's name."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def percent_encoded(text: str) -> str:
    return quote(text, safe="")


def cookie_encoded(text: str) -> str:
    return quote(text, safe=_COOKIE_OCTETS)


def path_text(name: str, value: Any, placement: Placement) -> str:
    if placement.style == "matrix":
        pairs = named_pairs(name, value, placement, percent_encoded)
        return "".join(f";{percent_encoded(key)}={text}".removesuffix("=") for key, text in pairs)
    items = map(percent_encoded, texts_of(value, placement))
    if placement.style == "label":
        return "." + _joined(list(items), value, placement, "." if placement.exploded else ",")
    return _joined(list(items), value, placement, ",")


def header_text(value: Any, placement: Placement) -> str:
    if placement.content_type:
        return json.dumps(value, separators=(",", ":"))
    items = texts_of(value, placement)
    if _is_taken_apart(value, placement):
        _require_without(",", items)
    return _joined(items, value, placement, ",")


def named_pairs(name: str, value: Any, placement: Placement, escape: Escape) -> list[tuple[str, str]]:
    """The names and escaped values for a query, a form or a cookie. A `null` is left out."""
    if value is None:
        return []
    if not _is_taken_apart(value, placement):
        return [(name, escape(texts_of(value, placement)[0]))]
    if placement.style == "deepObject":
        return [(key, escape(text)) for key, text in _leaves(name, value)]
    items = texts_of(value, placement)
    if placement.exploded and isinstance(value, dict):
        members = ((key, each) for key, held in value.items() for each in (held if isinstance(held, list) else [held]))
        return [(key, escape(as_text(each))) for key, each in members if each is not None]
    if placement.exploded or not items:
        return [(name, escape(item)) for item in items]
    if delimiter := _DELIMITERS.get(placement.style or ""):
        _require_without(delimiter, items)
        return [(name, escape(delimiter.join(items)))]
    return [(name, ",".join(map(escape, items)))]


def texts_of(value: Any, placement: Placement) -> list[str]:
    """A list's items, an object's names and values in turn, or the one text of anything else."""
    if not _is_taken_apart(value, placement):
        return [_as_json(value) if placement.content_type else as_text(value)]
    if isinstance(value, dict):
        return [text for key, item in value.items() if item is not None for text in (key, as_text(item))]
    return [as_text(item) for item in value if item is not None]


def _is_taken_apart(value: Any, placement: Placement) -> bool:
    """An object is JSON text unless its parameter names a style."""
    styled = placement.style is not None or placement.explode is not None
    return not placement.content_type and (isinstance(value, list) or (isinstance(value, dict) and styled))


def _joined(items: list[str], value: Any, placement: Placement, separator: str) -> str:
    if placement.exploded and isinstance(value, dict) and _is_taken_apart(value, placement):
        items = [f"{key}={text}" for key, text in zip(items[::2], items[1::2], strict=True)]
    return separator.join(items)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)


def _require_without(delimiter: str, items: list[str]) -> None:
    if any(delimiter in item for item in items):
        raise Unwritable(
            Message('is sent with "{delimiter}" between its items, so no item can hold that.', delimiter=delimiter)
        )


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
