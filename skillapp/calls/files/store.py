"""Files in the database, as encrypted chunks that are written, read and deleted a few at a time."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.utils import timezone

from skillapp.access.encryption import decrypt_bytes, encrypt_bytes
from skillapp.calls.files.keeping import Owner
from skillapp.calls.origin import public_origin
from skillapp.config.limits import KIB
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import NotFound, Refusal, Unavailable
from skillapp.execution.attempt import ReturnedFile
from skillapp.models.files import FileChunk, StoredFile
from skillapp.models.threads import in_thread
from skillapp.results.file_urls import FILES_PATH

CHUNK = 256 * KIB
_TESTS_KEEP = timedelta(hours=1)
_AFTER_ITS_ATTEMPT = timedelta(minutes=5)
_TO_FINISH_READING = timedelta(minutes=10)
"""An expired file is deleted this much later, so that a download which began in time can end."""
_CHUNKS_PER_DELETE = 8


class DatabaseStore:
    """A `FileStore`, for use from one event loop."""

    def __init__(self) -> None:
        # SQLite has one writer and no queue for it, so the call log must often find the lock free.
        self._shares_lock = connection.vendor == "sqlite"
        self._turns = asyncio.Semaphore(1 if self._shares_lock else 3)

    async def write(self, pieces: AsyncIterator[bytes], seconds: float) -> str:
        """A file that is never kept expires soon after its attempt, whatever became of the process that wrote it."""
        file_id, number, held = os.urandom(16).hex(), 0, bytearray()
        expires_at = timezone.now() + timedelta(seconds=seconds) + _AFTER_ITS_ATTEMPT
        await self._in_turn(lambda: StoredFile.objects.create(id=file_id, expires_at=expires_at))
        async for piece in pieces:
            held += piece
            while len(held) >= CHUNK:
                await self._in_turn(_add_chunk, file_id, number, bytes(held[:CHUNK]))
                del held[:CHUNK]
                number += 1
        if held:
            await self._in_turn(_add_chunk, file_id, number, bytes(held))
        return file_id

    def url(self, file: ReturnedFile) -> str:
        return file_url(file["id"])

    async def keep(self, files: list[ReturnedFile], owner: Owner) -> None:
        await self._in_turn(_keep, files, owner)

    async def _in_turn(self, work: Callable[..., object], *arguments: Any) -> None:
        async with self._turns:
            began = time.monotonic()
            try:
                await in_thread(work, *arguments)
            except (DatabaseError, InterfaceError, Refusal) as error:
                raise Unavailable(f"{type(error).__name__}: {error}") from None
            if self._shares_lock:
                await asyncio.sleep(min(time.monotonic() - began, 0.02))


def file_url(file_id: str) -> str:
    return f"{public_origin()}{FILES_PATH}{file_id}"


def chunks_of(file: StoredFile) -> Iterator[bytes]:
    """Makes one query for each chunk, so nothing is held between them."""
    return (read_chunk(file, number) for number in range(chunk_count(file)))


def chunk_count(file: StoredFile) -> int:
    return -(-file.size // CHUNK)


def read_chunk(file: StoredFile, number: int) -> bytes:
    sealed = FileChunk.objects.filter(file_id=file.pk, number=number).values_list("sealed", flat=True).first()
    if sealed is None:
        raise NotFound(Message("The file was deleted while it was being read."), code="FILE_NOT_FOUND")
    return decrypt_bytes(bytes(sealed), f"{file.pk}/{number}")


def delete_expired_files(*, seconds: float = 20) -> None:
    """Works for about `seconds`, and leaves the rest to the next run."""
    deadline = time.monotonic() + seconds
    expired = StoredFile.objects.filter(expires_at__lt=timezone.now() - _TO_FINISH_READING).order_by("expires_at")
    while time.monotonic() < deadline and (files := list(expired.values_list("pk", flat=True)[:100])):
        began = time.monotonic()
        chunks = list(FileChunk.objects.filter(file_id__in=files).values_list("pk", flat=True)[:_CHUNKS_PER_DELETE])
        if chunks:
            FileChunk.objects.filter(pk__in=chunks).delete()
        else:
            StoredFile.objects.filter(pk__in=files).delete()
        time.sleep(min(2 * (time.monotonic() - began), 0.2))


def _add_chunk(file_id: str, number: int, content: bytes) -> None:
    FileChunk.objects.create(file_id=file_id, number=number, sealed=encrypt_bytes(content, f"{file_id}/{number}"))


def _keep(files: list[ReturnedFile], owner: Owner) -> None:
    kept_for = timedelta(hours=read_settings().keep_files_hours)
    expires_at = timezone.now() + (min(kept_for, _TESTS_KEEP) if owner.testing else kept_for)
    whose = {"call_id": owner.call_id, "skill": owner.skill, "actor_id": owner.actor_id, "logged": owner.logged}
    with transaction.atomic():
        for file in files:
            facts = {"name": file["name"], "mime_type": file["mime_type"], "size": file["size"]}
            if not StoredFile.objects.filter(pk=file["id"], call_id="").update(expires_at=expires_at, **whose, **facts):
                raise Unavailable("A file was deleted before its call had ended.")
