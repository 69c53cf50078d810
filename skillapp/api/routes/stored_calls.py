from typing import Any

from ninja import Query, Router
from pydantic import BaseModel

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.invoke import Waiting
from skillapp.api.schemas import Envelope, WithReason
from skillapp.calls.waiting import decisions
from skillapp.errors import Unavailable

router = Router(tags=["Calls that wait"])
DECIDER = ApiKey(Right.VIEW, anywhere=True)
NO_REASON = WithReason()


class Decided(BaseModel):
    call_id: str
    state: str
    approval: dict[str, Any] | None


@router.get("/calls/{call_id}/result", auth=ApiKey(Right.CALL, anywhere=True), response={200: Envelope, 202: Envelope})
def get_result(request: ApiRequest, call_id: str, waiting: Query[Waiting]) -> None:
    """For the key that made the call: 202 with its `state` and `progress`, or 200 with its envelope."""
    raise Unavailable("Results are served by console.asgi:application.", hint="Start it with `skill-console serve`.")


@router.post("/calls/{call_id}/approve", auth=DECIDER, response=Decided)
def approve_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    decisions.approve_call(call_id, actor=request.auth, reason=body.reason)
    return _decided(call_id)


@router.post("/calls/{call_id}/deny", auth=DECIDER, response=Decided)
def deny_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    decisions.deny_call(call_id, actor=request.auth, reason=body.reason)
    return _decided(call_id)


@router.post("/calls/{call_id}/cancel", auth=ApiKey(Right.FIND), response=Decided)
def cancel_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    decisions.cancel_call(call_id, actor=request.auth, reason=body.reason)
    return _decided(call_id)


def _decided(call_id: str) -> Decided:
    stored = decisions.get_stored(call_id)
    return Decided(call_id=stored.pk, state=stored.state, approval=stored.approval)
