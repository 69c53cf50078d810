"""Keeps logged payloads within a disk budget, by removing those of the oldest calls. The calls and their figures stay.

Timed work counts what was logged since it last looked, so a call pays nothing for the budget.
"""

import time
from datetime import datetime
from typing import Any

from django.db.models import BigIntegerField, Case, F, Func, Max, Min, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Cast, Substr
from django.db.models.lookups import GreaterThan
from pydantic import BaseModel, Field

from skillapp.calllog.periods import HOUR, local_time
from skillapp.calllog.retention import ROWS_PER_BATCH, short_turn
from skillapp.config.limits import MIB
from skillapp.config.settings import read_settings
from skillapp.models.calls import Call, PayloadCount, PayloadHour
from skillapp.results.shortening import MARK

_COUNTED_AT_ONCE = 2000
_BYTES_PER_BATCH = 4 * MIB
_NOTES = ("attempts", "error")
_SHORT_NOTE = 2000
"""An error, or a call's attempts, of up to this many bytes are not counted, and stay as they are."""
_MESSAGE_KEPT = 200


class PayloadUse(BaseModel):
    bytes: int = Field(description="What logged payloads take, as of a few seconds ago.")
    budget_bytes: int = Field(description="Over it, the payloads of the oldest calls are removed.")
    cap_bytes: int = Field(description="A larger payload is logged shortened.")
    exempt_calls: bool = Field(description="The log has calls from before there was a budget. They are not counted.")


def payload_use() -> PayloadUse:
    settings, count = read_settings(), PayloadCount.objects.first() or PayloadCount()
    return PayloadUse(
        bytes=_used(),
        budget_bytes=settings.keep_payload_bytes,
        cap_bytes=settings.max_logged_bytes,
        exempt_calls=Call.objects.filter(seq__lte=count.exempt_to).exists(),
    )


def keep_to_budget(*, seconds: float = 20) -> None:
    """Works for about `seconds`, and leaves the rest to the next run."""
    budget, began = read_settings().keep_payload_bytes, time.monotonic()
    newest = Call.objects.aggregate(newest=Max("seq"))["newest"] or 0
    while _count_more(newest) and time.monotonic() < began + seconds / 2:
        pass
    while (excess := _used() - budget) > 0:
        _remove_oldest(excess)
        if time.monotonic() >= began + seconds:
            return


def uncount(calls: QuerySet[Call]) -> None:
    """Call it in the transaction that deletes these calls before they expire."""
    for hour in _by_hour(_covered(calls)):
        PayloadHour.objects.filter(start=hour.start).update(bytes=F("bytes") - hour.bytes)


def _used() -> int:
    return max(PayloadHour.objects.aggregate(used=Sum("bytes"))["used"] or 0, 0)


def _count_more(newest: int) -> bool:
    """The calls are read before the lock is taken. Returns False when all are counted."""
    counted = (PayloadCount.objects.first() or PayloadCount.objects.get_or_create(pk=1)[0]).counted_to
    if counted >= newest:
        return False
    last = min(counted + _COUNTED_AT_ONCE, newest)
    hours = _by_hour(Call.objects.filter(seq__gt=counted, seq__lte=last))
    with short_turn():
        if PayloadCount.objects.filter(counted_to=counted).update(counted_to=last):
            _add(hours)
    return True


def _add(hours: list[PayloadHour]) -> None:
    """Imported history may span hundreds of hours, and a query for each would hold the lock for too long."""
    known = PayloadHour.objects.in_bulk([hour.start for hour in hours])
    for hour in hours:
        if before := known.get(hour.start):
            hour.bytes, hour.kept_from = hour.bytes + before.bytes, min(hour.kept_from, before.kept_from)
    PayloadHour.objects.bulk_create(
        hours, update_conflicts=True, unique_fields=["start"], update_fields=["bytes", "kept_from"]
    )


def _by_hour(calls: QuerySet[Call]) -> list[PayloadHour]:
    # Both databases write a time as UTC text that begins with its hour. SQLite would run Trunc in Python for each row.
    hours = _with_payloads(calls).values(hour=Substr(Cast("at", TextField()), 1, 13))
    return [
        PayloadHour(start=int(first.timestamp() // HOUR * HOUR), bytes=size, kept_from=first)
        for size, first in hours.annotate(size=Sum(_size()), first=Min("at")).values_list("size", "first")
    ]


def _remove_oldest(excess: int) -> None:
    if (hour := PayloadHour.objects.order_by("start").first()) is None:
        return
    calls = _with_payloads(_covered(Call.objects.filter(at__gte=hour.kept_from, at__lt=local_time(hour.start + HOUR))))
    seqs, size, last_at = _first(calls, min(excess, _BYTES_PER_BATCH))
    with short_turn():
        # Another process may have counted or removed some meanwhile. The next batch then looks afresh.
        unchanged = PayloadHour.objects.filter(start=hour.start, bytes=hour.bytes)
        if not seqs:
            unchanged.delete()
        elif unchanged.update(bytes=hour.bytes - size, kept_from=last_at):
            _remove_payloads(Call.objects.filter(seq__in=seqs))


def _first(calls: QuerySet[Call], wanted: int) -> tuple[list[int], int, datetime | None]:
    """The oldest calls that hold `wanted` bytes, or one batch of them: their `seq`, their bytes and the last time."""
    seqs, size, at = [], 0, None
    rows = calls.order_by("at", "seq").values_list("seq", "at", _size())[:ROWS_PER_BATCH]
    for seq, at, more in rows.iterator(chunk_size=25):
        seqs.append(seq)
        if (size := size + more) >= wanted:
            return seqs, size, at
    return seqs, size, at


def _remove_payloads(calls: QuerySet[Call]) -> None:
    noted = calls.filter(Q(*map(_is_long, _NOTES), _connector=Q.OR))
    for seq, attempts, error in list(noted.values_list("seq", "attempts", "error")):
        Call.objects.filter(seq=seq).update(attempts=[*map(_brief, attempts)], error=error and _brief(error))
    marks = {
        name: Case(When(GreaterThan(_Bytes(name), longer_than), Value(MARK)), default=name, output_field=TextField())
        for name, longer_than in (("arguments", 0), ("result", 0), ("context", len("{}")))
    }
    # Setting the key has SQLite delete the row and insert it again. Only then does it join pages that are left
    # nearly empty. After a plain update they would never be used again, and the file would go on growing.
    calls.update(seq=F("seq"), **marks)


def _brief(note: dict[str, Any]) -> dict[str, Any]:
    """An attempt or an error, without its long texts."""
    brief = {name: "" if name in ("detail", "output") else value for name, value in note.items() if name != "body"}
    if len(message := note.get("message") or "") > _MESSAGE_KEPT:
        brief["message"] = f"{message[:_MESSAGE_KEPT]}…"
    return brief


def _covered(calls: QuerySet[Call]) -> QuerySet[Call]:
    count = PayloadCount.objects.first() or PayloadCount()
    # The sum keeps the planner from reading by `seq`, which would go through the whole log.
    return calls.alias(place=F("seq") + 0).filter(place__gt=count.exempt_to, place__lte=count.counted_to)


def _with_payloads(calls: QuerySet[Call]) -> QuerySet[Call]:
    calls = calls.alias(sent=Cast("arguments", TextField()), returned=Cast("result", TextField()))
    return calls.filter((Q(arguments__isnull=False) & ~Q(sent=MARK)) | (Q(result__isnull=False) & ~Q(returned=MARK)))


def _size() -> Any:
    notes = (Case(When(_is_long(name), _Bytes(name)), default=0, output_field=BigIntegerField()) for name in _NOTES)
    return sum(notes, _Bytes("arguments") + _Bytes("result") + _Bytes("context"))


def _is_long(note: str) -> GreaterThan:
    return GreaterThan(_Bytes(note), _SHORT_NOTE)


class _Bytes(Func):
    """A column's size. Unlike `Length`, it counts no characters, and PostgreSQL need not read the value."""

    template = "COALESCE(OCTET_LENGTH(%(expressions)s), 0)"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="COALESCE(LENGTH(CAST(%(expressions)s AS BLOB)), 0)", **extra)
