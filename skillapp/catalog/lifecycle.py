"""What operators do to a skill: on and off, which version serves, retire and restore."""

from django.utils import timezone

from skillapp.access.actor import SYSTEM, Actor
from skillapp.access.secrets import secret_trouble
from skillapp.access.teams import team_of_skill
from skillapp.catalog.changes import SkillChange, changing_skill
from skillapp.catalog.folders import approval_refusal
from skillapp.catalog.lookup import get_version
from skillapp.catalog.required_gates import unmet_gates
from skillapp.catalog.second_person import require_second_person
from skillapp.catalog.version_state import describe_state, require_new_reason, state_of
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, Refusal
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.models.releases import Rollout, RolloutEvent

_PAUSES = ("", Rollout.Pause.DISABLED, Rollout.Pause.OPERATOR, Rollout.Pause.WRONG_RESULTS)


def require_ready(version: Version, *, actor: Actor, reason: str, override_gates: bool = False) -> list[str]:
    """Refuses unless this actor may let it serve. Returns the gates that were overridden, for the audit entry."""
    _require_approver(version, actor)
    label = f"{version.skill.name} {version.number}"
    if version.skill.retired:
        raise Conflict(
            Message("{name} is retired.", name=version.skill.name),
            code="SKILL_RETIRED",
            hint=Message("Restore it first."),
        )
    if trouble := secret_trouble(version.spec.secrets, team_of_skill(version.skill.name)):
        raise Conflict(
            Message("{label} needs {what}.", label=label, what=trouble.what), code="SECRET_MISSING", hint=trouble.fix
        )
    if version.rolled_back and not reason.strip():
        raise Conflict(
            Message("{label} was rolled back.", label=label),
            code="REASON_REQUIRED",
            hint=Message("Give a reason to release it again."),
        )
    if version.declined_by and not reason.strip():
        raise Conflict(why_declined(version), code="REASON_REQUIRED", hint=Message("Give a reason to use it anyway."))
    unmet = unmet_gates(version)
    if unmet and not (override_gates and reason.strip()):
        message = Message("{label} has not passed the required gates: {unmet}.", label=label, unmet=comma_list(unmet))
        raise Conflict(message, code="GATES_NOT_PASSED", hint=Message("Run them, or override them and give a reason."))
    return unmet


def _require_approver(version: Version, actor: Actor) -> None:
    if refusal := approval_refusal(version, actor):
        raise refusal
    require_second_person(version, actor)


def why_declined(version: Version) -> str:
    words = {"name": version.declined_by, "skill": version.skill.name, "number": version.number}
    return Message('{name} declined {skill} {number}, and said: "{reason}"', reason=version.decline_reason, **words)


def note_approval(version: Version, actor: Actor) -> None:
    """Call it inside the audited change that lets the version serve."""
    version.approved_by = version.approved_by or actor.name
    version.declined_by = version.decline_reason = ""
    version.save(update_fields=["approved_by", "declined_by", "decline_reason"])


def enable_skill(name: str, *, actor: Actor, reason: str = "") -> None:
    with changing_skill(name, "skill.enable", actor=actor, reason=reason) as change:
        change.skill.enabled = True
        rollout = running_rollout(change.skill)
        if rollout and rollout.paused_for == Rollout.Pause.DISABLED:
            resume(change, rollout, actor=actor, reason=Message("The skill was enabled."))


def disable_skill(name: str, *, actor: Actor, reason: str = "") -> None:
    with changing_skill(name, "skill.disable", actor=actor, reason=reason) as change:
        change.skill.enabled = False
        if rollout := running_rollout(change.skill):
            pause(change, rollout, Rollout.Pause.DISABLED, actor=actor, reason=Message("The skill was disabled."))


def retire_skill(name: str, *, actor: Actor, reason: str = "") -> None:
    with changing_skill(name, "skill.retire", actor=actor, reason=reason) as change:
        change.skill.retired = True
        end_rollout(change, Message("The skill was retired."), actor=actor)


def restore_skill(name: str, *, actor: Actor, reason: str = "") -> None:
    with changing_skill(name, "skill.restore", actor=actor, reason=reason) as change:
        change.skill.retired = False


def activate_version(
    name: str,
    number: str,
    *,
    actor: Actor,
    reason: str = "",
    override_gates: bool = False,
    seen: int | None = None,
    repeatable: bool = False,
) -> None:
    """With `repeatable`, a version that was rolled back needs a reason that was not given for it before."""
    with changing_skill(name, "skill.activate", actor=actor, reason=reason, seen=seen) as change:
        version = get_version(change.skill, number)
        if version == change.skill.stable:
            return
        if overridden := require_ready(version, actor=actor, reason=reason, override_gates=override_gates):
            change.after["overridden_gates"] = overridden
        if repeatable and version.rolled_back:
            require_new_reason(version, reason)
        note_approval(version, actor)
        make_stable(change.skill, version)
        end_rollout(change, Message("{number} was activated.", number=version.number), actor=actor)


def roll_back_skill(name: str, leaving: str = "", *, actor: Actor, reason: str = "", seen: int | None = None) -> None:
    """`leaving` names the version to take out of service, so that asking twice does not go back two versions."""
    with changing_skill(name, "skill.rollback", actor=actor, reason=reason, seen=seen) as change:
        skill = change.skill
        if leaving and _has_left(get_version(skill, leaving)):
            return
        target = rollback_target(skill)
        if skill.stable is None or target is None:
            message = Message("{name} has no earlier stable version to return to.", name=name)
            hint = (
                Message("Abort its release, or disable the skill.")
                if running_rollout(skill)
                else Message("Activate another version, or disable the skill.")
            )
            raise Conflict(message, code="NO_EARLIER_VERSION", hint=hint)
        skill.versions.filter(pk=skill.stable.pk).update(rolled_back=True)
        skill.earlier_stables = skill.earlier_stables[: skill.earlier_stables.index(target.number)]
        skill.versions.filter(pk=target.pk).update(declined_by="", decline_reason="")
        skill.stable = target
        end_rollout(change, Message("The skill was rolled back to {number}.", number=target.number), actor=actor)


def _has_left(version: Version) -> bool:
    """Raises `Conflict` for a version that is neither stable nor withdrawn, since another must have been meant."""
    state = state_of(version)
    if state in ("stable", "rolled_back", "aborted"):
        return state != "stable"
    hint = Message("Abort its release instead.") if state == "canary" else Message("Nothing was changed.")
    raise Conflict(describe_state(version, state), code="NOT_STABLE", hint=hint)


def approve_version(name: str, number: str, *, actor: Actor, reason: str = "") -> None:
    """Lets a version have its secrets before it serves, so that it can be tried. Releasing it approves it too."""
    with changing_skill(name, "version.approve", actor=actor, reason=reason) as change:
        version = get_version(change.skill, number)
        _require_approver(version, actor)
        if change.skill.versions.filter(pk=version.pk, approved_by="").update(approved_by=actor.name):
            change.after["approved"] = version.number


def decline_version(name: str, number: str, *, actor: Actor, reason: str) -> None:
    """Takes a version out of those that wait. An operator can still release or activate it, with a reason."""
    with changing_skill(name, "version.decline", actor=actor, reason=reason) as change:
        version = get_version(change.skill, number)
        if not reason.strip():
            hint = Message("Say what its publisher should change.")
            raise Refusal(Message("Declining needs a reason."), code="REASON_REQUIRED", hint=hint).at("reason")
        if version.declined_by:
            return
        require_undecided(version)
        version.declined_by, version.decline_reason = actor.name, storable(reason.strip())
        version.save(update_fields=["declined_by", "decline_reason"])
        change.after["declined"] = version.number


def require_undecided(version: Version) -> None:
    """Raises `Conflict` if somebody has activated, released or declined the version."""
    words = {"name": version.skill.name, "number": version.number}
    rollout = running_rollout(version.skill)
    if version == version.skill.stable:
        message: str = Message("{name} {number} is the stable version already.", **words)
    elif rollout and rollout.canary_id == version.pk:
        message = Message(
            "{name} {number} is being released already, by {started_by}.", started_by=rollout.started_by, **words
        )
    elif version.declined_by:
        message = why_declined(version)
    else:
        return
    raise Conflict(message, code="ALREADY_DECIDED", hint=Message("Nothing was done."))


def rollback_target(skill: Skill) -> Version | None:
    return skill.versions.filter(number=skill.earlier_stables[-1]).first() if skill.earlier_stables else None


def make_stable(skill: Skill, version: Version) -> None:
    """Call it inside an audited change. `earlier_stables` holds each number once, and never the stable one."""
    earlier = [*skill.earlier_stables, skill.stable.number] if skill.stable else []
    skill.earlier_stables = [number for number in earlier if number != version.number]
    skill.stable = version
    version.was_stable, version.rolled_back = True, False
    version.save(update_fields=["was_stable", "rolled_back"])


def running_rollout(skill: Skill) -> Rollout | None:
    return skill.rollouts.filter(state=Rollout.State.RUNNING).first()


def pause(change: SkillChange, rollout: Rollout, cause: Rollout.Pause, *, actor: Actor, reason: str) -> None:
    """Pauses the steps. A pause is replaced only by a graver one."""
    if _PAUSES.index(cause) <= _PAUSES.index(rollout.paused_for):
        return
    rollout.paused_for, rollout.pause_reason = cause, reason
    rollout.save(update_fields=["paused_for", "pause_reason"])
    if not rollout.held:
        text = Message("Paused at {percent:g}%.", percent=rollout.percent)
    elif rollout.shadow:
        text = Message("Held in shadow.")
    else:
        text = Message("Held at {percent:g}%. Every call goes to stable.", percent=rollout.percent)
    rollout.note(RolloutEvent.Kind.PAUSED, actor.name, text, reason=reason)
    change.after["rollout"] = "paused"


def resume(change: SkillChange, rollout: Rollout, *, actor: Actor, reason: str) -> None:
    """The step starts afresh, so that time spent paused does not count as time under watch."""
    text = Message("Resumed at {percent:g}%.", percent=rollout.percent)
    if rollout.changes:
        text = Message("The change was accepted, and the release resumed at {percent:g}%.", percent=rollout.percent)
        change.after["accepted"] = [[each["kind"], each["path"]] for each in rollout.changes]
        change.after["accepted"] += [["structural", each["path"]] for each in rollout.changes if each.get("structural")]
        rollout.accepted += change.after["accepted"]
        rollout.changes, rollout.watch_round = [], rollout.watch_round + 1
    elif rollout.held:
        rollout.marks_since = timezone.now()
    rollout.paused_for, rollout.pause_reason, rollout.step_started_at = "", "", timezone.now()
    rollout.save(
        update_fields=[
            "paused_for",
            "pause_reason",
            "step_started_at",
            "marks_since",
            "changes",
            "accepted",
            "watch_round",
        ]
    )
    rollout.note(RolloutEvent.Kind.RESUMED, actor.name, text, reason=reason)
    change.after["rollout"] = "resumed"


def end_rollout(change: SkillChange, why: str, *, actor: Actor = SYSTEM) -> None:
    """A rollout compares its canary with one stable version, so it ends when that version leaves service."""
    rollout = running_rollout(change.skill)
    if rollout is None:
        return
    promoted = rollout.canary_id == change.skill.stable_id
    rollout.state = Rollout.State.PROMOTED if promoted else Rollout.State.ABORTED
    rollout.ended_at, rollout.end_reason = timezone.now(), why
    rollout.save(update_fields=["state", "ended_at", "end_reason"])
    if not promoted and (rollout.verdict == "worse" or rollout.paused_for == Rollout.Pause.WRONG_RESULTS):
        change.skill.versions.filter(pk=rollout.canary_id).update(rolled_back=True)
    number = rollout.canary.number
    text = (
        Message("{number} became stable.", number=number)
        if promoted
        else Message("{number} was withdrawn.", number=number)
    )
    rollout.note(rollout.state, actor.name, text, reason=rollout.end_reason)
    change.after["rollout"] = rollout.state
