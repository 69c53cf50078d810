from datetime import datetime
from typing import Any, Literal

from ninja import Query, Router
from pydantic import BaseModel, ConfigDict, Field

from skillapp.access.actor import Right
from skillapp.agent.dispatch.feedback import keep_request, mark_dispatch
from skillapp.agent.dispatch.log import DispatchFilter, as_shown_to, calls_of, find_dispatches, get_dispatch
from skillapp.agent.trace import Stage
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import Error
from skillapp.models.agent import Dispatch, DispatchFeedback
from skillapp.models.fields import storable
from skillapp.results.shortening import as_json
from skillapp.runtime.current import current_runtime

router = Router(tags=["Plain language"])


class DispatchMark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    right_skill: str | None = Field(max_length=100, description="The skill that should serve it, or null for none.")
    note: str = ""
    wrong_answer: bool = Field(False, description="The user got a wrong answer, whichever skill was chosen.")


class Keeping(BaseModel):
    use: Literal["example", "case"] | None = Field(description="Null lets it go.")


class MarkedDispatch(BaseModel):
    right: bool
    right_skill: str | None
    wrong_answer: bool
    note: str
    marked_by: str
    kept_as: str | None


class LoggedDispatch(BaseModel):
    id: str
    at: datetime
    route: Dispatch.Route
    source: str
    caller: str
    user_id: str
    session_id: str
    model: str
    message: str
    follows: str = Field(description="The earlier request that this message supplied a missing value for.")
    candidates: list[str]
    skill: str | None
    arguments: dict[str, Any] | None
    missing: list[str]
    answer: str
    ending: Dispatch.Ending
    calls: list[dict[str, Any]] = Field(description="In a single dispatch, each has its arguments and result too.")
    error: Error | None
    stages: list[Stage]
    ms: float
    tokens: int | None
    masked: bool
    feedback: MarkedDispatch | None


@router.get(
    "/dispatches", auth=ApiKey(Right.VIEW, anywhere=True), response=Page[LoggedDispatch], summary="List dispatches"
)
def list_dispatches(request: ApiRequest, wanted: Query[DispatchFilter], paging: Query[Paging]) -> dict[str, Any]:
    found = find_dispatches(wanted, actor=request.auth)
    if after := paging.after(str):
        found = found.filter(id__lt=storable(after))
    return paging.page(as_shown_to(request.auth, found[: paging.limit + 1]), lambda dispatch: dispatch.id, _shown)


@router.get("/dispatches/{dispatch_id}", auth=ApiKey(Right.FIND), response=LoggedDispatch, summary="Read a dispatch")
def read_dispatch(request: ApiRequest, dispatch_id: str) -> dict[str, Any]:
    """An agent's key reads only its own, and a team's key those that went to the team's skills."""
    dispatch = get_dispatch(dispatch_id, actor=request.auth)
    calls = calls_of(dispatch, actor=request.auth)
    return _shown(dispatch) | {"calls": [as_json(call) for call in calls]}


@router.post(
    "/dispatches/{dispatch_id}/feedback",
    auth=ApiKey(Right.CALL, anywhere=True),
    response=MarkedDispatch,
    summary="Name the right skill",
)
def give_dispatch_feedback(request: ApiRequest, dispatch_id: str, body: DispatchMark) -> dict[str, Any]:
    """Naming the skill that was chosen confirms the choice."""
    snapshot, name = current_runtime().snapshot, body.right_skill or ""
    said = body.model_dump(exclude={"right_skill"})
    return _mark(
        mark_dispatch(
            dispatch_id, name, actor=request.auth, snapshot=snapshot, live_feedback=current_runtime().feedback, **said
        )
    )


@router.post(
    "/dispatches/{dispatch_id}/keep",
    auth=ApiKey(Right.PUBLISH, anywhere=True),
    response=MarkedDispatch,
    summary="Keep a request",
)
def keep_dispatch(request: ApiRequest, dispatch_id: str, body: Keeping) -> dict[str, Any]:
    """Keeps the request as a few-shot example for the dispatcher, or as a regression case."""
    return _mark(
        keep_request(dispatch_id, body.use or "", actor=request.auth, live_feedback=current_runtime().feedback)
    )


def _shown(dispatch: Dispatch) -> dict[str, Any]:
    feedback = getattr(dispatch, "feedback", None)
    stored = {name: getattr(dispatch, name) for name in LoggedDispatch.model_fields if name != "feedback"}
    return stored | {"skill": dispatch.skill or None, "feedback": feedback and _mark(feedback)}


def _mark(feedback: DispatchFeedback) -> dict[str, Any]:
    said = {"right": feedback.right, "right_skill": feedback.right_skill or None, "note": feedback.note}
    return said | {
        "wrong_answer": feedback.wrong_answer,
        "marked_by": feedback.marked_by,
        "kept_as": feedback.kept_as or None,
    }
