"""One call while it is under way."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Any

from skillapp.calllog.flagging import Flagger, Subject
from skillapp.calllog.masking import MASK, drop_payloads, mask, mask_record, secret_names, secret_values
from skillapp.calllog.record import CallRecord, Outcome, new_call_id
from skillapp.calllog.traces import open_span, trace_headers, trace_id_of
from skillapp.calls.cancellation import Cancellation
from skillapp.calls.compact import compact
from skillapp.calls.examination import Examined
from skillapp.calls.outcomes import Judgement
from skillapp.calls.request import Answer, CallRequest, envelope_of
from skillapp.catalog.snapshot import ServedSkill, ServedVersion, Snapshot
from skillapp.execution.attempt import Reply
from skillapp.releases.split import Reason
from skillapp.spec.serving import header_values

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Call:
    request: CallRequest
    snapshot: Snapshot
    """The catalog as the call began. It finishes on that, whatever changes meanwhile."""
    skill: ServedSkill
    version: ServedVersion
    record: CallRecord
    cancellation: Cancellation
    started: float = 0.0
    deadline: float = float("inf")
    denial: Judgement | None = None
    """Says how the call ends, if an admission step stopped it."""
    values: dict[str, Any] = field(default_factory=dict)
    """The arguments as the skill gets them."""
    secrets: dict[str, str] = field(default_factory=dict)
    credentials: list[str] = field(default_factory=list)
    """The tokens that its attempts obtained."""
    extra: dict[str, Any] = field(default_factory=dict)
    """The fields that the latest attempt gave beside its data."""
    retry_after: int | None = None
    ran: bool = False
    """An attempt got as far as the skill, so it may have had an effect."""
    progress: dict[str, Any] | None = None
    """The skill's latest report."""

    @classmethod
    def begin(
        cls, request: CallRequest, snapshot: Snapshot, skill: ServedSkill, version: ServedVersion, reason: Reason
    ) -> "Call":
        now, caller, trace_id = time.time(), request.caller, trace_id_of(request.traceparent)
        record = CallRecord(
            id=request.call_id or new_call_id(now),
            at=now,
            skill=skill.name,
            source=request.source,
            version=version.number,
            version_reason=reason,
            rollout_id=skill.canary.rollout_id if skill.canary else None,
            rollout_percent=skill.canary.percent if skill.canary else 0,
            routing_key=caller.routing_key or trace_id,
            caller=request.actor.name,
            user_id=caller.user_id,
            session_id=caller.session_id,
            request_id=caller.request_id,
            turn=caller.turn,
            query=caller.query,
            parent_id=request.parent_id,
            step=request.step,
            workflow=request.within[-1] if request.within else "",
            workflow_version=request.workflow_version,
            fallback_for=request.stands_in_for[-1] if request.stands_in_for else "",
            arguments=request.arguments,
            traceparent=request.traceparent,
            trace_id=trace_id,
        )
        if traceparent := open_span(record):
            # The service, a fallback and a workflow's steps all go on from this call's span.
            request = replace(request, traceparent=traceparent)
            record.trace_id = trace_id_of(traceparent)
        return cls(request, snapshot, skill, version, record, request.cancellation or Cancellation())

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def logs_payloads(self) -> bool:
        return self.skill.log_payloads and self.request.log_payloads

    @property
    def subject(self) -> Subject:
        """Every version is judged by the stable one's profile, and by its own `expect`."""
        skill = self.skill
        return Subject(skill.name, skill.stable.number if skill.stable else "", skill.log_payloads)

    @property
    def trace_context(self) -> dict[str, str]:
        return trace_headers(self.request.traceparent)

    def start_clock(self) -> None:
        """Latency and the timeout count from here, which is the end of admission."""
        self.started = time.monotonic()
        self.deadline = min(self.started + self.version.spec.timeout, self.request.deadline)

    def note_attempt(self, reply: Reply, judgement: Judgement, began: float) -> None:
        error = judgement.logged_error or judgement.error or {}
        if error and reply.body:
            error["body"] = reply.body
        self.ran, self.extra = self.ran or reply.started, reply.extra
        self.record.attempts.append(
            {
                "outcome": judgement.outcome,
                "code": error.get("code", ""),
                "message": error.get("message", ""),
                "detail": reply.detail,
                "output": reply.output,
                "start_ms": round((began - self.started) * 1000, 3),
                "run_ms": round(reply.run_ms, 3),
                "cold": reply.cold,
                "instance": reply.instance,
            }
        )

    def note_progress(self, report: dict[str, Any]) -> None:
        self.progress = report | {"message": mask(report["message"], self.hidden_values())}
        try:
            if self.request.progress:
                self.request.progress(self.progress)
        except Exception:
            logger.exception("The progress of call %s could not be passed on.", self.record.id)

    def header_values(self) -> dict[str, str]:
        """The caller's values that the skill's headers hold."""
        caller = self.request.caller
        return header_values(self.version.spec, caller.context, caller.user_id)

    def all_credentials(self) -> list[str]:
        """Unlike a secret argument, these are masked in the reply too, since a model must not read them."""
        users_own = (value for key, value in self.header_values().items() if key != "user_id")
        return [*self.secrets.values(), *self.credentials, *users_own]

    def hidden_values(self) -> tuple[str, ...]:
        spec = self.version.spec
        hidden = (*self.request.hidden, *self.all_credentials())
        if not spec.secret_parameters:
            return hidden
        names = secret_names(spec)
        sources = (self.request.arguments, self.request.caller.context, self.values)
        return (*hidden, *(value for given in sources for value in secret_values(given, names)))

    def finish(self, judgement: Judgement, flagger: Flagger | None) -> Answer:
        """Completes the record, ready for the log, and makes the reply."""
        record, spec, hidden = self.record, self.version.spec, self.hidden_values()
        examined = judgement.data if type(judgement.data) is Examined else None
        record.outcome, record.error = judgement.outcome, judgement.error
        record.result = None if examined else judgement.data
        record.latency_ms = latency_ms = round((time.monotonic() - self.started) * 1000, 3)
        data, extra = mask([record.result, {} if judgement.error else self.extra], self.all_credentials())
        if hidden or spec.secret_parameters or spec.header_context:
            mask_record(record, secret_names(spec), hidden)
        envelope = envelope_of(data, record.error, record.skill, record.version, record.outcome, record.id, latency_ms)
        record.error = judgement.logged_error or record.error
        if record.repairs:
            envelope["repairs"] = record.repairs
        if judgement.unknown_effects:
            envelope["unknown_effects"] = list(judgement.unknown_effects)
        if self.request.compact and record.error is None:
            envelope["data"], envelope["cut"] = compact(data, spec.summary_fields)
            extra, cuts = compact(extra)
            envelope["cut"] += [cut | {"path": cut["path"].replace("data", "extra", 1)} for cut in cuts]
        if judgement.files:
            envelope["files"] = list(judgement.files)
        if extra:
            envelope["extra"] = extra
        if examined:
            self._take_examined(examined, envelope, flagger)
        elif flagger and record.outcome is Outcome.OK:
            flagger.flag(
                record, self.subject, spec.expect, checked=self.checked(hidden), keep_values=self.logs_payloads
            )
        if not self.logs_payloads:
            drop_payloads(record)
        return Answer(judgement.status, envelope, self.retry_after, record, self.ran, interrupted=judgement.interrupted)

    def checked(self, hidden: tuple[str, ...]) -> dict[str, Any] | None:
        """The masked arguments as the skill got them, if a rule of `expect` may ask for them."""
        spec = self.version.spec
        return mask(self.values, hidden) | dict.fromkeys(spec.secret_parameters, MASK) if spec.expect else None

    def _take_examined(self, examined: Examined, envelope: dict[str, Any], flagger: Flagger | None) -> None:
        envelope["data"], self.record.flags = examined.data, examined.flags
        if self.request.compact:
            envelope["cut"][:0] = examined.cut
        if flagger:
            flagger.note(replace(self.record, result=examined.sample), self.subject)
        self.record.result = examined.logged
