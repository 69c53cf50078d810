"""Follows every running release: reads its new calls, keeps its verdict, and acts on it.

All state is in the database and moves by conditional updates, so any process may do this, and two may at once.
"""

import logging
import time
from datetime import timedelta
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from skillapp.access.actor import SYSTEM
from skillapp.calllog.judged import note_events
from skillapp.calllog.record import JudgedEvent
from skillapp.catalog.changes import changing_skill
from skillapp.config.message import Message
from skillapp.models.calls import Call
from skillapp.models.polling import Poll
from skillapp.models.releases import CountedKey, Rollout, RolloutEvent
from skillapp.releases import marks
from skillapp.releases.evidence import Counted, Evidence
from skillapp.releases.holds import grounds_for_hold, hold_rollout
from skillapp.releases.observations import calls_after, observe, stable_history
from skillapp.releases.queries import (
    dump_evidence,
    evidence_of,
    get_rollout,
    plan_of,
    rollouts,
    verdict_of,
    watch_of,
)
from skillapp.releases.rollouts import apply_plan, finish
from skillapp.releases.shadow import changed_in_shadow, changed_plan, grounds_in_shadow
from skillapp.releases.split import Reason
from skillapp.releases.verdict import Status

BATCH = 900
"""The number of calls read in one transaction. Their keys fit in one SQLite statement."""
_BATCHES_PER_TURN = 20
_LATE_CALLS = timedelta(days=1)
_LONGEST_REST_SECONDS = 1
_MANY_CALLS = 100
_FEW_BAD_CALLS = 3

log = logging.getLogger(__name__)


class Action(StrEnum):
    ABORT = "rollout.abort"
    HOLD = "rollout.pause"
    STEP = "rollout.step"
    PROMOTE = "rollout.promote"


_URGENT = (Action.ABORT, Action.HOLD)


class JudgingPace:
    """Says when to judge. A turn costs as much as 15 calls, so calls that are many and good are left for a second."""

    def __init__(self) -> None:
        self._with_news, self._rest_ends = Poll(_with_news), 0.0

    def is_due(self) -> bool:
        if time.monotonic() < self._rest_ends and not self._with_news.exists():
            return False
        self._rest_ends = time.monotonic() + _LONGEST_REST_SECONDS
        return True


def _with_news() -> QuerySet[Rollout, Any]:
    unread = _unread_calls()
    bad = unread.filter(~Q(outcome="ok") | ~Q(traits=""), version_reason=Reason.CANARY)
    news = Exists(bad[_FEW_BAD_CALLS - 1 :]) | (Exists(unread) & ~Exists(unread[_MANY_CALLS:]))
    return Rollout.objects.filter(news, state=Rollout.State.RUNNING).values_list("pk")


def _unread_calls() -> QuerySet[Call]:
    return Call.objects.filter(rollout_id=OuterRef("pk"), seq__gt=Coalesce(OuterRef("judged_to"), 0))


def judge_rollouts() -> None:
    since = timezone.now() - _LATE_CALLS
    # Merely building the query below takes several times as long as this check.
    if not Rollout.objects.filter(Q(ended_at=None) | Q(ended_at__gte=since)).exists():
        return
    followed = Q(state=Rollout.State.RUNNING) | Q(Exists(_unread_calls()), ended_at__gte=since)
    for rollout in sorted(rollouts().filter(followed), key=lambda rollout: not rollout.running):
        try:
            (_follow if rollout.running else _count_late_calls)(rollout)
        except Exception:
            # One release that cannot be judged must not leave the others unwatched.
            log.exception("The release of %s could not be judged.", rollout.skill.name)


def prune_counted_keys() -> None:
    """Deletes ended releases' counted keys. It is a job of its own, so that an abort does not wait for it."""
    ended = CountedKey.objects.exclude(rollout__state=Rollout.State.RUNNING)
    while keys := list(ended.values_list("pk", flat=True)[:BATCH]):
        CountedKey.objects.filter(pk__in=keys).delete()


def _follow(rollout: Rollout) -> None:
    caught_up = False
    for _ in range(_BATCHES_PER_TURN):
        rows = calls_after(rollout, rollout.judged_to or 0, BATCH)
        if not _update_verdict(rollout, rows):
            return
        caught_up = len(rows) < BATCH
        if caught_up or _next_action(rollout) in _URGENT:
            break
    action = _next_action(rollout)
    # Calls that have not been read yet may tell another story, so only an abort or a hold goes ahead without them.
    if action in _URGENT or (action and caught_up):
        _apply(action, rollout)


def _count_late_calls(rollout: Rollout) -> None:
    """Calls that were in flight or unread when the release ended join its totals, and leave its verdict alone."""
    evidence, judged = evidence_of(rollout), []
    rows = calls_after(rollout, rollout.judged_to or 0, BATCH)
    for row in rows:
        if (call := observe(row)) and row.version_reason == Reason.NAMED:
            evidence.add_named(call)
        elif call:
            judged.append((row, evidence.count(call)))
    with transaction.atomic():
        unchanged = Rollout.objects.filter(pk=rollout.pk, judged_to=rollout.judged_to)
        if rows and unchanged.update(judged_to=rows[-1].seq, evidence=dump_evidence(evidence)):
            note_events(judged)


def _update_verdict(rollout: Rollout, rows: list[Any]) -> bool:
    """Brings the rollout and its row up to date. Returns False when another process did so first, or it has ended."""
    evidence = evidence_of(rollout)
    if rollout.judged_to is None:
        for call in stable_history(rollout):
            evidence.follow_stable(call)
    counted, judged = _add_calls(rollout, evidence, rows)
    verdict = verdict_of(rollout, evidence)
    columns = {
        "judged_to": rows[-1].seq if rows else rollout.judged_to or 0,
        "verdict": verdict.status,
        "verdict_reason": verdict.reason,
        "marks": marks.weigh_marks(rollout),
    }
    if all(getattr(rollout, name) == value for name, value in columns.items()):
        return True
    columns["evidence"] = dump_evidence(evidence)
    with transaction.atomic():
        row = Rollout.objects.filter(pk=rollout.pk, state=Rollout.State.RUNNING, judged_to=rollout.judged_to)
        if not row.filter(step_started_at=rollout.step_started_at).update(**columns):
            return False
        CountedKey.objects.bulk_create(CountedKey(rollout=rollout, event=event, key=key) for event, key in counted)
        note_events(judged)
        if verdict.status is Status.WORSE and rollout.verdict != Status.WORSE:
            rollout.note(
                RolloutEvent.Kind.WORSE, SYSTEM.name, Message("Judged worse than stable."), reason=verdict.reason
            )
    for name, value in columns.items():
        setattr(rollout, name, value)
    return True


def _add_calls(
    rollout: Rollout, evidence: Evidence, rows: list[Any]
) -> tuple[Counted, list[tuple[Any, list[JudgedEvent]]]]:
    """Returns the keys that these calls counted for the first time, and each judged row with its events."""
    calls = [(row, call) for row in rows if (call := observe(row))]
    keys = {call.key for _, call in calls if call.may_count}
    before = set(rollout.counted_keys.filter(key__in=keys).values_list("event", "key"))
    counted, judged, watch = set(before), [], watch_of(rollout)
    for row, call in calls:
        if row.version_reason == Reason.NAMED:
            evidence.add_named(call)
        else:
            judged.append((row, evidence.add(call, counted, watch)))
    return counted - before, judged


def _next_action(rollout: Rollout) -> Action | None:
    if not rollout.running:
        return None
    if rollout.auto and rollout.verdict == Status.WORSE:
        return Action.ABORT
    if rollout.held:
        return None
    if evidence_of(rollout).results.finding or rollout.marks.get("odds", 0) >= marks.HOLD_AT:
        return Action.HOLD
    if changed_in_shadow(rollout):
        return Action.HOLD
    if rollout.paused:
        return None
    if rollout.auto and rollout.verdict == Status.HEALTHY and verdict_of(rollout).status is Status.HEALTHY:
        return Action.PROMOTE if plan_of(rollout).next_percent is None else Action.STEP
    return None


def _apply(action: Action, seen: Rollout) -> None:
    holds = action is Action.HOLD
    reason, changes = (grounds_in_shadow(seen) or grounds_for_hold(seen)) if holds else (seen.verdict_reason, [])
    with changing_skill(seen.skill.name, action, actor=SYSTEM, reason=reason) as change:
        rollout = get_rollout(seen.pk)
        rollout.marks = marks.weigh_marks(rollout)
        if _next_action(rollout) is not action:  # an operator, or another process, was quicker
            return
        if action is Action.HOLD:
            hold_rollout(change, rollout, reason, changes)
        elif action is Action.STEP:
            step = {"shadow": False} if rollout.shadow else {"percent": plan_of(rollout).next_percent}
            apply_plan(change, rollout, changed_plan(rollout, step), actor=SYSTEM, reason=reason)
        else:
            finish(change, rollout, promote=action is Action.PROMOTE, actor=SYSTEM, reason=reason)
