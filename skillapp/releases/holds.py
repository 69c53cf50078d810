"""Holds a release whose canary answers differently, with the evidence that a person needs to decide."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from skillapp.access.actor import SYSTEM
from skillapp.calllog.judged import judged_calls
from skillapp.catalog.changes import SkillChange
from skillapp.catalog.lifecycle import pause
from skillapp.models.calls import Call
from skillapp.models.releases import Rollout
from skillapp.releases import explanations
from skillapp.releases.marks import weigh_marks
from skillapp.releases.queries import evidence_of, versions_of, watch_of
from skillapp.releases.report_schema import ResultChange
from skillapp.results.evidence import describe_change
from skillapp.results.flags import FlagKind
from skillapp.results.paths import values_at
from skillapp.results.rules import is_structural
from skillapp.results.shortening import REMOVED, is_whole

_CALLS_READ = 50
_EXCERPTS = 3
_EXCERPT_LENGTH = 300


def hold_rollout(change: SkillChange, rollout: Rollout, reason: str, changes: Sequence[ResultChange] = ()) -> None:
    """Gives every call to stable until a person decides. Resuming accepts `changes`."""
    rollout.changes = [each.model_dump() for each in changes]
    rollout.save(update_fields=["changes"])
    pause(change, rollout, Rollout.Pause.WRONG_RESULTS, actor=SYSTEM, reason=reason)


def grounds_for_hold(rollout: Rollout) -> tuple[str, list[ResultChange]]:
    """Returns the reason and the changes that the flags show, or else the reason that the marks give."""
    evidence, versions = evidence_of(rollout), versions_of(rollout)
    results = evidence.results
    if not (places := results.changes()):
        marks = weigh_marks(rollout)
        marked = (marks.get("canary", 0), evidence.canary.calls), (marks.get("stable", 0), evidence.stable.calls)
        return explanations.wrong_results(*marked, versions), []
    answered = Call.objects.filter(skill=rollout.skill.name, outcome="ok").only("id", "arguments", "result", "flags")
    flagged = answered.filter(judged_calls(), rollout_id=rollout.pk, version_reason="canary").exclude(flags=[])
    canary = list(flagged.order_by("-seq")[:_CALLS_READ])
    stable = list(answered.filter(version=versions.stable).order_by("-at", "-seq")[:_CALLS_READ])
    changes = [_change(rollout, kind, path, stable, canary) for kind, path in places]
    counts = results.canary.at(*places[0]), results.stable.at(*places[0])
    return explanations.changed_results(changes[0].message, *counts, [path for _, path in places], versions), changes


def excerpts(path: str, results: Iterable[Any]) -> list[str]:
    """Returns the first few values at a path, as short JSON texts."""
    values = [value for result in results for value in values_at(result, path)][:_EXCERPTS]
    texts = (json.dumps(value, ensure_ascii=False) for value in values)
    return [text if len(text) <= _EXCERPT_LENGTH else f"{text[:_EXCERPT_LENGTH]}…" for text in texts]


def _change(rollout: Rollout, kind: FlagKind, path: str, stable: list[Call], canary: list[Call]) -> ResultChange:
    watch, logged = watch_of(rollout), rollout.skill.log_payloads

    def said(call: Call) -> list[str]:
        messages = (flag["message"] for flag in call.flags if (flag["kind"], flag["path"]) == (kind, path))
        return [message for message in messages if watch.counts(kind, path, message)]

    canary, stable = [call for call in canary if said(call)], [call for call in stable if not said(call)]
    structural = any(is_structural(said(call)[0]) for call in canary)
    # Two answers to one question are the clearest evidence, so such a pair comes first.
    pairs = [(was, now) for now in canary for was in stable if was.arguments == now.arguments != REMOVED]
    if pairs:
        stable, canary = map(list, zip(*{now.id: (was, now) for was, now in pairs}.values(), strict=True))
    before, after = ([call.result for call in calls if logged and is_whole(call.result)] for calls in (stable, canary))
    if kind is FlagKind.UNUSUAL and after and any(values_at(result, path) for result in before):
        message: str = describe_change(path, before, after)
    else:
        message = said(canary[0])[0] if canary else explanations.flagged(kind)
    return ResultChange(
        kind=kind,
        path=path,
        message=message,
        structural=structural,
        stable=excerpts(path, before),
        canary=excerpts(path, after),
        stable_call=stable[0].id if stable else "",
        canary_call=canary[0].id if canary else "",
    )
