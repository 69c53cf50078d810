"""Changes to a call that a span has put in the log, when a later span says more about it."""

from dataclasses import replace

from skillapp.calllog.facets import LIFETIME, SPANS, Facet
from skillapp.calllog.payload_budget import uncount
from skillapp.calllog.record import CallRecord, Outcome, Source
from skillapp.calllog.storage import ROLLUP_COLUMNS, Batch, CallRow, batch_of, write_batch
from skillapp.models.calls import Call, Rollup
from skillapp.results.flags import Flag

_SPAN, _START, _CALLS, _FIRST_AT = map(ROLLUP_COLUMNS.index, ("span", "start", "calls", "first_at"))
_KEPT = (
    "version",
    "caller",
    "user_id",
    "session_id",
    "arguments",
    "result",
    "error",
    "latency_ms",
    "attempts",
    "masked",
)


def merged(records: list[CallRecord]) -> CallRecord:
    """One call from its reports, the outermost first. The innermost is the tool's own, and the others fill its gaps."""
    if len(records) == 1:
        return records[0]
    inward = records[::-1]
    worst = max(inward, key=_how_well_explained)
    return replace(
        inward[0],
        outcome=worst.outcome,
        error=worst.error,
        attempts=worst.attempts,
        may_be_declined=worst.may_be_declined,
        arguments=next((each.arguments for each in inward if each.arguments is not None), None),
        result=None if worst.error else next((each.result for each in inward if each.result is not None), None),
        version=next((each.version for each in inward if each.version), ""),
        user_id=next((each.user_id for each in records if each.user_id), ""),
        session_id=next((each.session_id for each in records if each.session_id), ""),
        trace_id=records[0].trace_id,
        masked=any(each.masked for each in records),
        flags=(),
    )


def _how_well_explained(record: CallRecord) -> tuple[bool, ...]:
    error = record.error or {}
    return bool(error), record.outcome is Outcome.INVALID, bool(error.get("message")), bool(error.get("code"))


def logged_record(call_id: str) -> CallRecord | None:
    if not (call := Call.objects.filter(id=call_id, source=Source.IMPORT).first()):
        return None
    return CallRecord(
        call.id,
        call.at.timestamp(),
        call.skill,
        Source.IMPORT,
        Outcome(call.outcome),
        flags=[Flag(**flag) for flag in call.flags],
        trace_id=call.trace_id or "",
        **{name: getattr(call, name) for name in _KEPT},
    )


def replace_calls(old: list[CallRecord], new: CallRecord | None = None) -> None:
    """Call it in a transaction."""
    calls = Call.objects.filter(id__in=[record.id for record in old])
    uncount(calls)
    calls.delete()
    taken = [_times(-1, row) for row in batch_of(old).rollups]
    write_batch(Batch([], taken))
    if new:
        added = batch_of([new])
        write_batch(Batch(added.calls, [_times(1, row) for row in added.rollups]))
    touched = {"skill__in": {record.skill for record in old}, "start__in": {row[_START] for row in taken}}
    Rollup.objects.filter(facet__in=list(Facet), span__in=SPANS, calls__lte=0, **touched).delete()


def _times(factor: int, row: CallRow) -> CallRow:
    """Prometheus's counters must not fall, so the counts that never expire only get their rows, which caps count."""
    factor = 0 if row[_SPAN] == LIFETIME else factor
    return (*row[:_CALLS], *(factor * amount for amount in row[_CALLS:_FIRST_AT]), *row[_FIRST_AT:])
