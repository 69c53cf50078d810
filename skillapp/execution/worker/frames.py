"""Messages between the console and a worker: four bytes of length, then JSON.

A large result follows its message on a line of its own, so that the console can read the one without the other.
"""

from skillapp.execution.worker.compact_json import compact_encoder

HEADER = 4
LARGE_RESULT = 32 * 1024
"""Decoding, checking and encoding this many bytes takes about as long as a whole small call."""

_encode = compact_encoder(ensure_ascii=False)


def to_json(value: object) -> bytes:
    # Half of a surrogate pair has no UTF-8 form, but its backslash form is a valid JSON escape.
    return _encode(value).encode("utf-8", "backslashreplace")


def with_result_apart(answer: dict[str, object], body: bytes) -> bytes:
    """`body` is the answer's JSON, from which the result is cut so that it is not encoded twice."""
    head = to_json({**answer, "data": 0})
    start = head.index(b'"data":0') + len(b'"data":')
    return b"%b\n%b" % (head, body[start : len(body) - len(head) + start + 1])


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(HEADER, "big") + body


def length_of(start: bytes | bytearray) -> int:
    return int.from_bytes(start[:HEADER], "big")
