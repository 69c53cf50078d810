"""A skill as a caller is told of it."""

from collections.abc import Iterator
from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.catalog.scope import StepScope
from skillapp.catalog.snapshot import ServedSkill, ServedVersion, Snapshot
from skillapp.spec.serving import model_parameters, served_description


def listed_skills(snapshot: Snapshot, actor: Actor) -> Iterator[ServedSkill]:
    """Yields skills by name. Agents are not told of those with no stable version, or workflows they cannot run."""
    scope = StepScope(snapshot, actor)
    for name in sorted(snapshot.skills):
        skill = snapshot.skills[name]
        if (
            skill.seen_by(actor)
            and (skill.stable or allowed(actor, Right.VIEW, skill))
            and not scope.blocking_step(skill, skill.stable)
        ):
            yield skill


def reads_instructions(skill: ServedSkill, actor: Actor) -> bool:
    """Another team is given a skill's body and files only if any agent key would be."""
    return not (skill.private and actor.teams) or allowed(actor, Right.VIEW, skill)


def summary(skill: ServedSkill, version: ServedVersion, *, has_user_id: bool) -> dict[str, Any]:
    spec = version.spec
    return {
        "name": skill.name,
        "kind": spec.kind,
        "description": served_description(spec),
        "enabled": skill.enabled,
        "version": version.number,
        "stable": skill.stable.number if skill.stable else None,
        "canary": {"version": skill.canary.version.number, "percent": skill.canary.percent} if skill.canary else None,
        "parameters": model_parameters(spec, has_user_id=has_user_id),
        "effects": spec.effects,
        "may_wait": bool(spec.approval or (skill.stable and skill.stable.spec.approval)),
        "group": spec.group,
        "tags": spec.tags,
        "visibility": spec.visibility,
        "team": skill.team,
    }


def details(skill: ServedSkill, version: ServedVersion, *, has_user_id: bool) -> dict[str, Any]:
    shown = {"author", "body", "returns", "exceptions", "examples", "requires", "timeout", "fallback", "from_context"}
    more = version.spec.model_dump(mode="json", include=shown)
    return (
        summary(skill, version, has_user_id=has_user_id)
        | more
        | {"digest": version.code.digest, "content_digest": version.spec.fingerprint or version.code.digest}
    )
