"""What operators do to a gray release.

Each operation takes `expected`, the id of the release that the person was looking at, and then touches no other.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.catalog.changes import SkillChange, changing_skill
from skillapp.catalog.lifecycle import (
    end_rollout,
    make_stable,
    note_approval,
    pause,
    require_ready,
    resume,
    running_rollout,
)
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.second_person import require_second_person
from skillapp.catalog.version_state import describe_state, last_rollout, require_new_reason, state_of
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Conflict, Refusal
from skillapp.models.access import ApiKey
from skillapp.models.catalog import Skill, Version
from skillapp.models.releases import Rollout, RolloutEvent, new_salt
from skillapp.releases.declared import declared_paths
from skillapp.releases.observations import stable_results
from skillapp.releases.plan import Plan, first_plan
from skillapp.releases.queries import columns_of, get_rollout, plan_of, verdict_of
from skillapp.releases.report import audit_evidence
from skillapp.releases.shadow import changed_plan, require_read_only
from skillapp.spec.contract import diff_contracts


def start_rollout(
    name: str,
    number: str,
    settings: Mapping[str, Any],
    *,
    actor: Actor,
    reason: str = "",
    override_gates: bool = False,
    salt: str = "",
    repeatable: bool = False,
) -> Rollout:
    """`settings` are fields of `Plan`. Releases with one `salt` choose the same end users for their canaries.

    With `repeatable`, a release of this version that runs or was promoted is returned as it is, and one that was
    withdrawn starts again only for a new reason.
    """
    authorize(actor, Right.OPERATE, name)
    plan = first_plan(settings)
    with changing_skill(name, "rollout.start", actor=actor, reason=reason) as change:
        canary = get_version(change.skill, number)
        if repeatable and (earlier := _started_before(canary, reason)):
            return get_rollout(earlier.pk)
        stable = _stable_to_compare(change.skill, canary)
        if overridden := require_ready(canary, actor=actor, reason=reason, override_gates=override_gates):
            change.after["overridden_gates"] = overridden
        _require_enabled(change.skill)
        _require_keys(set(plan.named_keys))
        in_shadow: dict[str, Any] = {}
        if plan.shadow:
            require_read_only(stable, canary)
            in_shadow = {"shadow_evidence": {}, "percent_after_shadow": settings.get("percent")}
            plan = plan.changed({"percent": 0})
        note_approval(canary, actor)
        breaking = diff_contracts(stable.spec, canary.spec).breaking
        declared = declared_paths(stable.spec, canary.spec, stable_results(change.skill.name, stable.number))
        rollout = change.skill.rollouts.create(
            stable=stable,
            canary=canary,
            breaking=breaking,
            declared=declared,
            started_by=actor.name,
            salt=salt or new_salt(),
            **columns_of(plan),
            **in_shadow,
        )
        Rollout.objects.filter(pk=rollout.pk).update(verdict_reason=verdict_of(rollout).reason)
        rollout.note(RolloutEvent.Kind.STARTED, actor.name, _started(canary.number, plan), reason=reason)
        change.after |= {"canary": canary.number, **plan.model_dump(mode="json")}
    return get_rollout(rollout.pk)


def change_rollout(
    name: str, settings: Mapping[str, Any], *, actor: Actor, reason: str = "", expected: int | None = None
) -> Rollout:
    with _changing_rollout(name, "rollout.change", actor, reason, expected) as (change, rollout):
        plan = changed_plan(rollout, settings)
        if not _only_narrows(plan_of(rollout), plan):
            require_second_person(rollout.canary, actor)
        _require_keys(set(plan.named_keys) - set(rollout.named_keys))
        apply_plan(change, rollout, plan, actor=actor, reason=reason)
    return get_rollout(rollout.pk)


def leave_shadow(name: str, *, actor: Actor, reason: str = "", expected: int | None = None) -> Rollout:
    """Gives the canary its first share, whether or not enough pairs agree."""
    return change_rollout(name, {"shadow": False}, actor=actor, reason=reason, expected=expected)


def pause_rollout(name: str, *, actor: Actor, reason: str = "", expected: int | None = None) -> Rollout:
    """The split stays as it is, and an automatic release is still aborted if its canary proves worse."""
    with _changing_rollout(name, "rollout.pause", actor, reason, expected) as (change, rollout):
        pause(change, rollout, Rollout.Pause.OPERATOR, actor=actor, reason=reason)
    return get_rollout(rollout.pk)


def resume_rollout(name: str, *, actor: Actor, reason: str = "", expected: int | None = None) -> Rollout:
    """Resuming a held release accepts the changes that it was held for."""
    with _changing_rollout(name, "rollout.resume", actor, reason, expected) as (change, rollout):
        _require_enabled(change.skill)
        if rollout.paused:
            require_second_person(rollout.canary, actor)
            resume(change, rollout, actor=actor, reason=reason)
    return get_rollout(rollout.pk)


def promote_rollout(name: str, *, actor: Actor, reason: str = "", expected: int | None = None) -> Rollout:
    with _changing_rollout(name, "rollout.promote", actor, reason, expected) as (change, rollout):
        require_second_person(rollout.canary, actor)
        reason = reason or Message("Promoted by {name}.", name=actor.name)
        finish(change, rollout, promote=True, actor=actor, reason=reason)
    return get_rollout(rollout.pk)


def abort_rollout(name: str, *, actor: Actor, reason: str = "", expected: int | None = None) -> Rollout:
    with _changing_rollout(name, "rollout.abort", actor, reason, expected) as (change, rollout):
        reason = reason or Message("Aborted by {name}.", name=actor.name)
        finish(change, rollout, promote=False, actor=actor, reason=reason)
    return get_rollout(rollout.pk)


def conclude_rollout(
    name: str, number: str = "", *, promote: bool, actor: Actor, reason: str = "", repeatable: bool = False
) -> Rollout:
    """Promotes or aborts the release of this version, or else the running one.

    With `repeatable`, a release that has ended that way already is returned as it is.
    """
    authorize(actor, Right.OPERATE, name)
    skill = get_skill(name)
    meant = last_rollout(get_version(skill, number)) if number else skill.rollouts.order_by("pk").last()
    if meant is None and number:
        message = Message("{name} {number} has had no release.", name=name, number=number)
        raise Conflict(message, code="NO_ROLLOUT", hint=Message("Nothing was changed."))
    conclude = promote_rollout if promote else abort_rollout
    try:
        return conclude(name, actor=actor, reason=reason, expected=meant.pk if meant else None)
    except Conflict as conflict:
        if not (repeatable and meant and conflict.code == "NO_ROLLOUT"):
            raise
        ended = get_rollout(meant.pk)
        state = state_of(ended.canary)
        if ended.state != (Rollout.State.PROMOTED if promote else Rollout.State.ABORTED):
            raise
        if (state == "stable") != promote:
            conflict.message = joined(conflict.message, describe_state(ended.canary, state))
            raise
        return ended


ACTIONS = {
    "pause": pause_rollout,
    "resume": resume_rollout,
    "promote": promote_rollout,
    "abort": abort_rollout,
    "leave_shadow": leave_shadow,
}


def apply_plan(change: SkillChange, rollout: Rollout, plan: Plan, *, actor: Actor, reason: str) -> None:
    before, after = plan_of(rollout).model_dump(mode="json"), plan.model_dump(mode="json")
    change.before |= before
    change.after |= after
    columns = columns_of(plan)
    if plan.percent != rollout.percent or plan.shadow != rollout.shadow:
        columns["step_started_at"] = timezone.now()
        text = (
            Message("Left shadow, and went to {percent:g}%.", percent=plan.percent)
            if rollout.shadow
            else Message("Raised to {percent:g}%.", percent=plan.percent)
            if plan.percent > rollout.percent
            else Message("Lowered to {percent:g}%.", percent=plan.percent)
        )
        rollout.percent = plan.percent
        rollout.note(RolloutEvent.Kind.PERCENT, actor.name, text, reason=reason)
    if any(before[name] != after[name] for name in ("watch_results", "ignore")):
        columns |= {"watch_round": rollout.watch_round + 1, "step_started_at": timezone.now()}
    told = "percent", "shadow"
    if others := [_setting(key, new) for key, new in after.items() if key not in told and new != before[key]]:
        text = Message("Set {settings}.", settings=joined(*others, separator="; "))
        rollout.note(RolloutEvent.Kind.CHANGED, actor.name, text, reason=reason)
    Rollout.objects.filter(pk=rollout.pk).update(**columns)


def finish(change: SkillChange, rollout: Rollout, *, promote: bool, actor: Actor, reason: str) -> None:
    change.after |= {"canary": rollout.canary.number, "evidence": audit_evidence(rollout)}
    if promote:
        make_stable(change.skill, rollout.canary)
    end_rollout(change, reason, actor=actor)


@contextmanager
def _changing_rollout(
    name: str, action: str, actor: Actor, reason: str, expected: int | None
) -> Iterator[tuple[SkillChange, Rollout]]:
    with changing_skill(name, action, actor=actor, reason=reason) as change:
        rollout = running_rollout(change.skill)
        if rollout is None or expected not in (None, rollout.pk):
            raise _not_running(change.skill, expected)
        yield change, rollout


def _only_narrows(old: Plan, new: Plan) -> bool:
    """The change takes users off the canary, and leaves the terms by which it is judged and advanced as they are."""
    audience = {"percent", "named_users", "named_keys"}
    return (
        new.percent <= old.percent
        and set(new.named_users) <= set(old.named_users)
        and set(new.named_keys) <= set(old.named_keys)
        and new.model_dump(exclude=audience) == old.model_dump(exclude=audience)
    )


def _not_running(skill: Skill, expected: int | None) -> Conflict:
    last = (skill.rollouts.filter(pk=expected) if expected else skill.rollouts).last()
    if last is None:
        return Conflict(
            Message("{name} has no release running.", name=skill.name),
            code="NO_ROLLOUT",
            hint=Message("Start one with a version."),
        )
    names = {"skill": skill.name, "canary": last.canary.number}
    message = (
        Message("The release of {skill} {canary} was already promoted.", **names)
        if last.state == Rollout.State.PROMOTED
        else Message("The release of {skill} {canary} was already aborted.", **names)
    )
    return Conflict(joined(message, last.end_reason), code="NO_ROLLOUT", hint=Message("Nothing was changed."))


def _started_before(canary: Version, reason: str) -> Rollout | None:
    last, is_stable = last_rollout(canary), canary == canary.skill.stable
    if last and last.state == (Rollout.State.PROMOTED if is_stable else Rollout.State.RUNNING):
        return last
    if is_stable:
        raise _already_stable(canary)
    if canary.rolled_back or (last and last.state == Rollout.State.ABORTED):
        require_new_reason(canary, reason)
    return None


def _already_stable(version: Version) -> Conflict:
    message = Message("{name} {number} is the stable version already.", name=version.skill.name, number=version.number)
    return Conflict(message, code="ALREADY_STABLE", hint=Message("Publish a new version, then release that."))


def _stable_to_compare(skill: Skill, canary: Version) -> Version:
    if running := running_rollout(skill):
        message = Message(
            "{name} {number} is being released already, by {started_by}.",
            name=skill.name,
            number=running.canary.number,
            started_by=running.started_by,
        )
        raise Conflict(message, code="ROLLOUT_RUNNING", hint=Message("Promote or abort that release first."))
    if skill.stable is None:
        message = Message(
            "{name} has no stable version to compare {number} with.", name=skill.name, number=canary.number
        )
        raise Conflict(message, code="NO_STABLE_VERSION", hint=Message("Activate it instead."))
    if canary == skill.stable:
        raise _already_stable(canary)
    if not (canary.spec.callable and skill.stable.spec.callable):
        message = Message(
            "{name} is read and never called, so there would be no calls to split or judge.", name=skill.name
        )
        raise Conflict(message, code="NOT_CALLABLE", hint=Message("Activate the version instead."))
    return skill.stable


def _require_enabled(skill: Skill) -> None:
    if not skill.enabled:
        message = Message("{name} is disabled, so its release would get no calls.", name=skill.name)
        raise Conflict(message, code="SKILL_DISABLED", hint=Message("Enable it first."))


def _require_keys(names: set[str]) -> None:
    if unknown := names - set(ApiKey.objects.values_list("name", flat=True)):
        message = Message("There is no API key named {names}.", names=comma_list(map(repr, sorted(unknown)[:5])))
        raise Refusal(
            message,
            hint=Message("Give a key's name, not the key."),
            fields=[{"field": "named_keys", "message": message}],
        )


def _started(canary: str, plan: Plan) -> Message:
    start = {"canary": canary, "percent": plan.percent}
    if plan.shadow and plan.auto:
        return Message("Automatic release of {canary} started in shadow.", canary=canary)
    if plan.shadow:
        return Message("Manual release of {canary} started in shadow.", canary=canary)
    if plan.auto:
        return Message("Automatic release of {canary} started at {percent:g}%.", **start)
    return Message("Manual release of {canary} started at {percent:g}%.", **start)


def _setting(name: str, value: Any) -> str:
    if name == "auto":
        return Message("the release to automatic") if value else Message("the release to manual")
    if name == "watch_results":
        return Message("results to be watched") if value else Message("results not to be watched")
    values = value if isinstance(value, list) else [value]
    shown = ", ".join(each if isinstance(each, str) else f"{each:,.10g}" for each in values) or Message("none")
    return {
        "min_calls": Message("min calls to {value}", value=shown),
        "min_keys": Message("min keys to {value}", value=shown),
        "min_seconds": Message("min seconds to {value}", value=shown),
        "fault_margin": Message("fault margin to {value}", value=shown),
        "rejection_margin": Message("rejection margin to {value}", value=shown),
        "slow_margin": Message("slow margin to {value}", value=shown),
        "steps": Message("steps to {value}", value=shown),
        "named_users": Message("named users to {value}", value=shown),
        "named_keys": Message("named keys to {value}", value=shown),
        "ignore": Message("ignored fields to {value}", value=shown),
    }[name]
