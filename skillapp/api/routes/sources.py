from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import WithReason
from skillapp.catalog import lifecycle
from skillapp.errors import Refusal
from skillapp.publishing import waiting
from skillapp.publishing.sources import importing, store
from skillapp.publishing.sources.import_report import ImportReport
from skillapp.publishing.waiting_report import DeclinedVersion, WaitingReport
from skillapp.releases.plan import Plan

router = Router(tags=["Sources"])
OPERATOR, VIEWER = ApiKey(Right.OPERATE, anywhere=True), ApiKey(Right.VIEW, anywhere=True)


class WaitingChoice(WithReason):
    source: str | None = Field(None, description="Without it, the versions are chosen from the inbox.")
    seen: str = Field(description="From `GET /waiting`. If anything else waits by now, nothing is done.")
    only: list[str] | None = Field(None, description="Only these skills. By default, all.")


class WaitingRelease(Plan, WaitingChoice):
    repeatable: bool = Field(False, description="A release that was aborted needs a reason not given before.")


class WaitingCounts(BaseModel):
    counts: dict[str, int]


class Decline(WithReason):
    version: str


class Outcomes(BaseModel):
    versions: list[waiting.Outcome]


@router.get("/tool-sources", auth=VIEWER, response=Page[store.KnownSource])
def list_tool_sources(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """The MCP servers and OpenAPI documents that tools were imported from."""
    after = paging.after(str) or ""
    rows = (source for source in store.list_sources(actor=request.auth) if source.name > after)
    return paging.page(rows, key=lambda source: source.name, show=lambda source: source.model_dump())


@router.post("/tool-sources/{name}/refresh", auth=ApiKey(Right.PUBLISH, anywhere=True), response=ImportReport)
def refresh_source(request: ApiRequest, name: str, prune: bool = False, dry_run: bool = False) -> ImportReport:
    """A tool that has changed becomes a waiting version. `prune` retires the skills that it leaves out."""
    return importing.refresh_source(name, actor=request.auth, prune=prune, dry_run=dry_run)


@router.delete("/tool-sources/{name}", auth=OPERATOR, response={204: None})
def forget_source(request: ApiRequest, name: str, given: Query[WithReason]) -> None:
    """Its skills stay."""
    store.forget_source(name, actor=request.auth, reason=given.reason)


@router.get("/waiting", auth=VIEWER, response=WaitingReport)
def read_waiting(request: ApiRequest, source: str | None = None, team: str = "", skill: str = "") -> WaitingReport:
    """The inbox of the versions that wait, with their diffs, gates and replay; or those of a source, folder or file."""
    if source is None:
        return waiting.review_inbox(actor=request.auth, team=team, skill=skill).report(request.auth)
    if team or skill:
        raise Refusal("`team` and `skill` narrow the inbox, and not a source.", hint="Leave them or `source` out.")
    return waiting.review_waiting(source, actor=request.auth).report(request.auth)


@router.get("/waiting/files", auth=VIEWER, response=WaitingCounts)
def count_waiting_in_files(request: ApiRequest) -> WaitingCounts:
    """How many versions wait from each folder, file, upload and repository."""
    return WaitingCounts(counts=waiting.waiting_in_files(actor=request.auth))


@router.post("/skills/{name}/decline", auth=ApiKey(Right.OPERATE), response=DeclinedVersion)
def decline_version(request: ApiRequest, name: str, body: Decline) -> DeclinedVersion:
    """Takes a version out of the inbox. It needs a reason, which the version's publisher is shown."""
    lifecycle.decline_version(name, body.version, actor=request.auth, reason=body.reason)
    return DeclinedVersion.of(name, body.version)


@router.post("/waiting/activate", auth=OPERATOR, response=Outcomes)
def activate_waiting(request: ApiRequest, body: WaitingChoice) -> Outcomes:
    """A version that is refused has an `error`, and stops no other."""
    done = waiting.activate_waiting(body.source, body.seen, actor=request.auth, only=body.only, reason=body.reason)
    return Outcomes(versions=done)


@router.post("/waiting/release", auth=OPERATOR, response=Outcomes)
def release_waiting(request: ApiRequest, body: WaitingRelease) -> Outcomes:
    """Starts a gray release of each version, all with the same settings."""
    settings = body.model_dump(include=set(Plan.model_fields), exclude_unset=True)
    done = waiting.release_waiting(
        body.source,
        body.seen,
        settings,
        actor=request.auth,
        only=body.only,
        reason=body.reason,
        repeatable=body.repeatable,
    )
    return Outcomes(versions=done)
