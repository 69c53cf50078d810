"""A file in a skill's result."""

from __future__ import annotations

import io
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def file_schema() -> dict[str, Any]:
    """The JSON Schema of what a file becomes in a result."""
    types = {"name": "string", "mime_type": "string", "size": "integer", "url": "string"}
    return {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}, "required": [*types]}


class File:
    """Return one anywhere in a result, and the caller gets `{name, mime_type, size, url}` in its place.

    `content` is a path, bytes or a `BytesIO`. A path is read after the skill has returned, so it must still exist then.
    The name is by default the path's, and the media type is worked out from the name or the first bytes.
    """

    def __init__(
        self,
        content: str | os.PathLike[str] | bytes | bytearray | memoryview | io.BytesIO,
        name: str | None = None,
        mime_type: str | None = None,
    ) -> None:
        self.content: str | bytes
        if isinstance(content, io.BytesIO):
            self.content = content.getvalue()
        elif isinstance(content, bytes | bytearray | memoryview):
            self.content = bytes(content)
        elif isinstance(content, str | os.PathLike):
            self.content = os.fsdecode(content)
        else:
            raise TypeError(f"A File takes a path, bytes or a BytesIO, and not {type(content).__name__}.")
        self.name = str(name or (self.content.rpartition(os.sep)[2] if isinstance(self.content, str) else ""))
        self.mime_type = str(mime_type or "")
        if self.mime_type and "/" not in self.mime_type:
            raise ValueError(f'{self.mime_type!r} is not a media type. Write one such as "image/png", or leave it out.')

    def __repr__(self) -> str:
        return f"File(name={self.name!r}, mime_type={self.mime_type!r})"

    # These two let a pydantic model have a field of this type.
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        return {"type": "is-instance", "cls": cls}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return file_schema() if handler.mode == "serialization" else handler(schema)
