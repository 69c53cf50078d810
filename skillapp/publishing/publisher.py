"""Turns the skills in a tree into versions. Each is stored in a transaction of its own, so one bad skill stops none."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.policy_store import read_policy
from skillapp.access.teams import team_of_skill
from skillapp.catalog.dependents import check_dependents, stranded_workflows
from skillapp.catalog.lifecycle import activate_version, retire_skill
from skillapp.catalog.validation import Check, Validator, in_tree
from skillapp.catalog.version_state import note_on_known_files, state_of
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Forbidden, Refusal
from skillapp.execution.probe import Probe
from skillapp.kinds.registry import find_skills
from skillapp.models.catalog import Skill, Version
from skillapp.publishing.notices import announce_waiting
from skillapp.publishing.ownership import Ownership, acting_on
from skillapp.publishing.pruning import GONE, gone_skills, gone_warnings, take_over
from skillapp.publishing.report import Progress, Published, Report, ReportedProblem
from skillapp.publishing.storage import Candidate, store_version
from skillapp.publishing.warnings import current_warnings, erasure_warnings, same_name_warnings, why_not_serving
from skillapp.spec.diagnostics import Problem, Unloadable, did_you_mean, has_errors
from skillapp.spec.files import Found, digest_of_files
from skillapp.spec.model import SkillSpec, name_key
from skillapp.spec.sources.checkout import uncommitted_file
from skillapp.spec.sources.tree import Tree
from skillapp.spec.workflow.definition import steps_of

CHOICES = ("dry_run", "strict", "activate", "prune")
"""The options that a person chooses, on a page, in the API or in a command."""


@dataclass(frozen=True)
class PublishOptions:
    source: str = ""
    activate: bool = False
    strict: bool = False
    dry_run: bool = False
    prune: bool = False
    ask_first: bool = False
    """A person is there to ask: a publishing that would erase a sample becomes a dry run, for them to confirm."""
    samples: bool = False
    """The tree is the bundled one: its skills tagged `sample` are marked as samples."""
    dev: bool = False
    """Changes are numbered `X.Y.Z+dev.N`."""
    untouched: frozenset[str] = frozenset()
    """Digests not to activate: a save of one skill must not undo an operator's choice for another."""
    held: frozenset[str] = frozenset()
    """The skills whose new version waits even if no other is in service."""
    follows: str | None = None
    """The editor sets it to the last version that the author knew of, or "". A later one is a `Conflict`."""
    reason: str = ""
    """It goes into the audit entries of the versions that are stored and activated."""
    only: Mapping[str, str] | None = None
    """The skills to publish, each with the digest that a preview showed, or "". The others are left as they are."""
    team: str | None = None
    """The team that is published for: new skills become its own, and others' are refused. See `team_for_new`."""
    commit: str = ""
    """The commit that the whole source was made from, for one that does not say so itself."""

    @property
    def right(self) -> Right:
        return Right.OPERATE if self.activate or self.prune else Right.PUBLISH

    def require_right(self, actor: Actor) -> Ownership:
        return Ownership.of(actor, self.right, self.team)


class Publisher:
    def __init__(
        self,
        actor: Actor,
        options: PublishOptions,
        probe: Probe,
        limits: Limits,
        in_service: Mapping[str, SkillSpec],
        checks: Sequence[Check] = (),
    ) -> None:
        self.ownership = options.require_right(actor)
        self._teams = {self.ownership.team}
        self.actor, self.options, self.probe, self.limits = actor, options, probe, limits
        self._validator = Validator(probe, in_service, [self._check_breaks, *checks])
        self._forbidden: list[Forbidden] = []
        self._unannounced: list[Version] = []
        self.policy = read_policy()

    def publish(self, tree: Tree) -> Iterator[Published]:
        finder = find_skills(tree, self.probe.describe_class, self.limits)
        return self._publish_all(tree, self._selected(list(finder)), finder.exported, Progress())

    def publish_one(self, found: Found, spec: SkillSpec) -> Published:
        with self._announcing():
            return self._publish_own(self._candidate(found, spec, exported=False))

    def sync(self, tree: Tree, progress: Progress, *, whole: bool = False) -> Report:
        """Publishes a source, and prunes it if asked. If the tree is the `whole` source, it must hold all of `only`."""
        progress.stage = "reading"
        finder = find_skills(tree, self.probe.describe_class, self.limits)
        if not len(finder):
            hint = Message(
                "A skill is a folder with SKILL.md or describe.yaml, a function under @skill or a framework's @tool,"
                " or a class under @register_skill."
            )
            message = joined(Message("No skills were found."), *(problem.message for problem in finder.problems[:3]))
            raise Refusal(message, code="NO_SKILLS", hint=hint)
        found = list(progress.count("reading", finder))
        if whole:
            _require_found(self.options.only or (), [one.name for one in found])
        selected = self._selected(found)
        results = list(self._publish_all(tree, selected, finder.exported, progress))
        chosen = {one.name for one in selected}
        left_out = [one for one in found if one.name not in chosen]
        gone = self._gone(tree, results, left_out) if whole or self.options.prune else []
        retired = gone if self.options.prune else []
        for name in progress.count("pruning", retired) if retired and not self.options.dry_run else ():
            retire_skill(name, actor=self.actor, reason=GONE)
        problems = [*([] if retired else gone_warnings(gone)), *finder.problems, *stranded_workflows(retired)]
        return Report(
            skills=[result.reported() for result in results],
            retired=retired,
            left_out=[one.name for one in left_out],
            problems=[ReportedProblem(**problem.as_json()) for problem in problems],
            commit="" if any(uncommitted_file(tree, one) for one in selected) else tree.commit,
            dry_run=self.options.dry_run,
        )

    def _selected(self, found: list[Found]) -> list[Found]:
        return [one for one in found if self.options.only is None or one.name in self.options.only]

    def _publish_all(
        self, tree: Tree, found: list[Found], exported: Collection[str], progress: Progress
    ) -> Iterator[Published]:
        if self.options.ask_first and any(map(self._would_erase_sample, found)):
            self.options = dataclasses.replace(self.options, dry_run=True)
        with self._announcing():
            for one in progress.count("publishing", self._validator.register(found)):
                if one.spec is None:
                    yield Published(one.name, one.path, "refused", problems=list(one.problems))
                elif not self._unwanted_sample(one.spec):
                    uncommitted = uncommitted_file(tree, one)
                    commit = "" if uncommitted else tree.commit
                    result = self._publish(self._candidate(one, one.spec, one.name in exported, commit))
                    if uncommitted and result.status == "published":
                        result.note = Message(
                            "It records no commit, since {file} is not as it was committed.", file=uncommitted
                        )
                    if result.status == "refused":
                        self._validator.forget(one.spec.name)
                    yield result
        if found and len(self._forbidden) == len(found):
            raise self._forbidden[0]

    @contextmanager
    def _announcing(self) -> Iterator[None]:
        """What was stored is announced even if the rest fails, since publishing it again would find it unchanged."""
        try:
            yield
        finally:
            stored, self._unannounced = self._unannounced, []
            if self.policy.second_person and not (self.options.dry_run or self.options.dev):
                announce_waiting(version for version in stored if not version.skill.retired)

    def _would_erase_sample(self, found: Found) -> bool:
        if found.spec is None or not self.erasures(found.spec):
            return False
        return self._candidate(found, found.spec, exported=False).stored_version() is None

    def _candidate(self, found: Found, spec: SkillSpec, exported: bool, commit: str = "") -> Candidate:
        digest = digest_of_files(found.files)
        options, is_edit = self.options, self.options.follows is not None
        return Candidate(
            found, spec, digest, options.source, self._is_sample(spec), options.dev, exported, is_edit, commit
        )

    def _publish(self, candidate: Candidate) -> Published:
        try:
            return self._publish_own(candidate)
        except Forbidden as refusal:
            self._forbidden.append(refusal)
            found, spec = candidate.found, candidate.spec
            problem = Problem("error", refusal.message, spec.definition, spec.line_of("name"), fix=refusal.hint)
            return Published(spec.name, found.path, "refused", None, spec.kind, in_tree(found, [problem]))

    def _publish_own(self, candidate: Candidate) -> Published:
        """Raises `Forbidden` for another team's name, before anything of that skill is read."""
        found, spec = candidate.found, candidate.spec
        team = self.ownership.team_for(spec.name, replaces_sample=not candidate.sample)
        actor = acting_on(spec.name, team, self.actor)
        authorize(actor, self.options.right, spec.name)
        self._teams.add(team)
        result = Published(spec.name, found.path, "refused", spec.version or None, spec.kind)
        result.digest, result.content_digest = candidate.digest, candidate.content_digest
        result.description, result.effects = spec.description, spec.effects.value if spec.callable else ""
        result.secrets, result.new = spec.secrets, not Skill.objects.filter(name=spec.name).exists()
        if (self.options.only or {}).get(spec.name, "") not in ("", candidate.digest, candidate.content_digest):
            reason = Message("It has changed at its source since the preview.")
            result.problems = [Problem("error", reason, fix=Message("Add the source again to see it as it is now."))]
            return result
        version = None if has_errors(found.problems) else candidate.stored_version()
        if version and self.ownership.confined:
            self.ownership.team_for(spec.name, replaces_sample=False)
        result.problems = current_warnings(found, version) if version else self.validate(found, spec)
        if has_errors(result.problems):
            return result
        is_edit = self.options.follows is not None
        notices = [] if version else [*self.erasures(spec), *([] if is_edit else same_name_warnings(candidate))]
        try:
            with self._undone_if_dry_run():
                stored = version or store_version(
                    candidate,
                    result.problems,
                    actor=self.actor,
                    ownership=self.ownership,
                    follows=self.options.follows,
                    reason=self.options.reason,
                    held=spec.name in self.options.held,
                )
                result.status, result.version = "unchanged" if version else "published", stored.number
                result.digest, result.content_digest = stored.digest, stored.content_digest
                result.commit = stored.commit
                self._unannounced += [] if version else [stored]
                self._activate_or_explain(stored, result, actor)
                result.state = "stable" if result.stable else state_of(stored)
                result.note = note_on_known_files(stored, result.state) if version else ""
        except Unloadable as error:
            result.problems += in_tree(found, error.problems)
        result.problems[:0] = [] if result.status == "refused" else in_tree(found, notices)
        return result

    @contextmanager
    def _undone_if_dry_run(self) -> Iterator[None]:
        """A dry run does the same as a real one and takes it back, so that the two cannot differ."""
        if not self.options.dry_run:
            yield
            return
        with transaction.atomic():
            yield
            transaction.set_rollback(True)

    def _is_sample(self, spec: SkillSpec) -> bool:
        return self.options.samples and "sample" in spec.tags

    def _unwanted_sample(self, spec: SkillSpec) -> bool:
        if not self._is_sample(spec):
            return False
        keys = [name_key(name) for name in (spec.name, *(step.skill for step in steps_of(spec)))]
        return self.policy.samples_removed or Skill.objects.filter(key__in=keys, sample=False).exists()

    def validate(self, found: Found, spec: SkillSpec, *, load: bool = True) -> list[Problem]:
        """Without `load`, it says only what can be said without importing the code."""
        strict = (self.options.strict or self.policy.strict_lint) and not self._is_sample(spec)
        variables = Skill.objects.filter(name=spec.name).values_list("variables", flat=True)
        if self.ownership.confined and team_of_skill(spec.name) != self.ownership.team:
            variables = variables.none()
        return self._validator.validate(
            found, spec, strict=strict, load=load, variables=variables.first() if spec.entry else None
        )

    def erasures(self, spec: SkillSpec) -> list[Problem]:
        """Announces the samples that a new version of this skill would erase."""
        return [] if self._is_sample(spec) else erasure_warnings(spec)

    def _check_breaks(self, spec: SkillSpec, *_: object) -> list[Problem]:
        return check_dependents(spec, as_sample=self._is_sample(spec))

    def _activate_or_explain(self, version: Version, result: Published, actor: Actor) -> None:
        """Activates it if asked, and says why it waits if something stands in its way."""
        if self.options.prune:
            take_over(version.skill, self.options.source, actor=actor)
        result.stable = version.skill.stable_id == version.pk
        if self.options.activate and not result.stable and version.digest not in self.options.untouched:
            try:
                # A reason for the whole source is no decision to bring back a version that was turned down.
                reason = "" if version.turned_down else self.options.reason
                activate_version(version.skill.name, version.number, actor=actor, reason=reason)
                result.stable = True
            except Refusal as refusal:
                result.problems.append(
                    Problem("error", Message("Not activated: {message}", message=refusal.message), fix=refusal.hint)
                )
        elif problem := why_not_serving(version):
            result.problems.append(problem)

    def _gone(self, tree: Tree, results: list[Published], left_out: list[Found]) -> list[str]:
        """A skill that was not selected is still in the source, and so is not gone."""
        unread = {result.path for result in results if result.status == "refused"}
        unread |= {problem.file for problem in tree.problems}
        unread |= {one.path for one in left_out if one.spec is None}
        names = [result.name for result in results] + [one.name for one in left_out]
        unmarked = tree.files.keys() - {result.path for result in results} - {one.path for one in left_out}
        return gone_skills(self.options.source, self._teams, names, unread, unmarked)


def _require_found(wanted: Iterable[str], names: Collection[str]) -> None:
    if unknown := sorted(set(wanted).difference(names)):
        raise Refusal(
            Message("The source has no skill named {names}.", names=comma_list(unknown[:10])),
            hint=did_you_mean(unknown[0], names) or Message("A dry run of the whole source lists the names."),
        ).at("only")
