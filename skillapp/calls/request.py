"""The request that goes into the pipeline, and the result that comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from skillapp.access.actor import Actor
from skillapp.calllog.record import CallRecord, Source
from skillapp.calls.asgi import ClientConnection, current_connection
from skillapp.calls.cancellation import Cancellation
from skillapp.catalog.snapshot import ServedVersion
from skillapp.errors import Busy, Refusal
from skillapp.releases.split import Reason

WAITING = "waiting"
"""The `outcome` in the envelope of a stored call that is not done. The log never holds it."""
LONGEST_ID = 200
Identifier = Annotated[str, Field(max_length=LONGEST_ID)]


class Caller(BaseModel):
    """The user and session of a call. They decide the version, and fill the parameters that a model may not."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user_id: Identifier = ""
    session_id: Identifier = ""
    request_id: Identifier = ""
    turn: int | None = Field(default=None, ge=0, le=2**31 - 1)
    query: str = Field(default="", max_length=20_000, description="The user's own words.")
    context: dict[str, Any] = Field(default_factory=dict, description="Values for `from_context` parameters.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @property
    def routing_key(self) -> str:
        return self.user_id or self.session_id or self.request_id

    def under(self, actor: Actor) -> Self:
        """An access token's subject is the user, whatever the request says."""
        return self.model_copy(update={"user_id": actor.subject}) if actor.subject else self


@dataclass(frozen=True)
class Claimed:
    """The terms on which a stored call runs."""

    values: dict[str, Any]
    """The arguments that the skill was to get when the call was stored."""
    approved: bool
    origin: str = ""
    """The address at which its caller reached the console."""


@dataclass
class Waits:
    """The steps that a workflow's call waits for, those of its nested runs included."""

    call_id: str
    """The call that is stored if any step waits."""
    awaited: set[str] = field(default_factory=set)
    asked: dict[str, Any] = field(default_factory=dict)
    """The rows of those that are not stored yet, by id."""


@dataclass(slots=True)
class CallRequest:
    skill: str
    arguments: Any
    actor: Actor
    caller: Caller = field(default_factory=Caller)
    source: Source = Source.API
    version: str = ""
    compact: bool = False
    idempotency_key: str = ""
    traceparent: str = ""
    draft: ServedVersion | None = None
    """This version, which need not be published, runs instead of a version from the catalog."""
    connection: ClientConnection | None = field(default_factory=current_connection.get)
    """The HTTP request that waits for the answer, through whichever door it came."""
    detached: bool = False
    """The call is stored and answered with 202, and its result is fetched later."""
    confirm: bool = False
    """The call is stored, and runs only once its own caller has confirmed it."""
    progress: Callable[[dict[str, Any]], None] | None = None
    """It is told each `{done, total, message}` that the skill reports, on the event loop."""
    cancellation: Cancellation | None = None
    """A door that may have to stop the call keeps this, and calls its `cancel`."""
    encoded: bool = False
    """The door only sends the answer on, so a large result may stay `Encoded` in it."""
    claimed: Claimed | None = None
    """Set when a stored call runs. Whoever claimed it then logs it, in the transaction that stores its answer."""

    # Set when one call leads to another: a fallback, or a workflow's step.
    call_id: str = ""
    parent_id: str = ""
    step: str = ""
    within: tuple[str, ...] = ()
    """The workflows that this call is made from, outermost first."""
    workflow_version: str = ""
    chosen: tuple[ServedVersion, Reason] | None = None
    """The version, when a run has settled it."""
    resumes: str = ""
    """The id of the run that this call goes on with."""
    waits: Waits | None = None
    """It is None for a step whose workflow cannot wait."""
    stands_in_for: tuple[str, ...] = ()
    deadline: float = float("inf")
    """The deadline is a time on the monotonic clock."""
    hidden: tuple[str, ...] = ()
    """Secret values that the first call was given, which this one's record must not show either."""
    log_payloads: bool = True
    """False when the first call's skill logs none."""
    shadow: bool = False
    """It repeats a live call for a release in shadow. It may only read, and has slots and workers of its own."""

    def __post_init__(self) -> None:
        if self.actor.subject:
            self.caller = self.caller.under(self.actor)
        if self.idempotency_key or self.within or self.shadow:
            self.encoded = False  # the console itself reads these answers

    @property
    def can_wait(self) -> bool:
        """A draft, a gate's call and a fallback cannot wait for a person, and neither can their steps."""
        if self.draft or self.stands_in_for or self.source is Source.TEST:
            return False
        return bool(self.claimed or self.waits or not self.within)


@dataclass(slots=True)
class Answer:
    status: int
    """The HTTP status: 200 whenever the skill ran, and 202 for a stored call that is not done."""
    envelope: dict[str, Any]
    retry_after: int | None = None
    record: CallRecord | None = None
    """It is None for a request that was turned away before it became a call, and for a replay."""
    ran: bool = False
    """It may have had an effect."""
    replayed: bool = False
    """It is the answer of an earlier call with the same idempotency key."""
    interrupted: bool = False
    """It was cut short because a server or a worker node stopped, and not by the skill."""

    @classmethod
    def turned_away(cls, skill: str, refusal: Refusal) -> "Answer":
        envelope = envelope_of(None, refusal.as_error(), skill[:200], None, "refused", None, 0)
        return cls(refusal.status, envelope, refusal.retry_after if isinstance(refusal, Busy) else None)


def envelope_of(
    data: Any,
    error: dict[str, Any] | None,
    skill: str,
    version: str | None,
    outcome: str,
    call_id: str | None,
    latency_ms: float,
) -> dict[str, Any]:
    return {
        "success": error is None,
        "data": data,
        "error": error,
        "skill": skill,
        "version": version,
        "outcome": outcome,
        "call_id": call_id,
        "latency_ms": latency_ms,
    }
