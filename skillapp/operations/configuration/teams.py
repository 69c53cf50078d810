"""The sections `teams`, with their members, and `group_map`."""

from collections import defaultdict
from functools import partial
from typing import Any

from skillapp.access.actor import Right, Role
from skillapp.access.oidc.group_map import MappedGroup, map_group, read_group_map, unmap_group
from skillapp.access.teams import create_team, delete_team, set_member, team_names
from skillapp.config.message import Message
from skillapp.errors import Forbidden, Refusal
from skillapp.models.access import User
from skillapp.models.teams import Membership
from skillapp.operations.configuration.model import TeamEntry
from skillapp.operations.configuration.reconciliation import Missing, Reconciliation, written
from skillapp.operations.configuration.report import difference


def members_by_team() -> defaultdict[str, dict[str, str]]:
    """Leaves out the people who sign in at the identity provider, since each sign-in sets their roles anew."""
    members = defaultdict[str, dict[str, str]](dict)
    for team, name, role in sorted(
        Membership.objects.filter(user__identity=None).values_list("team", "user__username", "role")
    ):
        members[team][name] = role
    return members


def export_group_map() -> list[dict[str, Any]]:
    return [written(entry) for entry in read_group_map()]


def listed_teams(work: Reconciliation) -> dict[str, TeamEntry]:
    return {name: entry for name, entry in work.configuration.teams.items() if work.owns(name)}


def apply_teams(work: Reconciliation) -> None:
    existing, members = team_names(), members_by_team()
    for name, entry in work.configuration.teams.items():
        path = f"teams.{name}"
        if not (work.covers(path, name, name, name) and work.may(path, Right.ADMINISTER, name)):
            continue
        create = partial(create_team, name, **work.by)
        if name in existing or work.change(path, difference("team", name, None, {}), create):
            _apply_members(work, name, entry, members[name])


def prune_teams(work: Reconciliation) -> None:
    if work.configuration.has("teams") and not work.team and work.may("teams", Right.ADMINISTER, ""):
        for name in sorted(set(team_names()) - work.configuration.teams.keys()):
            work.remove("teams", difference("team", name, {}, None), partial(delete_team, name, **work.by))


def _apply_members(work: Reconciliation, team: str, entry: TeamEntry, present: dict[str, str]) -> None:
    path = f"teams.{team}.members"
    for name, role in entry.members.items():
        if present.get(name) != role:
            before = {"role": present[name]} if name in present else None
            what = difference("member", f"{team}/{name}", before, {"role": role})
            work.change(f"{path}.{name}", what, partial(_set_role, work, team, name, Role(role)))
    for name in sorted(present.keys() - entry.members.keys()):
        what = difference("member", f"{team}/{name}", {"role": present[name]}, None)
        work.remove(path, what, partial(_set_role, work, team, name, None))


def _set_role(work: Reconciliation, team: str, name: str, role: Role | None) -> None:
    user = User.objects.filter(username=name).first()
    if user is None:
        raise Missing(Message("There is no user named {name!r}.", name=name), hint=Message("An admin adds users."))
    if hasattr(user, "identity"):
        raise Refusal(
            Message("{name} signs in at the identity provider, whose groups give the roles.", name=name),
            hint=Message("Map one of their groups under `group_map`."),
        )
    set_member(team, user, role, **work.by)


def apply_group_map(work: Reconciliation) -> None:
    if not work.configuration.has("group_map"):
        return
    if work.configuration.team:
        work.refuse("group_map", Forbidden(Message("The group map is the whole console's, and not in a team's part.")))
    elif work.team:
        work.left_out.append("group_map")
    elif work.may("group_map", Right.ADMINISTER, ""):
        _apply_group_map(work)


def _apply_group_map(work: Reconciliation) -> None:
    present, listed = {entry.key: entry for entry in read_group_map()}, set()
    for index, entry in enumerate(work.configuration.group_map):
        path, before = f"group_map.{index}", present.get(entry.key)
        if entry.key in listed:
            message = Message("The group {group} has such a role above already.", group=entry.group)
            work.refuse(path, Refusal(message, hint=Message("Remove one.")))
        elif before is None or written(before) != written(entry):
            what = difference("group", _label(entry), _terms(before) if before else None, _terms(entry))
            work.change(path, what, partial(map_group, entry, **work.by))
        listed.add(entry.key)
    for key, gone in present.items():
        if key not in listed:
            what = difference("group", _label(gone), _terms(gone), None)
            work.remove("group_map", what, partial(unmap_group, *key, **work.by))


def _label(entry: MappedGroup) -> str:
    return f"{entry.team}/{entry.group}" if entry.team else entry.group


def _terms(entry: MappedGroup) -> dict[str, Any]:
    return written(entry, "group", "team")
