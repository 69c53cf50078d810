"""Tells each team of the versions that one publishing has left for a second person."""

from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlencode

from django.urls import reverse

from skillapp.access.teams import team_of_skill
from skillapp.catalog.notices import notify_team
from skillapp.config.message import Message
from skillapp.health.links import public_url
from skillapp.models.catalog import Version

EVENT = "version.waiting"
_MOST_LISTED = 10


def announce_waiting(versions: Iterable[Version]) -> None:
    by_team = defaultdict(list)
    for version in versions:
        by_team[team_of_skill(version.skill.name)].append(version)
    for team, waiting in by_team.items():
        first, listed = waiting[0], [_facts(version) for version in waiting]
        lines = [Message("{skill} {version}, published by {published_by}", **each) for each in listed[:_MOST_LISTED]]
        if more := len(listed[_MOST_LISTED:]):
            lines.append(Message("{count:,} more waits.", "{count:,} more wait.", count=more))
        if len(waiting) == 1:
            title, query = (
                Message("{skill} {version} waits for a second person", **listed[0]),
                {"skill": first.skill.name},
            )
        else:
            title = Message("{count:,} versions wait for a second person", count=len(waiting))
            query = {"team": team} if team else {}
        url = public_url(f"{reverse('inbox')}?{urlencode(query)}".removesuffix("?"))
        notify_team(first.skill.name, EVENT, title, lines, url=url, data={"versions": listed})


def _facts(version: Version) -> dict[str, str]:
    return {
        "skill": version.skill.name,
        "version": version.number,
        "published_by": version.published_by,
        "commit": version.commit,
    }
