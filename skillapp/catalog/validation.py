"""What is wrong with a skill that was found, before anything is stored or run."""

import dataclasses
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence

from skillapp.config.message import Message
from skillapp.execution.probe import Probe
from skillapp.kinds.linter import lint
from skillapp.kinds.registry import KINDS
from skillapp.results.expectations import check_expectations
from skillapp.spec.approval import check_approval
from skillapp.spec.diagnostics import Problem, Unloadable, has_errors
from skillapp.spec.files import Files, Found
from skillapp.spec.model import SkillSpec
from skillapp.spec.schema.checks import check_schemas
from skillapp.spec.workflow.composition import steps_first

Check = Callable[[SkillSpec, Files, Mapping[str, SkillSpec]], list[Problem]]
"""Checks a skill against the others, by name: those in service, overlaid with those of its own source."""


class Validator:
    """Validates the skills of one source, for `check` and for publishing."""

    def __init__(self, probe: Probe, in_service: Mapping[str, SkillSpec], checks: Sequence[Check]) -> None:
        self._probe, self._in_service, self._checks = probe, in_service, checks
        self._known = dict(in_service)

    def register(self, found: list[Found]) -> list[Found]:
        """Makes the skills known to each other, and returns them in the order in which to validate them."""
        self._known |= {one.spec.name: one.spec for one in found if one.spec}
        return steps_first(found)

    def forget(self, name: str) -> None:
        """A workflow must not be checked against a step that was just refused."""
        del self._known[name]
        if name in self._in_service:
            self._known[name] = self._in_service[name]

    def validate(
        self, found: Found, spec: SkillSpec, *, strict: bool, load: bool = True, variables: dict[str, str] | None = None
    ) -> list[Problem]:
        """With `load`, its code is imported too. It gets `variables` but no secrets, since it is not approved yet."""
        problems = spec_problems(found, spec)
        if has_errors(problems):
            return problems
        findings = lint(spec, found.files, self._known.keys())
        if strict:
            findings = [dataclasses.replace(finding, level="error") for finding in findings]
        checked = [problem for check in self._checks for problem in check(spec, found.files, self._known)]
        problems += in_tree(found, [*checked, *findings])
        if load and not has_errors(problems):
            problems += load_problems(found, spec, self._probe, variables or {})
        return problems


def spec_problems(found: Found, spec: SkillSpec) -> list[Problem]:
    problems = check_schemas(spec)
    if not has_errors(problems):
        problems += [*check_expectations(spec), *check_approval(spec)]
    return [*found.problems, *in_tree(found, [*problems, *KINDS[spec.kind].validate(spec)])]


def load_problems(found: Found, spec: SkillSpec, probe: Probe, environment: dict[str, str]) -> list[Problem]:
    """Has the skill's kind try it, which for Python imports the entry point in a worker."""
    try:
        return in_tree(found, KINDS[spec.kind].probe(spec, found.files, probe, environment))
    except Unloadable as error:
        return in_tree(found, error.problems)


def name_clash(spec: SkillSpec, other: str) -> Problem:
    reason = Message(
        'The name "{name}" differs from the skill "{other}" only in case, "-" or "_".', name=spec.name, other=other
    )
    fix = Message("Use that name for a new version of it, or a clearly different one for a new skill.")
    return Problem("error", reason, spec.definition, spec.line_of("name"), fix=fix)


def in_tree(found: Found, problems: Iterable[Problem]) -> list[Problem]:
    """Checks name a file within the version. The author knows it by its path in what they published."""
    return [
        dataclasses.replace(problem, file=posixpath.join(found.root, problem.file) if problem.file else found.path)
        for problem in problems
    ]
