"""What needs attention, in words: the evidence, its cause, the next step and who should take it."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from skillapp.config.message import Message, punctuation, translated
from skillapp.health.advice import explain, is_withdrawn, next_step
from skillapp.health.concerns import Concern, ConcernKind
from skillapp.health.diagnosis import Cause, Symptom, cause_of
from skillapp.health.links import CallLinks
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.results.flags import FlagKind
from skillapp.web.ui.formatting import count, latency, percent
from skillapp.web.ui.ranges import Range, moment_label

_HEADLINES = {
    ConcernKind.FAULTS: gettext_lazy("%(now)s of calls fail"),
    ConcernKind.FAILING: gettext_lazy("Only %(now)s of calls succeed"),
    ConcernKind.REFUSED: gettext_lazy("%(now)s of calls are refused"),
    ConcernKind.INVALID: gettext_lazy("%(now)s of calls have wrong arguments"),
    ConcernKind.DECLINED: gettext_lazy("%(now)s of calls are declined"),
    ConcernKind.SLOW: gettext_lazy("Calls take %(now)s on average"),
    ConcernKind.SILENT: gettext_lazy("Nothing calls it"),
    FlagKind.EMPTY: gettext_lazy("%(now)s of results are empty"),
    FlagKind.ERROR_LIKE: gettext_lazy("%(now)s of results read as errors"),
    FlagKind.UNUSUAL: gettext_lazy("%(now)s of results are unusual"),
    FlagKind.UNEXPECTED: gettext_lazy("%(now)s of results break its rules"),
}
_TONES_AND_ICONS = {
    ConcernKind.FAULTS: ("fault", "x"),
    ConcernKind.FAILING: ("fault", "x"),
    ConcernKind.FLAGGED: ("invalid", "flag"),
    ConcernKind.REFUSED: ("refused", "ban"),
    ConcernKind.INVALID: ("invalid", "triangle"),
    ConcernKind.DECLINED: ("declined", "minus"),
    ConcernKind.SLOW: ("timeout", "clock"),
    ConcernKind.SILENT: ("neutral", "volume-off"),
}


@dataclass(frozen=True)
class ConcernCard:
    skill: str
    kind: ConcernKind
    headline: str
    evidence: str
    cause: SafeString
    next_step: SafeString
    example: Call | None
    who: str
    over: bool
    tone: str
    icon: str
    range: Range
    calls_url: str
    handled: str
    """What was done about it, if that took the cause out of service."""

    @property
    def subject(self) -> tuple[str, ConcernKind]:
        return self.skill, self.kind


def concern_card(
    concern: Concern,
    windows: Sequence[Range],
    skill: Skill | None,
    *,
    version: str | None = None,
    explained: bool = True,
    owner: str = "",
    figures_only: bool = False,
) -> ConcernCard:
    """Finding the cause takes a few queries. `version` is the version that the figures were narrowed to.

    `owner` is for a skill that is known only from logs. With `figures_only`, it quotes no call and no change.
    """
    window, shown = windows[concern.window], windows[-1]
    slowest = concern.now if concern.kind is ConcernKind.SLOW else None
    symptom = Symptom(concern.skill, concern.kind, concern.flag, slowest_ms=slowest, version=version)
    cause = cause_of(symptom, window.period, shown.period.before()) if explained and not figures_only else Cause()
    listed = window.period.before() if concern.kind is ConcernKind.SILENT else window.period
    owner = skill.owner or skill.author if skill else owner
    for_operator = concern.kind in (ConcernKind.REFUSED, ConcernKind.SILENT)
    return ConcernCard(
        concern.skill,
        concern.kind,
        _HEADLINES[FlagKind(concern.flag) if concern.flag else concern.kind] % {"now": _figure(concern, concern.now)},
        _evidence(concern, window, shown),
        mark_safe(punctuation(" ").join(map(_with_names, explain(symptom, cause)))),
        _with_names(next_step(symptom, cause, skill)),
        cause.example,
        _("An operator") if for_operator else owner or _("Its author"),
        concern.over,
        *_TONES_AND_ICONS[concern.kind],
        window,
        CallLinks(listed, closed=figures_only).to(**symptom.filters),
        _handled(concern, cause, skill, figures_only),
    )


def ended_by_switching_off(concern: Concern) -> bool:
    """Refused calls go on after that, until the agents stop asking for the skill."""
    return concern.kind is not ConcernKind.REFUSED


def windows_of(shown: Range) -> list[Range]:
    """A problem that began an hour ago would be lost in a week's figures, so shorter windows are looked at too."""
    shorter = [Range.last("1h"), Range.last("24h")] if shown.preset else []
    return [*(window for window in shorter if window.period.seconds < shown.period.seconds), shown]


def _figure(concern: Concern, value: float | None) -> str:
    if concern.kind is ConcernKind.FAILING:
        return percent(1 - (value or 0))
    return translated({ConcernKind.SLOW: latency, ConcernKind.SILENT: count}.get(concern.kind, percent)(value))


def _evidence(concern: Concern, window: Range, shown: Range) -> str:
    counted = concern.kind not in (ConcernKind.SLOW, ConcernKind.SILENT)
    figures = {"events": count(concern.events), "calls": count(concern.calls), "during": window.during}
    if concern.kind is ConcernKind.FAILING:
        return _("%(events)s of %(calls)s did not %(during)s.") % figures
    seen = _("%(events)s of %(calls)s %(during)s") if counted else _("%(calls)s calls %(during)s")
    if concern.usual is None:
        return _("%(seen)s.") % {"seen": seen % figures}
    before = {"seen": seen % figures, "usual": _figure(concern, concern.usual), "before": shown.before}
    return _("%(seen)s, against %(usual)s %(before)s.") % before


def _handled(concern: Concern, cause: Cause, skill: Skill | None, figures_only: bool) -> str:
    if skill is None or not ended_by_switching_off(concern):
        return ""
    if skill.retired or not skill.enabled:
        action = "skill.retire" if skill.retired else "skill.disable"
        entry = AuditEntry.objects.filter(subject=skill.name, action=action).order_by("pk").last()
        if entry is None or figures_only:
            return _("It is switched off.")
        wording = _("%(name)s retired it on %(time)s.") if skill.retired else _("%(name)s disabled it on %(time)s.")
        done = wording % {"name": entry.actor, "time": moment_label(entry.at)}
        return f"{done} {Truncator(translated(entry.reason)).chars(200)}".strip()
    if is_withdrawn(cause.version, skill):
        return _("%(version)s is out of service.") % {"version": cause.version}
    return ""


def _with_names(sentence: Message) -> SafeString:
    """Translates a sentence, and sets the names in it as code."""
    names = {
        key: escape(translated(value)) if key == "time" else format_html("<code>{}</code>", translated(value))
        for key, value in sentence.parameters.items()
    }
    return mark_safe(escape(sentence.translations.gettext(sentence.forms[0])).format(**names))
