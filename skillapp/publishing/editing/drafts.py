"""A skill's files while someone is editing them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import skills_allowed
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.config.message import Message
from skillapp.models.catalog import Blob, Skill, Version
from skillapp.publishing.editing.merge import Merge, marker_line, merge_files
from skillapp.spec.diagnostics import Problem
from skillapp.spec.files import Files
from skillapp.spec.parsing.import_graph import folders_above
from skillapp.spec.sources.tree import is_clutter, path_fault


@dataclass(frozen=True)
class Draft:
    files: Files
    skill: str = ""
    """The skill's name, which is empty for a new skill."""
    follows: str = ""
    """The skill's last published version when the editing began. One published since is a conflict."""
    team: str | None = None
    """The team that a new skill is for, if its author had a choice."""

    def path_problems(self) -> Iterator[Problem]:
        folders = {folder for path in self.files for folder in folders_above(path)}
        for path, content in self.files.items():
            if fault := path_fault(path):
                reason = (
                    Message("This file has too long a name.")
                    if "long" in fault
                    else Message("This file has a name that is not safe as a path.")
                )
                yield Problem("error", reason, path[:200], fix=Message("Rename it."))
            elif path in folders:
                yield Problem("error", Message("This file has the name of a folder."), path, fix=Message("Rename it."))
            elif any(map(is_clutter, path.split("/"))):
                yield Problem(
                    "error",
                    Message("A file of this name is never published."),
                    path,
                    fix=Message("Rename or delete it."),
                )
            elif line := marker_line(content):
                fix = Message("Keep the lines that you want, and delete the markers.")
                yield Problem("error", Message("Two people changed these lines."), path, line, fix=fix)


def last_published(skill: Skill) -> Version:
    return skill.versions.latest("pk")


def readable_digests(digests: Collection[str], skill: str, *, actor: Actor) -> set[str]:
    """Returns those that stand for a stored file which the actor may read. Most are files of the draft's `skill`."""
    stored = set(Blob.objects.filter(pk__in=digests).values_list("pk", flat=True))
    if not stored or allowed(actor, Right.VIEW):
        return stored
    versions = Version.objects.filter(skills_allowed(actor, Right.VIEW, "skill__name")).order_by("-pk")
    unseen = set(stored)
    for some in versions.filter(skill__name=skill), versions.exclude(skill__name=skill):
        for manifest in some.values_list("manifest", flat=True):
            unseen -= set(manifest.values())
        if not unseen:
            break
    return stored - unseen


def draft_of(version: Version) -> Draft:
    return Draft(version.read_files(), version.skill.name, last_published(version.skill).number)


def published_meanwhile(draft: Draft) -> Version | None:
    last = last_published(get_skill(draft.skill)) if draft.skill else None
    return last if last and last.number != draft.follows else None


def catch_up(draft: Draft, number: str) -> tuple[Draft, Merge]:
    """The draft with all that was published between its beginning and that version."""
    skill = get_skill(draft.skill)
    base, theirs = get_version(skill, draft.follows), get_version(skill, number)
    merge = merge_files(base.read_files(), draft.files, theirs.read_files())
    return replace(draft, files=merge.files, follows=theirs.number), merge
