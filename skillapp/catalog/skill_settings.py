"""What an operator sets on a skill beside its files. It survives every sync."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.secrets import VARIABLE_NAME
from skillapp.catalog.approval_rules import ApprovalSetting, require_usable
from skillapp.catalog.changes import changing_skill
from skillapp.catalog.grants import for_agents_alone, require_grantable
from skillapp.catalog.logged_skills import configure_logged_skill
from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable
from skillapp.spec.model import Effects

Label = Annotated[str, StringConstraints(max_length=150, strip_whitespace=True), AfterValidator(storable)]
VariableName = Annotated[str, StringConstraints(pattern=f"^{VARIABLE_NAME.pattern}$")]
VariableValue = Annotated[str, StringConstraints(max_length=10_000), AfterValidator(storable)]


class Overrides(BaseModel):
    """Fields of the spec. Null returns one to what the author wrote."""

    timeout: float | None = Field(None, gt=0, le=3600)
    retries: int | None = Field(None, ge=0, le=10)
    max_concurrency: int | None = Field(None, ge=1, le=1024)
    effects: Effects | None = None
    group: Label | None = None
    tags: list[Label] | None = None
    visibility: Literal["public", "private"] | None = None
    user_parameter: Label | None = Field(
        None, description="The parameter that the caller's `user_id` fills, and a model cannot. Empty: none."
    )
    approval: ApprovalSetting = Field(None, description="It replaces the author's whole rule. With false, none holds.")


class SkillSettings(Overrides):
    """Only the fields that are given change."""

    model_config = ConfigDict(extra="forbid")

    owner: Label = ""
    variables: dict[VariableName, VariableValue] = {}
    fault_codes: list[Label] = []
    log_payloads: bool = True
    pinned: bool = False
    grants: list[Label] = Field([], description="For a workflow: skills that its steps may call for any key.")


def add_tag(name: str, tag: str, *, actor: Actor, reason: str = "") -> None:
    with changing_skill(name, "skill.configure", actor=actor, reason=reason) as change:
        if tag not in change.skill.tags:
            change.skill.overrides |= _checked({"tags": [*change.skill.tags, tag]})


def configure_skill(name: str, *, actor: Actor, reason: str = "", seen: int | None = None, **settings: Any) -> None:
    authorize(actor, Right.OPERATE, name)
    values = _checked(settings)
    if configure_logged_skill(name, values, actor=actor, reason=reason, seen=seen):
        return
    with changing_skill(name, "skill.configure", actor=actor, reason=reason, seen=seen) as change:
        if parameter := values.get("user_parameter"):
            _require_parameter(change.skill, parameter)
        if values.get("approval"):
            require_usable(change.skill, values["approval"])
        require_grantable(change.skill, values.get("grants", ()), actor)
        if "grants" in values:
            change.skill.agent_grants = for_agents_alone(change.skill, values["grants"], actor)
        for setting, value in values.items():
            if setting not in Overrides.model_fields:
                setattr(change.skill, setting, value)
            elif value is None:
                change.skill.overrides.pop(setting, None)
            else:
                change.skill.overrides[setting] = value


def _require_parameter(skill: Skill, name: str) -> None:
    """Any version will do, so that a binding can be set before the version that needs it serves."""
    if not any(name in version.spec.parameters.get("properties", ()) for version in skill.versions.iterator()):
        message = Message('{skill} has no parameter named "{name}".', skill=skill.name, name=name)
        raise Refusal(
            message,
            hint=Message("Name one at the top level."),
            fields=[{"field": "user_parameter", "message": message}],
        )


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    try:
        return SkillSettings.model_validate(settings).model_dump(mode="json", exclude_unset=True)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
