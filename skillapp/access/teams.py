"""Teams, their members, and what belongs to them."""

import re
from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.db.models import Model, Q, QuerySet

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import OfTeam, allowed, authorize, teams_with
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.access import ApiKey, Secret, User
from skillapp.models.agent import Evaluation
from skillapp.models.alerts import AlertRule, Channel, Silence
from skillapp.models.fields import storable
from skillapp.models.imports import Import
from skillapp.models.sign_in import GroupMapping
from skillapp.models.sources import Source
from skillapp.models.spans import SpanCount
from skillapp.models.stored_calls import StoredCall
from skillapp.models.teams import Membership, SkillTeam, Team

_NAME = re.compile(r"[^\W_][\w-]{0,39}")
DELETED_WITH_TEAM: tuple[type[Model], ...] = (Membership, GroupMapping, Silence, AlertRule, SpanCount)
LEFT_TO_CONSOLE: tuple[type[Model], ...] = (ApiKey, Import, Evaluation)
"""A deleted team's history, which a later team of that name must not inherit. Its keys are all revoked by then."""


def create_team(name: str, *, actor: Actor, reason: str = "") -> None:
    authorize(actor, Right.ADMINISTER)
    if not _NAME.fullmatch(name):
        hint = Message("Use up to 40 letters, digits, hyphens and underscores, beginning with a letter or a digit.")
        raise Refusal(Message("{name!r} cannot name a team.", name=name[:60]), hint=hint).at("name")
    with audited_change(actor, "team.create", name, reason) as change:
        if taken := next((other for other in team_names() if other.casefold() == name.casefold()), ""):
            raise Conflict(Message("A team named {name!r} exists already.", name=taken)).at("name")
        Team.objects.create(name=name)
        change.team, change.after = name, {"team": name}


def delete_team(name: str, *, actor: Actor, reason: str = "") -> None:
    """Its members' and groups' roles, alert rules and silences go with it. A team that has anything else stays."""
    authorize(actor, Right.ADMINISTER)
    with audited_change(actor, "team.delete", name, reason) as change:
        require_team(name)
        require_empty(name)
        change.team, change.before = name, {"team": name, "members": members_of(name)}
        for table in DELETED_WITH_TEAM:
            table._default_manager.filter(team=name).delete()
        for table in LEFT_TO_CONSOLE:
            table._default_manager.filter(team=name).update(team="")
        Team.objects.filter(name=name).delete()


def require_empty(team: str) -> None:
    """Raises `Conflict`, with the names of what keeps the team from being deleted."""
    skills, keys = _names(SkillTeam.objects.all(), team, "skill"), _names(ApiKey.objects.filter(revoked_at=None), team)
    secrets, sources, channels = (_names(table.objects.all(), team) for table in (Secret, Source, Channel))
    deciding = StoredCall.objects.filter(state=StoredCall.State.PENDING, approvers=team).count()
    left = [
        Message("Decide the calls that wait for its approval: {count:,}.", count=deciding) if deciding else "",
        skills and Message("Hand over its skills: {names}.", names=skills),
        keys and Message("Revoke its keys: {names}.", names=keys),
        secrets and Message("Delete its secrets: {names}.", names=secrets),
        sources and Message("Hand over or forget its sources: {names}.", names=sources),
        channels and Message("Delete its channels: {names}.", names=channels),
    ]
    if any(left):
        raise Conflict(Message("The team {name} is not empty.", name=team), hint=joined(*filter(None, left)))


def _names(rows: QuerySet[Any], team: str, column: str = "name") -> str:
    names = sorted(rows.filter(team=team).values_list(column, flat=True))
    return comma_list(names[:10] + ["…"] * (len(names) > 10))


def set_member(team: str, user: User, role: Role | None, *, actor: Actor, reason: str = "") -> None:
    """Gives a person a role in the team. With no role, the person leaves it."""
    authorize(actor, Right.ADMINISTER, OfTeam(team))
    if role is Role.AGENT:
        hint = Message("Choose viewer, author, operator or admin.")
        raise Refusal(Message("The agent role is for API keys."), hint=hint).at("role")
    with audited_change(actor, "team.member", team, reason) as change:
        require_team(team)
        change.team = team
        change.before, change.after = {user.username: members_of(team).get(user.username)}, {user.username: role}
        if change.before != change.after:
            require_own_roles(user)
        user.memberships.filter(team=team).delete()
        if role:
            user.memberships.create(team=team, role=role)


def from_provider(user: User) -> bool:
    return hasattr(user, "identity")


def require_own_roles(user: User) -> None:
    if from_provider(user):
        raise Conflict(
            Message(
                "{name} signs in through the identity provider, and has the roles of their groups.", name=user.username
            ),
            hint=Message("Change their groups there, or ask an admin of the console to change the group map."),
        )


def team_names() -> list[str]:
    return sorted(Team.objects.values_list("name", flat=True))


def require_team(name: str) -> None:
    if not Team.objects.filter(name=storable(name)).exists():
        known = comma_list(team_names())
        hint = Message("The teams are: {known}.", known=known) if known else Message("Create it first.")
        raise NotFound(Message("There is no team named {name!r}.", name=name[:60]), hint=hint).at("team")


def members_of(team: str) -> dict[str, str]:
    return dict(Membership.objects.filter(team=team).order_by("user__username").values_list("user__username", "role"))


def team_of_skill(name: str) -> str:
    return SkillTeam.objects.filter(skill=name).values_list("team", flat=True).first() or ""


def skills_of_teams(teams: Collection[str]) -> dict[str, str]:
    """Returns each of these teams' skills with its team, as `Actor.skill_teams` holds them."""
    return dict(SkillTeam.objects.filter(team__in=teams).values_list("skill", "team")) if teams else {}


def possible_teams(actor: Actor, right: Right) -> list[str]:
    """Returns the teams over whose things the actor has the right, with "" first for the things of no team."""
    return [team for team in ("", *team_names()) if allowed(actor, right, OfTeam(team))]


def team_for_new(actor: Actor, right: Right, wanted: str | None = None) -> str:
    """Returns the team that a thing which the actor makes belongs to, once the actor is found to have the right there.

    Unless one is `wanted`, that is a key's own team, no team for an actor who has the right over the whole console, and
    otherwise the person's only team.
    """
    if wanted is None:
        choices = [actor.team] if actor.team or allowed(actor, right) else teams_with(actor, right)
        if len(choices) > 1:
            hint = Message("Name one of them: {teams}.", teams=comma_list(choices))
            raise Refusal(Message("{name} is in several teams.", name=actor.name), hint=hint).at("team")
        wanted = choices[0] if choices else ""
    authorize(actor, right, OfTeam(wanted))
    if wanted:
        require_team(wanted)
    return wanted


def assign_skill(name: str, team: str, *, actor: Actor) -> None:
    """Records whose a skill is. Call it inside an audited change, after `authorize`."""
    SkillTeam.objects.filter(skill=name).delete()
    if team:
        SkillTeam.objects.create(skill=name, team=team)
    if team in actor.teams:  # the rest of this request may act on the skill
        transaction.on_commit(lambda: actor.skill_teams.update({name: team}))


def skills_allowed(actor: Actor, right: Right, column: str = "skill") -> Q:
    """The condition on a column of skills' names that keeps the rows over which the actor has the right."""
    return Q() if allowed(actor, right) else in_teams(teams_with(actor, right), column)


def in_teams(teams: Collection[str], column: str = "skill") -> Q:
    return Q(**{f"{column}__in": SkillTeam.objects.filter(team__in=teams).values("skill")})


def teams_allowed(actor: Actor, right: Right) -> Q:
    """The same condition for a table that has a column `team`."""
    return Q() if allowed(actor, right) else Q(team__in=teams_with(actor, right))
