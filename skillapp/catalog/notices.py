"""Tells a skill's team of something that waits for it. The monitoring package sends what is queued here."""

from collections.abc import Mapping, Sequence
from typing import Any

from skillapp.access.teams import team_of_skill
from skillapp.models.alerts import Channel, Delivery


def notify_team(
    skill: str, event: str, title: str, lines: Sequence[str], *, url: str = "", data: Mapping[str, Any] | None = None
) -> list[Delivery]:
    """Queues a notice, in the caller's transaction, for the channels of the skill's team that take alerts.

    The shared ones get it if there are none. A webhook gets `event` (up to 20 characters) as its type, and `data`.
    """
    return notify(team_with_channels(team_of_skill(skill)), event, title, lines, url=url, data=data, about=[skill])


def team_with_channels(*teams: str) -> str:
    """Returns the first of the teams that has a channel for alerts, or "" for the shared channels."""
    return next((team for team in teams if team and Channel.objects.filter(alerts=True, team=team).exists()), "")


def notify(
    team: str,
    event: str,
    title: str,
    lines: Sequence[str],
    *,
    url: str,
    data: Mapping[str, Any] | None,
    about: list[str],
) -> list[Delivery]:
    """A team's channel is sent the notice only while the skills that it is `about` are the team's."""
    notice = {"event": event, "title": title, "lines": list(lines), "url": url, "data": dict(data or {})}
    return [
        channel.deliveries.create(event=event, title=title, notice=notice, about=about)
        for channel in Channel.objects.filter(alerts=True, team=team).order_by("pk")
    ]
