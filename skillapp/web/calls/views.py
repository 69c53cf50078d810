"""The call log, one call, and one conversation."""

from typing import Any
from urllib.parse import quote, urlencode

from django.contrib import messages
from django.db.models import Count, Max, Min, Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from skillapp.access.actor import Right
from skillapp.access.teams import skills_allowed
from skillapp.calllog.export import Format
from skillapp.calllog.feedback import mark_call, marks_of, unmark_call
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.queries import PAYLOADS, get_call, list_calls, previews, result_starts, visible_calls
from skillapp.calllog.record import CANCELLED, Outcome, Source
from skillapp.calllog.retention import retention
from skillapp.calllog.storage import fitted
from skillapp.calllog.streaming import export_download
from skillapp.calls.waiting.running import find_unfinished
from skillapp.config.settings import TRACE_ID, read_settings
from skillapp.errors import NotFound, Refusal
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.results.shortening import is_whole
from skillapp.web.calls.forms import CallMarkForm
from skillapp.web.calls.presenters import FLAGS, VERSION_REASONS, WAS_CANCELLED, WHO_ACTS, applied_filters
from skillapp.web.calls.running_views import running_beside, running_call_page
from skillapp.web.ui.components import OUTCOMES
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.filters import read_filter
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, about_skill, page
from skillapp.web.ui.team_filter import ALL, TeamFilter

_MOST_CHILDREN = 200
_SET = "set_"


@page(Right.VIEW, anywhere=True)
def call_list(request: PageRequest) -> HttpResponseBase:
    if any(name.startswith(_SET) for name in request.GET):
        return redirect(f"{request.path}?{_with_filters_set(request)}")
    chosen = _chosen(request)
    if chosen.text and Call.objects.filter(id=fitted(chosen.text.strip())).exists():
        return redirect("call", chosen.text.strip())
    calls = list_calls(chosen, actor=request.actor, cursor=request.GET.get("cursor", ""), payloads=False)
    marks = marks_of(calls.items)
    context = {
        "chosen": chosen,
        "applied": applied_filters(chosen, request.GET),
        "rows": [(call, marks.get(call.id)) for call in calls.items],
        "next": calls.next,
        "outcomes": [(outcome, label) for outcome, (_, label, _) in OUTCOMES.items()],
        "flags": [(kind, label) for kind, (label, _) in FLAGS.items()],
        "sources": list(Source),
        "skill_names": _skill_names(skills_allowed(request.actor, Right.VIEW, "name")),
        "team_filter": TeamFilter.of(request, ALL).within(request.actor, Right.VIEW),
        "kept_days": retention().call_days,
        **running_beside(chosen, request.actor),
    }
    return render(request, "calls/list.html", context)


@page(Right.VIEW, anywhere=True)
def export(request: PageRequest, format: str) -> HttpResponseBase:
    if format not in list(Format):
        raise NotFound(_("The log is exported as jsonl or csv."))
    return export_download(request, _chosen(request), Format(format), actor=request.actor)


@page(Right.VIEW, anywhere=True)
def call_page(request: PageRequest, call_id: str) -> HttpResponse:
    if stored := find_unfinished(call_id, actor=request.actor):
        return running_call_page(request, stored)
    if request.htmx.trigger == "running-call":  # the call that was being watched has ended
        return HttpResponseClientRefresh()
    call = get_call(call_id, actor=request.actor)
    about_skill(request, call.skill)
    children = list(previews(Call.objects.filter(parent_id=call.id)).order_by("at", "seq")[:_MOST_CHILDREN])
    skill, feedback = Skill.objects.filter(name=call.skill).first(), marks_of([call]).get(call.id)
    cancelled = (call.outcome, call.error_code) == (Outcome.REFUSED, CANCELLED)
    has_arguments = call.arguments is not None and is_whole(call.arguments)
    context = {
        "call": call,
        "skill": skill,
        "replayable": skill is not None and not skill.retired and has_arguments,
        "meaning": WAS_CANCELLED if cancelled else OUTCOMES[Outcome(call.outcome)][2],
        "who_acts": None if cancelled else WHO_ACTS.get(call.outcome),
        "version_reason": VERSION_REASONS.get(call.version_reason, call.version_reason),
        "parent": previews(Call.objects.filter(id=call.parent_id)).first() if call.parent_id else None,
        "fallback": next((child for child in children if child.id == call.fallback_id), None),
        **_steps(call, [child for child in children if child.id != call.fallback_id]),
        **_trace_link(call),
        "feedback": feedback,
        "form": CallMarkForm(feedback),
        "skill_names": _skill_names(Q()),
    }
    return render(request, "calls/call.html", context)


@page(Right.CALL, anywhere=True)
@require_POST
def mark(request: PageRequest, call_id: str) -> HttpResponse:
    call = get_call(call_id, actor=request.actor, without=PAYLOADS)
    about_skill(request, call.skill)
    feedback = marks_of([call]).get(call.id)
    if request.POST.get("mark") != "none":
        form = CallMarkForm(feedback, request.POST)
        with saving(form, at="right_skill"):
            mark_call(call_id, actor=request.actor, **form.cleaned_data)
        messages.success(request, _("The call was marked."))
    elif feedback is None:
        messages.info(request, _("The mark had been removed already."))
    else:
        if feedback.marked_by != request.actor.name:
            question = _("Remove the mark that %(name)s gave?") % {"name": feedback.marked_by}
            lost = feedback.note and _("Its note goes with it: “%(note)s”") % {"note": feedback.note}
            confirm(request, question, lost, label=_("Remove"), danger=True, reason="none")
        unmark_call(call_id, actor=request.actor)
        messages.success(request, _("The mark was removed."))
    return redirect("call", call_id)


@page(Right.VIEW, anywhere=True)
def session(request: PageRequest, session_id: str) -> HttpResponse:
    chosen, cursor = CallFilter.read({"session_id": session_id}), request.GET.get("cursor", "")
    calls = list_calls(chosen, actor=request.actor, cursor=cursor, oldest_first=True, payloads=False)
    if not calls.items:
        hint = _("Calls are kept for %(days)d days.") % {"days": retention().call_days}
        raise NotFound(_("The log has no calls in the session %(id)r.") % {"id": session_id[:100]}, hint=hint)
    summary = visible_calls(chosen, actor=request.actor).aggregate(
        calls=Count("seq"),
        failed=Count("seq", filter=~Q(outcome=Outcome.OK)),
        skills=Count("skill", distinct=True),
        first=Min("at"),
        last=Max("at"),
    )
    marks, results = marks_of(calls.items), result_starts(calls.items)
    rows = [(call, marks.get(call.id), results.get(call.seq)) for call in calls.items]
    context = {"session_id": session_id, "calls": calls.items, "rows": rows, "next": calls.next, "summary": summary}
    return render(request, "calls/session.html", context)


def _trace_link(call: Call) -> dict[str, str]:
    """A mistake in the setting is shown in the link's place, and leaves the rest of the page alone."""
    try:
        return {"trace_url": read_settings().trace_url.replace(TRACE_ID, quote(call.trace_id or "", safe=""))}
    except Refusal as refusal:
        return {"trace_url_problem": refusal.message}


def _with_filters_set(request: HttpRequest) -> str:
    """The form's fields add to the filters in force. Those left empty stay out of the address."""
    given = sorted(request.GET.dict().items(), key=lambda item: item[0].startswith(_SET))
    filters = {name.removeprefix(_SET): value.strip() for name, value in given if value.strip()}
    return urlencode({name: value for name, value in filters.items() if (name, value) != ("team", ALL)}, safe=":,")


def _chosen(request: HttpRequest) -> CallFilter:
    return read_filter(CallFilter, request.GET.dict() | {"outcome": request.GET.getlist("outcome")})


def _skill_names(among: Q) -> list[str]:
    return list(Skill.objects.filter(among, retired=False).order_by("name").values_list("name", flat=True)[:500])


def _steps(call: Call, steps: list[Call]) -> dict[str, Any]:
    starts = [max((step.at - call.at).total_seconds() * 1000, 0) for step in steps]
    ends = [start + (step.latency_ms or 0) for start, step in zip(starts, steps, strict=True)]
    return {"steps": list(zip(steps, starts, strict=True)), "steps_ms": max([call.latency_ms or 0, *ends])}


urlpatterns = [
    path("calls/", call_list, name="calls"),
    path("calls/export.<str:format>", export, name="calls-export"),
    path("calls/<str:call_id>/", call_page, name="call"),
    path("calls/<str:call_id>/mark/", mark, name="call-mark"),
    path("sessions/<path:session_id>/", session, name="session"),
]
