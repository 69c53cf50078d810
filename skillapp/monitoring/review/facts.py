"""What happened to each skill in a week and in the one before, as plain values."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar, cast

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from skillapp.calllog.facets import Facet
from skillapp.calllog.periods import Period
from skillapp.calllog.record import TRIAL_SOURCES
from skillapp.calllog.rollups import read_rollups
from skillapp.catalog.logged_skills import logged_owners
from skillapp.health.measures import Measures
from skillapp.health.series import measures_by
from skillapp.models.calls import Call, Feedback
from skillapp.models.catalog import Skill, Version
from skillapp.models.releases import Rollout, RolloutEvent
from skillapp.monitoring.review.weeks import Week
from skillapp.releases.queries import evidence_of
from skillapp.releases.verdict import Status

Counts = Counter[tuple[str, str]]
"""Calls by a facet's value and detail."""
T = TypeVar("T")


class Reads:
    """Keeps what has been read for a review, so that those of all teams cost about as much as one."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Any, ...], Any] = {}

    def once(self, read: Callable[..., T], *arguments: Any) -> T:
        if (key := (read, *arguments)) not in self._kept:
            self._kept[key] = read(*arguments)
        return cast(T, self._kept[key])


@dataclass
class Side:
    """One skill in one week."""

    measures: Measures = field(default_factory=Measures)
    errors: Counts = field(default_factory=Counter)
    wrong: Counts = field(default_factory=Counter)
    repaired: Counts = field(default_factory=Counter)
    marks: Counts = field(default_factory=Counter)
    """Marked calls, by version and mark."""


@dataclass(frozen=True)
class Release:
    id: int
    stable: str
    canary: str
    state: str
    """As it stood at the end of the week."""
    verdict: str
    reason: str
    canary_calls: int


@dataclass
class SkillWeek:
    name: str
    now: Side = field(default_factory=Side)
    before: Side = field(default_factory=Side)
    owner: str = ""
    in_service: bool = True
    declared: Collection[str] | None = None
    """Its error codes. None for an imported skill, which cannot declare any."""
    releases: list[Release] = field(default_factory=list)


class _BySkill(dict[str, SkillWeek]):
    def __missing__(self, name: str) -> SkillWeek:
        return self.setdefault(name, SkillWeek(name))

    def side(self, name: str, index: int) -> Side:
        return self[name].before if index else self[name].now


def gather(week: Week) -> dict[str, SkillWeek]:
    """Every skill that had calls, marks or a release in either week."""
    skills, periods = _BySkill(), [week.period, week.before]
    for name, (now, before) in measures_by("skill", periods, percentiles=True).items():
        skills[name] = SkillWeek(name, Side(now), Side(before))
    for facet, counts in ((Facet.ERROR, "errors"), (Facet.WRONG, "wrong"), (Facet.REPAIRED, "repaired")):
        for index, name, value, detail, calls, *_ in read_rollups(facet, periods, ["skill", "value", "detail"]):
            getattr(skills.side(name, index), counts)[value, detail] = calls
    for index, period in enumerate(periods):
        for name, version, mark, marked in marks_in(period):
            skills.side(name, index).marks[version, mark] = marked
    for name, release in _releases(week.period):
        skills[name].releases.append(release)
    _add_catalog(skills)
    return dict(skills)


def marks_in(period: Period) -> QuerySet[Feedback, tuple[str, str, str, int]]:
    """Counts marks by skill, version and mark. Playground and test calls are left out, as in every other figure."""
    marks = Feedback.objects.filter(called_at__gte=period.starts_at, called_at__lt=period.ends_at)
    trials = Call.objects.filter(id__in=marks.values("call_id"), source__in=TRIAL_SOURCES)
    return marks.exclude(call_id__in=trials.values("id")).values_list("skill", "version", "mark").annotate(Count("pk"))


def _releases(period: Period) -> Iterator[tuple[str, Release]]:
    overlapping = Q(started_at__lt=period.ends_at) & (Q(ended_at=None) | Q(ended_at__gte=period.starts_at))
    for rollout in Rollout.objects.filter(overlapping).select_related("skill", "stable", "canary").order_by("pk"):
        versions, calls = (rollout.stable.number, rollout.canary.number), evidence_of(rollout).canary.calls
        yield rollout.skill.name, Release(rollout.pk, *versions, *_status_at(rollout, period.ends_at), calls)


def _status_at(rollout: Rollout, at: datetime) -> tuple[str, str, str]:
    """Returns the state, verdict and reason, without what was only learnt later."""
    if rollout.ended_at and rollout.ended_at < at:
        worse = rollout.verdict == Status.WORSE
        return rollout.state, rollout.verdict, rollout.verdict_reason if worse else rollout.end_reason
    if judged := rollout.timeline.filter(kind=RolloutEvent.Kind.WORSE, at__lt=at).last():
        return Rollout.State.RUNNING, Status.WORSE, judged.reason
    return Rollout.State.RUNNING, Status.COLLECTING, rollout.verdict_reason if at > timezone.now() else ""


def _add_catalog(skills: _BySkill) -> None:
    for name, owner in logged_owners().items():
        if skill := skills.get(name):
            skill.owner = owner
    rows = Skill.objects.values_list("name", "owner", "author", "enabled", "retired")
    for name, owner, author, enabled, retired in rows:
        if skill := skills.get(name):
            skill.owner, skill.in_service = owner or author, enabled and not retired
    versions = Version.objects.filter(skill__name__in=[name for name, skill in skills.items() if skill.now.errors])
    for name, spec in versions.values_list("skill__name", "spec_json").iterator(500):
        skills[name].declared = {*(skills[name].declared or ()), *(each["code"] for each in spec.get("exceptions", ()))}
