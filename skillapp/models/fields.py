import json
from collections.abc import Callable
from typing import Any

from django.db import models

from skillapp.config.message import dump_text, load_text
from skillapp.results.shortening import Shortened, read_payload


class JSONText(models.Field):
    """JSON kept as ASCII text.

    PostgreSQL's own JSON type reorders keys and refuses NUL, and parameters' order and users' text must both survive.
    """

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


class PayloadText(JSONText):
    """A logged payload: its JSON, or a `Shortened` where the log does not hold it whole."""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return read_payload(value)

    def get_prep_value(self, value: Any) -> str | None:
        return value.stored if isinstance(value, Shortened) else super().get_prep_value(value)

    def deconstruct(self) -> Any:
        """The column is a `JSONText`'s. A migration that named another class would have SQLite copy the whole log."""
        name, _, args, options = super().deconstruct()
        return name, f"{__name__}.{JSONText.__name__}", args, options


class MessageText(models.TextField):
    """Text that may be a `Message`, which is read back as one. It is made storable on the way in."""

    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and load_text(value)

    def get_prep_value(self, value: str | None) -> str | None:
        return value and storable(dump_text(value))


class MessageJSON(JSONText):
    """JSON whose strings may be messages."""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return _each_text(super().from_db_value(value), load_text)

    def get_prep_value(self, value: Any) -> str | None:
        return super().get_prep_value(_each_text(value, dump_text))


def _each_text(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(each, convert) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(each, convert) for each in value]
    return convert(value) if isinstance(value, str) else value


def storable(text: str) -> str:
    """Text that both databases take: no NUL and no lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def team_column() -> "models.CharField[str, str]":
    """The name of the team that a row belongs to. It is empty for what the whole console shares."""
    return models.CharField(max_length=40, blank=True, default="")
