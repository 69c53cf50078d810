"""A skill's health as Plotly figures. A step with no calls is a gap, and a small sample is a hollow point."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from skillapp.calllog.periods import DAY, WEEK, Period, local_time
from skillapp.calllog.record import Outcome
from skillapp.config.message import Message, comma_list, translated
from skillapp.health.links import CallLinks
from skillapp.health.measures import Measures
from skillapp.health.skill_health import SkillHealth
from skillapp.health.version_changes import version_changes
from skillapp.models.access import AuditEntry
from skillapp.models.releases import Rollout
from skillapp.web.ui.charts import OUTCOME_COLORS, date_formats
from skillapp.web.ui.components import OUTCOMES

_MOST = 40


class Mark(NamedTuple):
    at: datetime
    text: str


def release_marks(health: SkillHealth) -> list[Mark]:
    """Returns the period's releases, switches and changes of version elsewhere, the earliest first."""
    period = health.period
    marks = (*_gray_releases(health.name, period), *_switches(health.name, period), *_changes_elsewhere(health))
    return sorted(mark for mark in marks if period.starts_at <= mark.at < period.ends_at)


def _gray_releases(skill: str, period: Period) -> Iterator[Mark]:
    during = Q(ended_at=None) | Q(ended_at__gte=period.starts_at)
    found = Rollout.objects.filter(during, skill__name=skill, started_at__lt=period.ends_at).order_by("-started_at")
    for number, state, started, ended in found.values_list("canary__number", "state", "started_at", "ended_at")[:_MOST]:
        yield Mark(started, _("%(version)s started") % {"version": number})
        if ended:
            ending = _("%(version)s promoted") if state == Rollout.State.PROMOTED else _("%(version)s aborted")
            yield Mark(ended, ending % {"version": number})


def _switches(skill: str, period: Period) -> Iterator[Mark]:
    words = {"skill.activate": _("%(version)s activated"), "skill.rollback": _("back to %(version)s")}
    entries = AuditEntry.objects.filter(subject=skill, action__in=words, at__range=(period.starts_at, period.ends_at))
    for at, action, after in entries.order_by("-at").values_list("at", "action", "after")[:_MOST]:
        if number := after.get("stable"):
            yield Mark(at, words[action] % {"version": number})


def _changes_elsewhere(health: SkillHealth) -> Iterator[Mark]:
    for at, number, back in version_changes(health)[-_MOST:]:
        words = _("back to %(version)s") if back else _("%(version)s first seen")
        yield Mark(local_time(at), words % {"version": Truncator(number).chars(20)})


Figure = dict[str, Any]

_MOST_VERSIONS = 6
_LABELS_ACROSS = 3
_LABEL_ROWS, _LABEL_ROW_PIXELS = 2, 13
_NOT_OK = [outcome for outcome in Outcome if outcome is not Outcome.OK]


class HealthCharts:
    def __init__(self, health: SkillHealth, marks: Sequence[Mark]) -> None:
        self._health, self._marks = health, [(_wall(at), text) for at, text in marks]
        self._links = [
            CallLinks(step, closed=health.figures_only, skill=health.name, version=health.version)
            for step in health.steps
        ]
        self._length = timedelta(seconds=health.period.step)
        self._x = [_wall(step.starts_at) for step in health.steps]
        if self._x:  # the first step may be short, and is drawn where a whole one would be
            self._x[0] = self._whole_first_step()
        self._versions = list(health.series_by_version.items())[-_MOST_VERSIONS:]

    def outcomes(self) -> Figure:
        bars = [
            self._bars(str(OUTCOMES[outcome][1]), counts, OUTCOME_COLORS[outcome], outcome=outcome)
            for outcome in Outcome
            if any(counts := [point.outcomes[outcome] for point in self._health.series])
        ]
        return self._figure(bars, {}, labelled=True)

    def calls_by_version(self) -> Figure:
        bars = [
            self._bars(_named(number), [point.calls for point in series], _color(index), version=number)
            for index, (number, series) in enumerate(self._versions)
        ]
        return self._figure(bars, {})

    def success_rate(self) -> Figure:
        lines = self._by_version("success_rate", "%{y:.1%}", _unless_all_ok)
        axis = {"rangemode": "normal", "autorangeoptions": {"clipmin": 0, "clipmax": 1.005}}
        return self._figure(lines, {"tickformat": ".1~%", **axis})

    def param_error_rate(self) -> Figure:
        lines = self._by_version("param_error_rate", "%{y:.1%}", lambda _: {"outcome": Outcome.INVALID})
        axis = {} if self._health.total.param_error_rate else {"range": [0, 0.05]}
        return self._figure(lines, {"tickformat": ".1~%", **axis})

    def latency(self) -> Figure:
        lines = [
            self._line(name, self._health.series, name, _in_ms("%{y:,.3~r}"), color, _at_least(name))
            for name, color in (("p50", "var(--series-5)"), ("p95", "var(--series-1)"), ("p99", "var(--series-3)"))
        ]
        return self._figure(lines, {"ticksuffix": _in_ms("")})

    def latency_by_version(self) -> Figure:
        return self._figure(self._by_version("p95", _in_ms("%{y:,.3~r}"), _at_least("p95")), {"ticksuffix": _in_ms("")})

    def _whole_first_step(self) -> datetime:
        period = self._health.period
        if period.step < DAY:
            return _wall(local_time(period.start - period.start % period.step))
        day = self._x[0].replace(hour=0, minute=0)
        return day - timedelta(days=day.weekday() if period.step >= WEEK else 0)

    def _by_version(self, measure: str, shown: str, filters: Callable[[Measures], dict[str, Any]]) -> list[Figure]:
        return [
            self._line(_named(number), series, measure, shown, _color(index), filters, version=number)
            for index, (number, series) in enumerate(self._versions)
        ]

    def _bars(self, name: str, counts: list[int], color: str, **filters: Any) -> Figure:
        # Plotly takes a bar's width from its neighbour's distance, and gives a lone one a millisecond.
        width = {"width": self._length.total_seconds() * 1000 / 4} if len(counts) == 1 else {}
        return self._trace("bar", name) | {
            **width,
            "y": [count or None for count in counts],
            "marker": {"color": color},
            "hovertemplate": "%{y:,}",
            "links": [links.to(**filters) if count else None for links, count in zip(self._links, counts, strict=True)],
        }

    def _line(
        self,
        name: str,
        series: list[Measures],
        measure: str,
        shown: str,
        color: str,
        filters: Callable[[Measures], dict[str, Any]],
        **scope: str,
    ) -> Figure:
        few, enough = _("%(calls)s calls, a small sample"), _("%(calls)s calls")
        return self._trace("scatter", name) | {
            "mode": "lines+markers",
            "y": [getattr(point, measure) for point in series],
            "line": {"color": color},
            "marker": {"color": color, "symbol": ["circle-open" if point.small else "circle" for point in series]},
            "cliponaxis": False,
            "customdata": [(few if point.small else enough) % {"calls": f"{point.calls:,}"} for point in series],
            "hovertemplate": f"{shown} · %{{customdata}}",
            "links": [
                links.to(**filters(point), **scope) if point.calls else None
                for links, point in zip(self._links, series, strict=True)
            ],
        }

    def _trace(self, kind: str, name: str) -> Figure:
        steps = {"xperiod": self._length.total_seconds() * 1000, "xperiod0": self._x[0], "xperiodalignment": "middle"}
        return {"type": kind, "name": name, "x": self._x, **steps}

    def _figure(self, data: list[Figure], yaxis: Figure, *, labelled: bool = False) -> Figure:
        hover = date_formats()["dayMonthTime" if self._health.period.step < DAY else "dayMonthYear"]
        layout = {
            "barmode": "stack",
            "hovermode": "x unified",
            "showlegend": True,
            "xaxis": {"type": "date", "range": [self._x[0], self._x[-1] + self._length], "hoverformat": hover},
            "yaxis": yaxis,
            "shapes": [_rule(at) for at, _ in self._marks],
            "annotations": self._labels() if labelled else [],
        }
        if layout["annotations"]:
            layout["legend"] = {"y": 1.15}
        if all(value is None for trace in data for value in trace["y"]):
            layout |= {"yaxis": {"visible": False}, "showlegend": False, "annotations": [_no_data()]}
        return {"data": data, "layout": layout}

    def _labels(self) -> list[Figure]:
        """Labels stand above the bars in alternating rows. Marks whose labels would overlap share one."""
        width = (self._x[-1] + self._length - self._x[0]) / _LABELS_ACROSS
        groups: list[tuple[datetime, list[str]]] = []
        for at, text in reversed(self._marks):
            if not groups or groups[-1][0] - at >= width / _LABEL_ROWS:
                groups.append((at, []))
            groups[-1][1].insert(0, text)
        return [
            _label(at, texts, index % _LABEL_ROWS, "left" if at - self._x[0] < width / 2 else "right")
            for index, (at, texts) in enumerate(groups)
        ]


def _wall(moment: datetime) -> datetime:
    return timezone.localtime(moment).replace(tzinfo=None, microsecond=0)


def _named(number: str) -> str:
    return number or _("no version")


def _color(index: int) -> str:
    return f"var(--series-{index + 1})"


def _unless_all_ok(point: Measures) -> dict[str, Any]:
    return {} if point.success_rate == 1 else {"outcome": ",".join(_NOT_OK)}


def _at_least(measure: str) -> Callable[[Measures], dict[str, Any]]:
    return lambda point: {"min_latency_ms": getattr(point, measure)}


def _rule(at: datetime) -> Figure:
    line = {"color": "var(--control)", "width": 1, "dash": "dot"}
    return {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _no_data() -> Figure:
    return {"text": _("no data"), "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5, "showarrow": False}


def _in_ms(number: str) -> str:
    return translated(Message("{number}\u00a0ms", number=number))


def _label(at: datetime, texts: list[str], row: int, anchor: str) -> Figure:
    place = {"x": at, "yref": "paper", "y": 1, "xanchor": anchor, "yanchor": "bottom"}
    look = {"showarrow": False, "font": {"size": 10, "color": "var(--soft)"}, "yshift": row * _LABEL_ROW_PIXELS}
    earlier = f" (+{len(texts) - 1})" if texts[1:] else ""
    return {"text": texts[-1] + earlier, "hovertext": comma_list(texts, "; "), **place, **look}
