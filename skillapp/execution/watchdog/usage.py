"""Reads from Linux's /proc which processes belong to a worker, and what they use. Any of them may end meanwhile."""

from __future__ import annotations

import os
import stat
import time
from collections import namedtuple
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

KIB = 1024
_PER_FILE = KIB
"""Roughly what the kernel spends on a file, even an empty one."""

Lineage = namedtuple("Lineage", "parent session started")
Sample = namedtuple("Sample", "memory waits")
"""`memory` counts shared pages in full, so it is an upper bound. `waits` is how often the process has gone to sleep."""


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def lineage_of(pid: int) -> Lineage | None:
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return Lineage(int(fields[1]), int(fields[3]), int(fields[19])) if fields else None


class ProcessTable:
    """The machine's processes, each with the parent and the session that it had when it was first seen."""

    def __init__(self) -> None:
        self.lineages: dict[int, Lineage] = {}
        self._latest = b""
        self._settled = False

    def refresh(self) -> list[int]:
        """Returns the new processes. The list is read only when the kernel has handed out an id."""
        latest = read("/proc/loadavg").rpartition(b" ")[2]
        unchanged, self._latest = latest == self._latest and latest.strip() not in (b"", b"0"), latest
        if unchanged and self._settled:
            return []
        # An id is handed out a moment before its process is listed, so the list is read once more.
        self._settled = unchanged
        listed = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        for pid in self.lineages.keys() - listed:
            del self.lineages[pid]
        new = []
        for pid in sorted(listed - self.lineages.keys()):
            if lineage := lineage_of(pid):
                self.lineages[pid] = lineage
                new.append(pid)
        return new


def processor_seconds(pid: int) -> float | None:
    """Returns None once the process is gone. This is `clock_getcpuclockid`, which opens no file."""
    try:
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return None


def sample(pid: int) -> Sample:
    if b"VmRSS" not in (status := read(f"/proc/{pid}/status")):
        status = read(_of_memory(pid, "status"))
    memory = _sum(status, b"RssAnon", b"RssShmem", b"VmSwap") if b"RssAnon" in status else _sum(status, b"VmRSS")
    return Sample(memory * KIB, _sum(status, b"voluntary_ctxt_switches"))


def own_memory(pid: int, counted: set[tuple[int, int]]) -> int:
    """Returns a process's share of the pages that cannot be read from a file again. It costs time for each page.

    `counted` holds the device and inode of the files that were weighed already, where inode 0 is the whole device.
    """
    rollup = read(_of_memory(pid, "smaps_rollup"))
    if b"Pss_Anon" not in rollup:
        return _sum(rollup, b"Pss", b"SwapPss") * KIB or int(sample(pid).memory)
    shared = _sum(rollup, b"Pss_Shmem")
    if shared and counted:
        shared = max(0, shared - _mapped_from(pid, counted))
    return (_sum(rollup, b"Pss_Anon", b"SwapPss") + shared) * KIB


def borrows_memory(pid: int, parent: int) -> bool:
    """Between `vfork` and `exec`, a child shows all of its parent's memory as its own."""
    return read(f"/proc/{pid}/statm") == read(f"/proc/{parent}/statm")


def mounts_of(pids: Iterable[int], folder: str, mounted_at: str, mounts: list[str]) -> list[str]:
    """Returns paths into a sandbox's mounts, or none while it is still being set up and shows those of the host."""
    for pid in pids:
        with suppress(OSError):
            if os.path.samefile(f"/proc/{pid}/root{mounted_at}", folder):
                return [f"/proc/{pid}/root{mount}" for mount in mounts]
    return []


def mount_bytes(path: str, counted: set[tuple[int, int]]) -> int:
    try:
        usage = os.statvfs(path)
        counted.add((os.stat(path).st_dev, 0))
    except OSError:
        return 0
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * _PER_FILE


def folder_bytes(path: str, counted: set[tuple[int, int]]) -> int:
    total, folders = 0, [path]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    total += _PER_FILE + _once(entry.stat(follow_symlinks=False), counted)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    return total


def nameless_bytes(pid: int, counted: set[tuple[int, int]]) -> int:
    """Returns the size of the files that a process is writing and no folder lists: `TemporaryFile`, `memfd_create`."""
    total = 0
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                # The name comes first, since a file on a network's disk may not answer.
                if os.readlink(entry.path).endswith(" (deleted)") and os.lstat(entry.path).st_mode & stat.S_IWUSR:
                    total += _once(os.stat(entry.path), counted)
    return total


def _once(file: os.stat_result, counted: set[tuple[int, int]]) -> int:
    if not stat.S_ISREG(file.st_mode) or _is_among(file.st_dev, file.st_ino, counted):
        return 0
    counted.add((file.st_dev, file.st_ino))
    return file.st_blocks * 512


def _is_among(device: int, inode: int, counted: set[tuple[int, int]]) -> bool:
    return (device, 0) in counted or (device, inode) in counted


def _mapped_from(pid: int, counted: set[tuple[int, int]]) -> int:
    total, wanted = 0, False
    for line in read(_of_memory(pid, "smaps")).splitlines():
        name, *fields = line.split(maxsplit=5)
        if not name.endswith(b":"):
            major, minor = (int(part, 16) for part in fields[2].split(b":"))
            wanted = _is_among(os.makedev(major, minor), int(fields[3]), counted)
        elif wanted and name == b"Pss:":
            total += int(fields[0])
    return total


def _of_memory(pid: int, name: str) -> str:
    """A process whose first thread has ended shows its memory only under the other threads."""
    with suppress(OSError):
        if read(f"/proc/{pid}/statm").startswith(b"0 "):
            return f"/proc/{pid}/task/{os.listdir(f'/proc/{pid}/task')[-1]}/{name}"
    return f"/proc/{pid}/{name}"


def _sum(text: bytes, *names: bytes) -> int:
    rests = (text.partition(b"\n%s:" % name)[2] for name in names)
    return sum(int(rest.split(maxsplit=1)[0]) for rest in rests if rest)
