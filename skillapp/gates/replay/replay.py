"""Runs stable's last logged calls on a candidate, and reports what would have gone differently."""

import dataclasses
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any

from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.judged import LIVE_SOURCES
from skillapp.calllog.record import Outcome, Source
from skillapp.calls.request import Answer, Caller, CallRequest
from skillapp.calls.waiting.approval import lacked_approval
from skillapp.catalog.live_catalog import served_version
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.required_gates import REPLAY
from skillapp.catalog.snapshot import ServedVersion, with_overrides
from skillapp.config.message import Message, Text, joined
from skillapp.config.shares import Share, as_percent
from skillapp.errors import Conflict
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill, Version
from skillapp.models.threads import DatabaseThreads, give_back_connection
from skillapp.results.differences import Difference, differences, without_indexes
from skillapp.results.shortening import MARK, REMOVED, Shortened, cap_payload, read_payload
from skillapp.spec.model import Effects

SECONDS = 120
"""No further call is started after this long."""
_AT_ONCE = 4
_READ_AT_ONCE = 24
_EXAMPLES_PER_KIND = 20
_DIFFERENCES_SHOWN = 20
_VALUE_SHOWN = 300
_FAILURES = (Outcome.FAULT, Outcome.TIMEOUT)


class ReplayOptions(BaseModel):
    limit: int = Field(default=100, ge=1, le=1000, description="How many of stable's last calls to replay.")
    ignore: list[str] = Field(default=[], description="Fields that may differ: `updated_at`, `items[].id`.")
    run_idempotent: bool = Field(
        default=False, description="Run an idempotent skill too. Old writes may undo newer ones."
    )
    max_changed: Share | None = Field(
        default=None, description="The largest share of replayed calls that may be `changed`. By default any."
    )


class Result(StrEnum):
    NEWLY_FAILING = "newly_failing"
    NEWLY_INVALID = "newly_invalid"
    CHANGED = "changed"
    NEWLY_PASSING = "newly_passing"
    SAME = "same"
    MASKED = "masked"
    NOT_RUN = "not_run"
    NEEDS_APPROVAL = "needs_approval"


FAILING = (Result.NEWLY_FAILING, Result.NEWLY_INVALID, Result.NOT_RUN)


class Replayed(BaseModel):
    result: Result
    call_id: str
    replay_id: str | None = None
    before: str = Field(description="The outcome on stable.")
    after: str = ""
    message: Text = ""
    differences: list[Difference] = []
    fields: set[str] = Field(default=set(), exclude=True)


class ReplayReport(BaseModel):
    skill: str
    version: str
    stable_version: str
    passed: bool = Field(description="No call newly fails, is newly invalid or was not run, and `max_changed` is kept.")
    arguments_only: bool = Field(description="The skill writes, so nothing was run.")
    options: ReplayOptions
    calls: int
    counts: dict[Result, int]
    fields: dict[str, int] = Field(description="How many calls each field differed in, the commonest first.")
    examples: list[Replayed] = Field(description=f"Up to {_EXAMPLES_PER_KIND} of each that differs or was not run.")

    @property
    def skipped(self) -> int:
        """A report that an earlier release stored has no count of approvals."""
        return self.counts[Result.MASKED] + self.counts.get(Result.NEEDS_APPROVAL, 0)

    @property
    def compared(self) -> int:
        return self.calls - self.skipped - self.counts[Result.NOT_RUN]

    @property
    def changed_too_much(self) -> bool:
        most, changed = self.options.max_changed, self.counts[Result.CHANGED]
        return most is not None and changed > 0 and changed / self.compared > most

    @property
    def changes(self) -> str:
        """Says how the results stand against `max_changed`, or is "" when no results were compared."""
        if self.arguments_only or not self.compared:
            return ""
        changed, most = self.counts[Result.CHANGED], self.options.max_changed
        figures = {"changed": changed, "calls": self.compared, "share": changed / self.compared}
        found = Message("Results that changed: {changed:,} of {calls:,} ({share:.1%}).", **figures)
        return found if most is None else joined(found, Message("The limit is {most}.", most=as_percent(most)))


def replay_version(
    name: str, number: str, options: ReplayOptions, *, actor: Actor, call: Callable[[CallRequest], Answer]
) -> ReplayReport:
    """It blocks until the replay ends. The report is kept as the version's `replay` gate."""
    authorize(actor, Right.PUBLISH, name)
    skill = get_skill(name)
    version = get_version(skill, number)
    require_stable(skill)
    return replay_and_store(version, options, actor=actor, call=call)


def replay_and_store(
    version: Version, options: ReplayOptions, *, actor: Actor, call: Callable[[CallRequest], Answer]
) -> ReplayReport:
    """The caller has authorized it. With no stable version, the report has no calls."""
    skill, stable = version.skill, version.skill.stable
    # A fallback would hide the candidate's failure, and might write.
    candidate = served_version(version, {**skill.overrides, "fallback": ""})
    safe = {Effects.READ, Effects.IDEMPOTENT} if options.run_idempotent else {Effects.READ}
    runs = {candidate.spec.effects, with_overrides((stable or version).spec, skill.overrides).effects} <= safe
    replayer = _Replayer(candidate, options, actor, call if runs else None, time.monotonic() + SECONDS)
    results: list[Replayed] = []
    with DatabaseThreads(min(_AT_ONCE, candidate.spec.max_concurrency)) as threads:
        for logged in _last_calls(skill, stable, options.limit, results=runs) if stable else ():
            give_back_connection()
            results += threads.map(replayer.replay, logged) if runs else map(replayer.replay, logged)
    report = ReplayReport(
        skill=skill.name,
        version=version.number,
        stable_version=stable.number if stable else "",
        arguments_only=not runs,
        options=options,
        **_summary(results),
    )
    report.passed &= not report.changed_too_much
    kept = {"passed": report.passed, "report": report.model_dump(), "ran_by": actor.name}
    version.gate_reports.update_or_create(gate=REPLAY, defaults=kept | {"ran_at": timezone.now()})
    return report


def last_replay(version: Version) -> ReplayReport | None:
    stored = version.gate_reports.filter(gate=REPLAY).first()
    return ReplayReport.model_validate(stored.report) if stored else None


def require_stable(skill: Skill) -> Version:
    if skill.stable is None:
        message = Message("{name} has no stable version, so there are no calls to compare with.", name=skill.name)
        raise Conflict(message, code="NO_STABLE_VERSION", hint=Message("Activate a version first."))
    return skill.stable


def argument_problems(version: ServedVersion, call: Call) -> list[dict[str, Any]]:
    """Returns the problems that `version` finds in a logged call's arguments."""
    if not isinstance(call.arguments, dict):
        return [{"field": "arguments", "kind": "type", "message": Message("The arguments are not a JSON object.")}]
    return version.argument_check.check(call.arguments, context=call.context, user_id=call.user_id).problems


def _last_calls(skill: Skill, stable: Version, limit: int, *, results: bool) -> Iterator[list[Call]]:
    """The calls are read a few at a time, since each may hold megabytes."""
    calls = Call.objects.filter(skill=skill.name, version=stable.number, source__in=LIVE_SOURCES)
    seqs = list(calls.exclude(outcome=Outcome.REFUSED).order_by("-at", "-seq").values_list("seq", flat=True)[:limit])
    for first in range(0, len(seqs), _READ_AT_ONCE):
        batch = Call.objects.filter(seq__in=seqs[first : first + _READ_AT_ONCE])
        yield list(batch.defer("attempts", *(() if results else ("result",))).order_by("-at", "-seq"))


@dataclasses.dataclass(frozen=True)
class _Replayer:
    candidate: ServedVersion
    options: ReplayOptions
    actor: Actor
    call: Callable[[CallRequest], Answer] | None
    """It is None when only the arguments are checked."""
    deadline: float

    def replay(self, logged: Call) -> Replayed:
        known: dict[str, Any] = {"call_id": logged.id, "before": logged.outcome}
        if logged.incomplete or (self.call and logged.result == REMOVED):
            return Replayed(result=Result.MASKED, **known)
        if self.call is None:
            return Replayed(**known, **self._check(logged))
        if time.monotonic() > self.deadline:
            message = Message("The replay's {seconds} seconds were up.", seconds=SECONDS)
            return Replayed(result=Result.NOT_RUN, message=message, **known)
        caller = Caller(user_id=logged.user_id, context=logged.context)
        request = CallRequest(logged.skill, logged.arguments, self.actor, caller, Source.TEST, draft=self.candidate)
        return Replayed(**known, **self._compare(logged, self.call(request).envelope))

    def _check(self, logged: Call) -> dict[str, Any]:
        problems = argument_problems(self.candidate, logged)
        if bool(problems) == (logged.outcome == Outcome.INVALID):
            return {"result": Result.SAME}
        if not problems:
            return {"result": Result.NEWLY_PASSING, "message": Message("Its arguments are accepted now.")}
        message = joined(*(problem["message"] for problem in problems))
        return {"result": Result.NEWLY_INVALID, "after": Outcome.INVALID, "message": message}

    def _compare(self, logged: Call, envelope: dict[str, Any]) -> dict[str, Any]:
        if lacked_approval(envelope):
            return {"result": Result.NEEDS_APPROVAL}
        before, after, error = logged.outcome, envelope["outcome"], envelope["error"] or {}
        old, new = logged.result, envelope["data"]
        if error and logged.error:
            old, new = {"error": {"code": logged.error["code"]}}, {"error": {"code": error["code"]}}
        result = _by_outcome(before, after)
        if not result and isinstance(old, Shortened):
            return {"replay_id": envelope["call_id"], "after": after, **_by_digest(old, envelope["call_id"])}
        found = [] if result else list(differences(old, new, self.options.ignore))
        earlier = (
            Message("Before: {error}", error=logged.error.get("message") or logged.error_code) if logged.error else ""
        )
        return {
            "result": result or (Result.CHANGED if found else Result.SAME),
            "replay_id": envelope["call_id"],
            "after": after,
            "message": error.get("message") or earlier,
            "differences": [_shortened(difference) for difference in found[:_DIFFERENCES_SHOWN]],
            "fields": {without_indexes(difference.field) for difference in found},
        }


def _by_outcome(before: str, after: str) -> Result | None:
    """Returns None when only the results themselves can tell."""
    if after == Outcome.REFUSED:
        return Result.NOT_RUN
    if after == before:
        return None
    if after == Outcome.INVALID:
        return Result.NEWLY_INVALID
    if after == Outcome.OK:
        return Result.NEWLY_PASSING
    if before == Outcome.OK or (after in _FAILURES and before not in _FAILURES):
        return Result.NEWLY_FAILING
    return None


def _by_digest(old: Shortened, replay_id: str) -> dict[str, Any]:
    """The replay's result is taken from the log too, so that both were masked and written alike."""
    stored = Call.objects.filter(id=replay_id).values_list(Cast("result", TextField()), flat=True).first()
    give_back_connection()
    new = read_payload(stored if not stored or stored.startswith(MARK) else cap_payload(stored, 0))
    if isinstance(new, Shortened) and new.digest == old.digest:
        return {"result": Result.SAME}
    message = Message("The result differs. Stable's was too large to log whole, so no field can be named or ignored.")
    return {"result": Result.CHANGED, "message": message}


def _shortened(difference: Difference) -> Difference:
    texts = {side: json.dumps(getattr(difference, side), ensure_ascii=False) for side in ("before", "after")}
    cut = {side: f"{text[:_VALUE_SHOWN]}…" for side, text in texts.items() if len(text) > _VALUE_SHOWN}
    return difference.model_copy(update=cut)


def _summary(results: list[Replayed]) -> dict[str, Any]:
    groups = {kind: [each for each in results if each.result is kind] for kind in Result}
    shown = [kind for kind in Result if kind not in (Result.SAME, Result.MASKED, Result.NEEDS_APPROVAL)]
    return {
        "passed": not any(groups[kind] for kind in FAILING),
        "calls": len(results),
        "counts": {kind: len(group) for kind, group in groups.items()},
        "fields": dict(Counter(field for each in results for field in sorted(each.fields)).most_common(50)),
        "examples": [each for kind in shown for each in groups[kind][:_EXAMPLES_PER_KIND]],
    }
