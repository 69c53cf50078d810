"""Folders in the cache. Each appears whole or not at all, so that several processes can share them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillapp.config.message import Message
from skillapp.execution.attempt import Code
from skillapp.spec.files import Files, file_mode


def code_folder(cache: Path, code: Code) -> Path:
    folder = cache / "code" / code.digest
    if not folder.is_dir():
        with atomic_folder(folder) as draft:
            write_files(draft, code.read_files())
    return folder


def has_code(cache: Path, code: Code) -> bool:
    return (cache / "code" / code.digest).is_dir()


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        if name.startswith("/") or ".." in name.split("/"):
            raise OSError(Message("The path {name!r} leaves the skill's folder.", name=name))
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(file_mode(content))


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=parent))
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yields a draft that becomes `folder` if the block succeeds, unless someone else made it first."""
    with draft_folder(folder.parent) as draft:
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
