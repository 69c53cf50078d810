"""Why a version waits, how it stands with its gates, and what one reader may do about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed
from skillapp.access.secrets import secret_trouble
from skillapp.access.teams import team_of_skill
from skillapp.catalog.lifecycle import running_rollout
from skillapp.catalog.required_gates import REPLAY, unmet_gates
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.config.message import Message, Text, comma_list, joined
from skillapp.gates.replay.gate import gate_report
from skillapp.gates.replay.replay import last_replay
from skillapp.gates.report import Report, Status
from skillapp.models.catalog import Version

Action = Literal["release", "activate", "approve", "decline"]


class GateResult(BaseModel):
    gate: str
    status: Status | Literal["not run"]
    required: bool
    summary: Text = Field(default="", description="What failed, or how many results the replay changed.")


@dataclass(frozen=True)
class Readiness:
    version: Version
    rule: SecondPersonRule

    @cached_property
    def team(self) -> str:
        return team_of_skill(self.version.skill.name)

    @cached_property
    def unmet_gates(self) -> list[str]:
        return unmet_gates(self.version)

    @cached_property
    def missing_secrets(self) -> str:
        trouble = secret_trouble(self.version.spec.secrets, self.team)
        return joined(Message("It needs {what}.", what=trouble.what), trouble.fix) if trouble else ""

    @cached_property
    def why(self) -> list[str]:
        first = Message("It waits for a second person.") if self.rule.required else Message("It waits for an operator.")
        gates = Message("It has not passed the required gates: {gates}.", gates=comma_list(self.unmet_gates))
        others = [gates if self.unmet_gates else "", self.missing_secrets, self._obstacle_to_release]
        return [first, *filter(None, others)]

    @cached_property
    def who_can(self) -> str:
        """It is empty for a reader who may approve the version."""
        return self.rule.why_barred(self.version) if self._operates else self.rule.who_can(self.version)

    @cached_property
    def actions(self) -> list[Action]:
        """Overriding a gate is not among them: that is done for one version, with a reason."""
        if not self._operates:
            return []
        if self.who_can or self.missing_secrets:
            return ["decline"]
        if self.unmet_gates:
            # The gates call the version, which cannot run until it may have its secrets.
            lacks_approval = self.version.spec.needs_approval and not self.version.approved_by
            return ["approve", "decline"] if lacks_approval else ["decline"]
        return ["release", "activate", "decline"] if self.releasable else ["activate", "decline"]

    @cached_property
    def releasable(self) -> bool:
        return self._has_calls_to_split and not self._obstacle_to_release

    @cached_property
    def gates(self) -> list[GateResult]:
        """Those that have run or are required, and the replay of a version that has one to be compared with."""
        policy, stored = self.rule.policy, self.version.gate_reports.exclude(gate=REPLAY).order_by("gate")
        reports = {each.gate: Report.model_validate(each.report) for each in stored}
        names = [name for name in dict.fromkeys([*policy.required_gates, *reports]) if name != REPLAY]
        if self._has_calls_to_split and (replayed := last_replay(self.version)):
            reports[REPLAY] = gate_report(self.version, replayed, policy)
        names += [REPLAY] if self._has_calls_to_split else []
        return [_result(name, reports.get(name), name in policy.required_gates) for name in names]

    @property
    def _operates(self) -> bool:
        return allowed(self.rule.actor, Right.OPERATE, self.version.skill.name)

    @property
    def _has_calls_to_split(self) -> bool:
        stable = self.version.skill.stable
        return stable is not None and stable.spec.callable and self.version.spec.callable

    @cached_property
    def _obstacle_to_release(self) -> str:
        skill = self.version.skill
        if rollout := running_rollout(skill):
            return Message("The release of {number} is still under way.", number=rollout.canary.number)
        return "" if skill.enabled else Message("{name} is disabled.", name=skill.name)


def _result(gate: str, report: Report | None, required: bool) -> GateResult:
    if report is None:
        return GateResult(gate=gate, status="not run", required=required)
    if gate == REPLAY:
        summary = joined(*(result.message for result in report.results))
    else:
        failed = list(dict.fromkeys(result.name for result in report.results if result.status == "failed"))
        summary = joined(*failed[:3], "…" if failed[3:] else "", separator=", ")
    return GateResult(gate=gate, status=report.status, required=required, summary=summary)
