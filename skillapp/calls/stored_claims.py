"""Idempotency claims in the database, where every process sees them and a restart keeps them."""

import functools
import os
import socket
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from django.db import DatabaseError, IntegrityError, InterfaceError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from skillapp.access.encryption import decrypt, encrypt
from skillapp.calls.idempotency import Claim, EarlierClaim, not_recorded
from skillapp.calls.waiting.answers import answer_of
from skillapp.models.calls import Call
from skillapp.models.claims import IdempotencyClaim
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread

T = TypeVar("T")

KEPT_FOR = timedelta(hours=24)
GRACE_SECONDS = 20
"""A claim lasts this much longer, so that a call that used all its time can be logged and its answer stored."""
_BATCH = 500
_UNTIL_IT_ENDS = timedelta(days=3650)


class StoredClaims:
    async def find(self, claim: Claim) -> EarlierClaim | None:
        return await _in_database(lambda: _find(claim))

    async def take(self, claim: Claim) -> EarlierClaim | None:
        return await _in_database(lambda: _take(claim))

    async def settle(self, claim: Claim, answer: dict[str, Any] | None) -> None:
        await _in_database(lambda: _settle(claim, answer))


def take_for_stored_call(claim: Claim) -> bool:
    """Call it in the transaction that stores the call. Returns False if an earlier call has the key."""
    if _find(claim):
        return False
    with transaction.atomic():
        taken = _insert(claim, _UNTIL_IT_ENDS)
        transaction.set_rollback(not taken)
    return taken


def delete_expired_claims() -> None:
    expired = IdempotencyClaim.objects.filter(expires_at__lte=timezone.now())
    while ids := list(expired.values_list("pk", flat=True)[:_BATCH]):
        expired.filter(pk__in=ids).delete()


async def _in_database(work: Callable[[], T]) -> T:
    try:
        return await in_thread(work)
    except (DatabaseError, InterfaceError) as error:
        raise not_recorded() from error


def _find(claim: Claim) -> EarlierClaim | None:
    earlier = IdempotencyClaim.objects.filter(pk=claim.id).first()
    if earlier is None:
        return None
    now = timezone.now()
    if earlier.expires_at <= now:
        IdempotencyClaim.objects.filter(pk=claim.id, expires_at__lte=now).delete()
        return None
    answer = decrypt(earlier.sealed_answer) if earlier.sealed_answer else None
    # The answer to a call that was stored changes until that is done, so it is read from there.
    if (answer is None or answer["status"] == 202) and (
        stored := StoredCall.objects.filter(pk=earlier.call_id, keyed=True).first()
    ):
        latest = answer_of(stored)
        answer = {"status": latest.status, "envelope": latest.envelope}
    abandoned = answer is None and (earlier.lapsed or _has_ended(earlier.holder))
    unlogged = abandoned and not Call.objects.filter(id=earlier.call_id).exists()
    same_request = earlier.fingerprint == _fingerprint(claim)
    return EarlierClaim(same_request, earlier.version, earlier.call_id, answer, abandoned, unlogged)


def _take(claim: Claim) -> EarlierClaim | None:
    while (earlier := _find(claim)) is None:
        if _insert(claim):
            return None
    return earlier


def _fingerprint(claim: Claim) -> str:
    # Keyed, because a plain digest would let a reader of the database guess a short secret argument.
    return salted_hmac("idempotency", claim.request, algorithm="sha256").hexdigest()


def _insert(claim: Claim, kept_for: timedelta = KEPT_FOR) -> bool:
    try:
        IdempotencyClaim.objects.create(
            id=claim.id,
            skill=claim.skill,
            version=claim.version,
            fingerprint=_fingerprint(claim),
            call_id=claim.call_id,
            holder=f"{_process_table()} {os.getpid()}",
            expires_at=timezone.now() + kept_for,
            **IdempotencyClaim.renewal(min(claim.seconds, KEPT_FOR.total_seconds()) + GRACE_SECONDS),
        )
    except IntegrityError:
        return False
    return True


def _settle(claim: Claim, answer: dict[str, Any] | None) -> None:
    ours = IdempotencyClaim.objects.filter(pk=claim.id, call_id=claim.call_id)
    if answer is None:
        ours.delete()
    else:
        ours.update(sealed_answer=encrypt(answer))


@functools.cache
def _process_table() -> str:
    """Names the set of processes that this one can see. Containers may share a host name and not their process ids."""
    try:
        return f"{socket.gethostname()}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()


def _has_ended(holder: str) -> bool:
    """True only when it is certain. Otherwise the claim's lease decides."""
    import psutil

    table, _, pid = holder.rpartition(" ")
    return table == _process_table() and not psutil.pid_exists(int(pid))
