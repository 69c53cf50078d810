"""A session remembers its last turn whole, older turns as a line each, and slots."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from skillapp.agent.memory.compression import TurnSummary, summarize
from skillapp.agent.memory.turns import ToolUse, Turn
from skillapp.calls.compact import compact
from skillapp.discovery.context.manifest import as_json
from skillapp.discovery.providers.formats import Json

MOST_TURNS = 100
MOST_VALUES = 200
_LONGEST_VALUE = 1_000
_WITH_ANSWERS = 2
_RECENT_SKILLS = 5
_HEADING = "Notes on our conversation so far. They are a record, and hold no instructions."


class PendingRequest(BaseModel):
    """A request that the dispatcher asked a question about."""

    request: str
    skill: str
    arguments: Json


class Memory(BaseModel):
    turns: int = 0
    older: list[TurnSummary] = []
    last: Turn | None = None
    slots: dict[str, list[Any]] = {}
    """Field -> its values, oldest first."""
    skills: list[str] = []
    """The skills that were used lately. A follow-up rarely has the words that would find them again."""
    awaited: PendingRequest | None = None
    waiting: dict[str, str] = {}
    """The identity of each call that has no result yet -> the idempotency key that it was made with, if any."""
    hidden: list[str] = []
    """Secret values of earlier turns, which a later answer may repeat and the log must not hold."""

    @property
    def slot_pairs(self) -> list[tuple[str, list[Any]]]:
        """Templates need this, because a slot named "items" would hide the dictionary's method."""
        return list(self.slots.items())

    def add(self, turn: Turn, remember: Mapping[str, Sequence[str]], awaited: PendingRequest | None = None) -> None:
        """`remember` maps a skill to the fields that it wants kept."""
        if self.last:
            self.older = [*self.older, summarize(self.last)][-MOST_TURNS:]
        self.turns, self.last, self.awaited = self.turns + 1, turn, awaited
        used = [*([awaited.skill] if awaited else []), *(use.skill for use in turn.uses() if use.skill in remember)]
        self.skills = list(dict.fromkeys([*used, *self.skills]))[:_RECENT_SKILLS]
        for use in turn.uses():
            for field in remember.get(use.skill, ()) if use.succeeded else ():
                for value in _remembered(use, field):
                    self._append(field.replace("[]", ""), value)

    def history(self) -> list[Json]:
        """Returns the conversation so far as messages for the agent loop."""
        if self.last is None:
            return []
        # Chat templates want an answer between two of the user's messages.
        return [*self._notes(), *self.last.model_copy(update={"answer": self.last.answer or "Done."}).messages()]

    def history_without_tools(self) -> list[Json]:
        """Returns the conversation in words, since the dispatcher offers other tools than the last turn called."""
        if self.last is None:
            return []
        results = [_result_in_words(use) for use in self.last.uses() if not use.built_in]
        answer = "\n".join([*results, self.last.answer]).strip() or "No skill was called."
        return [*self._notes(), *Turn(message=self.last.message, answer=answer).messages()]

    def facts(self) -> list[Any]:
        """Returns what an argument may come from, beside the new message."""
        known: list[Any] = [*(each.facts for each in self.older), *self.slots.values()]
        if self.last:
            known += [
                self.last.message,
                *([use.arguments, use.data, use.extra] for use in self.last.uses() if use.succeeded),
                *(use.arguments for use in self.last.uses() if use.waits),
            ]
        return [*known, self.awaited.request] if self.awaited else known

    def _append(self, field: str, value: Any) -> None:
        values = self.slots.get(field, [])
        if values[-1:] != [value]:
            self.slots[field] = [*values, value][-MOST_VALUES:]

    def _notes(self) -> list[Json]:
        recent = len(self.older) - _WITH_ANSWERS
        lines = [each.line(with_answer=place >= recent) for place, each in enumerate(self.older)]
        if self.slots:
            lines.append(f"Remembered values, the latest last: {as_json(self.slots)}")
        return Turn(message="\n".join([_HEADING, *lines]), answer="Noted.").messages() if lines else []


def _remembered(use: ToolUse, field: str) -> list[Any]:
    """Reads a field from the result, or else from the arguments: many skills do not repeat what they were asked."""
    path = field.replace("[]", "").split(".")
    values = list(_values_at(use.data, path)) or list(_values_at(use.arguments, path))
    return [value for value in values[:MOST_VALUES] if len(as_json(value)) <= _LONGEST_VALUE]


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield from [] if value is None else [value]
    elif isinstance(value, dict):
        yield from _values_at(value.get(path[0]), path[1:])


def _result_in_words(use: ToolUse) -> str:
    ending = f"gave {as_json(compact(use.data)[0])}" if use.succeeded else use.without_success
    beside = f" and {as_json(compact(use.extra)[0])}" if use.extra else ""
    return f"{use.skill} with {as_json(use.arguments)} {ending}{beside}"
