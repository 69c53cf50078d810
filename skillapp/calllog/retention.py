"""Old calls and rollups are deleted a few at a time, so that the log's writer never waits long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from skillapp.calllog.facets import SPANS, Facet
from skillapp.calllog.periods import DAY, HOUR, local_time
from skillapp.calllog.storage import take_turn
from skillapp.config.settings import read_settings
from skillapp.models.calls import Call, Feedback, ImportedLine, PayloadHour, Rollup

ROWS_PER_BATCH = 250


@dataclass(frozen=True)
class Retention:
    call_days: int
    rollup_days: int

    def calls_since(self, now: float) -> float:
        return max(now - self.call_days * DAY, 0)

    def rollups_since(self, now: float) -> int:
        """Returns the start of a UTC day, so that buckets of every length end together."""
        return max(int(now // DAY - self.rollup_days) * DAY, 0)


def retention() -> Retention:
    settings = read_settings()
    return Retention(settings.keep_calls_days, max(settings.keep_calls_days, settings.keep_rollups_days))


def delete_expired(*, now: float | None = None, seconds: float = 20) -> int:
    """Works for about `seconds`, and leaves the rest to the next run. Returns how many rows went."""
    deleted, deadline = 0, time.monotonic() + seconds
    for rows in _expired(timezone.now().timestamp() if now is None else now):
        while keys := list(rows.values_list("pk", flat=True)[:ROWS_PER_BATCH]):
            with short_turn():
                deleted += rows.model._default_manager.filter(pk__in=keys).delete()[0]
            if time.monotonic() >= deadline:
                return deleted
    return deleted


@contextmanager
def short_turn() -> Iterator[None]:
    """A transaction under the log's lock, and then a rest."""
    began = time.monotonic()
    with transaction.atomic():
        take_turn()
        yield
    # SQLite has no queue for its lock: a writer gets it only by finding it free.
    time.sleep(min(2 * (time.monotonic() - began), 0.2))


def _expired(now: float) -> list[QuerySet[Any]]:
    kept = retention()
    since = kept.rollups_since(now)
    return [
        Call.objects.filter(at__lt=local_time(kept.calls_since(now))).order_by("at"),
        PayloadHour.objects.filter(start__lte=kept.calls_since(now) - HOUR),
        Rollup.objects.filter(facet__in=list(Facet), span__in=SPANS, start__lt=since),
        Feedback.objects.filter(called_at__lt=local_time(since)),
        ImportedLine.objects.filter(at__lt=local_time(since)),
    ]
