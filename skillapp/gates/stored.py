"""Gates on a published version, whose latest reports are kept for activation to read."""

from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import allowed, authorize
from skillapp.access.policy_store import read_policy
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Answer, CallRequest
from skillapp.catalog.live_catalog import served_version
from skillapp.catalog.lookup import get_skill, get_version, version_numbers
from skillapp.catalog.required_gates import REPLAY
from skillapp.config.message import Message
from skillapp.discovery.queries import Discovery
from skillapp.errors import Conflict, Forbidden
from skillapp.gates.cases.files import read_cases
from skillapp.gates.cases.saved import saved_cases
from skillapp.gates.context import GateContext, LoadPlan, OpenChooser
from skillapp.gates.load.gate import default_rate
from skillapp.gates.load.peak_rate import peak_rate
from skillapp.gates.registry import GATES, chosen_gates, run_chosen_gates
from skillapp.gates.replay.gate import gate_report, run_replay_gate
from skillapp.gates.replay.replay import ReplayReport
from skillapp.gates.report import Report
from skillapp.gates.routing.takeovers import CompetingInService
from skillapp.models.catalog import Skill, Version
from skillapp.models.gates import GateReport
from skillapp.models.leases import LeaseHolder

T = TypeVar("T")

LEASE_SECONDS = 30


class Host(Protocol):
    """The running console."""

    pipeline: Pipeline
    discovery: Discovery
    open_chooser: OpenChooser

    def wait(self, work: Coroutine[Any, Any, T]) -> T: ...

    def call(self, request: CallRequest) -> Answer: ...


def version_to_check(skill: Skill, number: str) -> Version:
    """The default is the highest version, which is the one that waits to be released."""
    return get_version(skill, number or version_numbers(skill)[0])


def stored_reports(version: Version) -> dict[str, GateReport]:
    """A replay is among them if it had a limit on changes, or the policy requires one."""
    reports = {stored.gate: stored for stored in version.gate_reports.all()}
    if stored := reports.pop(REPLAY, None):
        policy = read_policy()
        if REPLAY in policy.required_gates or stored.report.get("options", {}).get("max_changed") is not None:
            report = gate_report(version, ReplayReport.model_validate(stored.report), policy)
            reports[REPLAY] = GateReport(
                gate=REPLAY,
                passed=report.passed,
                report=report.model_dump(),
                ran_by=stored.ran_by,
                ran_at=stored.ran_at,
            )
    return {gate: reports[gate] for gate in GATES if gate in reports}


def run_gates(
    name: str, number: str, gates: Iterable[str] = (), load: LoadPlan | None = None, *, actor: Actor, host: Host
) -> Version:
    """Blocks until they have run. No gates means all of them."""
    authorize(actor, Right.PUBLISH, name)
    chosen = chosen_gates(gates, host.pipeline.catalog.snapshot.policy.required_gates)
    version = version_to_check(get_skill(name), number)
    if version.skill.retired:
        raise Conflict(
            Message("{name} is retired.", name=version.skill.name),
            code="SKILL_RETIRED",
            hint=Message("Restore it first."),
        )
    context = replace(
        _context(version, load or LoadPlan(), actor, host.pipeline, host.discovery), open_chooser=host.open_chooser
    )
    if "load" in chosen and _is_lenient(context) and not allowed(actor, Right.OPERATE, name):
        raise Forbidden(
            Message("Only an operator may make the load gate easier to pass."), hint=Message("Leave its settings out.")
        )
    with _exclusive_run(version.skill):
        # A replay reads the log as it goes, so it runs in this thread and not on the event loop.
        replayed = [run_replay_gate(version, actor=actor, call=host.call)] if REPLAY in chosen else []
        reports = host.wait(run_chosen_gates(context, [gate for gate in chosen if gate != REPLAY]))
        _store(version, reports + replayed, actor)
    return version


def _context(version: Version, load: LoadPlan, actor: Actor, pipeline: Pipeline, discovery: Discovery) -> GateContext:
    skill, files, snapshot = version.skill, version.read_files(), pipeline.catalog.snapshot
    cases = read_cases(version.spec, files, pipeline.limits)
    cases.extend(saved_cases(skill, version.spec, pipeline.limits))
    others = {name: other.stable.spec for name, other in snapshot.skills.items() if other.stable}
    fewest, peak = snapshot.policy.minimum_cases, peak_rate(skill.name)
    terms: dict[str, Any] = {"minimum_cases": fewest, "load": load, "peak_rate": peak}
    served = served_version(version, skill.overrides)
    competitors = CompetingInService(discovery, snapshot).for_team("")
    return GateContext(served, files, cases, others, pipeline, actor, competitors, **terms)


def _is_lenient(context: GateContext) -> bool:
    plan, usual = context.load, LoadPlan()
    slower = plan.rate is not None and plan.rate < default_rate(context.peak_rate)
    patient = plan.p95_ms is not None and plan.p95_ms > context.spec.timeout * 500
    return slower or patient or plan.seconds < usual.seconds or plan.fault_rate > usual.fault_rate


@contextmanager
def _exclusive_run(skill: Skill) -> Iterator[None]:
    """Two runs at once would share the skill's slots, and each would spoil the other's figures."""
    lease = LeaseHolder(f"gates-{skill.pk}", LEASE_SECONDS)
    if not lease.claim():
        raise Conflict(
            Message("The gates of {name} are running.", name=skill.name),
            code="GATES_RUNNING",
            hint=Message("Wait until they end."),
        )
    with lease.kept():
        yield


def _store(version: Version, reports: list[Report], actor: Actor) -> None:
    with audited_change(actor, "gates.run", version.skill.name) as change:
        if not Version.objects.filter(pk=version.pk).exists():
            raise Conflict(Message("{name} was removed while its gates ran.", name=version.skill.name))
        for report in (report for report in reports if report.gate != REPLAY):  # a replay stores itself
            values = {"passed": report.passed, "report": report.model_dump(), "ran_by": actor.name}
            version.gate_reports.update_or_create(gate=report.gate, defaults=values | {"ran_at": timezone.now()})
        change.after = {"version": version.number} | {report.gate: report.status for report in reports}
