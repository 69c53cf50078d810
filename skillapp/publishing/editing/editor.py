"""Checks, runs and saves a draft, by the same rules as publishing."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.access.teams import assign_skill, team_of_skill
from skillapp.calllog.record import Source
from skillapp.calls.request import Answer, Caller, CallRequest
from skillapp.calls.standalone import unpublished_version
from skillapp.catalog.lookup import get_skill, shown_version, version_numbers
from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.validation import in_tree
from skillapp.catalog.workflow_effects import with_current_effects
from skillapp.config.message import Message, comma_list
from skillapp.errors import Forbidden
from skillapp.gates.routing.takeovers import CompetingInService
from skillapp.kinds.registry import find_skills
from skillapp.models.catalog import Blob, Skill
from skillapp.publishing.editing.drafts import Draft, last_published
from skillapp.publishing.numbering import number_version
from skillapp.publishing.ownership import acting_on
from skillapp.publishing.publish import new_publisher
from skillapp.publishing.publisher import PublishOptions
from skillapp.publishing.report import Published
from skillapp.spec.contract import ContractDiff, diff_contracts
from skillapp.spec.diagnostics import Problem, Unloadable, has_errors
from skillapp.spec.files import Files, Found, digest_of, digest_of_files
from skillapp.spec.model import Entry, SkillSpec, name_key
from skillapp.spec.parsing.dependencies import lists_dependencies, read_dependencies
from skillapp.spec.sources.tree import DEFINITIONS, Tree

SOURCE = "editor"


@dataclass
class Review:
    problems: list[Problem] = field(default_factory=list)
    spec: SkillSpec | None = None
    """It is set when the draft can run."""
    number: str = ""
    """The version that saving would make. When the author's own number cannot stand, one that would."""
    same_as: str = ""
    """The version that has this content already."""
    contract: ContractDiff | None = None
    """How the contract differs from that of the stable version, or of the newest while none is stable."""


class Editing:
    """Methods raise `Unloadable` for what is wrong with the draft, unless they return it."""

    def __init__(self, draft: Draft, competitors: CompetingInService, *, actor: Actor) -> None:
        self.draft, self.actor = draft, actor
        if draft.skill:
            authorize(actor, Right.PUBLISH, draft.skill)
        self.skill = get_skill(draft.skill) if draft.skill else None
        sample = bool(self.skill and self.skill.sample)
        team = team_of_skill(draft.skill) if self.skill else draft.team
        options = PublishOptions(SOURCE, samples=sample, follows=draft.follows, team=team or None)
        competitors = competitors.for_team(options.require_right(actor).team)
        self.publisher = new_publisher(options, actor=actor, competitors=competitors)

    def review(self, *, install: bool) -> Review:
        """Without `install`, no new requirements are installed and only a class or a typed function is imported."""
        try:
            found, spec = self._read(install=install)
        except Unloadable as refusal:
            return Review(refusal.problems)
        problems = self.publisher.validate(found, spec, load=install)
        review = Review([*problems, *self._left_out(found)])
        if not _stops_a_run(problems):
            review.spec = spec
            self._number(found, with_current_effects(spec), review)
        return review

    def run(self, arguments: dict[str, Any], caller: Caller, call: Callable[[CallRequest], Answer]) -> Answer:
        found, spec = self._read(install=True)
        if _stops_a_run(problems := self.publisher.validate(found, spec)):
            raise Unloadable(*problems)
        served = with_overrides(with_current_effects(spec), self.skill.overrides if self.skill else {})
        version = replace(unpublished_version(found, spec), number="draft", spec=served)
        actor = self.actor if self.skill else self._keep_name(spec.name)
        request = CallRequest(spec.name, arguments, actor, caller, Source.PLAYGROUND, draft=version)
        return call(request)

    def save(self) -> Published:
        """Raises `Conflict` when another version was published since the draft began."""
        result = self.publisher.publish_one(*self._read(install=True))
        if result.status == "refused":
            raise Unloadable(*result.problems)
        return result

    def _keep_name(self, name: str) -> Actor:
        """A trial run is logged under the skill's name, so that name is the team's before the skill is saved."""
        ownership = self.publisher.ownership
        if ownership.team and team_of_skill(name) != ownership.team:
            with audited_change(self.actor, "skill.reserve", name) as change:
                assign_skill(name, ownership.team_for(name, replaces_sample=False), actor=self.actor)
                change.after = {"team": ownership.team}
        return acting_on(name, ownership.team, self.actor)

    def _read(self, *, install: bool) -> tuple[Found, SkillSpec]:
        if problems := list(self.draft.path_problems()):
            raise Unloadable(*problems)
        describe = self.publisher.probe.describe_class if install else self._describe_if_installed
        every = list(find_skills(self._tree(), describe, self.publisher.limits))
        # A version may hold other skills' classes, in the modules that it imports.
        meant = [found for found in every if found.name == self.draft.skill] or every
        if len(meant) != 1:
            raise Unloadable(*_not_one(meant))
        [found] = meant
        if found.spec is None:
            raise Unloadable(*found.problems)
        if problems := list(self._name_problems(found.spec)):
            raise Unloadable(*in_tree(found, problems))
        return found, found.spec

    def _tree(self) -> Tree:
        """A plain function is a skill only in a file that is named, so a function's file is named again."""
        entry = last_published(self.skill).spec.entry if self.skill else None
        named = entry.file if entry and entry.style == "function" and entry.file in self.draft.files else ""
        is_folder = any(posixpath.basename(path).lower() in DEFINITIONS for path in self.draft.files)
        return Tree(self.draft.files, self.draft.skill, only="" if is_folder else named)

    def _are_known(self, files: Files, requirements: str) -> bool:
        if not lists_dependencies(requirements):
            return Blob.objects.filter(pk=digest_of(files[requirements])).exists()
        saved = last_published(self.skill).read_files().get(requirements, b"") if self.skill else b""
        return read_dependencies(files[requirements], requirements) in ([], read_dependencies(saved, requirements))

    def _describe_if_installed(self, files: Files, entry: Entry, requirements: str) -> dict[str, Any]:
        # Half of a package's name may be another package.
        if requirements and not self._are_known(files, requirements):
            reason = Message("New requirements are not installed while you type, so the code was not read.")
            raise Unloadable(
                Problem("warning", reason, requirements, fix=Message("Press Check when they are complete."))
            )
        return self.publisher.probe.describe_class(files, entry, requirements)

    def _name_problems(self, spec: SkillSpec) -> Iterator[Problem]:
        place = spec.definition, spec.line_of("name")
        if self.skill and spec.name != self.skill.name:
            fix = Message("Keep {name}, or start a new skill as a copy of this one.", name=self.skill.name)
            yield Problem("error", Message("A skill's name never changes."), *place, fix=fix)
        if self.skill:
            return
        try:
            self.publisher.ownership.team_for(spec.name)
        except Forbidden as refusal:
            yield Problem("error", refusal.message, *place, fix=refusal.hint)
            return
        if taken := Skill.objects.filter(key=name_key(spec.name)).first():
            fix = Message("Choose another name, or edit that skill.")
            yield Problem(
                "error", Message('There is a skill named "{name}" already.', name=taken.name), *place, fix=fix
            )

    def _left_out(self, found: Found) -> Iterator[Problem]:
        kept = set(found.files.values())
        for path, content in self.draft.files.items():
            if posixpath.relpath(path, found.root or ".") not in found.files and content not in kept:
                yield Problem("warning", Message("The skill does not use this file, so it will not be saved."), path)

    def _number(self, found: Found, spec: SkillSpec, review: Review) -> None:
        if self.skill is None:
            review.number = _next_number(spec, None)
        elif same := self.skill.versions.filter(digest=digest_of_files(found.files)).last():
            review.same_as = same.number
        elif erasures := self.publisher.erasures(spec):
            review.problems[:0] = in_tree(found, erasures)
            review.number = _next_number(spec, None)
        else:
            review.contract = diff_contracts(shown_version(self.skill).spec, spec)
            try:
                review.number = _next_number(spec, self.skill)
            except Unloadable as refusal:
                review.problems[:0] = in_tree(found, refusal.problems)
                review.number = _next_number(spec.model_copy(update={"version": ""}), self.skill)


def _next_number(spec: SkillSpec, skill: Skill | None) -> str:
    if skill is None:
        return number_version(spec, [], lambda _: spec)
    return number_version(spec, version_numbers(skill), lambda number: skill.versions.get(number=number).spec)


def _stops_a_run(problems: list[Problem]) -> bool:
    """A strict policy makes lint findings errors. They stop a save, but not a test call."""
    return has_errors(problem for problem in problems if not problem.rule)


def _not_one(found: list[Found]) -> list[Problem]:
    if not found:
        fix = Message("Add a function under @skill, SKILL.md or describe.yaml, or a class under @register_skill.")
        return [Problem("error", Message("These files describe no skill."), fix=fix)]
    names = comma_list(each.name for each in found[:5])
    return [
        Problem(
            "error",
            Message("These files describe {count} skills: {names}.", count=len(found), names=names),
            fix=Message("Keep one of them."),
        )
    ]
