"""Turns the images, audio and embedded blobs of MCP results and of frameworks' tools into files."""

from __future__ import annotations

import binascii
import json
from contextlib import suppress
from urllib.parse import unquote

from skillapp.execution.worker.attachments import URL_ONLY, Marked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONVERTERS = {"Image": "to_image_content", "Audio": "to_audio_content", "File": "to_resource_content"}
_SHORTEST_REPEAT = 32
"""A shorter text may equal a part's base64 by chance."""


def encoded_media(part: Any) -> tuple[str, str, str] | None:
    """Returns the base64, the name and the media type of a content part that has them."""
    match part:
        case {"type": "image" | "audio" as kind, "data": str(encoded), "mimeType": str(mime_type)}:
            return encoded, kind, mime_type
        case {"type": "resource", "resource": {"blob": str(encoded)} as resource}:
            name = str(resource.get("uri") or "").partition("?")[0].rstrip("/").rpartition("/")[2]
            return encoded, unquote(name), str(resource.get("mimeType") or "")
    return None


def file_of(part: Any) -> Marked | None:
    """Returns None for any other part, and for one whose data is not base64."""
    media = encoded_media(part)
    return _decoded(*media) if media else None


def framework_file(value: Any, kind: str) -> Marked | None:
    """Reads the classes in which FastMCP, the MCP SDK and the OpenAI Agents SDK hold media, by their names."""
    if kind in _CONVERTERS and hasattr(value, _CONVERTERS[kind]):
        value = getattr(value, _CONVERTERS[kind])()
        kind = type(value).__name__
    if kind in ("ImageContent", "AudioContent", "EmbeddedResource"):
        return file_of(value.model_dump(by_alias=True, mode="json"))
    if kind == "ToolOutputImage" and (value.image_url or "").startswith("data:"):
        return _decoded(value.image_url, "image", value.image_url[5:].partition(";")[0])
    if kind == "ToolOutputFileContent" and value.file_data:
        return _decoded(value.file_data, value.filename or "", "")
    return None


def _decoded(encoded: str, name: str, mime_type: str) -> Marked | None:
    # Servers wrap lines, leave the padding out, and send data URLs.
    bare = "".join(encoded.rpartition(";base64,")[2].split()).rstrip("=")
    try:
        return Marked(binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True), name, mime_type)
    except ValueError:
        return None


def with_files(result: Any) -> Any:
    """Where structured content repeats a part's base64 it gets the file's address, and so still fits its schema."""
    if not isinstance(result, dict) or not isinstance(result.get("content"), list) or result.get("isError"):
        return result
    parts, addresses = [], {}
    for part in result["content"]:
        file = file_of(part)
        parts.append(file or part)
        if file and (media := encoded_media(part)) and len(media[0]) >= _SHORTEST_REPEAT:
            addresses[media[0]] = file.marker + URL_ONLY
    if addresses and result.get("structuredContent") is not None:
        parts = [part for part in parts if not _repeats(part, result["structuredContent"])]
        result = result | {"structuredContent": replace_texts(result["structuredContent"], addresses)}
    return result | {"content": parts}


def _repeats(part: Any, structured: Any) -> bool:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return bool(json.loads(part["text"]) == structured)
    return False


def replace_texts(value: Any, replacements: dict[str, Any]) -> Any:
    """Returns a copy of a JSON value in which whole texts are replaced."""
    if isinstance(value, dict):
        return {key: replace_texts(item, replacements) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_texts(item, replacements) for item in value]
    return replacements.get(value, value) if isinstance(value, str) else value
