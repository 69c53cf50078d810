"""Follows a playground call that waits for approval or runs for long, until its result is there."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _

from skillapp.access.actor import Right
from skillapp.calllog.record import CallRecord
from skillapp.calls.request import Answer
from skillapp.calls.waiting.decisions import cancel_call, fetch_result, get_stored
from skillapp.errors import Conflict, NotFound
from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.guard import PageRequest, page


@dataclass(frozen=True)
class ShownAnswer:
    status: int
    envelope: dict[str, Any]
    record: CallRecord | Call | None
    stored: StoredCall | None = None
    """It is set until the call is done."""
    collected: bool = False
    """It answers an earlier request, whose result nobody had fetched."""

    @property
    def seen(self) -> str:
        """Changes with what the page shows of a call that is not done."""
        state = self.stored and [self.stored.state, self.stored.begun, self.stored.cancelled_by, self.stored.progress]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()[:16]


@page(Right.CALL, anywhere=True)
def follow(request: PageRequest, call_id: str) -> HttpResponse:
    try:
        answer = fetch_result(call_id, request.actor)
    except NotFound as refusal:
        return render(request, "playground/lost.html", {"refusal": refusal})
    if request.method == "POST" and answer.status == 202:
        _cancel(request, call_id)
        answer = fetch_result(call_id, request.actor)
    now = shown(answer)
    if request.method == "GET" and now.stored and now.seen == request.GET.get("seen"):
        return HttpResponse(status=204)
    return render(request, "playground/answer.html", {"answer": replace(now, collected=False)})


def shown(answer: Answer) -> ShownAnswer:
    """A stored call has no record with its answer, so that is read from the log."""
    call_id, plain = answer.envelope["call_id"], ShownAnswer(answer.status, answer.envelope, answer.record)
    if answer.status == 202:
        return replace(plain, stored=get_stored(call_id))
    if answer.record is None and call_id:
        logged = Call.objects.filter(id=call_id).defer("arguments", "result", "context").first()
        return replace(plain, record=logged, collected=True)
    return plain


def _cancel(request: PageRequest, call_id: str) -> None:
    if (stored := get_stored(call_id)).begun and not stored.repeatable:
        warning = _("This skill may write. What it has done so far is not undone.")
        confirm(request, _("Cancel the call?"), warnings=[warning], label=_("Cancel the call"), reason="none")
    with suppress(Conflict):  # it has just ended, and its result is shown
        cancel_call(call_id, actor=request.actor)


urlpatterns = [path("playground/follow/<str:call_id>/", follow, name="playground-follow")]
