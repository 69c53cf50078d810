"""The job that a runner is given, and the reply that it returns."""

import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol, TypedDict

from skillapp.execution.network_guard import Proxy
from skillapp.execution.offload import Offloader
from skillapp.spec.files import Files
from skillapp.spec.model import SkillSpec


@dataclass(frozen=True)
class Code:
    """One version of a skill, as a runner needs it."""

    digest: str
    spec: SkillSpec
    read_files: Callable[[], Files]
    """Blocks, so a runner calls it in a thread, and only when its cache lacks the digest."""


@dataclass(frozen=True, slots=True)
class Encoded:
    """A large value that is kept as its JSON text."""

    text: bytes


class ReturnedFile(TypedDict):
    id: str
    marker: str
    """The text that stands for it in the reply's `data` or `extra`."""
    name: str
    mime_type: str
    size: int


class FileSink(Protocol):
    async def write(self, pieces: AsyncIterator[bytes], seconds: float) -> str:
        """Stores a file for an attempt that lasts at most `seconds`, and returns its id. Raises `Unavailable`."""


@dataclass(slots=True)
class Job:
    code: Code
    arguments: dict[str, Any]
    timeout: float
    """Seconds for this attempt, finding a worker included."""
    call_id: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    """The skill's secrets and variables."""
    repeatable: bool = False
    """The skill's effects are `read` or `idempotent`."""
    allowed_hosts: tuple[str, ...] = ()
    """The only hosts that outgoing requests may go to. Empty allows any."""
    proxy: Proxy | None = None
    caller: Mapping[str, str] = field(default_factory=dict)
    """The caller's value for each key of the spec's `header_context`."""
    end_user: str = ""
    """Tells one end user from another, for sessions that must not be shared. It is "" when the call names none."""
    hide: Callable[[str], None] = lambda value: None
    """Has a credential that the runner obtained masked in the call's reply and record."""
    allow_builds: bool = False
    """Should the skill's packages have to be installed again, they may be built from source."""
    trace_context: Mapping[str, str] = field(default_factory=dict)
    """The W3C `traceparent`, by that name, which an HTTP or MCP skill passes on to its service."""
    start_by: Callable[[], float] = lambda: math.inf
    """The last moment, on the monotonic clock, at which the skill may be started. It can move while the job waits."""
    shadow: bool = False
    """Nobody waits for its answer, so it takes no worker that a live call could use."""
    progress: Callable[[dict[str, Any]], None] = lambda report: None
    """Is told each `{done, total, message}` that the skill reports, on the event loop and before the reply."""
    file_store: FileSink | None = None
    offloader: Offloader | None = None
    """With one, the runner may leave a large result `Encoded`."""

    def too_late(self) -> bool:
        """A runner asks this after a wait, so that no write starts without time to finish, or for a caller who left."""
        return time.monotonic() >= self.start_by()


class Ending(StrEnum):
    ANSWERED = "answered"
    FAILED = "failed"
    """The skill answered with an error of its own."""
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    INVALID_RESULT = "invalid_result"
    TOO_LARGE = "too_large"
    UNREACHABLE = "unreachable"
    """The skill's fault, but certainly without effect: its code did not load, or its server took no connection."""
    NOT_STARTED = "not_started"
    """The console's fault: no worker came free in time, or the skill's environment is not ready."""


@dataclass(slots=True)
class Reply:
    ending: Ending
    data: Any = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The fields that stood beside `data` in the skill's own envelope, such as a total or a cursor."""
    code: str = ""
    """The skill's own error code, when it `FAILED` with one."""
    message: str = ""
    """The caller is shown this."""
    hint: str = ""
    body: str = ""
    """The start of a service's refusal, for the caller, when it says more than `message`."""
    retryable: bool = False
    """The skill called its own error retryable."""
    retry_after: float | None = None
    detail: str = ""
    """For the call's record alone: a traceback, a signal, a response's first lines."""
    output: str = ""
    """The text that the skill printed."""
    run_ms: float = 0
    """Time in the skill itself, without waiting or starting a worker."""
    cold: bool = False
    """It was its worker's first call, so its time may include lazy imports and empty caches."""
    instance: str = ""
    unauthorized: bool = False
    """The service answered 401, so the request had no effect and may be sent again with a new token."""
    interrupted: bool = False
    """Its worker node stopped, or was lost, while the skill ran."""
    fields: list[dict[str, Any]] | None = None
    """The arguments that a class skill's input model rejected before the skill ran, as `{field, kind, message}`."""
    files: Sequence[ReturnedFile] = ()
    """The files in its result, which the job's store now holds."""

    @property
    def started(self) -> bool:
        return self.fields is None and self.ending not in (Ending.NOT_STARTED, Ending.UNREACHABLE)


class Runner(Protocol):
    async def run(self, job: Job) -> Reply:
        """Makes one attempt. Whatever the skill does, this returns within the job's timeout and does not raise.

        If its task is cancelled, it stops the skill.
        """

    async def close(self) -> None: ...
