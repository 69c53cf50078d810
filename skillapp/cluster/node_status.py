"""What a node says of itself. A console without the `cluster` extra imports this too."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from skillapp.execution.limits import WorkerLimits
from skillapp.execution.sandbox import Isolation


class Node(BaseModel):
    role: Literal["server", "worker"]
    host: str
    pid: int
    version: str
    stopping: bool = Field(False, description="It finishes what it has begun, and takes nothing new.")
    running: dict[str, int] = Field({}, description="A server's calls that hold a slot, by skill.")
    waiting: dict[str, int] = Field({}, description="A server's calls that wait for a slot, by skill.")
    workers: dict[str, int] = Field({}, description="A worker node's worker processes, by skill.")
    workers_used: dict[str, int] = Field({}, description="The same, with a shared one under each skill that uses it.")
    cap: int = Field(0, description="The most worker processes that a worker node keeps.")
    idle_seconds: float = 0
    memory_bytes: int = Field(0, description="The memory of a worker node's worker processes.")
    isolation: Isolation | None = None
    limits: WorkerLimits | None = None
    readable: list[str] = []
    writable: list[str] = []

    @property
    def name(self) -> str:
        return f"{self.host}:{self.pid}"

    @property
    def takes_attempts(self) -> bool:
        return self.role == "worker" and not self.stopping

    @property
    def worker_count(self) -> int:
        return sum(self.workers.values())

    @property
    def call_count(self) -> int:
        return sum(self.running.values())


def summed(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter())
