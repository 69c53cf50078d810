"""Turns readings into alerts, with one notice when each fires and one when it ends.

The constraints on `Alert` and `Delivery` keep that true even if two processes look at once.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from skillapp.access.actor import Actor
from skillapp.calllog.retention import retention
from skillapp.catalog.logged_skills import logged_settings
from skillapp.config.message import Message
from skillapp.health.links import affected_path, public_url
from skillapp.models.alerts import Alert, AlertRule, Channel, Delivery, Silence
from skillapp.models.catalog import Skill
from skillapp.models.review import Acknowledgement
from skillapp.monitoring.alerts.conditions import Measure, RuleState
from skillapp.monitoring.alerts.deliveries import queue
from skillapp.monitoring.alerts.drift import drift_lines
from skillapp.monitoring.alerts.notices import Notice, NoticeType
from skillapp.monitoring.alerts.ownership import Owners, Teams, readable_teams
from skillapp.monitoring.alerts.readings import Reading, read_rule
from skillapp.monitoring.alerts.rules import add_source_rule, all_rules, channels_of, rule_title
from skillapp.monitoring.alerts.silences import active_silences

RECOVERY_DELAY = {RuleState.OK: timedelta(minutes=5), RuleState.UNKNOWN: timedelta(hours=1)}
"""How long a rule must go unbroken before its alert ends. A figure that hovers at the limit is one alert."""


def list_alerts(*, actor: Actor, teams: Teams = None) -> QuerySet[Alert]:
    shown, alerts = readable_teams(actor, teams), Alert.objects.order_by("-pk")
    return alerts if shown is None else alerts.filter(skill__in=Owners().subjects_of(shown))


def firing_alerts(*, actor: Actor, teams: Teams = None) -> list[tuple[Alert, Silence | None]]:
    """Returns each firing alert with the silence that covers it. Those with none come first."""
    alerts = list_alerts(actor=actor, teams=teams).filter(ended_at=None)
    if not alerts:
        return []
    silences, owners = list(active_silences()), Owners()
    pairs = [(alert, _silence_of(alert, silences, owners)) for alert in alerts]
    return sorted(pairs, key=lambda pair: pair[1] is not None)


def alert_data(alert: Alert) -> dict[str, Any]:
    return {name: getattr(alert, name) for name in ("id", "rule_name", "measure", "skill", "evidence", "ending")} | {
        "rule": alert.rule_id,
        "state": "firing" if alert.ended_at is None else "recovered" if alert.recovered else "ended",
        "fired_at": alert.fired_at.isoformat(),
        "ended_at": alert.ended_at and alert.ended_at.isoformat(),
    }


def check_rules() -> None:
    add_source_rule()
    now, rules = timezone.now(), list(all_rules().filter(enabled=True))
    retired = set(Skill.objects.filter(retired=True).values_list("name", flat=True))
    owners = Owners()
    for alert in Alert.objects.filter(ended_at=None).exclude(rule__in=rules):
        _end(alert, Message("Its rule was switched off or deleted."), now, owners)
    for rule in rules:
        _check(rule, retired | _replaced(rule, rules, owners), now, owners)
        _announce(rule, rule.alerts.filter(ended_at=None), owners)


def prune_alerts() -> None:
    kept, now = retention(), timezone.now()
    calls_since, rollups_since = (now - timedelta(days) for days in (kept.call_days, kept.rollup_days))
    # A firing alert's deliveries say who has been told.
    Delivery.objects.filter(created_at__lt=calls_since).exclude(alert__in=Alert.objects.filter(ended_at=None)).delete()
    Alert.objects.filter(ended_at__lt=rollups_since).delete()
    Acknowledgement.objects.filter(week__lt=rollups_since.date()).delete()
    Silence.objects.filter(until__lt=now).delete()


def _replaced(rule: AlertRule, rules: Collection[AlertRule], owners: Owners) -> set[str]:
    """On one measure, a skill's own rule replaces its team's, and both replace those of the whole console."""
    others = [other for other in rules if other.measure == rule.measure and not rule.skill]
    teams = {other.team for other in others if other.team and not rule.team}
    return {other.skill for other in others} | set(owners.subjects_of(teams))


def _check(rule: AlertRule, skipped: Collection[str], now: datetime, owners: Owners) -> None:
    firing = {(alert.skill, alert.rollout_id): alert for alert in rule.alerts.filter(ended_at=None)}
    for reading in list(read_rule(rule, firing, now)):
        skill = reading.subject[0]
        if skill in skipped or rule.skill not in ("", skill) or rule.team not in ("", owners.team_of(skill)):
            continue
        if alert := firing.pop(reading.subject, None):
            _follow(alert, reading, now, owners)
        else:
            _fire(rule, reading, now, owners)
    for alert in firing.values():
        _end(alert, Message("Its rule no longer covers this skill."), now, owners)


def _fire(rule: AlertRule, reading: Reading, now: datetime, owners: Owners) -> None:
    (skill, rollout_id), judgement = reading.subject, reading.judgement
    with suppress(IntegrityError), transaction.atomic():
        alert = rule.alerts.create(
            rule_name=rule.name,
            measure=rule.measure,
            skill=skill,
            rollout_id=rollout_id,
            evidence=judgement.evidence,
            path=reading.path,
            version=reading.version,
            since=reading.since,
            usual_calls=judgement.usual_calls,
            fired_at=now,
            ended_at=now if reading.over else None,
        )
        _announce(rule, [alert], owners)


def _follow(alert: Alert, reading: Reading, now: datetime, owners: Owners) -> None:
    state, evidence = reading.judgement.state, reading.judgement.evidence
    row = Alert.objects.filter(pk=alert.pk, ended_at=None)
    if state is RuleState.BREACHED:
        version = reading.version or alert.version  # a version stands out only while the one before it is in view
        if (alert.evidence, alert.version, alert.calm_since) != (evidence, version, None):
            row.update(evidence=evidence, path=reading.path, version=version, calm_since=None)
    elif reading.over or now - (alert.calm_since or now) >= RECOVERY_DELAY[state]:
        _end(alert, evidence, now, owners, recovered=state is RuleState.OK)
    elif alert.calm_since is None:
        row.update(calm_since=now)


def _announce(rule: AlertRule, alerts: Collection[Alert] | QuerySet[Alert], owners: Owners) -> None:
    """Tells each channel that has not been told, so an alert that outlasts its silence is announced then."""
    if not alerts:
        return
    named, general = channels_of(rule, owners), list(Channel.objects.filter(alerts=True))
    silences = list(active_silences())
    told = set(Delivery.objects.filter(alert__in=alerts).values_list("alert", "channel"))
    for alert in alerts:
        if alert.calm_since or _silence_of(alert, silences, owners):
            continue
        channels = _recipients(rule, owners.team_of(alert.skill), named, general)
        for channel in (channel for channel in channels if (alert.pk, channel.pk) not in told):
            with suppress(IntegrityError), transaction.atomic():
                queue(_notice(alert, alert.evidence), channel, alert)


def _recipients(rule: AlertRule, team: str, named: list[Channel], general: list[Channel]) -> list[Channel]:
    """Of the shared channels and the team's own: those that the rule names, or else all that take alerts."""
    named, general = ([each for each in channels if each.team in ("", team)] for channels in (named, general))
    if named and rule.built_in and not any(channel.team for channel in named):
        # A team cannot edit a built-in rule, and must not lose its alerts to an admin's choice of shared channels.
        return named + [channel for channel in general if channel.team]
    return named or general


def _silence_of(alert: Alert, silences: Collection[Silence], owners: Owners) -> Silence | None:
    return next((silence for silence in silences if silence.covers(alert, owners.team_of(alert.skill))), None)


def _end(alert: Alert, ending: str, now: datetime, owners: Owners, *, recovered: bool = False) -> None:
    """Whoever was told that it fired is told that it ended, even during a silence, unless it has changed hands."""
    with transaction.atomic():
        if Alert.objects.filter(pk=alert.pk, ended_at=None).update(ended_at=now, ending=ending, recovered=recovered):
            alert.refresh_from_db()
            notice = _notice(alert, ending)
            for channel in Channel.objects.filter(deliveries__alert=alert, team__in=["", owners.team_of(alert.skill)]):
                queue(notice, channel, alert)


def _notice(alert: Alert, text: str) -> Notice:
    skill = Skill.objects.filter(name=alert.skill).first()
    owner = skill.owner or skill.author if skill else logged_settings(alert.skill).owner
    said = drift_lines(text) if alert.measure == Measure.SOURCE else [text]
    lines = [*said, *([Message("Owner: {owner}", owner=owner)] if owner else [])]
    data = alert_data(alert) | {"owner": owner}
    names = {"rule": rule_title(alert.rule_name), "skill": alert.skill}
    title = {
        "firing": Message("Firing: {rule} ({skill})", **names),
        "recovered": Message("Recovered: {rule} ({skill})", **names),
        "ended": Message("Ended: {rule} ({skill})", **names),
    }[data["state"]]
    event = NoticeType.ENDED if alert.ended_at else NoticeType.FIRING
    affected = public_url(affected_path(alert)) if alert.version else ""
    return Notice(event, title, lines, public_url(alert.path), data, affected_url=affected)
