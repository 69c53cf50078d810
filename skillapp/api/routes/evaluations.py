from typing import Annotated, Any, Literal

from ninja import Path, Query, Router, Status
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.access.teams import team_for_new
from skillapp.agent.available_skills import read_versions
from skillapp.agent.evaluation.cases import LARGEST_FILE, kept_cases, read_cases, sample_cases
from skillapp.agent.evaluation.report import EvaluationReport, evaluation_report
from skillapp.agent.evaluation.runs import begin_evaluation, get_evaluation, stop_evaluation
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.errors import Refusal
from skillapp.runtime.assistant import assistant_of
from skillapp.runtime.current import current_runtime

router = Router(tags=["Evaluations"])
AUTHOR = ApiKey(Right.PUBLISH, anywhere=True)
Number = Annotated[int, Path(le=2**62)]
_FILE = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}


class EvaluationStart(BaseModel):
    cases: Literal["file", "samples", "kept"] = Field("file", description="`file` is the multipart field of that name.")
    trying: list[str] = Field([], alias="try", description="`SKILL@VERSION`, to use in place of the stable version.")
    team: str = Field("", description="The team that the run belongs to. By default it is the key's own.")


@router.post(
    "/evaluations",
    auth=AUTHOR,
    response={202: EvaluationReport},
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FILE}}}},
)
def start_evaluation(request: ApiRequest, asked: Query[EvaluationStart]) -> Status[Any]:
    """Scores how the console's model chooses skills and arguments. It answers at once, and runs no skill."""
    team, file = team_for_new(request.auth, Right.PUBLISH, asked.team or None), request.FILES.get("file")
    if bool(file) != (asked.cases == "file"):
        raise Refusal("Send either cases, as the multipart field `file`, or `cases=samples` or `cases=kept`.")
    if file:
        name, cases = str(file.name), read_cases(file.read(LARGEST_FILE + 1), str(file.name))
    else:
        name, cases = sample_cases() if asked.cases == "samples" else kept_cases(actor=request.auth, team=team)
    runtime, versions = current_runtime(), read_versions(" ".join(asked.trying))
    assistant = assistant_of(runtime)
    runner = runtime.wait(begin_evaluation(assistant, name, cases, versions, actor=request.auth, team=team))
    runtime.wait(assistant.begin(runner.run()))
    return Status(202, evaluation_report(runner.evaluation))


@router.get("/evaluations/{number}", auth=ApiKey(Right.VIEW, anywhere=True), response=EvaluationReport)
def read_evaluation(request: ApiRequest, number: Number) -> EvaluationReport:
    return evaluation_report(get_evaluation(number, actor=request.auth))


@router.post("/evaluations/{number}/stop", auth=AUTHOR, response=EvaluationReport)
def stop_running_evaluation(request: ApiRequest, number: Number) -> EvaluationReport:
    stop_evaluation(number, actor=request.auth)
    return evaluation_report(get_evaluation(number, actor=request.auth))
