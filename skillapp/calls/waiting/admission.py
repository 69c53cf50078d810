"""The last admission step. It stores a call that needs approval, or whose caller will fetch the result later."""

from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from skillapp.calllog.record import Source
from skillapp.calls.admission import Deferred
from skillapp.calls.call import Call
from skillapp.calls.idempotency import LONGEST_KEY
from skillapp.calls.outcomes import repeatable
from skillapp.calls.request import Answer, Claimed
from skillapp.calls.waiting import store
from skillapp.calls.waiting.answers import answer_of
from skillapp.calls.waiting.approval import approval_for
from skillapp.calls.waiting.requests import match_and_fingerprint, seal_record, seal_request
from skillapp.errors import Conflict, Refusal, Unavailable
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread
from skillapp.spec.model import Approval


class WaitingStep:
    def __init__(self, most_for_a_key: int) -> None:
        self._most = most_for_a_key

    async def admit(self, call: Call) -> None:
        request, stable = call.request, call.skill.stable
        if not (call.version.spec.approval or request.detached or request.claimed or (stable and stable.spec.approval)):
            return
        rule = approval_for(call.skill, call.version, call.values)
        if request.claimed:
            _require_as_stored(call, request.claimed, rule)
        elif rule and (request.draft or request.stands_in_for or request.source is Source.TEST):
            message = f"This call to {call.skill.name} needs a person's approval, and cannot wait for it."
            hint = "It did not run. A draft, a test and a fallback never wait."
            raise Conflict(message, code="APPROVAL_REQUIRED", hint=hint)
        elif rule or request.detached:
            if len(request.idempotency_key) > LONGEST_KEY:
                raise Refusal(f"The Idempotency-Key is over {LONGEST_KEY} characters.", hint="A UUID makes a good one.")
            try:
                raise Deferred(await in_thread(self._store, call, rule))
            except (DatabaseError, InterfaceError):
                message = "The call could not be stored."
                raise Unavailable(message, hint="Repeat exactly this call shortly: it will not run twice.") from None

    def _store(self, call: Call, rule: Approval | None) -> Answer:
        actor, spec, now = call.request.actor, call.version.spec, timezone.now()
        match, fingerprint = match_and_fingerprint(call)
        new = StoredCall(
            id=call.record.id,
            skill=call.skill.name,
            version=call.version.number,
            state=StoredCall.State.PENDING if rule else StoredCall.State.RUNNING,
            actor_id=actor.id,
            person=actor.person,
            caller=actor.name,
            due_at=now + (timedelta(seconds=rule.expires) if rule else store.PATIENCE),
            match=match,
            keyed=bool(call.request.idempotency_key),
            fingerprint=fingerprint,
            approvers=rule.approvers if rule else "",
            approval={"asked_at": now.isoformat()} if rule else None,
            # A fallback may write, and a workflow's steps have a record of their own.
            repeatable=repeatable(spec) and not (spec.fallback or spec.capabilities.has_steps),
            sealed_record=seal_record(call),
            sealed_request=seal_request(call),
        )
        with store.turn():
            return answer_of(store.join_or_store(new, self._most))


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
