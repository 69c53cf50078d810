"""Turns a worker's answer, or its silence, into a `Reply`."""

from typing import Any

from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Reply
from skillapp.execution.worker_connection import Answer, Silence
from skillapp.spec.schema.formatting import shortened

# A worker may not claim that it never started: that would get a write repeated.
_ENDINGS = {ending.value: ending for ending in (Ending.FAILED, Ending.CRASHED, Ending.INVALID_RESULT, Ending.TOO_LARGE)}
_NUMBER = (int, float)
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("code", "message", "hint", "detail", "body"), (str,)),
    "extra": (dict,),
    "retryable": (bool,),
    "retry_after": _NUMBER,
    "run_ms": _NUMBER,
}
_STOPPED = Message("The skill stopped without answering.")


def reply_to_call(answer: Answer, timeout: float, seconds: float) -> Reply:
    if isinstance(answer, dict):
        return _read(answer)
    if answer is Silence.LATE:
        message = Message("The skill did not answer within {timeout:g} s, and was stopped.", timeout=round(timeout, 2))
        return Reply(Ending.TIMED_OUT, message=message, run_ms=seconds * 1000)
    detail = Message("The skill wrote to the worker's own channel.") if answer is Silence.GARBLED else ""
    return Reply(Ending.CRASHED, message=_STOPPED, detail=detail, run_ms=seconds * 1000)


def reply_to_failed_load(answer: Answer, load_seconds: float) -> Reply:
    message, detail = Message("The skill's code could not be loaded."), ""
    if answer is Silence.LATE:
        detail = Message("Importing it took over {load_seconds:g} s.", load_seconds=load_seconds)
    elif isinstance(answer, dict):
        detail = str(answer.get("detail", ""))
        if answer.get("variable"):
            name = shortened(str(answer["variable"]), 100)
            message = Message("The skill's code needs the variable {name}, which is not set.", name=name)
    return Reply(Ending.UNREACHABLE, message=message, detail=detail)


def _read(answer: dict[str, Any]) -> Reply:
    said = {name: value for name, value in answer.items() if type(value) in _TYPES.get(name, ())}
    ending = answer.get("ending")
    if ending == "answered":
        return Reply(Ending.ANSWERED, answer.get("data"), **said)
    return Reply(_ENDINGS.get(str(ending), Ending.CRASHED), fields=_rejected_fields(answer.get("fields")), **said)


def _rejected_fields(fields: Any) -> list[dict[str, Any]] | None:
    if not isinstance(fields, list):
        return None
    keys = ("field", "kind", "message")
    return [{key: str(field.get(key, "")) for key in keys} for field in fields if isinstance(field, dict)]
