"""The parts that pages are made of. `skillapp/web/templatetags/console.py` shows each in use."""

from functools import cache

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy
from lucide.templatetags.lucide import lucide

from skillapp.calllog.record import Outcome, Source
from skillapp.config.message import translated
from skillapp.kinds.registry import KINDS
from skillapp.spec.model import Effects
from skillapp.web.ui.formatting import Figure, percent


@cache
def icon(name: str, size: int = 16) -> SafeString:
    """A Lucide icon. It is decoration: the text beside it, or an `aria-label`, carries the meaning."""
    return mark_safe(lucide(name, size=size, aria_hidden="true").replace("<svg", '<svg class="icon"', 1))


OUTCOMES = {
    Outcome.OK: ("check", gettext_lazy("OK"), gettext_lazy("The call succeeded.")),
    Outcome.DECLINED: ("minus", gettext_lazy("Declined"), gettext_lazy("The skill answered with an error of its own.")),
    Outcome.INVALID: ("triangle", gettext_lazy("Invalid"), gettext_lazy("The arguments were wrong, so it never ran.")),
    Outcome.FAULT: ("x", gettext_lazy("Fault"), gettext_lazy("The skill crashed or broke its contract.")),
    Outcome.TIMEOUT: ("clock", gettext_lazy("Timeout"), gettext_lazy("The skill ran past its time limit.")),
    Outcome.REFUSED: ("ban", gettext_lazy("Refused"), gettext_lazy("The console did not let the call run.")),
}

EFFECTS = {
    Effects.READ: gettext_lazy("Read only"),
    Effects.IDEMPOTENT: gettext_lazy("Idempotent"),
    Effects.WRITE: gettext_lazy("Writes"),
}

_SOURCES = {
    Source.API: pgettext_lazy("source of a call", "api"),
    Source.MCP: pgettext_lazy("source of a call", "mcp"),
    Source.PLAYGROUND: pgettext_lazy("source of a call", "playground"),
    Source.WORKFLOW: pgettext_lazy("source of a call", "workflow"),
    Source.TEST: pgettext_lazy("source of a call", "test"),
    Source.IMPORT: pgettext_lazy("source of a call", "import"),
}

_NOTICE_ICONS = {"good": "circle-check", "warn": "triangle-alert", "bad": "circle-alert"} | {
    outcome: "circle-alert" for outcome in Outcome if outcome is not Outcome.OK
}
_TONE_OF_LEVEL = {"success": "good", "warning": "warn", "error": "bad"}


def outcome_badge(outcome: str) -> SafeString:
    shape, label, meaning = OUTCOMES[Outcome(outcome)]
    return format_html('<span class="badge {}" title="{}">{}{}</span>', outcome, meaning, icon(shape, 12), label)


def kind_icon(kind: str, size: int = 16) -> SafeString:
    return icon(KINDS[kind].icon, size)


def kind_label(kind: str) -> str:
    return translated(KINDS[kind].label)


def effects_label(effects: str) -> str:
    return str(EFFECTS[Effects(effects)])


def source_label(source: str) -> str:
    return str(_SOURCES[Source(source)]) if source in list(Source) else source


def change(now: Figure, before: Figure, better: str = "", rate: bool = False) -> str:
    """How a figure moved: in points for a `rate`, else in percent. `better` is "up", "down" or neither."""
    if now is None or before is None or isinstance(now, str) or isinstance(before, str) or not (rate or before):
        return ""
    moved = now - before if rate else now / before - 1
    if abs(moved) < 0.001:
        return format_html('<span class="change">{}</span>', _("no change"))
    direction, arrow = ("up", "↑") if moved > 0 else ("down", "↓")
    tone = ("good" if direction == better else "bad") if better else ""
    amount = _("%(points).1f pts") % {"points": abs(moved) * 100} if rate else percent(abs(moved))
    return format_html('<span class="change {}">{} {}</span>', tone, arrow, amount)


def figure(content: str, label: str, value: str, href: str = "") -> SafeString:
    inside = format_html(
        '<span class="figure-label">{}</span><span class="figure-value">{}</span><span class="figure-note">{}</span>',
        label,
        value,
        content,
    )
    if href:
        return format_html('<a class="figure" href="{}">{}</a>', href, inside)
    return format_html('<div class="figure">{}</div>', inside)


def notice(content: str, tone: str = "info") -> SafeString:
    """`tone` may also be the level of a message or of a problem."""
    tone = _TONE_OF_LEVEL.get(tone, tone)
    return format_html(
        '<div class="notice {}">{}<div>{}</div></div>', tone, icon(_NOTICE_ICONS.get(tone, "info")), content
    )


def empty_state(content: str, title: str, symbol: str = "inbox") -> SafeString:
    return format_html(
        '<div class="empty"><span class="mark">{}</span><h2>{}</h2><div>{}</div></div>',
        icon(symbol, 20),
        title,
        content,
    )


def dialog(content: str, id: str, title: str, style: str = "") -> SafeString:
    return format_html(
        '<dialog id="{0}" class="{1}" aria-labelledby="{0}-title"><header><h2 id="{0}-title">{2}</h2>'
        '<button type="button" class="button ghost small square" data-close aria-label="{3}">{4}</button>'
        "</header>{5}</dialog>",
        id,
        style,
        title,
        _("Close"),
        icon("x"),
        content,
    )
