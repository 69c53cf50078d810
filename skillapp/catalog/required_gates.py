"""Which of the gates that the policy requires a version has still to pass."""

from collections.abc import Mapping
from typing import Any

from skillapp.access.policy import Policy
from skillapp.access.policy_store import read_policy
from skillapp.config.message import Message, comma_list
from skillapp.config.shares import as_percent
from skillapp.models.catalog import Version

REPLAY = "replay"


def unmet_gates(version: Version) -> list[str]:
    policy = read_policy()
    if not policy.required_gates or version.was_stable:
        return []
    met = set(version.gate_reports.filter(passed=True).values_list("gate", flat=True))
    if REPLAY in policy.required_gates:
        stored = version.gate_reports.filter(gate=REPLAY).first()
        if version.skill.stable_id is None:
            met.add(REPLAY)
        elif stored and why_replay_does_not_count(version, stored.report, policy):
            met.discard(REPLAY)
    return [gate for gate in policy.required_gates if gate not in met]


def why_replay_does_not_count(version: Version, report: Mapping[str, Any], policy: Policy) -> str:
    """Returns "" if it counts. It is asked at each use, since the policy and the stable version change."""
    stable = version.skill.stable
    if REPLAY not in policy.required_gates or version.was_stable or stable is None:
        return ""
    options = report["options"]
    if report["stable_version"] != stable.number:
        return Message("This replay does not count for the policy: it ran before {now} was stable.", now=stable.number)
    if options.get("max_changed") is None or options["max_changed"] > policy.replay_max_changed:
        return Message(
            "This replay does not count for the policy, which lets at most {most} of results change.",
            most=as_percent(policy.replay_max_changed),
        )
    if options["limit"] < policy.replay_calls:
        return Message(
            "This replay does not count for the policy, whose number of calls to replay is {calls:,}.",
            calls=policy.replay_calls,
        )
    if extra := [field for field in options["ignore"] if field not in policy.replay_ignore]:
        return Message(
            "This replay does not count for the policy, which does not ignore these fields: {fields}.",
            fields=comma_list(extra),
        )
    return ""
