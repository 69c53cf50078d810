import os
from dataclasses import dataclass, field
from pathlib import Path

from skillapp.config.limits import Limits
from skillapp.config.settings import DEFAULTS, SandboxMode, read_settings
from skillapp.execution.watchdog.budget import default_budget_mb

_MOST_PROCESSES = max(128, 2 * (os.cpu_count() or 1))
"""A `multiprocessing.Pool` starts a process for each core."""


@dataclass(frozen=True)
class WorkerOptions:
    limits: Limits = field(default_factory=Limits)
    hidden: tuple[Path, ...] = ()
    """Folders that a sandboxed worker must not see, even inside one that it may. The first is the home."""
    max_workers: int = DEFAULTS.max_workers
    idle_seconds: float = DEFAULTS.worker_idle_seconds
    load_seconds: float = DEFAULTS.worker_load_seconds
    """A skill's code may take this long to import."""
    install_seconds: float = DEFAULTS.install_seconds
    sandbox: SandboxMode = DEFAULTS.sandbox
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    """Folders of the host that every sandboxed worker may change."""
    max_processes: int = _MOST_PROCESSES
    total_memory_mb: int = field(default_factory=default_budget_mb)

    @property
    def ledger(self) -> Path | None:
        """The folder through which the processes of one home share the memory budget."""
        return self.hidden[0] / "limits" / "memory" if self.hidden else None

    @classmethod
    def from_environment(cls, hidden: tuple[Path, ...] = ()) -> "WorkerOptions":
        settings = read_settings()
        return cls(
            limits=Limits.from_environment(),
            hidden=hidden,
            max_workers=settings.max_workers,
            idle_seconds=settings.worker_idle_seconds,
            load_seconds=settings.worker_load_seconds,
            install_seconds=settings.install_seconds,
            sandbox=settings.sandbox,
            readable=settings.sandbox_readable,
            writable=settings.sandbox_writable,
            max_processes=settings.max_worker_processes or _MOST_PROCESSES,
            total_memory_mb=settings.max_total_memory_mb or default_budget_mb(),
        )
