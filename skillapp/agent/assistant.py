"""Answers a message: loads the memory, runs the dispatcher or the agent loop, then stores memory and log.

It runs on the event loop, where waiting for a model costs no thread and no database connection.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager
from typing import Any

from django.db import DatabaseError

from skillapp.access.actor import Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.agent.available_skills import AvailableSkills
from skillapp.agent.dispatch.dispatcher import Dispatcher, Plan
from skillapp.agent.dispatch.feedback_cache import LiveFeedback
from skillapp.agent.dispatch.log import log_dispatch
from skillapp.agent.dispatch.selection import SelectionCache
from skillapp.agent.llm.client import Model
from skillapp.agent.llm.settings import AgentSettings
from skillapp.agent.loop.loop import Loop, Stop
from skillapp.agent.memory.memory import MOST_TURNS, Memory
from skillapp.agent.memory.sessions import change_memory, recall
from skillapp.agent.memory.turns import Step, ToolUse, Turn
from skillapp.agent.request_context import RequestContext
from skillapp.agent.result import AgentRequest, AgentResult, PausedTurn
from skillapp.agent.trace import Trace
from skillapp.calls.payloads import require_within_limits
from skillapp.calls.pipeline import Pipeline
from skillapp.config.message import Message
from skillapp.discovery.listing import Asker
from skillapp.discovery.queries import Discovery
from skillapp.errors import Busy, Conflict, Refusal
from skillapp.models.threads import in_thread

logger = logging.getLogger(__name__)


class Assistant:
    def __init__(self, pipeline: Pipeline, discovery: Discovery, feedback: LiveFeedback) -> None:
        """Raises `ModelNotSet`."""
        self.pipeline, self.discovery, self.feedback = pipeline, discovery, feedback
        self.settings = AgentSettings.from_environment()
        self.model = Model(self.settings)
        self._cache = SelectionCache(self.settings.cache_size)
        self._under_way = 0
        self._background: set[asyncio.Task[None]] = set()

    async def dispatch(self, request: AgentRequest, *, run: bool = True) -> AgentResult:
        async with self._request_context(request) as context:
            plan = (
                _paused_plan(request.held)
                if request.held
                else await Dispatcher(self._cache, self.feedback.current).plan(context)
            )
            result = AgentResult(Turn(message=request.message, answer=plan.question), plan, context.trace.stages)
            if plan.skill and plan.ready and run:
                use = ToolUse(id=f"call_{result.id[-24:]}", skill=plan.skill, arguments=plan.arguments or {})
                use.stored_call = next(request.held.turn.uses()).stored_call if request.held else ""
                result.turn.steps.append(Step(calls=[use]))
                context.follows = plan.follows
                await context.ask_to_confirm(self.pipeline, use)
                if request.allowed is None and use.stored_call:
                    return _pause(result, context)
                if use.result is None:
                    with context.trace.stage("run"):
                        await context.call(self.pipeline, use, context.idempotency_key, request.allowed)
            return await self._finish(result, context)

    async def converse(self, request: AgentRequest, *, steps: int | None = None) -> AgentResult:
        async with self._request_context(request) as context:
            turn = request.held.turn if request.held else Turn(message=request.message)
            loop = Loop(context, self.pipeline, turn, steps or self.settings.steps)
            stop = await loop.run(request.allowed)
            result = AgentResult(turn, Plan(loop.candidates, failure=loop.failure), context.trace.stages, stop)
            if stop is Stop.NEEDS_CONFIRMATION:
                return _pause(result, context)
            if result.calls:
                result.plan.skill, result.plan.arguments = result.calls[0].skill, result.calls[0].arguments
            else:
                result.plan.skill = _chosen_without_a_call(turn, context.available)
            return await self._finish(result, context)

    async def available_skills(self, asker: Asker, versions: Mapping[str, str]) -> AvailableSkills:
        catalog, tried = self.pipeline.catalog, {}
        snapshot = catalog.snapshot
        for name, number in versions.items():
            authorize(asker.actor, Right.PUBLISH, name)
            skill = snapshot.find(name, asker.actor)
            if not skill.enabled:
                raise Conflict(
                    Message("{name} is disabled.", name=name),
                    code="SKILL_DISABLED",
                    hint=Message("Only an operator can enable it."),
                )
            tried[name] = await catalog.version(skill, number)
        return AvailableSkills(self.discovery, snapshot, asker, tried)

    async def begin(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts work that outlasts the request that asked for it."""
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self.model.close()

    @asynccontextmanager
    async def _request_context(self, request: AgentRequest) -> AsyncIterator[RequestContext]:
        authorize(request.asker.actor, Right.CALL, ANYWHERE)
        if not request.message.strip():
            raise Refusal(Message("The message is empty."), hint=Message("Send the user's words as `message`."))
        require_within_limits(request.asker.caller.context, Message("The context's values"), self.pipeline.limits)
        if self._under_way >= self.settings.concurrency:
            hint = Message("Try again shortly, or raise SKILL_CONSOLE_LLM_CONCURRENCY.")
            raise Busy(
                Message("{count} messages are waiting for the model.", count=self._under_way),
                code="MODEL_BUSY",
                hint=hint,
            )
        # Counted apart from calls: a message costs tokens even when it leads to none.
        self.pipeline.rate_limits.admit(request.asker.actor, "messages")
        self._under_way += 1
        try:
            available, memory = (
                await self.available_skills(request.asker, request.versions),
                await in_thread(recall, request.asker),
            )
            trace = Trace(self.model, request.watcher, request.held.stages if request.held else [])
            hidden = {*memory.hidden, *(request.held.hidden if request.held else ())}
            terms = request.source, request.idempotency_key, request.traceparent, request.confirm_writes, hidden
            yield RequestContext(request.message, available, trace, memory, *terms, dict(memory.waiting))
        finally:
            self._under_way -= 1

    async def _finish(self, result: AgentResult, context: RequestContext) -> AgentResult:
        """A skill may have run by now, so the caller must get its result even if nothing can be stored."""
        try:
            # With no call made, a failed turn is left out, and the same message can simply be sent again.
            if context.available.asker.caller.session_id and (result.calls or not result.failure):
                memory = await in_thread(self._remember, result, context)
                if memory.slots != context.memory.slots:
                    await context.trace.emit("memory", slots=memory.slot_pairs)
            await in_thread(log_dispatch, result, context)
        except DatabaseError as error:
            logger.warning("A dispatch could not be stored: %s", error)
            result.logged = False
        return result

    def _remember(self, result: AgentResult, context: RequestContext) -> Memory:
        skills = context.available.callable
        fields = {use.skill: skills[use.skill].spec.remember for use in result.turn.uses() if use.skill in skills}

        def add(memory: Memory) -> None:
            memory.add(result.turn, fields, result.plan.awaited(context.message))
            collected = context.memory.waiting.keys() - context.waiting.keys()
            waiting = [pair for pair in (memory.waiting | context.waiting).items() if pair[0] not in collected]
            memory.waiting = dict(waiting[-MOST_TURNS:])
            memory.hidden = sorted({*memory.hidden, *context.hidden})

        return change_memory(context.available.asker, add, self.settings.session_minutes)


def _chosen_without_a_call(turn: Turn, available: AvailableSkills) -> str | None:
    """Returns the first skill whose call was not run, or else the first instruction skill that the model read."""
    wanted = (use.skill for use in turn.uses() if use.skill in available.callable)
    read = (use.arguments["name"].strip() for use in turn.uses() if use.read_a_skill)
    return next(wanted, None) or next((name for name in read if name not in available.callable), None)


def _pause(result: AgentResult, context: RequestContext) -> AgentResult:
    plan, hidden = result.plan, sorted(context.hidden)
    result.held = PausedTurn(
        turn=result.turn, stages=result.stages, candidates=plan.candidates, follows=plan.follows, hidden=hidden
    )
    return result


def _paused_plan(held: PausedTurn) -> Plan:
    [use] = held.turn.uses()
    return Plan(held.candidates, use.skill, use.arguments, follows=held.follows)
