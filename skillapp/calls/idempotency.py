"""Runs a call at most once for its `Idempotency-Key`, and gives every repeat the first answer."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from skillapp.calllog.record import CallLog, CallRecord, Outcome
from skillapp.calls.call import Call
from skillapp.calls.grace import Overruns, grace_left
from skillapp.calls.outcomes import EFFECT_UNKNOWN, Judgement
from skillapp.calls.request import Answer, envelope_of
from skillapp.config.message import Message
from skillapp.errors import Conflict, Refusal, Unavailable

logger = logging.getLogger(__name__)

LONGEST_KEY = 255
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25
_LAST_LOOK = 0.25
"""The seconds of grace that a repeat keeps for asking the store once more."""
_PAUSE_BEFORE_STORING_AGAIN = 0.25


@dataclass(frozen=True)
class Claim:
    id: str
    skill: str
    version: str
    request: str
    """The request, in a form that is equal for equal requests."""
    call_id: str
    seconds: float
    """The longest that the call can run."""


@dataclass(frozen=True)
class EarlierClaim:
    same_request: bool
    version: str
    call_id: str
    answer: dict[str, Any] | None
    abandoned: bool
    """It has no answer, and never will."""
    unlogged: bool = False
    """It was abandoned before its call reached the log."""


class Claims(Protocol):
    """Each method raises `Unavailable` when the store cannot be reached."""

    async def find(self, claim: Claim) -> EarlierClaim | None:
        """The earlier claim on the same key, if there is one."""

    async def take(self, claim: Claim) -> EarlierClaim | None:
        """Commit the claim and return None, unless there is an earlier one."""

    async def settle(self, claim: Claim, answer: dict[str, Any] | None) -> None:
        """Keeps the answer for repeats. Given None, it releases the claim."""


class Idempotency:
    def __init__(self, claims: Claims, log: CallLog) -> None:
        self._claims, self._log = claims, log
        self._turns: dict[str, asyncio.Event] = {}
        self._unsettled: dict[str, tuple[Claim, dict[str, Any] | None]] = {}
        """Maps each claim that the store has not settled to the answer to keep, or to None to release it."""
        self._overruns = Overruns()
        self._closed = False

    async def once(self, call: Call, run: Callable[[Call], Awaitable[Answer]]) -> Answer:
        claim = claim_of(call)
        if call.request.connection:
            call.request.connection.watch()
        # Repeats within one process take turns, so that however many there are, one at a time asks the store.
        while (other := self._turns.get(claim.id)) is not None:
            await other.wait()
        self._turns[claim.id] = asyncio.Event()
        try:
            return await self._earlier_answer(claim, call) or await self._run_first(claim, call, run)
        finally:
            self._turns.pop(claim.id).set()

    async def first_answer(self, call: Call) -> Answer | None:
        """The answer to an earlier call with this key, if there is one yet. It works while nothing can be stored."""
        claim = claim_of(call)
        with suppress(TimeoutError):
            async with asyncio.timeout(call.seconds_left):
                earlier = self._unstored(claim) or await self._claims.find(claim)
                return _replay(claim, earlier) if earlier else None
        return None

    async def close(self) -> None:
        self._closed = True
        await self._overruns.close()

    async def _earlier_answer(self, claim: Claim, call: Call) -> Answer | None:
        """Returns an earlier call's answer, or None once this call holds the claim."""
        pause = _FIRST_PAUSE
        while (earlier := self._unstored(claim) or await self._take(claim, call)) is not None:
            # An earlier claim that this process is still releasing never ran, so it has no answer to give.
            releasing = claim.id in self._unsettled and self._unsettled[claim.id][1] is None
            if not releasing and (answer := _replay(claim, earlier)):
                if earlier.unlogged:
                    await self._log_interrupted(call, earlier, answer)
                return answer
            if grace_left(call) < pause + _LAST_LOOK:
                if releasing:
                    raise not_recorded()
                return Answer(200, _effect_unknown(claim.skill, earlier.version, earlier.call_id), replayed=True)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    async def _log_interrupted(self, call: Call, earlier: EarlierClaim, answer: Answer) -> None:
        if await self._log.write(_interrupted_record(call, earlier, answer.envelope["error"]), grace_left(call)):
            del answer.envelope["logged"]

    def _unstored(self, claim: Claim) -> EarlierClaim | None:
        first, answer = self._unsettled.get(claim.id, (claim, None))
        if answer is None:
            return None
        return EarlierClaim(first.request == claim.request, first.version, first.call_id, answer, abandoned=False)

    async def _take(self, claim: Claim, call: Call) -> EarlierClaim | None:
        taking = await self._overruns.wait(self._claims.take(claim), grace_left(call))
        if taking.done():
            return taking.result()
        self._overruns.begin(self._release_once_taken(claim, taking))
        raise not_recorded()

    async def _release_once_taken(self, claim: Claim, taking: Awaitable[EarlierClaim | None]) -> None:
        with suppress(Unavailable):
            if await taking is None:
                await self._settle(claim, None)

    async def _run_first(self, claim: Claim, call: Call, run: Callable[[Call], Awaitable[Answer]]) -> Answer:
        kept: dict[str, Any] | None = {
            "status": 200,
            "envelope": _effect_unknown(claim.skill, claim.version, claim.call_id),
        }
        try:
            answer = await run(call)
            kept = {"status": answer.status, "envelope": answer.envelope} if answer.ran else None
            return answer
        finally:
            await self._overruns.wait(self._settle(claim, kept), grace_left(call))

    async def _settle(self, claim: Claim, kept: dict[str, Any] | None) -> None:
        """Tries once. If the store cannot be written, the tries go on without holding up the call."""
        self._unsettled[claim.id] = claim, kept
        if not await self._try_to_settle(claim, kept):
            logger.warning("The Idempotency-Key of call %s is held in memory until it can be stored.", claim.call_id)
            self._overruns.begin(self._settle_later(claim, kept))

    async def _settle_later(self, claim: Claim, kept: dict[str, Any] | None) -> None:
        while not await self._try_to_settle(claim, kept):
            if self._closed:
                logger.error("Repeats of call %s will be told that its effect is unknown.", claim.call_id)
                return
            await asyncio.sleep(_PAUSE_BEFORE_STORING_AGAIN)

    async def _try_to_settle(self, claim: Claim, kept: dict[str, Any] | None) -> bool:
        try:
            await self._claims.settle(claim, kept)
        except Unavailable:
            return False
        if self._unsettled.get(claim.id) == (claim, kept):
            del self._unsettled[claim.id]
        return True


def not_recorded() -> Unavailable:
    message = Message("The Idempotency-Key could not be recorded, so the call did not run.")
    return Unavailable(message, hint=Message("Try again shortly, with the same key."))


def _replay(claim: Claim, earlier: EarlierClaim) -> Answer | None:
    """Returns None while the earlier call is still under way."""
    if not earlier.same_request:
        raise key_reused(claim.skill)
    if earlier.answer is not None:
        return Answer(earlier.answer["status"], earlier.answer["envelope"], replayed=True)
    if earlier.abandoned:
        envelope = _effect_unknown(claim.skill, earlier.version, earlier.call_id)
        return Answer(200, envelope | {"logged": False} if earlier.unlogged else envelope, replayed=True)
    return None


def _interrupted_record(repeat: Call, earlier: EarlierClaim, error: dict[str, Any]) -> CallRecord:
    """The first call died with its server, and may have had its effect. Its repeat has what the log needs to show it.

    The time is read from the id, so that the log takes the same record from two repeats only once. It counts in no
    release, since the version did not fail.
    """
    first = replace(repeat.record, id=earlier.call_id, at=int(earlier.call_id[:12], 16) / 1000, version=earlier.version)
    first.version_reason, first.rollout_id, first.rollout_percent = "", None, 0
    replace(repeat, record=first).finish(Judgement(Outcome.FAULT, error=error), None)
    first.latency_ms = None
    return first


def key_reused(skill: str) -> Conflict:
    message = Message("This Idempotency-Key was used for another request to {skill}.", skill=skill)
    return Conflict(message, code="KEY_REUSED", hint=Message("It did not run. Use a new key for a new request."))


def request_text(call: Call, arguments: Any) -> str:
    """Returns a text that is equal for equal requests."""
    caller, spec = call.request.caller, call.version.spec
    # What fills a parameter is part of the request. The rest of the context may differ between tries.
    # A token may be renewed between tries, so it counts only where nothing else tells one end user from another.
    keys = spec.from_context.values() if caller.user_id else spec.context_keys
    return json.dumps([arguments, caller.user_id, {key: caller.context.get(key) for key in keys}], sort_keys=True)


def claim_of(call: Call) -> Claim:
    request = call.request
    if len(request.idempotency_key) > LONGEST_KEY:
        raise Refusal(
            Message("The Idempotency-Key is over {longest_key} characters.", longest_key=LONGEST_KEY),
            hint=Message("A UUID makes a good one."),
        )
    # The header's standard puts the key in quotes, and most clients do not.
    owner = json.dumps([request.actor.id, call.skill.name, request.idempotency_key.strip('"')])
    identity = hashlib.sha256(owner.encode()).hexdigest()
    asked = request_text(call, request.arguments)
    return Claim(identity, call.skill.name, call.version.number, asked, call.record.id, call.version.spec.timeout)


def _effect_unknown(skill: str, version: str, call_id: str) -> dict[str, Any]:
    message = Message("The first call with this Idempotency-Key was interrupted before its answer could be kept.")
    error = {"code": "SKILL_INTERNAL_ERROR", "message": message, "retryable": False, "hint": EFFECT_UNKNOWN}
    return envelope_of(None, error | {"fields": []}, skill, version, Outcome.FAULT, call_id, 0)
