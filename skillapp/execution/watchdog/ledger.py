"""Lets the processes that use one home folder share one budget. Each keeps its workers' total in a file of its own."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress

_READ_EVERY = 0.1


def excess_of(own: int, others: list[int], budget: int) -> int:
    """Returns the bytes that this process must free. It owes nothing while it is within an equal share."""
    return max(0, min(own + sum(others) - budget, own - budget // (len(others) + 1)))


class Ledger:
    """With no folder, or one that cannot be written, a process has the budget to itself."""

    def __init__(self, folder: str) -> None:
        self._folder, self._name = folder, os.urandom(8).hex()
        self._file: int | None = None
        self._written = -1
        self._others: list[int] = []
        self._read_at = 0.0
        with suppress(OSError):
            # Root may run a command on a service's home, and must not leave folders there that the service cannot use.
            if folder and os.stat(os.path.dirname(os.path.dirname(folder))).st_uid == os.getuid():
                self._file = self._open()

    def write(self, total: int) -> None:
        if self._file is not None and total != self._written:
            self._written = total
            with suppress(OSError):
                os.pwrite(self._file, total.to_bytes(8), 0)

    def others(self) -> list[int]:
        if self._file is not None and (now := time.monotonic()) >= self._read_at + _READ_EVERY:
            self._read_at, self._others = now, []
            with suppress(OSError):
                names = [name for name in os.listdir(self._folder) if name != self._name and "." not in name]
                self._others = [total for name in names if (total := self._read(f"{self._folder}/{name}"))]
        return self._others

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                os.unlink(f"{self._folder}/{self._name}")
            os.close(self._file)

    def _open(self) -> int:
        """The file has its lock before it has its name, or another process might take it for an abandoned one."""
        for folder in (os.path.dirname(self._folder), self._folder):
            with suppress(FileExistsError):
                os.mkdir(folder)
        path = f"{self._folder}/{self._name}"
        file = os.open(f"{path}.new", os.O_RDWR | os.O_CREAT, 0o644)
        fcntl.flock(file, fcntl.LOCK_EX)
        os.rename(f"{path}.new", path)
        return file

    def _read(self, path: str) -> int:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int.from_bytes(file.read(8))
            os.unlink(path)
        return 0
