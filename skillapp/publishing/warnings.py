"""What the author of a skill should hear when it is published, beside what is wrong with its files."""

from collections.abc import Iterator

from skillapp.access.policy_store import read_policy
from skillapp.access.secrets import secret_trouble
from skillapp.access.teams import team_of_skill
from skillapp.catalog.dependents import check_dependents, dependents_of, stopping_warnings
from skillapp.catalog.lifecycle import running_rollout, why_declined
from skillapp.catalog.required_gates import unmet_gates
from skillapp.catalog.samples import erased_with, sample_named
from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.validation import in_tree
from skillapp.config.message import Message, comma_list, joined
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.publishing.pruning import is_same_source
from skillapp.publishing.storage import Candidate
from skillapp.spec.approval import not_in_force, problem_in_rule
from skillapp.spec.diagnostics import Problem
from skillapp.spec.files import Found
from skillapp.spec.model import SkillSpec
from skillapp.spec.workflow.checks import misleading_conditions

AWAITS_APPROVAL = Message("It waits for an operator's approval.")


def same_name_warnings(candidate: Candidate) -> Iterator[Problem]:
    """Two collections may each have their own `pdf`, and the second would pass for a new version of the first."""
    spec, skill = candidate.spec, Skill.objects.filter(name=candidate.spec.name).first()
    if skill is None or skill.sample or candidate.sample:
        return
    unrelated = skill.source and candidate.source and not is_same_source(skill.source, candidate.source)
    if skill.description != storable(spec.description) and unrelated:
        reason = Message("A skill of this name came from {source}, with another description.", source=skill.source)
        fix = Message("This counts as a version of it: if it is another skill, rename it.")
        yield Problem("warning", reason, spec.definition, spec.line_of("name"), fix=fix)


def erasure_warnings(spec: SkillSpec) -> list[Problem]:
    """Says what is lost when a real skill takes a sample's name, and which real workflows then fail."""
    if (sample := sample_named(spec.name)) is None:
        return []
    erased = [skill.name for skill in erased_with(sample)]
    said: list[str] = [Message("It replaces the sample {name}, whose history is erased.", name=sample.name)]
    said += [Message("The sample {name} uses it, and is erased too.", name=name) for name in erased[:-1]]
    said += [] if sample.enabled else [Message("It stays disabled, as the sample is.")]
    gone = [name for name in erased if name != spec.name]
    hurt = [
        joined(Message("{name} is erased.", name=name), warning)
        for name in gone
        for warning in stopping_warnings(name, erased)
    ]
    hurt += [
        Message(
            "The workflow {workflow} {version} uses it in step {steps}, and pins a version that is erased.",
            "The workflow {workflow} {version} uses it in steps {steps}, and pins a version that is erased.",
            **one.parameters,
        )
        for one in dependents_of(spec.name)
        if one.workflow not in erased and any(step.version for step in one.steps)
    ]
    place = spec.definition, spec.line_of("name")
    return [Problem("warning", reason, *place, rule="sample") for reason in (joined(*said), *hurt)]


def current_warnings(found: Found, version: Version) -> list[Problem]:
    """Returns the stored warnings, with those that depend on the source or on what serves worked out afresh."""
    kept = [Problem(**warning) for warning in version.warnings if warning.get("rule") != "dependents"]
    if version.pk != version.skill.stable_id:
        kept[:0] = in_tree(found, check_dependents(version.spec, as_sample=version.skill.sample))
    kept += in_tree(found, misleading_conditions(version.spec))
    if "approval" in version.spec.extra and found.spec and found.spec.approval:
        idle = not_in_force(with_overrides(version.spec, version.skill.overrides))
        kept += in_tree(found, (problem_in_rule(found.spec, "", "warning", reason, fix) for _, reason, fix in idle))
    said = {problem.reason for problem in kept}
    return [*kept, *(problem for problem in found.problems if problem.reason not in said)]


def _awaits_second_person(version: Version) -> bool:
    if version.was_stable or version.rolled_back or version.pk < (version.skill.stable_id or 0):
        return False
    if not read_policy().second_person:
        return False
    rollout = running_rollout(version.skill)
    return rollout is None or rollout.canary_id != version.pk


def why_not_serving(version: Version) -> Problem | None:
    skill = version.skill
    if skill.retired:
        return Problem(
            "warning", Message("{name} is retired.", name=skill.name), fix=Message("Restore it to serve it again.")
        )
    if version.declined_by:
        return Problem("warning", why_declined(version), fix=Message("Change it, and publish it again."))
    if trouble := secret_trouble(version.spec.secrets, team_of_skill(skill.name)):
        return Problem(
            "warning",
            Message("It needs {what}.", what=trouble.what),
            fix=joined(trouble.fix, Message("Then activate this version.")),
        )
    if _awaits_second_person(version):
        fix = Message("An operator other than its publisher releases or activates it.")
        return Problem("warning", Message("It waits for a second person."), rule="second_person", fix=fix)
    if skill.stable_id is None:
        gates = comma_list(unmet_gates(version))
        reason = Message("It waits for the gates {gates}.", gates=gates) if gates else AWAITS_APPROVAL
        return Problem("warning", reason, fix=Message("Then activate it."))
    return None
