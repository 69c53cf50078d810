"""Reports how one skill is running now: its limits, its load, and what it needs."""

from typing import Any

from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.secrets import missing_secrets, stored_secrets
from skillapp.access.teams import team_of_skill
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.catalog.secret_uses import versions_that_may_serve
from skillapp.catalog.snapshot import with_overrides
from skillapp.config.message import Text
from skillapp.kinds.http.load_balancer import Share
from skillapp.models.catalog import Skill
from skillapp.runtime.activity import read_activity, workers_used_by
from skillapp.runtime.runtime import Runtime
from skillapp.spec.model import SkillSpec

LIMITS = (
    *("timeout", "attempt_timeout", "retries", "retry_delay", "effects"),
    *("max_concurrency", "memory_mb", "network", "fallback"),
)


class Load(BaseModel):
    running: int
    waiting: int
    waiting_limit: int
    max_concurrency: int
    workers: int | None = Field(description="Null unless it is a Python skill.")
    clustered: bool = Field(description="The counts above are of all nodes. Otherwise they are this process's.")
    instances: list[Share]


class SecretNeeds(BaseModel):
    version: str
    stable: bool
    secrets: list[str]
    folders: list[str] = Field([], description="The folders of the machine that it may read or change.")
    missing: list[str]
    unreadable: list[str] = Field([], description="Those of `missing` that are stored under another secret key.")
    approved_by: str = Field(description="Empty until an operator approves the version.")
    needs_second_person: Text = Field("", description="Why the caller may not approve it, and who can.")


class SkillRuntime(Load):
    limits: dict[str, Any] = Field(description="In force, with the overrides.")
    overridden: list[str]
    secret_needs: list[SecretNeeds] = Field(description="The secrets that serving and waiting versions need.")


def skill_runtime(runtime: Runtime, name: str, *, actor: Actor) -> SkillRuntime:
    authorize(actor, Right.VIEW, name)
    skill = get_skill(name)
    spec = with_overrides(shown_version(skill).spec, skill.overrides)
    return SkillRuntime(
        **dict(_load(runtime, spec)),
        limits=spec.model_dump(mode="json", include=set(LIMITS)),
        overridden=[name for name in LIMITS if name in skill.overrides],
        secret_needs=_secret_needs(skill, SecondPersonRule(actor)),
    )


def _load(runtime: Runtime, spec: SkillSpec) -> Load:
    running, waiting, _ = read_activity(runtime)
    return Load(
        running=running[spec.name],
        waiting=waiting[spec.name],
        waiting_limit=runtime.limits.waiting_calls,
        max_concurrency=spec.max_concurrency,
        workers=workers_used_by(runtime, spec.name) if spec.runs_in_workers else None,
        clustered=runtime.cluster is not None,
        instances=runtime.runners.shares(spec.name),
    )


def _secret_needs(skill: Skill, rule: SecondPersonRule) -> list[SecretNeeds]:
    team = team_of_skill(skill.name)
    return [
        SecretNeeds(
            version=version.number,
            stable=version.pk == skill.stable_id,
            secrets=list(version.spec.secrets),
            folders=list(version.spec.folders),
            missing=(missing := missing_secrets(version.spec.secrets, team)),
            unreadable=sorted(stored_secrets(team).intersection(missing)) if missing else [],
            approved_by=version.approved_by,
            needs_second_person="" if version.approved_by else rule.why_barred(version),
        )
        for version in skill.versions.filter(versions_that_may_serve()).order_by("-pk")
        if version.spec.needs_approval
    ]
