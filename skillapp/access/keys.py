import secrets
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authentication import KnownKey, digest_of_key
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.key_grants import scope_beyond_team, settle_grants
from skillapp.access.names import stored_user_name
from skillapp.access.teams import require_team, skills_of_teams, team_for_new, teams_allowed
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.access import ApiKey
from skillapp.models.fields import storable

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255), AfterValidator(storable)]
_Names = Annotated[list[_Name], Field(max_length=1000), AfterValidator(lambda names: sorted(set(names)))]
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)


class KeyTerms(BaseModel):
    """What a key may reach, and for how long. With no `skills` and no `groups`, an agent key has every public skill."""

    model_config = ConfigDict(extra="forbid")

    skills: _Names = Field([], description="An agent key has only these skills and groups, private ones included.")
    groups: _Names = Field([], description="With no skills and no groups, an agent key has every public skill.")
    granted: _Names = Field([], description="Private skills that it has beside its scope.")
    expires_at: Annotated[AwareDatetime, Field(gt=_EARLIEST, lt=_LATEST)] | None = None
    rate_limit: int | None = Field(None, ge=1, le=10**9, description="Calls a minute.")
    owner: str = Field("", max_length=150, description="The user whom it counts as, where a second person is required.")


def create_key(name: str, role: Role, *, actor: Actor, team: str | None = None, reason: str = "", **terms: Any) -> str:
    """`terms` are those of `KeyTerms`. Returns the key itself, which is not stored and cannot be shown again."""
    team = team_for_new(actor, Right.ADMINISTER, team)
    if not (len(name) <= 100 and name.isprintable() and name == name.strip() and name.strip(".") and "/" not in name):
        hint = Message("Use 1 to 100 printable characters, with no slash.")
        raise Refusal(Message("{name!r} cannot name a key.", name=name[:120]), hint=hint).at("name")
    key = ApiKey(name=name, role=role, team=team, created_by=actor.name)
    _set_terms(key, terms)
    text = _issue(key)
    with audited_change(actor, "key.create", name, reason) as change:
        if ApiKey.objects.filter(name=name).exists():
            hint = Message("The log tells keys apart by name: use another.")
            raise Conflict(Message("A key named {name!r} exists already.", name=name), hint=hint).at("name")
        if team:
            require_team(team)
        settle_grants(key, terms, ApiKey(), actor=actor)
        key.save()
        change.team, change.after = team, _terms(key)
    return text


def change_key(name: str, *, actor: Actor, reason: str = "", **terms: Any) -> None:
    """Only the terms that are given change."""
    with audited_change(actor, "key.change", name, reason) as change:
        earlier = unrevoked_key(name, actor=actor)
        key = copy(earlier)
        _set_terms(key, terms)
        settle_grants(key, terms, earlier, actor=actor)
        key.save(update_fields=[*terms, "set_by_console"])
        change.team, change.before, change.after = key.team, _terms(earlier), _terms(key)
        if key.owner != earlier.owner:
            change.before["owner"], change.after["owner"] = earlier.owner, key.owner


def rotate_key(name: str, *, actor: Actor, reason: str = "") -> str:
    """Returns a new key with the same name, terms and history. The old one stops working."""
    with audited_change(actor, "key.rotate", name, reason) as change:
        key = unrevoked_key(name, actor=actor)
        settle_grants(key, (), key, actor=actor)
        change.team, change.before = key.team, {"prefix": key.prefix}
        text = _issue(key)
        key.save(update_fields=["digest", "prefix", "set_by_console"])
        change.after = {"prefix": key.prefix, "rotated": True} | ({"owner": key.owner} if key.owner else {})
    return text


def revoke_key(name: str, *, actor: Actor, reason: str = "") -> None:
    with audited_change(actor, "key.revoke", name, reason) as change:
        key = read_key(name, actor=actor)
        change.team, change.before = key.team, _terms(key)
        key.revoked_at = key.revoked_at or timezone.now()
        key.save(update_fields=["revoked_at"])
        change.after = _terms(key)


def list_keys(*, actor: Actor, team: str = "") -> QuerySet[ApiKey]:
    """Returns the keys that the actor administers, or only that team's, by name."""
    authorize(actor, Right.ADMINISTER, OfTeam(team) if team else ANYWHERE)
    if team:
        require_team(team)
    return ApiKey.objects.filter(Q(team=team) if team else teams_allowed(actor, Right.ADMINISTER)).order_by("name")


def read_key(name: str, *, actor: Actor) -> ApiKey:
    authorize(actor, Right.ADMINISTER, ANYWHERE)
    key = get_key(name)
    authorize(actor, Right.ADMINISTER, OfTeam(key.team))
    return key


def get_key(name: str) -> ApiKey:
    key = ApiKey.objects.filter(name=storable(name)).first()
    if key is None:
        raise NotFound(Message("There is no key named {name!r}.", name=name[:120]))
    return key


def actor_of_key(key: ApiKey, skills_of: Callable[[tuple[str]], dict[str, str]] = skills_of_teams) -> Actor:
    """A team's key has its role in that team alone. An agent key's reach is its scope, whichever team it is of."""
    role = Role(key.role)
    scope = frozenset(key.skills), frozenset(key.groups), frozenset(key.granted)
    actor = Actor(key.name, role, key.pk, *scope, key.rate_limit, key.team, owner=key.owner)
    if not key.team:
        return actor
    if role is not Role.AGENT:
        return replace(actor, role=None, teams={key.team: role}, skill_teams=skills_of((key.team,)))
    return replace(actor, skill_teams=skills_of((key.team,)), beyond_team=scope_beyond_team(key))


def read_keys() -> dict[str, KnownKey]:
    skills_of = cache(skills_of_teams)
    return {
        key.digest: KnownKey(actor_of_key(key, skills_of), key.expires_at.timestamp() if key.expires_at else None)
        for key in ApiKey.objects.filter(revoked_at=None)
    }


def store_last_uses(keys: Iterable[KnownKey], since: float) -> None:
    for key in keys:
        if key.actor.key_id is not None and key.used_at >= since:
            used_at = datetime.fromtimestamp(key.used_at, UTC)
            older = Q(last_used_at=None) | Q(last_used_at__lt=used_at)
            ApiKey.objects.filter(older, pk=key.actor.key_id).update(last_used_at=used_at)


def key_state(key: ApiKey) -> str:
    if key.revoked_at:
        return "revoked"
    return "expired" if key.expires_at and key.expires_at <= timezone.now() else "active"


def unrevoked_key(name: str, *, actor: Actor) -> ApiKey:
    key = read_key(name, actor=actor)
    if key.revoked_at:
        raise Conflict(Message("The key {name!r} is revoked.", name=name), hint=Message("Make a new one."))
    return key


def _issue(key: ApiKey) -> str:
    text = f"skc_{secrets.token_hex(24)}"
    key.digest, key.prefix = digest_of_key(text), text[:10]
    return text


def _set_terms(key: ApiKey, terms: dict[str, Any]) -> None:
    try:
        values = KeyTerms.model_validate(terms).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    for term, value in values.items():
        setattr(key, term, value)
    if values.get("owner"):
        key.owner = stored_user_name(key.owner, "owner")
    if key.role != Role.AGENT and (key.skills or key.groups or key.granted):
        raise Refusal(
            Message("A key with the {role} role sees every skill.", role=key.role),
            hint=Message("Only an agent key takes a scope."),
        )


def _terms(key: ApiKey) -> dict[str, Any]:
    terms = {name: getattr(key, name) for name in ("role", "skills", "groups", "granted", "rate_limit")}
    expires_at = key.expires_at and key.expires_at.astimezone(UTC).isoformat()
    terms |= {"owner": key.owner} if key.owner else {}
    if key.team:
        terms |= {"team": key.team, "owner": key.owner, "set_by_console": key.set_by_console}
    return terms | {"expires_at": expires_at, "revoked": bool(key.revoked_at)}
