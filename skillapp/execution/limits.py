"""Says which limits hold for workers on this machine."""

import sys
from dataclasses import dataclass
from pathlib import Path

from skillapp.config.message import Message
from skillapp.execution.options import WorkerOptions
from skillapp.execution.worker.confinement import NICENESS

WATCHED = sys.platform == "linux" and Path("/proc/self/status").exists()
"""Whether this system lets the watchdog see what workers use."""


@dataclass(frozen=True)
class WorkerLimits:
    enforced: bool
    total_memory_mb: int
    processes: int
    niceness: int

    @property
    def summary(self) -> str:
        if not self.enforced:
            return Message("The memory and the processes of workers are not limited. That takes Linux.")
        return Message(
            "Workers run below the server's priority, with {total_memory_mb:,} MB of memory between them and at most"
            " {processes:,} processes each.",
            total_memory_mb=self.total_memory_mb,
            processes=self.processes,
        )


def limits_in_force(options: WorkerOptions) -> WorkerLimits:
    return WorkerLimits(WATCHED, options.total_memory_mb, options.max_processes, NICENESS)
