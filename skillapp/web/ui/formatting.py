"""Figures and times as the pages write them. A missing figure is "no data", never a zero."""

from collections.abc import Iterable
from datetime import UTC, datetime

from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince, timeuntil
from django.utils.translation import gettext as _

from skillapp.config.dates import moment_text
from skillapp.config.message import comma_list, translated
from skillapp.health import formatting

# A template hands a filter "" for a variable that does not exist.
Figure = float | str | None
Moment = datetime | float | str | None


def no_data() -> str:
    return format_html('<span class="no-data">{}</span>', _("no data"))


def percent(rate: Figure) -> str:
    return no_data() if rate is None or isinstance(rate, str) else formatting.percent(rate)


def latency(ms: Figure) -> str:
    return no_data() if ms is None or isinstance(ms, str) else formatting.latency(ms)


def count(number: Figure) -> str:
    return no_data() if number is None or isinstance(number, str) else formatting.count(number)


def name_list(names: Iterable[object] | None) -> str:
    """Returns "a, b, c", with the punctuation of the reader's language."""
    return str(translated(comma_list(name if isinstance(name, str) else str(name) for name in names or ())))


def when(moment: Moment) -> str:
    """The date and time to the second, in the console's zone."""
    local = _localize(moment)
    if local is None:
        return no_data()
    this_year = local.year == timezone.now().year
    return _time_element(local, moment_text(local, "%H:%M:%S") if this_year else moment_text(local, year=True))


def ago(moment: Moment) -> str:
    local = _localize(moment)
    if local is None:
        return format_html('<span class="no-data">{}</span>', _("never"))
    seconds = (timezone.now() - local).total_seconds()
    if abs(seconds) < 60:
        return _time_element(local, _("just now") if seconds > -1 else _("in under a minute"))
    if seconds < 0:
        return _time_element(local, _("in %(time)s") % {"time": timeuntil(local, depth=1)})
    return _time_element(local, _("%(time)s ago") % {"time": timesince(local, depth=1)})


def _localize(moment: Moment) -> datetime | None:
    if moment is None or isinstance(moment, str):
        return None
    return timezone.localtime(moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC))


def _time_element(local: datetime, text: str) -> str:
    exact = local.strftime("%Y-%m-%d %H:%M:%S %Z")
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(timespec="seconds"), exact, text)
