"""One version under test, and all that a gate may know of it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from pydantic import ConfigDict, Field

from skillapp.access.actor import Actor
from skillapp.calllog.record import Source
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import Caller, CallRequest
from skillapp.calls.waiting.approval import approval_for
from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.config.message import Message
from skillapp.gates.cases.expectations import Envelope
from skillapp.gates.cases.files import Case, Cases
from skillapp.gates.routing.competing_skills import CompetingSkills
from skillapp.spec.files import Files
from skillapp.spec.model import Effects, Frozen, SkillSpec


class Chooser(Protocol):
    @property
    def candidates(self) -> int:
        """How many of a large catalog's skills the model is offered."""

    async def choose(self, request: str, candidates: Sequence[SkillSpec]) -> str | None:
        """Raises a `Refusal` if the model fails."""


OpenChooser = Callable[[], AbstractAsyncContextManager[Chooser]]


WRITES = Message(
    "It writes, so it is not run with arguments that no case gave, or under load, unless it says `safe_to_test: true`."
)
NEEDS_APPROVAL = Message("It would need a person's approval, so it was not run.")


class LoadPlan(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rate: float | None = Field(
        default=None, gt=0, le=2000, description="Calls a second. By default twice the observed peak."
    )
    seconds: float = Field(default=2, gt=0, le=60)
    p95_ms: float | None = Field(
        default=None, gt=0, description="The most that p95 may be. By default half the timeout."
    )
    fault_rate: float = Field(default=0.01, ge=0, le=1, description="The largest share of calls that may fail.")


@dataclass(frozen=True)
class GateContext:
    version: ServedVersion
    files: Files
    cases: Cases
    others: Mapping[str, SkillSpec]
    """The other skills in the console or the folder."""
    pipeline: Pipeline
    actor: Actor
    competitors: CompetingSkills
    strict: bool = True
    """A lint finding fails the description gate."""
    minimum_cases: int = 0
    load: LoadPlan = field(default_factory=LoadPlan)
    peak_rate: float = 0
    """The calls a second in the skill's busiest minute."""
    open_chooser: OpenChooser | None = None

    @property
    def spec(self) -> SkillSpec:
        return self.version.spec

    @property
    def may_invent(self) -> bool:
        return self.spec.effects is not Effects.WRITE or self.spec.safe_to_test

    @property
    def why_not_callable(self) -> str:
        return "" if self.spec.callable else Message("It holds instructions, and is not called.")

    def problems_with(self, case: Case) -> list[dict[str, str]]:
        """Checks the case's arguments without calling the skill."""
        return self.version.argument_check.check(case.arguments, context=case.context, user_id=case.user_id).problems

    def needs_approval(self, case: Case) -> bool:
        """Asks the rule without calling the skill. A workflow's steps have rules of their own."""
        skill = self.pipeline.catalog.snapshot.skills.get(self.spec.name) or ServedSkill(self.spec.name, None)
        checked = self.version.argument_check.check(case.arguments, context=case.context, user_id=case.user_id)
        return approval_for(skill, self.version, checked.values) is not None

    async def call(self, case: Case) -> Envelope:
        caller = Caller(user_id=case.user_id, context=case.context)
        request = CallRequest(
            self.spec.name, case.arguments, self.actor, caller, Source.TEST, draft=self._without_fallback
        )
        return (await self.pipeline.call(request)).envelope

    @cached_property
    def _without_fallback(self) -> ServedVersion:
        """A fallback would hide the faults that a gate looks for, and may itself be a write."""
        return dataclasses.replace(self.version, spec=self.spec.model_copy(update={"fallback": ""}))
