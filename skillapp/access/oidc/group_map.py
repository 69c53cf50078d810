"""The map from the provider's groups to people's roles and to the scope of access tokens."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from django.db.models import QuerySet
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import RIGHTS, authorize
from skillapp.access.oidc.scopes import Scope, TokenScopes
from skillapp.access.teams import require_team
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.access import User
from skillapp.models.fields import storable
from skillapp.models.sign_in import GroupMapping, Identity

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255), AfterValidator(storable)]
_Names = Annotated[list[_Name], Field(max_length=1000), AfterValidator(lambda names: sorted(set(names)))]
Roles = dict[str, Role]
"""A person's role in each team. The team "" stands for the whole console."""


class MappedGroup(BaseModel):
    """What one group gives. With the agent role that is a scope for access tokens, as an agent key has one."""

    model_config = ConfigDict(extra="forbid", frozen=True, from_attributes=True)

    group: _Name = Field(description="The group, exactly as the provider names it.")
    role: Role
    team: str = Field("", max_length=40, description="With no team, the role is over the whole console.")
    skills: _Names = []
    groups: _Names = Field([], description="Groups of skills. With no `skills` and no `groups`: every public skill.")
    granted: _Names = Field([], description="Private skills beside the scope.")

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.for_tokens and self.team:
            raise ValueError(Message("The agent role takes a scope, and no team."))
        if not self.for_tokens and (self.skills or self.groups or self.granted):
            raise ValueError(Message("Only the agent role takes a scope."))
        return self

    @classmethod
    def of(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise Refusal.of_validation(error.errors()) from None

    @property
    def for_tokens(self) -> bool:
        return self.role is Role.AGENT

    @property
    def key(self) -> tuple[str, str, bool]:
        """A group has one role over the console, one in each team, and one scope for tokens."""
        return self.group, self.team, self.for_tokens


def read_group_map() -> list[MappedGroup]:
    return sorted(map(MappedGroup.model_validate, GroupMapping.objects.all()), key=lambda entry: entry.key)


def find_entry(group: str, team: str = "", for_tokens: bool = False) -> MappedGroup:
    entry = next((entry for entry in read_group_map() if entry.key == (group, team, for_tokens)), None)
    if entry is None:
        raise NotFound(
            Message("The map has no such entry for the group {group!r}.", group=group[:255]),
            hint=Message("It may have been removed already."),
        )
    return entry


def read_token_scopes() -> TokenScopes:
    scopes = {
        row.group: Scope(frozenset(row.skills), frozenset(row.groups), frozenset(row.granted))
        for row in GroupMapping.objects.filter(role=Role.AGENT)
    }
    deactivated = Identity.objects.filter(user__is_active=False).values_list("issuer", "subject")
    return TokenScopes(scopes, frozenset(deactivated if scopes else ()))


def can_have_admin() -> bool:
    """Whether somebody is an admin, or would be on signing in."""
    mapped = GroupMapping.objects.filter(role=Role.ADMIN, team="")
    return mapped.exists() or User.objects.filter(role=Role.ADMIN, is_active=True).exists()


def map_group(entry: MappedGroup, *, actor: Actor, reason: str = "") -> None:
    """Adds the entry, or replaces the one with its key. People who were last seen in the group change at once."""
    authorize(actor, Right.ADMINISTER)
    with audited_change(actor, "group.map", entry.group, reason) as change:
        if entry.team:
            require_team(entry.team)
        row = _rows(entry).first()
        change.before, change.after = _terms(MappedGroup.model_validate(row)) if row else {}, _terms(entry)
        GroupMapping(pk=row.pk if row else None, **entry.model_dump(mode="json")).save()
        _apply_to_members(entry.group, actor)


def unmap_group(group: str, team: str = "", for_tokens: bool = False, *, actor: Actor, reason: str = "") -> None:
    """Removes the entry with this key. People who had a role through it lose that at once."""
    authorize(actor, Right.ADMINISTER)
    with audited_change(actor, "group.unmap", group[:255], reason) as change:
        entry = find_entry(group, team, for_tokens)
        change.before = _terms(entry)
        _rows(entry).delete()
        _apply_to_members(group, actor)


def roles_for(groups: Collection[str], entries: Iterable[MappedGroup]) -> Roles:
    """Of several roles in one team, the person has the widest."""
    theirs = (entry for entry in entries if entry.group in groups and not entry.for_tokens)
    return {entry.team: entry.role for entry in sorted(theirs, key=lambda entry: len(RIGHTS[entry.role]))}


def give_roles(user: User, roles: Roles, *, actor: Actor, reason: str) -> None:
    """Makes these the person's only roles. Call it inside an audited change."""
    before = {"role": user.role, "teams": dict(user.memberships.values_list("team", "role"))}
    teams = {team: role for team, role in roles.items() if team}
    after = {"role": roles.get("", ""), "teams": teams}
    if before == after:
        return
    with audited_change(actor, "user.roles", user.username, reason) as change:
        change.before, change.after = before, after
        user.role = roles.get("", "")
        user.save(update_fields=["role"])
        user.memberships.all().delete()
        for team, role in teams.items():
            user.memberships.create(team=team, role=role)


def _apply_to_members(group: str, actor: Actor) -> None:
    admins = User.objects.filter(role=Role.ADMIN, is_active=True)
    had_admin, entries = admins.exists(), read_group_map()
    reason = Message("The map of the group {group} changed.", group=group)
    for identity in Identity.objects.select_related("user"):
        if group in identity.groups:
            give_roles(identity.user, roles_for(identity.groups, entries), actor=actor, reason=reason)
    if had_admin and not admins.exists():
        raise Conflict(
            Message("The last admin has that role through the group {group}.", group=group),
            code="LAST_ADMIN",
            hint=Message("Make someone else an admin first."),
        )


def _rows(entry: MappedGroup) -> QuerySet[GroupMapping]:
    rows = GroupMapping.objects.filter(group=entry.group, team=entry.team)
    return rows.filter(role=Role.AGENT) if entry.for_tokens else rows.exclude(role=Role.AGENT)


def _terms(entry: MappedGroup) -> dict[str, Any]:
    """An audit entry keeps only what differs, so the team is part of the field's name."""
    if entry.for_tokens:
        return {"tokens": entry.model_dump(include={"skills", "groups", "granted"})}
    return {f"role in {entry.team}" if entry.team else "role": entry.role}
