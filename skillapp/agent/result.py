"""A request to the dispatcher or the agent loop, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from skillapp.agent.dispatch.dispatcher import Plan
from skillapp.agent.llm.failures import ModelFailure
from skillapp.agent.loop.loop import Stop
from skillapp.agent.memory.turns import ToolUse, Turn
from skillapp.agent.trace import Stage, Watcher
from skillapp.calllog.record import Source, new_call_id
from skillapp.calls.waiting.store import NOT_ALLOWED
from skillapp.discovery.listing import Asker


class PausedTurn(BaseModel):
    """A turn that stopped before a write."""

    turn: Turn
    stages: list[Stage]
    candidates: list[str]
    follows: str = ""
    hidden: list[str]


@dataclass(frozen=True)
class AgentRequest:
    message: str
    asker: Asker
    source: Source = Source.API
    versions: Mapping[str, str] = field(default_factory=dict)
    """Skill -> a version to try in place of the one in service."""
    idempotency_key: str = ""
    traceparent: str = ""
    watcher: Watcher | None = None
    confirm_writes: bool = False
    held: PausedTurn | None = None
    allowed: bool | None = None
    """Whether the user allowed the writes that `held` stopped at."""


@dataclass
class AgentResult:
    turn: Turn
    plan: Plan
    """The agent loop fills in its candidates, and its first call or else the skill that it chose."""
    stages: list[Stage]
    stop: Stop | None = None
    """Why the agent loop stopped. The dispatcher leaves it as None."""
    held: PausedTurn | None = None
    id: str = field(default_factory=new_call_id)
    logged: bool = True

    @property
    def failure(self) -> ModelFailure | None:
        return self.plan.failure

    @property
    def calls(self) -> list[ToolUse]:
        """Returns the tool uses that reached the pipeline, except those that the user did not allow."""
        made = (use for use in self.turn.uses() if use.result and use.result["call_id"])
        return [use for use in made if not (use.stored_call and use.error_code == NOT_ALLOWED)]
