"""Calling a skill by hand."""

from dataclasses import replace
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.teams import skills_allowed
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.queries import get_call, visible_calls
from skillapp.calllog.record import Source
from skillapp.calls.request import Answer, CallRequest
from skillapp.catalog.lookup import version_numbers
from skillapp.config.message import translated
from skillapp.errors import Malformed, Refusal
from skillapp.kinds.registry import callable_kinds
from skillapp.models.catalog import Skill
from skillapp.results.file_urls import without_file_urls
from skillapp.runtime.current import current_runtime
from skillapp.web.playground.argument_errors import FieldError, place_problems
from skillapp.web.playground.examples import worked_examples
from skillapp.web.playground.follow_views import shown
from skillapp.web.playground.forms import CallerForm, DraftCall
from skillapp.web.playground.schema_form import without_blanks
from skillapp.web.skills.filters import matching, search_words
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.guard import PageRequest, about_skill, page
from skillapp.web.ui.markup import json_diff

_LONG_SECONDS = 60
"""A skill with a longer timeout runs as a stored call, so that the page shows its progress and holds no connection."""


@page(Right.CALL, anywhere=True)
def playground(request: PageRequest) -> HttpResponse:
    call_id = request.GET.get("call")
    logged = get_call(call_id, actor=request.actor, without=("result", "attempts")) if call_id else None
    if not logged and not request.GET.get("skill"):
        return _choose(request)
    about_skill(request, logged.skill if logged else request.GET["skill"])
    draft = DraftCall.from_log(logged, request.GET) if logged else DraftCall.from_address(request.GET)
    context = _editor(draft) | _recent(request, draft) | {"logged": logged}
    return render(request, "playground/playground.html", context)


@page(Right.CALL, anywhere=True)
@require_POST
def edit(request: PageRequest) -> HttpResponse:
    draft = _posted(request)
    draft.take_example(request.POST.get("example", ""))
    draft.show_as(request.POST.get("show", ""))
    return render(request, "playground/request.html", _editor(draft))


@page(Right.CALL, anywhere=True)
@require_POST
def run(request: PageRequest) -> HttpResponse:
    draft = _posted(request)
    try:
        answers = _call(request, draft)
    except Refusal as refusal:
        errors = [{"ids": [f"id_{each['field']}"], "message": translated(each["message"])} for each in refusal.fields]
        return render(request, "playground/result.html", {"refusal": refusal, "errors": errors})
    context = {"draft": draft, "errors": _errors(draft, answers[0]), **_recent(request, draft)}
    context |= {"answers": [*map(shown, answers)], "waits": any(answer.status == 202 for answer in answers)}
    if draft.against and not context["waits"]:
        context["difference"] = json_diff(*(_compared(answer) for answer in answers))
    return render(request, "playground/result.html", context)


def _posted(request: PageRequest) -> DraftCall:
    if name := request.POST.get("skill"):
        about_skill(request, name)
    return DraftCall.from_form(request.POST, current_runtime().limits)


def _choose(request: PageRequest) -> HttpResponse:
    query = search_words(request)
    skills = Skill.objects.filter(retired=False, kind__in=callable_kinds()).order_by("key")
    skills = skills.filter(skills_allowed(request.actor, Right.CALL, "name"))
    listed = Paginator(matching(skills, query, request.actor), 20).get_page(request.GET.get("page"))
    return render(request, "playground/choose.html", {"query": query, "page": listed})


def _editor(draft: DraftCall) -> dict[str, Any]:
    spec = draft.spec
    return {
        "draft": draft,
        "skill": draft.skill,
        "spec": spec,
        "numbers": version_numbers(draft.skill),
        "examples": worked_examples(spec)[:8],
        "controls": draft.controls(),
        "caller": draft.caller,
    }


def _recent(request: PageRequest, draft: DraftCall) -> dict[str, Any]:
    calls = visible_calls(CallFilter(skill=draft.skill.name), actor=request.actor).order_by("-at", "-seq")
    recent = calls.only("id", "at", "outcome", "arguments")[:6]
    return {"skill": draft.skill, "recent": [(call, draft.masked(call.arguments)) for call in recent]}


def _call(request: PageRequest, draft: DraftCall) -> list[Answer]:
    if draft.problem:
        raise Malformed(draft.problem, fields=[{"field": "raw", "message": draft.problem}])
    caller, arguments = CallerForm(request.POST).caller(), without_blanks(draft.arguments)
    if draft.against and draft.may_write:
        consequence = _("This skill changes things, and both %(first)s and %(second)s will run for real.")
        numbers = {"first": draft.version.number, "second": draft.against.number}
        confirm(request, _("Write twice?"), consequence % numbers, label=_("Run both"), reason="none")
    # Two versions side by side are compared, and so are waited for.
    detached = draft.spec.timeout > _LONG_SECONDS and not draft.against
    call = CallRequest(draft.skill.name, arguments, request.actor, caller, Source.PLAYGROUND, detached=detached)
    return [current_runtime().call(replace(call, version=version.number)) for version in draft.versions]


def _errors(draft: DraftCall, answer: Answer) -> list[FieldError]:
    error = answer.envelope["error"]
    if not error or error["code"] != "INVALID_ARGUMENTS" or answer.ran:
        return []
    return place_problems(error["fields"], draft.controls(), otherwise="id_raw")


def _compared(answer: Answer) -> dict[str, Any]:
    return {part: without_file_urls(answer.envelope[part]) for part in ("outcome", "data", "error")}


urlpatterns = [
    path("playground/", playground, name="playground"),
    path("playground/edit/", edit, name="playground-edit"),
    path("playground/run/", run, name="playground-run"),
]
