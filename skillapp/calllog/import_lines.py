"""One line of a log from elsewhere, as a call record."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any

from skillapp.calllog.import_fields import REQUIRED, FieldMap
from skillapp.calllog.record import TRIAL_SOURCES, CallRecord, Outcome, Source
from skillapp.calllog.timestamps import read_timestamp
from skillapp.config.message import Message, comma_list
from skillapp.results.shortening import from_note

SPELLINGS = {
    Outcome.OK: ("success", "succeeded", "successful", "completed", "done", "true", "成功"),
    Outcome.DECLINED: ("business_error", "not_found", "no_result"),
    Outcome.INVALID: (
        *("param_error", "params_error", "parameter_error", "validation_error", "bad_request"),
        *("invalid_argument", "invalid_arguments", "invalid_params", "参数错误"),
    ),
    Outcome.FAULT: ("error", "failed", "fail", "failure", "exception", "crashed", "internal_error", "false", "失败"),
    Outcome.TIMEOUT: ("timed_out", "deadline_exceeded", "超时"),
    Outcome.REFUSED: ("rejected", "disabled", "busy", "rate_limited", "throttled"),
}

_SEPARATORS = re.compile(r"[\s_-]")
_OUTCOMES = {_SEPARATORS.sub("", word): outcome for outcome, words in SPELLINGS.items() for word in (outcome, *words)}
_LATENCY = re.compile(r"(\d+(?:\.\d+)?(?:e[+-]?\d+)?)\s*(ms|s|)", re.IGNORECASE)
_SPREADSHEET_DAYS = re.compile(r"[45]\d{4}([.,]\d+)?")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class BadLine(Exception):
    pass


@dataclass(slots=True)
class Line:
    record: CallRecord
    """The record has no id and no caller yet."""
    given_id: str
    digest: bytes
    """A hash of the line's skill and `id`. Without an id it hashes the content, ignoring spacing and order."""


def read_line(given: dict[str, Any], zone: tzinfo, names: FieldMap, written: Any = None) -> Line | None:
    """Returns None for a line that is not a live call. It is known by `written`, where that differs from `given`."""
    fields = names.applied(given)
    if "action" in fields and _SEPARATORS.sub("", _text(fields, "action").lower()) not in ("", "callskill"):
        return None
    if str(fields.get("source")) in TRIAL_SOURCES:
        return None
    if missing := [names.source_of(name) for name in REQUIRED if fields.get(name) in (None, "")]:
        raise BadLine(_lacking(*missing))
    outcome, given_id = _outcome(fields["result_status"]), _text(fields, "id")
    record = CallRecord(
        id="",
        at=_timestamp(fields["timestamp"], zone),
        skill=checked_skill_name(_text(fields, "skill_name")),
        source=Source.IMPORT,
        outcome=outcome,
        version=_text(fields, "version"),
        user_id=_text(fields, "user_id"),
        session_id=_text(fields, "session_id"),
        request_id=_text(fields, "request_id") or given_id,
        trace_id=_prose(fields.get("trace_id")).strip().lower(),
        turn=_turn(_text(fields, "turn")),
        query=_prose(fields.get("message_snapshot")),
        arguments=_payload(fields, "params"),
        result=_payload(fields, "result"),
        error=None if outcome is Outcome.OK else _error(fields),
        latency_ms=_latency(fields, names.latency_unit),
    )
    return Line(record, given_id, digest_of([record.skill, given_id] if given_id else written or given))


def digest_of(identity: Any) -> bytes:
    """Stored receipts hold these digests, so a change here would count old lines again."""
    return hashlib.blake2b(_canonical(identity).encode(), digest_size=16).digest()


def _lacking(first: str, second: str = "", third: str = "") -> str:
    if third:
        return Message("It has no {first} and no {second} and no {third}.", first=first, second=second, third=third)
    if second:
        return Message("It has no {first} and no {second}.", first=first, second=second)
    return Message("It has no {name}.", name=first)


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if value is None:
        return ""
    if isinstance(value, dict | list):
        raise BadLine(Message("{name} is {value}, and must be text or a number.", name=name, value=_shown(value)))
    return str(value).strip()


def _payload(fields: dict[str, Any], name: str) -> Any:
    """A payload that another console's log did not hold whole stays marked so."""
    value, notes = fields.get(name), fields.get("shortened")
    return from_note(notes.get(name)) if value is None and isinstance(notes, dict) else value


def _prose(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def _timestamp(value: Any, zone: tzinfo) -> float:
    if type(value) in (float, int) and 1e9 <= value < 1e10:
        return float(round(value, 6))
    if isinstance(value, str) and _SPREADSHEET_DAYS.fullmatch(value):
        days = timedelta(seconds=round(float(value.replace(",", ".")) * 86_400, 3))
        return (datetime(1899, 12, 30, tzinfo=zone) + days).timestamp()
    try:
        return read_timestamp(value, zone).timestamp()
    except ValueError as error:
        raise BadLine(
            Message(
                "timestamp {value} {problem}. Write it like 2026-03-31T09:30:00+08:00.",
                value=_shown(value),
                problem=error.args[0],
            )
        ) from None


def checked_skill_name(name: str) -> str:
    if not name.strip(".") or len(name) > 128 or "/" in name or not name.isprintable():
        raise BadLine(
            Message("skill_name {name} must be up to 128 printable characters, with no slash.", name=_shown(name))
        )
    return name


def _outcome(status: Any) -> Outcome:
    if outcome := _OUTCOMES.get(word := str(status).lower()) or _OUTCOMES.get(_SEPARATORS.sub("", word)):
        return outcome
    raise BadLine(
        Message(
            "result_status {status} is not an outcome. Use one of {outcomes}.",
            status=_shown(status),
            outcomes=comma_list(Outcome),
        )
    )


def _turn(text: str) -> int | None:
    if text and not (text.removesuffix(".0").isdecimal() and len(text) < 16):
        raise BadLine(Message("turn {text} is not a whole number.", text=_shown(text)))
    return int(text.removesuffix(".0")) if text else None


def _latency(fields: dict[str, Any], unit: float) -> float | None:
    value: Any = fields.get("latency_ms")
    if type(value) in (float, int) and 0 <= value < 1e15:
        return float(value) * unit
    text = _text(fields, "latency_ms")
    if text.lower() in ("", "-", "n/a", "na", "nan", "null", "none"):
        return None
    if not (number := _LATENCY.fullmatch(text)):
        raise BadLine(
            Message("latency_ms {text} must be a number of milliseconds from 0 up, like 1250.5.", text=_shown(text))
        )
    return float(number[1]) * {"s": 1000, "ms": 1, "": unit}[number[2].lower()]


def _error(fields: dict[str, Any]) -> dict[str, Any]:
    given = fields.get("error")
    error = given if isinstance(given, dict) else {"message": given}
    wrong = error.get("fields")
    return {
        "code": _text(fields, "error_code") or _prose(error.get("code")),
        "message": _prose(fields.get("error_message") or error.get("message")),
        "fields": [
            {part: _prose(entry.get(part)) for part in ("field", "kind", "message")}
            for entry in (wrong if isinstance(wrong, list) else ())
            if isinstance(entry, dict)
        ],
    }
