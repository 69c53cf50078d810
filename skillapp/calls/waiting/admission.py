"""The last admission step. It stores a call that needs approval, or whose caller will fetch the result later."""

from collections.abc import Callable
from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from skillapp.calls.admission import Deferred
from skillapp.calls.call import Call
from skillapp.calls.idempotency import LONGEST_KEY
from skillapp.calls.outcomes import repeatable
from skillapp.calls.request import Answer, Claimed
from skillapp.calls.waiting import store
from skillapp.calls.waiting.answers import answer_of
from skillapp.calls.waiting.approval import approval_for
from skillapp.calls.waiting.reach import may_wait
from skillapp.calls.waiting.requests import match_and_fingerprint, seal_record, seal_request
from skillapp.errors import Conflict, Refusal, Unavailable
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread
from skillapp.spec.model import Approval

_TO_CONFIRM = timedelta(hours=24)


class WaitingStep:
    def __init__(self, most_for_a_key: int) -> None:
        self._most = most_for_a_key

    async def admit(self, call: Call) -> None:
        request, spec, stable = call.request, call.version.spec, call.skill.stable
        stored = request.detached or request.confirm
        if not (spec.approval or stored or request.claimed or spec.workflow or (stable and stable.spec.approval)):
            return
        rule = approval_for(call.skill, call.version, call.values)
        if request.claimed:
            _require_as_stored(call, request.claimed, rule)
        elif rule and not request.can_wait:
            message = f"This call to {call.skill.name} needs a person's approval, and cannot wait for it."
            hint = "It did not run. A draft, a test and a fallback never wait."
            raise Conflict(message, code="APPROVAL_REQUIRED", hint=hint)
        elif rule or stored:
            if len(request.idempotency_key) > LONGEST_KEY:
                raise Refusal(f"The Idempotency-Key is over {LONGEST_KEY} characters.", hint="A UUID makes a good one.")
            await _defer(lambda: self._store(call, rule))
        elif spec.workflow and request.can_wait and not request.within and may_wait(call.snapshot, call.version):
            await _defer(lambda: _earlier_run(call))

    def _store(self, call: Call, rule: Approval | None) -> Answer:
        new = row_of(call, rule)
        if waits := call.request.waits:  # a step is stored together with its workflow's call
            store.require_room(new, self._most, besides=len(waits.asked))
            waits.asked[new.pk] = new
            return answer_of(new)
        with store.turn():
            return answer_of(store.join_or_store(new, self._most))


def row_of(call: Call, rule: Approval | None = None) -> StoredCall:
    actor, spec, now = call.request.actor, call.version.spec, timezone.now()
    match, fingerprint = match_and_fingerprint(call)
    new = StoredCall(
        id=call.record.id,
        skill=call.skill.name,
        version=call.version.number,
        state=StoredCall.State.RUNNING,
        actor_id=actor.id,
        person=actor.person,
        caller=actor.name,
        due_at=now + store.PATIENCE,
        match=match,
        keyed=bool(call.request.idempotency_key),
        fingerprint=fingerprint,
        approvers=rule.approvers if rule else "",
        # A fallback may write, and keeps no record of that as a workflow's steps do.
        repeatable=(repeatable(spec) or spec.capabilities.has_steps) and not spec.fallback,
        has_steps=spec.capabilities.has_steps,
        sealed_record=seal_record(call),
        sealed_request=seal_request(call),
    )
    if call.request.confirm:
        new.state, new.due_at = StoredCall.State.UNCONFIRMED, now + _TO_CONFIRM
        new.confirmation = {"expires": rule.expires if rule else None}
    elif rule:
        new.state, new.due_at = StoredCall.State.PENDING, now + timedelta(seconds=rule.expires)
        new.approval = {"asked_at": now.isoformat()}
    return new


async def _defer(work: Callable[[], Answer | None]) -> None:
    try:
        answer = await in_thread(work)
    except (DatabaseError, InterfaceError):
        message = "The call could not be stored."
        raise Unavailable(message, hint="Repeat exactly this call shortly: it will not run twice.") from None
    if answer:
        raise Deferred(answer)


def _earlier_run(call: Call) -> Answer | None:
    """A workflow's call is stored once a step waits. A repeat joins that, and starts no second run."""
    if not StoredCall.objects.filter(match=match_and_fingerprint(call)[0]).exists():
        return None
    with store.turn():
        same = store.joined(row_of(call))
        return answer_of(same) if same else None


def _require_as_stored(call: Call, claimed: Claimed, rule: Approval | None) -> None:
    """Refuses a stored call whose terms have changed while it waited."""
    if call.values != claimed.values:
        cause = "would now get other arguments"
    elif rule and not claimed.approved:
        cause = "now needs approval for this call"
    elif claimed.approved and not rule:
        # A repeat of the call no longer joins this one, and so may have run already.
        cause = "no longer needs approval for this call"
    else:
        return
    raise Conflict(f"{call.skill.name} {cause}.", code="CHANGED_MEANWHILE", hint="It did not run. Call it again.")
