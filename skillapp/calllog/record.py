"""One call as the log keeps it."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from skillapp.results.flags import Flag


class Outcome(StrEnum):
    OK = "ok"
    DECLINED = "declined"
    INVALID = "invalid"
    FAULT = "fault"
    TIMEOUT = "timeout"
    REFUSED = "refused"


class Source(StrEnum):
    API = "api"
    MCP = "mcp"
    PLAYGROUND = "playground"
    WORKFLOW = "workflow"
    TEST = "test"
    IMPORT = "import"


TRIAL_SOURCES = frozenset({Source.PLAYGROUND, Source.TEST})
"""Calls from these sources are logged, but left out of health and verdicts."""

RAN = frozenset({Outcome.OK, Outcome.DECLINED, Outcome.FAULT, Outcome.TIMEOUT})
FAULTY = frozenset({Outcome.FAULT, Outcome.TIMEOUT})

CANCELLED = "CALL_CANCELLED"
"""The error code of a call that someone stopped. It is logged as refused, and says nothing of the skill."""


class JudgedEvent(StrEnum):
    FAULT = "fault"
    REJECTION = "rejection"
    SLOW = "slow"


EVENT_OF_OUTCOME = {
    "fault": JudgedEvent.FAULT,
    "timeout": JudgedEvent.FAULT,
    "declined": JudgedEvent.REJECTION,
    "invalid": JudgedEvent.REJECTION,
}


def new_call_id(at: float | None = None) -> str:
    """32 hex digits that sort by time, so that the log's index grows at one end."""
    return f"{int((time.time() if at is None else at) * 1000):012x}{os.urandom(10).hex()}"


@dataclass(slots=True)
class CallRecord:
    """Secrets are already masked when a record reaches the log."""

    id: str
    at: float
    """When it began, in seconds since the epoch."""
    skill: str
    source: Source
    outcome: Outcome = Outcome.OK
    version: str = ""
    version_reason: str = ""
    """A `skillapp.releases.split.Reason`."""
    rollout_id: int | None = None
    """The rollout that was running when the version was chosen."""
    rollout_percent: float = 0
    routing_key: str = ""
    caller: str = ""
    """The name of the API key or of the signed-in user."""
    user_id: str = ""
    session_id: str = ""
    request_id: str = ""
    turn: int | None = None
    query: str = ""
    parent_id: str = ""
    """The workflow run that this is a step of, or the call that this is the fallback for."""
    step: str = ""
    workflow: str = ""
    workflow_version: str = ""
    """With `step`, this names the workflow whose per-step health this call counts in."""
    fallback_for: str = ""
    """The skill that this call stood in for."""
    fallback_id: str = ""
    """The call that stood in for this one."""
    arguments: Any = None
    """The arguments as the caller sent them."""
    context: dict[str, Any] = field(default_factory=dict)
    """The values of the caller's context that filled parameters."""
    repairs: list[dict[str, Any]] = field(default_factory=list)
    """`{field, kind, message}` each."""
    result: Any = None
    flags: Sequence[Flag] = ()
    error: dict[str, Any] | None = None
    """The envelope's error. Its `fields` name the wrong parameters as `{field, kind, message}`."""
    latency_ms: float | None = None
    attempts: list[dict[str, Any]] = field(default_factory=list)
    """`{outcome, code, message, detail, output, start_ms, run_ms, cold, instance}` each."""
    masked: bool = False
    """Something in the arguments was masked or left out, so the call cannot be replayed."""
    traceparent: str = ""
    trace_id: str = ""
    approval: dict[str, Any] | None = None
    """For a call that waited for a person: `{asked_at, decision, by, at, reason}`."""
    caller_left: bool = False
    """The skill ran, but its caller had disconnected by the end, and so did not get the answer."""
    may_be_declined: bool = False
    """Its source, such as a span, cannot tell a fault from an ordinary "no". This is not stored."""
    span: Any = field(default=None, repr=False, compare=False)
    """The call's OpenTelemetry span, while it is open. It is not stored."""


class CallLog(Protocol):
    @property
    def writable(self) -> bool:
        """False while writes fail. New calls are then refused."""

    async def write(self, record: CallRecord, seconds: float | None = None) -> bool:
        """Returns once the record is committed, or False when it is kept for later or the `seconds` are over."""
