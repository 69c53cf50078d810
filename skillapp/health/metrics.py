"""Prometheus metrics. They are read from the database, so every process and node gives the same totals."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.facets import BIN_RATIO, LIFETIME, Facet
from skillapp.calllog.record import Outcome
from skillapp.models.calls import Rollup
from skillapp.models.catalog import Skill, Version
from skillapp.models.releases import Rollout

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
MOST_IMPORTED_VERSIONS = 2000
_VERSION = ("skill", "version")


def metrics_text(*, actor: Actor) -> bytes:
    authorize(actor, Right.MONITOR)
    return generate_latest(_Console())


class _Console(Collector):
    def collect(self) -> Iterator[Metric]:
        outcomes = _lifetime(Facet.OUTCOME, "value", "calls", "last_at")
        unlisted = _unlisted(outcomes)
        yield _calls([row for row in outcomes if row[:2] not in unlisted])
        yield from (_recoveries(), _durations(unlisted), _enabled(), _rollouts())
        about = "Versions known only from logs that are left out, because others were called more recently."
        yield GaugeMetricFamily("skill_console_unlisted_versions", about, value=len(unlisted))


def _unlisted(outcomes: list[Any]) -> set[tuple[str, str]]:
    """Counts never expire, so without this every deployment that a team ever made would be listed for good."""
    newest_first = list(dict.fromkeys(row[:2] for row in sorted(outcomes, key=lambda row: (-row[-1], row))))
    if len(newest_first) <= MOST_IMPORTED_VERSIONS:
        return set()
    published = set(Version.objects.values_list("skill__name", "number"))
    return set([labels for labels in newest_first if labels not in published][MOST_IMPORTED_VERSIONS:])


def _lifetime(facet: Facet, *columns: str) -> list[Any]:
    return list(Rollup.objects.filter(facet=facet, span=LIFETIME).values_list(*_VERSION, *columns))


def _calls(outcomes: list[Any]) -> Metric:
    family = CounterMetricFamily("skill_console_calls", "Calls, by outcome.", labels=[*_VERSION, "outcome"])
    counts = {tuple(labels): calls for *labels, calls, _ in outcomes}
    # A series that first appears at 1 shows no increase, so every outcome is there from the start.
    for version in sorted({labels[:2] for labels in counts}):
        for outcome in Outcome:
            family.add_metric([*version, outcome], counts.get((*version, outcome), 0))
    return family


def _recoveries() -> Metric:
    about = "Calls that were retried, fell back, or stood in for another skill."
    family = CounterMetricFamily("skill_console_recoveries", about, labels=[*_VERSION, "kind", "outcome"])
    for *labels, calls in sorted(_lifetime(Facet.RECOVERY, "value", "detail", "calls")):
        family.add_metric(labels, calls)
    return family


def _durations(unlisted: set[tuple[str, str]]) -> Metric:
    family = HistogramMetricFamily("skill_console_call_duration_seconds", "Calls that ran.", labels=_VERSION)
    bins = defaultdict(list)
    for skill, version, number, calls, total_ms in _lifetime(Facet.LATENCY, "value", "calls", "total_ms"):
        if (skill, version) not in unlisted:
            bins[skill, version].append((BIN_RATIO ** (int(number) + 0.5) / 1000, calls, total_ms))
    for labels, counts in sorted(bins.items()):
        under = [(str(bound), sum(calls for middle, calls, _ in counts if middle <= bound)) for bound in BOUNDS]
        under.append(("+Inf", sum(calls for _, calls, _ in counts)))
        family.add_metric(labels, under, sum(total_ms for *_, total_ms in counts) / 1000)
    return family


def _enabled() -> Metric:
    family = GaugeMetricFamily("skill_console_skill_enabled", "1 when the skill is switched on.", labels=["skill"])
    for name, enabled in Skill.objects.filter(retired=False).order_by("name").values_list("name", "enabled"):
        family.add_metric([name], enabled)
    return family


def _rollouts() -> Metric:
    about = "The share of calls that a gray release sends to its canary."
    family = GaugeMetricFamily("skill_console_canary_ratio", about, labels=[*_VERSION, "verdict"])
    running = Rollout.objects.filter(state=Rollout.State.RUNNING)
    for skill, version, verdict, percent in running.values_list("skill__name", "canary__number", "verdict", "percent"):
        family.add_metric([skill, version, verdict], percent / 100)
    return family
