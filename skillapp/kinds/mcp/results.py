"""Turns the result of another MCP server's tool into a `Reply`."""

import json
import time
from contextlib import suppress
from typing import Any

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.execution.file_intake import with_attached_files
from skillapp.execution.worker.attachments import Attachments
from skillapp.execution.worker.media import encoded_media, with_files
from skillapp.execution.worker.results import LONGEST_MESSAGE
from skillapp.execution.worker.values import NotJson, to_plain
from skillapp.kinds.http.response import read_value, too_large
from skillapp.spec.schema.formatting import shortened


async def read_remote_result(result: dict[str, Any], job: Job, limits: Limits, seconds_left: float) -> Reply:
    """Its media become files. A worker does the same for a local server."""
    spec, parts, deadline = job.code.spec, result.get("content"), time.monotonic() + seconds_left
    if not (spec.returns_files and isinstance(parts, list) and any(map(encoded_media, parts))):
        return read_tool_result(result, limits, whole=spec.whole_results)
    attached = Attachments(limits.file_bytes, limits.files)
    try:
        marked = to_plain(with_files(result), limits.depth, attached)
    except NotJson as error:
        return Reply(Ending(error.ending), message=str(error))
    except RecursionError:
        return Reply(Ending.INVALID_RESULT, message=Message("The result is nested too deeply."))
    reply = read_tool_result(marked, limits, whole=spec.whole_results)
    return await with_attached_files(reply, attached, job, deadline, limits)


def read_tool_result(result: dict[str, Any], limits: Limits, *, whole: bool) -> Reply:
    """Without `whole`, a result with `success: false` is a failure although the server did not call it one."""
    structured, parts = result.get("structuredContent"), result.get("content")
    if not isinstance(parts, list) and (parts is not None or structured is None):
        return Reply(Ending.INVALID_RESULT, message=Message("The MCP server's result has no list as its `content`."))
    parts = parts or []
    texts = [text for text in map(_text_of, parts) if text is not None]
    if result.get("isError"):
        return _failure(structured, "\n".join(texts), limits)
    beside: dict[str, Any] = {}
    if structured is None:
        data = _json_or_text("\n".join(texts)) if len(texts) == len(parts) else {"content": parts}
    else:
        data, beside = structured, _beside(structured, parts)
    if not whole and (own := read_value(data, limits)).ending is Ending.FAILED:
        return own
    # In a list, nothing is taken for an envelope: a tool's output schema describes its whole result.
    if (checked := read_value([data, beside], limits)).ending is Ending.INVALID_RESULT:
        return checked
    if len(json.dumps([data, beside], ensure_ascii=False).encode(errors="replace")) > limits.result_bytes:
        return too_large(limits)
    return Reply(Ending.ANSWERED, data, extra=beside)


def _failure(structured: Any, text: str, limits: Limits) -> Reply:
    own = read_value(structured, limits)
    reply = own if own.ending is Ending.FAILED else Reply(Ending.FAILED)
    said = text or ("" if structured is None else json.dumps(structured, ensure_ascii=False))
    reply.message = reply.message or shortened(said, LONGEST_MESSAGE)
    return reply


def _text_of(part: Any) -> str | None:
    is_text = isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
    return part["text"] if is_text else None


def _beside(structured: Any, parts: list[Any]) -> dict[str, Any]:
    """The parts that say more than the structured content, which a server repeats as text for older clients."""
    values = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        # The Python SDK wraps what is no object, and repeats it bare: a list as one part for each item.
        inner = structured["result"]
        values += [inner, *(inner if isinstance(inner, list) else ())]
    repeats = {_normalized(value if isinstance(value, str) else json.dumps(value)) for value in values}
    more = [part for part in parts if (text := _text_of(part)) is None or _normalized(text) not in repeats]
    return {"content": more} if more else {}


def _normalized(text: str) -> str:
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text, parse_int=float), sort_keys=True)
    return text


def _json_or_text(text: str) -> Any:
    """Servers without structured content send objects and lists as JSON text. Other text stays as it is."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text
