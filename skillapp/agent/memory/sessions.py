"""Memory between requests. A session belongs to one key and one user, and expires when it is left alone."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from skillapp.access.actor import Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.encryption import Undecryptable, decrypt, encrypt
from skillapp.agent.memory.memory import Memory
from skillapp.calls.payloads import encode_json
from skillapp.discovery.listing import Asker
from skillapp.models.agent import AgentSession


def recall(asker: Asker) -> Memory:
    """Returns the session's memory, which is empty if the session is new, has expired or has no name."""
    authorize(asker.actor, Right.CALL, ANYWHERE)
    return _memory(AgentSession.objects.filter(pk=_digest(asker)).first() if asker.caller.session_id else None)


def change_memory(asker: Asker, change: Callable[[Memory], None], minutes: int) -> Memory:
    """Reads it again under a lock, so that two turns made at once are both kept."""
    with transaction.atomic():
        expires_at = timezone.now() + timedelta(minutes=minutes)
        fresh = {"sealed": encrypt({}), "expires_at": expires_at}
        session, _ = AgentSession.objects.select_for_update().get_or_create(pk=_digest(asker), defaults=fresh)
        change(memory := _memory(session))
        session.sealed, session.expires_at = encrypt(memory.model_dump()), expires_at
        session.save()
    return memory


def forget(asker: Asker) -> None:
    authorize(asker.actor, Right.CALL, ANYWHERE)
    AgentSession.objects.filter(pk=_digest(asker)).delete()


def _memory(session: AgentSession | None) -> Memory:
    if session is None or session.expires_at <= timezone.now():
        return Memory()
    try:
        return Memory.model_validate(decrypt(session.sealed))
    except Undecryptable:  # The secret key was changed, which ends every session.
        return Memory()


def _digest(asker: Asker) -> str:
    names = [asker.actor.id, asker.caller.user_id, asker.caller.session_id]
    return hashlib.sha256(encode_json(names).encode()).hexdigest()
