"""Importing a log of skills that run elsewhere. It streams: memory does not grow with the file."""

import hashlib
import io
import math
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.calllog.import_fields import REQUIRED, FieldMap, names_in
from skillapp.calllog.import_formats import HEAD_BYTES, Entry, LogFile, Readable
from skillapp.calllog.import_lines import BadLine, Line, digest_of, read_line
from skillapp.calllog.intake import ImportReport, Intake
from skillapp.calllog.record import CallRecord
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list

MOST_ERRORS = 1000
_PREVIEW_ROWS = 5
_PREVIEW_SAMPLE = 200


def import_log(
    file: Readable, *, actor: Actor, names: FieldMap | None = None, uploaded: bool = False, team: str = ""
) -> ImportReport:
    return deque(import_in_steps(file, actor=actor, names=names, uploaded=uploaded, team=team), maxlen=1)[0]


def import_in_steps(
    file: Readable, *, actor: Actor, names: FieldMap | None = None, uploaded: bool = False, team: str = ""
) -> Iterator[ImportReport]:
    """Yields the report after each committed batch and at the end. Importing again adds only what is missing.

    The limit on an upload's size also holds for what an `uploaded` file unpacks to. `team` is the one that new
    skills go to, where the actor has a choice.
    """
    intake, names, zone = Intake(actor, team=team), names or FieldMap(), timezone.get_default_timezone()
    log = LogFile(file, names, most_bytes=Limits.from_environment().archive_bytes if uploaded else math.inf)
    report, unused = intake.report, {name: source for name, source in names.sources.items() if source}
    first_failed: dict[str, Any] = {}
    with closing(_Repeats()) as repeats:
        for number, fields, size, written in log.entries():
            try:
                if isinstance(fields, BadLine):
                    raise fields
                if unused and fields:
                    unused = {name: source for name, source in unused.items() if names.value_of(name, fields) is None}
                if fields is None or (line := read_line(fields, zone, names, written)) is None:
                    report.skipped += 1
                    continue
                line.digest = line.digest if line.given_id else repeats.numbered(line.digest)
                if actor.subject:  # two users' lines are not repeats of each other
                    line.digest = digest_of([actor.id, line.digest.hex()])
                if intake.add(line, size):
                    report.bytes_read = log.bytes_read
                    yield report
            except BadLine as bad:
                report.failed += 1
                first_failed = first_failed or (fields if isinstance(fields, dict) else {})
                if len(report.errors) < MOST_ERRORS:
                    report.errors.append({"line": number, "message": bad.args[0]})
    intake.flush()
    report.bytes_read = log.bytes_read
    report.notes += [
        Message("No line has {source}, from which {name} was to be read.", source=source, name=name)
        for name, source in unused.items()
    ]
    if first_failed and not (report.imported or report.duplicates):
        report.notes += _advice(log.columns or names_in([first_failed]), names)
    yield report


def _advice(found: list[str], names: FieldMap) -> list[str]:
    if not (lacking := [name for name in REQUIRED if names.source_of(name) not in found]):
        return []
    guessed = names.guessed(found).sources
    return [
        Message(
            "The file's fields are {found}. Map yours to the console's, as in {example}.",
            found=comma_list(found[:30]),
            example=" ".join(f"--map {name}={guessed.get(name, 'YOURS')}" for name in lacking),
        )
    ]


@dataclass(frozen=True)
class Preview:
    found: list[str]
    """The file's own names for its fields."""
    names: FieldMap
    rows: list[tuple[int, CallRecord | None, str]]
    """Each line's number, and its call or why it has none."""


def preview_log(file: Readable, *, actor: Actor, names: FieldMap | None = None) -> Preview:
    """Shows how the first lines would be read, and stores nothing. Without `names`, it guesses them."""
    authorize(actor, Right.CALL, ANYWHERE)
    start = file.read(2 * HEAD_BYTES)

    def sample(names: FieldMap) -> tuple[list[str], list[Entry]]:
        log = LogFile(io.BytesIO(start), names, most_bytes=16 * HEAD_BYTES)
        entries = [entry for entry in islice(log.entries(), _PREVIEW_SAMPLE) if entry.fields is not None]
        return log.columns or names_in(entry.fields for entry in entries if isinstance(entry.fields, dict)), entries

    names = names or FieldMap().guessed(sample(FieldMap())[0])
    found, entries = sample(names)
    return Preview(found, names, [_previewed(entry, names) for entry in entries[:_PREVIEW_ROWS]])


def _previewed(entry: Entry, names: FieldMap) -> tuple[int, CallRecord | None, str]:
    line: Line | None = None
    try:
        if isinstance(entry.fields, BadLine):
            raise entry.fields
        line = read_line(entry.fields or {}, timezone.get_default_timezone(), names)
    except BadLine as bad:
        return entry.line, None, bad.args[0]
    return (entry.line, line.record, "") if line else (entry.line, None, Message("It is not a call, and is skipped."))


class _Repeats:
    """Identical lines are separate calls. They may be far apart, so they are counted in a temporary file."""

    def __init__(self) -> None:
        self._seen = sqlite3.connect("")
        self._seen.execute("PRAGMA journal_mode=OFF")
        self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def numbered(self, digest: bytes) -> bytes:
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", [digest]).rowcount:
            return digest
        self._seen.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", [digest])
        (times,) = self._seen.execute("SELECT times FROM seen WHERE digest = ?", [digest]).fetchone()
        return hashlib.blake2b(b"%b:%d" % (digest, times), digest_size=16).digest()

    def close(self) -> None:
        self._seen.close()
