"""Files in a folder, for calls that are made with no server and no database."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from skillapp.calls.files.keeping import Owner
from skillapp.errors import Unavailable
from skillapp.execution.attempt import ReturnedFile

_UNNAMED = ".partial"


class FolderStore:
    """A `FileStore`. Each file has a folder of its own, so no name can replace another file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._unkept: set[Path] = set()

    async def write(self, pieces: AsyncIterator[bytes], seconds: float) -> str:
        own = self._folder / os.urandom(4).hex()
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            own.mkdir()
            self._unkept.add(own)
            with (own / _UNNAMED).open("wb") as file:
                async for piece in pieces:
                    file.write(piece)
        except TimeoutError:
            raise
        except OSError as error:
            raise Unavailable(str(error)) from None
        return own.name

    def url(self, file: ReturnedFile) -> str:
        return self._path(file).as_uri()

    async def keep(self, files: list[ReturnedFile], owner: Owner) -> None:
        for path in map(self._path, files):
            try:
                path.with_name(_UNNAMED).rename(path)
            except OSError as error:
                raise Unavailable(str(error)) from None
            self._unkept.remove(path.parent)

    def close(self, *, keep: bool) -> None:
        """Deletes what failed attempts left, or without `keep` the whole folder."""
        for folder in self._unkept if keep else [self._folder]:
            shutil.rmtree(folder, ignore_errors=True)

    def _path(self, file: ReturnedFile) -> Path:
        # A file system counts a name's length in bytes.
        return self._folder / file["id"] / file["name"].encode()[-255:].decode(errors="ignore")


def unused_temporary_folder() -> Path:
    """It is made only when a file is written."""
    return Path(tempfile.gettempdir(), f"skill-console-files-{os.urandom(6).hex()}")
