"""What a call adds to the rollups."""

import math
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from skillapp.calllog.record import CANCELLED, RAN, TRIAL_SOURCES, CallRecord, Outcome, Source

SPANS = (900, 3600, 6 * 3600, 24 * 3600)
"""The lengths of buckets in seconds. Each divides the next, and all are aligned to UTC."""

LIFETIME = 0
"""The span of the counts that never expire. Prometheus takes a counter that falls for one that was reset."""
LIFETIME_FACETS = frozenset({"outcome", "latency", "recovery"})

CALLER_LEFT = "caller_left"
UNCODED = "SKILL_ERROR"
BIN_RATIO = 1.05
"""Two latencies in one bin differ by less than this, which bounds the error of a percentile."""

_PER_BIN = 1 / math.log(BIN_RATIO)
_MOST_PARAMETERS = 20
_LIST_INDEX = re.compile(r"\[\d+\]|\.\d+(?=$|[.\[])")


class Facet(StrEnum):
    OUTCOME = "outcome"
    LATENCY = "latency"
    """The value is a bin."""
    CALLER = "caller"
    ERROR = "error"
    RECOVERY = "recovery"
    FLAG = "flag"
    """The value is a kind of flag, which counts once for a call."""
    DELIVERY = "delivery"
    STEP = "step"
    """A step is counted under its workflow. For these six facets, the detail is the outcome."""
    WRONG = "wrong"
    REPAIRED = "repaired"
    """For these two, the value is a parameter and the detail is the kind of problem or repair."""


class Recovery(StrEnum):
    RETRIED = "retried"
    FELL_BACK = "fell_back"
    STOOD_IN = "stood_in"


Trait = tuple[str, str, str]
"""Facet, value and detail."""


def error_code(record: CallRecord) -> str:
    if record.outcome == Outcome.OK:
        return ""
    return str((record.error or {}).get("code") or UNCODED)[:100]


def counted_latency(record: CallRecord) -> float | None:
    """A call that the console turned away takes no time, and would make a skill look fast."""
    return record.latency_ms if record.outcome in RAN or record.source == Source.IMPORT else None


def latency_bin(latency_ms: float) -> int:
    return math.floor(math.log(max(latency_ms, 1e-6)) * _PER_BIN)


def traits_of(record: CallRecord) -> list[Trait]:
    """Returns the facts that only some calls have, and that the log has no column for."""
    traits: list[Trait] = []
    if record.error and record.outcome == Outcome.INVALID:
        traits += _parameters(Facet.WRONG, record.error.get("fields") or ())
    if record.repairs:
        traits += _parameters(Facet.REPAIRED, record.repairs)
    if record.flags:
        traits += [(Facet.FLAG, kind, record.outcome) for kind in sorted({flag.kind for flag in record.flags})]
    if len(record.attempts) > 1:
        traits.append((Facet.RECOVERY, Recovery.RETRIED, record.outcome))
    if record.fallback_id:
        traits.append((Facet.RECOVERY, Recovery.FELL_BACK, record.outcome))
    if record.fallback_for:
        traits.append((Facet.RECOVERY, Recovery.STOOD_IN, record.outcome))
    if record.caller_left:
        traits.append((Facet.DELIVERY, CALLER_LEFT, record.outcome))
    return traits


def _parameters(facet: Facet, entries: Iterable[dict[str, Any]]) -> list[Trait]:
    # A caller chooses the names of unknown arguments, so one call must not be able to add rows without end.
    return sorted({(facet.value, *wrong_parameter(entry)) for entry in entries})[:_MOST_PARAMETERS]


def wrong_parameter(entry: dict[str, Any]) -> tuple[str, str]:
    """The name and the kind under which a wrong or repaired parameter is counted."""
    return _LIST_INDEX.sub("[]", str(entry.get("field", ""))[:100]), str(entry.get("kind", ""))[:40]


def trait_text(*parts: str) -> str:
    """Returns a trait, or the start of one, as `Call.traits` stores it."""
    return "\n" + "".join(f"{part}\t" for part in parts)


def caller_left(traits: str) -> bool:
    """Reads it from a logged call's `traits`."""
    return trait_text(Facet.DELIVERY, CALLER_LEFT) in traits


def counted_in(record: CallRecord, traits: list[Trait]) -> Iterator[tuple[str, str, str, str, str]]:
    """Gives the skill, version, facet, value and detail of each count that the call belongs to."""
    if record.source in TRIAL_SOURCES or (record.outcome == Outcome.REFUSED and error_code(record) == CANCELLED):
        return
    skill, version, outcome = record.skill, record.version, record.outcome
    yield skill, version, "outcome", outcome, ""
    yield skill, version, "caller", record.caller, outcome
    if (latency := counted_latency(record)) is not None:
        yield skill, version, "latency", str(latency_bin(latency)), ""
    if outcome != Outcome.OK:
        yield skill, version, "error", error_code(record), outcome
    for trait in traits:
        yield skill, version, *trait
    if record.workflow and not record.fallback_for:
        yield record.workflow, record.workflow_version, "step", record.step, outcome
