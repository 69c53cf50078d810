"""The callers and the workflows that depend on a skill, and what a change of that skill would do to them."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from skillapp.access.teams import team_of_skill
from skillapp.catalog.lifecycle import rollback_target, running_rollout
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.samples import sample_names, samples_using
from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.workflow_effects import pinned_version, with_current_effects
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list, joined
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.models.releases import Rollout
from skillapp.spec.approval import problem_in_rule, rule_changes
from skillapp.spec.contract import diff_contracts
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import Effects, SkillSpec
from skillapp.spec.workflow.checks import Usable, check_workflow
from skillapp.spec.workflow.definition import StepDefinition, steps_of


@dataclass(frozen=True)
class Dependent:
    workflow: str
    version: str
    spec: SkillSpec
    steps: list[StepDefinition]
    """The steps that name the skill. There are none when it is reached through a workflow or as a fallback."""

    @property
    def follows_stable(self) -> bool:
        return not self.steps or any(not step.version for step in self.steps)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters of a message about this workflow."""
        steps = comma_list(step.id for step in self.steps)
        return {"workflow": self.workflow, "version": self.version, "steps": steps, "count": len(self.steps)}


def dependents_of(name: str) -> list[Dependent]:
    """Returns the stable versions and canaries that use the skill, ordered by name."""
    return [
        Dependent(v.skill.name, v.number, v.spec, [step for step in steps_of(v.spec) if step.skill == name])
        for v in _in_service().filter(reaches__skill=storable(name))
    ]


def stopping_warnings(name: str, along_with: Collection[str] = ()) -> list[str]:
    """Says what disabling or retiring the skill does to the workflows and skills that are not stopped with it."""
    workflows = [_stopping_warning(one) for one in dependents_of(name) if one.workflow not in along_with]
    return workflows + [
        Message(
            "The skill {name} {number} falls back to it, and has no fallback without it.",
            name=version.skill.name,
            number=version.number,
        )
        for version in _in_service().filter(spec_json__contains=f'"fallback":{json.dumps(name)}')
        if version.spec.fallback == name and version.skill.name not in along_with
    ]


def stranded_workflows(retired: list[str]) -> list[Problem]:
    """Warns of what pruning does to the workflows that it does not retire along with their steps."""
    return [
        Problem("warning", joined(Message("{name} is gone from the source.", name=name), warning), rule="dependents")
        for name in retired
        for warning in stopping_warnings(name, retired)
    ]


def samples_removal_warnings() -> list[str]:
    """Says what removing the samples does to the workflows and the skills that are not samples."""
    samples = sample_names()
    return [
        joined(Message("{name} is a sample.", name=name), warning)
        for name in samples
        for warning in stopping_warnings(name, samples)
    ]


def version_warnings(name: str, number: str) -> list[str]:
    """Says what putting this version into service would break: for the skill's callers, then for each workflow."""
    skill = get_skill(name)
    version = get_version(skill, number)
    if version == skill.stable:
        return []
    return [
        *_approval_warnings(skill, version.spec),
        *_breaking_warnings(skill, version.spec, _serving(skill, version)),
    ]


def rollback_warnings(name: str) -> list[str]:
    """The version before may lack what workflows have come to use."""
    target = rollback_target(get_skill(name))
    return version_warnings(name, target.number) if target else []


def check_dependents(spec: SkillSpec, *, as_sample: bool) -> list[Problem]:
    """Publishing runs this, so that the author hears of a break before any operator does."""
    skill = Skill.objects.select_related("stable").filter(name=spec.name).first()
    if skill is None:
        return []
    replaces_sample = skill.sample and not as_sample
    erased = [other.name for other in samples_using(skill.name)] if replaces_sample else []
    warnings = _breaking_warnings(skill, with_current_effects(spec), _serving(skill), erased)
    fix = Message("Before this version is released, change those callers, or pin them to the present version.")
    if replaces_sample:
        fix = Message("The sample's versions are erased, so change those callers, or give this skill another name.")
    breaks = [
        Problem("warning", text, spec.definition, spec.line_of("version"), "dependents", fix) for text in warnings
    ]
    changes = [] if replaces_sample else _approval_warnings(skill, spec)
    return breaks + [replace(problem_in_rule(spec, "", "warning", text, ""), rule="dependents") for text in changes]


def _approval_warnings(skill: Skill, candidate: SkillSpec) -> list[str]:
    """A rule that an operator has set outlasts the version's own."""
    if skill.stable is None or "approval" in skill.overrides:
        return []
    return rule_changes(skill.stable.spec.approval, candidate.approval)


def stored_spec(name: str, number: str) -> SkillSpec | None:
    version = pinned_version(name, number)
    return version.spec if version else None


def _in_service() -> QuerySet[Version]:
    releasing = Exists(Rollout.objects.filter(canary=OuterRef("pk"), state=Rollout.State.RUNNING))
    versions = Version.objects.filter(Q(skill__stable=F("pk")) | releasing, skill__retired=False)
    return versions.select_related("skill").order_by("skill__key", "pk")


def _stopping_warning(dependent: Dependent) -> str:
    if not dependent.steps:
        return Message(
            "The workflow {workflow} {version} reaches it through another skill, and may fail without it.",
            **dependent.parameters,
        )
    if all(step.optional for step in dependent.steps):
        return Message(
            "The workflow {workflow} {version} uses it in step {steps}, and goes on with a default.",
            "The workflow {workflow} {version} uses it in steps {steps}, and goes on with a default.",
            **dependent.parameters,
        )
    return Message(
        "The workflow {workflow} {version} uses it in step {steps}, and fails without it.",
        "The workflow {workflow} {version} uses it in steps {steps}, and fails without it.",
        **dependent.parameters,
    )


def _contract_warning(dependent: Dependent, number: str) -> str:
    if not dependent.steps:
        return Message(
            "The workflow {workflow} {version} reaches it through another skill, "
            "and this version breaks the contract of {number}.",
            number=number,
            **dependent.parameters,
        )
    return Message(
        "The workflow {workflow} {version} uses it in step {steps}, and this version breaks the contract of {number}.",
        "The workflow {workflow} {version} uses it in steps {steps}, and this version breaks the contract of {number}.",
        number=number,
        **dependent.parameters,
    )


def _serving(skill: Skill, but_for: Version | None = None) -> list[Version]:
    """The stable version, and then the canary, whose callers may rely on what only it offers."""
    rollout = running_rollout(skill)
    return [version for version in (skill.stable, rollout and rollout.canary) if version and version != but_for]


def _breaking_warnings(
    skill: Skill, candidate: SkillSpec, serving: list[Version], erased: Collection[str] = ()
) -> list[str]:
    for version in serving:
        if (diff := diff_contracts(version.spec, candidate)).breaking:
            break
    else:
        return []
    breaks = [change.text for change in diff.changes if change.level == "major"]
    more = [Message("And {count} more.", count=len(breaks) - 3)] if len(breaks) > 3 else []
    for_callers = Message(
        "This version breaks the contract of {number}, which is in service, so its callers may fail.",
        number=version.number,
    )
    following = [one for one in dependents_of(skill.name) if one.follows_stable]
    writes = with_overrides(candidate, skill.overrides).effects is Effects.WRITE
    for_workflows = [
        [
            _contract_warning(one, version.number),
            *(_new_faults(one.spec, version.spec, candidate) or breaks[:1])[:3],
            *(
                [Message("The workflow will then write too.")]
                if writes and one.spec.effects is not Effects.WRITE
                else []
            ),
        ]
        for one in following
        if one.workflow not in erased
    ]
    return [joined(*sentences) for sentences in ([for_callers, *breaks[:3], *more], *for_workflows)]


def _new_faults(workflow: SkillSpec, stable: SkillSpec, candidate: SkillSpec) -> list[str]:
    """They quote the workflow's file, so none are given for another team's."""
    if team_of_skill(workflow.name) != team_of_skill(stable.name):
        return []
    before, after = (
        check_workflow(workflow, Usable({spec.name: spec}, stored_spec), Limits.from_environment())
        for spec in (stable, candidate)
    )
    return [problem.reason for problem in after if problem.reason not in {known.reason for known in before}]
