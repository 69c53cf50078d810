"""Keeping the console in step with a source: what left it is retired, and what came back is restored."""

from collections.abc import Collection
from pathlib import Path

from skillapp.access.actor import Actor, Right
from skillapp.access.teams import team_of_skill
from skillapp.catalog.changes import changing_skill
from skillapp.catalog.lifecycle import restore_skill
from skillapp.config.message import Message, comma_list
from skillapp.models.access import AuditEntry
from skillapp.models.catalog import Skill
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import name_key
from skillapp.spec.parsing.import_graph import folders_above
from skillapp.spec.sources.local import is_zip

GONE = Message("It is gone from its source.")
_MOST_NAMED = 20


def gone_skills(
    source: str, teams: Collection[str], names: Collection[str], unread: set[str], unmarked: Collection[str] = ()
) -> list[str]:
    """`names` were found in the source. `unread` are its paths that could not be read, whose skills may be there.

    `unmarked` are its files in which no skill was found. One that was published by itself may hold plain functions.
    Only skills of `teams` count, where "" is no team, since two teams may give their sources one name.
    """
    keys = set(map(name_key, names))
    skills = Skill.objects.filter(source__startswith=source, retired=False).order_by("name")
    missing = [skill for skill in skills if skill.key not in keys and _is_part_of(skill.source, source)]
    missing = [skill for skill in missing if team_of_skill(skill.name) in teams]
    return [skill.name for skill in missing if not _may_lie_in(skill, source, unread, unmarked)]


def gone_warnings(names: list[str]) -> list[Problem]:
    listed = comma_list([*names[:_MOST_NAMED], *["…"] * (len(names) > _MOST_NAMED)])
    reason = Message("These skills are gone from the source, and are not retired: {names}.", names=listed)
    fix = Message("To retire them, publish with `--prune`, or tick that under a preview's Options.")
    return [Problem("warning", reason, fix=fix)] if names else []


def is_same_source(one: str, other: str) -> bool:
    return _is_part_of(one, other) or _is_part_of(other, one)


def _is_part_of(part: str, source: str) -> bool:
    """A skill that was last published alone still belongs to the folder or repository around it."""
    return part == source or (part.startswith((f"{source}/", f"{source}#:")) and not is_zip(Path(part)))


def _may_lie_in(skill: Skill, source: str, unread: set[str], unmarked: Collection[str]) -> bool:
    below = skill.source.removeprefix(source).lstrip("/#:")
    path = below or skill.versions.latest("pk").path
    return below in unmarked or not unread.isdisjoint([path, *folders_above(path)])


def take_over(skill: Skill, source: str, *, actor: Actor) -> None:
    """A source that is synced with pruning answers for every skill in it. What an operator retired stays retired."""
    if skill.source != source:
        with changing_skill(skill.name, "skill.move", actor=actor, right=Right.PUBLISH) as change:
            change.before["source"], change.after["source"] = change.skill.source, source
            change.skill.source = source
    if was_pruned(skill):
        restore_skill(skill.name, actor=actor, reason=Message("It is back in its source."))
        skill.retired = False


def was_pruned(skill: Skill) -> bool:
    """It is retired because it left its source, and not by an operator's own choice."""
    retirements = AuditEntry.objects.filter(subject=skill.name, action="skill.retire").order_by("pk")
    return skill.retired and retirements.values_list("reason", flat=True).last() == GONE
