"""Admits calls that ran elsewhere, and stores each of them once. Log files and spans both come in here."""

import copy
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, OperationalError, transaction

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.calllog.import_lines import Line
from skillapp.calllog.import_rules import ImportRules
from skillapp.calllog.import_teams import SenderTeam
from skillapp.calllog.name_caps import OTHER, NameCaps
from skillapp.calllog.pacing import SHORTEST_BATCH, Pace
from skillapp.calllog.record import CallRecord
from skillapp.calllog.storage import CALL_COLUMNS, batch_of, fitted, select_in, take_turn, write_batch, write_receipts
from skillapp.config.limits import MIB
from skillapp.config.message import Message, joined
from skillapp.errors import Unavailable
from skillapp.models.calls import Call, ImportedLine

_BYTES_PER_BATCH = 2 * MIB
_AT = CALL_COLUMNS.index("at")


@dataclass
class ImportReport:
    imported: int = 0
    duplicates: int = 0
    skipped: int = 0
    """Lines that are not calls."""
    failed: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)
    """The first failed lines, each as `{line, message}`."""
    skills: list[str] = field(default_factory=list)
    """The first of the skills that got calls."""
    first_at: float | None = None
    last_at: float | None = None
    bytes_read: int = 0
    capped: Counter[str] = field(default_factory=Counter)
    """How many calls were stored with a name that was past its cap, by the sentence that says so."""
    notes: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        counted = (
            joined(
                sentence,
                Message(
                    "{count:,} call is counted under {other}.",
                    "{count:,} calls are counted under {other}.",
                    count=count,
                    other=OTHER,
                ),
            )
            for sentence, count in self.capped.most_common(20)
        )
        advice = Message("Check that such names hold no ids, or raise SKILL_CONSOLE_MAX_IMPORTED_NAMES.")
        return [*self.notes, *counted, *([advice] if self.capped else [])]

    def summary(self) -> dict[str, Any]:
        names = ("imported", "duplicates", "skipped", "failed", "errors", "warnings")
        return {name: getattr(self, name) for name in names}


class Intake:
    """One file or one request: `add` each call, and then `flush`. Either raises `Unavailable` if the log is down.

    Intakes take turns. With `patience`, one that has waited so many seconds for its turn raises `Unavailable` too.
    `team` is the one that new skills go to, where the actor has a choice.
    """

    def __init__(self, actor: Actor, *, team: str = "", patience: float | None = None) -> None:
        authorize(actor, Right.CALL, ANYWHERE)
        self.report, self.team = ImportReport(), SenderTeam(actor, team)
        self._rules, self._caps, self._pace = ImportRules(actor, self.team), NameCaps(), Pace(patience)
        self._batch: list[Line] = []
        self._bytes = 0
        self._results: Counter[str] = Counter()

    def admit(self, record: CallRecord) -> None:
        """Masks and flags the call, or raises `BadLine` if it may not enter."""
        self._rules.admit(record)
        self._caps.admit_skill(record)

    def claim(self, record: CallRecord) -> None:
        """Gives the call's skill to the sender's team if it is new, or raises `BadLine`. `add` does so by itself."""
        self.admit(copy.deepcopy(record))
        self.team.claim(record.skill)

    def cap_names(self, record: CallRecord) -> None:
        """For a call that takes the place of a logged one, and so does not go through `add`."""
        self.report.capped.update(self._caps.fold(record))

    def rest(self) -> None:
        """For work that had no call to store: it yields to live calls as a stored batch does."""
        with self._pace.turn():
            pass

    def add(self, line: Line, size: int = 0) -> bool:
        """Raises `BadLine` for a call that may not enter. Returns whether it filled a batch, which is then stored.

        `size` is about how many bytes the call takes, so that large ones make short batches.
        """
        self.admit(record := line.record)
        self.team.claim(record.skill)
        self._batch.append(line)
        self._bytes += size
        full = len(self._batch) >= self._pace.batch_size or self._bytes > _BYTES_PER_BATCH
        if record.result is not None:
            # A skill's first results are stored early, so that those after them are judged by what they teach.
            self._results[record.skill] += 1
            full = full or self._results[record.skill] == SHORTEST_BATCH
        if full:
            self.flush()
        return full

    def flush(self) -> None:
        batch, self._batch, self._bytes = self._batch, [], 0
        try:
            while batch:
                with self._pace.turn() as most:
                    self._store(batch[:most])
                    del batch[:most]
                    if not batch:
                        self._rules.learn()
        except OperationalError as error:
            raise Unavailable(
                Message(
                    "The log could not be written after {imported:,} calls: {error}.",
                    imported=self.report.imported,
                    error=error,
                ),
                hint=Message("Import the file again. What is already in is not counted twice."),
            ) from error

    def _store(self, batch: list[Line]) -> None:
        report, fresh = self.report, _unseen(batch)
        capped = {digest: kinds for digest, line in fresh.items() if (kinds := self._caps.fold(line.record))}
        try:
            _write(fresh)
        except IntegrityError:  # another process imported some of the same lines in between
            with transaction.atomic():
                take_turn()
                _write(fresh := _unseen(list(fresh.values())))
        report.imported += len(fresh)
        report.duplicates += len(batch) - len(fresh)
        report.capped.update(sentence for digest, kinds in capped.items() if digest in fresh for sentence in kinds)
        if times := [line.record.at for line in fresh.values()]:
            report.first_at = min(*times, report.first_at or times[0])
            report.last_at = max(*times, report.last_at or times[0])
            report.skills = list(dict.fromkeys([*report.skills, *(line.record.skill for line in fresh.values())]))[:20]


def _unseen(batch: list[Line]) -> dict[str, Line]:
    lines: dict[str, Line] = {}
    for line in batch:
        lines.setdefault(line.digest.hex(), line)
    for (digest,) in select_in(f"SELECT digest FROM {ImportedLine._meta.db_table} WHERE digest", sorted(lines)):
        del lines[digest]
    # An export of this very console names calls that are in its log.
    given = [fitted(line.given_id) for line in lines.values() if line.given_id]
    if logged := set(select_in(f"SELECT id, skill FROM {Call._meta.db_table} WHERE id", given)):
        return {digest: line for digest, line in lines.items() if (line.given_id, line.record.skill) not in logged}
    return lines


def _write(fresh: dict[str, Line]) -> None:
    if not fresh:
        return
    for digest, line in fresh.items():
        line.record.id = f"{int(line.record.at * 1000):012x}{digest[:20]}"
    rows = batch_of(line.record for line in fresh.values())
    receipts = [
        (digest, line.record.skill, row[_AT]) for (digest, line), row in zip(fresh.items(), rows.calls, strict=True)
    ]
    with transaction.atomic():
        write_batch(rows)
        write_receipts(receipts)
