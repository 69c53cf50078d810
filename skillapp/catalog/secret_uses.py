"""Which secrets exist, which are needed, and by what. Never their values."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal

from django.db.models import F, Q
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize
from skillapp.access.secrets import read_all_secrets
from skillapp.access.teams import team_for_new
from skillapp.models.access import Secret
from skillapp.models.catalog import Version
from skillapp.models.releases import Rollout
from skillapp.models.teams import SkillTeam


class SecretSummary(BaseModel):
    name: str
    team: str = Field("", description="It is empty for a shared secret.")
    state: Literal["set", "missing", "unreadable"] = Field(
        description="`missing`: a skill declares it and it is not set. `unreadable`: set under another secret key."
    )
    needed_by: list[str]
    updated_by: str = ""
    updated_at: datetime | None = None


def list_secrets(*, actor: Actor, teams: Collection[str] | None = None) -> list[SecretSummary]:
    """Lists the secrets of the `teams` that the actor administers, and the shared ones that their skills need."""
    authorize(actor, Right.ADMINISTER, ANYWHERE)

    def shown(team: str) -> bool:
        return (teams is None or team in teams) and allowed(actor, Right.ADMINISTER, OfTeam(team))

    stored = {(secret.name, secret.team): secret for secret in Secret.objects.all()}
    needs: dict[tuple[str, str], set[str]] = {(name, team): set() for name, team in stored if shown(team)}
    for name, team, skill in _needs():
        if shown(team):
            is_shared = (name, team) not in stored and (name, "") in stored
            needs.setdefault((name, "" if is_shared else team), set()).add(skill)
    available, summaries = read_all_secrets(), []
    for (name, team), skills in sorted(needs.items()):
        summary = SecretSummary(name=name, team=team, state="missing", needed_by=sorted(skills))
        if secret := stored.get((name, team)):
            summary.state = "set" if name in available.get(team, available[""]).values else "unreadable"
            summary.updated_by, summary.updated_at = secret.updated_by, secret.updated_at
        summaries.append(summary)
    return summaries


def secrets_of_team(team: str | None, *, actor: Actor) -> list[SecretSummary]:
    """The same for a team that the caller names, which is refused if it is unknown or not the actor's."""
    if team:
        team_for_new(actor, Right.ADMINISTER, team)
    return list_secrets(actor=actor, teams=[team] if team else None)


def versions_that_may_serve() -> Q:
    """The stable version, and those that have yet to be: a canary, or one that waits."""
    newer = Q(was_stable=False) & (Q(skill__stable=None) | Q(pk__gt=F("skill__stable")))
    canaries = list(Rollout.objects.filter(state=Rollout.State.RUNNING).values_list("canary", flat=True))
    return Q(skill__stable=F("pk")) | newer | Q(pk__in=canaries)


def skills_by_secret(team: str = "") -> dict[str, set[str]]:
    """For each name, the skills that would get this team's secret of that name, or with no team the shared one."""
    overridden = set(Secret.objects.exclude(team="").values_list("name", "team"))
    needs = defaultdict(set)
    for name, owner, skill in _needs():
        if owner == team or (not team and (name, owner) not in overridden):
            needs[name].add(skill)
    return needs


def _needs() -> Iterator[tuple[str, str, str]]:
    """Yields a secret's name, a team, and that team's skill which declares it."""
    teams = dict(SkillTeam.objects.values_list("skill", "team"))
    versions = Version.objects.filter(versions_that_may_serve(), skill__retired=False)
    for skill, spec in versions.values_list("skill__name", "spec_json").iterator(500):
        yield from ((name, teams.get(skill, ""), skill) for name in spec["secrets"])
