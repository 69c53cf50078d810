from datetime import datetime
from typing import Annotated, Any, Literal

from django.http import StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel, BeforeValidator, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.routes.running_calls import UnfinishedCall, shown_unfinished
from skillapp.calllog import queries
from skillapp.calllog.export import Format
from skillapp.calllog.facets import caller_left
from skillapp.calllog.feedback import LONGEST_NOTE, mark_call, marks_of
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.import_fields import FieldMap
from skillapp.calllog.import_formats import OTLP_HINT, NotALog
from skillapp.calllog.importing import MOST_ERRORS, import_log
from skillapp.calllog.record import Outcome, Source
from skillapp.calllog.streaming import export_download
from skillapp.calls.waiting.running import find_unfinished
from skillapp.errors import Refusal
from skillapp.models.calls import Call, Feedback
from skillapp.results.flags import FlagKind
from skillapp.results.shortening import as_json

router = Router(tags=["Calls"])
VIEWER = ApiKey(Right.VIEW, anywhere=True)
CALLER = ApiKey(Right.CALL, anywhere=True)

_FILE = {"schema": {"type": "string", "format": "binary"}}
_LOG_TYPES = ("application/x-ndjson", "text/csv", "application/gzip")


class Marking(BaseModel):
    mark: Feedback.Mark
    right_skill: str = Field("", description="With `wrong_skill`: the skill that should have been called.")
    note: str = Field("", max_length=LONGEST_NOTE)


class CallMark(Marking):
    call_id: str
    marked_by: str
    marked_at: datetime


class CallFlag(BaseModel):
    kind: FlagKind
    path: str = Field(description="Where in the result, such as `items[].price`. It is empty for the whole result.")
    message: str


class ShortenedPayload(BaseModel):
    removed: bool = Field(description="The disk budget removed it. Otherwise it was over the cap for one payload.")
    bytes: int | None = Field(description="The size of the whole payload's JSON, unless it was removed.")
    start: str = Field(description="How that JSON began, with secrets masked.")


class LoggedCall(BaseModel):
    id: str
    call_id: str = Field(description="The same as `id`, under the name that the envelope uses.")
    state: Literal["done"] = "done"
    at: datetime
    skill: str
    version: str
    version_reason: str
    rollout_id: int | None
    source: Source
    outcome: Outcome
    latency_ms: float | None
    caller: str
    user_id: str
    session_id: str
    request_id: str
    trace_id: Annotated[str, BeforeValidator(lambda stored: stored or "")]
    turn: int | None
    query: str
    arguments: Any = Field(description="As sent, with secrets masked.")
    masked: bool = Field(description="Some of what was sent is masked or not in the log.")
    context: dict[str, Any]
    repairs: list[dict[str, Any]]
    result: Any
    shortened: dict[Literal["arguments", "context", "result"], ShortenedPayload] | None = Field(
        description="The payloads that the log does not hold whole. Their own fields are then null or empty."
    )
    flags: list[CallFlag] = Field(description="What may be wrong with the result of a call that answered.")
    error: dict[str, Any] | None
    attempts: list[dict[str, Any]]
    parent_id: str
    step: str
    fallback_for: str
    fallback_id: str
    approval: dict[str, Any] | None = Field(description="`{asked_at, decision, by, at, reason}`, if it needed one.")
    caller_left: bool = Field(description="The caller disconnected before the call ended, and never got the answer.")
    feedback: CallMark | None


class CallListing(CallFilter, Paging):
    pass


class Exporting(CallFilter):
    format: Format = Format.JSONL


class LineError(BaseModel):
    line: int
    message: str


class Imported(BaseModel):
    imported: int
    duplicates: int
    skipped: int = Field(description="Lines that are not calls.")
    failed: int
    errors: list[LineError] = Field(description=f"The first {MOST_ERRORS} of the lines that failed.")
    warnings: list[str] = Field(description="Names that were past their cap, and mapped fields that no line has.")


class Importing(BaseModel):
    map: list[str] = Field(default=[], description="`timestamp=time` reads the timestamp from the field `time`.")
    team: str = Field(default="", description="The team that new skills belong to. By default it is the key's own.")


@router.get("/calls", auth=VIEWER, response=Page[LoggedCall])
def list_calls(request: ApiRequest, listing: Query[CallListing]) -> dict[str, Any]:
    """Newest first. A page of large payloads may hold fewer than `limit`: go on while there is a `next`."""
    page = queries.list_calls(listing, actor=request.auth, limit=listing.limit, cursor=listing.cursor)
    return {"items": _shown(page.items), "next": page.next}


@router.get("/calls/{call_id}", auth=VIEWER, response=LoggedCall | UnfinishedCall)
def read_call(request: ApiRequest, call_id: str) -> dict[str, Any]:
    """A call that still runs or waits has no outcome yet, and its `state` says so."""
    if stored := find_unfinished(call_id, actor=request.auth):
        return shown_unfinished(stored)
    return _shown([queries.get_call(call_id, actor=request.auth)])[0]


@router.post("/calls/{call_id}/feedback", auth=CALLER, response=CallMark)
def give_feedback(request: ApiRequest, call_id: str, body: Marking) -> dict[str, Any]:
    """A later mark replaces an earlier one. An agent key marks only its own calls."""
    return vars(mark_call(call_id, actor=request.auth, **body.model_dump()))


@router.post(
    "/logs",
    auth=CALLER,
    response=Imported,
    openapi_extra={"requestBody": {"content": dict.fromkeys(_LOG_TYPES, _FILE)}},
)
def import_logs(request: ApiRequest, importing: Query[Importing]) -> dict[str, Any]:
    """JSON Lines, a JSON array or CSV, gzipped or not, as the body or as a multipart `file`.

    Good lines are kept, and sending one again adds nothing.
    """
    if "protobuf" in (request.content_type or ""):
        raise NotALog("This is protobuf, as OpenTelemetry's OTLP exporters send it, and not a log of calls.", OTLP_HINT)
    if request.headers.get("content-encoding", "").lower() in ("deflate", "br", "zstd", "snappy"):
        raise NotALog("This body is compressed, but not with gzip.")
    upload = request.FILES.get("file") if request.content_type == "multipart/form-data" else request
    if upload is None:
        raise Refusal("The form has no part named `file`.", hint="Name it so, or send the lines as the body.")
    names = FieldMap.read([*importing.map, *(request.POST.getlist("map") if upload is not request else ())])
    return import_log(upload, actor=request.auth, names=names, uploaded=True, team=importing.team).summary()


@router.get(
    "/logs",
    auth=VIEWER,
    openapi_extra={"responses": {200: {"content": {"application/x-ndjson": _FILE, "text/csv": _FILE}}}},
)
def export_logs(request: ApiRequest, exporting: Query[Exporting]) -> StreamingHttpResponse:
    """Every call that matches, oldest first."""
    return export_download(request, exporting, exporting.format, actor=request.auth)


def _shown(calls: list[Call]) -> list[dict[str, Any]]:
    marks = {call_id: vars(mark) for call_id, mark in marks_of(calls).items()}
    return [
        vars(call)
        | as_json({"arguments": call.arguments, "context": call.context, "result": call.result})
        | {"call_id": call.id, "masked": call.incomplete}
        | {"caller_left": caller_left(call.traits), "feedback": marks.get(call.id)}
        for call in calls
    ]
