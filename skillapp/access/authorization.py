"""Every decision on access is made here, from values in memory."""

from enum import Enum
from typing import NamedTuple, Protocol

from skillapp.access.actor import Actor, Right, Role
from skillapp.config.message import Message, comma_list
from skillapp.errors import Forbidden

_ACROSS_TEAMS = frozenset({Right.FIND, Right.MONITOR})
"""A role in one team has these over every skill."""
_VIEWER = _ACROSS_TEAMS | {Right.VIEW}
_AUTHOR = _VIEWER | {Right.CALL, Right.PUBLISH}
_OPERATOR = _AUTHOR | {Right.OPERATE}
RIGHTS = {
    Role.AGENT: frozenset({Right.FIND, Right.CALL}),
    Role.VIEWER: _VIEWER,
    Role.AUTHOR: _AUTHOR,
    Role.OPERATOR: _OPERATOR,
    Role.ADMIN: _OPERATOR | {Right.ADMINISTER},
}


class KnownSkill(Protocol):
    """A skill that has been looked up, so that an agent key's scope can be applied to it."""

    @property
    def name(self) -> str: ...
    @property
    def group(self) -> str: ...
    @property
    def private(self) -> bool: ...


class SkillFacts(NamedTuple):
    name: str
    group: str = ""
    private: bool = False


class OfTeam(NamedTuple):
    """Stands for a team's secret, key, source or channel, or for the team. With no name, the thing is shared."""

    team: str


class _Anywhere(Enum):
    ANYWHERE = "anywhere"


ANYWHERE = _Anywhere.ANYWHERE
"""Asks whether the actor has a right over anything. Whoever asks so must then narrow what it shows or changes."""

Subject = KnownSkill | str | OfTeam | _Anywhere


def authorize(actor: Actor, right: Right, subject: Subject = "") -> None:
    """Raises `Forbidden` unless the actor has the right over the subject, or over the whole console if none is given.

    A caller passes a skill's name before it knows whether the skill exists, so that 403 comes before 404. A key's scope
    is applied only to a skill that has been looked up: `Snapshot.find` does that, and keeps a private skill secret.
    """
    if allowed(actor, right, subject):
        return
    if teams := teams_with(actor, right):
        raise Forbidden(
            Message("{name} may do this only for what belongs to {teams}.", name=actor.name, teams=comma_list(teams)),
            hint=Message("Ask the team that it belongs to, or an admin."),
        )
    if _grants(actor.role, right):
        raise Forbidden(
            Message("{name} may not do this here.", name=actor.name), hint=Message("Ask an admin for access.")
        )
    hint = Message("It needs one of these roles: {roles}.", roles=comma_list(r for r in Role if right in RIGHTS[r]))
    if actor.role is None:
        raise Forbidden(Message("{name} has no role that may do this.", name=actor.name), hint=hint)
    raise Forbidden(Message("The {role} role may not do this.", role=actor.role), hint=hint)


def allowed(actor: Actor, right: Right, subject: Subject = "") -> bool:
    """Answers the question of `authorize` with yes or no, for templates and listings."""
    if isinstance(subject, str):
        return decide(actor, right, subject, None)
    if isinstance(subject, OfTeam):
        return decide(actor, right, "", None) or _grants(actor.teams.get(subject.team), right)
    if isinstance(subject, _Anywhere):
        return decide(actor, right, "", None) or bool(teams_with(actor, right))
    return decide(actor, right, subject.name, subject)


def teams_with(actor: Actor, right: Right) -> list[str]:
    """Returns the teams in which the actor's role has the right."""
    return sorted(team for team, role in actor.teams.items() if right in RIGHTS[role])


def decide(actor: Actor, right: Right, name: str, skill: KnownSkill | None) -> bool:
    """Holds the rules. `name` is empty when no one skill is concerned. Every call runs this, so it makes no query."""
    if not _grants(actor.role, right):
        if right in _ACROSS_TEAMS:
            return bool(actor.teams)
        if right is Right.CALL and name in actor.granted:  # a workflow lends its grants to whoever runs it
            return True
        return _grants(actor.teams.get(actor.skill_teams.get(name, "")), right)
    if skill is None or actor.role is not Role.AGENT:
        return True
    if skill.private and actor.beyond_team is not None and name not in actor.skill_teams:
        return name in actor.beyond_team.skills or skill.group in actor.beyond_team.groups
    if name in actor.skills or name in actor.granted or skill.group in actor.groups:
        return True
    return not skill.private and (actor.every_public or not (actor.skills or actor.groups))


def _grants(role: Role | None, right: Right) -> bool:
    return role is not None and right in RIGHTS[role]
