"""Addresses in the console, for its own figures and for what is read outside it."""

import math
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse

from skillapp.calllog.filters import BLANK
from skillapp.calllog.periods import Period
from skillapp.models.alerts import Alert


def period_query(period: Period) -> dict[str, str]:
    # With their offset: when the clocks go back, one local time is two moments.
    return {"from": period.starts_at.isoformat(timespec="minutes"), "to": period.ends_at.isoformat(timespec="minutes")}


class CallLinks:
    """Links a figure to the calls that it counts. A page has hundreds, so their shared query is encoded once."""

    def __init__(self, period: Period, *, closed: bool = False, **filters: Any) -> None:
        """They are `closed` when the reader may not see the calls. Every address is then empty."""
        self._path, self._filters, self._closed = reverse("calls"), filters, closed
        self._ending = urlencode(period_query(period) | {"live": 1}, safe=":")

    def to(self, **filters: Any) -> str:
        """None leaves a filter out, and "" asks for the calls that have no such value."""
        if self._closed:
            return ""
        every = self._filters | filters
        if slowest := every.get("min_latency_ms"):
            every["min_latency_ms"] = math.floor(slowest * 1000) / 1000  # rounded up, it could match no call
        given = {name: BLANK if value == "" else value for name, value in every.items() if value is not None}
        query = urlencode(given, doseq=True, safe=":,")
        return f"{self._path}?{query}{'&' if query else ''}{self._ending}"


def calls_path(period: Period, **filters: Any) -> str:
    """Returns the path that lists a period's live calls."""
    return CallLinks(period).to(**filters)


def affected_path(alert: Alert) -> str:
    """Returns the page of the users who were served during an alert, or "" when it has none."""
    if alert.since is None or "/" in alert.skill:  # an imported skill's name may not fit in an address
        return ""
    query = {
        "version": alert.version,
        "from": alert.since.isoformat(),
        "to": alert.ended_at and alert.ended_at.isoformat(),
    }
    given = {name: value for name, value in query.items() if value}
    return f"{reverse('skill-affected', args=[alert.skill])}?{urlencode(given, safe=':')}"


def public_url(path: str) -> str:
    """Returns the full URL, or "" when the console has not been told its address."""
    return f"{settings.PUBLIC_URL}{path}" if settings.PUBLIC_URL and path else ""
