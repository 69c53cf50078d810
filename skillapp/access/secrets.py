"""Secrets. Each is a team's or, with no team, shared. A team has its own and the shared ones, its own first."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.encryption import Undecryptable, decrypt, encrypt
from skillapp.access.teams import require_team, team_for_new
from skillapp.access.unavailable_secrets import TeamSecrets, UnavailableSecrets
from skillapp.config.message import Message, comma_list
from skillapp.errors import NotFound, Refusal
from skillapp.models.access import Secret
from skillapp.models.fields import storable

logger = logging.getLogger(__name__)
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")


def check_secret(name: str, value: str) -> None:
    if not VARIABLE_NAME.fullmatch(name):
        hint = Message("Use up to 100 letters, digits and underscores, and begin with no digit.")
        raise Refusal(Message("{name!r} cannot name an environment variable.", name=name), hint=hint).at("name")
    if not value.strip() or storable(value) != value:
        raise Refusal(Message("The value of {name} is empty, is only spaces, or is not text.", name=name)).at("value")


def set_secret(name: str, value: str, *, actor: Actor, team: str | None = None, reason: str = "") -> str:
    """Returns the team that the secret belongs to, which `team_for_new` chooses if none is given."""
    team = team_for_new(actor, Right.ADMINISTER, team)
    store_secret(name, value, actor=actor, team=team, reason=reason)
    return team


def store_secret(name: str, value: str, *, actor: Actor, team: str = "", reason: str = "") -> None:
    """The operation that calls this decides who may."""
    check_secret(name, value)
    with audited_change(actor, "secret.set", name, reason) as change:
        if team:
            require_team(team)
        values = {"sealed": encrypt(value), "updated_by": actor.name, "updated_at": timezone.now()}
        _, created = Secret.objects.update_or_create(name=name, team=team, defaults=values)
        change.team, change.after = team, {"value": "created" if created else "replaced"}


def delete_secret(name: str, *, actor: Actor, team: str | None = None, reason: str = "") -> None:
    team = team_for_new(actor, Right.ADMINISTER, team)
    with audited_change(actor, "secret.delete", name, reason) as change:
        if not Secret.objects.filter(name=storable(name), team=team).delete()[0]:
            if team:
                raise NotFound(Message("The team {team} has no secret named {name!r}.", team=team, name=name))
            teams = comma_list(sorted(Secret.objects.filter(name=storable(name)).values_list("team", flat=True)))
            hint = Message("Name the team whose secret you mean: {teams}.", teams=teams) if teams else ""
            raise NotFound(Message("There is no secret named {name!r}.", name=name), hint=hint)
        change.team, change.after = team, {"value": "deleted"}


def read_secrets(names: Collection[str] | None = None, team: str = "") -> dict[str, str]:
    """Returns the values that a version of this team gets, by name. With no team, those are the shared ones."""
    rows = Secret.objects.filter(team__in={"", team})
    return _values_by_team(rows if names is None else rows.filter(name__in=names), [team])[team].values


def read_all_secrets() -> dict[str, TeamSecrets]:
    """Returns what each team that has a secret gets. The shared ones alone are under the empty name."""
    rows = list(Secret.objects.all())
    return _values_by_team(rows, {"", *(secret.team for secret in rows)})


def missing_secrets(names: Collection[str], team: str = "") -> list[str]:
    return sorted(set(names) - read_secrets(names, team).keys()) if names else []


def stored_secrets(team: str = "") -> frozenset[str]:
    """The names of the team's and the shared secrets. One that is stored and also missing cannot be decrypted."""
    return frozenset(Secret.objects.filter(team__in={"", team}).values_list("name", flat=True))


def secret_trouble(names: Collection[str], team: str = "") -> UnavailableSecrets | None:
    missing = missing_secrets(names, team)
    return UnavailableSecrets.of(missing, stored_secrets(team)) if missing else None


def _values_by_team(rows: Iterable[Secret], teams: Iterable[str]) -> dict[str, TeamSecrets]:
    """A team's secret that cannot be decrypted still hides the shared one, which may be for another account."""
    own: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for secret in rows:
        own[secret.team][secret.name] = _value(secret)
    merged = {team: own[""] | own[team] for team in teams}
    return {
        team: TeamSecrets({name: value for name, value in values.items() if value is not None}, frozenset(values))
        for team, values in merged.items()
    }


def _value(secret: Secret) -> str | None:
    """A secret encrypted under another key counts as missing, so that the rest still serve."""
    try:
        return str(decrypt(secret.sealed))
    except Undecryptable:
        logger.warning("The secret %s was encrypted under another secret key. Set it again.", secret.name)
        return None
