"""A release's time in shadow: what may be shadowed, the stored pairs, the report, and leaving."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from django.db import transaction

from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.workflow_effects import all_read
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Conflict
from skillapp.models.calls import Call
from skillapp.models.catalog import Version
from skillapp.models.releases import Rollout
from skillapp.releases.holds import excerpts
from skillapp.releases.pairs import OUTCOME, Change, FieldEvidence, Pair, change_of
from skillapp.releases.plan import Plan, first_plan
from skillapp.releases.queries import dump_shadow_evidence, plan_of, shadow_evidence_of, watched_paths
from skillapp.releases.report_schema import FieldStatus, ResultChange, ShadowField, ShadowReport
from skillapp.releases.result_evidence import DIFFERS
from skillapp.releases.shadow_verdict import how_often, pairs_wanted, what_differs
from skillapp.results.differences import differences
from skillapp.results.evidence import describe_change
from skillapp.results.shortening import is_whole

_WITH_VALUES = 20
_NAMED_IN_REASON = 5
_ExampleCalls = Callable[[tuple[str, str] | None], list[Call]]


def require_read_only(stable: Version, canary: Version) -> None:
    if not all_read(canary.skill, stable, canary):
        message = Message("{name} may write, so its calls cannot be repeated in shadow.", name=canary.skill.name)
        hint = Message("Shadow needs `effects: read` in both versions, their steps and fallbacks. Release it without.")
        raise Conflict(message, code="NOT_READ_ONLY", hint=hint).at("shadow")
    rules = (with_overrides(version.spec, canary.skill.overrides).approval for version in (stable, canary))
    if any(rule and not rule.when for rule in rules):
        message = Message("Every call to {name} needs approval, so none can be repeated.", name=canary.skill.name)
        raise Conflict(message, code="APPROVAL_REQUIRED", hint=Message("Release it without shadow.")).at("shadow")


def changed_plan(rollout: Rollout, settings: Mapping[str, Any]) -> Plan:
    """Returns the release's plan with these settings. Giving it a share takes it out of shadow."""
    plan = plan_of(rollout).changed(settings)
    if settings.get("shadow") and (plan.percent or not rollout.shadow):
        message = Message("A release is in shadow only from its start until it gets a share.")
        raise Conflict(message, code="NOT_IN_SHADOW", hint=Message("Leave `shadow` out, or start another release."))
    if not rollout.shadow or (plan.shadow and not plan.percent):
        return plan
    if shadow_evidence_of(rollout).failing:
        message = Message("{number} fails in shadow, so it is given no users.", number=rollout.canary.number)
        raise Conflict(message, code="FAILS_IN_SHADOW", hint=Message("Abort the release."))
    percent = rollout.percent_after_shadow if settings.get("percent") is None else plan.percent
    return first_plan(dict(plan) | {"shadow": False, "percent": percent})


def store_pair(rollout_id: int, pair: Pair) -> None:
    """Every server process adds its own pairs, so they take turns at the row."""
    with transaction.atomic():
        row = Rollout.objects.filter(pk=rollout_id, state=Rollout.State.RUNNING, shadow=True)
        if rollout := row.select_for_update().only("shadow_evidence").first():
            evidence = shadow_evidence_of(rollout)
            evidence.add(pair)
            row.update(shadow_evidence=dump_shadow_evidence(evidence))


def changed_in_shadow(rollout: Rollout) -> list[FieldEvidence]:
    return shadow_evidence_of(rollout).changed(watched_paths(rollout)) if rollout.shadow else []


def grounds_in_shadow(rollout: Rollout) -> tuple[str, list[ResultChange]] | None:
    """Returns the reason for a hold and the changes that resuming would accept, if the pairs show any."""
    if not (fields := changed_in_shadow(rollout)):
        return None
    calls, changes = _example_calls(fields), []
    for field in fields:
        shown, message = _example(field, calls), what_differs(field)
        if shown.get("stable") and field.path != OUTCOME:
            before, after = ([call.result] for call in calls(field.example))
            message = Message("{change}.", change=describe_change(field.path, before, after))
        changes.append(ResultChange(kind=DIFFERS, path=field.path, message=message, **shown))
    others = comma_list(f"`{field.path}`" for field in fields[1:_NAMED_IN_REASON] if field.path)
    also = Message("The results also changed at {paths}.", paths=others) if others else ""
    return joined(changes[0].message, how_often(fields[0], shadow_evidence_of(rollout)), also), changes


def shadow_report(rollout: Rollout) -> ShadowReport | None:
    """Returns None for a release that never was in shadow."""
    if rollout.shadow_evidence is None:
        return None
    evidence, watched = shadow_evidence_of(rollout), watched_paths(rollout)
    doubts = [*evidence.changed(watched), *evidence.in_doubt(watched)]

    def status(field: FieldEvidence) -> FieldStatus:
        if field.change is Change.ADDED:
            return FieldStatus.ADDED
        if field in doubts:
            return FieldStatus.DIFFERS
        if field.change is not Change.FAILED and not watched(field.path):
            return FieldStatus.ACCEPTED if [DIFFERS, field.path] in rollout.accepted else FieldStatus.IGNORED
        return FieldStatus.VARIES if field.varied else FieldStatus.RARE

    fields = sorted(evidence.fields, key=lambda field: (list(FieldStatus).index(status(field)), -field.differed))
    calls = _example_calls(fields)
    rows = [
        ShadowField(
            path=field.path,
            change=field.change,
            status=status(field),
            differed=field.differed,
            varied=field.varied,
            **_example(field, calls),
        )
        for field in fields
    ]
    wanted = pairs_wanted(plan_of(rollout))
    return ShadowReport(pairs=evidence.pairs, pairs_wanted=wanted, repeats=evidence.repeats, fields=rows)


def _example_calls(fields: list[FieldEvidence]) -> _ExampleCalls:
    """Reads the live call and the shadow of an example, one pair at a time, since results may be large."""
    wanted = {field.example for field in fields[:_WITH_VALUES]}

    @lru_cache(maxsize=1)
    def read(example: tuple[str, str] | None) -> list[Call]:
        ids = example if example and example in wanted else ()
        found = Call.objects.only("id", "outcome", "error_code", "result").in_bulk(ids, field_name="id")
        return [found[call_id] for call_id in ids if call_id in found]

    return read


def _example(field: FieldEvidence, calls: _ExampleCalls) -> dict[str, Any]:
    """Returns the two calls' ids and their values at the field, as far as the log has them."""
    if len(pair := calls(field.example)) < 2:
        return {}
    live, shadow = pair
    before: Iterable[Any]
    after: Iterable[Any]
    if field.path == OUTCOME:
        before, after = ([call.error_code or call.outcome] for call in (live, shadow))
    elif not is_whole(live.result, shadow.result):
        before = after = ()
    else:
        found = [each for each in differences(live.result, shadow.result) if change_of(each) == field.key]
        before = [each.before for each in found if each.kind != "added"]
        after = [each.after for each in found if each.kind != "removed"]
    texts = {"stable": excerpts("", before), "canary": excerpts("", after)}
    return texts | {"stable_call": live.id, "canary_call": shadow.id}
