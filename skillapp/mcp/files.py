"""The files of an answer: as content blocks, and as resources that are streamed."""

import base64
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from django.db import DatabaseError, InterfaceError

from skillapp.calls.asgi import AsgiEvent, Send
from skillapp.calls.files.download import INERT_IMAGES
from skillapp.calls.files.reading import get_file, sign_link, stream_file
from skillapp.config.limits import KIB, MIB
from skillapp.discovery.agent_skills import as_text
from skillapp.errors import Refusal
from skillapp.mcp.content import has_blocks, text_block
from skillapp.mcp.direct import revision_of
from skillapp.mcp.request import Json, McpRequest
from skillapp.models.files import StoredFile
from skillapp.models.threads import in_thread
from skillapp.results.file_urls import file_id_in

INLINE_BYTES = 4 * MIB
"""The files in one result take at most this much, as they are sent. The rest are links."""
_EMBEDDED_TEXT = 32 * KIB
"""A model reads all of an embedded text, whether it needs it or not."""
_TEXT_RESOURCE = MIB
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|toml|sql|x-ndjson)")
_PLACEHOLDER = re.compile(rb'(?<="blob":")(file[0-9a-f]{32})(?=")')


async def file_blocks(request: McpRequest, envelope: Mapping[str, Any], room: int) -> dict[str, Json]:
    """Returns a block for each file, by its address. A file that cannot be read does not cost the call its result."""
    skill = request.runtime.snapshot.skills.get(envelope["skill"])
    imported = bool(skill and skill.stable and skill.stable.spec.mcp)
    blocks = {}
    for described in envelope["files"]:
        try:
            file = await in_thread(get_file, file_id_in(described["url"]), actor=request.actor)
            kind = _kind_as_imported(file) if imported else _kind(file)
            fits = 0 < file.size * 4 // 3 <= room and has_blocks(kind, revision_of(request.headers))
            block = await _inline(file, kind, described["url"], imported) if kind and fits else None
            room -= file.size * 4 // 3 if block else 0
            blocks[described["url"]] = block or await _link(file, described["url"], request)
        except Refusal:
            blocks[described["url"]] = text_block(f"The file {described['name']} is no longer kept.")
        except (DatabaseError, InterfaceError):
            blocks[described["url"]] = text_block(f"The file {described['name']} is at {described['url']}")
    return blocks


def _kind(file: StoredFile) -> str:
    """Returns "" for a file that no model takes in, and that some clients would hand it as base64."""
    if file.mime_type in INERT_IMAGES or file.mime_type.startswith("audio/"):
        return file.mime_type.partition("/")[0]
    return "resource" if _TEXT_TYPE.fullmatch(file.mime_type) and file.size <= _EMBEDDED_TEXT else ""


def _kind_as_imported(file: StoredFile) -> str:
    """A server's image or audio part has no name, so its file is named after its kind."""
    stem = PurePosixPath(file.name).stem
    return stem if stem in ("image", "audio") and file.mime_type.startswith(f"{stem}/") else "resource"


async def _inline(file: StoredFile, kind: str, url: str, imported: bool) -> Json | None:
    content = await _read(file)
    if kind != "resource":
        return {"type": kind, "data": base64.b64encode(content).decode(), "mimeType": file.mime_type}
    held = {"blob": base64.b64encode(content).decode()} if imported else {"text": as_text(content)}
    return (
        None if None in held.values() else {"type": kind, "resource": {"uri": url, "mimeType": file.mime_type} | held}
    )


async def _link(file: StoredFile, url: str, request: McpRequest) -> Json:
    """A client takes an http address for one that it can fetch as it is, so this one is signed."""
    signed, _ = await in_thread(sign_link, file.pk, actor=request.actor)
    uri = f"{url}?{signed.partition('?')[2]}"  # a thread does not know the request's origin
    return {"type": "resource_link", "uri": uri, "name": file.name, "mimeType": file.mime_type, "size": file.size}


async def _read(file: StoredFile) -> bytes:
    return b"".join([chunk async for chunk in stream_file(file)])


def file_id_of(uri: str) -> str:
    """The key decides who may read a resource, so a link's signature, and whether it has expired, do not count."""
    return file_id_in(uri.partition("?")[0])


async def file_contents(request: McpRequest, uri: str) -> Json:
    """A blob holds only a placeholder, which `with_blobs` replaces as the reply is sent."""
    file = await in_thread(get_file, file_id_of(uri), actor=request.actor)
    contents = {"uri": uri, "mimeType": file.mime_type}
    may_be_text = _TEXT_TYPE.fullmatch(file.mime_type) and file.size <= _TEXT_RESOURCE
    if may_be_text and (text := as_text(await _read(file))) is not None:
        return contents | {"text": text}
    request.blobs[placeholder := f"file{secrets.token_hex(16)}"] = file
    return contents | {"blob": placeholder}


def with_blobs(request: McpRequest, send: Send) -> Send:
    """Sends the files that the request has read a chunk at a time, each in its placeholder's place."""

    async def write(body: bytes) -> None:
        await send({"type": "http.response.body", "body": body, "more_body": True})

    async def send_with_blobs(event: AsgiEvent) -> None:
        if not request.blobs:
            await send(event)
        elif event["type"] == "http.response.start":
            await send({**event, "headers": [pair for pair in event["headers"] if pair[0] != b"content-length"]})
        else:
            over = request.connection.watch()
            for piece in _PLACEHOLDER.split(event.get("body", b"")):
                if (file := request.blobs.get(piece.decode("latin-1"))) is None:
                    await write(piece)
                    continue
                async for encoded in _in_base64(file):
                    if over.done():
                        return
                    await write(encoded)
            await send({**event, "body": b""})

    return send_with_blobs


async def _in_base64(file: StoredFile) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in stream_file(file):
        rest += chunk
        whole = len(rest) - len(rest) % 3
        yield base64.b64encode(rest[:whole])
        rest = rest[whole:]
    yield base64.b64encode(rest)
