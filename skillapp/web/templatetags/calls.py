"""`{% load calls %}`: tags for pages that show calls and their figures."""

import json
from typing import Any

from django import template
from django.template import RequestContext
from django.urls import reverse
from django.utils.html import format_html

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed
from skillapp.calllog.facets import caller_left
from skillapp.calllog.record import Outcome
from skillapp.health.diagnosis import what_went_wrong
from skillapp.health.links import CallLinks
from skillapp.health.measures import Measures
from skillapp.results.shortening import Shortened, read_start
from skillapp.web.calls.presenters import FLAGS
from skillapp.web.ui.components import change
from skillapp.web.ui.formatting import count
from skillapp.web.ui.markup import json_start_text, json_text, shortened_line

register = template.Library()
register.filter(caller_left)

_BETTER = {"success_rate": "up", "fault_rate": "down", "param_error_rate": "down", "avg_ms": "down", "p95": "down"}
_MANY_TIMES = 5


@register.simple_tag
def calls_url(links: CallLinks, **filters: Any) -> str:
    return links.to(**filters)


@register.simple_tag
def slow_calls_url(links: CallLinks, latency_ms: float | None, **filters: Any) -> str:
    return links.to(min_latency_ms=latency_ms, **filters)


@register.filter
def href(url: str) -> str:
    """An `a` without the attribute is plain text, which suits a figure whose calls the reader may not see."""
    return format_html(' href="{}"', url) if url else ""


@register.simple_tag
def calls_href(links: CallLinks, **filters: Any) -> str:
    return href(links.to(**filters))


@register.simple_tag
def slow_calls_href(links: CallLinks, latency_ms: float | None, **filters: Any) -> str:
    return href(links.to(min_latency_ms=latency_ms, **filters))


@register.simple_tag(takes_context=True)
def call_url(context: RequestContext, call_id: str, skill: str) -> str:
    """The address of a call, or "" when the reader may not view its skill."""
    return reverse("call", args=[call_id]) if allowed(context["actor"], Right.VIEW, skill) else ""


@register.simple_tag
def moved(now: Measures, before: Measures, measure: str) -> str:
    """Nothing for a small sample or a few milliseconds, and no colour for a rate's change that chance would explain."""
    new, old, is_rate = getattr(now, measure), getattr(before, measure), measure.endswith("rate")
    if new is None or old is None or new == old or (measure != "calls" and (now.small or before.small)):
        return ""
    better = _BETTER.get(measure, "") if now.clearly_differs(before, measure) else ""
    if not is_rate and not better and measure != "calls":
        return ""
    if not is_rate and new >= _MANY_TIMES * old > 0:
        return format_html('<span class="change {}">↑ ×{}</span>', "bad" if better else "", count(new / old))
    return change(new, old, better, is_rate)


@register.filter
def each(series: list[Measures], measure: str) -> list[float | None]:
    return [getattr(point, measure) for point in series]


register.filter(what_went_wrong)


@register.simple_tag
def flag_badge(kind: str) -> str:
    return format_html('<span class="badge warn outline" title="{1}">{0}</span>', *FLAGS[kind])


@register.filter
def flag_meaning(kind: str) -> str:
    return str(FLAGS[kind][1])


@register.filter
def flag_kinds(flags: list[dict[str, str]]) -> list[str]:
    return list(dict.fromkeys(flag["kind"] for flag in flags))


@register.filter
def is_outcome(word: str) -> bool:
    return word in list(Outcome)


@register.filter
def readable(json_start: str | None) -> str:
    """The start of stored JSON, whose escapes are turned back into the characters that were sent."""
    text = read_start(json_start or "")
    if isinstance(text, Shortened):
        return shortened_line(text)
    try:
        return json_text(json.loads(text), indent=None)
    except ValueError:
        return json_start_text(text)


@register.filter
def is_shortened(payload: Any) -> bool:
    return isinstance(payload, Shortened)


@register.filter
def done_so_far(progress: dict[str, Any]) -> float:
    """A skill may report more than its total."""
    return min(progress["done"], progress["total"])
