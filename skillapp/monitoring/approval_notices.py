"""Tells those who decide of the calls that wait for them. A notice never holds arguments or the user's words."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from skillapp.access.teams import team_of_skill
from skillapp.calls.waiting import store
from skillapp.catalog.notices import notify, team_with_channels
from skillapp.config.message import Message
from skillapp.health.links import public_url
from skillapp.models.alerts import Delivery
from skillapp.models.polling import Poll
from skillapp.models.stored_calls import StoredCall

EVENT = "approval.waiting"
GAP = timedelta(seconds=30)
"""The calls that come this soon after a notice are gathered into the next one."""
_MOST_LISTED, _MOST_IN_DATA, _BATCH = 10, 100, 500
_UNTOLD = Poll(lambda: _untold().values_list("state"))


def _untold() -> QuerySet[StoredCall]:
    # SQLite uses the index for `announced IN (0)`, and not for the `NOT announced` that Django writes for False.
    return StoredCall.objects.filter(state=StoredCall.State.PENDING, announced__in=[False])


def announce_approvals() -> None:
    if not _UNTOLD.exists():
        return
    untold = _untold()
    by_team = defaultdict(list)
    for skill, approvers in untold.values_list("skill", "approvers").distinct():
        by_team[team_with_channels(approvers, team_of_skill(skill))].append((skill, approvers))
    for team, kinds in by_team.items():
        if Delivery.objects.filter(event=EVENT, channel__team=team, created_at__gt=timezone.now() - GAP).exists():
            continue
        with store.turn():
            columns = ("id", "skill", "version", "caller", "approvers", "due_at")
            chosen = untold.filter(skill__in={skill for skill, _ in kinds}).order_by("created_at")
            calls = [dict(call) for call in chosen.values(*columns) if (call["skill"], call["approvers"]) in kinds]
            for first in range(0, len(calls), _BATCH):
                batch = [call["id"] for call in calls[first : first + _BATCH]]
                StoredCall.objects.filter(pk__in=batch).update(announced=True)
            if calls:
                _tell(team, calls)


def _tell(team: str, calls: list[dict[str, Any]]) -> None:
    facts = [_facts(call) for call in calls[:_MOST_IN_DATA]]
    if len(calls) == 1:
        title, url = Message("A call to {skill} waits for approval", **facts[0]), facts[0]["url"]
        until = f"{timezone.localtime(calls[0]['due_at']):%Y-%m-%d %H:%M %Z}"
        lines = [Message("{caller} called {skill} {version}. It expires at {until}.", until=until, **facts[0])]
    else:
        title, url = Message("{count:,} calls wait for approval", count=len(calls)), public_url(reverse("approvals"))
        counts = Counter(call["skill"] for call in calls).most_common(_MOST_LISTED)
        lines = [Message("{count:,} to {skill}", count=count, skill=skill) for skill, count in counts]
        if more := len(calls) - sum(count for _, count in counts):
            lines.append(Message("{count:,} more waits.", "{count:,} more wait.", count=more))
    # A team that a rule names is told of the call although the skill is not its own.
    about = sorted({call["skill"] for call in calls if not team or call["approvers"] != team})
    notify(team, EVENT, title, lines, url=url, data={"count": len(calls), "calls": facts}, about=about)


def _facts(call: dict[str, Any]) -> dict[str, str]:
    named = {name: call[name] for name in ("skill", "version", "caller")}
    url = public_url(reverse("approval", args=[call["id"]]))
    return {"call_id": call["id"], **named, "expires_at": call["due_at"].isoformat(), "url": url}
