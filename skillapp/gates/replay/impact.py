"""Who sent recent calls that a candidate's contract would refuse. It runs nothing."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.utils import timezone
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.judged import LIVE_SOURCES
from skillapp.calllog.record import Outcome
from skillapp.catalog.live_catalog import served_version
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.snapshot import ServedVersion
from skillapp.config.message import Text, joined
from skillapp.gates.replay.replay import argument_problems
from skillapp.models.calls import Call

DAYS = 7
MOST_CALLS = 100_000
CALLS_PER_KEY = 500
"""Each key has its own allowance, so that a busy one cannot hide a quiet one."""
_EXAMPLES = 5


class RefusedCall(BaseModel):
    call_id: str
    at: datetime
    message: Text


class KeyImpact(BaseModel):
    key: str
    calls: int
    checked: int = Field(description=f"Its latest calls, up to {CALLS_PER_KEY}, less the masked ones.")
    masked: int
    refused: int
    fields: dict[str, int] = Field(description="How many of the refused calls had each parameter wrong.")
    examples: list[RefusedCall]


class ImpactReport(BaseModel):
    skill: str
    version: str
    since: datetime = Field(description=f"The start of the period, or of its last {MOST_CALLS:,} calls.")
    checked: int
    masked: int
    refused: int
    keys: list[KeyImpact] = Field(description="Every key that called, the worst hit first.")


def assess_impact(name: str, number: str, *, actor: Actor, days: int = DAYS) -> ImpactReport:
    authorize(actor, Right.VIEW, name)
    skill = get_skill(name)
    candidate = served_version(get_version(skill, number), skill.overrides)
    since = timezone.now() - timedelta(days=days)
    calls = Call.objects.filter(skill=skill.name, at__gte=since, source__in=LIVE_SOURCES)
    accepted = calls.exclude(outcome__in=(Outcome.INVALID, Outcome.REFUSED))
    latest = list(accepted.order_by("-at", "-seq").values_list("caller", "seq")[:MOST_CALLS])
    if len(latest) == MOST_CALLS:
        since = Call.objects.values_list("at", flat=True).filter(seq=latest[-1][1]).first() or since
    by_key: dict[str, list[int]] = defaultdict(list)
    for key, seq in latest:
        by_key[key].append(seq)
    keys = [_key_impact(key, seqs, candidate) for key, seqs in by_key.items()]
    return ImpactReport(
        skill=skill.name,
        version=candidate.number,
        since=since,
        checked=sum(key.checked for key in keys),
        masked=sum(key.masked for key in keys),
        refused=sum(key.refused for key in keys),
        keys=sorted(keys, key=lambda key: (-key.refused, key.key)),
    )


def _key_impact(key: str, seqs: list[int], candidate: ServedVersion) -> KeyImpact:
    impact = KeyImpact(key=key, calls=len(seqs), checked=0, masked=0, refused=0, fields={}, examples=[])
    fields: Counter[str] = Counter()
    calls = Call.objects.filter(seq__in=seqs[:CALLS_PER_KEY]).order_by("-seq")
    for call in calls.only("id", "at", "masked", "arguments", "context", "user_id").iterator(10):
        impact.masked += call.incomplete
        impact.checked += not call.incomplete
        if not call.incomplete and (problems := argument_problems(candidate, call)):
            impact.refused += 1
            fields.update({problem["field"]: 1 for problem in problems})
            if len(impact.examples) < _EXAMPLES:
                message = joined(*(problem["message"] for problem in problems))
                impact.examples.append(RefusedCall(call_id=call.id, at=call.at, message=message))
    impact.fields = dict(fields.most_common(20))
    return impact
