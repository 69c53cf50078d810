from typing import Any

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.routes.alerts import OPERATOR, VIEWER, ShownDelivery, shown_delivery
from skillapp.calllog.feedback import marks_of
from skillapp.config.languages import Language
from skillapp.monitoring.alerts.ownership import teams_named
from skillapp.monitoring.review.export import Format, as_data, write_review, written_in
from skillapp.monitoring.review.review import acknowledge, reopen
from skillapp.monitoring.review.sample import sample_calls
from skillapp.monitoring.review.sections import Value
from skillapp.monitoring.review.weekly import send_review, weekly_review
from skillapp.monitoring.review.weeks import read_week

router = Router(tags=["Weekly review"])

AUTHOR = ApiKey(Right.PUBLISH, anywhere=True)
_FILE = {"responses": {200: {"description": "The file.", "content": {each.media_type: {} for each in Format}}}}


class ReviewFinding(BaseModel):
    id: str = Field(description="The same from week to week.")
    skill: str
    kind: str
    subject: str
    calls: int = Field(description="How many calls it touched.")
    evidence: str
    cause: str = Field(description="The version, caller or error behind it, and when it began.")
    example_call: str | None = Field(description="The id of one such call, while the log has it.")
    next_step: str
    owner: str
    role: str
    path: str
    acknowledged_by: str | None
    note: str | None


class ReviewSection(BaseModel):
    key: str
    title: str
    sentence: str
    rows: list[dict[str, Value]]


class WeeklyReview(BaseModel):
    week: str
    start: str = Field(alias="from")
    end: str = Field(alias="to")
    under_way: bool
    teams: list[str] | None = Field(description="The teams that it is narrowed to.")
    summary: str
    total: dict[str, Value]
    findings: list[ReviewFinding]
    sections: list[ReviewSection]


class SampledCall(BaseModel):
    id: str
    skill: str
    version: str
    query: str
    mark: str | None


class ReviewSample(BaseModel):
    items: list[SampledCall]


class Acknowledging(BaseModel):
    note: str = ""


class SendingReview(BaseModel):
    channels: list[int] = Field(max_length=100)
    team: str = Field("", description="Whose review shared channels get. A team's channel always gets its own.")


class SentReview(BaseModel):
    deliveries: list[ShownDelivery]


@router.get("/reviews/{week}", auth=VIEWER, response=WeeklyReview, by_alias=True)
def read_review(request: ApiRequest, week: str, team: str = "") -> dict[str, Any]:
    """`week` is `last`, `this`, an ISO week such as 2026-W51, or any day in it."""
    return as_data(weekly_review(read_week(week), actor=request.auth, teams=teams_named(team)))


@router.get("/reviews/{week}/file", auth=VIEWER, openapi_extra=_FILE)
def download_review(
    request: ApiRequest,
    week: str,
    format: Format = Format.HTML,
    section: str = "",
    team: str = "",
    language: Language = Language.ENGLISH,
) -> HttpResponse:
    with written_in(language, format):
        review = weekly_review(read_week(week), actor=request.auth, teams=teams_named(team))
        return HttpResponse(write_review(review, format, section), format.media_type)


@router.get("/reviews/{week}/sample", auth=VIEWER, response=ReviewSample)
def read_review_sample(
    request: ApiRequest, week: str, skill: str = "", draw: int = 1, team: str = ""
) -> dict[str, Any]:
    """Calls to mark with `POST /calls/{id}/feedback`. Another `draw` gives other calls."""
    calls = sample_calls(read_week(week), actor=request.auth, teams=teams_named(team), skill=skill, draw=draw)
    marks = {id: feedback.mark for id, feedback in marks_of(calls).items()}
    return {"items": [vars(call) | {"mark": marks.get(call.id)} for call in calls]}


@router.put("/reviews/{week}/findings/{finding}/acknowledgement", auth=AUTHOR, response={204: None})
def acknowledge_finding(request: ApiRequest, week: str, finding: str, body: Acknowledging) -> HttpResponse:
    acknowledge(read_week(week), finding, body.note, actor=request.auth)
    return HttpResponse(status=204)


@router.delete("/reviews/{week}/findings/{finding}/acknowledgement", auth=AUTHOR, response={204: None})
def reopen_finding(request: ApiRequest, week: str, finding: str) -> HttpResponse:
    reopen(read_week(week), finding, actor=request.auth)
    return HttpResponse(status=204)


@router.post("/reviews/{week}/send", auth=OPERATOR, response=SentReview)
def send_review_now(request: ApiRequest, week: str, body: SendingReview) -> dict[str, Any]:
    sent = send_review(read_week(week), body.channels, actor=request.auth, teams=teams_named(body.team))
    return {"deliveries": list(map(shown_delivery, sent))}
