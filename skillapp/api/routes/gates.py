from datetime import datetime
from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.required_gates import unmet_gates
from skillapp.gates.cases.saved import delete_case, save_case
from skillapp.gates.context import LoadPlan
from skillapp.gates.report import Report, Result, Status
from skillapp.gates.stored import run_gates, stored_reports, version_to_check
from skillapp.models.cases import SavedCase
from skillapp.models.catalog import Version
from skillapp.runtime.current import current_runtime

router = Router(tags=["Checks"])
AUTHOR = ApiKey(Right.PUBLISH, anywhere=True)


class GateRun(BaseModel):
    version: str = Field(default="", description="By default the highest.")
    gates: list[str] = Field(default=[], description="By default all of them.")
    load: LoadPlan | None = None


class StoredReport(BaseModel):
    gate: str
    status: Status
    passed: bool = Field(description="Also true for a gate that does not apply to the skill.")
    summary: str
    results: list[Result]
    figures: dict[str, float]
    ran_by: str
    ran_at: datetime


class VersionGates(BaseModel):
    version: str
    gates: list[StoredReport] = Field(description="The latest report of each gate that has run.")
    unmet: list[str] = Field(description="Gates that the policy requires, and that it has not passed.")


class CaseText(BaseModel):
    text: str = Field(default="", description="The case as YAML. By default it is made from the call.")


class Saved(BaseModel):
    id: int
    call_id: str
    name: str
    text: str = Field(description="YAML that can be added to the skill's cases.yaml.")
    saved_by: str
    saved_at: datetime


EVERY_GATE, AS_LOGGED = GateRun(), CaseText()


@router.get("/skills/{name}/gates", auth=ApiKey(Right.VIEW), response=VersionGates)
def read_gates(request: ApiRequest, name: str, version: str = "") -> dict[str, Any]:
    return _gates(version_to_check(get_skill(name), version))


@router.post("/skills/{name}/gates", auth=AUTHOR, response=VersionGates)
def run_skill_gates(request: ApiRequest, name: str, body: GateRun = EVERY_GATE) -> dict[str, Any]:
    """Answers when they have run. A gate that fails is still a 200."""
    return _gates(run_gates(name, body.version, body.gates, body.load, actor=request.auth, host=current_runtime()))


@router.post("/calls/{call_id}/case", auth=AUTHOR, response=Saved)
def save_call_as_case(request: ApiRequest, call_id: str, body: CaseText = AS_LOGGED) -> dict[str, Any]:
    return vars(save_case(call_id, body.text, actor=request.auth, limits=current_runtime().limits))


@router.get("/skills/{name}/cases", auth=ApiKey(Right.VIEW), response=Page[Saved])
def list_saved_cases(request: ApiRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """The cases that were saved from calls. The author's own are among a version's files."""
    cases = SavedCase.objects.filter(skill=get_skill(name), pk__gt=paging.after(int) or 0)
    return paging.page(cases.iterator(), key=lambda case: case.pk, show=vars)


@router.delete("/skills/{name}/cases/{int:case_id}", auth=AUTHOR, response={204: None})
def delete_saved_case(request: ApiRequest, name: str, case_id: int) -> None:
    delete_case(name, case_id, actor=request.auth)


def _gates(version: Version) -> dict[str, Any]:
    reports = [
        vars(stored) | Report.model_validate(stored.report).as_json() for stored in stored_reports(version).values()
    ]
    return {"version": version.number, "gates": reports, "unmet": unmet_gates(version)}
