"""Holds what a runtime's search has learned from marks and from the log. Timed work keeps it up to date."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillapp.catalog.snapshot import Snapshot
from skillapp.discovery.search.confirmed import Confirmed, boosts_from
from skillapp.discovery.search.learned_calls import LearnedCalls
from skillapp.errors import Unavailable

# These load numpy, which a server does without until it is searched or its log holds a request.
if TYPE_CHECKING:
    from skillapp.discovery.search.learned import Learned, LearnedRequests
    from skillapp.discovery.search.semantic import SemanticSearch

logger = logging.getLogger(__name__)

EMBEDDED_AT_ONCE = 256
"""A run that embedded the whole log would delay the next, which forgets what was deleted."""
_REST_SECONDS = 60

BySkill = Mapping[str, Sequence[str]]


class LiveLearning:
    def __init__(self, folder: Path) -> None:
        self.logged: LearnedRequests | None = None
        self._calls = LearnedCalls(folder)
        self._confirmed_requests: BySkill = {}
        self._rejected_requests: BySkill = {}
        self._confirmed: tuple[BySkill, Confirmed] = self._confirmed_requests, Confirmed({})
        self._rejected: tuple[BySkill, Confirmed] = self._rejected_requests, Confirmed({})
        self._resting_until = 0.0

    def use_marks(self, confirmed: BySkill, rejected: BySkill) -> None:
        if confirmed != self._confirmed_requests:
            self._confirmed_requests = dict(confirmed)
        if rejected != self._rejected_requests:
            self._rejected_requests = dict(rejected)

    def read_log(self, snapshot: Snapshot, semantic: "SemanticSearch | None") -> None:
        """Searches go on with what was learned before, until this has the whole of what replaces it."""
        requests = self._calls.refresh(snapshot)
        if not requests:
            self.logged = None
            return
        if self._rejected[0] is not (rejected := self._rejected_requests):
            self._rejected = rejected, Confirmed(rejected)
        if self.logged is None or requests != self.logged.requests:
            from skillapp.discovery.search.learned import LearnedRequests

            self.logged = LearnedRequests(requests, self.logged)
        if semantic and time.monotonic() >= self._resting_until and (texts := self.logged.without_vectors()):
            try:
                self.logged.add_vectors(semantic.vectors_of_requests(texts[:EMBEDDED_AT_ONCE]))
            except Unavailable as failure:
                logger.warning("New requests in the log count by their words alone. %s", failure)
                self._resting_until = time.monotonic() + _REST_SECONDS

    def for_request(self, query: str) -> tuple[dict[str, float], "Learned | None"]:
        """Returns the boosts from marks, and what the log adds where no mark on a like request says otherwise."""
        if self._confirmed[0] is not (requests := self._confirmed_requests):
            self._confirmed = requests, Confirmed(requests)
        confirmed = self._confirmed[1].likenesses(query)
        if (logged := self.logged) is None:
            return boosts_from(confirmed), None
        from skillapp.discovery.search.learned import Learned

        rejected = self._rejected[1].likenesses(query)
        # Squared, so that a mark on a request that shares a word or two overrules little.
        best = max(confirmed.values(), default=0) ** 2
        overruled = {
            name: max(best - confirmed.get(name, 0) ** 2, rejected.get(name, 0) ** 2)
            for name in {*confirmed, *rejected}
        }
        return boosts_from(confirmed), Learned(logged, overruled, best)
