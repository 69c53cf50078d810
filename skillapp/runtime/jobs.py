"""The timed work that a server does."""

import time

from skillapp.access.keys import store_last_uses
from skillapp.agent.retention import delete_expired as delete_expired_dispatches
from skillapp.calllog.otlp.counts import delete_old_counts
from skillapp.calllog.otlp.importing import LateCalls
from skillapp.calllog.otlp.recent_traces import delete_old_traces
from skillapp.calllog.payload_budget import keep_to_budget
from skillapp.calllog.retention import delete_expired as delete_expired_calls
from skillapp.calls.files.store import delete_expired_files
from skillapp.calls.stored_claims import delete_expired_claims
from skillapp.calls.waiting.store import expire_and_delete
from skillapp.monitoring.alerts.deliveries import deliver_due
from skillapp.monitoring.alerts.evaluation import check_rules, prune_alerts
from skillapp.monitoring.approval_notices import announce_approvals
from skillapp.monitoring.review.weekly import send_due_review
from skillapp.publishing.imports import discard_old_uploads
from skillapp.publishing.sources.schedule import refresh_due_sources
from skillapp.releases.judging import JudgingPace, judge_rollouts, prune_counted_keys
from skillapp.runtime.runtime import Runtime
from skillapp.runtime.scheduler import TimedJob
from skillapp.workflows.queries import delete_expired_runs

_KEY_USE_SECONDS = 20


def _store_key_uses(runtime: Runtime) -> None:
    store_last_uses(runtime.catalog.known_keys.values(), since=time.time() - 3 * _KEY_USE_SECONDS)


def _late_calls(_: Runtime) -> LateCalls:
    return LateCalls()


JOBS = [
    TimedJob("feedback", 5, lambda runtime: runtime.feedback.refresh(), leased=False),
    TimedJob("search-learning", 5, lambda runtime: runtime.discovery.learn(runtime.snapshot), leased=False),
    TimedJob("agent-retention", 60, lambda _: delete_expired_dispatches()),
    TimedJob("alerts", 15, lambda _: check_rules()),
    TimedJob("deliveries", 1, lambda _: deliver_due()),
    TimedJob("weekly-review", 60, lambda _: send_due_review()),
    TimedJob("sources", 30, lambda _: refresh_due_sources()),
    TimedJob("old-alerts", 3600, lambda _: prune_alerts()),
    TimedJob("snapshot", 0.25, lambda runtime: runtime.catalog.refresh(), leased=False),
    TimedJob("search-index", 2, lambda runtime: runtime.discovery.index_ahead(runtime.snapshot), leased=False),
    TimedJob("signing-keys", 60, lambda runtime: runtime.authenticator.refresh_keys(), leased=False),
    TimedJob("profiles", 0.5, Runtime.refresh_profiles, leased=False),
    TimedJob("learning", 0.25, Runtime.learn_profiles, leased=False),
    TimedJob("key-uses", _KEY_USE_SECONDS, _store_key_uses, leased=False),
    TimedJob("background-calls", 0.25, lambda runtime: runtime.background.wake(), leased=False),
    TimedJob("expired-calls", 2, lambda _: expire_and_delete()),
    TimedJob("expired-files", 30, lambda _: delete_expired_files()),
    TimedJob("approval-notices", 1, lambda _: announce_approvals()),
    TimedJob("expired-claims", 600, lambda runtime: delete_expired_claims()),
    TimedJob("retention", 30, lambda _: delete_expired_calls()),
    TimedJob("payload-budget", 5, lambda _: keep_to_budget()),
    TimedJob("late-calls", 2, lambda runtime: runtime.part(_late_calls).withdraw_their_spans()),
    TimedJob("old-traces", 30, lambda _: delete_old_traces()),
    TimedJob("old-span-counts", 3600, lambda _: delete_old_counts()),
    TimedJob("old-uploads", 600, lambda _: discard_old_uploads(), leased=False),
    TimedJob("verdicts", 0.25, lambda _: judge_rollouts(), only_if=JudgingPace().is_due),
    TimedJob("release-keys", 3600, lambda _: prune_counted_keys()),
    TimedJob("run-retention", 60, lambda _: delete_expired_runs()),
]
