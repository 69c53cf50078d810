"""Where a version is in its life, and whether a request to serve it only repeats an earlier one."""

from skillapp.access.audit_queries import entries_of_skill
from skillapp.config.message import Message, joined
from skillapp.errors import Conflict
from skillapp.models.catalog import Version
from skillapp.models.fields import storable
from skillapp.models.releases import Rollout
from skillapp.spec.versions import VersionState


def last_rollout(version: Version) -> Rollout | None:
    return Rollout.objects.filter(canary=version).order_by("pk").last()


def state_of(version: Version) -> VersionState:
    if version.pk == version.skill.stable_id:
        return "stable"
    release = last_rollout(version)
    if release and release.state == Rollout.State.RUNNING:
        return "canary"
    if version.declined_by:
        return "declined"
    if release and release.state == Rollout.State.ABORTED and not version.was_stable:
        return "aborted"
    if version.rolled_back:
        return "rolled_back"
    return "replaced" if version.was_stable or version.pk < (version.skill.stable_id or 0) else "waiting"


def describe_state(version: Version, state: VersionState) -> str:
    """Says whether the version serves, and if not, which one does."""
    number, stable = version.number, version.skill.stable
    if state == "stable":
        return Message("{number} is the stable version.", number=number)
    said = {
        "canary": Message("{number} is being released.", number=number),
        "waiting": Message("{number} has not been released yet.", number=number),
        "declined": Message("{name} declined {number}.", name=version.declined_by, number=number),
        "aborted": Message("The release of {number} was aborted.", number=number),
        "rolled_back": Message("{number} was rolled back.", number=number),
        "replaced": Message("Another version has taken the place of {number}.", number=number),
    }
    serving = (
        Message("{number} is the stable version.", number=stable.number)
        if stable
        else Message("No version is in service.")
    )
    return joined(said[state], serving)


def note_on_known_files(version: Version, state: VersionState) -> str:
    """Says what became of the version whose files were published again, or "" if it takes every call."""
    said = Message("These are the files of {number}.", number=version.number)
    if state != "stable":
        return joined(said, describe_state(version, state))
    running = Rollout.objects.filter(stable=version, state=Rollout.State.RUNNING)
    if (canary := running.values_list("canary__number", flat=True).first()) is None:
        return ""
    return joined(said, Message("It is the stable version, but {number} is being released.", number=canary))


def require_new_reason(version: Version, reason: str) -> None:
    """A job that is run again gives the reason that it gave before, so only a new one brings a version back."""
    earlier = entries_of_skill(version.skill.name).filter(
        action__in=("skill.activate", "rollout.start"), reason=storable(reason)
    )
    served = (after.get("canary") or after.get("stable") for after in earlier.values_list("after", flat=True))
    if reason.strip() and version.number not in served:
        return
    names = {"name": version.skill.name, "number": version.number}
    message = (
        Message("{name} {number} was rolled back.", **names)
        if version.rolled_back
        else Message("The release of {name} {number} was aborted.", **names)
    )
    hint = (
        Message("That reason was given the last time. Give a new one to release it again.")
        if reason.strip()
        else Message("Give a reason to release it again.")
    )
    raise Conflict(message, code="REASON_REQUIRED", hint=hint)
