"""Checks a rule against the rollups, the releases or the sources."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.db.models import Q
from django.urls import reverse

from skillapp.access.teams import skills_of_teams
from skillapp.calllog.periods import DAY, QUARTER, WEEK, Period
from skillapp.config.dates import moment_text
from skillapp.config.message import Message, joined
from skillapp.health.advice import explain
from skillapp.health.diagnosis import Cause, Symptom, cause_of
from skillapp.health.links import calls_path
from skillapp.health.series import measures_by, measures_in
from skillapp.models.alerts import Alert, AlertRule
from skillapp.models.catalog import Skill
from skillapp.models.releases import Rollout
from skillapp.models.sources import Source
from skillapp.monitoring.alerts.conditions import (
    CONCERN_OF,
    Judgement,
    Measure,
    RuleState,
    beyond_chance,
    judge_change,
    judge_count,
    judge_flags,
    judge_level,
)
from skillapp.monitoring.alerts.drift import describe_drift
from skillapp.publishing.waiting import label_of, waiting_from
from skillapp.releases.verdict import Status

Subject = tuple[str, int]
"""A skill, and a rollout's id or 0. Or a source's label, and the time of its change."""

_RECENTLY = timedelta(hours=1)
_MOST_EXPLAINED = 20


@dataclass(frozen=True)
class Reading:
    subject: Subject
    judgement: Judgement
    path: str = ""
    over: bool = False
    """It has ended for good, so there is no waiting to see whether it stays calm."""
    version: str = ""
    """The version that is to blame, if one is."""
    since: datetime | None = None
    """When the calls that it is about began. It is None when it is only about their number."""


def read_rule(rule: AlertRule, firing: Mapping[Subject, Alert], now: datetime) -> Iterator[Reading]:
    """Yields a reading for everything that breaks the rule, and everything that it is firing for."""
    measure = Measure(rule.measure)
    if measure is Measure.RELEASE:
        yield from _releases(rule, firing, now)
        return
    if measure is Measure.SOURCE:
        yield from _sources(rule, firing)
        return
    window, alerts = _window(rule, now), {skill: alert for (skill, _id), alert in firing.items()}
    if not measure.is_frequency:
        yield from _levels(rule, window, alerts)
        return
    for skill, judgement in _frequencies(rule, window, alerts):
        if judgement.state is RuleState.BREACHED or skill in alerts:
            yield Reading((skill, 0), judgement, calls_path(window, skill=skill))


def _window(rule: AlertRule, now: datetime) -> Period:
    """A rate may include the quarter of an hour that is under way. A count would be too low with it."""
    seconds, ended = rule.window_minutes * 60, int(now.timestamp()) // QUARTER * QUARTER
    return Period(ended - seconds, ended if Measure(rule.measure).is_frequency else ended + QUARTER)


def _levels(rule: AlertRule, window: Period, firing: Mapping[str, Alert]) -> Iterator[Reading]:
    measure = Measure(rule.measure)
    judgements = dict(_flags(rule, window, firing) if measure is Measure.FLAG_RATE else _limits(rule, window, firing))
    if rule.built_in:
        judgements = beyond_chance(judgements, firing)
    breached = [skill for skill, judgement in judgements.items() if judgement.state is RuleState.BREACHED]
    slowest = math.floor(rule.threshold) if measure is Measure.P95_MS else None
    before = Period.last(WEEK, window.end - 1).before()  # as on the home page, so that both find the same cause
    for skill in sorted({*breached, *firing}):
        judgement = judgements[skill]
        symptom = Symptom(skill, CONCERN_OF[measure], judgement.flag, slowest_ms=slowest)
        # Finding a cause takes a few queries, at every check.
        cause = cause_of(symptom, window, before) if skill in breached[:_MOST_EXPLAINED] else Cause()
        judgement = replace(judgement, evidence=joined(judgement.evidence, *explain(symptom, cause)))
        path = calls_path(window, **symptom.filters)
        yield Reading((skill, 0), judgement, path, version=cause.version, since=window.starts_at)


def _limits(rule: AlertRule, window: Period, firing: Mapping[str, Alert]) -> Iterator[tuple[str, Judgement]]:
    measure, start = Measure(rule.measure), _start_of(window)
    found = measures_by("skill", [window], skills=_only(rule), percentiles=measure is Measure.P95_MS)
    for skill in sorted({*found, *firing}):
        limits = measure, rule.threshold, rule.min_calls
        yield skill, judge_level(*limits, found[skill][0], start, firing=skill in firing)


def _flags(rule: AlertRule, window: Period, firing: Mapping[str, Alert]) -> Iterator[tuple[str, Judgement]]:
    earlier, start = _week_before(window), _start_of(window)
    found = measures_by("skill", [window, earlier], skills=_only(rule))
    for skill in sorted({*found, *firing}):
        now, usual = found[skill]
        if alert := firing.get(skill):  # the trouble must not become what is usual
            end = max(earlier.start, _window(rule, alert.fired_at).start)
            [usual] = measures_in([Period(earlier.start, end)], skills=[skill])
        yield skill, judge_flags(rule.threshold, rule.min_calls, now, usual, start, firing=skill in firing)


def _week_before(window: Period) -> Period:
    return Period(window.start - window.start % DAY - WEEK, window.start)


def _frequencies(rule: AlertRule, window: Period, firing: Mapping[str, Alert]) -> Iterator[tuple[str, Judgement]]:
    measure, times = Measure(rule.measure), {"start": _start_of(window), "end": f"{window.ends_at:%H:%M}"}
    earlier = _baselines(window) if measure is Measure.CALLS_CHANGE else []
    leading_up = [_week_before(period) for period in earlier]
    found = measures_by("skill", [window, *earlier, *leading_up], skills=_only(rule))
    for skill in sorted({*found, *firing, *(_only(rule) or ())}):
        calls, *counts = (measures.calls for measures in found[skill])
        observed = Message("Calls from {start} to {end}: {calls:,}.", calls=calls, **times)
        if not earlier:
            yield skill, judge_count(measure, rule.threshold, calls, observed)
            continue
        if alert := firing.get(skill):  # by now the window before is part of the change
            counts[0] = alert.usual_calls or 0
        # A time before the skill was in use says nothing of what is usual.
        baselines = [count for count, in_use in zip(counts, counts[len(earlier) :], strict=False) if in_use]
        yield skill, judge_change(rule.threshold, rule.min_calls, calls, baselines, observed)


def _baselines(window: Period) -> list[Period]:
    """The window before, and the same time by the clock a day and a week ago."""
    starts = (int((window.starts_at - timedelta(days)).timestamp()) for days in (1, 7))
    return [window.before(), *(Period.around(start, start + window.seconds) for start in starts)]


def _start_of(window: Period) -> str:
    return f"{window.starts_at:%H:%M %Z}" if window.seconds < DAY / 2 else moment_text(window.starts_at, "%H:%M %Z")


def _only(rule: AlertRule) -> list[str] | None:
    if rule.team:
        return list(skills_of_teams([rule.team]))
    return [rule.skill] if rule.skill else None


def _sources(rule: AlertRule, firing: Mapping[Subject, Alert]) -> Iterator[Reading]:
    """Each change of a source is one alert, however many tools it touches. It lasts until they are dealt with."""
    current = {(label_of(source), source.changed_ms): source for source in Source.objects.filter(changed_ms__gt=0)}
    for subject in firing.keys() - current.keys():
        ending = Message("The source has changed again, or was forgotten.")
        yield Reading(subject, Judgement(RuleState.UNKNOWN, ending), over=True)
    for subject, source in current.items():
        alert, (label, change) = firing.get(subject), subject
        if alert is None and rule.alerts.filter(skill=label, rollout_id=change).exists():
            continue
        waiting = waiting_from(source)
        gone = sorted(Skill.objects.filter(name__in=source.gone, retired=False).values_list("name", flat=True))
        if waiting or gone:
            evidence = alert.evidence if alert else describe_drift(source.name, waiting, gone)
            path = f"{reverse('waiting')}?{urlencode({'source': source.name})}" if waiting else reverse("sources")
            yield Reading(subject, Judgement(RuleState.BREACHED, evidence), path)
        elif alert:
            yield Reading(subject, Judgement(RuleState.OK, Message("No change waits any longer.")), over=True)


def _releases(rule: AlertRule, firing: Mapping[Subject, Alert], now: datetime) -> Iterator[Reading]:
    # An automatic release is aborted within a second of its verdict, long before the next look at it.
    running, worse = Q(state=Rollout.State.RUNNING), Q(verdict=Status.WORSE)
    just_ended = worse & Q(ended_at__gte=now - _RECENTLY) & ~Q(pk__in=rule.alerts.values("rollout_id"))
    in_trouble = running & (worse | Q(paused_for=Rollout.Pause.WRONG_RESULTS))
    rollouts = Rollout.objects.filter(in_trouble | just_ended | Q(pk__in=[id for _skill, id in firing]))
    for rollout in rollouts.select_related("skill", "canary").defer("evidence"):
        subject = rollout.skill.name, rollout.pk
        judgement = _judge_release(rollout, firing=subject in firing)
        over = not rollout.running or judgement.state is RuleState.OK
        yield Reading(
            subject, judgement, reverse("release", args=[rollout.pk]), over, rollout.canary.number, rollout.started_at
        )


def _judge_release(rollout: Rollout, *, firing: bool) -> Judgement:
    version = rollout.canary.number
    if not rollout.running:
        aborted = rollout.state == Rollout.State.ABORTED
        what = (
            Message("The release of {version} was aborted.", version=version)
            if aborted
            else Message("{version} was promoted all the same.", version=version)
        )
        state = (RuleState.OK if aborted else RuleState.UNKNOWN) if firing else RuleState.BREACHED
        why = "" if firing else rollout.verdict_reason
    elif rollout.verdict == Status.WORSE:
        what = Message(
            "The release of {version} is still running at {percent:g}%.", version=version, percent=rollout.percent
        )
        state, why = RuleState.BREACHED, rollout.verdict_reason
    elif rollout.paused_for == Rollout.Pause.WRONG_RESULTS:
        what = Message("The release of {version} is held, and stable takes every call.", version=version)
        state, why = RuleState.BREACHED, rollout.pause_reason
    else:
        what, state, why = Message("The release of {version} goes on.", version=version), RuleState.OK, ""
    return Judgement(state, joined(why, what))
