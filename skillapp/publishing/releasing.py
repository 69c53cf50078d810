"""Takes a published version as far towards service as the actor may: through the required gates, to its release.

Asking again changes nothing. Only a version that waits is touched, so one that was withdrawn never comes back this way.
"""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.catalog.change_warnings import warnings_before
from skillapp.catalog.lifecycle import activate_version, approve_version, require_ready, running_rollout, why_declined
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.required_gates import unmet_gates
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.catalog.version_state import describe_state, last_rollout, state_of
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Conflict
from skillapp.gates.report import Report
from skillapp.gates.stored import Host, run_gates, stored_reports
from skillapp.models.catalog import Version
from skillapp.publishing.release_status import ReleaseStatus, WaitsFor
from skillapp.releases.plan import first_plan
from skillapp.releases.queries import get_rollout
from skillapp.releases.report import detail
from skillapp.releases.rollouts import start_rollout

_FAILURES_SHOWN = 3


def release_status(name: str, number: str, *, actor: Actor) -> ReleaseStatus:
    authorize(actor, Right.VIEW, name)
    version = get_version(get_skill(name), number)
    state, waits_for, release = state_of(version), _waits_for(version, actor), last_rollout(version)
    page = f"/skills/{quote(name)}/{'release' if release else 'versions'}/"
    return ReleaseStatus(
        skill=name,
        version=version.number,
        digest=version.digest,
        content_digest=version.content_digest,
        commit=version.commit,
        state=state,
        waits_for=waits_for,
        message=why_declined(version)
        if state == "declined"
        else _why(version, waits_for) or describe_state(version, state),
        page=f"/waiting/?skill={quote(name)}" if waits_for == "second_person" else page,
        gradual=_is_gradual(version),
        rollout=detail(get_rollout(release.pk)) if release else None,
    )


def release_version(
    name: str,
    number: str,
    settings: Mapping[str, Any],
    *,
    actor: Actor,
    host: Callable[[], Host],
    reason: str = "",
    override_gates: bool = False,
    salt: str = "",
) -> ReleaseStatus:
    """`settings` are fields of `Plan`. `host` is asked for only if a gate must run, and then this blocks."""
    authorize(actor, Right.PUBLISH, name)
    first_plan(settings)
    version, warnings = get_version(get_skill(name), number), []
    if _waits_for(version, actor) != "request":
        return release_status(name, number, actor=actor)
    if SecondPersonRule(actor).bars(version):
        _pass_gates(version, actor, host)
        return release_status(name, number, actor=actor)
    authorize(actor, Right.OPERATE, name)
    if not override_gates and require_ready(
        version, actor=actor, reason=Message("The gates run next."), override_gates=True
    ):
        if _lacks_approval(version):
            approve_version(name, version.number, actor=actor, reason=reason)
        _pass_gates(version, actor, host)
    # It is here for its lock, since much may have happened while the gates ran. The change inside makes the entry.
    with audited_change(actor, "rollout.start", name):
        version = get_version(get_skill(name), version.number)
        if _waits_for(version, actor) == "request":
            warnings = warnings_before("activate", name, version.number, actor=actor)
            terms: dict[str, Any] = {"actor": actor, "reason": reason, "override_gates": override_gates}
            if _is_gradual(version):
                start_rollout(name, version.number, settings, salt=salt, **terms)
            else:
                activate_version(name, version.number, **terms)
    return release_status(name, number, actor=actor).model_copy(update={"warnings": warnings})


def _waits_for(version: Version, actor: Actor) -> WaitsFor | None:
    if state_of(version) != "waiting":
        return None
    if not version.skill.retired and SecondPersonRule(actor).bars(version):
        return "request" if unmet_gates(version) and not _lacks_approval(version) else "second_person"
    return "other_release" if running_rollout(version.skill) else "request"


def _why(version: Version, waits_for: WaitsFor | None) -> str:
    if waits_for == "other_release" and (other := running_rollout(version.skill)):
        return Message("It waits until the release of {number} has ended.", number=other.canary.number)
    if waits_for != "second_person":
        return ""
    if unmet_gates(version):
        return Message("It waits for a second person, who must approve it before its gates can run.")
    return Message("It waits for a second person.")


def _is_gradual(version: Version) -> bool:
    stable = version.skill.stable
    return stable is not None and stable.spec.callable and version.spec.callable


def _lacks_approval(version: Version) -> bool:
    return version.spec.needs_approval and not version.approved_by


def _pass_gates(version: Version, actor: Actor, host: Callable[[], Host]) -> None:
    version = run_gates(version.skill.name, version.number, unmet_gates(version), actor=actor, host=host())
    if not (unmet := unmet_gates(version)):
        return
    reports = (Report.model_validate(each.report) for gate, each in stored_reports(version).items() if gate in unmet)
    failures = [
        joined(result.name, result.message, separator=": ")
        for report in reports
        for result in report.results
        if result.status == "failed"
    ]
    label = f"{version.skill.name} {version.number}"
    message = Message("{label} has not passed the required gates: {unmet}.", label=label, unmet=comma_list(unmet))
    raise Conflict(
        joined(message, *failures[:_FAILURES_SHOWN]),
        code="GATES_NOT_PASSED",
        hint=Message("The skill's Checks tab has the whole report."),
    )
