"""Chooses the logged calls whose requests search learns from."""

import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from django.db.models import Q
from django.db.models.functions import Left

from skillapp.calllog.facets import Facet, trait_text
from skillapp.calllog.record import Outcome, Source
from skillapp.calllog.storage import select_in
from skillapp.catalog.snapshot import Snapshot
from skillapp.discovery.pacing import paced
from skillapp.models.calls import Call, Feedback
from skillapp.results.flags import FlagKind

logger = logging.getLogger(__name__)

PER_USER, PER_KEY, PER_SKILL, IN_ALL = 5, 25, 50, 10_000
"""The most requests that count. The first three are for one skill."""
LONGEST_REQUEST = 500
READ_BACK = 100_000
"""How many of the newest calls a process reads when it starts, or when it has fallen behind."""
_AT_ONCE = 10_000
_IDS_AT_ONCE = 500
_MARKS = (
    f"SELECT logged.id, mark, right_skill FROM {Call._meta.db_table} logged "
    f"LEFT JOIN {Feedback._meta.db_table} ON call_id = logged.id WHERE logged.query != '' AND logged.id"
)


class LoggedRequest(NamedTuple):
    call_id: str
    seq: int
    day: int
    skill: str
    key: str
    user: str
    text: str


class LearnedCalls:
    """Follows the log, and holds a bounded choice of its calls.

    A file keeps their ids, and no words, so that a restart does not forget the skills that are seldom called.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "learned_calls.json"
        self._kept: list[LoggedRequest] = []
        self._read_up_to: int | None = None
        self._basis: object = None
        self._requests: list[tuple[str, str]] = []

    def refresh(self, snapshot: Snapshot) -> list[tuple[str, str]]:
        """Returns (skill, request) pairs, with each skill's first before any skill's second."""
        before = self._kept
        self._read_new_calls(snapshot)
        marks = {row[0]: row[1:] for row in paced(select_in(_MARKS, [each.call_id for each in self._kept]))}
        self._kept = [each for each in self._kept if each.call_id in marks]
        if self._kept != before:
            self._remember()
        if (basis := (snapshot.revision, marks)) != self._basis:
            self._basis, self._requests = basis, self._as_marked(snapshot, marks)
        return self._requests

    def _read_new_calls(self, snapshot: Snapshot) -> None:
        newest = Call.objects.order_by("-seq").values_list("seq", flat=True).first() or 0
        if self._read_up_to is None:
            self._kept = within_bounds(self._remembered(), snapshot.skills)
        for start in range(max(self._read_up_to or 0, newest - READ_BACK), newest, _AT_ONCE):
            if new := _successful(Q(seq__gt=start, seq__lte=min(start + _AT_ONCE, newest))):
                self._kept = within_bounds([*self._kept, *new], snapshot.skills)
        self._read_up_to = newest

    def _as_marked(self, snapshot: Snapshot, marks: dict[str, tuple[str | None, str | None]]) -> list[tuple[str, str]]:
        """A call that is marked wrong counts for the skill that the mark names, or for none."""

        def teaches(name: str) -> bool:
            return name in snapshot.skills and snapshot.skills[name].log_payloads

        counted = []
        for each in paced(self._kept):
            mark, right_skill = marks[each.call_id]
            skill = each.skill if mark in (None, Feedback.Mark.RIGHT) else right_skill or ""
            # The catch-all serves whatever fits no skill, and would come to attract everything.
            if teaches(each.skill) and teaches(skill) and skill != snapshot.policy.catch_all:
                counted.append(each if skill == each.skill else each._replace(skill=skill))
        return [(each.skill, each.text) for each in within_bounds(counted, snapshot.skills)]

    def _remembered(self) -> list[LoggedRequest]:
        try:
            ids = [str(each) for each in json.loads(self._path.read_bytes())[:IN_ALL]]
        except (OSError, ValueError, TypeError, KeyError):
            return []
        chunks = (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
        return [each for chunk in chunks for each in _successful(Q(id__in=chunk))]

    def _remember(self) -> None:
        written = self._path.with_suffix(f".{os.getpid()}")
        try:
            written.parent.mkdir(parents=True, exist_ok=True)
            written.write_text(json.dumps([each.call_id for each in self._kept]))
            written.replace(self._path)
        except OSError as error:
            logger.warning("After a restart, search will learn from the newest calls alone: %s", error)


def _successful(among: Q) -> list[LoggedRequest]:
    """Reads the calls that an agent chose and that answered. Tests, steps and fallbacks are no such choice."""
    columns = ("id", "seq", "at", "skill", "caller", "user_id", "session_id", Left("query", LONGEST_REQUEST))
    # Not `outcome=OK`, for which SQLite would walk that index through the whole log.
    calls = (
        Call.objects.filter(among, source__in=[Source.API, Source.MCP, Source.IMPORT], fallback_for="")
        .exclude(outcome__in=[outcome for outcome in Outcome if outcome is not Outcome.OK])
        .exclude(query="")
        .exclude(traits__contains=trait_text(Facet.FLAG, FlagKind.ERROR_LIKE))
    )
    return [
        LoggedRequest(call_id, seq, at.toordinal(), skill, key, user or session, text.strip())
        for call_id, seq, at, skill, key, user, session, text in paced(calls.values_list(*columns).iterator(200))
        if text.strip()
    ]


def within_bounds(requests: Iterable[LoggedRequest], published: Container[str]) -> list[LoggedRequest]:
    """Users, keys and skills take turns, so that a flood from one pushes out no other.

    Later days come first. Within a day the earliest calls do, so that steady traffic changes the choice once a day.
    """
    chosen = sorted(requests, key=lambda each: (-each.day, each.seq))
    chosen = _in_turns(chosen, lambda each: (each.skill, each.text.casefold()), 1)
    chosen = _in_turns(chosen, lambda each: (each.skill, each.user or each.seq), PER_USER)
    chosen = _in_turns(chosen, lambda each: (each.skill, each.key), PER_KEY)
    chosen = _in_turns(chosen, lambda each: each.skill, PER_SKILL)
    # A log is often imported before its skills are published.
    return sorted(chosen, key=lambda each: each.skill not in published)[:IN_ALL]


def _in_turns(
    requests: list[LoggedRequest], group_of: Callable[[LoggedRequest], Hashable], most: int
) -> list[LoggedRequest]:
    """Returns each group's first request, then each one's second, and so on up to `most`."""
    turns: list[list[LoggedRequest]] = [[] for _ in range(most)]
    taken = Counter[Hashable]()
    for each in paced(requests):
        if (turn := taken[group := group_of(each)]) < most:
            turns[turn].append(each)
            taken[group] = turn + 1
    return [each for turn in turns for each in turn]
