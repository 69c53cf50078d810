"""Getting skills out again, as the files that were published."""

import shutil
import tempfile
from pathlib import Path

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import skills_allowed
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.errors import Conflict, Refusal
from skillapp.interruption import uninterrupted
from skillapp.models.catalog import Skill, Version
from skillapp.spec.export_index import INDEX, Index, IndexEntry, exported_names
from skillapp.spec.files import file_mode
from skillapp.spec.sources.zip_archive import write_zip


def zip_version(name: str, number: str, *, actor: Actor) -> tuple[str, bytes]:
    """The zip's file name and content."""
    authorize(actor, Right.VIEW, name)
    version = get_version(get_skill(name), number)
    files = {f"{name}/{path}": content for path, content in version.read_files().items()}
    return f"{name}-{version.number}.zip", write_zip(files)


def export_skills(folder: Path, *, actor: Actor) -> Index:
    """Writes each stable version. It replaces what an earlier export wrote there, and touches nothing else."""
    authorize(actor, Right.VIEW, ANYWHERE)
    skills = Skill.objects.filter(skills_allowed(actor, Right.VIEW, "name"), retired=False).select_related("stable")
    versions = {skill.name: skill.stable for skill in skills if skill.stable}
    entries = [IndexEntry.of(versions[name].spec, versions[name].number) for name in sorted(versions)]
    index = Index(schema_version=1, updated_at=timezone.now(), skills=entries)
    try:
        earlier = _earlier_export(folder, set(versions))
        folder.mkdir(parents=True, exist_ok=True)
        # Everything is written aside first, so that a full disk leaves the earlier export whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
            for name, version in versions.items():
                _write_version(Path(scratch, name), version)
            Path(scratch, INDEX).write_bytes(f"{index.model_dump_json(indent=2)}\n".encode())
            with uninterrupted():
                for name in earlier:
                    shutil.rmtree(folder / name)
                for name in (INDEX, *versions):
                    Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise Refusal(f"Cannot export to {folder}: {error.strerror or error}.") from None
    return index


def _earlier_export(folder: Path, names: set[str]) -> set[str]:
    present = {child.name for child in folder.iterdir()} if folder.exists() else set()
    earlier = exported_names((folder / INDEX).read_bytes()) if INDEX in present else set()
    if in_the_way := (names & present) - earlier:
        message = f"{folder / min(in_the_way)} is already there, and no export wrote it."
        raise Conflict(message, hint="Move it, or export to another folder.")
    return earlier & present


def _write_version(folder: Path, version: Version) -> None:
    for path, content in version.read_files().items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(file_mode(content))
        file.write_bytes(content)
