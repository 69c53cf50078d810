"""Repeats a sample of live calls on a candidate in shadow, after stable has answered them."""

import asyncio
import contextvars
import dataclasses
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from skillapp.calllog.masking import mask, secret_names, secret_values
from skillapp.calllog.record import TRIAL_SOURCES, Outcome, Source
from skillapp.calls.call import Call
from skillapp.calls.outcomes import Judgement
from skillapp.calls.pipeline import Pipeline
from skillapp.calls.request import CallRequest
from skillapp.calls.waiting.approval import lacked_approval
from skillapp.catalog.snapshot import ServedVersion
from skillapp.releases.pairs import Answered, Changes, Pair, changes_between, needs_repeat
from skillapp.releases.split import Reason
from skillapp.spec.model import SkillSpec
from skillapp.spec.workflow.composition import only_reads

logger = logging.getLogger(__name__)

WAITING = 50
PAUSE = 0.05
"""For each release, a process repeats one call at a time, and rests for this many seconds after it."""


class _Sample(NamedTuple):
    pipeline: Pipeline
    call: Call
    judgement: Judgement


class Shadowing:
    def __init__(self, store: Callable[[int, Pair], Awaitable[None]]) -> None:
        """`store` is given the release's id and each pair."""
        self._store = store
        self._waiting: dict[int, deque[_Sample]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    @property
    def idle(self) -> bool:
        return not self._waiting

    def offer(self, pipeline: Pipeline, call: Call, judgement: Judgement) -> None:
        """Takes the call as a sample if there is room. It runs on the call's path, so it only queues."""
        record = call.record
        live = record.source not in TRIAL_SOURCES and record.version_reason in (Reason.STABLE, Reason.ANONYMOUS)
        answered = judgement.outcome in (Outcome.OK, Outcome.DECLINED)
        if self._closed or record.rollout_id is None or not (live and answered):
            return
        if record.rollout_id not in self._waiting:
            self._waiting[record.rollout_id] = deque(maxlen=WAITING)
            # An empty context, since the caller's holds its connection and its trace.
            task = asyncio.create_task(self._work(record.rollout_id), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting[record.rollout_id].append(_Sample(pipeline, call, judgement))

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work(self, rollout_id: int) -> None:
        waiting = self._waiting[rollout_id]
        while waiting:
            try:
                if pair := await self._pair(waiting.popleft()):
                    await self._store(rollout_id, pair)
            except Exception as error:
                # The error's own words may hold a secret.
                logger.warning("A shadow call of release %s was lost to %s.", rollout_id, type(error).__name__)
            await asyncio.sleep(PAUSE)
        del self._waiting[rollout_id]

    async def _pair(self, sample: _Sample) -> Pair | None:
        if (first := await self._repeat(sample, on_candidate=True)) is None:
            return None
        pair = Pair(sample.call.record.id, *first)
        if not needs_repeat(pair.candidate, random.random()):
            return pair
        second = await self._repeat(sample, on_candidate=False)
        return pair._replace(stable=second[1]) if second else None

    async def _repeat(self, sample: _Sample, *, on_candidate: bool) -> tuple[str, Changes] | None:
        """Returns the new call's id and how its answer differs from the live one, or None if it did not run."""
        call, request = sample.call, sample.call.request
        if (versions := self._versions(sample)) is None:
            return None
        version = versions[on_candidate]
        # A fallback would hide a failure.
        alone = dataclasses.replace(version, spec=version.spec.model_copy(update={"fallback": ""}))
        hidden = (*call.hidden_values(), *_secrets_of(versions[1].spec, call))
        answer = await sample.pipeline.call_in_place(
            CallRequest(
                request.skill,
                request.arguments,
                request.actor,
                request.caller,
                Source.TEST,
                draft=alone if version.spec.fallback else version,
                hidden=hidden,
                log_payloads=call.logs_payloads,
                shadow=True,
            )
        )
        if answer.envelope["outcome"] == Outcome.REFUSED or lacked_approval(answer.envelope):
            return None
        return answer.envelope["call_id"], await asyncio.to_thread(_compare, sample, answer.envelope, hidden)

    def _versions(self, sample: _Sample) -> tuple[ServedVersion, ServedVersion] | None:
        """Stable and the candidate as they are at this moment, if the call may still be repeated on them."""
        call, skills = sample.call, sample.pipeline.catalog.snapshot.skills
        skill = skills.get(call.skill.name)
        if not (skill and skill.enabled and skill.stable and skill.canary and skill.canary.shadow):
            return None

        def in_service(name: str, number: str) -> list[SkillSpec]:
            if number:  # a pinned step need not be in the snapshot, so it is left to `ShadowCheck`
                return [call.version.spec]
            used = skills.get(name)
            return [each.spec for each in (used.stable, used.canary and used.canary.version) if each] if used else []

        versions = skill.stable, skill.canary.version
        same_release = skill.canary.rollout_id == call.record.rollout_id
        return versions if same_release and all(only_reads(each.spec, in_service) for each in versions) else None


def _secrets_of(candidate: SkillSpec, call: Call) -> list[str]:
    """The candidate may have secrets and secret parameters that stable lacks."""
    secrets = call.snapshot.secrets_of(call.skill.team).values
    stored = [secrets[name] for name in candidate.secrets if name in secrets]
    given = call.request.arguments, call.request.caller.context
    return stored + [value for values in given for value in secret_values(values, secret_names(candidate))]


def _compare(sample: _Sample, envelope: dict[str, Any], hidden: tuple[str, ...]) -> Changes:
    """Both results are masked first, since a path is made of their keys."""
    live = sample.judgement
    return changes_between(
        Answered(live.outcome, mask(live.data, hidden), (live.error or {}).get("code", "")),
        Answered(envelope["outcome"], mask(envelope["data"], hidden), (envelope["error"] or {}).get("code", "")),
    )
