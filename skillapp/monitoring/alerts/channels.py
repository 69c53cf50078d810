"""Adding, changing and removing channels. Their addresses and secrets go in, and never come out."""

import base64
import secrets
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from typing import Any

from django.db.models import QuerySet
from pydantic import Field, ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize
from skillapp.access.encryption import Undecryptable, decrypt, encrypt
from skillapp.access.policy_store import read_policy
from skillapp.access.teams import team_for_new, team_names
from skillapp.config.languages import Language
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.execution.network_guard import address_refusal, host_refusal
from skillapp.models.alerts import Channel
from skillapp.monitoring.alerts.ownership import Owners, Teams, readable_teams
from skillapp.monitoring.alerts.targets import (
    MAIL_FIELDS,
    WEBHOOK_SECRET_PREFIX,
    Line,
    Target,
    check_target,
    wrong_field,
)
from skillapp.monitoring.review.weeks import due_week

_SHOWN = ("name", "kind", "destination", "alerts", "weekly_review", "language", "team")


class ChannelTerms(Target):
    name: Line = Field(min_length=1, max_length=100)
    kind: Channel.Kind
    alerts: bool = Field(True, description="It gets the notices of every rule that names no channels.")
    weekly_review: bool = False
    language: Language = Field(Language.ENGLISH, description="Its notices and the weekly review are written in it.")
    team: Line | None = Field(None, description="It then gets only that team's notices. By default the key's team.")


def right_to_manage(team: str) -> Right:
    """A shared channel gets every team's notices, so it takes an admin. A team's operators manage its own."""
    return Right.OPERATE if team else Right.ADMINISTER


def authorize_managing(team: str, *, actor: Actor) -> None:
    authorize(actor, right_to_manage(team), OfTeam(team))


def managed_teams(actor: Actor) -> list[str]:
    """Returns the teams whose channels the actor may add and change, with "" for the shared ones."""
    return [team for team in ("", *team_names()) if allowed(actor, right_to_manage(team), OfTeam(team))]


def list_channels(*, actor: Actor, teams: Teams = None) -> QuerySet[Channel]:
    shown, channels = readable_teams(actor, teams), Channel.objects.order_by("name")
    return channels if shown is None else channels.filter(team__in=shown)


def get_channel(id: int) -> Channel:
    return get_channels([id])[0]


def get_channels(ids: Collection[int]) -> list[Channel]:
    found = {channel.pk: channel for channel in Channel.objects.all()}
    if missing := [id for id in ids if id not in found]:
        raise NotFound(Message("There is no channel {id}.", id=missing[0]), hint=Message("It may have been deleted."))
    return [found[id] for id in dict.fromkeys(ids)]


def target_of(channel: Channel) -> Target:
    return Target.model_validate(decrypt(channel.sealed))


def editable_terms(channel: Channel) -> dict[str, Any]:
    """Returns a channel's settings without its address and its secret."""
    return {name: value for name, value in _stored_terms(channel).items() if name not in ("url", "secret")}


def create_channel(given: Mapping[str, Any], *, actor: Actor) -> tuple[Channel, str]:
    """Also returns the secret that was made for a webhook, if none was given. It cannot be read again."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    terms, made = _read(given), ""
    if terms.kind == Channel.Kind.WEBHOOK and not terms.secret:
        terms.secret = made = WEBHOOK_SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with audited_change(actor, "channel.create", terms.name) as change:
        channel = Channel(team=_authorized_team(terms.team, actor))
        _save(channel, terms)
        change.after, change.team = _state(channel), channel.team
    return channel, made


def change_channel(id: int, given: Mapping[str, Any], *, actor: Actor) -> Channel:
    authorize(actor, Right.OPERATE, ANYWHERE)
    with audited_change(actor, "channel.change", get_channel(id).name) as change:
        channel = get_channel(id)
        authorize_managing(channel.team, actor=actor)
        change.before, stored = _state(channel), _stored_terms(channel)
        terms = _read(stored | dict(given))
        if terms.kind != channel.kind:
            raise wrong_field("kind", Message("A channel's kind cannot change. Add another channel."))
        if terms.secret and "secret" not in given and (terms.host, terms.port) != (stored["host"], stored["port"]):
            raise wrong_field(
                "secret", Message("Give the password again, so that it goes only to a server that you meant.")
            )
        if terms.team not in (None, channel.team):
            channel.team = _authorized_team(terms.team, actor)
        _save(channel, terms)
        change.team = channel.team
        replaced = [name for name in Target.model_fields if getattr(terms, name) != stored[name]]
        change.after = _state(channel) | ({"replaced": replaced} if replaced else {})
    return channel


def delete_channel(id: int, *, actor: Actor, reason: str = "") -> None:
    authorize(actor, Right.OPERATE, ANYWHERE)
    with audited_change(actor, "channel.delete", get_channel(id).name, reason) as change:
        channel = get_channel(id)
        authorize_managing(channel.team, actor=actor)
        require_unused(channel)
        change.before, change.team = _state(channel), channel.team
        channel.delete()


def require_unused(channel: Channel) -> None:
    owners = Owners()
    if rule := next((rule for rule in channel.rules.order_by("pk") if owners.may_name(rule, channel)), None):
        raise Conflict(
            Message("The rule {rule!r} sends to {channel}.", rule=rule.name, channel=channel.name),
            hint=Message("Take the channel off it first."),
        )


def _authorized_team(wanted: str | None, actor: Actor) -> str:
    team = team_for_new(actor, Right.OPERATE, wanted)
    authorize_managing(team, actor=actor)
    return team


def _read(given: Mapping[str, Any]) -> ChannelTerms:
    try:
        return ChannelTerms.model_validate(given)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None


def _stored_terms(channel: Channel) -> dict[str, Any]:
    try:
        target = target_of(channel)
    except Undecryptable:  # the secret key changed, and entering the address again is the way out
        target = Target.model_validate({})
    return target.model_dump() | {name: getattr(channel, name) for name in _SHOWN if name != "destination"}


def _save(channel: Channel, terms: ChannelTerms) -> None:
    target = Target.model_validate(terms.model_dump(include={"url", "secret", *MAIL_FIELDS}))
    check_target(terms.kind, target)
    if refusal := host_refusal(target.hostname, read_policy().allowed_hosts) or _refusal_as_address(target.hostname):
        raise wrong_field("url" if target.url else "host", Message("{refusal}.", refusal=refusal))
    if Channel.objects.filter(name=terms.name).exclude(pk=channel.pk).exists():
        raise wrong_field("name", Message("There is already a channel named {name!r}.", name=terms.name))
    if not channel.weekly_review:
        channel.reviewed = due_week().monday
    channel.name, channel.kind, channel.language = terms.name, terms.kind, terms.language.value
    channel.alerts, channel.weekly_review = terms.alerts, terms.weekly_review
    channel.sealed, channel.destination = encrypt(target.model_dump()), target.destination
    channel.save()


def _refusal_as_address(host: str) -> str:
    """A name is judged when it is resolved, at each delivery."""
    try:
        return address_refusal(str(ip_address(host)))
    except ValueError:
        return ""


def _state(channel: Channel) -> dict[str, Any]:
    usual = {"team": "", "language": Language.ENGLISH}
    return {name: getattr(channel, name) for name in _SHOWN if getattr(channel, name) != usual.get(name)}
