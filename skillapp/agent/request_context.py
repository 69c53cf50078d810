"""The state of one message while the dispatcher or the agent loop answers it."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, field, replace

from skillapp.agent.available_skills import AvailableSkills
from skillapp.agent.memory.memory import Memory
from skillapp.agent.memory.turns import ToolUse
from skillapp.agent.trace import Trace
from skillapp.calllog.masking import secret_names, secret_values
from skillapp.calllog.record import Source
from skillapp.calls.payloads import whole_if_it_is
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import WAITING, CallRequest
from skillapp.calls.waiting.answers import CONFIRMATION_PENDING
from skillapp.calls.waiting.decisions import confirm_call, result_of
from skillapp.discovery.providers.formats import Json
from skillapp.models.threads import in_thread
from skillapp.spec.schema.arguments import Checked


@dataclass
class RequestContext:
    message: str
    available: AvailableSkills
    trace: Trace
    memory: Memory = field(default_factory=Memory)
    source: Source = Source.API
    idempotency_key: str = ""
    traceparent: str = ""
    confirm_writes: bool = False
    """Stop before a call that changes things, until someone allows it."""
    hidden: set[str] = field(default_factory=set)
    """The values of secret parameters, which the user's own words may hold too."""
    waiting: dict[str, str] = field(default_factory=dict)
    """The session's `Memory.waiting`, as this message leaves it."""
    follows: str = ""
    """The earlier request that this message supplies a value for. It is what a call is logged as serving."""

    def check(self, skill: str, arguments: Json) -> Checked:
        caller = self.available.asker.caller
        return self.available.callable[skill].argument_check.check(
            arguments, context=caller.context, user_id=caller.user_id
        )

    def note_secrets(self, skill: str, arguments: Json) -> None:
        if version := self.available.callable.get(skill):
            names = secret_names(version.spec)
            self.hidden.update(
                secret_values(arguments, names), secret_values(self.available.asker.caller.context, names)
            )

    def identity(self, use: ToolUse) -> str:
        """Returns a digest that is equal for calls with the same arguments after aliases, repairs and defaults."""
        values = self.check(use.skill, use.arguments).values if use.skill in self.available.callable else use.arguments
        whole = json.loads(json.dumps(values), parse_float=whole_if_it_is)
        return hashlib.sha256(json.dumps([use.skill, whole], sort_keys=True).encode()).hexdigest()

    async def ask_to_confirm(self, pipeline: Pipeline, use: ToolUse) -> None:
        """Stores a write for the user to confirm. One that is refused, or was made before, has its result at once."""
        if use.stored_call or not (self.confirm_writes and self.available.changes_things(use.skill)):
            return
        envelope = (await pipeline.call(replace(self._request(use, ""), confirm=True))).envelope
        if envelope["outcome"] == WAITING and envelope["error"]["code"] == CONFIRMATION_PENDING:
            use.stored_call = envelope["call_id"]
        else:
            await self.trace.emit("call", skill=use.skill, arguments=use.arguments)
            await self._note(use, envelope, "")

    async def call(self, pipeline: Pipeline, use: ToolUse, idempotency_key: str, allowed: bool | None) -> None:
        """`allowed` is the user's answer, for a call that they were asked to confirm."""
        if use.stored_call:
            await self._answer_question(use, confirmed=bool(allowed))
            return
        # A later message has another key, and must still join the call that waits.
        key = self.waiting.get(self.identity(use), idempotency_key) if self.waiting else idempotency_key
        await self.trace.emit("call", skill=use.skill, arguments=use.arguments)
        await self._note(use, (await pipeline.call(self._request(use, key))).envelope, key)

    async def _answer_question(self, use: ToolUse, *, confirmed: bool) -> None:
        """Passes on the user's answer, and waits while the call runs. It does not wait for an approver."""
        actor = self.available.asker.actor
        if confirmed:
            await self.trace.emit("call", skill=use.skill, arguments=use.arguments)
        await in_thread(confirm_call, use.stored_call, actor=actor, confirmed=confirmed)
        pause = 0.02
        while (envelope := (await result_of(use.stored_call, actor=actor)).envelope).get("state") == "running":
            await asyncio.sleep(pause := min(2 * pause, 0.5))
        await self._note(use, envelope, "")

    async def _note(self, use: ToolUse, envelope: Json, idempotency_key: str) -> None:
        use.result = envelope
        if use.waits:
            self.waiting[self.identity(use)] = idempotency_key
        elif self.waiting:
            self.waiting.pop(self.identity(use), None)
        await self.trace.emit("result", skill=use.skill, envelope=envelope)

    def _request(self, use: ToolUse, idempotency_key: str) -> CallRequest:
        asker, tried = self.available.asker, self.available.tried.get(use.skill)
        turn = self.memory.turns + 1 if asker.caller.turn is None and asker.caller.session_id else asker.caller.turn
        query = asker.caller.query or self.follows or self.message
        return CallRequest(
            use.skill,
            use.arguments,
            asker.actor,
            asker.caller.model_copy(update={"query": query, "turn": turn}),
            self.source,
            version=tried.number if tried else "",
            idempotency_key=idempotency_key,
            traceparent=self.traceparent,
            hidden=tuple(self.hidden),
        )
