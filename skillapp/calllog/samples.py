"""The recent results that a profile is learned from: in the log, or in memory for a skill that logs no payloads."""

import json
import time
from collections import deque
from typing import Any, NamedTuple

from django.db.models import Q, TextField
from django.db.models.functions import Cast
from pydantic_core import from_json

from skillapp.calllog.record import TRIAL_SOURCES, CallRecord, Outcome, Source
from skillapp.config.limits import MIB
from skillapp.models.calls import Call
from skillapp.results.flags import FlagKind
from skillapp.results.shortening import MARK, Shortened, is_whole, read_payload

MOST_SAMPLES = 300
ENOUGH_SAMPLES = 40
"""Large results end a sample early, but not before it has this many."""

_MOST_BYTES = 2 * MIB
_CALLS_SEARCHED = 10 * MOST_SAMPLES


class Sample(NamedTuple):
    position: int
    """It is greater for a later result."""
    arguments: Any
    result: Any
    unusual: bool | None = None
    """For a result of which the log has only the start: whether the whole one was flagged as unusual."""


class LoggedSamples:
    def __init__(self, skill: str, version: str) -> None:
        """With no `version`, every version's results are taken."""
        latest = Call.objects.filter(skill=skill).order_by("-at", "-seq").values("seq")[:_CALLS_SEARCHED]
        # A null is the result only where payloads were logged, and an import may just have left it out.
        has_result = Q(result__isnull=False) | (Q(arguments__isnull=False) & ~Q(source=Source.IMPORT))
        calls = Call.objects.filter(has_result, seq__in=latest, outcome=Outcome.OK).exclude(source__in=TRIAL_SOURCES)
        calls = calls.alias(text=Cast("result", TextField())).filter(Q(result__isnull=True) | ~Q(text=MARK))
        self._calls = (calls.filter(version=version) if version else calls).order_by("-seq")

    def count_after(self, position: int) -> int:
        """It stops at twice a sample, beyond which the count decides nothing."""
        return self._calls.filter(seq__gt=position)[: 2 * MOST_SAMPLES].count()

    def newest_first(self) -> list[Sample]:
        rows = self._calls.values_list("seq", "flags", Cast("arguments", TextField()), Cast("result", TextField()))
        samples: list[Sample] = []
        size = 0
        for position, flags, *texts in rows[:MOST_SAMPLES].iterator(chunk_size=10):
            arguments, result = map(read_payload, texts)
            unusual = None
            if isinstance(result, Shortened):
                result, unusual = _leading_part(result.start), any(flag["kind"] == FlagKind.UNUSUAL for flag in flags)
            samples.append(Sample(position, arguments if is_whole(arguments) else None, result, unusual))
            size += sum(len(text or "") for text in texts)
            if size > _MOST_BYTES and len(samples) >= ENOUGH_SAMPLES:
                break
        return samples


def _leading_part(start: str) -> Any:
    """What a shortened result holds before its cut, so that a skill whose results are all large gets a profile too."""
    try:
        return _before_cut(from_json(start, allow_partial=True))
    except ValueError:
        return None


def _before_cut(value: Any) -> Any:
    """Drops the last item or field, which may be cut short, unless it holds items or fields that came before."""
    if isinstance(value, list) and len(value) > 1:
        return value[:-1]
    if isinstance(value, list) and value:
        return [inner] if (inner := _before_cut(value[0])) else None
    if isinstance(value, dict) and value:
        name, last = value.popitem()
        return value | {name: inner} if (inner := _before_cut(last)) else value
    return None


class UnloggedSamples:
    """One thread may add while another reads."""

    def __init__(self, version: str) -> None:
        self.version = version
        self._texts: deque[tuple[int, str]] = deque()
        self._size = 0

    def add(self, record: CallRecord) -> None:
        text = json.dumps([record.arguments, record.result], default=str)
        self._texts.appendleft((time.time_ns(), text))
        self._size += len(text)
        while len(self._texts) > (ENOUGH_SAMPLES if self._size > _MOST_BYTES else MOST_SAMPLES):
            self._size -= len(self._texts.pop()[1])

    def count_after(self, position: int) -> int:
        return sum(at > position for at, _ in self._texts.copy())

    def newest_first(self) -> list[Sample]:
        return [Sample(at, *json.loads(text)) for at, text in self._texts.copy()]
