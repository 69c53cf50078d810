"""`{% load approvals %}`: filters for pages that show an approval or its rule."""

from datetime import datetime

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from skillapp.calls.waiting.legible import pieces
from skillapp.spec.approval import duration

register = template.Library()
register.filter(duration)


@register.filter
def legible(text: str) -> SafeString:
    """Marks each character that could not be seen, by its code."""
    parts = (format_html("<mark>{}</mark>", each.text) if each.revealed else escape(each.text) for each in pieces(text))
    return mark_safe("".join(parts))


@register.filter
def moment(text: str) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
