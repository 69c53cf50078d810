"""What a team's admin may put into a key: no other team's private skill, and no owner from outside the team."""

from collections.abc import Collection

from skillapp.access.actor import Actor, Right, Scope
from skillapp.access.authorization import allowed
from skillapp.access.teams import in_teams, members_of
from skillapp.config.message import Message, comma_list
from skillapp.errors import Forbidden
from skillapp.models.access import ApiKey
from skillapp.models.catalog import Skill

SCOPE = ("skills", "groups", "granted")


def scope_beyond_team(key: ApiKey) -> Scope:
    """The part of a team's key's scope that a console admin gave, and that may hold other teams' private skills."""
    given = {term: frozenset(getattr(key, term) if term in key.set_by_console else ()) for term in SCOPE}
    return Scope(given["skills"] | given["granted"], given["groups"])


def settle_grants(key: ApiKey, given: Collection[str], earlier: ApiKey, *, actor: Actor) -> None:
    """Checks a key that the actor makes, changes or rotates, and records whose word its scope rests on.

    `given` names the terms that the actor set. `earlier` is the key as it was, or an empty one.
    """
    if not key.team:
        return
    if allowed(actor, Right.ADMINISTER):
        key.set_by_console = [term for term in SCOPE if getattr(key, term) and term in (*given, *key.set_by_console)]
        return
    for term in SCOPE:
        added = frozenset(getattr(key, term)) - set(getattr(earlier, term))
        if names := others_private_skills(key.team, Scope(groups=added) if term == "groups" else Scope(added)):
            raise Forbidden(
                Message(
                    "{team} cannot grant private skills that are not its own: {names}.",
                    team=key.team,
                    names=comma_list(names),
                ),
                hint=Message("Name only the skills that the key needs, or ask an admin of the whole console."),
            ).at(term)
    if refusal := why_not_grantable(key):
        raise refusal
    key.set_by_console = []  # whoever holds the key now must not gain from a skill that becomes private later


def why_not_grantable(key: ApiKey) -> Forbidden | None:
    """Says what a team's key has that the team's admin could not give it."""
    if names := others_private_skills(key.team, scope_beyond_team(key)):
        return Forbidden(
            Message(
                "The key {name} reaches private skills that are not its team's: {names}.",
                name=key.name,
                names=comma_list(names),
            ),
            hint=Message("While it has them, only an admin of the whole console can change or rotate it."),
        )
    if key.owner and key.owner not in members_of(key.team):
        return Forbidden(
            Message("The key's owner, {owner}, is not in the team {team}.", owner=key.owner, team=key.team),
            hint=Message("Name a member as its owner, or ask an admin of the whole console."),
        ).at("owner")
    return None


def withheld_skills(key: ApiKey) -> list[str]:
    """Names the private skills that a team's key has in its scope and does not reach, since they are not the team's."""
    if not key.team:
        return []
    named = others_private_skills(key.team, Scope(frozenset([*key.skills, *key.granted]), frozenset(key.groups)))
    return sorted(set(named).difference(others_private_skills(key.team, scope_beyond_team(key))))


def withheld_warnings(key: ApiKey) -> list[str]:
    if not (names := withheld_skills(key)):
        return []
    return [
        Message(
            "The key does not reach these private skills in its scope, since they do not belong to {team}: {names}.",
            team=key.team,
            names=comma_list(names),
        )
    ]


def others_private_skills(team: str, scope: Scope) -> list[str]:
    """Names the private skills in the scope that are not the team's."""
    if not (scope.skills or scope.groups):
        return []
    others = Skill.objects.filter(private=True).exclude(in_teams([team], "name")).values_list("name", "group")
    return sorted(name for name, group in others if name in scope.skills or group in scope.groups)
