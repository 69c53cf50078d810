"""Gives a skill to another team. Its versions, calls and audit entries go with it, since they go by its name."""

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.access.teams import assign_skill, require_team, team_of_skill
from skillapp.catalog.changes import save_skill
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.lookup import get_skill


def hand_over_skill(name: str, team: str, *, actor: Actor, reason: str = "") -> None:
    """With no team, the skill is left to those who have a role over the whole console."""
    authorize(actor, Right.ADMINISTER, name)
    with audited_change(actor, "skill.hand_over", name, reason) as change:
        skill = None if find_logged_skill(name) else get_skill(name)
        if team:
            require_team(team)
        change.before, change.after = {"team": team_of_skill(name)}, {"team": team}
        if change.before != change.after:
            assign_skill(name, team, actor=actor)
            if skill:
                save_skill(skill, change)
