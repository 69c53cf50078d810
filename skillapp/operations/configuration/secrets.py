"""The secrets' names: the shared ones under `secrets`, and a team's under that team. A file never holds a value."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from skillapp.access.actor import Right
from skillapp.access.policy_store import read_policy
from skillapp.access.secrets import delete_secret
from skillapp.catalog.secret_uses import skills_by_secret
from skillapp.config.message import Message
from skillapp.errors import Forbidden
from skillapp.models.access import Secret
from skillapp.models.sources import Source
from skillapp.models.teams import SkillTeam
from skillapp.operations.configuration.channels import CREDENTIALS, present_channels
from skillapp.operations.configuration.model import secret_named_by
from skillapp.operations.configuration.reconciliation import Missing, Reconciliation
from skillapp.operations.configuration.report import difference
from skillapp.operations.configuration.teams import listed_teams
from skillapp.publishing.sources.registry import SOURCE_TYPES
from skillapp.publishing.sources.store import terms_of


def secrets_by_team() -> defaultdict[str, list[str]]:
    """Leaves out those that hold a channel's credentials, since the channel names them."""
    stored = set(Secret.objects.values_list("team", "name"))
    named = {
        (team if (team, name) in stored else "", name)
        for channel in present_channels().values()
        for team in [channel.row.team]
        for name in (secret_named_by(channel.fields.get(field, "")) for field in CREDENTIALS)
    }
    names = defaultdict[str, list[str]](list)
    for team, name in sorted(stored - named):
        names[team].append(name)
    return names


def check_secrets(work: Reconciliation) -> None:
    if work.team and work.configuration.has("secrets"):
        if work.configuration.team:
            hint = Message("List the team's own under `teams.{team}.secrets`.", team=work.team)
            work.refuse("secrets", Forbidden(Message("The shared secrets are not in a team's part."), hint=hint))
        else:
            work.left_out.append("secrets")
    stored = set(Secret.objects.values_list("team", "name"))
    for path, team, names in _lists(work):
        for index, name in enumerate(names):
            if (team, name) not in stored:
                command = f"skill-console secret set {name}" + (f" --team {team}" if team else "")
                missing = Missing(
                    Message("The secret {name} is not set.", name=name),
                    hint=Message("Set it with `{command}`.", command=command),
                )
                work.refuse(f"{path}.{index}", missing, difference("secret", _label(team, name), None, {}))


def prune_secrets(work: Reconciliation) -> None:
    """A value cannot be brought back, so one that is in use stays."""
    lists = list(_lists(work))
    if not lists:
        return
    if work.configuration.has("teams") and not work.team and work.options.prune:
        lists += [("teams", team, []) for team in sorted(secrets_by_team().keys() - {"", *work.configuration.teams})]
    present = secrets_by_team()
    channels = work.configuration.channels.values()
    referred = {secret_named_by(getattr(channel, field)) for channel in channels for field in CREDENTIALS}
    unlisted = [(path, team, name) for path, team, names in lists for name in present[team] if name not in names]
    in_use = _in_use() if unlisted and work.options.prune else set()
    for path, team, name in unlisted:
        what = difference("secret", _label(team, name), {}, None)
        if (team, name) in in_use:
            work.hold(what, Message("The file does not have it, but a skill, a source or the proxy needs it."))
        elif name not in referred:
            work.remove(path, what, partial(delete_secret, name, team=team, **work.by))


def _lists(work: Reconciliation) -> Iterator[tuple[str, str, list[str]]]:
    """Each list that the actor may apply, with its path and its team."""
    if work.configuration.has("secrets") and not work.team and work.may("secrets", Right.ADMINISTER, ""):
        yield "secrets", "", work.configuration.secrets
    for team, entry in listed_teams(work).items():
        if work.may(f"teams.{team}", Right.ADMINISTER, team):
            yield f"teams.{team}.secrets", team, entry.secrets


def _in_use() -> set[tuple[str, str]]:
    teams, stored = (
        dict(SkillTeam.objects.values_list("skill", "team")),
        set(Secret.objects.values_list("team", "name")),
    )
    needs = {(teams.get(skill, ""), name) for name, skills in skills_by_secret().items() for skill in skills}
    needs |= {("", name) for name in read_policy().proxy_secrets}
    for source in Source.objects.all():
        needs |= {(source.team, name) for name in SOURCE_TYPES[source.type].secrets(terms_of(source))}
    return {need if need in stored else ("", need[1]) for need in needs}


def _label(team: str, name: str) -> str:
    return f"{team}/{name}" if team else name
