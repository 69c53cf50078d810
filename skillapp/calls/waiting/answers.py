"""What a caller is told of a stored call."""

from skillapp.access.encryption import decrypt
from skillapp.calls.outcomes import DO_NOT_REPEAT, EFFECT_UNKNOWN
from skillapp.calls.request import Answer, envelope_of
from skillapp.errors import Refusal
from skillapp.models.stored_calls import StoredCall

_NOT_YET = {
    StoredCall.State.PENDING: (
        "APPROVAL_PENDING",
        "A person must approve this call to {skill}. It has not run.",
        "Tell the user that it waits for approval. Do not change the arguments or use another tool to get round it. "
        "Later, repeat exactly this call to get its result: it will not run twice.",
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
    code, message, hint = _NOT_YET[StoredCall.State(stored.state)]
    if stored.approval is None:
        hint = _FETCH_IT.format(call_id=stored.id)
    # Not retryable, or a client that retries by itself would spin until a person decides.
    error = Refusal(message.format(skill=stored.skill), code=code, hint=hint).as_error()
    envelope = envelope_of(None, error, stored.skill, stored.version, None, stored.id, 0)
    envelope |= {"state": stored.state, "progress": stored.progress}
    if stored.state == StoredCall.State.PENDING:
        envelope["expires_at"] = stored.due_at.isoformat()
    return Answer(202, envelope)


def after_effect(stored: StoredCall) -> str:
    """The hint for a call that was stopped after the skill may have begun."""
    return DO_NOT_REPEAT if stored.repeatable else EFFECT_UNKNOWN
