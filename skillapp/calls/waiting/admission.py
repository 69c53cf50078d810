"""The last admission step. It stores a call that needs approval, or whose caller will fetch the result later."""

from collections.abc import Callable
from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from skillapp.access.actor import SYSTEM
from skillapp.access.audit import audited_change
from skillapp.calllog.record import new_call_id
from skillapp.calls.admission import Deferred
from skillapp.calls.call import Call
from skillapp.calls.idempotency import claim_of
from skillapp.calls.outcomes import repeatable
from skillapp.calls.request import Answer, Claimed
from skillapp.calls.stored_claims import take_for_stored_call
from skillapp.calls.waiting import store
from skillapp.calls.waiting.answers import answer_of
from skillapp.calls.waiting.approval import approval_for
from skillapp.calls.waiting.reach import may_wait
from skillapp.calls.waiting.requests import likeness_of, renew_credentials, seal_record, seal_request
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Conflict, Unavailable
from skillapp.models.catalog import Skill
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread
from skillapp.spec.model import Approval

_TO_CONFIRM = timedelta(hours=24)


class WaitingStep:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    async def admit(self, call: Call) -> None:
        request, spec, stable = call.request, call.version.spec, call.skill.stable
        stored = request.detached or request.confirm
        ruled = spec.approval or (stable and stable.spec.approval)
        if not (ruled or stored or request.claimed or _may_repeat_one(call)):
            return
        rule = approval_for(call.skill, call.version, call.values)
        if request.claimed:
            _require_as_stored(call, request.claimed, rule)
        elif rule and not request.can_wait:
            message = Message(
                "This call to {skill} needs a person's approval, and cannot wait for it.", skill=call.skill.name
            )
            hint = Message("It did not run. A draft, a test and a fallback never wait.")
            raise Conflict(message, code="APPROVAL_REQUIRED", hint=hint)
        elif rule or stored:
            await _defer(call, lambda: self._store(call, rule))
        elif request.can_wait and not request.within and _may_repeat_one(call):
            await _defer(call, lambda: _earlier(call))

    def _store(self, call: Call, rule: Approval | None) -> Answer:
        new = row_of(call, rule)
        if waits := call.request.waits:  # a step is stored together with its workflow's call
            store.require_room(new, self._limits, besides=waits.asked.values())
            waits.asked[new.pk] = new
            return answer_of(new)
        with store.turn():
            if answer := _join(call, new):
                return answer
            if new.keyed and not call.request.confirm and not take_for_stored_call(claim_of(call)):
                # The pipeline gives the earlier call's answer instead, unless that call turns out not to have run.
                message = Message("An earlier call with this Idempotency-Key was under way.")
                raise Unavailable(message, hint=Message("It did not run. Try again, with the same key."))
            store.require_room(new, self._limits)
            store.add(new)
        if rule and Skill.objects.filter(name=new.skill, revision__gt=new.revision).exists():
            # Another process has just changed the skill. Each reads `joinable` again, and now finds this call.
            with audited_change(SYSTEM, "call.store", new.skill):
                pass
        return answer_of(new)


def row_of(call: Call, rule: Approval | None = None) -> StoredCall:
    actor, spec, now = call.request.actor, call.version.spec, timezone.now()
    new = StoredCall(
        id=call.record.id,
        skill=call.skill.name,
        version=call.version.number,
        state=StoredCall.State.RUNNING,
        actor_id=actor.id,
        person=actor.person,
        caller=actor.name,
        due_at=now + store.PATIENCE,
        revision=call.snapshot.revision,
        approvers=rule.approvers if rule else "",
        # A fallback may write, and keeps no record of that as a workflow's steps do.
        repeatable=(repeatable(spec) or spec.capabilities.has_steps) and not spec.fallback,
        has_steps=spec.capabilities.has_steps,
        sealed_record=seal_record(call),
        sealed_request=seal_request(call),
        **likeness_of(call)._asdict(),
    )
    new.size = len(new.sealed_record) + len(new.sealed_request)
    if call.request.confirm:
        new.state, new.due_at = StoredCall.State.UNCONFIRMED, now + _TO_CONFIRM
        new.confirmation = {"expires": rule.expires if rule else None}
    elif rule:
        new.state, new.due_at = StoredCall.State.PENDING, now + timedelta(seconds=rule.expires)
        new.approval = {"asked_at": now.isoformat()}
    return new


async def _defer(call: Call, work: Callable[[], Answer | None]) -> None:
    try:
        answer = await in_thread(work)
    except (DatabaseError, InterfaceError):
        call.record.id = new_call_id(call.record.at)  # the commit may have got through, and this refusal is logged
        message = Message("The call could not be stored.")
        raise Unavailable(message, hint=Message("Repeat exactly this call shortly: it will not run twice.")) from None
    if answer:
        raise Deferred(answer)


def _may_repeat_one(call: Call) -> bool:
    """Tells from memory whether a call that needs no approval may be the repeat of one that waited.

    A rule may have gone since, a release may have sent the first call to its other version, or a workflow's step waits.
    """
    skill, version = call.skill, call.version
    if skill.name in call.snapshot.joinable:
        return True
    if skill.canary and (skill.canary.version.spec.approval or (skill.stable and skill.stable.spec.approval)):
        return True
    return bool(version.spec.workflow) and may_wait(call.snapshot, version)


def _earlier(call: Call) -> Answer | None:
    if not store.like(likeness_of(call)).exists():
        return None
    with store.turn():
        return _join(call, row_of(call))


def _join(call: Call, new: StoredCall) -> Answer | None:
    if (same := store.joined(new)) is None:
        return None
    renew_credentials(same, call)
    answer = answer_of(same)
    answer.replayed = same.keyed
    return answer


def _require_as_stored(call: Call, claimed: Claimed, rule: Approval | None) -> None:
    """Refuses a stored call whose terms have changed while it waited."""
    if call.values != claimed.values:
        message = Message("{skill} would now get other arguments.", skill=call.skill.name)
    elif rule and not claimed.approved:
        message = Message("{skill} now needs approval for this call.", skill=call.skill.name)
    else:
        return
    raise Conflict(message, code="CHANGED_MEANWHILE", hint=Message("It did not run. Call it again."))
