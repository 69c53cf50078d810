"""A workflow's grants let any caller run its steps, so a team's workflow is granted no other team's private skill."""

import json
from collections.abc import Iterable

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import team_of_skill
from skillapp.config.message import Message, comma_list
from skillapp.errors import Forbidden
from skillapp.models.catalog import Skill
from skillapp.models.teams import SkillTeam


def require_grantable(workflow: Skill, grants: Iterable[str], actor: Actor) -> None:
    """Someone who operates a private skill may grant it to another team's workflow."""
    added = others_private(set(grants).difference(workflow.grants), team_of_skill(workflow.name))
    if names := [name for name in added if not allowed(actor, Right.OPERATE, OfTeam(team_of_skill(name)))]:
        raise Forbidden(
            Message("A workflow cannot be granted another team's private skills: {names}.", names=comma_list(names)),
            hint=Message("Ask the team that has them, or an operator of the whole console."),
        ).at("grants")


def for_agents_alone(workflow: Skill, grants: Iterable[str], actor: Actor) -> list[str]:
    """Returns the grants that nobody who may call them has saved. A team cannot give its members more than it has."""
    agreed = set(workflow.grants).difference(workflow.agent_grants)
    return [name for name in grants if name not in agreed and not allowed(actor, Right.CALL, name)]


def others_private(names: Iterable[str], team: str) -> list[str]:
    """A workflow of no team is run by those who have a role over the whole console, so no skill is another's to it."""
    private = Skill.objects.filter(name__in=list(names), private=True).values_list("name", flat=True)
    return sorted(name for name in private if team and team_of_skill(name) != team)


def granted_elsewhere(name: str) -> list[str]:
    """Names the workflows of other teams that are granted this skill."""
    others = SkillTeam.objects.exclude(team=team_of_skill(name)).values("skill")
    workflows = Skill.objects.filter(name__in=others, grants__contains=json.dumps(name))
    return sorted(workflow for workflow, grants in workflows.values_list("name", "grants") if name in grants)
