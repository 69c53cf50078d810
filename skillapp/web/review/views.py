"""What should be fixed this week, and by whom?"""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import translation
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.calllog.feedback import LONGEST_NOTE, mark_call, marks_of, unmark_call
from skillapp.calllog.retention import retention
from skillapp.config.languages import Language
from skillapp.errors import NotFound
from skillapp.health.series import measures_by, measures_in
from skillapp.models.review import Acknowledgement
from skillapp.monitoring.alerts.channels import list_channels
from skillapp.monitoring.alerts.ownership import operated_teams
from skillapp.monitoring.review.export import Format, file_name, shown_rows, write_review
from skillapp.monitoring.review.facts import Reads
from skillapp.monitoring.review.review import acknowledge, acknowledgement_of, reopen
from skillapp.monitoring.review.sample import sample_calls
from skillapp.monitoring.review.scope import Scope
from skillapp.monitoring.review.sections import Section
from skillapp.monitoring.review.tables import accuracy_section
from skillapp.monitoring.review.weekly import send_review, weekly_review
from skillapp.monitoring.review.weeks import Week, read_week
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import ChangesForm, saving
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_filter import TeamFilter

_FIRST_FINDINGS = 7
_FIRST_ROWS = 25


class NoteForm(ChangesForm):
    note = forms.CharField(
        label=gettext_lazy("What will be done?"),
        help_text=gettext_lazy("The next week's review shows this note, and says whether the figure improved."),
        required=False,
        max_length=LONGEST_NOTE,
        widget=forms.Textarea({"rows": 3, "autofocus": True}),
    )

    def __init__(self, finding: str, taken: Acknowledgement | None, data: Any = None) -> None:
        super().__init__(data, initial={"note": taken.note if taken else ""}, auto_id=f"take-{finding}-%s")


@page(Right.VIEW, anywhere=True)
def review_page(request: PageRequest) -> HttpResponse:
    team_filter = TeamFilter.of(request)
    review = weekly_review(_week(request), actor=request.actor, teams=team_filter.teams)
    channels = list_channels(actor=request.actor).filter(team__in=operated_teams(request.actor))
    findings = [(each, NoteForm(each.topic.id, each.acknowledgement)) for each in review.findings]
    context = {
        "review": review,
        "week": review.week,
        "total": shown_rows(review.total)[0],
        "findings": findings[:_FIRST_FINDINGS],
        "more_findings": findings[_FIRST_FINDINGS:],
        "tables": [_table(section, request) for section in review.sections],
        "channels": channels if team_filter.teams is None else channels.filter(team__in=["", *team_filter.teams]),
        "team_filter": team_filter,
        "team_query": _team_query(request),
    }
    return render(request, "review/review.html", context)


@page(Right.VIEW, anywhere=True)
def download(request: PageRequest, format: str) -> HttpResponse:
    if format not in list(Format):
        raise NotFound(_("The review is written as html, md, csv or json."))
    chosen = Format(format)
    with translation.override(Language.ENGLISH if chosen is Format.JSON else translation.get_language()):
        review = weekly_review(_week(request), actor=request.actor, teams=TeamFilter.of(request).teams)
        content = write_review(review, chosen)
    headers = {"Content-Disposition": content_disposition_header(True, file_name(review, chosen)) or ""}
    return HttpResponse(content, chosen.media_type, headers=headers)


@page(Right.PUBLISH, anywhere=True)
@require_POST
def take(request: PageRequest, finding: str) -> HttpResponse:
    week = _week(request)
    taken = acknowledgement_of(week, finding)
    if taken:  # its note is about to be shown
        authorize(request.actor, Right.PUBLISH, taken.skill)
    if "reopen" not in request.POST:
        form = NoteForm(finding, taken, request.POST)
        with saving(form):
            if form.changes() or not taken:
                acknowledge(week, finding, form.cleaned_data["note"], actor=request.actor)
        messages.success(request, _("The finding is acknowledged."))
    elif taken:
        lost = _("The note by %(name)s is removed: “%(note)s”") % {"name": taken.by, "note": taken.note}
        follows = _("The next week's review will not say whether it improved.")
        reason = confirm(request, _("Reopen this finding?"), follows, lost if taken.note else "", label=_("Reopen"))
        reopen(week, finding, actor=request.actor, reason=reason)
        messages.success(request, _("The finding is open again."))
    else:
        messages.info(request, _("The finding was open already."))
    return redirect(f"{week.path}{_team_query(request)}#finding-{finding}")


@page(Right.OPERATE, anywhere=True)
@require_POST
def send(request: PageRequest) -> HttpResponse:
    chosen = [int(text) for text in request.POST.getlist("channel") if text.isdecimal() and len(text) < 19]
    send_review(_week(request), chosen, actor=request.actor, teams=TeamFilter.of(request).teams)
    messages.success(request, _("The review is on its way."))
    return redirect("alert-deliveries")


@page(Right.VIEW, anywhere=True)
def sample(request: PageRequest) -> HttpResponse:
    week, team_filter = _week(request), TeamFilter.of(request)
    scope = Scope.of(request.actor, team_filter.teams)
    context = {"week": week, "table": _table(accuracy_section(week, scope, Reads()), request)}
    if request.htmx:
        return render(request, "review/accuracy.html", context)
    skill, asked = request.GET.get("skill", ""), request.GET.get("draw", "")[:6]
    draw = int(asked) if asked.isdecimal() else 1
    if team_filter.choices and not scope.shows(skill) and "team" in request.GET:
        skill = ""  # it was chosen before the team was changed
    calls = sample_calls(week, actor=request.actor, teams=None if skill else team_filter.teams, skill=skill, draw=draw)
    marks = marks_of(calls)
    context |= {
        "rows": [(call, marks.get(call.id)) for call in calls],
        "skill": skill,
        "skill_names": sorted(filter(scope.reads, measures_by("skill", [week.period])))[:500],
        "team_filter": team_filter,
        "team_query": _team_query(request),
        "closed": bool(scope.shown) and not scope.readable,
        "next_draw": draw + 1,
        "kept_days": retention().call_days,
    }
    return render(request, "review/sample.html", context)


@page(Right.CALL, anywhere=True)
@require_POST
def mark(request: PageRequest) -> HttpResponse:
    call_id, given, feedback = request.POST.get("call", ""), request.POST.get("mark", ""), None
    if given == "none":
        unmark_call(call_id, actor=request.actor)
    else:
        feedback = mark_call(call_id, given, actor=request.actor)
    response = render(request, "review/mark.html", {"feedback": feedback})
    response["HX-Trigger"] = "marked"
    return response


def _week(request: PageRequest) -> Week:
    """By default the last whole week. A console that is newer than that shows this one."""
    if asked := request.GET.get("week", ""):
        return read_week(asked)
    last, this = Week.last(), read_week("this")
    *earlier, now = measures_in([last.before, last.period, this.period])
    return this if now.calls and not any(measures.calls for measures in earlier) else last


def _team_query(request: PageRequest) -> str:
    """What keeps a link on the teams that were chosen."""
    return f"&{urlencode({'team': team})}" if (team := request.GET.get("team")) else ""


def _table(section: Section, request: PageRequest) -> dict[str, Any]:
    rows = shown_rows(section, None if request.GET.get("all") == section.key else _FIRST_ROWS)
    return {"section": section, "rows": rows, "hidden": len(section.rows) - len(rows)}


urlpatterns = [
    path("review/", review_page, name="review"),
    path("review/report.<str:format>", download, name="review-file"),
    path("review/findings/<slug:finding>/", take, name="review-finding"),
    path("review/send/", send, name="review-send"),
    path("review/sample/", sample, name="review-sample"),
    path("review/sample/mark/", mark, name="review-mark"),
]
