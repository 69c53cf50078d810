"""The range that a page shows, kept in its address: `range=24h`, or `from` and `to`."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from skillapp.calllog.periods import DAY, HOUR, WEEK, Period, read_period
from skillapp.config.dates import moment_text
from skillapp.config.message import translated
from skillapp.health.links import period_query

PRESETS = {
    "1h": (HOUR, _("1h"), _("in the last hour"), _("the hour before")),
    "24h": (DAY, _("24h"), _("in the last 24 hours"), _("the day before")),
    "7d": (WEEK, _("7d"), _("in the last 7 days"), _("the week before")),
    "30d": (30 * DAY, _("30d"), _("in the last 30 days"), _("the 30 days before")),
    "90d": (90 * DAY, _("90d"), _("in the last 90 days"), _("the 90 days before")),
}


@dataclass(frozen=True)
class Range:
    period: Period
    preset: str = ""

    @classmethod
    def of(cls, request: HttpRequest) -> "Range":
        if request.GET.get("from") or request.GET.get("to"):
            return cls(read_period(request.GET.get("from"), request.GET.get("to")))
        preset = request.GET.get("range", "")
        return cls.last(preset if preset in PRESETS else "7d")

    @classmethod
    def last(cls, preset: str) -> "Range":
        return cls(Period.last(PRESETS[preset][0]), preset)

    @property
    def presets(self) -> list[tuple[str, str]]:
        return [(key, str(label)) for key, (_, label, *_) in PRESETS.items()]

    @property
    def during(self) -> str:
        return str(PRESETS[self.preset][2]) if self.preset else period_label(self.period)

    @property
    def before(self) -> str:
        return str(PRESETS[self.preset][3] if self.preset else _("the period before"))

    @property
    def query(self) -> str:
        """The query string that selects the same range on another page."""
        return urlencode({"range": self.preset} if self.preset else period_query(self.period))


def period_label(period: Period) -> str:
    start, end = period.starts_at, period.ends_at
    return f"{moment_label(start)} – {end.strftime('%H:%M') if start.date() == end.date() else moment_label(end)}"


def moment_label(moment: datetime) -> str:
    moment = timezone.localtime(moment)
    return str(translated(moment_text(moment, year=moment.year != timezone.now().year)))
