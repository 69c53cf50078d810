"""The log of dispatches, and feedback on them."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import skills_allowed
from skillapp.agent.dispatch.feedback import keep_request, kept_requests, mark_dispatch, may_mark, names_instructions
from skillapp.agent.dispatch.log import DispatchFilter, calls_of, find_dispatches, get_dispatch
from skillapp.discovery.listing import Asker
from skillapp.errors import Conflict
from skillapp.models.agent import Dispatch
from skillapp.models.calls import Feedback
from skillapp.runtime.current import current_runtime
from skillapp.web.agent.presenters import ENDINGS, STAGES, ending_of, model_in_use
from skillapp.web.calls.forms import DispatchMarkForm
from skillapp.web.ui.filters import read_filter
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, back, page

_PER_PAGE = 50
_NAMES_OFFERED = 500


@page(Right.VIEW, anywhere=True)
def dispatch_list(request: PageRequest) -> HttpResponse:
    wanted = read_filter(DispatchFilter, request.GET)
    found = find_dispatches(wanted, actor=request.actor).defer("arguments", "candidates", "stages", "answer")
    shown = Paginator(found, _PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "page": shown,
        "rows": [(dispatch, ending_of(dispatch), may_mark(request.actor, dispatch)) for dispatch in shown],
        "wanted": wanted,
        "filtered": bool(wanted.model_fields_set),
        "endings": [(ending.value, label) for ending, (label, _tone) in ENDINGS.items()],
    }
    return render(request, "agent/dispatches.html", context | model_in_use())


@page(Right.VIEW, anywhere=True)
def dispatch_page(request: PageRequest, dispatch_id: str) -> HttpResponse:
    dispatch = get_dispatch(dispatch_id, actor=request.actor)
    listing, calls = (
        current_runtime().discovery.listed(current_runtime().snapshot, Asker(request.actor)),
        calls_of(dispatch, actor=request.actor),
    )
    reads = dispatch.route == Dispatch.Route.AGENT
    eligible = [name for name, version in listing.versions.items() if reads or version.spec.callable]
    marks = Feedback.objects.filter(skills_allowed(request.actor, Right.VIEW)).in_bulk(
        [call["call_id"] for call in calls if call["call_id"]], field_name="call_id"
    )
    feedback = getattr(dispatch, "feedback", None)
    context = {
        "dispatch": dispatch,
        "ending": ending_of(dispatch),
        "feedback": feedback,
        "keepable": feedback and feedback.request and not names_instructions(feedback),
        "may_keep": feedback and allowed(request.actor, Right.PUBLISH, feedback.right_skill),
        "may_mark": may_mark(request.actor, dispatch),
        "form": DispatchMarkForm(dispatch),
        "calls": [call | {"feedback": marks.get(call["call_id"])} for call in calls],
        "stages": _stages(dispatch),
        "names": [name for name in dict.fromkeys([*dispatch.candidates, *eligible]) if name != dispatch.skill][
            :_NAMES_OFFERED
        ],
    }
    return render(request, "agent/dispatch.html", context)


@page(Right.CALL, anywhere=True)
@require_POST
def mark(request: PageRequest, dispatch_id: str) -> HttpResponseBase:
    form = DispatchMarkForm(get_dispatch(dispatch_id, actor=request.actor), request.POST)
    with saving(form, at="right_skill", unless=(Conflict,)):
        said = form.cleaned_data
        mark_dispatch(
            dispatch_id,
            said["right_skill"],
            actor=request.actor,
            snapshot=current_runtime().snapshot,
            live_feedback=current_runtime().feedback,
            note=said["note"],
            wrong_answer=said["mark"] == "wrong_answer",
        )
    messages.success(request, _("The feedback is saved."))
    return back(request)


@page(Right.CALL, anywhere=True)
@require_POST
def mark_right(request: PageRequest, dispatch_id: str) -> HttpResponseBase:
    """The list offers this only for a dispatch with no feedback, so any that it has was given meanwhile."""
    dispatch = get_dispatch(dispatch_id, actor=request.actor)
    if feedback := getattr(dispatch, "feedback", None):
        message = _("%(name)s has given feedback on this dispatch meanwhile.") % {"name": feedback.marked_by}
        raise Conflict(message, hint=_("Open the dispatch to change it."))
    mark_dispatch(
        dispatch_id,
        dispatch.skill,
        actor=request.actor,
        snapshot=current_runtime().snapshot,
        live_feedback=current_runtime().feedback,
    )
    messages.success(request, _("The feedback is saved."))
    return back(request)


@page(Right.PUBLISH, anywhere=True)
@require_POST
def keep(request: PageRequest, dispatch_id: str) -> HttpResponseBase:
    kept = keep_request(
        dispatch_id, request.POST.get("use", ""), actor=request.actor, live_feedback=current_runtime().feedback
    ).kept_as
    said = {"example": _("It is now an example."), "case": _("It is now a regression case.")}
    messages.success(request, said.get(kept, _("It is no longer kept.")))
    return back(request)


@page(Right.VIEW, anywhere=True)
def kept(request: PageRequest) -> HttpResponse:
    shown = Paginator(kept_requests(actor=request.actor), _PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "agent/kept.html", {"page": shown})


def _stages(dispatch: Dispatch) -> list[dict[str, Any]]:
    stages, start = [], 0.0
    for stage in dispatch.stages:
        stages.append(stage | {"label": STAGES[stage["name"]], "start": start})
        start += stage["ms"]
    return stages


urlpatterns = [
    path("dispatches/", dispatch_list, name="dispatches"),
    path("dispatches/kept/", kept, name="dispatches-kept"),
    path("dispatches/<str:dispatch_id>/", dispatch_page, name="dispatch"),
    path("dispatches/<str:dispatch_id>/mark/", mark, name="dispatch-mark"),
    path("dispatches/<str:dispatch_id>/right/", mark_right, name="dispatch-right"),
    path("dispatches/<str:dispatch_id>/keep/", keep, name="dispatch-keep"),
]
