"""The log as a file. Both formats have the fields that an import reads, so one console can take another's log."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from django.utils import timezone

from skillapp.access.actor import Actor
from skillapp.calllog.feedback import marks_of
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.queries import CallPage, list_calls
from skillapp.config.limits import MIB
from skillapp.models.calls import Call, Feedback
from skillapp.models.fields import storable
from skillapp.results.shortening import as_json

COLUMNS = (
    *("timestamp", "id", "skill_name", "version", "result_status", "error_code", "latency_ms", "source", "caller"),
    *("user_id", "session_id", "request_id", "turn", "message_snapshot", "params", "result", "error", "repairs"),
    *("context", "attempts", "version_reason", "parent_id", "step", "fallback_for", "mark", "right_skill", "note"),
    *("flags", "trace_id", "approval", "shortened"),
)
_FIELD_OF = {"skill_name": "skill", "result_status": "outcome", "message_snapshot": "query"}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_NUMBER_OR_DATE = re.compile(r"\d[\d.,/:% -]*([eE][+-]?\d+)?")
_LEFT_ALONE = re.compile(r"0|[1-9]\d{0,10}|\d+\.\d+\.\d+")


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"

    @property
    def media_type(self) -> str:
        return "text/csv; charset=utf-8" if self is Format.CSV else "application/x-ndjson"


def export_calls(chosen: CallFilter, format: Format, *, actor: Actor) -> Iterator[bytes]:
    """Exports calls, oldest first. It refuses before the first chunk, and holds no transaction between chunks."""

    def page(cursor: str) -> CallPage:
        return list_calls(chosen, actor=actor, limit=500, cursor=cursor, oldest_first=True, page_bytes=MIB)

    def chunks(calls: CallPage) -> Iterator[bytes]:
        if format is Format.CSV:
            yield "\ufeff".encode() + csv_rows([COLUMNS])  # without the mark, Excel does not read UTF-8
        yield _chunk(calls.items, format)
        while calls.next:
            calls = page(calls.next)
            yield _chunk(calls.items, format)

    return chunks(page(""))


def _chunk(calls: list[Call], format: Format) -> bytes:
    marks = marks_of(calls)
    lines = [_line(call, marks.get(call.id)) for call in calls]
    if format is Format.CSV:
        return csv_rows(line.values() for line in lines)
    text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
    # A lone surrogate becomes \udXXX, which is how JSON spells it too.
    return text.encode(errors="backslashreplace")


def _line(call: Call, feedback: Feedback | None) -> dict[str, Any]:
    known = {name: getattr(feedback, name, "") for name in ("mark", "right_skill", "note")}
    known["timestamp"] = timezone.localtime(call.at).isoformat()
    known["trace_id"] = call.trace_id or ""
    known |= as_json({"params": call.arguments, "result": call.result, "context": call.context})
    return {name: known[name] if name in known else getattr(call, _FIELD_OF.get(name, name)) for name in COLUMNS}


def csv_rows(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """A spreadsheet would run =A1 as a formula, and turn 000123, 1.10, 3/4 or a long id into something else."""
    if isinstance(value, dict | list):
        return storable(json.dumps(value, ensure_ascii=False)) if value else ""
    if not isinstance(value, str):
        return value
    return storable(f"'{value}" if _needs_apostrophe(value) else value)


def read_cell(cell: str) -> str:
    """Takes off the apostrophe that an export put before a text."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell[1:]) else cell


def _needs_apostrophe(text: str) -> bool:
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return formula or bool(_NUMBER_OR_DATE.fullmatch(text) and not _LEFT_ALONE.fullmatch(text))
