"""The files in one result. Each leaves a marker in the result, and is then read a piece at a time.

A path is opened here, in the worker, so a skill can hand over only what its sandbox lets it read.
"""

from __future__ import annotations

import io
import os
import stat

from skillapp.execution.worker.message import Message
from skillapp.sdk.file import File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

PIECE = 1 << 17
"""As base64, this fits a worker's message whatever the limit on results is."""
URL_ONLY = ":url"
"""After a marker, this asks for the file's address in place of its description."""


class Unattachable(Exception):
    """The arguments are an `Ending` and the reason, which completes "The result …"."""


class Attachments:
    def __init__(self, largest: int, most: int, *, only_explicit: bool = False) -> None:
        """With `only_explicit`, a bare `Path` and MCP media are not files: see `SkillSpec.returns_files`."""
        self._largest, self._most, self.only_explicit = largest, most, only_explicit
        self.listed: list[dict[str, str]] = []
        """`{marker, name, mime_type}` each."""
        self._streams: list[IO[bytes]] = []

    def add(self, file: File) -> str:
        """Returns the marker that stands for it."""
        if len(self.listed) >= self._most:
            raise Unattachable("too_large", Message("is one file more than the limit of {most:,}", most=self._most))
        content = file.content
        stream, size = (io.BytesIO(content), len(content)) if isinstance(content, bytes) else _opened(content)
        if size > self._largest:
            stream.close()
            raise Unattachable(
                "too_large",
                Message(
                    "is a file of {size:,} bytes, and the limit is {largest:,} bytes", size=size, largest=self._largest
                ),
            )
        marker = file.marker if isinstance(file, Marked) else new_marker()
        self._streams.append(stream)
        self.listed.append({"marker": marker, "name": _end_of(file.name), "mime_type": file.mime_type[:200]})
        return marker

    def read(self, index: int) -> bytes:
        """Returns the file's next piece, which is empty at its end."""
        if not (piece := self._streams[index].read(PIECE)):
            self._streams[index].close()
        return piece or b""

    def clear(self) -> None:
        while self._streams:
            self._streams.pop().close()
            self.listed.pop()


class Marked(File):
    """A file whose marker is known beforehand, so that other places in the result can refer to it."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.marker = new_marker()


def new_marker() -> str:
    return f"file:{os.urandom(12).hex()}"


def _opened(path: str) -> tuple[IO[bytes], int]:
    try:
        # Opening a named pipe would otherwise wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (OSError, ValueError) as error:
        # The path is not repeated: it may be a whole text that was meant as the content.
        cause = getattr(error, "strerror", None) or Message("not a path")
        advice = Message("Return bytes for content, and str(path) for a path that is only to be named")
        raise Unattachable(
            "invalid_result", Message("is a file that cannot be opened ({cause}). {advice}", cause=cause, advice=advice)
        ) from None
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        os.close(descriptor)
        raise Unattachable("invalid_result", Message("is a folder, a pipe or a device, and not a regular file"))
    return os.fdopen(descriptor, "rb", buffering=0), found.st_size


def _end_of(name: str) -> str:
    """The end holds the extension. A cut begins with "…", which is how masking finds a secret that it split."""
    return name if len(name) <= 200 else f"…{name[-199:]}"
