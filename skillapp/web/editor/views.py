"""Writing a skill in the browser."""

from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.access.policy_store import read_policy
from skillapp.catalog.comparison import compare_files
from skillapp.catalog.lookup import get_skill, get_version, shown_version
from skillapp.config.message import joined, translated
from skillapp.errors import Conflict, Refusal
from skillapp.models.catalog import Version
from skillapp.publishing.editing.drafts import Draft, catch_up, draft_of, last_published, published_meanwhile
from skillapp.publishing.editing.editor import SOURCE, Editing, Review
from skillapp.publishing.report import Published
from skillapp.runtime.current import current_runtime
from skillapp.spec.diagnostics import Problem, Unloadable
from skillapp.web.editor.drafts import browser_state, editor_page, open_editor, preview, read_draft
from skillapp.web.editor.templates import TEMPLATES
from skillapp.web.playground.examples import example_arguments
from skillapp.web.playground.forms import CallerForm, json_object
from skillapp.web.ui.guard import PageRequest, about_skill, page
from skillapp.web.ui.markup import json_text


@page(Right.PUBLISH, anywhere=True)
def new(request: PageRequest) -> HttpResponse:
    if name := request.GET.get("copy"):
        authorize(request.actor, Right.VIEW, name)
        note = _("This is a copy of %(name)s. Give it a name of its own.") % {"name": name}
        return editor_page(request, Draft(shown_version(get_skill(name)).read_files()), note=note)
    if template := TEMPLATES.get(request.GET.get("start", "")):
        return open_editor(request, template.files_for(current_runtime().snapshot))
    return render(request, "editor/choose.html", {"templates": TEMPLATES})


@page(Right.PUBLISH)
def edit(request: PageRequest, name: str) -> HttpResponse:
    skill = get_skill(name)
    number = request.GET.get("version")
    version = get_version(skill, number) if number else last_published(skill)
    source = skill.versions.exclude(source=SOURCE).values_list("source", flat=True).last()
    return editor_page(request, draft_of(version), skill=skill, version=version, source=source)


@page(Right.PUBLISH, anywhere=True)
@require_POST
def check(request: PageRequest) -> HttpResponse:
    draft = _posted(request)
    review = Editing(draft, current_runtime().competing_skills(), actor=request.actor).review(
        install="install" in request.POST
    )
    return render(request, "editor/review.html", _reviewed(review) | {"meanwhile": published_meanwhile(draft)})


@page(Right.PUBLISH, anywhere=True)
@require_POST
def run(request: PageRequest) -> HttpResponse:
    try:
        arguments = json_object(request.POST.get("arguments", ""), _("The text of the arguments"))
        answer = Editing(_posted(request), current_runtime().competing_skills(), actor=request.actor).run(
            arguments, CallerForm(request.POST).caller(), current_runtime().call
        )
    except Refusal as refusal:
        return render(request, "playground/result.html", {"refusal": refusal})
    except Unloadable as refusal:
        return render(request, "editor/stopped.html", {"title": _("Nothing was called."), "errors": _errors(refusal)})
    return render(request, "playground/answer.html", {"answer": answer})


@page(Right.PUBLISH, anywhere=True)
@require_POST
def save(request: PageRequest) -> HttpResponse:
    draft = _posted(request)
    draft = replace(draft, follows=request.POST.get("follows", draft.follows))
    try:
        result = Editing(draft, current_runtime().competing_skills(), actor=request.actor).save()
    except Unloadable as refusal:
        # Their version may have taken the draft's number, and the conflict is then the thing to settle.
        if theirs := published_meanwhile(draft):
            return _conflict(request, draft, theirs, refusal)
        return render(request, "editor/stopped.html", {"title": _("Nothing was saved."), "errors": _errors(refusal)})
    except Conflict:
        if theirs := published_meanwhile(draft):
            return _conflict(request, draft, theirs)
        raise
    messages.success(request, _saved(result))
    for problem in result.reported().consequences:
        messages.warning(request, translated(joined(problem.reason, problem.fix)))
    response = HttpResponseClientRedirect(reverse("skill" if result.stable else "skill-versions", args=[result.name]))
    return trigger_client_event(response, "editor:saved")


@page(Right.PUBLISH, anywhere=True)
@require_POST
def merge(request: PageRequest) -> HttpResponse:
    draft, merged = catch_up(_posted(request), request.POST.get("version", ""))
    return render(request, "editor/merged.html", {"merge": merged, "state": browser_state(draft, request.actor)})


def _posted(request: PageRequest) -> Draft:
    draft = read_draft(request.POST.get("draft", ""), current_runtime().limits, request.actor)
    if draft.skill:
        about_skill(request, draft.skill)
    return replace(draft, team=request.POST.get("team") or None)


def _reviewed(review: Review) -> dict[str, Any]:
    problems = sorted(review.problems, key=lambda problem: problem.level != "error")
    context = {"review": review, "problems": problems, "errors": sum(each.level == "error" for each in problems)}
    if spec := review.spec:
        context["example"] = json_text(example_arguments(spec))
        context["preview"] = preview(spec)
        context["version_line"] = spec.lines.get("version") or spec.lines.get("metadata.version")
    return context


def _errors(refusal: Unloadable) -> list[Problem]:
    return [problem for problem in refusal.problems if problem.level == "error"]


def _conflict(request: PageRequest, draft: Draft, theirs: Version, refusal: Unloadable | None = None) -> HttpResponse:
    known = get_version(theirs.skill, draft.follows)
    context = {"theirs": theirs, "files": compare_files(known.read_files(), theirs.read_files())}
    return render(request, "editor/conflict.html", context | {"errors": _errors(refusal) if refusal else []})


def _saved(result: Published) -> str:
    values = {"name": result.name, "number": result.version}
    if result.status == "unchanged":
        return _("Nothing new was saved: %(number)s has this content already.") % values
    if result.stable and not get_skill(result.name).enabled:
        return _("%(name)s %(number)s is saved, and switched off. It takes no calls until it is enabled.") % values
    if result.stable:
        return _("%(name)s %(number)s is saved, and in service.") % values
    if read_policy().second_person:
        return _("%(name)s %(number)s is saved. It takes no calls until a second person approves it.") % values
    return _("%(name)s %(number)s is saved. It takes no calls until an operator releases it.") % values


urlpatterns = [
    path("editor/", new, name="skill-new"),
    path("editor/check/", check, name="editor-check"),
    path("editor/run/", run, name="editor-run"),
    path("editor/save/", save, name="editor-save"),
    path("editor/merge/", merge, name="editor-merge"),
    path("skills/<str:name>/edit/", edit, name="skill-edit"),
]
