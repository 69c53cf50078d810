"""A schema's fields as a page shows them: one type, the choices, and the rules in a few signs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from django.utils.translation import gettext_lazy

from skillapp.spec.model import Schema
from skillapp.spec.schema.formatting import type_names
from skillapp.spec.schema.samples import written_examples
from skillapp.spec.schema.shape import TYPES, Shape, shape_of
from skillapp.spec.schema.subschemas import Path
from skillapp.web.ui.markup import json_text

MOST_ROWS = 300

_RULES: dict[str, Any] = {
    "format": "{}",
    "pattern": "/{}/",
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "× {}",
    "minLength": gettext_lazy("length ≥ {}"),
    "maxLength": gettext_lazy("length ≤ {}"),
    "minItems": gettext_lazy("items ≥ {}"),
    "maxItems": gettext_lazy("items ≤ {}"),
}


class FieldSummary:
    def __init__(self, shape: Shape) -> None:
        # "X or null" is how pydantic writes an optional X.
        real = [leaf for leaf in shape.alternatives if leaf.types != {"null"}]
        self.shape = real[0] if len(real) == 1 else shape
        self.keywords = self.shape.keywords
        self.nullable = "null" in shape.types

    @cached_property
    def types(self) -> list[str]:
        if len(self.shape.types) < len(TYPES):
            return type_names(self.shape.types - {"null"})
        return ["object"] if self.shape.properties else ["array"] if "items" in self.keywords else []

    @property
    def type(self) -> str:
        return self.types[0] if len(self.types) == 1 else ""

    @property
    def label(self) -> str:
        return f"{self.items.type}[]" if self.type == "array" and self.items.type else " | ".join(self.types) or "any"

    @cached_property
    def properties(self) -> dict[str, "FieldSummary"]:
        return {name: FieldSummary(shape) for name, shape in self.shape.properties.items()}

    @cached_property
    def items(self) -> "FieldSummary":
        return FieldSummary(self.shape.items)

    def child(self, step: str | int) -> "FieldSummary":
        return FieldSummary(self.shape.child(step))

    @property
    def description(self) -> str:
        return str(self.keywords.get("description") or "")

    @property
    def choices(self) -> list[Any]:
        """Its fixed choices, also when each branch of a union holds some of them."""
        leaves = [leaf for leaf in self.shape.alternatives if leaf.types != {"null"}]
        listed = all(leaf.options for leaf in leaves)
        return self.shape.options or [option for leaf in leaves if listed for option in leaf.options or ()]

    @property
    def examples(self) -> list[Any]:
        return written_examples(self.shape)

    @property
    def default_text(self) -> str:
        default = self.keywords.get("default")
        return "" if default is None else json_text(default, indent=None)

    @property
    def rules(self) -> list[str]:
        return [words.format(self.keywords[key]) for key, words in _RULES.items() if key in self.keywords]


@dataclass(frozen=True)
class FieldRow:
    parent: str
    name: str
    summary: FieldSummary
    required: bool


def field_rows(schema: Schema | None) -> list[FieldRow]:
    """Lists every field, nested ones after their parent. The list is capped, as references can recur without end."""
    return list(islice(_rows(FieldSummary(shape_of(schema or {})), "", frozenset()), MOST_ROWS))


def _rows(summary: FieldSummary, path: str, above: frozenset[Path]) -> Iterator[FieldRow]:
    holders = {place for place, part in summary.shape.parts.items() if "properties" in part or "items" in part}
    if not holders - above:
        return
    if summary.type == "array":
        yield from _rows(summary.items, f"{path}[]", above | holders)
    parent = f"{path}." if path else ""
    for name, field in summary.properties.items():
        yield FieldRow(parent, name, field, name in summary.shape.required)
        yield from _rows(field, parent + name, above | holders)
