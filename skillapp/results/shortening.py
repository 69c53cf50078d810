"""What the log keeps in place of a payload that is over the cap, or that the disk budget has removed."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

MARK = "~"
"""Begins the stored text. No JSON does, so nothing that a caller or a skill sends can pass for a shortened payload."""
KEPT_BYTES = 16 * 1024
"""A start is only for people to read, so more of it would be disk spent for nothing."""
_HEADER_BYTES = 48


@dataclass(frozen=True, slots=True)
class Shortened:
    """It is no JSON value, so code that has not thought of it cannot take it for the payload."""

    bytes: int = 0
    """The size of the whole payload's JSON. It is 0 once the payload is removed."""
    digest: str = ""
    start: str = ""
    """How the payload's JSON began."""

    @property
    def removed(self) -> bool:
        return not self.bytes

    @property
    def stored(self) -> str:
        return MARK if self.removed else f"{MARK}{self.bytes}:{self.digest}:{self.start}"


REMOVED = Shortened()


def cap_payload(text: str, most_bytes: int) -> str:
    """Returns what the log stores for a payload's JSON. Mask it first: a secret that is cut cannot be found."""
    if len(text) <= most_bytes and text.isascii():
        return text
    whole = text.encode(errors="replace")
    if len(whole) <= most_bytes:
        return text
    start = whole[: max(min(KEPT_BYTES, most_bytes - _HEADER_BYTES), 0)].decode(errors="ignore")
    return Shortened(len(whole), hashlib.sha256(whole).hexdigest()[:32], start).stored


def read_payload(stored: str | None) -> Any:
    """Returns the JSON value, or a `Shortened`."""
    if stored is None:
        return None
    if not stored.startswith(MARK):
        return json.loads(stored)
    if stored == MARK:
        return REMOVED
    size, digest, start = stored[1:].split(":", 2)
    return Shortened(int(size), digest, start)


def read_start(stored_start: str) -> str | Shortened:
    """Reads the first 48 or more characters of what is stored: the start of the JSON, or of a `Shortened`."""
    return read_payload(stored_start) if stored_start.startswith(MARK) else stored_start


def as_json(payloads: dict[str, Any]) -> dict[str, Any]:
    """For the API and exports: what is not whole is null, and `shortened` says what the log has of it."""
    notes = {
        name: {"removed": payload.removed, "bytes": payload.bytes or None, "start": payload.start}
        for name, payload in payloads.items()
        if isinstance(payload, Shortened)
    }
    return payloads | {name: {} if name == "context" else None for name in notes} | {"shortened": notes or None}


def from_note(note: Any) -> Shortened | None:
    """Reads an export's note. Its start is left out, since a secret that was cut in it could not be masked."""
    if not isinstance(note, dict):
        return None
    return Shortened(size) if type(size := note.get("bytes")) is int and 0 < size < 10**12 else REMOVED


def is_whole(*payloads: Any) -> bool:
    return not any(isinstance(payload, Shortened) for payload in payloads)
