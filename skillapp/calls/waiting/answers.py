"""What a caller is told of a stored call."""

from datetime import datetime

from skillapp.access.encryption import decrypt
from skillapp.calls.outcomes import DO_NOT_REPEAT, EFFECT_UNKNOWN
from skillapp.calls.request import WAITING, Answer, envelope_of
from skillapp.errors import Refusal
from skillapp.models.stored_calls import StoredCall

CONFIRMATION_PENDING = "CONFIRMATION_PENDING"
_NOT_YET = {
    StoredCall.State.PENDING: (
        "APPROVAL_PENDING",
        "A person must approve this call to {skill}. It has not run.",
        "Tell the user that it waits for approval. Do not change the arguments or use another tool to get round it. "
        "Later, repeat exactly this call to get its result: it will not run twice.",
    ),
    StoredCall.State.SUSPENDED: (
        "APPROVAL_PENDING",
        "A person must approve a step of {skill}. The workflow waits there, and then goes on by itself.",
        "Tell the user that it waits for approval. Do not change the arguments or use another tool to get round it. "
        "Later, repeat exactly this call to get its result: no step will run twice.",
    ),
    StoredCall.State.UNCONFIRMED: (
        CONFIRMATION_PENDING,
        "The user must confirm this call to {skill}. It has not run.",
        "Ask the user whether it may run.",
    ),
    StoredCall.State.RUNNING: (
        "CALL_RUNNING",
        "This call to {skill} is still running.",
        "Tell the user that it is under way. Later, repeat exactly this call to get its result: it will not run twice.",
    ),
}
# A plain call asks the database nothing, so it cannot find one that needed no approval.
_FETCH_IT = (
    "Tell the user that it is under way. Get its result with GET /api/v1/calls/{call_id}/result. "
    "A repeat without `Prefer: respond-async` would run it again."
)


def answer_of(stored: StoredCall) -> Answer:
    """Gives 202 until the call is done, and then its own status and envelope."""
    if stored.state == StoredCall.State.DONE:
        return Answer(**decrypt(stored.sealed_answer))
    state, expires_at = StoredCall.State(stored.state), stored.due_at
    if state == StoredCall.State.SUSPENDED:
        first = _first_expiry(stored.pk)
        state, expires_at = (state, first) if first else (StoredCall.State.RUNNING, expires_at)
    code, message, hint = _NOT_YET[state]
    running = state == StoredCall.State.RUNNING
    if running and stored.approval is None and not stored.suspended_claim:
        hint = _FETCH_IT.format(call_id=stored.id)
    # Not retryable, or a client that retries by itself would spin until a person decides.
    error = Refusal(message.format(skill=stored.skill), code=code, hint=hint).as_error()
    envelope = envelope_of(None, error, stored.skill, stored.version, WAITING, stored.id, 0)
    envelope |= {"state": "running" if running else "pending", "progress": stored.progress}
    if not running:
        envelope["expires_at"] = expires_at.isoformat()
    return Answer(202, envelope)


def _first_expiry(call_id: str) -> datetime | None:
    """Returns None once every step that a suspended workflow waits for has been approved."""
    waiting = (StoredCall.State.PENDING, StoredCall.State.SUSPENDED)
    steps = StoredCall.objects.filter(awaited_by=call_id, state__in=waiting).values_list("pk", "state", "due_at")
    times = (due_at if state == StoredCall.State.PENDING else _first_expiry(pk) for pk, state, due_at in steps)
    return min(filter(None, times), default=None)


def after_effect(stored: StoredCall) -> str:
    """The hint for a call that was stopped after the skill may have begun."""
    return DO_NOT_REPEAT if stored.repeatable and not stored.has_steps else EFFECT_UNKNOWN
