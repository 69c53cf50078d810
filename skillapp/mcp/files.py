"""The files of an answer, as content blocks."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, InterfaceError

from skillapp.access.actor import Actor
from skillapp.calls.files.download import INERT_IMAGES
from skillapp.calls.files.reading import get_file, stream_file
from skillapp.errors import Refusal
from skillapp.mcp.request import Json
from skillapp.models.threads import in_thread
from skillapp.results.file_urls import file_id_in


async def media_blocks(envelope: Mapping[str, Any], actor: Actor, room: int) -> list[Json]:
    """Images and audio of up to `room` bytes in all. Any other file is known to the client by its description."""
    blocks = []
    for described in envelope.get("files", ()):
        mime_type = described["mime_type"]
        if (mime_type in INERT_IMAGES or mime_type.startswith("audio/")) and 0 < described["size"] <= room:
            with suppress(Refusal, DatabaseError, InterfaceError):
                file = await in_thread(get_file, file_id_in(described["url"]), actor=actor)
                data = base64.b64encode(b"".join([chunk async for chunk in stream_file(file)])).decode()
                blocks.append({"type": mime_type.partition("/")[0], "data": data, "mimeType": mime_type})
                room -= file.size
    return blocks
