"""The shape of the `workflow` section, as its author writes it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from skillapp.config.message import Message, comma_list
from skillapp.config.validation_errors import error_message
from skillapp.spec.diagnostics import Diagnostics, did_you_mean
from skillapp.spec.model import Frozen, SkillSpec

_FIXES = {
    "id": Message("Use up to 64 of A-Z, a-z, 0-9, _ and -, beginning with a letter or _."),
    "steps": Message("List the steps, each as {{id, skill, with}}."),
}


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


class StepDefinition(Frozen):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    skill: str = Field(min_length=1, max_length=255)
    version: Annotated[str, BeforeValidator(_as_text)] = Field("", max_length=100)
    description: Annotated[str, BeforeValidator(_as_text)] = ""
    arguments: Any = Field({}, alias="with")
    condition: Any = Field(None, alias="if")
    needs: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    for_each: Any = None
    max_items: int | None = Field(None, ge=1)
    concurrency: int = Field(8, ge=1, le=64)
    optional: bool = False
    default: Any = None


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class Definition(Frozen):
    model_config = ConfigDict(extra="forbid")

    steps: list[Annotated[StepDefinition, BeforeValidator(_without_nulls)]] = Field(min_length=1)
    output: Any = None


def read_definition(section: Any, diagnostics: Diagnostics) -> Definition | None:
    try:
        return Definition.model_validate(section)
    except ValidationError as error:
        for found in error.errors():
            _report(found, diagnostics)
        return None


def steps_of(spec: SkillSpec) -> list[StepDefinition]:
    """Returns no steps for a skill that is no workflow, or is too malformed to tell."""
    definition = read_definition(spec.workflow, Diagnostics("")) if spec.workflow else None
    return definition.steps if definition else []


def _report(error: Any, diagnostics: Diagnostics) -> None:
    place = error["loc"]
    path, name = ".".join(map(str, ("workflow", *place))), str(place[-1]) if place else "workflow"
    in_step = len(place) > 1
    owner = Message("Step {number}", number=place[1] + 1) if in_step else Message("The workflow")
    shape = StepDefinition if in_step else Definition
    known = [field.alias or key for key, field in shape.model_fields.items()]
    if error["type"] == "extra_forbidden":
        fix = did_you_mean(name, known, 0.6) or Message("It may have {known}.", known=comma_list(known))
        diagnostics.error(path, Message("{owner} has `{name}`, which is not a field.", owner=owner, name=name), fix)
    elif error["type"] in ("missing", "too_short", "string_too_short"):
        diagnostics.error(path, Message("{owner} has no `{name}`.", owner=owner, name=name), _FIXES.get(name, ""))
    elif error["type"] == "model_type":
        diagnostics.error(path, Message("{owner} must be a map.", owner=owner), _FIXES["steps"])
    else:
        reason = Message("{owner} has a `{name}` that cannot be used.", owner=owner, name=name)
        diagnostics.error(path, reason, _FIXES.get(name, Message("{reason}.", reason=error_message(error))))
