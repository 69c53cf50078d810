"""Shapes and values in words short enough for an error message."""

import difflib
import json
from collections.abc import Iterable
from typing import Any

from skillapp.config.message import Message, comma_list
from skillapp.spec.model import Schema, name_key
from skillapp.spec.schema.shape import TYPES, Shape
from skillapp.spec.schema.validators import MAX_BACKTRACKED_LENGTH, backtracks, encodable

TYPE_WORDS: dict[str, str] = {
    "string": Message("a string"),
    "integer": Message("an integer"),
    "number": Message("a number"),
    "boolean": Message("a boolean"),
    "array": Message("an array"),
    "object": Message("an object"),
    "null": "null",
}
_FORMAT_WORDS = {
    "date": Message("a date as YYYY-MM-DD"),
    "date-time": Message("a date and time as YYYY-MM-DDThh:mm:ss"),
    "time": Message("a time as hh:mm:ss"),
    "email": Message("an email address"),
    "uri": Message("a URL"),
    "uuid": Message("a UUID"),
}
LIMIT_WORDS = {
    "minimum": ("number", Message("at least {limit}", limit="")),
    "exclusiveMinimum": ("number", Message("more than {limit}", limit="")),
    "maximum": ("number", Message("at most {limit}", limit="")),
    "exclusiveMaximum": ("number", Message("less than {limit}", limit="")),
    "multipleOf": ("number", Message("a multiple of {limit}", limit="")),
    "minLength": ("string", Message("length at least {limit}", limit="")),
    "maxLength": ("string", Message("length at most {limit}", limit="")),
    "pattern": ("string", Message("matching {limit}", limit="")),
    "format": ("string", Message("in {limit} format", limit="")),
    "minItems": ("array", Message("length at least {limit}", limit="")),
    "maxItems": ("array", Message("length at most {limit}", limit="")),
    "uniqueItems": ("array", Message("no repeats")),
    "minProperties": ("object", Message("field count at least {limit}", limit="")),
    "maxProperties": ("object", Message("field count at most {limit}", limit="")),
}
"""Keyword -> the type that it limits, and how to say it."""
_MOST_LISTED = 30


def shortened(text: str, width: int = 60) -> str:
    return str(encodable(text if len(text) <= width else text[: width - 1] + "…"))


def shown(value: Any, width: int = 60) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=str), width)


def listed(values: Iterable[Any]) -> str:
    every = list(values)
    text, more = comma_list(map(shown, every[:_MOST_LISTED])), len(every) - _MOST_LISTED
    return Message("{listed} and {more} more", listed=text, more=more) if more > 0 else text


def nearest(word: str, known: Iterable[Any]) -> str | None:
    """Returns the known name that `word` was probably meant to be, whatever its case and separators."""
    spellings = {_squashed(name): name for name in known if isinstance(name, str)}
    sought = _squashed(word[:100])
    close = difflib.get_close_matches(sought, spellings, n=1, cutoff=0.7)
    if not close and len(sought) > 1:
        close = [name for name in spellings if name.startswith(sought) or name.endswith(sought)]
    return spellings[close[0]] if len(close) == 1 else None


def _squashed(name: str) -> str:
    return name_key(name).replace("_", "").replace(" ", "")


def type_names(types: frozenset[str]) -> list[str]:
    return [name for name in TYPES if name in types and not (name == "integer" and "number" in types)]


def expected(shape: Shape, depth: int = 2) -> str:
    """Describes what a shape accepts, such as `an integer (at least 1, at most 50) or null`."""
    return comma_list(dict.fromkeys(_alternative(leaf, depth) for leaf in shape.alternatives[:8]), " or ")


def _alternative(shape: Shape, depth: int) -> str:
    if shape.options:
        options = listed(shape.options)
        return options if len(shape.options) == 1 else Message("one of {options}", options=options)
    if len(shape.types) == len(TYPES):
        limited = [LIMIT_WORDS[keyword][0] for keyword in shape.keywords if keyword in LIMIT_WORDS]
        implied = ["object"] if shape.required or shape.properties else limited
        return _typed(shape, implied[0], depth) if implied else Message("any value")
    return comma_list((_typed(shape, name, depth) for name in type_names(shape.types)), " or ") or Message("left out")


def _typed(shape: Shape, name: str, depth: int) -> str:
    keywords, noun = dict(shape.keywords), TYPE_WORDS[name]
    if name == "string" and keywords.get("format") in _FORMAT_WORDS:
        noun = _FORMAT_WORDS[keywords.pop("format")]
    details = _limits(keywords, "number" if name == "integer" else name)
    if name == "array" and depth and shape.items.places:
        details.append(Message("each item {expected}", expected=expected(shape.items, depth - 1)))
    if name == "object" and shape.required:
        noun = Message("an object with {fields}", fields=listed(shape.required))
    return Message("{type} ({limits})", type=noun, limits=comma_list(details)) if details else noun


def _limits(keywords: Schema, type_name: str) -> list[str]:
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if keywords.get(exclusive) is True:  # Draft 4 and OpenAPI 3.0 make it a flag on the bound.
            keywords[exclusive] = keywords.pop(bound, False)
    if "pattern" in keywords and backtracks(keywords["pattern"]):
        keywords["maxLength"] = min(keywords.get("maxLength", MAX_BACKTRACKED_LENGTH), MAX_BACKTRACKED_LENGTH)
    return [
        Message(*words.forms, limit=shortened(str(keywords[keyword]), 200))
        for keyword, (limited, words) in LIMIT_WORDS.items()
        if limited == type_name and keywords.get(keyword, False) is not False
    ]
