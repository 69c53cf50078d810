"""Writes an export to a folder. It needs no Django, since the skills may come from another console."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from skillapp.errors import Conflict, Refusal
from skillapp.interruption import uninterrupted
from skillapp.spec.export_index import INDEX, Index, IndexEntry, exported_names
from skillapp.spec.files import Files, file_mode
from skillapp.spec.parsing.fields import is_path_segment
from skillapp.spec.sources.tree import path_fault


def write_export(folder: Path, index: Index, files_of: Callable[[IndexEntry], Files]) -> None:
    """It replaces what an earlier export wrote there, and touches nothing else."""
    names = [entry.name for entry in index.skills]
    try:
        earlier = _earlier_export(folder, set(names))
        folder.mkdir(parents=True, exist_ok=True)
        # Everything is written aside first, so that a full disk leaves the earlier export whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
            for entry in index.skills:
                _write_skill(Path(scratch), entry.name, files_of(entry))
            Path(scratch, INDEX).write_bytes(f"{index.model_dump_json(indent=2)}\n".encode())
            with uninterrupted():
                for name in earlier:
                    shutil.rmtree(folder / name)
                for name in (INDEX, *names):
                    Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise Refusal(f"Cannot export to {folder}: {error.strerror or error}.") from None


def _earlier_export(folder: Path, names: set[str]) -> set[str]:
    present = {child.name for child in folder.iterdir()} if folder.exists() else set()
    earlier = exported_names((folder / INDEX).read_bytes()) if INDEX in present else set()
    if in_the_way := (names & present) - earlier:
        message = f"{folder / min(in_the_way)} is already there, and no export wrote it."
        raise Conflict(message, hint="Move it, or export to another folder.")
    return earlier & present


def _write_skill(parent: Path, name: str, files: Files) -> None:
    if not is_path_segment(name) or any(map(path_fault, files)):
        raise Refusal(f"The skill {name[:100]!r} has a name or a file that is not safe as a path.")
    for path, content in files.items():
        file = parent / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(file_mode(content))
        file.write_bytes(content)
