"""Plotly figures, given as plain dicts, for static/js/charts.js to draw.

The server never imports plotly. A trace's `links` holds one address for each point, a colour may be a token such as
`var(--series-2)`, and None leaves a gap. Plotly ignores time zones, so give it local times. Every string is escaped
except `hovertemplate` and `texttemplate`, so put users' text in `name`, `text` or `customdata` and refer to it there.
"""

import html
import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from skillapp.calllog.record import Outcome
from skillapp.config.dates import MONTHS
from skillapp.config.message import Message, translated

OUTCOME_COLORS = {outcome: f"var(--{outcome}-fill)" for outcome in Outcome}

_KEPT_AS_GIVEN = frozenset({"hovertemplate", "texttemplate", "links"})


def chart(figure: Mapping[str, Any], label: str, size: str = "") -> SafeString:
    """`label` says what the chart shows, to those who cannot see it."""
    return format_html(
        '<div class="chart {}" role="img" aria-label="{}" data-library="{}" data-figure="{}"></div>',
        size,
        label,
        reverse("plotly", args=[plotly_version()]),
        json.dumps(
            _as_text({**figure, "dates": date_formats() | {"shortMonths": MONTHS}}),
            cls=DjangoJSONEncoder,
            separators=(",", ":"),
        ),
    )


def date_formats() -> dict[str, str]:
    """Returns the formats of Plotly's dates in the reader's language, by their names in a Plotly locale."""
    formats = {
        "month": Message("{month} {year}", month="%b", year="%Y"),
        "dayMonth": Message("{month} {day}", month="%b", day="%-d"),
        "dayMonthYear": Message("{month} {day}, {year}", month="%b", day="%-d", year="%Y"),
        "dayMonthTime": Message("{month} {day}, {time}", month="%b", day="%-d", time="%H:%M"),
    }
    return {name: translated(text) for name, text in formats.items()}


@cache
def plotly_version() -> str:
    return version("plotly")


def _as_text(value: Any) -> Any:
    """Plotly reads a subset of HTML, links included, in every name and label."""
    if isinstance(value, Mapping):
        return {key: item if key in _KEPT_AS_GIVEN else _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return html.escape(translated(value), quote=False) if isinstance(value, str) else value
