"""The calls that are running: their list on Calls, the page of one, and cancelling it."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed, authorize
from skillapp.calllog.filters import CallFilter
from skillapp.calls.outcomes import EFFECT_UNKNOWN
from skillapp.calls.waiting.answers import after_effect
from skillapp.calls.waiting.decisions import cancel_call, may_decide
from skillapp.calls.waiting.requests import record_of
from skillapp.calls.waiting.running import running_calls
from skillapp.models.fields import storable
from skillapp.models.stored_calls import StoredCall
from skillapp.web.calls.presenters import VERSION_REASONS
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.guard import PageRequest, about_skill, back, page

_MOST_SHOWN = 20


def running_beside(chosen: CallFilter, actor: Actor) -> dict[str, Any]:
    """The context of the list. A running call has no outcome or latency yet, so other filters hide it."""
    return {} if chosen.model_dump(exclude_defaults=True, exclude={"skill"}) else _listed(actor, chosen.skill)


@page(Right.VIEW, anywhere=True)
def running_list(request: PageRequest) -> HttpResponse:
    return render(request, "calls/running.html", _listed(request.actor, request.GET.get("skill", "")))


def running_call_page(request: PageRequest, stored: StoredCall) -> HttpResponse:
    decides_only = not allowed(request.actor, Right.VIEW, stored.skill)
    if stored.approval and (stored.state == StoredCall.State.PENDING or decides_only):
        return redirect("approval", stored.pk)
    about_skill(request, stored.skill)
    call = record_of(stored)
    context = {
        "stored": stored,
        "call": call,
        "running": True,
        "version_reason": VERSION_REASONS.get(call.version_reason, call.version_reason),
    }
    return render(request, "calls/running_call.html", context)


@page(Right.VIEW, anywhere=True)
@require_POST
def cancel(request: PageRequest, call_id: str) -> HttpResponseBase:
    stored = StoredCall.objects.filter(pk=storable(call_id)).exclude(state=StoredCall.State.DONE).first()
    if stored is None:
        messages.info(request, _("The call had already ended."))
        return back(request, reverse("calls"))
    if stored.actor_id != request.actor.id and not may_decide(stored, request.actor):
        authorize(request.actor, Right.OPERATE, stored.skill)
    may_write = stored.state == StoredCall.State.RUNNING and after_effect(stored) == EFFECT_UNKNOWN
    reason = confirm(
        request,
        _("Stop this call to %(skill)s?") % {"skill": stored.skill},
        _("Its caller, %(caller)s, is told that it was cancelled.") % {"caller": stored.caller},
        warnings=[_("This skill may write. What it has done so far is not undone.")] if may_write else [],
        label=_("Stop the call"),
        danger=True,
    )
    cancel_call(call_id, actor=request.actor, reason=reason)
    messages.success(request, _("The call was cancelled."))
    return back(request, reverse("calls"))


def _listed(actor: Actor, skill: str) -> dict[str, Any]:
    calls = running_calls(actor, skill)
    shown = list(calls[:_MOST_SHOWN])
    more = calls.count() - _MOST_SHOWN if len(shown) == _MOST_SHOWN else 0
    return {"running_calls": shown, "more_running": more, "running_skill": skill}


urlpatterns = [
    path("running-calls/", running_list, name="running-calls"),
    path("calls/<str:call_id>/cancel/", cancel, name="call-cancel"),
]
