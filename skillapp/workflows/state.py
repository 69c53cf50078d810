"""What is kept of a run, so that it can be shown and resumed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from skillapp.calls.call import Call


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    DEFAULTED = "defaulted"
    """The step failed, but it is optional, so its default was used."""
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"
    """A write that may or may not have happened."""


FINISHED = frozenset({Status.SUCCEEDED, Status.SKIPPED, Status.DEFAULTED})


@dataclass
class Task:
    """One step, or one item of a step that repeats."""

    key: str
    """The step's id, or `id[3]` for an item."""
    status: str = Status.PENDING
    arguments: Any = None
    result: Any = None
    files: list[dict[str, Any]] = field(default_factory=list)
    """The files that its call returned."""
    error: dict[str, Any] | None = None
    outcome: str = ""
    items: int | None = None
    """The number of items, if this is a step that repeats."""
    writes: bool = False
    inner_run: str = ""
    """The run of the workflow that this task calls. That run knows what its own steps did."""
    unknown_effects: list[str] = field(default_factory=list)
    """Writes that may or may not have happened: its own key, or `key/step` for those of the workflow that it calls."""
    calls: list[dict[str, Any]] = field(default_factory=list)
    """`{id, version, at, latency_ms, outcome, attempts, skill, other_team}` each: one, and one more for each resume
    that ran it. `skill` is the one that answered, which may be a fallback."""
    decision: dict[str, Any] | None = None
    """A person's decision on its write, as `{action, by}`."""
    hidden: list[str] = field(default_factory=list)
    secret_names: list[str] = field(default_factory=list)
    shows_payloads: bool = True

    @property
    def undecided(self) -> bool:
        """Whether a person must say if its write happened. This applies only to a run that has stopped."""
        return self.status == Status.UNKNOWN or (self.status == Status.RUNNING and self.writes)

    @property
    def answered_by_another_team(self) -> bool:
        """Whether its latest answer may hold the words of a skill that is not of the workflow's team."""
        return bool(self.calls and self.calls[-1].get("other_team"))

    @property
    def given_by_hand(self) -> bool:
        """A person gave its result, and may correct it while the run is unfinished."""
        return self.decision is not None and self.decision["action"] == "done"


@dataclass
class Start:
    """The definition, input and versions that a run began with."""

    definition: dict[str, Any]
    arguments: Any
    input: dict[str, Any]
    """The arguments after the check, with their defaults."""
    caller: dict[str, Any]
    versions: dict[str, str]
    """Step -> the version of its skill that this run's routing key led to."""
    hidden: list[str]
    secret_names: list[str]
    shows_payloads: bool


@dataclass
class HeldRun:
    id: str
    start: Start
    tasks: dict[str, Task] = field(default_factory=dict)
    claim: int = 1


class Runs(Protocol):
    """Each method raises `Unavailable` when the store cannot be written, or the run has been taken over."""

    async def begin(self, call: Call, start: Start) -> HeldRun: ...

    async def reopen(self, call: Call, start: Start) -> HeldRun:
        """Takes over the run that the call resumes. `start` serves if that was cut off before it was stored."""

    async def save(self, run: HeldRun, task: Task) -> None: ...

    async def end(self, run: HeldRun, answer: dict[str, Any] | None) -> None:
        """`answer` is `{outcome, data, error}`, or None when the run was cut off."""


class UnstoredRuns:
    """Stores nothing. Gates and the command line use it, since nobody resumes their runs."""

    async def begin(self, call: Call, start: Start) -> HeldRun:
        return HeldRun(call.record.id, start)

    reopen = begin

    async def save(self, run: HeldRun, task: Task) -> None:
        pass

    async def end(self, run: HeldRun, answer: dict[str, Any] | None) -> None:
        pass


def unknown_effects(tasks: Mapping[str, Task]) -> list[str]:
    return sorted(name for task in tasks.values() for name in task.unknown_effects)


def item_key(step: str, index: int) -> str:
    return f"{step}[{index}]"


def step_of(key: str) -> str:
    return key.partition("[")[0]
