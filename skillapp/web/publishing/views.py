"""Getting skills in and out: the Add skills page, an import's progress, preview and report, and a version as a zip."""

from collections import Counter
from dataclasses import replace
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.secrets import missing_secrets
from skillapp.errors import Refusal
from skillapp.models.catalog import Skill
from skillapp.models.imports import Import
from skillapp.publishing.adding import (
    Answers,
    add_again,
    add_source,
    import_previewed,
    left_out_before,
    replacement_warnings,
)
from skillapp.publishing.export import zip_version
from skillapp.publishing.imports import (
    get_import,
    known_sources,
    source_again,
)
from skillapp.publishing.publisher import CHOICES, PublishOptions
from skillapp.publishing.report import Report, ReportedSkill
from skillapp.spec.model import Effects
from skillapp.web.publishing.forms import AnswersForm, SourceForm
from skillapp.web.ui.components import EFFECTS, kind_label
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.context import rights_over
from skillapp.web.ui.forms import saving, show_refusal
from skillapp.web.ui.guard import PageRequest, page

PAGE_SIZE = 100
_STAGES = {
    "fetching": _("Fetching the files"),
    "reading": _("Reading the skills"),
    "publishing": _("Checking each skill"),
    "pruning": _("Retiring what is gone"),
}
_FIRST = ("refused", "published", "unchanged")
_STATES = {
    "refused": pgettext_lazy("import", "Refused"),
    "new": _("New"),
    "changed": _("Changed"),
    "unchanged": _("Unchanged"),
}
_HOLDS = {
    Import.Holds.FILES: _("Skills and Python tools"),
    Import.Holds.OPENAPI: _("An OpenAPI document"),
    Import.Holds.MCP_CONFIG: _("A list of MCP servers"),
    Import.Holds.MCP_SERVER: _("An MCP server"),
}


def _options(request: PageRequest, *, ask_first: bool = True) -> PublishOptions:
    chosen: dict[str, Any] = {name: name in request.POST for name in CHOICES}
    return PublishOptions(**chosen, ask_first=ask_first, reason=request.POST.get("reason", "").strip())


def _to_report(request: PageRequest, record: Import) -> HttpResponse:
    """The reason is kept for the import that follows, in case this import is a dry run."""
    request.session["import_reason"] = {str(record.pk): request.POST.get("reason", "")}
    return redirect("import", record.pk)


@page(Right.PUBLISH, anywhere=True)
def publish(request: PageRequest) -> HttpResponse:
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    form = SourceForm(*posted, actor=request.actor)
    if form.is_valid():
        options = replace(_options(request), team=form.cleaned_data.get("team") or None)
        try:
            return _to_report(request, add_source(form.source(), Answers(), options, actor=request.actor))
        except Refusal as refusal:
            show_refusal(form, refusal, at="file" if form.cleaned_data["file"] else "url")
    sources = Paginator(known_sources(actor=request.actor), 20).get_page(request.GET.get("page"))
    rows = [
        (record, source_again(record) is not None, rights_over(request.actor, OfTeam(record.team)))
        for record in sources
    ]
    context = {"form": form, "page": sources, "sources": rows, "choices": AnswersForm()}
    return render(request, "publishing/publish.html", context, status=422 if form.errors else 200)


@page(Right.PUBLISH, anywhere=True)
def show_import(request: PageRequest, number: int) -> HttpResponse:
    record = get_import(number, actor=request.actor)
    context: dict[str, Any] = {"import": record, "stage": _STAGES.get(record.stage, _("Waiting for its turn"))}
    if request.htmx:
        is_running = record.state == Import.State.RUNNING
        return render(request, "publishing/progress.html", context) if is_running else HttpResponseClientRefresh()
    source, template = source_again(record), "publishing/import.html"
    context |= {"can_repeat": source is not None, "found": _HOLDS[Import.Holds(record.holds)]}
    context["can"] = rights_over(request.actor, OfTeam(record.team))
    if source and (record.dry_run or record.error):
        context["form"] = AnswersForm.about(
            record, can_prune=allowed(request.actor, Right.OPERATE, OfTeam(record.team))
        )
    if record.report:
        report = Report.model_validate(record.report)
        disabled = set(Skill.objects.filter(enabled=False).values_list("name", flat=True))
        context |= {"report": report, "disabled": disabled}
        if record.dry_run:
            context, template = context | _preview(request, record, report), "publishing/preview.html"
        else:
            context |= _results(request, record, report)
    return render(request, template, context)


def _preview(request: PageRequest, record: Import, report: Report) -> dict[str, Any]:
    unticked = left_out_before(record)
    rows: list[dict[str, Any]] = [
        {
            "skill": skill,
            "state": _state(skill),
            "label": kind_label(skill.kind) if skill.kind else "",
            "effects": skill.effects and EFFECTS[Effects(skill.effects)],
            "ticked": skill.status != "refused" and skill.name not in unticked,
        }
        for skill in report.skills
    ]
    rows.sort(key=lambda row: list(_STATES).index(row["state"]))
    counts = Counter(row["state"] for row in rows)
    secrets = {name for skill in report.skills for name in skill.secrets}
    return {
        "rows": rows,
        "states": [(state, label, counts[state]) for state, label in _STATES.items() if counts[state]],
        "tickable": len(rows) - counts["refused"],
        "ticked": sum(row["ticked"] for row in rows),
        "unset": [] if record.holds == Import.Holds.MCP_CONFIG else missing_secrets(secrets, record.team),
        "reason": request.session.get("import_reason", {}).get(str(record.pk), ""),
    }


def _state(skill: ReportedSkill) -> str:
    return ("new" if skill.new else "changed") if skill.status == "published" else skill.status


def _results(request: PageRequest, record: Import, report: Report) -> dict[str, Any]:
    status = request.GET.get("status", "")
    skills = [skill for skill in report.skills if status not in _FIRST or skill.status == status]
    skills.sort(key=lambda skill: _FIRST.index(skill.status))
    waits = any(skill.status == "published" and not skill.stable for skill in report.skills)
    return {
        "waiting": _waiting_url(record) if waits else "",
        "status": status if status in _FIRST else "",
        "page": Paginator(skills, PAGE_SIZE).get_page(request.GET.get("page")),
    }


def _waiting_url(record: Import) -> str:
    """Each server in a list is a source of its own, so that leads to all the sources."""
    source = record.source if record.holds == Import.Holds.FILES else record.answers.get("name")
    return reverse("waiting", query={"source": source}) if source else reverse("sources")


@page(Right.PUBLISH, anywhere=True)
@require_POST
def repeat_import(request: PageRequest, number: int) -> HttpResponse:
    """Imports what a preview showed, or reads a known source again."""
    record = get_import(number, actor=request.actor)
    if not record.dry_run or "dry_run" in request.POST:
        return _to_report(request, add_again(record, _options(request), actor=request.actor))
    # The page's script joins a long list into one value.
    ticked = " ".join(request.POST.getlist("only")).split() if "selection" in request.POST else None
    options = _options(request, ask_first=False)
    if warnings := replacement_warnings(record):
        question, label = gettext("Replace the source?"), gettext("Replace the source")
        options = replace(options, reason=confirm(request, question, *warnings, label=label, danger=True))
    return _to_report(request, import_previewed(record, ticked, options, actor=request.actor))


@page(Right.PUBLISH, anywhere=True)
@require_POST
def answer_import(request: PageRequest, number: int) -> HttpResponse:
    """Previews the same source again, with what was missing."""
    record, form = get_import(number, actor=request.actor), AnswersForm(request.POST)
    with saving(form):
        options = replace(_options(request), dry_run=True)
        return _to_report(request, add_again(record, options, form.answers(), actor=request.actor))


@page(Right.VIEW)
def download_version(request: PageRequest, name: str, number: str) -> HttpResponse:
    file_name, content = zip_version(name, number, actor=request.actor)
    headers = {"Content-Disposition": content_disposition_header(True, file_name)}
    return HttpResponse(content, content_type="application/zip", headers=headers)


urlpatterns = [
    path("publish/", publish, name="publish"),
    path("publish/<int:number>/", show_import, name="import"),
    path("publish/<int:number>/again/", repeat_import, name="import-again"),
    path("publish/<int:number>/answer/", answer_import, name="import-answer"),
    path("skills/<str:name>/versions/<str:number>/download/", download_version, name="version-download"),
]
