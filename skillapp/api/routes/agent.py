from typing import Any, Literal

from django.http import HttpResponse, JsonResponse
from ninja import Header, Query, Router, Status
from pydantic import BaseModel, ConfigDict, Field

from skillapp.access.actor import Right
from skillapp.agent.memory.sessions import forget, recall
from skillapp.agent.result import AgentRequest, AgentResult
from skillapp.agent.trace import Stage
from skillapp.api.auth import ApiKey, ApiRequest, asker_of
from skillapp.api.schemas import CallerQuery, Envelope, Error
from skillapp.calls.request import Caller
from skillapp.config.settings import MOST_AGENT_STEPS
from skillapp.discovery.listing import Asker
from skillapp.errors import Busy, NotFound
from skillapp.runtime.assistant import assistant_of
from skillapp.runtime.current import current_runtime

router = Router(tags=["Plain language"])
CALLER = ApiKey(Right.CALL, anywhere=True)


class Message(Caller):
    model_config = ConfigDict(extra="forbid")

    message: str = Field(min_length=1, max_length=20_000, description="The user's own words.")


class DispatchMessage(Message):
    run: bool = Field(True, description="False stops at the arguments, and calls nothing.")


class AgentMessage(Message):
    max_steps: int | None = Field(None, ge=1, le=MOST_AGENT_STEPS, description="The most replies of the model.")


class ServedReply(BaseModel):
    success: bool = Field(description="False when the model failed. A skill's failure is in its own result.")
    error: Error | None
    dispatch_id: str | None = Field(description="For feedback. Null when the log could not be written.")
    candidates: list[str]
    stages: list[Stage]


class DispatchReply(ServedReply):
    skill: str | None = Field(description="Null when no skill fits.")
    arguments: dict[str, Any] | None
    missing: list[str] = Field(description="Required parameters that the conversation gave no value for.")
    question: str | None = Field(description="Asks the user for them. Send the answer with the same `session_id`.")
    result: Envelope | None


class AgentCall(BaseModel):
    skill: str
    arguments: dict[str, Any]
    result: Envelope


class AgentStep(BaseModel):
    text: str
    calls: list[AgentCall]


class AgentReply(ServedReply):
    answer: str
    steps: list[AgentStep] = Field(description="One for each reply of the model.")
    stop_reason: Literal["answered", "max_steps", "repeated_call", "invalid_arguments", "model_error", "call_waiting"]


class Session(BaseModel):
    turns: int
    slots: dict[str, list[Any]] = Field(description="Field -> its values, the latest last.")


@router.post("/dispatch", auth=CALLER, response=DispatchReply, summary="Call the skill that fits a message")
def dispatch(
    request: ApiRequest,
    body: DispatchMessage,
    idempotency_key: str = Header("", alias="Idempotency-Key"),
) -> HttpResponse:
    runtime = current_runtime()
    result = runtime.wait(assistant_of(runtime).dispatch(_ask(request, body, idempotency_key), run=body.run))
    plan, envelope = result.plan, next((use.result for use in result.turn.uses()), None)
    chosen = {"skill": plan.skill, "arguments": plan.arguments, "missing": plan.missing}
    return _reply(result, chosen | {"question": plan.question or None, "result": envelope})


@router.post("/agent", auth=CALLER, response=AgentReply, summary="Answer a message, calling skills")
def converse(
    request: ApiRequest,
    body: AgentMessage,
    idempotency_key: str = Header("", alias="Idempotency-Key"),
) -> HttpResponse:
    """If the model fails after a skill has run, the status is still 200, so that no proxy repeats a write."""
    runtime = current_runtime()
    result = runtime.wait(assistant_of(runtime).converse(_ask(request, body, idempotency_key), steps=body.max_steps))
    steps = [
        {"text": step.text, "calls": [use.model_dump(include=set(AgentCall.model_fields)) for use in step.calls]}
        for step in result.turn.steps
    ]
    return _reply(result, {"answer": result.turn.answer, "steps": steps, "stop_reason": result.stop})


@router.get("/agent/sessions/{path:session_id}", auth=CALLER, response=Session, summary="Read a session")
def read_agent_session(request: ApiRequest, session_id: str, user_id: Query[str] = "") -> Session:
    memory = recall(_asker(request, session_id, user_id))
    if not memory.turns:
        message = f"This key has no session {session_id!r} for that `user_id`."
        raise NotFound(message, code="SESSION_NOT_FOUND", hint="It may have expired.")
    return Session(turns=memory.turns, slots=memory.slots)


@router.delete("/agent/sessions/{path:session_id}", auth=CALLER, response={204: None}, summary="End a session")
def end_agent_session(request: ApiRequest, session_id: str, user_id: Query[str] = "") -> Status[None]:
    forget(_asker(request, session_id, user_id))
    return Status(204, None)


def _asker(request: ApiRequest, session_id: str, user_id: str) -> Asker:
    return asker_of(request, CallerQuery(session_id=session_id, user_id=user_id).caller())


def _ask(request: ApiRequest, body: Message, idempotency_key: str) -> AgentRequest:
    traceparent = request.headers.get("traceparent", "")
    return AgentRequest(body.message, asker_of(request, body), idempotency_key=idempotency_key, traceparent=traceparent)


def _reply(result: AgentResult, own: dict[str, Any]) -> HttpResponse:
    failure = result.failure
    shared = {
        "success": failure is None,
        "error": failure and failure.as_error(),
        "dispatch_id": result.id if result.logged else None,
        "candidates": result.plan.candidates,
        "stages": [stage.model_dump() for stage in result.stages],
    }
    response = JsonResponse(own | shared, status=failure.status if failure and not result.calls else 200)
    if isinstance(failure, Busy):
        response["Retry-After"] = failure.retry_after
    return response
