"""Turns what a skill returned into JSON values."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Mapping, MappingView, Set
from enum import Enum

from skillapp.execution.worker.attachments import Attachments, Unattachable
from skillapp.execution.worker.message import Message
from skillapp.sdk.file import File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INFINITY = float("inf")
LARGEST_INTEGER = 10**4000
"""Python refuses to read much longer ones."""
_FRAMEWORKS = ("mcp", "mcp_types", "fastmcp", "agents")


class NotJson(Exception):
    def __init__(self, reason: str, ending: str = "invalid_result") -> None:
        self.reason, self.ending = reason, ending
        self.steps: list[str] = []

    def __str__(self) -> str:
        field = "".join(reversed(self.steps)).removeprefix(".")[:200]
        return (
            Message('Field "{field}" of the result {reason}.', field=field, reason=self.reason)
            if field
            else Message("The result {reason}.", reason=self.reason)
        )


def to_plain(value: Any, depth: int, files: Attachments | None = None) -> Any:
    """`depth` is how many more levels of nesting are allowed. Each file joins `files`, and leaves its marker."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int or kind is float:
        return _number(value)
    if depth < 0:
        raise NotJson(Message("is nested too deeply, or holds itself"))
    if kind is dict:
        return _object(value, depth, files)
    if kind is list:
        return _array(value, depth, files)
    if files is not None and (file := as_file(value, files)):
        try:
            return files.add(file)
        except Unattachable as error:
            raise NotJson(error.args[1], error.args[0]) from None
    return to_plain(_simpler(value), depth, files)


def as_file(value: Any, files: Attachments) -> File | None:
    if isinstance(value, File):
        return value
    if isinstance(value, bytes | bytearray | memoryview | io.BytesIO):
        return File(value)
    if files.only_explicit:
        return None
    if _is_a(value, "pathlib", "Path"):
        return None if os.path.isdir(value) else File(value)
    package, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if package not in _FRAMEWORKS:
        return None
    from skillapp.execution.worker.media import framework_file

    return framework_file(value, kind)


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model or a dataclass."""
    if isinstance(value, type):
        return None
    if hasattr(value, "__pydantic_fields_set__"):
        dumped = value.model_dump(by_alias=True, warnings=False)
        return dumped if isinstance(dumped, dict) else None
    if hasattr(value, "__fields_set__"):
        return value.dict(by_alias=True)
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    return None


def _number(value: float) -> float:
    if value != value or value in (INFINITY, -INFINITY):
        raise NotJson(Message("is {value}, which JSON cannot hold", value=value))
    if not -LARGEST_INTEGER < value < LARGEST_INTEGER:
        raise NotJson(Message("is a number of over 4,000 digits"))
    return value


def _object(value: dict[Any, Any], depth: int, files: Attachments | None) -> dict[str, Any]:
    plain = {}
    for key, item in value.items():
        name = key if type(key) is str else _key(key)
        if name in plain:
            raise NotJson(Message("has two keys that both read {name!r}", name=name))
        try:
            plain[name] = to_plain(item, depth - 1, files)
        except NotJson as error:
            error.steps.append(f".{name}")
            raise
    return plain


def _array(value: list[Any], depth: int, files: Attachments | None) -> list[Any]:
    plain: list[Any] = []
    try:
        for item in value:
            plain.append(to_plain(item, depth - 1, files))
    except NotJson as error:
        error.steps.append(f"[{len(plain)}]")
        raise
    return plain


def _key(key: Any) -> str:
    plain = to_plain(key, 1)
    if isinstance(plain, list | dict):
        raise NotJson(Message("has a key of type {name}, which JSON cannot hold", name=type(key).__name__))
    return plain if isinstance(plain, str) else sys.modules["json"].dumps(plain)


def _simpler(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    for base, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, base):
            return exact(value)  # type: ignore[arg-type]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | range | MappingView) or _is_a(value, "collections", "deque"):
        return list(value)
    if isinstance(value, Set):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    if (fields := fields_of(value)) is not None:
        return fields
    return _from_library(value)


def _from_library(value: Any) -> Any:
    if _is_a(value, "datetime", "date", "time"):
        return value.isoformat()
    if _is_a(value, "decimal", "Decimal"):
        return int(value) if value.is_finite() and 0 <= value.as_tuple().exponent < 4000 else float(value)
    if _is_a(value, "uuid", "UUID") or _is_a(value, "pathlib", "PurePath") or _is_a(value, "ipaddress", "_BaseAddress"):
        return str(value)
    if _is_a(value, "numpy", "generic", "ndarray") and type(plain := value.tolist()) is not type(value):
        return plain
    if _is_a(value, "pydantic", "RootModel"):
        return value.model_dump(by_alias=True, warnings=False)
    if "pydantic_core" in sys.modules and (
        _is_a(value, "datetime", "timedelta") or type(value).__module__.startswith("pydantic")
    ):
        return sys.modules["pydantic"].TypeAdapter(type(value)).dump_python(value, mode="json")
    raise NotJson(Message("has type {name}, which JSON cannot hold", name=type(value).__name__))


def _is_a(value: Any, module: str, *classes: str) -> bool:
    """A module that was never imported has no instances, so none is imported just to ask."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in classes)
