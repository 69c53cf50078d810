"""The calls that wait for approval, and the page on which one is decided."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Right
from skillapp.calllog.masking import MASK
from skillapp.calllog.queries import PAYLOADS, get_call
from skillapp.calls.waiting import decisions, inbox
from skillapp.calls.waiting.legible import legible, rows
from skillapp.errors import Conflict, Malformed, NotFound
from skillapp.models.catalog import Skill
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.markup import json_text

PAGE_SIZE = 25
_DECISIONS = {
    "approve": (decisions.approve_call, _("The call to %(skill)s is approved.")),
    "deny": (decisions.deny_call, _("The call to %(skill)s is denied, and will not run.")),
    "withdraw": (decisions.cancel_call, _("The call to %(skill)s is withdrawn.")),
}


class DecisionForm(forms.Form):
    # In a field of one line, Enter would press the first button.
    reason = forms.CharField(
        label=_("Reason"),
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 2}),
        help_text=_("Kept with the call and in the audit log. If you deny it, the caller is told this."),
    )


@page(Right.VIEW, anywhere=True)
def approvals(request: PageRequest) -> HttpResponse:
    skill = request.GET.get("skill", "")
    pending = inbox.awaiting_approval(request.actor, skill)
    # Only ids are sorted and skipped over, since a row holds its arguments.
    shown = Paginator(pending.values_list("pk", flat=True), PAGE_SIZE).get_page(request.GET.get("page"))
    rows = pending.filter(pk__in=list(shown)).iterator(chunk_size=2)
    waiting = [_listed(inbox.request_in(stored, request.actor)) for stored in rows]
    return render(request, "approvals/list.html", {"page": shown, "waiting": waiting, "only": skill})


def _listed(asked: inbox.ApprovalRequest) -> dict[str, Any]:
    """Only the start of the arguments is kept, so that a page of large ones is never in memory at once."""
    return dict(asked) | {"arguments": json_text(asked.arguments, None)[:400] if asked.arguments else ""}


@page(Right.VIEW, anywhere=True)
def approval(request: PageRequest, call_id: str) -> HttpResponse:
    try:
        stored = decisions.get_readable(call_id, actor=request.actor)
    except NotFound:
        # A notice's link outlasts the stored call.
        return redirect("call", get_call(call_id, actor=request.actor, without=PAYLOADS).id)
    if stored.approval is None:
        return redirect("call", stored.pk)
    if request.method == "POST":
        return _decide(request, call_id, stored.skill)
    asked = inbox.detail_of(stored, request.actor)
    context: dict[str, Any] = {
        "asked": asked,
        "skill": Skill.objects.filter(name=asked.skill).first(),
        "own": decisions.is_caller(stored, request.actor),
        "may_withdraw": stored.actor_id == request.actor.id or decisions.may_decide(stored, request.actor),
        "earlier": inbox.earlier_calls(asked, actor=request.actor),
        "form": DecisionForm(),
    }
    return render(request, "approvals/approval.html", context | _arguments(asked))


def _arguments(asked: inbox.ApprovalRequest) -> dict[str, Any]:
    listed = list(rows(asked.arguments or {}))
    texts = [asked.query, asked.user_id, *(text for row in listed for text in row)]
    return {
        "rows": listed,
        "revealed": any(legible(text) != text for text in texts),
        "masked": any(MASK in value for _, value in listed),
    }


def _decide(request: PageRequest, call_id: str, skill: str) -> HttpResponse:
    if (chosen := _DECISIONS.get(request.POST.get("decision", ""))) is None:
        raise Malformed(gettext("The form could not be read."), hint=gettext("Reload the page."))
    (decide, done), form = chosen, DecisionForm(request.POST)
    try:
        with saving(form):
            decide(call_id, actor=request.actor, reason=form.cleaned_data["reason"])
    except Conflict as conflict:
        messages.error(request, conflict.text)
        return redirect("approval", call_id)
    messages.success(request, done % {"skill": skill})
    return redirect("approvals")


urlpatterns = [
    path("approvals/", approvals, name="approvals"),
    path("approvals/<str:call_id>/", approval, name="approval"),
]
