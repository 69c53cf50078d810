"""Who may read a file, and the signed links that stand in for a key."""

import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.calllog.masking import LINK_SIGNATURE
from skillapp.calls.files.store import chunk_count, file_url, read_chunk
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import Forbidden, NotFound
from skillapp.models.fields import storable
from skillapp.models.files import StoredFile
from skillapp.models.threads import in_thread

LINK_SECONDS = 15 * 60


def kept_files() -> QuerySet[StoredFile]:
    return StoredFile.objects.filter(expires_at__gt=timezone.now()).exclude(call_id="")


def may_read(file: StoredFile, actor: Actor) -> bool:
    """A file is its caller's. It is also a payload, open to whoever views the skill's calls, if those log payloads."""
    return file.actor_id == actor.id or (file.logged and allowed(actor, Right.VIEW, file.skill))


def get_file(file_id: str, *, actor: Actor) -> StoredFile:
    file = kept_files().filter(pk=storable(file_id)).first()
    if file is None or not may_read(file, actor):
        raise _not_found()
    return file


async def stream_file(file: StoredFile) -> AsyncIterator[bytes]:
    """Yields its chunks on the event loop."""
    for number in range(chunk_count(file)):
        yield await in_thread(read_chunk, file, number)


def sign_link(file_id: str, *, actor: Actor) -> tuple[str, datetime]:
    """Returns an address that needs no key, and when it stops working."""
    file = get_file(file_id, actor=actor)
    until = int(min(time.time() + LINK_SECONDS, file.expires_at.timestamp()))
    url = f"{file_url(file.pk)}?{LINK_SIGNATURE}={_signature(file.pk, str(until))}"
    return url, datetime.fromtimestamp(until, UTC)


def get_linked_file(file_id: str, signature: str) -> StoredFile:
    until = signature.partition("-")[0]
    if not constant_time_compare(storable(signature), _signature(storable(file_id), storable(until))):
        raise Forbidden(Message("This link is not valid."), hint=Message("Check that it was copied whole."))
    if int(until) <= time.time():
        hint = Message("Ask for a new link, or send the key that made the call.")
        raise Forbidden(Message("This link has expired."), code="LINK_EXPIRED", hint=hint)
    if (file := kept_files().filter(pk=file_id).first()) is None:
        raise _not_found()
    return file


def _signature(file_id: str, until: str) -> str:
    return f"{until}-{salted_hmac('file link', f'{file_id} {until}', algorithm='sha256').hexdigest()[:32]}"


def _not_found() -> NotFound:
    return NotFound(
        Message("There is no such file, or it is another caller's."),
        code="FILE_NOT_FOUND",
        hint=Message(
            "Files are kept for {count} hour.",
            "Files are kept for {count} hours.",
            count=read_settings().keep_files_hours,
        ),
    )
