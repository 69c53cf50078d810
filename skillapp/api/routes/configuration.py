from typing import Any, Literal

from django.http import HttpResponse
from ninja import Router
from pydantic import ConfigDict, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.schemas import WithReason
from skillapp.operations.configuration.apply import apply_configuration, plan_configuration
from skillapp.operations.configuration.export import export_configuration
from skillapp.operations.configuration.model import configuration_schema
from skillapp.operations.configuration.report import ApplyOptions, ConfigurationPlan
from skillapp.operations.configuration.writing import as_yaml

router = Router(tags=["Configuration"])
OPERATOR = ApiKey(Right.OPERATE, anywhere=True)


class ConfigurationFile(WithReason, ApplyOptions):
    model_config = ConfigDict(extra="forbid")

    content: str = Field(description="The file's text, as YAML or JSON.")
    file: str = Field("skill-console.yaml", min_length=1, description="Its name, for errors and the audit log.")

    @property
    def arguments(self) -> tuple[bytes, str, ApplyOptions]:
        options = ApplyOptions.model_validate(self.model_dump(include=set(ApplyOptions.model_fields)))
        return self.content.encode(errors="surrogatepass"), self.file, options


@router.get("/config", auth=OPERATOR, response=dict[str, Any])
def export_config(
    request: ApiRequest, team: str = "", versions: bool = False, format: Literal["json", "yaml"] = "json"
) -> dict[str, Any] | HttpResponse:
    """The sections that the key may apply. `versions` adds the version that each skill has in service."""
    exported = export_configuration(actor=request.auth, team=team, versions=versions)
    if format == "yaml":
        return HttpResponse(as_yaml(exported), content_type="application/yaml; charset=utf-8")
    return exported


@router.get("/config/schema", auth=ApiKey(Right.FIND), response=dict[str, Any])
def read_config_schema(request: ApiRequest) -> dict[str, Any]:
    """The JSON Schema of a configuration file."""
    return configuration_schema()


@router.post("/config/plan", auth=ApiKey(Right.VIEW, anywhere=True), response=ConfigurationPlan)
def plan_config(request: ApiRequest, body: ConfigurationFile) -> ConfigurationPlan:
    """Says what applying the file would change. It changes nothing. A viewer or an author gets what it may view."""
    return plan_configuration(*body.arguments, actor=request.auth)


@router.post("/config/apply", auth=OPERATOR, response=ConfigurationPlan)
def apply_config(request: ApiRequest, body: ConfigurationFile) -> ConfigurationPlan:
    """Makes all of the changes, or none. A refusal's `fields` give each error's line."""
    return apply_configuration(*body.arguments, actor=request.auth)
