"""Each team with its members and its things, as far as the reader may see them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize
from skillapp.access.teams import require_team
from skillapp.models.teams import Membership, SkillTeam, Team


class TeamSummary(BaseModel):
    name: str
    created_at: datetime
    skills: list[str]
    members: dict[str, Role] | None = Field(description="Each member's role. It is null for a reader of another team.")


def list_teams(*, actor: Actor) -> list[TeamSummary]:
    authorize(actor, Right.VIEW, ANYWHERE)
    return _summaries(Team.objects.all(), actor)


def read_team(name: str, *, actor: Actor) -> TeamSummary:
    authorize(actor, Right.VIEW, ANYWHERE)
    require_team(name)
    return _summaries(Team.objects.filter(name=name), actor)[0]


def _summaries(teams: Iterable[Team], actor: Actor) -> list[TeamSummary]:
    by_name = {team.name: team for team in teams}
    skills: defaultdict[str, list[str]] = defaultdict(list)
    for team, skill in sorted(SkillTeam.objects.filter(team__in=by_name).values_list("team", "skill")):
        skills[team].append(skill)
    members: defaultdict[str, dict[str, Role]] = defaultdict(dict)
    rows = Membership.objects.filter(team__in=by_name).values_list("team", "user__username", "role")
    for team, user, role in sorted(rows):
        members[team][user] = Role(role)
    return [
        TeamSummary(
            name=name,
            created_at=by_name[name].created_at,
            skills=skills[name],
            members=members[name] if allowed(actor, Right.VIEW, OfTeam(name)) else None,
        )
        for name in sorted(by_name)
    ]
