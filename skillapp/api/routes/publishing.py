from datetime import datetime
from typing import Annotated, Any

from django.http import HttpResponse, QueryDict
from django.utils.http import content_disposition_header
from ninja import Path, Query, Router, Status
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.api.routes import skills
from skillapp.api.schemas import Error
from skillapp.calls.payloads import read_json
from skillapp.errors import Refusal
from skillapp.models.imports import Import
from skillapp.publishing.export import export_index, zip_version
from skillapp.publishing.imports import get_import, known_sources, publish_source, receive_upload, start_import
from skillapp.publishing.publisher import CHOICES, PublishOptions
from skillapp.publishing.report import Report
from skillapp.publishing.sources.files import Repository, Source
from skillapp.spec.export_index import Index
from skillapp.spec.sources.source_parsing import parse_git_source
from skillapp.spec.versions import COMMIT

router = Router(tags=["Publishing"])
AUTHOR = ApiKey(Right.PUBLISH, anywhere=True)


class Publishing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field("", description="A git repository over https, in place of `file`.")
    ref: str = Field("", description="Its branch, tag or commit.")
    subfolder: str = ""
    source: str = Field("", max_length=1000, description="Names a zip's source, for `prune`. By default its file name.")
    commit: str = Field("", pattern=f"^({COMMIT})?$", description="The commit that a zip was made from.")
    reason: str = Field("", max_length=2000, description="Kept in the audit log.")
    dry_run: bool = False
    strict: bool = False
    activate: bool = False
    prune: bool = False
    only: list[str] | None = Field(
        None, min_length=1, description="Publish only the skills of these names. `prune` retires none of the others."
    )
    team: str | None = Field(
        None, description="New skills belong to this team, and other teams' are refused. By default the key's own."
    )
    background: bool = Field(False, description="Answer 202 at once, with an import to follow at /imports/{id}.")


class ImportSummary(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    address: str
    commit: str
    team: str
    started_by: str
    started_at: datetime
    counts: dict[str, int]


class ImportState(ImportSummary):
    state: Import.State
    stage: str
    done: int
    total: int
    report: Report | None
    error: Error | None


_FIELDS = Publishing.model_json_schema()
_WITH_FILE = _FIELDS | {"properties": {"file": {"type": "string", "format": "binary"}} | _FIELDS["properties"]}
_BODIES = {"multipart/form-data": {"schema": _WITH_FILE}, "application/json": {"schema": _FIELDS}}


# One router must hold every method of a path.
@skills.router.post(
    "/skills",
    auth=AUTHOR,
    response={200: Report, 202: ImportState},
    tags=["Publishing"],
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
def publish_skills(request: ApiRequest) -> Status[Any]:
    """Publishes a zip, a Python file or a git repository.

    The reply is 200 even when some of its skills are refused. It is 403 when they are all other teams'.
    """
    asked = _read_fields(request)
    only = dict.fromkeys(asked.only, "") if asked.only else None
    options = PublishOptions(
        **asked.model_dump(include={*CHOICES, "commit", "reason"}), only=only, team=asked.team or None
    )
    options.require_right(request.auth)
    source = _source(request, asked)
    if asked.background:
        return Status(202, ImportState.model_validate(start_import(source, options, actor=request.auth)))
    return Status(200, publish_source(source, options, actor=request.auth))


def _read_fields(request: ApiRequest) -> Publishing:
    body = read_json(request.body) if request.content_type == "application/json" else _fields_of(request.POST)
    try:
        return Publishing.model_validate(_fields_of(request.GET) | body if isinstance(body, dict) else body)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None


def _fields_of(given: QueryDict) -> dict[str, Any]:
    return {name: given.getlist(name) if name == "only" else given[name] for name in given}


def _source(request: ApiRequest, asked: Publishing) -> Source:
    file = request.FILES.get("file")
    if bool(file) == bool(asked.url) or (file and (asked.ref or asked.subfolder)):
        raise Refusal(
            "Send either a zip, as the multipart field `file`, or a git `url` with its `ref` and `subfolder`."
        )
    if asked.commit and asked.url:
        raise Refusal("A repository gives its own commit.", hint="To choose one, send it as `ref`.").at("commit")
    if file:
        return receive_upload(file, file.size or 0, asked.source or file.name or "", file.name or "")
    return Repository(parse_git_source(asked.url, asked.ref, asked.subfolder))


@router.get("/imports/{number}", auth=AUTHOR, response=ImportState)
def read_import(request: ApiRequest, number: Annotated[int, Path(le=2**62)]) -> ImportState:
    """How far an import is, and at its end the report."""
    return ImportState.model_validate(get_import(number, actor=request.auth))


@router.get("/sources", auth=AUTHOR, response=Page[ImportSummary])
def list_sources(request: ApiRequest, paging: Query[Paging]) -> Any:
    """The last import of each source, newest first."""
    after = paging.after(int)
    records = (record for record in known_sources(actor=request.auth) if after is None or record.pk < after)
    return paging.page(records, lambda record: record.pk, ImportSummary.model_validate)


@router.get("/export", auth=ApiKey(Right.VIEW, anywhere=True), response=Index)
def read_export_index(request: ApiRequest) -> Index:
    """The stable version of each skill, as `skills.index.json` lists them. Each version's zip has its files."""
    return export_index(actor=request.auth)


@router.get(
    "/skills/{name}/versions/{number}/zip",
    auth=ApiKey(Right.VIEW),
    openapi_extra={"responses": {200: {"description": "The version's files.", "content": {"application/zip": {}}}}},
)
def download_version(request: ApiRequest, name: str, number: str) -> HttpResponse:
    file_name, content = zip_version(name, number, actor=request.auth)
    headers = {"Content-Disposition": content_disposition_header(True, file_name)}
    return HttpResponse(content, content_type="application/zip", headers=headers)
