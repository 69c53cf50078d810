"""Presents a call's facts, and the filters in force, on the log's pages."""

from dataclasses import dataclass

from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from skillapp.calllog.filters import BLANK, CallFilter
from skillapp.calllog.periods import read_range
from skillapp.calllog.record import Outcome
from skillapp.releases.split import Reason
from skillapp.results.flags import FlagKind
from skillapp.web.ui.components import OUTCOMES, source_label
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.ranges import moment_label

WHO_ACTS = {
    Outcome.DECLINED.value: _("Usually nobody needs to act."),
    Outcome.INVALID.value: _("The caller can correct them. If this is common, the author should describe them better."),
    Outcome.FAULT.value: _("Its author should look at this."),
    Outcome.TIMEOUT.value: _("Its author should look at this."),
    Outcome.REFUSED.value: _("An operator should look at this."),
}
WAS_CANCELLED = _("A cancelled call does not count in the skill's health, or in a release.")
VERSION_REASONS = {
    Reason.STABLE.value: _("the stable version"),
    Reason.CANARY.value: _("the canary, by the split"),
    Reason.NAMED.value: _("the canary, by name"),
    Reason.ANONYMOUS.value: _("stable, since the call had no user or session id"),
    Reason.PINNED.value: _("asked for by the caller"),
    Reason.DRAFT.value: _("an unpublished draft"),
}
FLAGS = {
    FlagKind.EMPTY.value: (_("Empty"), _("The result holds nothing.")),
    FlagKind.ERROR_LIKE.value: (_("Reads as an error"), _("The call succeeded, but its result tells of a failure.")),
    FlagKind.UNUSUAL.value: (_("Unusual"), _("The result is unlike this skill's usual ones.")),
    FlagKind.UNEXPECTED.value: (_("Unexpected"), _("The result breaks a rule that an author or operator set.")),
}
_LABELS = {
    "skill": _("Skill"),
    "version": _("Version"),
    "outcome": _("Outcome"),
    "source": _("Source"),
    "caller": _("Caller"),
    "user_id": _("User"),
    "session_id": _("Session"),
    "request_id": _("Request id"),
    "trace_id": _("Trace"),
    "error_code": _("Error"),
    "wrong": _("Wrong parameter"),
    "repaired": _("Repaired parameter"),
    "kind": _("Kind"),
    "recovery": _("Recovery"),
    "flag": _("Flag"),
    "caller_left": _("Caller left"),
    "min_latency_ms": _("At least (ms)"),
    "rollout": _("Release"),
    "judged": _("Counted in its verdict"),
    "parent_id": _("Part of call"),
    "workflow": _("Workflow"),
    "workflow_version": _("Workflow version"),
    "step": _("Step"),
    "mark": _("Marked"),
    "text": _("Request says"),
    "from": _("From"),
    "to": _("Before"),
    "live": _("Without"),
}


@dataclass(frozen=True)
class AppliedFilter:
    name: str
    label: str
    value: str
    shown: str
    without: str
    """The query that keeps every other filter."""


def applied_filters(chosen: CallFilter, query: QueryDict) -> list[AppliedFilter]:
    start, end = read_range(chosen.start, chosen.end)
    values = chosen.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"team"})
    values = {name: ",".join(value) if isinstance(value, list) else str(value) for name, value in values.items()}
    shown = {name: str(_("none")) if value == BLANK else value for name, value in values.items()} | {
        "from": start and moment_label(start),
        "to": end and moment_label(end),
        "outcome": name_list(OUTCOMES[outcome][1] for outcome in chosen.outcome),
        "source": source_label(values.get("source", "")),
        "flag": FLAGS[chosen.flag][0] if chosen.flag in FLAGS else _("any"),
        "caller_left": _("yes"),
        "live": _("playground, tests and cancelled calls"),
    }
    return [
        AppliedFilter(name, str(_LABELS[name]), value, str(shown[name]), _without(query, name))
        for name, value in values.items()
    ]


def _without(query: QueryDict, name: str) -> str:
    rest = QueryDict(mutable=True)
    for other, values in query.lists():
        if other not in (name, "cursor"):
            rest.setlist(other, [value for value in values if value])
    return rest.urlencode(safe=":,")
