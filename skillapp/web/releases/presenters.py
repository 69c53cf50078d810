"""A release's report, arranged for its pages."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from skillapp.calllog.judged import LIVE_SOURCES, judged_calls
from skillapp.calllog.record import EVENT_OF_OUTCOME, JudgedEvent
from skillapp.calllog.retention import retention
from skillapp.health.diagnosis import what_went_wrong
from skillapp.models.calls import Call
from skillapp.models.releases import Rollout, RolloutEvent
from skillapp.releases.evidence import WORSE_AT
from skillapp.releases.marks import wrong_results
from skillapp.releases.queries import plan_of
from skillapp.releases.report import rate_of, report
from skillapp.releases.report_schema import Rate, RolloutReport, ShadowReport
from skillapp.releases.shadow import shadow_report
from skillapp.releases.verdict import Status
from skillapp.results.flags import FlagKind

_EVENT_LABELS = {
    JudgedEvent.FAULT: gettext_lazy("Faults and timeouts"),
    JudgedEvent.REJECTION: gettext_lazy("Declined or invalid"),
    JudgedEvent.SLOW: gettext_lazy("Slow calls"),
}
_FLAG_LABELS = {
    FlagKind.EMPTY: gettext_lazy("Empty results"),
    FlagKind.ERROR_LIKE: gettext_lazy("Results like an error"),
    FlagKind.UNUSUAL: gettext_lazy("Unusual results"),
    FlagKind.UNEXPECTED: gettext_lazy("Results that break a rule"),
}
_TIMELINE_TONES = {
    "started": "accent",
    "percent": "accent",
    "paused": "warn",
    "worse": "bad",
    "aborted": "bad",
    "promoted": "good",
}
_SCALES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_RECENT_CALLS = 50_000
_MARKED_WRONG = {"judged": "all", "mark": "wrong_result"}


@dataclass(frozen=True)
class Headline:
    tone: str
    icon: str
    text: str


@dataclass(frozen=True)
class Interval:
    version: str
    tone: str
    rate: Rate
    calls: int
    query: str
    """This query finds its calls on the calls page."""
    scale: float

    @property
    def marks(self) -> dict[str, str]:
        """The interval's positions along the row's axis, in percent."""
        low, high, at = self.rate.low, self.rate.high, self.rate.rate or 0
        return {name: f"{100 * x / self.scale:.2f}" for name, x in (("low", low), ("width", high - low), ("at", at))}


@dataclass(frozen=True)
class Comparison:
    label: str
    sides: list[Interval]
    scale: float
    against: float | None
    """How far the evidence has come towards `worse`, from 0 to 1."""
    event: str = ""

    @property
    def percent_against(self) -> int:
        return math.floor(100 * (self.against or 0))


@dataclass(frozen=True)
class Requirement:
    label: str
    text: str
    progress: float
    met: bool


class Release:
    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        self.report: RolloutReport = report(rollout)

    @property
    def headline(self) -> Headline:
        shown = self.report
        if shown.state == "promoted":
            return Headline("good", "circle-check", _("Promoted"))
        if shown.state == "aborted":
            return Headline("bad" if shown.verdict.status is Status.WORSE else "neutral", "undo-2", _("Aborted"))
        if shown.verdict.status is Status.WORSE:
            return Headline("bad", "circle-alert", _("Worse than stable"))
        if shown.held:
            return Headline("warn", "hand", _("Held"))
        if shown.paused:
            return Headline("warn", "pause", _("Paused"))
        if shown.verdict.status is Status.HEALTHY:
            return Headline("good", "shield-check", _("Healthy"))
        if shown.shadow:
            return Headline("info", "eye", _("In shadow"))
        return Headline("info", "hourglass", _("Collecting evidence"))

    @property
    def controls(self) -> str:
        """A key that changes whenever the page's buttons should."""
        return f"{self.report.state}-{self.rollout.paused_for}-{self.report.verdict.status}-{self.report.shadow}"

    @property
    def shadow(self) -> ShadowReport | None:
        return shadow_report(self.rollout)

    @property
    def next_percent(self) -> float | None:
        return plan_of(self.rollout).next_percent

    @property
    def ladder(self) -> list[dict[str, Any]]:
        shown = self.report
        visited = {event.percent for event in self.timeline}
        here = {"running": "current", "promoted": "done", "aborted": "failed"}[shown.state]
        rungs = []
        for percent in sorted({*shown.steps, *visited, shown.percent}):
            passed = percent < shown.percent or shown.state == "promoted"
            state = ("done" if percent in visited else "skipped") if passed else "ahead"
            rungs.append({"percent": percent, "state": here if percent == shown.percent else state})
        return rungs

    @cached_property
    def timeline(self) -> list[Any]:
        events: list[Any] = list(self.rollout.timeline.order_by("-pk")[:100])
        for event in events:
            event.tone = _TIMELINE_TONES.get(event.kind, "neutral")
        for later, earlier in pairwise(events):
            if earlier.kind == RolloutEvent.Kind.WORSE and later.reason == earlier.reason:
                later.reason = ""
        return events

    @property
    def split(self) -> dict[str, Any]:
        """The split of calls that this step has really had."""
        canary, stable = self.report.step.calls, self.report.step.stable_calls
        return {"parts": {"accent": canary, "neutral": stable}, "share": rate_of(canary, canary + stable).rate}

    @property
    def calls_query(self) -> dict[str, str]:
        return {side: self._query(number, judged="all") for side, number in self._numbers.items()}

    @property
    def comparisons(self) -> list[Comparison]:
        shown, rows = self.report, []
        for event, label in _EVENT_LABELS.items():
            against = min(1, math.log(max(shown.verdict.odds[event], 1), WORSE_AT))
            rates = shown.canary.events[event], shown.stable.events[event]
            rows.append(Comparison(str(label), *self._intervals(rates, {"judged": event}), against, event))
        for kind, label in _FLAG_LABELS.items():
            rates = shown.canary.flags[kind], shown.stable.flags[kind]
            if any(rate.count for rate in rates):
                rows.append(Comparison(str(label), *self._intervals(rates, {"judged": "all", "flag": kind}), None))
        if any(wrong := self._wrong_results()):
            marked = [*map(rate_of, wrong, (shown.canary.calls, shown.stable.calls))]
            rows.append(Comparison(_("Marked as wrong"), *self._intervals(marked, _MARKED_WRONG), None))
        return rows

    @property
    def needs(self) -> list[Requirement]:
        """What this step must show to be healthy."""
        step, criteria = self.report.step, self.report.criteria
        seconds = (timezone.now() - step.started_at).total_seconds()
        needs = [
            _counted(_("Calls on the canary"), step.calls, criteria.min_calls),
            _counted(_("Users or sessions"), step.keys, criteria.min_keys),
            _timed(_("Time at this step"), seconds, criteria.min_seconds),
        ]
        for margin in self.report.verdict.margins:
            words = {"bound": max(margin.bound, 0), "allowed": margin.allowed}
            text = _("≤ +%(bound).1f pts, limit %(allowed)g") % words if step.calls else _("no calls yet")
            progress = 0 if margin.calls_needed is None else step.calls / (step.calls + margin.calls_needed)
            needs.append(Requirement(str(_EVENT_LABELS[margin.event]), text, progress, margin.calls_needed == 0))
        return needs

    @property
    def failing_calls(self) -> list[tuple[Call, str]]:
        """The canary's latest failed calls, each with its cause."""
        shown = self.report
        if not any(side.events[event].count for side in (shown.canary, shown.named) for event in JudgedEvent):
            return []
        calls = Call.objects.filter(rollout_id=shown.id, seq__gt=(self.rollout.judged_to or 0) - _RECENT_CALLS)
        failed = calls.filter(version=shown.version, source__in=LIVE_SOURCES, outcome__in=list(EVENT_OF_OUTCOME))
        latest = failed.only("id", "at", "outcome", "error", "error_code", "attempts", "routing_key").order_by("-seq")
        return [(call, what_went_wrong(call) or call.error_code) for call in latest[:5]]

    @property
    def failing_query(self) -> str:
        return self._query(self.report.version, outcome=list(EVENT_OF_OUTCOME), live=1)

    @property
    def affected_query(self) -> str:
        times = {"from": self.report.started_at, "to": self.report.ended_at}
        return urlencode({"version": self.report.version} | {end: at.isoformat() for end, at in times.items() if at})

    @property
    def _numbers(self) -> dict[str, str]:
        return {"canary": self.report.version, "stable": self.report.stable_version}

    def _wrong_results(self) -> list[int]:
        """Calls are still marked after a release has ended, when the judge has stopped counting marks."""
        shown = self.report
        if self.rollout.running or shown.started_at < timezone.now() - timedelta(days=retention().call_days):
            return [shown.canary.wrong_results, shown.stable.wrong_results]
        marked = Call.objects.filter(judged_calls(), id__in=wrong_results(self.rollout).values("call_id"))
        versions = Counter(marked.filter(rollout_id=shown.id).values_list("version", flat=True))
        return [versions[number] for number in self._numbers.values()]

    def _intervals(self, rates: Any, wanted: dict[str, Any]) -> tuple[list[Interval], float]:
        top = max((rate.high for rate in rates if rate.rate is not None), default=1)
        scale = next(scale for scale in _SCALES if scale >= top)
        totals = self.report.canary.calls, self.report.stable.calls
        sides = zip(self._numbers.values(), ("accent", "neutral"), rates, totals, strict=True)
        return [
            Interval(number, tone, rate, calls, self._query(number, **wanted), scale)
            for number, tone, rate, calls in sides
        ], scale

    def _query(self, version: str, **more: Any) -> str:
        return urlencode({"skill": self.report.skill, "version": version, "rollout": self.report.id, **more}, True)


def _counted(label: str, have: int, want: int) -> Requirement:
    text = _("%(have)s of %(want)s") % {"have": f"{have:,}", "want": f"{want:,}"}
    return Requirement(label, text, min(1, have / want), have >= want)


def _timed(label: str, have: float, want: float) -> Requirement:
    text = _("%(have)s of %(want)s") % {"have": _clock(min(have, want)), "want": _clock(want)}
    return Requirement(label, text, min(1, have / want) if want else 1, have >= want)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
