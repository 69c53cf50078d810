"""The pipeline over a folder of skills, with no server and no database."""

import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from skillapp.access.actor import Actor, Role
from skillapp.access.unavailable_secrets import TeamSecrets
from skillapp.calllog.record import CallRecord
from skillapp.calls.admission import CHECKS
from skillapp.calls.files.folder import FolderStore, unused_temporary_folder
from skillapp.calls.pipeline import Pipeline, RunWorkflow
from skillapp.calls.waiting.approval import GatesNeverApprove
from skillapp.catalog.snapshot import ServedSkill, ServedVersion, Snapshot
from skillapp.catalog.validation import in_tree, load_problems, spec_problems
from skillapp.config.limits import Limits
from skillapp.errors import NotFound
from skillapp.execution.attempt import Code
from skillapp.execution.options import WorkerOptions
from skillapp.execution.probe import Probe
from skillapp.kinds.registry import find_skills
from skillapp.kinds.runners import Runners
from skillapp.spec.diagnostics import Problem, has_errors
from skillapp.spec.files import Found, digest_of_files
from skillapp.spec.model import SkillSpec
from skillapp.spec.sources.tree import read_folder
from skillapp.spec.workflow.checks import Usable, check_workflow
from skillapp.spec.workflow.composition import effects_of_steps, steps_first, with_step_effects

AUTHOR = Actor("author", Role.AUTHOR)


@dataclass(frozen=True)
class LocalSkill:
    found: Found
    problems: list[Problem]
    version: ServedVersion | None
    """It is None when a problem refuses the skill."""


@dataclass(frozen=True)
class Workbench:
    cache: Path
    engine: RunWorkflow
    beside: Sequence[LocalSkill] = ()
    """Other skills, which those that are loaded may call."""
    options: WorkerOptions = field(default_factory=WorkerOptions.from_environment)
    allow_builds: bool = False

    def load(self, path: Path) -> list[LocalSkill]:
        """Blocks. Raises `Unloadable` when the path itself cannot be read."""
        probe, limits = Probe(self.cache, self.options, allow_builds=self.allow_builds), self.options.limits
        found = list(find_skills(read_folder(path, limits), probe.describe_class, limits))
        specs = {one.found.name: one.version.spec for one in self.beside if one.version}
        specs |= {one.name: one.spec for one in found if one.spec}
        skills = []
        for one in steps_first(found):
            skills.append(_local(one, probe, Usable(specs), limits))
            if one.spec and skills[-1].version is None:
                del specs[one.name]
        return skills

    @asynccontextmanager
    async def pipeline(self, versions: Iterable[ServedVersion], files: Path | None = None) -> AsyncIterator[Pipeline]:
        """Returned files are left in the folder `files`. With none, they are deleted at the end."""
        runners, store = Runners(self.cache, self.options), FolderStore(files or unused_temporary_folder())
        try:
            catalog = _FixedCatalog([*(skill.version for skill in self.beside if skill.version), *versions])
            yield Pipeline(
                catalog,
                runners,
                _NoLog(),
                self.options.limits,
                admission=(*CHECKS, GatesNeverApprove()),
                engine=self.engine,
                files=store,
            )
        finally:
            await runners.close()
            store.close(keep=files is not None)


def unpublished_version(found: Found, spec: SkillSpec, *, approved: bool = False) -> ServedVersion:
    code = Code(digest_of_files(found.files), spec, lambda: found.files)
    return ServedVersion(spec.version or "1.0.0", spec, code, approved=approved)


def _local(found: Found, probe: Probe, usable: Usable, limits: Limits) -> LocalSkill:
    if found.spec is None:
        return LocalSkill(found, list(found.problems), None)
    problems = spec_problems(found, found.spec)
    if not has_errors(problems):
        problems += in_tree(found, check_workflow(found.spec, usable, limits))
        problems += load_problems(found, found.spec, probe, _secrets_of([found.spec]))
    if has_errors(problems):
        return LocalSkill(found, problems, None)
    spec = with_step_effects(found.spec, effects_of_steps(found.spec, usable)) if found.spec.workflow else found.spec
    return LocalSkill(found, problems, unpublished_version(found, spec, approved=True))


def _secrets_of(specs: Iterable[SkillSpec]) -> dict[str, str]:
    """The author's own variables stand in for the console's secrets."""
    return {name: os.environ[name] for spec in specs for name in spec.secrets if name in os.environ}


class _FixedCatalog:
    def __init__(self, versions: Iterable[ServedVersion]) -> None:
        skills = {version.spec.name: ServedSkill(version.spec.name, version) for version in versions}
        secrets = _secrets_of(skill.stable.spec for skill in skills.values() if skill.stable)
        self.snapshot = Snapshot(skills=skills, team_secrets={"": TeamSecrets(secrets)})

    async def version(self, skill: ServedSkill, number: str) -> ServedVersion:
        if skill.stable is None or skill.stable.number != number:
            raise NotFound(f"The folder has no version {number!r} of {skill.name}.", code="VERSION_NOT_FOUND")
        return skill.stable


class _NoLog:
    writable = True

    async def write(self, record: CallRecord, seconds: float | None = None) -> bool:
        return True
