from typing import Any

from ninja import Query, Router
from pydantic import AwareDatetime

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.invoke import Waiting
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import Envelope, WithReason
from skillapp.calls.waiting import decisions, inbox
from skillapp.calls.waiting.decisions import Decided
from skillapp.calls.waiting.inbox import ApprovalDetail, ApprovalRequest
from skillapp.errors import Unavailable
from skillapp.models.fields import storable

router = Router(tags=["Calls that wait"])
READER = ApiKey(Right.VIEW, anywhere=True)
DECIDER = ApiKey(Right.PUBLISH, anywhere=True)
CALLER = ApiKey(Right.CALL, anywhere=True)
NO_REASON = WithReason()


class ApprovalListing(Paging):
    skill: str = ""


@router.get("/approvals", auth=READER, response=Page[ApprovalRequest])
def list_approvals(request: ApiRequest, listing: Query[ApprovalListing]) -> dict[str, Any]:
    """The calls that wait for approval and that you may read, beginning with the one that expires first."""
    waiting = inbox.awaiting_approval(request.auth, listing.skill)
    if after := listing.after(tuple[AwareDatetime, str]):
        waiting = waiting.filter(due_at__gte=after[0]).exclude(due_at=after[0], pk__lte=storable(after[1]))
    return listing.page(
        waiting[: listing.limit + 1],
        key=lambda stored: (stored.due_at.isoformat(), stored.pk),
        show=lambda stored: inbox.request_in(stored, request.auth),
    )


@router.get("/approvals/{call_id}", auth=READER, response=ApprovalDetail)
def read_approval(request: ApiRequest, call_id: str) -> ApprovalDetail:
    """It also answers with the decision, until a day after the call ends."""
    return inbox.read_request(call_id, actor=request.auth)


@router.get("/calls/{call_id}/result", auth=CALLER, response={200: Envelope, 202: Envelope})
def get_result(request: ApiRequest, call_id: str, waiting: Query[Waiting]) -> None:
    """For the key that made the call: 202 with its `state` and `progress`, or 200 with its envelope."""
    raise Unavailable("Results are served by console.asgi:application.", hint="Start it with `skill-console serve`.")


@router.post("/calls/{call_id}/approve", auth=DECIDER, response=Decided)
def approve_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    """For the skill's operators and the team that its rule names, and never for the caller."""
    decisions.approve_call(call_id, actor=request.auth, reason=body.reason)
    return Decided.of(call_id)


@router.post("/calls/{call_id}/deny", auth=DECIDER, response=Decided)
def deny_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    """The caller is told the reason."""
    decisions.deny_call(call_id, actor=request.auth, reason=body.reason)
    return Decided.of(call_id)


@router.post("/calls/{call_id}/cancel", auth=CALLER, response=Decided)
def cancel_call(request: ApiRequest, call_id: str, body: WithReason = NO_REASON) -> Decided:
    decisions.cancel_call(call_id, actor=request.auth, reason=body.reason)
    return Decided.of(call_id)
