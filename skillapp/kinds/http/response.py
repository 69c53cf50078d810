"""Turns a service's status, headers and body into a `Reply`."""

import json
import math
import time
from collections.abc import Mapping
from datetime import UTC
from email.message import Message as MimeHeaders
from email.utils import parsedate_to_datetime
from typing import Any

import webencodings

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Encoded, Ending, Reply
from skillapp.execution.worker.frames import to_json
from skillapp.execution.worker.results import read_result
from skillapp.spec.schema.formatting import shortened

_TRY_AGAIN = frozenset({408, 425, 429, 503})
_MISCONFIGURED = {
    401: Message("The service answered with status 401: it does not accept the skill's credentials."),
    405: Message("The service answered with status 405: it does not accept the skill's method."),
    415: Message("The service answered with status 415: it does not accept the skill's content type."),
}
_EXCERPT = 1000
_LONGEST_BODY = 2000


def read_response(status: int, headers: Mapping[str, str], body: bytes, limits: Limits) -> Reply:
    if 200 <= status < 300:
        return _read_success(headers.get("content-type", ""), body, limits)
    return read_failure(status, headers, body)


def read_large_response(status: int, headers: Mapping[str, str], body: bytes, limits: Limits) -> Reply:
    """Leaves the result `Encoded`, since another process does this."""
    reply = read_response(status, headers, body, limits)
    if reply.ending is Ending.ANSWERED:
        reply.data = Encoded(to_json(reply.data))
    return reply


def read_headers(headers: Mapping[str, str]) -> Reply:
    """The result of a `HEAD`, or of an `OPTIONS` with no body. A cookie is a credential, so it is left out."""
    return Reply(Ending.ANSWERED, {name: value for name, value in headers.items() if name != "set-cookie"})


def read_failure(status: int, headers: Mapping[str, str], body: bytes) -> Reply:
    said = Message("The service answered with status {status}", status=status)
    text = _readable_text(headers.get("content-type", ""), body)
    detail = f"HTTP {status}\n{shortened(text, _EXCERPT)}".strip()
    if status < 400:
        detail = f"HTTP {status}\nLocation: {headers.get('location', '')}"
        return Reply(
            Ending.CRASHED, message=Message("{said}, a redirect. Redirects are not followed.", said=said), detail=detail
        )
    if status in _MISCONFIGURED:
        message = _MISCONFIGURED[status]
        return Reply(Ending.UNREACHABLE, message=message, detail=detail, unauthorized=status == 401)
    if status == 407:
        return Reply(
            Ending.UNREACHABLE, message=Message("{said}: a proxy wants other credentials.", said=said), detail=detail
        )
    document = _json_or_text(text)
    reply = _own_error(document if isinstance(document, dict) else {})
    if status < 500:
        _add_body(reply, document)
        if reply.body and reply.message not in _leaves(document):
            reply.message, reply.body = f"{said}: {reply.body}", ""
    reply.retryable = reply.retryable or status in _TRY_AGAIN
    if status >= 500 and not reply.retryable:
        reply = Reply(Ending.TIMED_OUT if status == 504 else Ending.CRASHED)
    else:
        reply.code = reply.code or f"HTTP_{status}"
    reply.message = reply.message or f"{said}."
    reply.retry_after = retry_after(headers.get("retry-after", ""), time.time()) or reply.retry_after
    reply.detail = detail
    return reply


def retry_after(header: str, now: float) -> float | None:
    """The seconds that a `Retry-After` asks for, as a number or as a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    return max(seconds, 0) if math.isfinite(seconds) else None


def read_value(value: Any, limits: Limits, *, modelled: bool = False) -> Reply:
    """A remote result may come in the same envelopes as a Python skill's."""
    said = read_result(value, limits.depth, modelled=modelled)
    return Reply(Ending(said.pop("ending")), **said)


def too_large(limits: Limits) -> Reply:
    return Reply(
        Ending.TOO_LARGE,
        message=Message(
            "The service's reply is over the limit of {result_bytes:,} bytes.", result_bytes=limits.result_bytes
        ),
        hint=Message("Ask for less at a time."),
    )


def _read_success(content_type: str, body: bytes, limits: Limits) -> Reply:
    kind, label = _media_type(content_type)
    try:
        text = _decoded(body, label, "strict") if body else ""
    except (LookupError, ValueError) as error:
        cause = Message("is not a known one") if isinstance(error, LookupError) else Message("does not fit its bytes")
        said = (
            Message('is labelled with the charset "{label}", which {cause}', label=shortened(label), cause=cause)
            if label
            else Message("is not UTF-8 text")
        )
        return _unreadable(f"({kind}) {said}", error, _readable_text(content_type, body))
    if not kind.endswith(("/json", "+json")):
        return Reply(Ending.ANSWERED, text or None)
    try:
        document = json.loads(text) if text.strip() else None
    except (ValueError, RecursionError) as error:
        return _unreadable(Message("({kind}) is not valid JSON", kind=kind), error, text)
    reply = read_value(document, limits)
    if reply.ending is Ending.FAILED:
        _add_body(reply, document)
    return reply


def _unreadable(fault: str, error: Exception, text: str) -> Reply:
    detail = f"{error}\n{shortened(text, _EXCERPT)}"
    return Reply(Ending.INVALID_RESULT, message=Message("The service's reply {fault}.", fault=fault), detail=detail)


def _media_type(content_type: str) -> tuple[str, str]:
    header = MimeHeaders()
    header["content-type"] = content_type
    return header.get_content_type(), header.get_content_charset("")


def _decoded(body: bytes, label: str, errors: str) -> str:
    if label and not webencodings.lookup(label):
        # Services also send names that only Python knows, such as latin-1 and cp936.
        return body.decode(label, errors).removeprefix("\ufeff")
    return str(webencodings.decode(body, label or "utf-8", errors)[0])


def _readable_text(content_type: str, body: bytes) -> str:
    """A failure's text is worth showing even when part of it cannot be read."""
    try:
        return _decoded(body, _media_type(content_type)[1], "replace")
    except (LookupError, ValueError):
        return body.decode(errors="replace")


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()


def _add_body(reply: Reply, document: Any) -> None:
    """Services put the reason anywhere, so the caller gets the body unless the error already says all of it."""
    if _leaves(document) - {reply.code, reply.message, reply.hint}:
        text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        reply.body = shortened(text, _LONGEST_BODY)


def _leaves(document: Any) -> set[str]:
    """The texts and numbers of a JSON value, at any depth. An empty text is none."""
    values = [document]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
    return {str(value) for value in values if type(value) in (str, int, float)} - {""}


def _own_error(body: dict[str, Any]) -> Reply:
    """Beside a skill's shapes, services answer with problem details (RFC 9457)."""
    problem = {"message": body.get("detail") or body.get("title")}
    return read_value(problem | body | {"success": False}, Limits())
