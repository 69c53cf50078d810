"""Replay as a gate. A version keeps one replay, however it was started, and the gate's report is read from that."""

from collections.abc import Callable

from pydantic import Field

from skillapp.access.actor import Actor
from skillapp.access.policy import Policy
from skillapp.access.policy_store import read_policy
from skillapp.calls.request import Answer, CallRequest
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.required_gates import REPLAY, why_replay_does_not_count
from skillapp.config.message import Message, Text
from skillapp.gates.replay import replay
from skillapp.gates.replay.replay import ReplayOptions, ReplayReport
from skillapp.gates.report import Report, Result, Status
from skillapp.models.catalog import Version


class AnnotatedReplay(ReplayReport):
    changes_note: Text = Field(description="How the results stand against `max_changed`.")
    policy_note: Text = Field(description="Why it does not count as the gate that the policy requires, if so.")


def annotated(replayed: ReplayReport) -> AnnotatedReplay:
    version = get_version(get_skill(replayed.skill), replayed.version)
    why_not = why_replay_does_not_count(version, replayed.model_dump(), read_policy())
    return AnnotatedReplay(**dict(replayed), changes_note=replayed.changes, policy_note=why_not)


def policy_options(policy: Policy) -> ReplayOptions:
    ignore = list(policy.replay_ignore)
    return ReplayOptions(limit=policy.replay_calls, ignore=ignore, max_changed=policy.replay_max_changed)


def run_replay_gate(version: Version, *, actor: Actor, call: Callable[[CallRequest], Answer]) -> Report:
    policy = read_policy()
    replayed = replay.replay_and_store(version, policy_options(policy), actor=actor, call=call)
    return gate_report(version, replayed, policy)


def gate_report(version: Version, replayed: ReplayReport, policy: Policy) -> Report:
    results = [_result(replayed)]
    if why_not := why_replay_does_not_count(version, replayed.model_dump(), policy):
        results.append(Result(name=Message("the policy's terms"), status="failed", message=why_not))
    return Report(gate=REPLAY, results=results)


def _result(replayed: ReplayReport) -> Result:
    status: Status = "passed" if replayed.passed else "failed"
    message, stable = replayed.changes, replayed.stable_version
    broken = [each for each in replayed.examples if each.result in replay.FAILING]
    if not stable:
        status, message = "skipped", Message("A first version has no stable version to be compared with.")
    elif not replayed.calls:
        status, message = "skipped", Message("{stable} has no logged calls to replay.", stable=stable)
    elif broken:
        message = Message(
            "Calls that newly fail, are newly invalid or were not run: {count:,} of {calls:,}.",
            count=sum(replayed.counts[kind] for kind in replay.FAILING),
            calls=replayed.calls,
        )
    elif not replayed.compared and replayed.counts.get(replay.Result.NEEDS_APPROVAL):
        status, message = "warning", Message("The calls would need a person's approval, so none was replayed.")
    elif not replayed.compared:
        status, message = "warning", Message("Every call was masked or logged without arguments, so none was replayed.")
    elif replayed.arguments_only:
        status, message = "warning", Message("The skill writes, so only the arguments were checked.")
    shown = broken or [each for each in replayed.examples if each.result is replay.Result.CHANGED]
    call_id = shown[0].replay_id or shown[0].call_id if shown else ""
    return Result(name=Message("logged calls"), status=status, message=message, call_id=call_id)
