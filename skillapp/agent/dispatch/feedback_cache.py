"""Brings feedback from the database into a runtime: for search to rank by, and for the dispatcher."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from django.db.models import F
from django.db.models.functions import Left

from skillapp.agent.dispatch.dispatcher import FeedbackCache
from skillapp.agent.dispatch.selection import normalized
from skillapp.discovery.queries import Discovery
from skillapp.models.agent import DispatchFeedback
from skillapp.models.calls import Feedback

NEWEST_MARKS = 2_000
_LONGEST_REQUEST = 500


class LiveFeedback:
    def __init__(self, discovery: Discovery) -> None:
        self.current = FeedbackCache()
        self._discovery, self._refreshing = discovery, threading.Lock()

    def refresh(self) -> None:
        with self._refreshing:
            marks = DispatchFeedback.objects.exclude(request="").order_by("-dispatched_at")
            examples = list(marks.filter(kept_as=DispatchFeedback.Use.EXAMPLE).values_list("right_skill", "request"))
            newest = marks.values_list("right_skill", Left("request", _LONGEST_REQUEST))[:NEWEST_MARKS]
            wrong = list(marks.exclude(chosen=F("right_skill")).values_list("chosen", "request")[:NEWEST_MARKS])
            confirmed, rejected = _from_calls()
            self._discovery.use_confirmed_requests(
                _by_skill(pair for pair in [*examples, *newest, *confirmed] if pair[0]),
                _by_skill((skill, text[:_LONGEST_REQUEST]) for skill, text in [*wrong, *rejected] if skill),
            )
            self.current = FeedbackCache(_by_skill(examples), frozenset(normalized(text) for _, text in wrong))


def _from_calls() -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Returns requests with the skill that was right for each, and requests with the skill that was wrong."""
    marks = Feedback.objects.exclude(query="").exclude(mark=Feedback.Mark.WRONG_RESULT).order_by("-called_at")
    rows = marks.values_list("mark", "skill", "right_skill", Left("query", _LONGEST_REQUEST))[:NEWEST_MARKS]
    confirmed = [(skill if mark == Feedback.Mark.RIGHT else right, query) for mark, skill, right, query in rows]
    return confirmed, [(skill, query) for mark, skill, _, query in rows if mark == Feedback.Mark.WRONG_SKILL]


def _by_skill(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    requests = defaultdict(list)
    for skill, request in pairs:
        requests[skill].append(request)
    return dict(requests)
