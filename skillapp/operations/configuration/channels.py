"""The `channels` section. A file names the secrets that hold a channel's address and password."""

import hashlib
import itertools
import re
from functools import partial
from typing import Any, NamedTuple

from skillapp.access.encryption import Undecryptable
from skillapp.access.secrets import read_all_secrets, read_secrets
from skillapp.access.unavailable_secrets import TeamSecrets
from skillapp.config.languages import Language
from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.models.alerts import Channel
from skillapp.monitoring.alerts.channels import (
    change_channel,
    create_channel,
    delete_channel,
    right_to_manage,
    target_of,
)
from skillapp.monitoring.alerts.targets import Target
from skillapp.operations.configuration.model import ChannelEntry, reference_to, secret_named_by
from skillapp.operations.configuration.reconciliation import Reconciliation, require_secrets, with_team, written
from skillapp.operations.configuration.report import difference

CREDENTIALS = ("url", "secret")


class PresentChannel(NamedTuple):
    row: Channel
    target: Target
    fields: dict[str, Any]
    """Its entry in a file, without its team."""


def present_channels() -> dict[str, PresentChannel]:
    secrets, channels = read_all_secrets(), {}
    for row in sorted(Channel.objects.all(), key=lambda row: row.name):
        try:
            target = target_of(row)
        except Undecryptable:
            target = Target.model_validate({})
        is_needed = {"url": row.kind != Channel.Kind.EMAIL, "secret": row.kind == Channel.Kind.WEBHOOK}
        references = {
            field: reference_to(_secret_for(row.name, field, value, secrets.get(row.team, secrets[""])))
            for field in CREDENTIALS
            if (value := getattr(target, field)) or is_needed[field]
        }
        fields = {"kind": row.kind} | references | written(target, *CREDENTIALS)
        fields |= ({} if row.alerts else {"alerts": False}) | ({"weekly_review": True} if row.weekly_review else {})
        fields |= {} if row.language == Language.ENGLISH else {"language": row.language}
        channels[row.name] = PresentChannel(row, target, fields)
    return channels


def _secret_for(channel: str, field: str, value: str, secrets: TeamSecrets) -> str:
    """Returns a secret that has this value, or else a name that no secret has, to be set on another console."""
    words = re.findall(r"[a-z0-9]+", channel.lower())
    label = "_".join(words)[:60]
    if label.replace("_", "-") != channel:  # two channels' names may have the same words
        label = f"{label}_{hashlib.sha256(channel.encode()).hexdigest()[:6]}".lstrip("_")
    usual = f"channel_{label}_{field}".upper()
    same = sorted(name for name, stored in secrets.values.items() if stored.strip() == value)
    if same:
        return usual if usual in same else same[0]
    names = itertools.chain([usual], (f"{usual}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in secrets.stored)


def export_channels(team: str) -> dict[str, Any]:
    return {
        name: with_team("" if team else channel.row.team, channel.fields)
        for name, channel in present_channels().items()
        if team in ("", channel.row.team)
    }


def apply_channels(work: Reconciliation) -> None:
    channels = present_channels() if work.configuration.channels else {}
    for name, entry in work.configuration.channels.items():
        path, present = f"channels.{name}", channels.get(name)
        today = present.row.team if present else None
        if not (work.covers(path, name, entry.team, today) and _may(work, path)):
            continue
        team = work.team_for("channel", name, entry.team, today)
        after = with_team(team, {"kind": entry.kind.value} | written(entry, "team"))
        before = with_team(present.row.team, present.fields) if present else None
        try:
            values = _credentials(entry, team, present)
        except Refusal as refusal:
            work.refuse(path, refusal, difference("channel", name, before, after))
            continue
        if present and before:
            # Two secrets may hold the same address.
            before |= {
                field: after[field] for field, value in values.items() if value == getattr(present.target, field)
            }
        if before != after:
            terms = entry.model_dump(mode="json") | values | {"name": name, "team": team}
            save = partial(change_channel, present.row.pk) if present else create_channel
            work.change(path, difference("channel", name, before, after), partial(save, terms, actor=work.actor))


def prune_channels(work: Reconciliation) -> None:
    if work.configuration.has("channels") and _may(work, "channels"):
        for name, channel in present_channels().items():
            if work.owns(channel.row.team) and name not in work.configuration.channels:
                what = difference("channel", name, with_team(channel.row.team, {"kind": channel.row.kind}), None)
                work.remove("channels", what, partial(delete_channel, channel.row.pk, **work.by))


def _may(work: Reconciliation, path: str) -> bool:
    return work.may(path, right_to_manage(work.team), work.team)


def _credentials(entry: ChannelEntry, team: str, present: PresentChannel | None) -> dict[str, str]:
    """A channel that was added by hand keeps its address while the file names the secret that an export names."""
    if entry.kind == Channel.Kind.WEBHOOK and not entry.secret:
        hint = Message("Keep one that begins with whsec_ as a secret, and write `secret: ${{secrets.NAME}}`.")
        raise Refusal(Message("A webhook needs a signing secret, which its receiver also knows."), hint=hint)
    references = {field: getattr(entry, field) for field in CREDENTIALS if getattr(entry, field)}
    kept = {}
    if present:
        kept = {
            field: getattr(present.target, field)
            for field in references
            if references[field] == present.fields.get(field)
        }
        if (entry.host, entry.port) != (present.target.host, present.target.port):
            kept.pop("secret", None)  # a stored password does not go to another server
    names = {field: secret_named_by(reference) for field, reference in references.items() if field not in kept}
    require_secrets(list(names.values()), team)
    values = read_secrets(list(names.values()), team) if names else {}
    return kept | {field: values[name].strip() for field, name in names.items()}
