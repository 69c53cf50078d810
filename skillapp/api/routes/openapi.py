from typing import Any

from ninja import Router
from pydantic import Field, ValidationError

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.schemas import ForTeam
from skillapp.calls.payloads import read_json
from skillapp.errors import Refusal
from skillapp.kinds.http.openapi.document import DOCUMENT_BYTES
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.source import read_headers
from skillapp.publishing.sources.import_report import ImportReport
from skillapp.publishing.sources.openapi_import import import_document

router = Router(tags=["Sources"])


class OpenApiImport(ForTeam, OpenApiSource):
    dry_run: bool = Field(False, description="Say what would happen, and store nothing.")
    replace: bool = Field(True, description="With false, a name that stands for another address is refused.")


_FIELDS = OpenApiImport.model_json_schema()
_IN_FORM = {
    "file": {"type": "string", "format": "binary", "description": "The document, in place of `url`."},
    "headers": {"type": "array", "items": {"type": "string"}, "description": "Each is `Name: value`."},
}
_BODIES = {
    "application/json": {"schema": _FIELDS},
    "multipart/form-data": {"schema": _FIELDS | {"properties": _FIELDS["properties"] | _IN_FORM}},
}


@router.post(
    "/openapi-documents",
    auth=ApiKey(Right.PUBLISH, anywhere=True),
    response=ImportReport,
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
def import_openapi_document(request: ApiRequest) -> ImportReport:
    """Publishes each of the document's operations as a skill. The reply is 200 even when some are refused."""
    try:
        asked = OpenApiImport.model_validate(_fields(request))
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    file = request.FILES.get("file")
    if bool(file) == bool(asked.url):
        raise Refusal("Send either a document, as the multipart field `file`, or its `url`.")
    content = file.read(DOCUMENT_BYTES + 1) if file else None
    source = OpenApiSource(**asked.model_dump(exclude={"dry_run", "team", "replace"}))
    return import_document(
        source,
        actor=request.auth,
        team=asked.team or None,
        content=content,
        dry_run=asked.dry_run,
        replace=asked.replace,
    )


def _fields(request: ApiRequest) -> Any:
    if request.GET:
        raise Refusal("This route takes no query.", hint="Send the fields in the body.")
    if request.content_type == "application/json":
        return read_json(request.body)
    form = request.POST
    fields: dict[str, Any] = {
        name: form.getlist(name) if name in ("tags", "operations") else form[name] for name in form
    }
    names = {"file": file.name} if (file := request.FILES.get("file")) else {}
    return fields | names | {"headers": read_headers(form.getlist("headers"))}
