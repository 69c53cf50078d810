"""What has arrived at /v1/traces, and what became of it. The counts hold no payload and no tool's error."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize
from skillapp.access.teams import teams_allowed
from skillapp.calllog.storage import fitted, take_turn
from skillapp.config.message import Message
from skillapp.models.spans import SpanCount

MOST_SERVICES = 200
OTHER_SERVICES = "(others)"
KEPT = timedelta(days=30)
"""How long a count outlives the last span that added to it."""


class Fate(StrEnum):
    CALL = "call"
    NOT_A_TOOL = "not_a_tool"
    REPEATED = "repeated"
    NESTED = "nested"
    RAN_HERE = "ran_here"
    REJECTED = "rejected"
    REFUSED = "refused"
    """This counts whole requests, whose spans and service are unknown."""


_EXPLANATIONS = {
    Fate.NOT_A_TOOL: Message("They are not tool calls."),
    Fate.REPEATED: Message("They had already been received."),
    Fate.NESTED: Message("Another span reports the same call."),
    Fate.RAN_HERE: Message("The console ran these calls itself, and has logged them."),
}


class Dropped(NamedTuple):
    fate: Fate
    spans: int
    reason: str
    """A whole sentence. For rejected spans and refused requests it is about the latest one."""
    last_at: datetime


@dataclass
class Arrivals:
    service: str
    """The spans' `service.name`. It is empty for those that have none."""
    last_at: datetime
    calls: int = 0
    dropped: list[Dropped] = field(default_factory=list)

    @property
    def spans(self) -> int:
        return self.calls + sum(each.spans for each in self.dropped)


def read_arrivals(*, actor: Actor) -> list[Arrivals]:
    """Each service that has sent spans, the latest first. A team sees what its own keys sent."""
    authorize(actor, Right.VIEW, ANYWHERE)
    services: dict[tuple[str, str], Arrivals] = {}
    rows = SpanCount.objects.exclude(fate=Fate.REFUSED).filter(teams_allowed(actor, Right.VIEW), count__gt=0)
    for row in rows.order_by("-last_at", "-count"):
        arrivals = services.setdefault((row.team, row.service), Arrivals(row.service, row.last_at))
        if row.fate == Fate.CALL:
            arrivals.calls = row.count
        else:
            arrivals.dropped.append(_dropped(row))
    return list(services.values())


def read_refused(*, actor: Actor) -> Dropped | None:
    """The requests that were refused whole, as for a wrong key. Here `spans` counts requests. They are no team's."""
    authorize(actor, Right.VIEW, ANYWHERE)
    row = SpanCount.objects.filter(fate=Fate.REFUSED).first() if allowed(actor, Right.VIEW) else None
    return _dropped(row) if row else None


def _dropped(row: SpanCount) -> Dropped:
    fate = Fate(row.fate)
    return Dropped(fate, row.count, _EXPLANATIONS.get(fate, row.reason), row.last_at)


class Tally:
    """Counts that are not yet stored."""

    def __init__(self, team: str = "") -> None:
        self.team = team
        self.counts: Counter[tuple[str, Fate]] = Counter()
        self.reasons: dict[tuple[str, Fate], str] = {}

    def add(self, service: str, fate: Fate, count: int = 1, reason: str = "") -> None:
        self.counts[service, fate] += count
        if reason:
            self.reasons[service, fate] = reason

    def store(self) -> None:
        if not any(self.counts.values()):
            return
        with transaction.atomic():
            take_turn()
            own = SpanCount.objects.filter(team=self.team)
            known, now = set(own.values_list("service", flat=True).distinct()), timezone.now()
            merged = Tally()
            for (service, fate), count in self.counts.items():
                name = fitted(service)
                if name and name not in known and len(known) >= MOST_SERVICES:
                    name = OTHER_SERVICES
                known.add(name)
                merged.add(name, fate, count, self.reasons.get((service, fate), ""))
            for (name, fate), count in merged.counts.items():
                latest = {"last_at": now, "reason": merged.reasons.get((name, fate), "")}
                rows = own.filter(service=name, fate=fate)
                if count and not rows.update(count=F("count") + count, **latest) and count > 0:
                    SpanCount.objects.create(team=self.team, service=name, fate=fate, count=count, **latest)


def delete_old_counts() -> None:
    SpanCount.objects.filter(last_at__lt=timezone.now() - KEPT).delete()
