"""The one way to change a skill."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from skillapp.access.actor import SYSTEM, Actor, Right
from skillapp.access.audit import Change, audited_change
from skillapp.access.audit_queries import entries_of_skill
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.access.teams import team_of_skill
from skillapp.catalog.grants import granted_elsewhere
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.workflow_effects import follow_change_of
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Conflict
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable

_AUDITED = (
    "enabled",
    "retired",
    "owner",
    "overrides",
    "variables",
    "fault_codes",
    "log_payloads",
    "pinned",
    "grants",
    "agent_grants",
)


@dataclass
class SkillChange:
    skill: Skill
    before: dict[str, Any]
    after: dict[str, Any]
    """The skill's own fields are audited by themselves. Add to these two what else changed."""


@contextmanager
def changing_skill(
    name: str, action: str, *, actor: Actor, reason: str = "", seen: int | None = None, right: Right = Right.OPERATE
) -> Iterator[SkillChange]:
    """Checks the right, hands out the skill as it is under the lock, then saves and audits it.

    `seen` is the skill's `revision` when the person looked at it. If it has moved since, the change is refused.
    """
    authorize(actor, right, name)
    with audited_change(actor, action, name, reason) as change:
        skill = get_skill(name)
        if not allowed(actor, right):  # it may have been handed over since the request began
            authorize(actor, right, OfTeam(team_of_skill(name)))
        if seen is not None and seen != skill.revision:
            raise changed_meanwhile(skill.name)
        edit = SkillChange(skill, _state(skill), {})
        yield edit
        change.before, change.after = edit.before, _state(skill) | edit.after
        if change.before != change.after:
            save_skill(skill, change)


def save_skill(skill: Skill, change: Change) -> None:
    spec = with_overrides(shown_version(skill).spec, skill.overrides)
    skill.kind, skill.effects, skill.tags = spec.kind, spec.effects, list(spec.tags)
    skill.description, skill.author, skill.group = map(storable, (spec.description, spec.author, spec.group))
    was_private, skill.private = skill.private, spec.visibility == "private"
    skill.revision, skill.updated_at = change.revision, timezone.now()
    skill.save()
    for workflow in follow_change_of(skill):
        save_skill(workflow, change)
    for name in granted_elsewhere(skill.name) if skill.private and not was_private else ():
        withdraw_grants(name, [skill.name])


def withdraw_grants(workflow: str, names: Collection[str]) -> None:
    """Call it inside the audited change that makes these another team's private skills."""
    reason = Message("These are now another team's private skills: {names}.", names=comma_list(names))
    with changing_skill(workflow, "skill.configure", actor=SYSTEM, reason=reason) as change:
        change.skill.grants = [name for name in change.skill.grants if name not in names]
        change.skill.agent_grants = [name for name in change.skill.agent_grants if name not in names]


def _state(skill: Skill) -> dict[str, Any]:
    state = {name: copy.deepcopy(getattr(skill, name)) for name in _AUDITED}
    return state | {"stable": skill.stable.number if skill.stable else None}


def changed_meanwhile(name: str) -> Conflict:
    message = Message("{name} was changed while you were looking at it.", name=name)
    last = entries_of_skill(name).exclude(action__regex=r"^(gates|case|call)\.").last()
    return Conflict(
        joined(message, _who_did_what(last.actor, last.action) if last else ""),
        code="CHANGED_MEANWHILE",
        hint=Message("Nothing was saved. Check that change, then send yours again."),
    )


def _who_did_what(actor: str, action: str) -> str:
    sentences = {
        "skill.activate": Message("{actor} activated a version.", actor=actor),
        "rollout.start": Message("{actor} started a release.", actor=actor),
        "version.decline": Message("{actor} declined a version.", actor=actor),
        "skill.rollback": Message("{actor} rolled it back.", actor=actor),
        "skill.publish": Message("{actor} published a version.", actor=actor),
        "skill.configure": Message("{actor} changed its settings.", actor=actor),
        "skill.enable": Message("{actor} enabled it.", actor=actor),
        "skill.disable": Message("{actor} disabled it.", actor=actor),
        "skill.hand_over": Message("{actor} handed it over.", actor=actor),
        "skill.retire": Message("{actor} retired it.", actor=actor),
    }
    return sentences.get(action) or Message("The last change was made by {actor}.", actor=actor)
