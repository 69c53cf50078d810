from typing import Any

from django.http import JsonResponse
from ninja import Query, Router
from pydantic import BaseModel, ConfigDict, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import Envelope, WithReason
from skillapp.calls.request import Caller
from skillapp.catalog.dependents import dependents_of, stopping_warnings, version_warnings
from skillapp.catalog.lookup import get_skill
from skillapp.models.workflows import Run
from skillapp.runtime.current import current_runtime
from skillapp.workflows.queries import get_run, list_runs
from skillapp.workflows.report import RunReport, RunSummary, report_of, summary_of
from skillapp.workflows.resuming import Decision, ResumeOptions

router = Router(tags=["Workflows"])


class RunListing(Paging):
    workflow: str = ""
    status: Run.Status | None = None


class Resume(WithReason, Caller):
    """It takes the caller's fields as every call does, but the run goes on with those that it began with."""

    model_config = ConfigDict(extra="forbid")

    decisions: dict[str, Decision] = Field(default={}, description="For each step in the run's `undecided`.")
    latest_versions: bool = Field(
        default=False, description="Give unfinished steps the versions that are in service now."
    )


class ResumedEnvelope(Envelope):
    run_id: str


class DependentWorkflow(BaseModel):
    workflow: str
    version: str
    steps: list[str] = Field(description="Empty when it reaches the skill through another workflow or a fallback.")


class Dependents(BaseModel):
    items: list[DependentWorkflow]
    warnings: list[str] = Field(description="What disabling the skill would do to them, or releasing `version`.")


AS_IT_BEGAN = Resume(reason="")


@router.get("/runs", auth=ApiKey(Right.FIND), response=Page[RunSummary])
def list_workflow_runs(request: ApiRequest, listing: Query[RunListing]) -> dict[str, Any]:
    """Newest first. An agent key has its own runs alone, and a team's key those of the team's workflows."""
    before, status = listing.after(str) or "", listing.status or ""
    runs = list_runs(actor=request.auth, workflow=listing.workflow, status=status, before=before)
    return listing.page(runs[: listing.limit + 1], key=lambda run: run.id, show=summary_of)


@router.get("/runs/{run_id}", auth=ApiKey(Right.FIND), response=RunReport)
def read_run(request: ApiRequest, run_id: str) -> RunReport:
    """A run's id is the `call_id` of the workflow's call."""
    return report_of(get_run(run_id, actor=request.auth), current_runtime().snapshot, actor=request.auth)


@router.post(
    "/runs/{run_id}/resume",
    auth=ApiKey(Right.CALL, anywhere=True),
    response={200: ResumedEnvelope, 202: ResumedEnvelope},
)
def resume_run(request: ApiRequest, run_id: str, body: Resume = AS_IT_BEGAN) -> JsonResponse:
    """Goes on where the run stopped. Finished steps never run again."""
    options = ResumeOptions(body.decisions, body.latest_versions, body.reason)
    answer = current_runtime().resume(run_id, options, actor=request.auth)
    headers = {"Retry-After": str(answer.retry_after)} if answer.retry_after else {}
    return JsonResponse(answer.envelope, status=answer.status, headers=headers)


@router.get("/skills/{name}/dependents", auth=ApiKey(Right.VIEW), response=Dependents)
def list_dependents(request: ApiRequest, name: str, version: str = "") -> dict[str, Any]:
    """The workflows in service that use the skill. Ask before you disable it, or release a version."""
    name = get_skill(name).name
    items = [vars(one) | {"steps": [step.id for step in one.steps]} for one in dependents_of(name)]
    return {"items": items, "warnings": version_warnings(name, version) if version else stopping_warnings(name)}
