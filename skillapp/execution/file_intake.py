"""Takes in the files of an attempt's result, a piece at a time, and hands them to the job's store."""

import asyncio
import binascii
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Unavailable
from skillapp.execution.attempt import Ending, Job, Reply, ReturnedFile
from skillapp.execution.worker.attachments import Attachments
from skillapp.execution.worker.file_names import name_and_type
from skillapp.execution.worker.frames import frame, to_json
from skillapp.execution.worker_connection import Connection, Silence

NOT_STORED = Message("The skill answered, but the console could not store its files.")
TOO_SLOW = Message("The skill answered, but its time ran out while its files were being stored.")


class FileFailure(Exception):
    """A file was not taken in, and the attempt ends as `reply` says."""

    def __init__(self, ending: Ending, message: str, detail: str = "") -> None:
        self.reply = Reply(ending, message=message, detail=detail)


async def take_file(job: Job, listed: dict[str, Any], pieces: AsyncIterator[bytes], limits: Limits) -> ReturnedFile:
    """`listed` is `{marker, name, mime_type}`, and is not trusted. The size is counted here."""
    size, start = 0, b""

    async def counted() -> AsyncIterator[bytes]:
        nonlocal size, start
        async for piece in pieces:
            size, start = size + len(piece), start + piece[: 16 - len(start)]
            if size > limits.file_bytes:
                raise file_too_large(limits)
            yield piece

    if job.file_store is None:
        raise FileFailure(Ending.INVALID_RESULT, Message("The result holds a file, and there is nowhere to keep one."))
    try:
        file_id = await job.file_store.write(counted(), job.timeout)
    except Unavailable as error:
        raise FileFailure(Ending.CRASHED, NOT_STORED, str(error)) from None
    name, mime_type = name_and_type(str(listed.get("name", "")), str(listed.get("mime_type", "")), start)
    return ReturnedFile(id=file_id, marker=str(listed.get("marker")), name=name, mime_type=mime_type, size=size)


def file_too_large(limits: Limits) -> FileFailure:
    return FileFailure(
        Ending.TOO_LARGE,
        Message("A file in the result is over the limit of {file_bytes:,} bytes.", file_bytes=limits.file_bytes),
    )


async def with_worker_files(
    reply: Reply, listed: Any, worker: Connection, job: Job, deadline: float, limits: Limits
) -> Reply:
    """The worker is asked for each piece, so it can never send faster than the store takes them."""

    async def pieces(index: int) -> AsyncIterator[bytes]:
        while piece := _piece(await worker.ask(frame(to_json(index)), max(deadline - time.monotonic(), 0.001))):
            yield piece

    if not isinstance(listed, list) or len(listed) > limits.files or not all(isinstance(one, dict) for one in listed):
        return Reply(Ending.CRASHED, message=Message("The skill wrote to the worker's own channel."))
    return await _with_files(reply, listed, pieces, job, deadline, limits)


async def with_attached_files(reply: Reply, attached: Attachments, job: Job, deadline: float, limits: Limits) -> Reply:
    """For files that came inside a service's reply."""

    async def pieces(index: int) -> AsyncIterator[bytes]:
        while piece := attached.read(index):
            yield piece

    return await _with_files(reply, attached.listed, pieces, job, deadline, limits)


async def _with_files(
    reply: Reply,
    listed: list[Any],
    pieces: Callable[[int], AsyncIterator[bytes]],
    job: Job,
    deadline: float,
    limits: Limits,
) -> Reply:
    if reply.ending is not Ending.ANSWERED:
        return reply
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            reply.files = [await take_file(job, one, pieces(index), limits) for index, one in enumerate(listed)]
    except TimeoutError:
        return Reply(Ending.TIMED_OUT, message=TOO_SLOW, run_ms=reply.run_ms)
    except FileFailure as failure:
        failure.reply.run_ms = reply.run_ms
        return failure.reply
    return reply


def _piece(answer: dict[str, Any] | Silence) -> bytes:
    if answer is Silence.LATE:
        raise TimeoutError
    if isinstance(answer, Silence):
        raise FileFailure(Ending.CRASHED, Message("The skill stopped while its files were being read."))
    try:
        return binascii.a2b_base64(answer["piece"])
    except (KeyError, TypeError, ValueError):
        detail = str(answer.get("detail", ""))
        raise FileFailure(Ending.INVALID_RESULT, Message("A file in the result could not be read."), detail) from None
