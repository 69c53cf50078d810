"""Whether the version that a stored call was admitted to may still run."""

from skillapp.access.encryption import Undecryptable, decrypt
from skillapp.catalog.live_catalog import served_version
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.snapshot import ServedVersion
from skillapp.config.message import Message
from skillapp.errors import Conflict
from skillapp.models.releases import Rollout
from skillapp.models.stored_calls import StoredCall
from skillapp.releases.split import Reason


def require_in_service(stored: StoredCall, reason: Reason) -> tuple[ServedVersion, Reason]:
    chosen, outer = _still_in_service(stored, reason), stored
    unfinished = StoredCall.objects.exclude(state=StoredCall.State.DONE)
    # A step does not run for a workflow that could not go on with it.
    while outer.awaited_by and (workflow := unfinished.filter(pk=outer.awaited_by).first()):
        _still_in_service(outer := workflow, _reason_of(workflow))
    return chosen


def out_of_service(stored: StoredCall) -> str:
    """Returns the code with which `require_in_service` would refuse the call now, if any."""
    try:
        require_in_service(stored, _reason_of(stored))
    except Conflict as refusal:
        return refusal.code
    except Undecryptable:
        pass
    return ""


def _reason_of(stored: StoredCall) -> Reason:
    return Reason(decrypt(stored.sealed_request)["reason"])


def _still_in_service(stored: StoredCall, reason: Reason) -> tuple[ServedVersion, Reason]:
    """The skill is read from the database, so that a rollback or a disable in another process holds at once."""
    skill = get_skill(stored.skill)
    version = get_version(skill, stored.version)
    if skill.retired or not skill.enabled:
        message = Message("{skill} was disabled while the call waited.", skill=skill.name)
        raise Conflict(message, code="SKILL_DISABLED", hint=Message("It did not run."))
    in_service = version.was_stable or skill.rollouts.filter(canary=version, state=Rollout.State.RUNNING).exists()
    if version != skill.stable and (version.rolled_back or not (in_service or reason is Reason.PINNED)):
        message = Message(
            "{skill} {number} was withdrawn while the call waited.", skill=skill.name, number=version.number
        )
        raise Conflict(message, code="VERSION_WITHDRAWN", hint=Message("It did not run. Call it again."))
    return served_version(version, skill.overrides), reason
