"""A worker restricts itself here, before it loads any skill code."""

from __future__ import annotations

import errno
import faulthandler
import fcntl
import os
import resource
import sys
from contextlib import suppress

from skillapp.execution.worker.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SIGKILL = 9
_NEARLY_FULL = 1 << 30
NICENESS = 5
"""How far below the server a worker runs: a third of its weight. Much lower, any other program would starve skills."""


def end_with_server(lifeline: int) -> None:
    """`lifeline` is a pipe that the server never writes to, so its only event is the server's end."""
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        # The kernel sends the signal itself, so this works while skill code holds the interpreter's lock.
        if os.getpgrp() != os.getpid():
            os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:
        watch_from_another_process(lifeline)


def watch_from_another_process(lifeline: int) -> None:
    if os.fork() == 0:
        os.dup2(lifeline, 0)
        os.closerange(1, os.sysconf("SC_OPEN_MAX"))
        os.read(0, 1)
        os.killpg(0, SIGKILL)


def keep_private(channel: int) -> None:
    """A child that held the channel could answer for the worker, and would hide the worker's death."""
    os.set_inheritable(channel, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(0, channel, inheritable=False))


def yield_to_server() -> None:
    """The worker and its children come after the server for the processor, and before it when memory runs out."""
    with suppress(OSError):
        os.nice(NICENESS)
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
        score.write(b"1000")


def filled_scratch(setup: dict[str, Any]) -> bool:
    """Says whether a full disk was the sandbox's own. Its file may be gone by now, so the other disks are asked."""
    try:
        disks = map(os.statvfs, setup["writable"])
        return setup["limits_scratch"] and all(disk.f_bavail * disk.f_frsize > _NEARLY_FULL for disk in disks)
    except OSError:
        return False


def lacks_memory(error: BaseException) -> bool:
    """The kernel's limit also refuses a mapping, a thread's stack and a library, and none of these is a MemoryError."""
    if isinstance(error, ImportError):
        cause = error.__cause__ or error.__context__
        if not error.path and isinstance(cause, ImportError):
            error = cause
        with suppress(OSError):
            # A disk that runs no programs gives the same words.
            if error.path and "failed to map segment" in str(error):
                return not os.statvfs(error.path).f_flag & os.ST_NOEXEC
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or (type(error) is RuntimeError and str(error) == "can't start new thread")


def out_of_memory(memory_mb: int, *, in_all: bool) -> str:
    """`in_all` says that no single process passed the limit."""
    if in_all:
        return Message(
            "The skill ran out of memory. Its limit is {memory_mb} MB, with its child processes and temporary files.",
            memory_mb=memory_mb,
        )
    return Message("The skill ran out of memory. Its limit is {memory_mb} MB.", memory_mb=memory_mb)


def limit_memory(megabytes: int, *, programs: bool) -> None:
    """Bounds each process, which the kernel does at once. The watchdog bounds their sum.

    Node, Java and Go reserve gigabytes that they never use, so `programs` are held to what they can write to.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    if sys.platform == "linux":
        limit = resource.RLIMIT_DATA if programs else resource.RLIMIT_AS
        ceiling = resource.getrlimit(limit)[1]
        size = min(megabytes << 20, sys.maxsize if ceiling == resource.RLIM_INFINITY else ceiling)
        resource.setrlimit(limit, (size, size))
