"""The calls that wait for approval, as an approver reads them."""

from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize, teams_with
from skillapp.access.encryption import Undecryptable
from skillapp.access.teams import skills_allowed
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.queries import previews, visible_calls
from skillapp.calls.waiting.decisions import get_readable, is_caller, may_decide
from skillapp.calls.waiting.in_service import out_of_service
from skillapp.calls.waiting.requests import masked_values, record_of
from skillapp.models.calls import Call
from skillapp.models.fields import storable
from skillapp.models.stored_calls import StoredCall

_MOST_EARLIER = 10


class ApprovalRequest(BaseModel):
    call_id: str
    skill: str
    version: str
    state: str
    caller: str
    approvers: str = Field(description="The team that decides beside the skill's operators. Empty for none.")
    asked_at: datetime
    expires_at: datetime | None = Field(description="It is null once the call no longer waits.")
    approval: dict[str, Any] = Field(description="`{asked_at, decision, by, at, reason}`.")
    may_decide: bool = Field(description="Whether you may approve or deny it now.")
    workflow: str = Field(description="The workflow that waits for it as a step. Empty for none.")
    user_id: str = ""
    session_id: str = ""
    query: str = Field("", description="The user's own words.")
    arguments: dict[str, Any] | None = Field(
        None, description="As the skill will get them, with secrets masked. They are null once the call is done."
    )


class ApprovalDetail(ApprovalRequest):
    would_be_refused: str = Field(
        description="`SKILL_DISABLED` or `VERSION_WITHDRAWN`, if approving it now would end in that. Otherwise empty."
    )


def awaiting_approval(actor: Actor, skill: str = "") -> QuerySet[StoredCall]:
    """Lists the calls that wait and that the actor may read, beginning with the one that expires first."""
    authorize(actor, Right.VIEW, ANYWHERE)
    pending = StoredCall.objects.filter(state=StoredCall.State.PENDING, due_at__gt=timezone.now())
    if not allowed(actor, Right.VIEW):
        pending = pending.filter(skills_allowed(actor, Right.VIEW) | Q(approvers__in=teams_with(actor, Right.VIEW)))
    if skill:
        pending = pending.filter(skill=storable(skill))
    return pending.defer("sealed_request").order_by("due_at", "pk")


def read_request(call_id: str, *, actor: Actor) -> ApprovalDetail:
    return detail_of(get_readable(call_id, actor=actor, asked=True), actor)


def detail_of(stored: StoredCall, actor: Actor) -> ApprovalDetail:
    asked = request_in(stored, actor)
    return ApprovalDetail(**dict(asked), would_be_refused=out_of_service(stored) if asked.expires_at else "")


def request_in(stored: StoredCall, actor: Actor) -> ApprovalRequest:
    """The actor has been found to be allowed to read it."""
    waits, shown = stored.state == StoredCall.State.PENDING, _payloads(stored)
    return ApprovalRequest(
        call_id=stored.pk,
        skill=stored.skill,
        version=stored.version,
        state=stored.state,
        caller=stored.caller,
        approvers=stored.approvers,
        asked_at=stored.created_at,
        expires_at=stored.due_at if waits else None,
        approval=stored.approval,
        may_decide=waits and may_decide(stored, actor) and not is_caller(stored, actor),
        workflow=_workflow_of(stored),
        **shown,
    )


def _workflow_of(step: StoredCall) -> str:
    if not step.awaited_by:
        return ""
    return StoredCall.objects.filter(pk=step.awaited_by).values_list("skill", flat=True).first() or ""


def _payloads(stored: StoredCall) -> dict[str, Any]:
    if not stored.sealed_record:
        return {}
    try:
        record, values = record_of(stored, for_log=False), masked_values(stored)
    except Undecryptable:
        return {}
    return {"arguments": values} | {
        name: storable(getattr(record, name)) for name in ("user_id", "session_id", "query")
    }


def earlier_calls(asked: ApprovalRequest, *, actor: Actor) -> list[Call]:
    """Returns the session's last calls before this one, oldest first. They are only those that the actor may view."""
    if not asked.session_id:
        return []
    calls = visible_calls(CallFilter(session_id=asked.session_id), actor=actor).filter(at__lte=asked.asked_at)
    return list(previews(calls.exclude(id=asked.call_id)).order_by("-at", "-seq")[:_MOST_EARLIER])[::-1]
