"""The steps of a workflow that a key's scope, or a role in a team, leaves out."""

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.catalog.snapshot import ServedSkill, ServedVersion, Snapshot
from skillapp.config.message import Message, comma_list
from skillapp.spec.workflow.definition import StepDefinition, steps_of

VersionOf = Callable[[ServedSkill], ServedVersion | None]
_STEPS: weakref.WeakKeyDictionary[ServedVersion, list[StepDefinition]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class BarredStep:
    name: str
    """Its id, or `outer/inner` for a step of a nested workflow."""
    skill: str
    always_needed: bool


@dataclass(frozen=True)
class ScopeGap:
    workflow: str
    skills: list[str]
    blocks: bool
    """Every call is refused. Otherwise only conditional or optional steps are."""

    def __str__(self) -> str:
        effect = (
            Message("it is not listed, and each call gets 403")
            if self.blocks
            else Message("those steps fail when a run needs them")
        )
        return Message(
            "The workflow {workflow} uses {skills}, outside this key's scope, so {effect}. Widen the key,"
            " or grant the workflow its steps.",
            workflow=self.workflow,
            skills=comma_list(self.skills),
            effect=effect,
        )


@dataclass(frozen=True)
class StepScope:
    snapshot: Snapshot
    actor: Actor
    version_of: VersionOf = lambda skill: skill.stable

    def blocking_step(self, skill: ServedSkill, version: ServedVersion | None) -> str:
        """The first step that every run needs and the key may not call, or ""."""
        return next((step.name for step in self.barred_steps(skill, version) if step.always_needed), "")

    def barred_steps(self, skill: ServedSkill, version: ServedVersion | None) -> Iterator[BarredStep]:
        if not (version and version.spec.workflow and allowed(self.actor, Right.CALL, skill.name)):
            return
        if not (allowed(self.actor, Right.VIEW) and allowed(self.actor, Right.CALL)):  # who has both may call any skill
            yield from self._within(skill, version, self.actor, True, set())

    def _within(
        self, workflow: ServedSkill, version: ServedVersion, actor: Actor, needed: bool, seen: set[object]
    ) -> Iterator[BarredStep]:
        actor = with_grants(actor, workflow)
        # Workflows may share a step, and versions that were each sound can be activated into a cycle.
        if (state := (workflow.name, actor.granted, needed)) in seen:
            return
        seen.add(state)
        if version not in _STEPS:
            _STEPS[version] = steps_of(version.spec)
        for step in _STEPS[version]:
            skill = self.snapshot.skills.get(step.skill)
            if skill is None or skill.stable is None or step.condition is False:
                continue
            always = needed and not step.optional and (step.condition is None or step.condition is True)
            if not allowed(actor, Right.CALL, skill):
                yield BarredStep(step.id, step.skill, always)
            elif (inner := self._version(step, skill)) and inner.spec.workflow:
                for barred in self._within(skill, inner, actor, always, seen):
                    yield dataclasses.replace(barred, name=f"{step.id}/{barred.name}")

    def _version(self, step: StepDefinition, skill: ServedSkill) -> ServedVersion | None:
        """Returns None for a pinned version that is not in service, which the snapshot does not hold."""
        serving = (skill.stable, skill.canary and skill.canary.version)
        pinned = (version for version in serving if version and version.number == step.version)
        return next(pinned, None) if step.version else self.version_of(skill)


def scope_gaps(snapshot: Snapshot, actor: Actor) -> list[ScopeGap]:
    """Lists the skills that the key lacks for each workflow in service that it may call."""
    scope, gaps = StepScope(snapshot, actor), []
    for skill in snapshot.skills.values():
        if (barred := list(scope.barred_steps(skill, skill.stable))) and skill.seen_by(actor):
            names = sorted({step.skill for step in barred})
            gaps.append(ScopeGap(skill.name, names, any(step.always_needed for step in barred)))
    return sorted(gaps, key=lambda gap: gap.workflow)


def with_grants(actor: Actor, workflow: ServedSkill) -> Actor:
    if not workflow.grants:
        return actor
    beyond = actor.beyond_team and actor.beyond_team._replace(skills=actor.beyond_team.skills | workflow.grants)
    grants = workflow.grants - workflow.agent_grants if actor.teams else workflow.grants
    return dataclasses.replace(actor, granted=actor.granted | grants, beyond_team=beyond)
