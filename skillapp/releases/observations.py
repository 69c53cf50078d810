"""Reads the call log as the verdict sees it."""

import hashlib
import json
from datetime import timedelta
from typing import Any

from django.db.models import Case, F, QuerySet, Value, When
from django.db.models.functions import NullIf

from skillapp.calllog.judged import LIVE_SOURCES
from skillapp.models.calls import Call
from skillapp.models.fields import MessageJSON, PayloadText
from skillapp.models.releases import Rollout
from skillapp.releases.evidence import Observation
from skillapp.releases.split import Reason
from skillapp.results.flags import Flag, FlagKind
from skillapp.results.shortening import is_whole

_FAULTS = ("fault", "timeout")
_PLACED = (Reason.STABLE, Reason.CANARY, Reason.NAMED)
_HISTORY = 200
_RESULTS = 20


def calls_after(rollout: Rollout, seq: int, limit: int) -> list[Any]:
    return list(_rows(Call.objects.filter(rollout_id=rollout.pk, seq__gt=seq).order_by("seq"))[:limit])


def stable_history(rollout: Rollout) -> list[Observation]:
    """Stable's last calls before the release, oldest first: its usual speed, and whether it was failing already."""
    period = rollout.started_at - timedelta(days=1), rollout.started_at
    calls = Call.objects.filter(skill=rollout.skill.name, at__range=period, version=rollout.stable.number)
    rows = _rows(calls.exclude(rollout_id=rollout.pk).order_by("-at", "-seq"))[:_HISTORY]
    return [call for row in list(rows)[::-1] if (call := observe(row))]


def stable_results(skill: str, version: str) -> list[Any]:
    """Returns a few of the version's latest results that were logged and not flagged."""
    calls = Call.objects.filter(skill=skill, version=version, outcome="ok").order_by("-at", "-seq")[:_RESULTS]
    rows = calls.values_list("result", "flags")
    return [result for result, flags in rows if result is not None and is_whole(result) and not flags]


def observe(row: Any) -> Observation | None:
    """Returns None for a call that says nothing of either version."""
    if row.source not in LIVE_SOURCES or row.version_reason not in _PLACED or row.outcome == "refused":
        return None
    # An attempt that never started is the console's failing, not the version's.
    first: dict[str, Any] = next((attempt for attempt in row.attempts if attempt["outcome"] != "refused"), {})
    outcome = first.get("outcome", row.outcome)
    on_canary = row.version_reason != Reason.STABLE
    flags = [Flag(FlagKind(flag["kind"]), flag["path"], flag["message"]) for flag in row.flagged or ()]
    compared = on_canary and (flags or outcome in _FAULTS)
    arguments = _digest(json.dumps(row.sent, sort_keys=True, default=repr)) if compared else ""
    key = row.routing_key and _digest(row.routing_key)
    # Stable's workers are warm and the canary's are new, so timing a worker's first call would blame a good canary.
    run_ms = None if first.get("cold") else first.get("run_ms")
    return Observation(on_canary, row.rollout_percent, key, outcome, run_ms, arguments, flags)


def _rows(calls: QuerySet[Call]) -> QuerySet[Any, Any]:
    # Arguments may be large, and only the canary's are ever compared.
    sent = Case(When(version_reason=Reason.CANARY, then=F("arguments")), output_field=PayloadText())
    columns = ("seq", "source", "outcome", "version_reason", "rollout_percent", "routing_key", "attempts")
    flagged = NullIf("flags", Value("[]"), output_field=MessageJSON())  # most calls then have nothing to parse
    return calls.annotate(sent=sent, flagged=flagged).values_list(*columns, "sent", "flagged", named=True)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
