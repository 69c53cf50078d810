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

    timeout: float | None = Field(None, gt=0, le=3600, description="Seconds that a call may take.")
    retries: int | None = Field(
        None, ge=0, le=10, description="How often a failed attempt is repeated, where that is safe."
    )
    max_concurrency: int | None = Field(None, ge=1, le=1024, description="How many calls may run at once.")
    effects: Effects | None = Field(None, description="Whether a call may be repeated.")
    group: Label | None = Field(None, description="Models browse by group, and keys can be scoped to one.")
    tags: list[Label] | None = Field(None, description="They replace the author's.")
    visibility: Literal["public", "private"] | None = Field(
        None, description="A private skill is seen only by agent keys that name it or its group."
    )
    user_parameter: Label | None = Field(
        None, description="The parameter that the caller's `user_id` fills, and a model cannot. Empty: none."
    )
    approval: ApprovalSetting = Field(None, description="It replaces the author's whole rule. With false, none holds.")


class SkillSettings(Overrides):
    """Only the fields that are given change."""

    model_config = ConfigDict(extra="forbid")

    owner: Label = Field("", description="The person or team who answers for the skill.")
    variables: dict[VariableName, VariableValue] = Field(
        {}, description="Environment variables. Viewers can read them."
    )
    fault_codes: list[Label] = Field(
        [], description="The skill's own error codes that count as faults, not as declines."
    )
    log_payloads: bool = Field(True, description="When off, calls are logged without arguments, results and output.")
    pinned: bool = Field(False, description="The skill is listed to a model whatever the user asked.")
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
