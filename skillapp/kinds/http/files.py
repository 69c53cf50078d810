"""A service's reply that is a file. This imports httpx2, so import it where it is first used."""

import codecs
import re
from collections.abc import AsyncIterator
from email.message import Message
from email.utils import collapse_rfc2231_value

import httpx2

from skillapp.config.limits import Limits
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.execution.file_intake import FileFailure, file_too_large, take_file
from skillapp.execution.http_client import BodyTooLarge, capped
from skillapp.execution.worker.attachments import new_marker
from skillapp.kinds.http.response import read_response, too_large

_TEXTUAL = re.compile(r"\s*(text/|[^;]*[/+](json|xml)\s*(;|$)|[^/]*$)|.*charset", re.IGNORECASE)
_MEDIA = re.compile(r"\s*(image/|audio/|video/|font/|application/pdf)", re.IGNORECASE)


def may_be_file(response: httpx2.Response, job: Job) -> bool:
    return response.is_success and (not _TEXTUAL.match(_type_of(response)) or _is_media(response, job))


async def read_file_or_text(response: httpx2.Response, job: Job, limits: Limits) -> Reply:
    """Services label text with all sorts of types, so a body is text until it proves not to be UTF-8."""
    largest, declared = max(limits.file_bytes, limits.result_bytes), response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > largest:
        return file_too_large(limits).reply
    chunks = capped(response.aiter_raw(), response.headers.get("content-encoding", ""), largest)
    held, decoder, is_file = bytearray(), codecs.getincrementaldecoder("utf-8")(), False
    try:
        async for chunk in chunks:
            held += chunk
            if is_file := bool(held) and (_is_media(response, job) or not _decodes(decoder, chunk)):
                break
            if len(held) > limits.result_bytes:
                is_file = True
                break
        if held.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not _is_media(response, job):
            return await _read_marked_text(response, held, chunks, limits)
        if not is_file and _decodes(decoder, b"", final=True):
            return read_response(response.status_code, response.headers, bytes(held), limits)
        listed = {"marker": new_marker(), "name": _name_of(response), "mime_type": _type_of(response)}
        file = await take_file(job, listed, _after(bytes(held), chunks), limits)
    except BodyTooLarge:
        return file_too_large(limits).reply
    except FileFailure as failure:
        return failure.reply
    return Reply(Ending.ANSWERED, file["marker"], files=[file])


async def _read_marked_text(
    response: httpx2.Response, held: bytearray, chunks: AsyncIterator[bytes], limits: Limits
) -> Reply:
    """A byte order mark says that it is text in UTF-16."""
    while len(held) <= limits.result_bytes:
        if (chunk := await anext(chunks, None)) is None:
            return read_response(response.status_code, response.headers, bytes(held), limits)
        held += chunk
    return too_large(limits)


def _type_of(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", ""))


def _is_media(response: httpx2.Response, job: Job) -> bool:
    return job.code.spec.returns_files and bool(_MEDIA.match(_type_of(response)))


def _decodes(decoder: codecs.IncrementalDecoder, chunk: bytes, *, final: bool = False) -> bool:
    try:
        decoder.decode(chunk, final)
    except UnicodeDecodeError:
        return False
    return True


def _name_of(response: httpx2.Response) -> str:
    """The request's path is not used, since it may hold a secret argument."""
    header = Message()
    header["content-disposition"] = response.headers.get("content-disposition", "")
    # Where a service gives both, the encoded `filename*` is the true name.
    names = [value for key, value in header.get_params([], "content-disposition") if key.lower() == "filename"]
    encoded = next((name for name in names if isinstance(name, tuple)), None)
    return collapse_rfc2231_value(encoded or names[0]) if names else ""


async def _after(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk
