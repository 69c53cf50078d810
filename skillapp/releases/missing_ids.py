"""Warns when callers send no user or session id, since a release then cannot keep a person on one version."""

from collections import Counter
from datetime import timedelta

from django.utils import timezone

from skillapp.calllog.judged import LIVE_SOURCES
from skillapp.config.message import Message, comma_list, joined
from skillapp.models.calls import Call
from skillapp.releases.split import Reason

_LATEST_CALLS = 200
_RECENT = timedelta(days=1)
_WARN_FROM = 0.1
_SPLIT = (Reason.STABLE, Reason.CANARY, Reason.ANONYMOUS)
_MOST_CALLERS = 3


def id_warning(skill: str, *, breaking: bool) -> str:
    """It reads the skill's latest calls, so it warns before a release starts, and stops once callers are fixed."""
    latest = Call.objects.filter(skill=skill, at__gte=timezone.now() - _RECENT).order_by("-at", "-seq")
    rows = latest.values_list("source", "version_reason", "caller", "user_id", "session_id", named=True)[:_LATEST_CALLS]
    calls = [row for row in rows if row.source in LIVE_SOURCES and row.version_reason in _SPLIT]
    callers = Counter(call.caller for call in calls if not (call.user_id or call.session_id))
    if not callers or callers.total() < _WARN_FROM * len(calls):
        return ""
    counted = Message(
        "The latest call had no user or session id.",
        "{missing:,} of the latest {count:,} calls had no user or session id.",
        missing=callers.total(),
        count=len(calls),
    )
    if breaking:
        effect = Message("Such calls stay on stable, so they never test the canary.")
    else:
        effect = Message("One person can therefore get both versions in turn.")
    names = comma_list(name for name, _ in callers.most_common(_MOST_CALLERS))
    return joined(counted, effect, Message("Have {callers} send `user_id` or `session_id`.", callers=names))
