"""What people and callers do with a stored call: approve, deny, cancel, and fetch its result."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from django.utils import timezone
from pydantic import BaseModel

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import Change, audited_change
from skillapp.access.authorization import ANYWHERE, allowed, authorize, teams_with
from skillapp.calls.asgi import current_connection
from skillapp.calls.outcomes import refused
from skillapp.calls.request import Answer
from skillapp.calls.waiting import store
from skillapp.calls.waiting.answers import answer_of
from skillapp.config.message import Message
from skillapp.errors import Conflict, Forbidden, NotFound
from skillapp.models.fields import storable
from skillapp.models.sign_in import Identity
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread

State = StoredCall.State
LONGEST_WAIT = 60


class Decided(BaseModel):
    call_id: str
    state: str
    approval: dict[str, Any] | None

    @classmethod
    def of(cls, call_id: str) -> Self:
        stored = get_stored(call_id)
        return cls(call_id=stored.pk, state=stored.state, approval=stored.approval)


def approve_call(call_id: str, *, actor: Actor, reason: str = "") -> None:
    with _deciding(call_id, "approved", "call.approve", actor, reason) as stored:
        if stored:
            store.let_run(stored)


def deny_call(call_id: str, *, actor: Actor, reason: str = "") -> None:
    """The caller is told the reason."""
    with _deciding(call_id, "denied", "call.deny", actor, reason) as stored:
        if stored:
            message = (
                Message("A person denied this call: {reason}", reason=storable(reason))
                if reason
                else Message("A person denied this call.")
            )
            hint = Message("It did not run. Tell the user. Do not repeat it, or try another way to do the same.")
            store.end(stored, refused(Forbidden(message, code="APPROVAL_DENIED", hint=hint)))


def cancel_call(call_id: str, *, actor: Actor, reason: str = "") -> None:
    """The caller may withdraw its own call. One that has begun is stopped by the process that runs it."""
    found = get_stored(call_id)
    if found.actor_id != actor.id:
        _require_decider(found, actor)
    with _changing(found, "call.cancel", actor, reason) as (stored, change):
        if stored.state != State.DONE and not stored.cancelled_by:
            change.after = {"cancelled": stored.pk}
            store.cancel(stored, actor.name, storable(reason))
    if not stored.cancelled_by:
        raise Conflict(Message("The call had already ended."), code="ALREADY_DECIDED")


def confirm_call(call_id: str, *, actor: Actor, confirmed: bool) -> None:
    """The person in the chat says whether their own write may run. The first answer stands."""
    with store.turn():
        if (stored := get_stored(call_id)).actor_id != actor.id:
            raise _not_found(call_id)
        store.expire_if_due(stored)
        if stored.state == State.UNCONFIRMED and confirmed:
            store.confirm(stored, actor.name)
        elif stored.state == State.UNCONFIRMED:
            store.decline(stored)


def may_decide(stored: StoredCall, actor: Actor) -> bool:
    """The skill's operators decide, and so do the members of the team that its rule names, but for its viewers."""
    return _in_named_team(stored, actor, Right.PUBLISH) or allowed(actor, Right.OPERATE, stored.skill)


def _in_named_team(stored: StoredCall, actor: Actor, right: Right) -> bool:
    return stored.approvers in teams_with(actor, right)


def is_caller(stored: StoredCall, actor: Actor) -> bool:
    """A person is also the keys that they own, and the access tokens of their subject at the provider."""
    if actor.id == stored.actor_id or actor.person == stored.person:
        return True
    kind, _, subject = stored.person.partition(":")
    identities = Identity.objects.filter(subject=subject, user__username=actor.person.removeprefix("user:"))
    return kind == "token" and actor.person.startswith("user:") and identities.exists()


def get_readable(call_id: str, *, actor: Actor, asked: bool = False) -> StoredCall:
    """It is for those who may view the skill, and for the named team. With `asked`, it must have needed approval."""
    authorize(actor, Right.VIEW, ANYWHERE)
    stored = _expired_if_due(get_stored(call_id))
    if not _in_named_team(stored, actor, Right.VIEW):
        authorize(actor, Right.VIEW, stored.skill)
    if asked and stored.approval is None:
        raise NotFound(_nothing_to_decide(stored), code="CALL_NOT_FOUND")
    return stored


def get_stored(call_id: str) -> StoredCall:
    if (stored := StoredCall.objects.filter(pk=storable(call_id)).first()) is None:
        raise _not_found(call_id)
    return stored


async def result_of(call_id: str, *, actor: Actor, wait: float = 0) -> Answer:
    """Answers with 202 if the call is not done within `wait` seconds. It holds no thread meanwhile."""
    deadline, pause, connection = time.monotonic() + min(wait, LONGEST_WAIT), 0.02, current_connection.get()
    while (answer := await in_thread(fetch_result, call_id, actor)).status == 202 and time.monotonic() < deadline:
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        pause = min(2 * pause, 0.5)
        if connection and await connection.has_left():
            break  # a result that reaches nobody must stay unfetched, or the caller's repeat would be a new call
    return answer


def fetch_result(call_id: str, actor: Actor) -> Answer:
    stored = get_stored(call_id)
    if stored.actor_id != actor.id:
        raise _not_found(call_id)
    if (stored := _expired_if_due(stored)).state == State.DONE:
        store.mark_fetched(stored)
    return answer_of(stored)


def _expired_if_due(stored: StoredCall) -> StoredCall:
    if stored.state == State.PENDING and stored.due_at <= timezone.now():
        with store.turn():
            store.expire_if_due(stored := get_stored(stored.pk))
    return stored


@contextmanager
def _deciding(call_id: str, decision: str, action: str, actor: Actor, reason: str) -> Iterator[StoredCall | None]:
    """Yields None if there is nothing to do. The first decision stands, and repeating one's own changes nothing."""
    found = get_stored(call_id)
    _require_decider(found, actor)
    if is_caller(found, actor):
        raise Forbidden(Message("{name} made this call, so someone else must decide it.", name=actor.name))
    with _changing(found, action, actor, reason) as (stored, change):
        if stored.state == State.PENDING and stored.approval:
            stored.approval |= _decision(decision, actor, reason)
            change.after = {"call": stored.pk, "version": stored.version, "caller": stored.caller}
        yield stored if change.after else None
    made = stored.approval or {}
    if (made.get("decision"), made.get("by")) != (decision, actor.name):
        raise Conflict(
            _nothing_to_decide(stored), code="ALREADY_DECIDED", hint=Message("Your decision changed nothing.")
        )


@contextmanager
def _changing(found: StoredCall, action: str, actor: Actor, reason: str) -> Iterator[tuple[StoredCall, Change]]:
    with audited_change(actor, action, found.skill, reason) as change, store.turn():
        stored = get_stored(found.pk)
        store.expire_if_due(stored)
        yield stored, change


def _require_decider(stored: StoredCall, actor: Actor) -> None:
    if not may_decide(stored, actor):
        if _in_named_team(stored, actor, Right.VIEW):
            raise Forbidden(
                Message("A viewer of {team} reads its approvals, and does not decide them.", team=stored.approvers),
                hint=Message("It needs the author role in the team, or a higher one."),
            )
        authorize(actor, Right.OPERATE, stored.skill)


def _decision(decision: str, actor: Actor, reason: str) -> dict[str, str]:
    return {"decision": decision, "by": actor.name, "at": timezone.now().isoformat(), "reason": storable(reason)}


def _nothing_to_decide(stored: StoredCall) -> str:
    made = stored.approval or {}
    if stored.state == State.SUSPENDED:
        return Message("This workflow waits for its steps. Each is listed among the approvals, under its own id.")
    by = made.get("by", "")
    sentences = {
        "approved": Message("{name} has already approved this call.", name=by),
        "denied": Message("{name} has already denied this call.", name=by),
        "cancelled": Message("{name} has cancelled this call.", name=by),
        "expired": Message("This call has expired."),
    }
    return sentences.get(made.get("decision", "")) or Message("This call needs no approval.")


def _not_found(call_id: str) -> NotFound:
    return NotFound(
        Message("There is no stored call {call_id!r}.", call_id=call_id[:100]),
        code="CALL_NOT_FOUND",
        hint=Message("Only a call that was answered with 202 is stored, for its caller, until a day after it ends."),
    )
