"""Shortens an older turn to a line. No model is asked, so nothing is reworded and no id is lost."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from skillapp.agent.memory.turns import ToolUse, Turn
from skillapp.discovery.context.manifest import as_json

MOST_IDS = 200
_MESSAGE_CHARACTERS = 240
_ANSWER_CHARACTERS = 160
_VALUE_CHARACTERS = 60
_LONGEST_ID = 200
_ID_KEY = re.compile(
    r"(?i:(^|[_-])(id|uuid|key|no|number|code|sku|ref|slug)s?)$|[a-z](Id|ID|No|Number|Code)s?$|[编单]号$"
)
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+-]*")
_QUANTITY = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.+Z-]*)?|[\d:]*:\d\d|\d*\.\d+|\d{1,4}[a-z]{0,2}")


class TurnSummary(BaseModel):
    asked: str
    calls: list[str]
    ids: list[str]
    """The ids in the message and the results that `asked` and `calls` do not show."""
    answer: str
    facts: str
    """What the user said and the skills confirmed. Unlike the rest, it holds nothing that a model made up."""

    def line(self, *, with_answer: bool) -> str:
        parts = [as_json(self.asked), *self.calls, *([f"ids {' '.join(self.ids)}"] if self.ids else [])]
        if self.answer and (with_answer or not self.calls):
            parts.append(f"answer {as_json(self.answer)}")
        return "- " + "; ".join(parts)


def summarize(turn: Turn) -> TurnSummary:
    asked, calls = _cut(turn.message, _MESSAGE_CHARACTERS), [_call(use) for use in turn.uses()]
    worked = [use for use in turn.uses() if use.succeeded and not use.built_in]
    found = list(dict.fromkeys(ids_in([turn.message, *([use.arguments, use.data] for use in worked)])))
    shown = set(ids_in([asked, *calls]))
    ids = [each for each in found if each not in shown]
    if len(ids) > MOST_IDS:
        ids = [*ids[:MOST_IDS], f"(and {len(ids) - MOST_IDS} more)"]
    waiting = [as_json(use.arguments) for use in turn.uses() if use.waits]
    facts = " | ".join([asked, *found[:MOST_IDS], *map(_arguments, worked), *waiting])
    return TurnSummary(asked=asked, calls=calls, ids=ids, answer=_cut(turn.answer, _ANSWER_CHARACTERS), facts=facts)


def ids_in(value: Any, key: str = "") -> Iterator[str]:
    """Yields the values of fields that are named like ids, and the words of any text that look like ids."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from ids_in(name)
            yield from ids_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from ids_in(item, key)
    elif type(value) in (str, int) and _ID_KEY.search(key) and 0 < len(str(value)) <= _LONGEST_ID:
        yield str(value)
    elif isinstance(value, str):
        words = (word.rstrip("_.:/@+-") for word in _WORD.findall(value))
        yield from (word for word in words if len(word) <= _LONGEST_ID and _looks_like_id(word))


def _looks_like_id(word: str) -> bool:
    return "@" in word or "://" in word or (any(map(str.isdigit, word)) and not _QUANTITY.fullmatch(word))


def _call(use: ToolUse) -> str:
    ending = "" if use.succeeded else f" {use.without_success}"
    if use.waits:  # whole, since only the same arguments collect its result
        return f"{use.skill}({as_json(use.arguments)}){ending}"
    return f"{use.skill}({_arguments(use)}){ending}"


def _arguments(use: ToolUse) -> str:
    shown = {name: value if isinstance(value, str) else as_json(value) for name, value in use.arguments.items()}
    return ", ".join(f"{name}={_cut(value, _VALUE_CHARACTERS)}" for name, value in shown.items())


def _cut(text: str, length: int) -> str:
    """Shortens text at a word boundary, since half of an id would pass for a whole one."""
    text = " ".join(text.split())
    if len(text) <= length:
        return text
    inside = (word.start() for word in _WORD.finditer(text[: length + 1]) if word.end() > length)
    return text[: next(inside, length)].rstrip() + "…"
