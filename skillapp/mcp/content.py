"""Content blocks, and the parts of another server's result that may be passed on as they are.

Clients throw away a whole result for one block that is malformed, or that their revision does not have.
"""

import re
from typing import Any

from skillapp.discovery.context.manifest import as_json
from skillapp.discovery.providers.formats import Json
from skillapp.spec.schema.validators import encodable, is_encodable

_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_SINCE = {"audio": b"2025-03-26", "resource_link": b"2025-06-18"}
_LINK_FIELDS = {"uri": str, "name": str, "title": str, "description": str, "mimeType": str, "size": int}


def text_block(text: str) -> Json:
    """Python's client throws away a whole reply that holds half of a surrogate pair."""
    return {"type": "text", "text": text if is_encodable(text) else encodable(text)}


def block_of(part: Any) -> Json | None:
    """Returns the part with only its well-formed fields, or None if it is no content block."""
    block: Json
    match part:
        case {"type": "text", "text": str(text)}:
            block = {"text": text}
        case {"type": "image" | "audio", "data": str(data), "mimeType": str(mime_type)} if _is_base64(data):
            block = {"data": data, "mimeType": mime_type}
        case {"type": "resource", "resource": {"uri": str(), "text": str()} as resource}:
            block = {"resource": _typed(resource, {"uri": str, "mimeType": str, "text": str})}
        case {"type": "resource", "resource": {"uri": str(), "blob": str(blob)} as resource} if _is_base64(blob):
            block = {"resource": _typed(resource, {"uri": str, "mimeType": str, "blob": str})}
        case {"type": "resource_link", "uri": str(), "name": str()}:
            block = _typed(part, _LINK_FIELDS)
        case _:
            return None
    if annotations := _annotations(part.get("annotations")):
        block["annotations"] = annotations
    return {"type": part["type"]} | dict(encodable(block))


def has_blocks(kind: str, revision: bytes) -> bool:
    return revision >= _SINCE.get(kind, b"")


def in_revision(block: Json, revision: bytes) -> Json:
    """A block of a kind that came later is described in text."""
    if has_blocks(block["type"], revision):
        return block
    return text_block(as_json({key: value for key, value in block.items() if key != "data"}))


def _is_base64(data: str) -> bool:
    return len(data) % 4 == 0 and bool(_BASE64.fullmatch(data))


def _typed(given: Json, types: dict[str, type]) -> Json:
    return {key: given[key] for key, kind in types.items() if type(given.get(key)) is kind}


def _annotations(given: Any) -> Json:
    if not isinstance(given, dict):
        return {}
    kept: Json = {}
    if isinstance(audience := given.get("audience"), list) and all(role in ("user", "assistant") for role in audience):
        kept["audience"] = audience
    if type(priority := given.get("priority", "")) in (int, float) and 0 <= priority <= 1:
        kept["priority"] = priority
    return kept
