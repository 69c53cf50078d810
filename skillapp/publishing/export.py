"""Getting skills out again, as the files that were published."""

from pathlib import Path

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import skills_allowed
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.models.catalog import Skill
from skillapp.publishing.export_folder import write_export
from skillapp.spec.export_index import Index, IndexEntry
from skillapp.spec.sources.zip_archive import write_zip


def zip_version(name: str, number: str, *, actor: Actor) -> tuple[str, bytes]:
    """The zip's file name and content."""
    authorize(actor, Right.VIEW, name)
    version = get_version(get_skill(name), number)
    files = {f"{name}/{path}": content for path, content in version.read_files().items()}
    return f"{name}-{version.number}.zip", write_zip(files)


def export_index(*, actor: Actor) -> Index:
    """Lists the stable version of each skill whose files the actor may read."""
    authorize(actor, Right.VIEW, ANYWHERE)
    skills = Skill.objects.filter(skills_allowed(actor, Right.VIEW, "name"), retired=False).select_related("stable")
    entries = [IndexEntry.of(skill.stable.spec, skill.stable.number) for skill in skills if skill.stable]
    return Index(schema_version=1, updated_at=timezone.now(), skills=sorted(entries, key=lambda entry: entry.name))


def export_skills(folder: Path, *, actor: Actor) -> Index:
    index = export_index(actor=actor)
    write_export(folder, index, lambda entry: get_version(get_skill(entry.name), entry.version).read_files())
    return index
