"""The invoke route, served as bare ASGI. Django's handler and middleware would cost more than the rest of a call."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillapp.access.actor import Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.api.errors import as_refusal
from skillapp.calls.asgi import Receive, Scope, Send, read_body, send_json, send_refusal
from skillapp.calls.baggage import baggage_in, with_baggage
from skillapp.calls.payloads import read_json
from skillapp.calls.request import Answer, Caller, CallRequest
from skillapp.calls.waiting.decisions import LONGEST_WAIT, result_of
from skillapp.errors import Refusal
from skillapp.runtime.current import current_runtime


class Invocation(Caller):
    # A body of bare arguments is a common slip, and would otherwise run the skill with none.
    model_config = ConfigDict(extra="forbid")

    arguments: Any = Field(default_factory=dict, json_schema_extra={"type": "object"})
    version: str = Field("", max_length=100, description="Call this version, and not the one in service.")
    compact: bool = Field(False, description="Keep the result's summary fields, and cut its long lists.")


class Waiting(BaseModel):
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the call to end.")


async def serve_invoke(name: str, scope: Scope, receive: Receive, send: Send) -> None:
    try:
        answer = await _invoke(name, scope, receive)
    except Exception as error:
        answer = Answer.turned_away(name, as_refusal(error))
    if answer.status == 202:
        send = _saying_where(send, scope, answer.envelope["call_id"])
    await send_json(send, answer.status, answer.envelope, answer.retry_after, answer.replayed)


async def serve_result(call_id: str, scope: Scope, send: Send) -> None:
    """A client may wait here for a minute, which under Django would hold a thread."""
    try:
        authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
        actor = await current_runtime().authenticator.actor(authorization)
        authorize(actor, Right.CALL, ANYWHERE)
        try:
            wait = Waiting.model_validate(dict(parse_qsl(scope["query_string"].decode(errors="replace")))).wait
        except ValidationError as error:
            raise Refusal.of_validation(error.errors()) from None
        answer = await result_of(call_id, actor=actor, wait=wait)
    except Exception as error:
        await send_refusal(send, as_refusal(error))
    else:
        await send_json(send, 202 if answer.status == 202 else 200, answer.envelope)


async def _invoke(name: str, scope: Scope, receive: Receive) -> Answer:
    runtime, headers = current_runtime(), dict(scope["headers"])
    actor = await runtime.authenticator.actor(headers.get(b"authorization", b"").decode("latin-1"))
    authorize(actor, Right.CALL, name)
    # JSON may spell one character as six bytes, so the exact limit is checked on the arguments themselves.
    body = await read_body(receive, headers, limit=6 * runtime.limits.argument_bytes + 65_536)
    invocation = _invocation(read_json(body) if body.strip() else {}, scope["query_string"])
    if b"baggage" in headers:
        invocation = with_baggage(invocation, baggage_in(scope["headers"]))
    request = CallRequest(
        name,
        invocation.arguments,
        actor,
        invocation,
        version=invocation.version,
        compact=invocation.compact,
        idempotency_key=headers.get(b"idempotency-key", b"").decode("latin-1"),
        traceparent=headers.get(b"traceparent", b"").decode("latin-1"),
        encoded=True,
        detached=b"prefer" in headers and _prefers_async(scope),
    )
    return await runtime.pipeline.call_in_place(request)


def _prefers_async(scope: Scope) -> bool:
    """The header may come more than once, and each may list several preferences."""
    preferences = b",".join(value for name, value in scope["headers"] if name == b"prefer").lower().split(b",")
    return any(preference.partition(b";")[0].strip() == b"respond-async" for preference in preferences)


def _saying_where(send: Send, scope: Scope, call_id: str) -> Send:
    added = [(b"location", f"/api/v1/calls/{call_id}/result".encode())]
    if _prefers_async(scope):
        added.append((b"preference-applied", b"respond-async"))
    return lambda event: send({**event, "headers": [*event["headers"], *added]} if "headers" in event else event)


def _invocation(body: Any, query_string: bytes) -> Invocation:
    hint = 'The body is an object such as {"arguments": {"name": "value"}}.'
    if not isinstance(body, dict):
        raise Refusal("The body is not a JSON object.", hint=hint)
    try:
        return Invocation.model_validate({**_caller_in(query_string), **body} if query_string else body)
    except ValidationError as error:
        refusal = Refusal.of_validation(error.errors())
        refusal.hint = hint
        raise refusal from None


def _caller_in(query_string: bytes) -> Mapping[str, Any]:
    given: dict[str, Any] = dict(parse_qsl(query_string.decode(errors="replace")))
    if "context" in given:
        given["context"] = read_json(given["context"], "context")
    return {name: value for name, value in given.items() if name in Caller.model_fields}
