"""Writes a caller's values for an approver, so that nothing in them is out of sight."""

import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

_MOST_ROWS = 200
_DOUBTFUL = re.compile(r" {9,}|\n{3,}|[^\n -~]")
# These are letters, marks and symbols to Unicode, but draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_PLAIN_NAME = re.compile(r"[\w-]+")


class Piece(NamedTuple):
    text: str
    revealed: bool = False
    """It stands for characters that could not be seen."""


def pieces(text: str) -> list[Piece]:
    found, end = [], 0
    for match in _DOUBTFUL.finditer(text):
        if stand_in := _stand_in(match[0]):
            found += [Piece(text[end : match.start()]), Piece(stand_in, revealed=True)]
            end = match.end()
    return [piece for piece in (*found, Piece(text[end:])) if piece.text]


def _stand_in(run: str) -> str:
    if len(run) > 1:
        return f"‹U+{ord(run[0]):04X} ×{len(run)}›"
    return f"‹U+{ord(run):04X}›" if unicodedata.category(run)[0] in "CZ" or _BLANK.match(run) else ""


def legible(text: str) -> str:
    return "".join(piece.text for piece in pieces(text))


def rows(arguments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Gives each value's path, and the whole value as JSON. A parameter with very many values is one row."""
    for name, value in arguments.items():
        leaves = list(islice(_leaves(_name(name), value), _MOST_ROWS + 1))
        for path, leaf in leaves if len(leaves) <= _MOST_ROWS else [(_name(name), value)]:
            yield path, json.dumps(leaf, ensure_ascii=False)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if value and isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{path}.{_name(name)}", item)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    else:
        yield path, value


def _name(name: str) -> str:
    """A name is quoted if it could pass for a path."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)
