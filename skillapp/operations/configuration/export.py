"""Gives a console's configuration as a file holds it."""

from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import team_for_new, team_names
from skillapp.monitoring.alerts.channels import right_to_manage
from skillapp.operations.configuration.channels import export_channels
from skillapp.operations.configuration.policy import export_policy
from skillapp.operations.configuration.rules import export_rules
from skillapp.operations.configuration.secrets import secrets_by_team
from skillapp.operations.configuration.skills import export_skills
from skillapp.operations.configuration.sources import export_sources
from skillapp.operations.configuration.teams import export_group_map, members_by_team


def export_configuration(*, actor: Actor, team: str | None = None, versions: bool = False) -> dict[str, Any]:
    """It has the sections that the actor may apply, of one team if that is named or is the key's."""
    team = team_for_new(actor, Right.OPERATE, team or None)
    sections: dict[str, Any] = {"team": team} if team else {}
    if allowed(actor, Right.ADMINISTER, OfTeam(team)):
        sections |= _access(team)
    sections |= {"sources": export_sources(team), "skills": export_skills(team, versions=versions)}
    if allowed(actor, right_to_manage(team), OfTeam(team)):
        sections["channels"] = export_channels(team)
    return sections | {"alert_rules": export_rules(team)}


def _access(team: str) -> dict[str, Any]:
    members, secrets = members_by_team(), secrets_by_team()
    teams = {
        name: {key: value for key, value in (("members", members[name]), ("secrets", secrets[name])) if value}
        for name in ([team] if team else team_names())
    }
    if team:
        return {"teams": teams}
    return {"policy": export_policy(), "teams": teams, "group_map": export_group_map(), "secrets": secrets[""]}
