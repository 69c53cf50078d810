"""Records as table rows. Nothing that a caller or a skill puts in a record may make a row unwritable."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from django.db import IntegrityError, connection, transaction

from skillapp.calllog.facets import (
    LIFETIME,
    LIFETIME_FACETS,
    SPANS,
    Trait,
    counted_in,
    counted_latency,
    error_code,
    trait_text,
    traits_of,
)
from skillapp.calllog.masking import mask_links
from skillapp.calllog.record import CallRecord, new_call_id
from skillapp.config.message import dump_text
from skillapp.config.settings import read_settings
from skillapp.execution.attempt import Encoded
from skillapp.execution.worker.compact_json import compact_encoder
from skillapp.models.calls import Call, ImportedLine, Rollup
from skillapp.models.fields import storable
from skillapp.results.shortening import Shortened, cap_payload

CallRow = tuple[Any, ...]
_Amounts = tuple[int, int, float, float, float]
_Buckets = dict[int, _Amounts]
"""A rollup's amounts, by the start of their bucket."""

LONGEST_NAME = 255
LONGEST_QUERY = 10_000
LONGEST_LATENCY_MS = 1e12

CALL_COLUMNS = (
    *("id", "skill", "source", "outcome", "version", "version_reason", "routing_key", "caller", "user_id"),
    *("session_id", "request_id", "parent_id", "step", "workflow", "workflow_version", "fallback_for", "fallback_id"),
    *("traceparent", "error_code", "at", "rollout_id", "rollout_percent", "turn", "latency_ms", "masked", "traits"),
    *("query", "error", "flags", "repairs", "context", "attempts", "arguments", "result", "trace_id", "approval"),
)
ROLLUP_KEY = ("skill", "version", "facet", "value", "detail", "span", "start")
ROLLUP_COLUMNS = (*ROLLUP_KEY, "calls", "timed", "total_ms", "first_at", "last_at")

_start_of = itemgetter(ROLLUP_COLUMNS.index("start"))
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - both databases are given UTC as text with no zone
_encode = compact_encoder(default=str, skipkeys=True)


@dataclass(frozen=True)
class Batch:
    calls: list[CallRow]
    rollups: list[CallRow]


def fitted(name: str) -> str:
    """Returns a name or id as it is stored, and so as it must be looked up. Different ones stay different."""
    if len(name) <= LONGEST_NAME and name.isprintable():
        return name
    text = storable(name)
    if text == name and len(name) <= LONGEST_NAME:
        return name
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).hexdigest()
    return f"{text[: LONGEST_NAME - 17]}~{digest}"


def batch_of(records: Iterable[CallRecord]) -> Batch:
    calls, cap = [], read_settings().max_logged_bytes
    counts: defaultdict[CallRow, _Buckets] = defaultdict(dict)
    for record in records:
        if record.latency_ms is not None and not 0 <= record.latency_ms <= LONGEST_LATENCY_MS:
            record = replace(record, latency_ms=None)
        traits = traits_of(record)
        calls.append(_call_row(record, traits, cap))
        at, latency = record.at, counted_latency(record)
        amounts = (1, 0, 0.0, at, at) if latency is None else (1, 1, latency, at, at)
        start = int(at // SPANS[0]) * SPANS[0]
        for key in counted_in(record, traits):
            buckets = counts[key]
            buckets[start] = _sum(buckets[start], amounts) if start in buckets else amounts
    return Batch(calls, _rollup_rows(counts))


def _sum(one: _Amounts, other: _Amounts) -> _Amounts:
    calls, timed, total_ms, first_at, last_at = one
    more, more_timed, more_ms, first, last = other
    return (
        calls + more,
        timed + more_timed,
        total_ms + more_ms,
        first if first < first_at else first_at,
        last if last > last_at else last_at,
    )


def _rollup_rows(finest: dict[CallRow, _Buckets]) -> list[CallRow]:
    """The rows come in the order of the table's index, in which SQLite writes them more than twice as fast."""
    runs: defaultdict[CallRow, list[CallRow]] = defaultdict(list)
    for key, buckets in finest.items():
        names = _names(key)
        for span in (*SPANS, LIFETIME) if names[2] in LIFETIME_FACETS else SPANS:
            buckets = buckets if span == SPANS[0] else _coarser(buckets, span)
            run = runs[names[0], names[2], span]
            for start, amounts in buckets.items():
                run.append((*names, span, start, *amounts))
    return [row for run in sorted(runs) for row in sorted(runs[run], key=_start_of)]


def _coarser(buckets: _Buckets, span: int) -> _Buckets:
    merged: _Buckets = {}
    for start, amounts in buckets.items():
        start = start - start % span if span else 0
        merged[start] = _sum(merged[start], amounts) if start in merged else amounts
    return merged


def _names(names: Iterable[str]) -> list[str]:
    # str() also turns an enum into plain text, which sqlite3 binds without looking for an adapter.
    texts = list(map(str, names))
    whole = "".join(texts)
    return texts if len(whole) <= LONGEST_NAME and whole.isprintable() else list(map(fitted, texts))


def _call_row(record: CallRecord, traits: list[Trait], cap: int) -> CallRow:
    names = (
        *(record.id, record.skill, record.source, record.outcome, record.version, record.version_reason),
        *(record.routing_key, record.caller, record.user_id, record.session_id, record.request_id, record.parent_id),
        *(record.step, record.workflow, record.workflow_version, record.fallback_for, record.fallback_id),
        *(record.traceparent, error_code(record)),
    )
    return (
        *_names(names),
        str(_EPOCH + timedelta(seconds=record.at)),
        record.rollout_id,
        record.rollout_percent,
        record.turn if record.turn is None or abs(record.turn) < 2**63 else None,
        record.latency_ms,
        bool(record.masked),
        "".join(trait_text(*_names(trait)) for trait in traits) if traits else "",
        record.query and storable(record.query[:LONGEST_QUERY]),
        _json(record.error),
        _json([flag._asdict() | {"message": dump_text(flag.message)} for flag in record.flags])
        if record.flags
        else "[]",
        _json(record.repairs) if record.repairs else "[]",
        _payload(record.context, cap) if record.context else "{}",
        _json(record.attempts) if record.attempts else "[]",
        _payload(record.arguments, cap),
        _payload(record.result, cap),
        fitted(record.trace_id) if record.trace_id else None,
        record.approval and _json(record.approval),
    )


def _payload(value: Any, cap: int) -> str | None:
    if isinstance(value, Shortened):
        return value.stored
    if type(value) is Encoded:  # it is masked and capped already
        return value.text.decode()
    return (text := _json(value)) and cap_payload(text, cap)


def _json(value: Any) -> str | None:
    if value is None:
        return None
    try:
        return mask_links(_encode(value))
    except (ValueError, RecursionError) as error:
        return _encode(f"(not logged: {error})")


RECORDS_PER_TRANSACTION = 500

# Each number of rows is a statement of its own, and sqlite3 keeps 128 of them prepared.
_CALLS_PER_STATEMENT = 32
_ROLLUPS_PER_STATEMENT = 80
_RECEIPTS_PER_STATEMENT = 125
_KEYS_PER_QUERY = 250
_LOG_LOCK = 0x736B_6C6F_67


def write_records(records: Iterable[CallRecord]) -> None:
    """Blocks until the records are committed. A record that is already in the log is not counted again."""
    remaining = iter(records)
    while chunk := list(islice(remaining, RECORDS_PER_TRANSACTION)):
        try:
            write_batch(batch_of(chunk))
        except IntegrityError:
            write_batch(batch_of(_not_yet_logged(chunk)))


def write_batch(batch: Batch) -> None:
    with transaction.atomic():
        take_turn()
        insert_rows(Call._meta.db_table, CALL_COLUMNS, batch.calls, _CALLS_PER_STATEMENT)
        insert_rows(Rollup._meta.db_table, ROLLUP_COLUMNS, batch.rollups, _ROLLUPS_PER_STATEMENT, _adding())


def write_receipts(receipts: list[tuple[str, str, str]]) -> None:
    """Each is an imported call's digest, skill and time, as its row has it."""
    insert_rows(ImportedLine._meta.db_table, ("digest", "skill", "at"), sorted(receipts), _RECEIPTS_PER_STATEMENT)


def select_in(query: str, keys: list[str]) -> list[Any]:
    """The rows of a query that ends with a column, where that is one of the keys. The ORM is slow at long lists."""
    rows = []
    with connection.cursor() as cursor:
        for first in range(0, len(keys), _KEYS_PER_QUERY):
            chunk = keys[first : first + _KEYS_PER_QUERY]
            cursor.execute(f"{query} IN ({','.join(['%s'] * len(chunk))})", chunk)
            rows += cursor.fetchall()
    return rows


def take_turn() -> None:
    """PostgreSQL's writers take turns as SQLite's do, so upserts cannot deadlock and `seq` rises in commit order."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOG_LOCK])


def _not_yet_logged(records: list[CallRecord]) -> list[CallRecord]:
    """A commit whose answer was lost is tried again. Another call under a used id is kept, under a new one."""
    logged = Call.objects.filter(id__in=[fitted(record.id) for record in records])
    times = {call_id: at.timestamp() for call_id, at in logged.values_list("id", "at")}
    fresh = []
    for record in records:
        if (call_id := fitted(record.id)) not in times:
            times[call_id] = record.at
            fresh.append(record)
        elif abs(times[call_id] - record.at) > 1e-5:
            fresh.append(replace(record, id=new_call_id(record.at)))
    return fresh


def insert_rows(table: str, columns: Sequence[str], rows: list[CallRow], per_statement: int, ending: str = "") -> None:
    # One statement with many rows, on the driver's own connection: `executemany` gives up the GIL for each row.
    with connection.wrap_database_errors:
        driver, mark = (connection.connection, "?") if connection.vendor == "sqlite" else (_raw_cursor(), "${}")
        for first in range(0, len(rows), per_statement):
            chunk = rows[first : first + per_statement]
            driver.execute(_statement(table, columns, len(chunk), mark, ending), list(chain.from_iterable(chunk)))


def _raw_cursor() -> Any:
    """Django's cursor would parse each long statement in Python, while every other server waits for its turn."""
    from psycopg import RawCursor

    return RawCursor(connection.connection)


@cache
def _statement(table: str, columns: Sequence[str], rows: int, mark: str, ending: str) -> str:
    names = ",".join(f'"{column}"' for column in columns)
    row = f"({','.join([mark] * len(columns))})"
    values = ",".join([row] * rows).format(*range(1, rows * len(columns) + 1))
    return f"INSERT INTO {table} ({names}) VALUES {values} {ending}"


@cache
def _adding() -> str:
    table = Rollup._meta.db_table
    sums = (f"{column} = {table}.{column} + excluded.{column}" for column in ("calls", "timed", "total_ms"))
    ends = (
        f"{column} = CASE WHEN excluded.{column} {beyond} {table}.{column} THEN excluded.{column} "
        f"ELSE {table}.{column} END"
        for column, beyond in (("first_at", "<"), ("last_at", ">"))
    )
    return f"ON CONFLICT ({','.join(ROLLUP_KEY)}) DO UPDATE SET {', '.join([*sums, *ends])}"
