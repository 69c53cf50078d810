from datetime import datetime
from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.authorization import allowed
from skillapp.access.teams import team_of_skill
from skillapp.api.auth import ApiKey, ApiRequest, asker_of
from skillapp.api.paging import Page, Paging
from skillapp.api.schemas import CallerQuery, WithReason
from skillapp.calls.request import Caller
from skillapp.calls.routing import version_to_show
from skillapp.catalog import lifecycle
from skillapp.catalog.approval_rules import ApprovalRule
from skillapp.catalog.change_warnings import ChangeKind, warnings_before
from skillapp.catalog.dependents import stopping_warnings, version_warnings
from skillapp.catalog.descriptions import details, listed_skills, reads_instructions, summary
from skillapp.catalog.live_catalog import served_version
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.catalog.skill_settings import SkillSettings, configure_skill
from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.catalog.version_state import state_of
from skillapp.discovery.reads import count_read
from skillapp.errors import Conflict
from skillapp.kinds.registry import KindName
from skillapp.models.catalog import Skill, Version
from skillapp.runtime.current import current_runtime
from skillapp.spec.model import DeclaredError, Effects, Example
from skillapp.spec.versions import VersionState, sort_key

router = Router(tags=["Skills"])
OPERATOR = ApiKey(Right.OPERATE)
NO_REASON = WithReason()


class CanaryShare(BaseModel):
    version: str
    percent: float


class SkillSummary(BaseModel):
    name: str
    kind: KindName
    description: str
    enabled: bool
    version: str = Field(description="The version that is described: the one that this caller's ids lead to.")
    stable: str | None
    canary: CanaryShare | None
    parameters: dict[str, Any] = Field(description="JSON Schema, without what is filled from the caller's context.")
    effects: Effects
    may_wait: bool = Field(description="A call may be answered with 202, to wait for a person's approval.")
    group: str
    tags: list[str]
    visibility: str
    team: str = Field(description="The team that it belongs to. Empty for none.")


class SkillDetails(SkillSummary):
    author: str
    body: str
    returns: dict[str, Any] | None
    exceptions: list[DeclaredError]
    examples: list[Example]
    requires: list[str]
    timeout: float
    fallback: str
    from_context: dict[str, str]
    approval: ApprovalRule | None = Field(description="The rule in force. Only those who read its calls are told it.")
    digest: str
    content_digest: str


class SkillState(BaseModel):
    name: str
    enabled: bool
    retired: bool
    published: bool = Field(True, description="It is false for a skill that is known only from logs.")
    version: str | None = Field(description="The stable version.")
    team: str
    owner: str
    overrides: dict[str, Any]
    variables: dict[str, str]
    fault_codes: list[str]
    log_payloads: bool
    pinned: bool
    grants: list[str]
    warnings: list[str] = Field([], description="What the change does to the skill's callers and workflows.")
    revision: int = Field(description="Moves with every change to the skill.")


class Declined(BaseModel):
    by: str
    reason: str


class VersionSummary(BaseModel):
    version: str
    digest: str
    content_digest: str
    stable: bool
    rolled_back: bool
    files: list[str]
    published_by: str
    published_at: datetime
    commit: str = Field(description="The commit that it was first published from. Empty if that is not known.")
    state: VersionState
    declined: Declined | None


class Listing(CallerQuery, Paging):
    kind: KindName | None = None
    group: str | None = None
    team: str | None = None
    tag: str | None = None
    enabled: bool | None = None


class Activation(WithReason):
    version: str
    override_gates: bool = Field(default=False, description="Go ahead without the required gates. It needs a reason.")
    repeatable: bool = Field(False, description="A version that was rolled back needs a reason not given before.")


class Rollback(WithReason):
    version: str = Field(
        default="", description="The version to leave. If it was rolled back already, nothing changes."
    )


class Warnings(BaseModel):
    warnings: list[str]


class SettingsChange(SkillSettings, WithReason):
    seen: int | None = Field(None, description="The `revision` that you read. If it has moved, the reply is 409.")


ONE_BACK = Rollback()


@router.get("/skills", auth=ApiKey(Right.FIND), response=Page[SkillSummary])
def list_skills(request: ApiRequest, listing: Query[Listing]) -> dict[str, Any]:
    caller, after = asker_of(request, listing.caller()).caller, listing.after(str) or ""
    skills = (skill for skill in listed_skills(current_runtime().snapshot, request.auth) if skill.name > after)
    rows = (
        summary(skill, _version_for(skill, request.auth, caller), has_user_id=bool(caller.user_id)) for skill in skills
    )
    wanted = listing.model_dump(include={"kind", "group", "team", "enabled"}, exclude_none=True).items()
    matching = (row for row in rows if wanted <= row.items() and (listing.tag is None or listing.tag in row["tags"]))
    return listing.page(matching, key=lambda row: row["name"], show=dict)


@router.get("/skills/{name}", auth=ApiKey(Right.FIND), response=SkillDetails)
def read_skill(request: ApiRequest, name: str, given: Query[CallerQuery]) -> dict[str, Any]:
    caller = asker_of(request, given.caller()).caller
    skill = current_runtime().snapshot.find(name, request.auth)
    version = _version_for(skill, request.auth, caller)
    if request.auth.role is Role.AGENT:
        count_read(version, request.auth)
    withheld = {} if reads_instructions(skill, request.auth) else {"body": ""}
    rule = version.spec.approval if allowed(request.auth, Right.VIEW, skill) else None
    return details(skill, version, has_user_id=bool(caller.user_id)) | withheld | {"approval": rule and dict(rule)}


@router.get("/skills/{name}/settings", auth=ApiKey(Right.VIEW), response=SkillState)
def read_skill_settings(request: ApiRequest, name: str) -> dict[str, Any]:
    """What operators have set. It answers for a retired skill too, and for one that is known only from logs."""
    return _state(name)


@router.patch("/skills/{name}", auth=OPERATOR, response=SkillState)
def change_skill_settings(request: ApiRequest, name: str, body: SettingsChange) -> dict[str, Any]:
    """Only the fields that are given change. Null returns an overridden field to what the author wrote."""
    configure_skill(name, actor=request.auth, **body.model_dump(exclude_unset=True))
    return _state(name)


@router.get("/skills/{name}/versions", auth=ApiKey(Right.VIEW), response=Page[VersionSummary])
def list_versions(request: ApiRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Highest first."""
    versions = sorted(get_skill(name).versions.defer("spec_json"), key=lambda v: sort_key(v.number), reverse=True)
    numbers, after = [version.number for version in versions], paging.after(str)
    start = numbers.index(after) + 1 if after in numbers else 0
    return paging.page(versions[start:], key=lambda version: version.number, show=_version_summary)


@router.get("/skills/{name}/warnings", auth=OPERATOR, response=Warnings)
def read_warnings(request: ApiRequest, name: str, before: ChangeKind, version: str = "") -> Warnings:
    """What a change would do to the skill's callers and workflows. `version` is the one to serve, or to leave."""
    return Warnings(warnings=warnings_before(before, name, version, actor=request.auth))


@router.post("/skills/{name}/enable", auth=OPERATOR, response=SkillState)
def enable_skill(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    lifecycle.enable_skill(name, actor=request.auth, reason=body.reason)
    return _state(name)


@router.post("/skills/{name}/disable", auth=OPERATOR, response=SkillState)
def disable_skill(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    lifecycle.disable_skill(name, actor=request.auth, reason=body.reason)
    return _state(name) | {"warnings": stopping_warnings(name)}


@router.post("/skills/{name}/activate", auth=OPERATOR, response=SkillState)
def activate_version(request: ApiRequest, name: str, body: Activation) -> dict[str, Any]:
    warnings = version_warnings(name, body.version)
    lifecycle.activate_version(name, body.version, actor=request.auth, **body.model_dump(exclude={"version"}))
    return _state(name) | {"warnings": warnings}


@router.post("/skills/{name}/rollback", auth=OPERATOR, response=SkillState)
def roll_back_skill(request: ApiRequest, name: str, body: Rollback = ONE_BACK) -> dict[str, Any]:
    warnings = warnings_before("rollback", name, body.version, actor=request.auth)
    lifecycle.roll_back_skill(name, body.version, actor=request.auth, reason=body.reason)
    return _state(name) | {"warnings": warnings}


@router.post("/skills/{name}/retire", auth=OPERATOR, response=SkillState)
def retire_skill(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    lifecycle.retire_skill(name, actor=request.auth, reason=body.reason)
    return _state(name) | {"warnings": stopping_warnings(name)}


@router.post("/skills/{name}/restore", auth=OPERATOR, response=SkillState)
def restore_skill(request: ApiRequest, name: str, body: WithReason = NO_REASON) -> dict[str, Any]:
    lifecycle.restore_skill(name, actor=request.auth, reason=body.reason)
    return _state(name)


def _version_for(skill: ServedSkill, actor: Actor, caller: Caller) -> ServedVersion:
    if skill.stable is None:
        if not allowed(actor, Right.VIEW, skill):
            raise Conflict(f"{skill.name} has no version in service.", code="NOT_CALLABLE")
        return served_version(shown_version(get_skill(skill.name)), skill.overrides)
    return version_to_show(skill.stable, skill.canary, actor, caller)


def _state(name: str) -> dict[str, Any]:
    return _settings(name) | {"team": team_of_skill(name)}


def _settings(name: str) -> dict[str, Any]:
    if logged := find_logged_skill(name):
        overrides = {"group": logged.group} if logged.group else {}
        return vars(Skill()) | vars(logged) | {"published": False, "version": None, "overrides": overrides}
    skill = get_skill(name)
    return vars(skill) | {"version": skill.stable.number if skill.stable else None}


def _version_summary(version: Version) -> dict[str, Any]:
    stable = version.pk == version.skill.stable_id
    return vars(version) | {
        "version": version.number,
        "content_digest": version.content_digest,
        "stable": stable,
        "state": state_of(version),
        "declined": {"by": version.declined_by, "reason": version.decline_reason} if version.declined_by else None,
        "files": sorted(version.manifest),
    }
