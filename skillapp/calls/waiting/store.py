"""Every change of a stored call's state. They take turns with the log's writers, so each sees the one before.

pending -> running -> done, or straight to done. A call becomes done in the transaction that logs it.
A workflow goes from running to suspended and back each time that it waits for a step. A write in the chat begins as
unconfirmed, and goes on to pending or running.
"""

import secrets
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.dispatch import Signal
from django.utils import timezone

from skillapp.access.encryption import Undecryptable, encrypt
from skillapp.calllog.record import CallRecord, Outcome, Source
from skillapp.calllog.storage import take_turn, write_records
from skillapp.calls.idempotency import key_reused
from skillapp.calls.outcomes import EFFECT_UNKNOWN, Judgement, refused
from skillapp.calls.request import Answer, envelope_of
from skillapp.calls.waiting.answers import after_effect, answer_of
from skillapp.calls.waiting.requests import Likeness, record_of
from skillapp.calls.waiting.runs import stop_waiting_run
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Busy, Conflict, Forbidden, Refusal
from skillapp.models.calls import Call
from skillapp.models.claims import IdempotencyClaim
from skillapp.models.stored_calls import StoredCall

State = StoredCall.State
KEPT_FOR = timedelta(hours=24)
"""A result can be fetched for this long."""
PATIENCE = timedelta(hours=1)
"""A call that may run waits this long for a slot, or for a server."""
MOST_RUNS = 3
NOT_ALLOWED = "NOT_ALLOWED"
_BATCH = 200
_UNFINISHED = [state for state in State if state != State.DONE]

moved = Signal()
"""Sent after a commit that leaves this process something to do: a call to start, or one to stop."""


@contextmanager
def turn() -> Iterator[None]:
    with transaction.atomic():
        take_turn()
        yield


def add(new: StoredCall) -> None:
    """Call it in the `turn` in which `joined` found nothing."""
    if new.state == State.UNCONFIRMED:  # each question in the chat is answered on its own
        new.match, new.keyed = None, False
    new.save(force_insert=True)
    if new.state == State.RUNNING:
        announce()


def require_room(new: StoredCall, limits: Limits, *, besides: Collection[StoredCall] = ()) -> None:
    """`besides` are the steps that are to be stored together with it.

    Each user of an access token has a number of their own, so the bytes are counted for the token's whole client.
    """
    unfinished = StoredCall.objects.filter(state__in=_UNFINISHED)
    own = StoredCall.objects.filter(actor_id=new.actor_id)
    count = own.filter(state__in=_UNFINISHED).count() + len(besides)
    if count >= limits.stored_calls:
        # A plain call that has run for long is listed too, and has no size. Unlike the count, this reads the rows.
        count -= own.filter(state=State.RUNNING, size=0).count()
    size = unfinished.filter(caller=new.caller).aggregate(size=Sum("size", default=0))["size"]
    if count >= limits.stored_calls:
        message = Message(
            "{caller} already has {stored_calls:,} calls that wait or run in the background.",
            caller=new.caller,
            stored_calls=limits.stored_calls,
        )
    elif size + new.size + sum(step.size for step in besides) > limits.stored_bytes:
        message = Message(
            "The calls of {caller} that wait would take more than {stored_bytes:,} bytes.",
            caller=new.caller,
            stored_bytes=limits.stored_bytes,
        )
    else:
        return
    raise Busy(message, code="TOO_MANY_WAITING", hint=Message("It did not run. Try again later."), retry_after=60)


def like(new: StoredCall | Likeness) -> QuerySet[StoredCall]:
    """A new version may give the same request other defaults, so a call is also found by what was sent."""
    resent = Q() if new.keyed else Q(as_given=new.as_given, keyed=False, match__isnull=False)
    return StoredCall.objects.filter(Q(match=new.match) | resent)


def joined(new: StoredCall) -> StoredCall | None:
    """Returns the stored call that `new` repeats. Call it in a `turn`."""
    if (same := min(like(new), key=lambda stored: stored.created_at, default=None)) is None:
        return None
    if same.fingerprint != new.fingerprint and same.as_given != new.as_given:
        raise key_reused(new.skill)
    expire_if_due(same)
    if same.state == State.DONE:
        mark_fetched(same)
    return same


def mark_fetched(stored: StoredCall) -> None:
    """From now on the same call is a new one."""
    if stored.match and not stored.keyed:
        StoredCall.objects.filter(pk=stored.pk).update(match=None)


def let_run(stored: StoredCall) -> None:
    stored.state, stored.due_at, stored.held_until = State.RUNNING, timezone.now() + PATIENCE, timezone.now()
    stored.save()
    announce()


def confirm(stored: StoredCall, by: str) -> None:
    """The caller's own word is no approval: a call that needs one only now begins to wait for it."""
    now, expires = timezone.now(), stored.confirmation["expires"]
    stored.confirmation = {"by": by, "at": now.isoformat()}
    if not StoredCall.objects.filter(match=stored.fingerprint).exists():
        stored.match = stored.fingerprint
    if expires is None:
        let_run(stored)
    else:
        stored.state, stored.approval = State.PENDING, {"asked_at": now.isoformat()}
        stored.created_at, stored.due_at = now, now + timedelta(seconds=expires)
        stored.save()


def decline(stored: StoredCall) -> None:
    hint = Message("It did not run. Tell the user so.")
    end(stored, refused(Forbidden(Message("The user did not allow this call."), code=NOT_ALLOWED, hint=hint)))


def suspend(call: StoredCall, asked: Iterable[StoredCall], awaited: Collection[str]) -> Answer:
    """Sets a workflow's call aside until one of the `awaited` steps ends. Call it in a `turn`.

    `call` and the `asked` steps are not stored yet. They are stored together, so no step waits without its workflow.
    """
    # A plain call that has run for long is listed under its id, with no request.
    stored = StoredCall.objects.filter(pk=call.pk).first()
    if stored is None or not stored.fingerprint:
        call.begun, call.claims, call.cancelled_by = True, 1, stored.cancelled_by if stored else ""
        stored = call
        if (same := joined(call)) is not None:
            stored.match, message = None, Message("It repeats the call {pk}, which began to wait first.", pk=same.pk)
            end(stored, refused(Conflict(message, code="CALL_CANCELLED")))
            return answer_of(same)
    if stored.state != State.DONE and stored.cancelled_by:
        end(stored, cancelled(stored))
    if stored.state == State.DONE:
        return answer_of(stored)
    StoredCall.objects.bulk_create(asked)
    steps = StoredCall.objects.filter(pk__in=awaited).exclude(state=State.DONE)
    stored.state, stored.suspended_claim, stored.progress = State.SUSPENDED, stored.claims, call.progress
    stored.holder = ""
    if steps.update(awaited_by=stored.pk) < len(awaited):  # one has ended since the run looked
        let_run(stored)
    else:
        stored.save()
    return answer_of(stored)


def withdraw(step_ids: Collection[str]) -> set[str]:
    """Ends the steps that a run no longer needs. Returns those that have begun, which go on. Call it in a `turn`."""
    steps = StoredCall.objects.filter(pk__in=step_ids).exclude(state=State.DONE)
    for step in steps.filter(begun=False) | steps.filter(state=State.SUSPENDED):
        end(
            step,
            refused(
                Conflict(Message("Its workflow has stopped."), code="CALL_CANCELLED", hint=Message("It did not run."))
            ),
        )
    return set(steps.values_list("pk", flat=True))


def cancel(stored: StoredCall, by: str, reason: str = "") -> None:
    """A call that has begun is stopped by the process that runs it. A workflow's steps go with it."""
    stored.cancelled_by = by
    if stored.state == State.PENDING:
        stored.approval |= {"decision": "cancelled", "by": by, "at": timezone.now().isoformat(), "reason": reason}
    if stored.has_steps:
        for step in StoredCall.objects.filter(awaited_by=stored.pk, cancelled_by="").exclude(state=State.DONE):
            cancel(step, by, reason)
    if stored.state == State.RUNNING and stored.begun:
        stored.save(update_fields=["cancelled_by"])
        announce()
    else:
        end(stored, cancelled(stored))


def announce() -> None:
    transaction.on_commit(lambda: moved.send(StoredCall), robust=True)


def claim(call_id: str, *, after_outage: bool = False) -> StoredCall | None:
    """Returns the call if this process is now the one to run it. Its `begun` says whether it is a repeat."""
    asked, row = time.monotonic(), StoredCall.objects.filter(pk=call_id)
    with turn():
        stored = row.filter(StoredCall.lapsed_leases(), state=State.RUNNING).first()
        if stored is None:
            return None
        plain, waited = not stored.fingerprint, time.monotonic() - asked
        if (stored.holder or plain) and (after_outage or waited > StoredCall.lease_seconds / 5):
            # Its holder could not renew the lease either, and may be alive.
            row.update(**StoredCall.renewal())
        elif plain and Call.objects.filter(id=call_id).exists():
            row.delete()  # its process died after logging it
        elif ending := _why_not_run(stored):
            end(stored, ending)
        else:
            stored.claims, stored.holder = stored.claims + 1, secrets.token_hex(16)
            row.update(claims=stored.claims, holder=stored.holder, begun=True, **StoredCall.renewal())
            return stored
    return None


def _why_not_run(stored: StoredCall) -> Judgement | None:
    if stored.restored:
        message = Message("The console was restored from a backup, and the call may have run since that was made.")
        return refused(Conflict(message, code="CONSOLE_RESTORED", hint=EFFECT_UNKNOWN))
    if stored.cancelled_by:
        return cancelled(stored)
    cut_short = stored.claims - stored.suspended_claim
    if stored.begun and cut_short and not (stored.repeatable and cut_short < MOST_RUNS):
        return _stopped(
            stored, "SKILL_INTERNAL_ERROR", Message("The console stopped while the call ran."), Outcome.FAULT
        )
    if not stored.begun and stored.due_at <= timezone.now():
        return refused(
            Busy(
                Message("{skill} had no room for the call within an hour.", skill=stored.skill),
                hint=Message("It did not run."),
            )
        )
    return None


def put_back(claimed: StoredCall, seconds: float) -> None:
    """Undoes a claim whose call did not get to run, so that it is tried again after `seconds`."""
    with turn():
        _held(claimed).update(begun=claimed.begun, claims=claimed.claims - 1, holder="", **StoredCall.renewal(seconds))


def leave_to_repeat(claimed: StoredCall) -> None:
    """Ends the lease, so that the next process to look need not wait for it to lapse."""
    with turn():
        _held(claimed).update(held_until=timezone.now(), holder="", progress=None)


def finish(claimed: StoredCall, ending: Answer | Judgement) -> None:
    """Does nothing if the claim has been taken over."""
    with turn():
        if stored := _held(claimed).first():
            stored.begun = claimed.begun or (isinstance(ending, Answer) and ending.ran)
            end(stored, ending)


def _held(claimed: StoredCall) -> QuerySet[StoredCall]:
    return StoredCall.objects.filter(pk=claimed.pk, state=State.RUNNING, holder=claimed.holder)


def end_after_restore() -> None:
    """Leaves every unfinished call for a server to end. That takes the secret key, which may be about to change."""
    unfinished = StoredCall.objects.filter(state__in=_UNFINISHED)
    unfinished.update(state=State.RUNNING, restored=True, begun=True, holder="", held_until=timezone.now())


def end(stored: StoredCall, ending: Answer | Judgement) -> None:
    """Call it in a `turn`, with the row as it was read there."""
    answer = ending if isinstance(ending, Answer) else _answer_without_a_run(stored, ending)
    if stored.approval and "decision" not in stored.approval:
        stored.approval |= {"decision": "cancelled", "by": "", "at": timezone.now().isoformat()}
    if stored.has_steps:
        withdraw(list(StoredCall.objects.filter(awaited_by=stored.pk).values_list("pk", flat=True)))
        stop_waiting_run(stored.pk, answer)
    if answer.record:
        confirmed = {
            f"confirmed_{key}": value for key, value in (stored.confirmation or {}).items() if key != "expires"
        }
        answer.record.approval = (stored.approval or {}) | confirmed or None
        write_records([answer.record])
    stored.state, stored.due_at, stored.sealed_request = State.DONE, timezone.now() + KEPT_FOR, ""
    stored.sealed_answer = encrypt({"status": answer.status, "envelope": answer.envelope})
    stored.sealed_record = ""
    if stored.keyed:
        _settle_key(stored, answer)
    stored.save()
    if stored.awaited_by and (
        waiting := StoredCall.objects.filter(pk=stored.awaited_by, state=State.SUSPENDED).first()
    ):
        let_run(waiting)


def _settle_key(stored: StoredCall, answer: Answer) -> None:
    """A call that did not run frees its Idempotency-Key, unless it was denied or cancelled, or expired."""
    key = IdempotencyClaim.objects.filter(pk=stored.match, call_id=stored.pk)
    decision = (stored.approval or {}).get("decision", "approved")
    if stored.begun or answer.status == 200 or stored.cancelled_by or decision != "approved":
        key.update(expires_at=stored.due_at)
    else:
        key.delete()
        stored.match = None


def _answer_without_a_run(stored: StoredCall, judgement: Judgement) -> Answer:
    try:
        record = record_of(stored)
    except Undecryptable:
        record = CallRecord(stored.id, 0, stored.skill, Source.API, version=stored.version, caller=stored.caller)
    record.at, record.outcome, record.error = time.time(), judgement.outcome, judgement.error
    envelope = envelope_of(None, judgement.error, stored.skill, stored.version, judgement.outcome, stored.id, 0)
    return Answer(judgement.status, envelope, record=record)


def cancelled(stored: StoredCall) -> Judgement:
    message = Message("The call was cancelled by {cancelled_by}.", cancelled_by=stored.cancelled_by)
    if stored.begun:
        return _stopped(stored, "CALL_CANCELLED", message, Outcome.REFUSED)
    return refused(Conflict(message, code="CALL_CANCELLED", hint=Message("It did not run.")))


def _stopped(stored: StoredCall, code: str, message: str, outcome: Outcome) -> Judgement:
    return Judgement(outcome, error=Refusal(message, code=code, hint=after_effect(stored)).as_error())


def expire_if_due(stored: StoredCall) -> None:
    if stored.state == State.PENDING and stored.due_at <= timezone.now():
        stored.approval |= {"decision": "expired", "at": stored.due_at.isoformat()}
        hint = Message("It did not run. Tell the user, and call it again only if they still want it.")
        end(stored, refused(Conflict(Message("Nobody approved the call in time."), code="APPROVAL_EXPIRED", hint=hint)))
    elif stored.state == State.UNCONFIRMED and stored.due_at <= timezone.now():
        decline(stored)


def expire_and_delete() -> None:
    """Ends the approvals that nobody gave, and deletes old results."""
    due = StoredCall.objects.filter(due_at__lte=timezone.now())
    unanswered = due.filter(state__in=[State.PENDING, State.UNCONFIRMED])
    while unanswered.exists():
        with turn():
            for stored in unanswered[: _BATCH // 10]:
                expire_if_due(stored)
    _wake_those_left_waiting()
    # A step's result is kept for as long as its workflow has not ended.
    unfinished = StoredCall.objects.filter(state__in=[State.SUSPENDED, State.RUNNING]).values("pk")
    done = due.filter(state=State.DONE).exclude(awaited_by__in=unfinished)
    while old := list(done.values_list("pk", flat=True)[:_BATCH]):
        StoredCall.objects.filter(pk__in=old).delete()


def _wake_those_left_waiting() -> None:
    """A step that is erased with its skill does not end, and so does not wake its workflow."""
    steps = StoredCall.objects.filter(awaited_by=OuterRef("pk")).exclude(state=State.DONE)
    left = StoredCall.objects.filter(~Exists(steps), state=State.SUSPENDED)
    if left.exists():
        with turn():
            for stored in left[: _BATCH // 10]:
                let_run(stored)
