"""Reads the shapes in which skills say that they succeeded or failed. The keys of an answer are those of a `Reply`."""

from __future__ import annotations

import json

from skillapp.execution.worker.values import NotJson, as_file, fields_of, to_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from skillapp.execution.worker.attachments import Attachments

LONGEST_MESSAGE = 4000
LONGEST_BODY = 2000
_UNUSED_WHEN_EMPTY = ("error", "error_code", "error_message", "message")
_OF_AN_ERROR = (*_UNUSED_WHEN_EMPTY, "success", "code", "msg", "hint", "retryable", "retry_after")


class Unanswered(Exception):
    """A call ended without a result. Its one argument is the worker's answer."""


def read_result(result: Any, depth: int, *, modelled: bool, files: Attachments | None = None) -> dict[str, Any]:
    """`modelled` says that the skill's output model is its `returns`, so a model that succeeds must stay whole."""
    if files is not None and type(result) is not dict:
        result = as_file(result, files) or result
    model = None if isinstance(result, dict) else fields_of(result)
    fields = result if isinstance(result, dict) else model or {}
    success = fields.get("success")
    if success is False or (model is not None and _is_error(model.get("error"))):
        return _failure(fields)
    message, extra = "", {}
    if success is True and not (modelled and (model is not None or "data" not in fields)):
        result, message = _data_of(fields), _text(fields.get("message"))
        if "data" in fields or result is None:
            extra = _beside_data(fields, depth, files)
    elif model is not None:
        result = model
    try:
        return {"ending": "answered", "data": to_plain(result, depth - 1, files), "extra": extra, "message": message}
    except NotJson as error:
        return {"ending": error.ending, "message": str(error)}


def failure_body(result: Any, depth: int) -> str:
    """The fields of a dict that failed which its error does not hold, as JSON. It is empty if there are none."""
    if not isinstance(result, dict):
        return ""
    fields = result | result["error"] if isinstance(result.get("error"), dict) else result
    rest = _plain_fields({name: value for name, value in fields.items() if name not in _OF_AN_ERROR}, depth)
    said = {name: value for name, value in rest.items() if value not in (None, "", [], {})}
    return _text(json.dumps(said, ensure_ascii=False), LONGEST_BODY) if said else ""


def _is_error(error: Any) -> bool:
    fields = fields_of(error) or error
    return any(fields.values()) if isinstance(fields, dict) else bool(error)


def _data_of(envelope: dict[str, Any]) -> Any:
    if "data" in envelope:
        return envelope["data"]
    rest = {key: value for key, value in envelope.items() if key != "success"}
    return rest if rest.keys() - {"message"} else None


def _beside_data(envelope: dict[str, Any], depth: int, files: Attachments | None) -> dict[str, Any]:
    unused = ["success", "data", *(name for name in _UNUSED_WHEN_EMPTY if not _text(envelope.get(name)))]
    return _plain_fields({name: value for name, value in envelope.items() if name not in unused}, depth, files)


def _plain_fields(fields: dict[str, Any], depth: int, files: Attachments | None = None) -> dict[str, Any]:
    """A field that JSON cannot hold is named, and does not change how the call ends."""
    extra = {}
    for name, value in fields.items():
        try:
            extra[str(name)] = to_plain(value, depth - 2, files)
        except NotJson as error:
            extra[str(name)] = f"[left out: it {error.reason}]"
    return extra


def _failure(fields: dict[str, Any]) -> dict[str, Any]:
    error = fields.get("error")
    inner = error if isinstance(error, dict) else fields_of(error) or {"message": error}
    said = {**fields, **{key: value for key, value in inner.items() if value is not None and value != ""}}
    wait: Any = said.get("retry_after")
    return {
        "ending": "failed",
        "code": _text(inner.get("code") or said.get("error_code") or said.get("code"), 100),
        "message": _text(said.get("message") or said.get("error_message") or said.get("msg")),
        "hint": _text(said.get("hint")),
        "retryable": said.get("retryable") is True,
        "retry_after": wait if type(wait) in (int, float) and 0 <= wait <= 86_400 else None,
    }


def _text(value: Any, longest: int = LONGEST_MESSAGE) -> str:
    """A cut ends in "…", which is how masking finds a secret that it split."""
    text = "" if value is None else str(getattr(value, "value", value))
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
