"""What is kept of a run, so that it can be shown and resumed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from skillapp.calls.call import Call
from skillapp.calls.outcomes import EFFECT_UNKNOWN, Judgement
from skillapp.calls.request import Waits
from skillapp.errors import Unavailable


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    """The step, or one within it, waits for approval."""
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    DEFAULTED = "defaulted"
    """The step failed, but it is optional, so its default was used."""
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"
    """A write that may or may not have happened."""


FINISHED = frozenset({Status.SUCCEEDED, Status.SKIPPED, Status.DEFAULTED})
_KEPT_OF_AN_ATTEMPT = ("outcome", "code", "message", "start_ms", "run_ms")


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
    that ran it. `skill` is the one that answered, which may be a fallback. `waited` marks one that waited."""
    stored_call: str = ""
    """The id of its latest call, if that needs approval and so runs on its own."""
    approved: bool = False
    """That call has been approved, and has not ended."""
    collected_ms: float = 0
    """How long that call took, until the run has counted it."""
    tried_by: str = ""
    """The outermost call that last tried it. A failure stands for that call, and only a resume tries again."""
    decision: dict[str, Any] | None = None
    """A person's decision on its write, as `{action, by}`."""
    hidden: list[str] = field(default_factory=list)
    secret_names: list[str] = field(default_factory=list)
    shows_payloads: bool = True

    def take(self, envelope: dict[str, Any]) -> None:
        """Takes the answer of its latest call."""
        self.result, self.error, self.outcome = envelope["data"], envelope["error"], envelope["outcome"]
        self.files = envelope.get("files", [])
        self.calls[-1] |= {"outcome": self.outcome, "skill": envelope["skill"]}
        self.unknown_effects = [f"{self.key}/{name}" for name in envelope.get("unknown_effects", ())]
        if self.error is None:
            self.status = Status.SUCCEEDED
        elif EFFECT_UNKNOWN in self.error["hint"] and not self.inner_run:
            self.status, self.unknown_effects = Status.UNKNOWN, [self.key]
        else:
            self.status = Status.FAILED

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
    waited_as: str = ""
    """The call that the run was working for when it last waited."""
    spent: float = 0
    """The seconds that this call had taken by then."""


@dataclass
class HeldRun:
    id: str
    start: Start
    tasks: dict[str, Task] = field(default_factory=dict)
    claim: int = 1
    spent: float = 0
    """The seconds that its call took before this pass, without the waits."""


class Runs(Protocol):
    """Each method raises `Unavailable` when the store cannot be written, or the run has been taken over."""

    async def begin(self, call: Call, start: Start) -> HeldRun: ...

    async def reopen(self, call: Call, start: Start) -> HeldRun:
        """Takes over the run that the call resumes. `start` serves if that was cut off before it was stored."""

    async def save(self, run: HeldRun, task: Task) -> None: ...

    async def withdraw(self, run: HeldRun, waits: Waits) -> bool:
        """Ends the steps of a failed run that wait for approval. Returns whether an approved one still runs."""

    async def suspend(self, run: HeldRun, call: Call, waits: Waits) -> Judgement:
        """Lets go of a run that waits, in place of `end`."""

    async def end(self, run: HeldRun, answer: dict[str, Any] | None) -> None:
        """`answer` is `{outcome, data, error}`, or None when the run was cut off."""


class UnstoredRuns:
    """Stores nothing. Gates and the command line use it, since nobody resumes their runs."""

    async def begin(self, call: Call, start: Start) -> HeldRun:
        return HeldRun(call.record.id, start)

    reopen = begin

    async def save(self, run: HeldRun, task: Task) -> None:
        pass

    async def withdraw(self, run: HeldRun, waits: Waits) -> bool:
        return False

    async def suspend(self, run: HeldRun, call: Call, waits: Waits) -> Judgement:
        raise Unavailable("A run that is not stored cannot wait.")

    async def end(self, run: HeldRun, answer: dict[str, Any] | None) -> None:
        pass


def attempts_to_keep(attempts: list[dict[str, Any]], with_messages: bool) -> list[dict[str, Any]]:
    return [{key: one[key] for key in _KEPT_OF_AN_ATTEMPT if with_messages or key != "message"} for one in attempts]


def unknown_effects(tasks: Mapping[str, Task]) -> list[str]:
    return sorted(name for task in tasks.values() for name in task.unknown_effects)


def item_key(step: str, index: int) -> str:
    return f"{step}[{index}]"


def step_of(key: str) -> str:
    return key.partition("[")[0]
