"""Calls for a person to mark. Each skill gets an equal part, drawn evenly from its own calls."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, zip_longest

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.periods import HOUR, Period
from skillapp.calllog.queries import previews, start_of
from skillapp.calllog.record import TRIAL_SOURCES, Outcome
from skillapp.health.measures import Measures
from skillapp.health.series import measures_by
from skillapp.models.calls import Call
from skillapp.monitoring.alerts.ownership import Teams
from skillapp.monitoring.review.scope import Scope
from skillapp.monitoring.review.weeks import Week

SAMPLE_SIZE = 40
_ANSWERED = (Outcome.OK, Outcome.DECLINED)
"""Any other call is already known to have gone wrong."""


def sample_calls(
    week: Week, *, actor: Actor, teams: Teams = None, skill: str = "", draw: int = 1, size: int = SAMPLE_SIZE
) -> list[Call]:
    """Draws the same calls for everyone once the week is over. Each has `arguments_start` and `result_start`."""
    scope = Scope.of(actor, teams)
    if skill:
        authorize(actor, Right.VIEW, skill)
    rng = random.Random(f"{week.name}/{draw}")
    totals = measures_by("skill", [week.period], skills=[skill] if skill else None)
    answered = {name: _answered(measures) for name, [measures] in sorted(totals.items()) if scope.reads(name)}
    quotas = _quotas(answered, size, rng)
    hours = week.period.steps(HOUR)
    hourly = measures_by("skill", hours, skills=quotas)
    drawn = [seq for name, quota in quotas.items() for seq in _draw(name, quota, hours, hourly[name], rng)]
    calls = previews(Call.objects.filter(seq__in=drawn)).order_by("skill", "at", "seq")
    return list(calls.annotate(result_start=start_of("result", 1500)))


def _answered(measures: Measures) -> int:
    return sum(measures.outcomes[outcome] for outcome in _ANSWERED)


def _quotas(calls: Mapping[str, int], size: int, rng: random.Random) -> dict[str, int]:
    """Skills take turns, until the sample is full or they have no calls left."""
    names = rng.sample(list(calls), len(calls))
    turns = chain.from_iterable(zip_longest(*([name] * min(calls[name], size) for name in names)))
    taken = list(islice(filter(None, turns), size))
    return {name: taken.count(name) for name in taken}


def _draw(
    skill: str, quota: int, hours: Sequence[Period], hourly: Sequence[Measures], rng: random.Random
) -> Iterator[int]:
    """The rollups say which hour holds the nth call, so the log is only read within that hour."""
    ends = list(accumulate(map(_answered, hourly)))
    for place in rng.sample(range(ends[-1]), min(quota, ends[-1])):
        index = next(index for index, end in enumerate(ends) if place < end)
        offset, hour = place - (ends[index - 1] if index else 0), hours[index]
        calls = Call.objects.filter(skill=skill, at__gte=hour.starts_at, at__lt=hour.ends_at, outcome__in=_ANSWERED)
        calls = calls.exclude(source__in=TRIAL_SOURCES).order_by("at", "seq")
        yield from calls.values_list("seq", flat=True)[offset : offset + 1]
