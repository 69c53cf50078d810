"""The fields that an import reads, and a file's own names for them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal

REQUIRED = ("timestamp", "skill_name", "result_status")
_DURATIONS = ("latency", "duration", "elapsed", "took", "responsetime", "time", "耗时")
_UNITS = {
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds", "毫秒"), 1.0),
    **dict.fromkeys(("s", "sec", "secs", "seconds", "秒"), 1000.0),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microseconds"), 1e-3),
    **dict.fromkeys(("ns", "nsec", "nano", "nanos", "nanoseconds"), 1e-6),
}
"""The milliseconds in each unit."""
_UNIT = re.compile(rf"(?:\A|[\W_]|{'|'.join(_DURATIONS)})({'|'.join(_UNITS)})\W*\Z")
# The other names are only suggested, where a person sees the suggestion.
FIELDS: dict[str, tuple[str, ...]] = {
    "timestamp": ("time", "ts", "datetime", "date", "at", "createdat", "starttime", "startedat", "时间"),
    "skill_name": ("skill", "tool", "toolname", "function", "functionname", "name", "技能", "工具"),
    "result_status": ("status", "outcome", "state", "success", "ok", "状态"),
    "latency_ms": tuple(word + unit for unit in _UNITS for word in _DURATIONS if word + unit != "times"),
    "id": ("callid", "toolcallid"),
    "version": ("skillversion", "toolversion"),
    "params": ("arguments", "args", "parameters", "input"),
    "result": ("output", "response"),
    "error_code": ("errortype",),
    "error_message": ("errormsg",),
    "error": (),
    "user_id": ("user",),
    "session_id": ("session", "conversationid", "threadid"),
    "request_id": (),
    "trace_id": (),
    "turn": (),
    "message_snapshot": ("query", "prompt", "question"),
    "action": (),
    "source": (),
}
_MOST_NAMES = 200
_GAPS = re.compile(r"[\s-]+")
_PUNCTUATION = re.compile(r"[\W_]")


def field_name(text: str) -> str:
    """A column that is headed "Skill Name" is `skill_name`."""
    return _GAPS.sub("_", text.strip().lower())


@dataclass(frozen=True)
class FieldMap:
    sources: dict[str, str] = field(default_factory=dict)
    """The file's name for each field that it names otherwise. A dot leads into an object, and "" leaves a field out."""

    @classmethod
    def read(cls, pairs: Iterable[str]) -> Self:
        sources: dict[str, str] = {}
        for pair in filter(None, pairs):
            name, equals, source = map(field_name, pair.partition("="))
            if not equals or name not in FIELDS:
                raise Refusal(
                    Message("The mapping {pair} does not begin with a field and an equals sign.", pair=pair),
                    hint=Message("Write it like timestamp=time. The fields are {fields}.", fields=comma_list(FIELDS)),
                )
            if sources.setdefault(name, source) != source:
                raise Refusal(Message("{name} is mapped twice. Keep one of the two.", name=name))
        return cls(sources)

    def source_of(self, name: str) -> str:
        return self.sources.get(name) or name

    @cached_property
    def latency_unit(self) -> float:
        """The milliseconds in the unit that the latency's name ends with, as in "Duration (s)"."""
        unit = _UNIT.search(self.source_of("latency_ms"))
        return _UNITS[unit[1]] if unit else 1.0

    def reads(self, column: str) -> bool:
        return column in FIELDS or column in self.sources.values()

    def value_of(self, name: str, fields: dict[str, Any]) -> Any:
        source = self.sources.get(name, name)
        return _found(source, fields) if source else None

    def applied(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not self.sources:
            return fields
        return fields | {name: self.value_of(name, fields) for name in self.sources}

    def require_columns(self, columns: list[str]) -> None:
        """A table's header shows a mistake before any row is stored."""
        for name in FIELDS:
            if not (source := self.sources.get(name, name)):
                continue
            if columns.count(source) > 1:
                raise Refusal(Message("Two columns are named {name}. Rename or remove one.", name=source))
            if name in self.sources and not {source, source.partition(".")[0]} & {*columns}:
                raise Refusal(
                    Message("No column is named {name}.", name=source),
                    hint=Message("The columns are {columns}.", columns=comma_list(columns[:30])),
                )

    def guessed(self, found: list[str]) -> "FieldMap":
        """Adds the likely name of each field that the file does not have under its own."""
        free = {_PUNCTUATION.sub("", name): name for name in reversed(found) if not self.reads(name)}
        objects = {name.rpartition(".")[0] for name in found}
        for word in ("skill", "tool", "function", "user", "session", "status"):
            if word in objects:
                free.pop(word, None)
        own = {name: name for name in FIELDS if name in found}
        guesses = {
            name: next((free.pop(word) for word in (name.replace("_", ""), *words) if word in free), "")
            for name, words in FIELDS.items()
            if name not in found
        }
        return FieldMap(own | {name: source for name, source in guesses.items() if source} | self.sources)


def _found(source: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return None
    if source in value:
        return value[source]
    for key, item in value.items():
        if (name := field_name(key)) == source:
            return item
        if source.startswith(f"{name}.") and (inner := _found(source[len(name) + 1 :], item)) is not None:
            return inner
    return None


def names_in(lines: Iterable[dict[str, Any]]) -> list[str]:
    """The names that these lines' fields can be mapped by."""
    names = dict.fromkeys(name for fields in lines for name in _paths(fields, 3) if name)
    return sorted(names, key=lambda name: name.count("."))[:_MOST_NAMES]


def _paths(fields: dict[str, Any], depth: int) -> Iterator[str]:
    for key, value in fields.items():
        yield (name := field_name(key))
        if depth > 1 and isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in _paths(value, depth - 1))
