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
    channels = Channel.objects.filter(alerts=True).order_by("pk")
    notice = {"event": event, "title": title, "lines": list(lines), "url": url, "data": dict(data or {})}
    return [
        channel.deliveries.create(event=event, title=title, notice=notice, about=[skill])
        for channel in channels.filter(team=team_of_skill(skill)) or channels.filter(team="")
    ]
