"""JSON as callers send it and get it back, within the limits."""

import json
from typing import Any

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Malformed, TooLarge
from skillapp.execution.attempt import Encoded
from skillapp.execution.worker.compact_json import compact_encoder


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
encode_json = compact_encoder(allow_nan=False)
_encode_as_sent = compact_encoder(allow_nan=False, ensure_ascii=False)


def read_json(text: bytes | str, what: str = Message("The body")) -> Any:
    try:
        return _decode((text.decode() if isinstance(text, bytes) else text).removeprefix("\ufeff"))
    except RecursionError:
        raise TooLarge(Message("{what} is nested too deeply.", what=what)) from None
    except ValueError as error:
        raise Malformed(Message("{what} is not valid JSON in UTF-8: {error}.", what=what, error=error)) from None


def encode_reply(value: Any) -> bytes:
    """Like `encode_json`, but a field of the objects in it may be `Encoded`."""
    if type(value) is Encoded:
        return value.text
    try:
        return encode_json(value).encode()
    except TypeError:
        if type(value) is not dict:
            raise
    return b"{%b}" % b",".join(encode_json(name).encode() + b":" + encode_reply(item) for name, item in value.items())


def whole_if_it_is(text: str) -> float | int:
    """A `parse_float` under which 500.0 and 500 are written alike, as they are one number in JSON."""
    return int(float(text)) if float(text).is_integer() else float(text)


def require_within_limits(value: Any, what: str, limits: Limits) -> None:
    try:
        text = _encode_as_sent(value)
    except RecursionError:
        raise _too_deep(what, limits) from None
    except ValueError:
        raise Malformed(Message("{what} hold a number that JSON cannot carry.", what=what)) from None
    size = len(text.encode(errors="replace"))
    if size > limits.argument_bytes:
        raise TooLarge(
            Message(
                "{what} take {size:,} bytes. The limit is {argument_bytes:,}.",
                what=what,
                size=size,
                argument_bytes=limits.argument_bytes,
            )
        )
    if text.count("{") + text.count("[") > limits.depth and _deeper_than(value, limits.depth):
        raise _too_deep(what, limits)


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return any(isinstance(item, dict | list) for item in level)


def _too_deep(what: str, limits: Limits) -> TooLarge:
    return TooLarge(Message("{what} are nested more than {depth} levels deep.", what=what, depth=limits.depth))
