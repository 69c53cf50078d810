from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from django.db.models import Q
from ninja import Query, Router
from pydantic import AwareDatetime, BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.calllog.record import Source
from skillapp.calls.waiting.requests import record_of
from skillapp.calls.waiting.running import running_calls
from skillapp.models.fields import storable
from skillapp.models.stored_calls import StoredCall

router = Router(tags=["Calls that wait"])


class Progress(BaseModel):
    done: int | float
    total: int | float | None
    message: str


class RunningCall(BaseModel):
    id: str
    call_id: str = Field(description="The same as `id`, under the name that the envelope uses.")
    state: Literal["running"]
    at: datetime = Field(description="When it was made.")
    skill: str
    version: str
    caller: str
    started: bool = Field(description="False while it waits for its turn.")
    progress: Progress | None
    cancelled_by: str = Field(description="Who has cancelled it, while it is being stopped.")
    approval: dict[str, Any] | None


class UnfinishedCall(RunningCall):
    state: Literal["running", "pending"]  # type: ignore[assignment]
    outcome: None = None
    source: Source
    user_id: str
    session_id: str
    query: str
    arguments: Any = Field(description="As the log will have them.")


class RunningListing(Paging):
    skill: str = ""


@router.get("/running-calls", auth=ApiKey(Right.VIEW, anywhere=True), response=Page[RunningCall])
def list_running_calls(request: ApiRequest, listing: Query[RunningListing]) -> dict[str, Any]:
    """Oldest first. A call whose caller waits for it is listed once it has run for three seconds."""
    calls = running_calls(request.auth, listing.skill).order_by("created_at", "pk")
    if after := listing.after(tuple[AwareDatetime, str]):
        calls = calls.filter(Q(created_at__gt=after[0]) | Q(created_at=after[0], pk__gt=storable(after[1])))
    return listing.page(calls[: listing.limit + 1], lambda call: (call.created_at.isoformat(), call.pk), _shown)


def shown_unfinished(stored: StoredCall) -> dict[str, Any]:
    state = "running" if stored.state == StoredCall.State.RUNNING else "pending"
    return asdict(record_of(stored)) | _shown(stored) | {"state": state, "outcome": None}


def _shown(stored: StoredCall) -> dict[str, Any]:
    return vars(stored) | {"call_id": stored.pk, "at": stored.created_at, "started": stored.begun}
