"""The machine's folders belong to no team, so only an operator of the whole console gives a team one."""

from collections.abc import Collection

from django.db.models import F

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import in_teams, team_of_skill
from skillapp.config.message import Message, comma_list
from skillapp.errors import Forbidden
from skillapp.models.catalog import Version
from skillapp.models.sources import Source


def folder_refusal(read: Collection[str], write: Collection[str], team: str, actor: Actor) -> Forbidden | None:
    """A team's operator may pass on what the team has already.

    Paths must be equal: a folder inside a given one could be a link that the team made.
    """
    if not (team and (read or write)) or allowed(actor, Right.OPERATE):
        return None
    readable, writable = _given_to(team)
    if not (new := (set(read) - readable - writable) | (set(write) - writable)):
        return None
    return Forbidden(
        Message(
            "Only an operator of the whole console can give {team} this access to the machine's files: {paths}.",
            team=team,
            paths=comma_list(sorted(new)),
        ),
        hint=Message("Ask one of them to do this."),
    )


def approval_refusal(version: Version, actor: Actor) -> Forbidden | None:
    """Says why the version's folders keep this actor from approving it."""
    entry = version.spec.entry
    if version.approved_by or entry is None or not version.spec.folders:
        return None
    return folder_refusal(entry.read, entry.write, team_of_skill(version.skill.name), actor)


def _given_to(team: str) -> tuple[set[str], set[str]]:
    """Returns the folders that the team's sources and its stable versions may read, and those that they may write."""
    stable = Version.objects.filter(in_teams([team], "skill__name"), skill__retired=False, skill__stable=F("pk"))
    given = [(entry.read, entry.write) for version in stable if (entry := version.spec.entry)]
    given += [(each.terms.get("read", ()), each.terms.get("write", ())) for each in Source.objects.filter(team=team)]
    return {path for read, _ in given for path in read}, {path for _, write in given for path in write}
