"""What a skill is checked for beside its own spec, by `check` and by publishing alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal

from skillapp.catalog.fallbacks import check_fallback
from skillapp.catalog.validation import Check
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.gates.cases.files import read_cases
from skillapp.gates.routing.competing_skills import CompetingSkills
from skillapp.gates.routing.gate import TAKEOVER_FIX, quoted
from skillapp.spec.diagnostics import Problem, finding
from skillapp.spec.files import Files
from skillapp.spec.model import SkillSpec
from skillapp.spec.workflow.checks import FindVersion, Usable, check_workflow

MOST_PREVIEWED = 25

Specs = Mapping[str, SkillSpec]


def validations(
    limits: Limits,
    competitors_among: Callable[[Specs], CompetingSkills],
    *,
    broken_cases: Literal["error", "warning"],
    stored: FindVersion | None = None,
) -> list[Check]:
    """`stored` finds the version that a workflow's step pins."""

    def check_cases(spec: SkillSpec, files: Files, _: Specs) -> list[Problem]:
        problems = read_cases(spec, files, limits).problems if spec.callable else []
        return [replace(problem, level=broken_cases) if problem.level == "error" else problem for problem in problems]

    return [
        lambda spec, _, others: check_workflow(spec, Usable(others, stored), limits),
        lambda spec, _, others: check_fallback(spec, others),
        _TakeoverCheck(competitors_among),
        check_cases,
    ]


class _TakeoverCheck:
    """It builds one index for all the skills of a source, and only if there are requests to take."""

    def __init__(self, competitors_among: Callable[[Specs], CompetingSkills]) -> None:
        self._competitors_among = competitors_among
        self._competitors: CompetingSkills | None = None
        self._previewed = 0

    def __call__(self, spec: SkillSpec, _: Files, others: Specs) -> list[Problem]:
        self._competitors = self._competitors or self._competitors_among(others)
        if not self._competitors.have_requests:
            return []
        self._previewed += 1
        if self._previewed == MOST_PREVIEWED + 1:
            reason = Message(
                "Only the first {most_previewed} changed skills were checked for requests that they take over.",
                most_previewed=MOST_PREVIEWED,
            )
            return [finding(spec, "takeover", "description", reason, Message("The routing gate checks any other."))]
        if self._previewed > MOST_PREVIEWED:
            return []
        by_owner: dict[str, list[str]] = defaultdict(list)
        for takeover in self._competitors.takeovers(spec):
            by_owner[takeover.request.skill].append(takeover.request.text)
        return [_takeover_warning(spec, owner, texts) for owner, texts in by_owner.items()]


def _takeover_warning(spec: SkillSpec, owner: str, texts: list[str]) -> Problem:
    requests, more = comma_list(map(quoted, texts[:3])), len(texts) - 3
    if more > 0:
        reason = Message(
            "It comes first for requests of {owner}: {requests} and {more} more.",
            owner=owner,
            requests=requests,
            more=more,
        )
    else:
        reason = Message("It comes first for requests of {owner}: {requests}.", owner=owner, requests=requests)
    return finding(spec, "takeover", "description", reason, TAKEOVER_FIX)
