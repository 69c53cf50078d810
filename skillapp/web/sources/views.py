"""Each source's state, and refreshing, pruning and forgetting it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam
from skillapp.access.teams import team_names
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import NotFound
from skillapp.publishing.sources.import_report import ImportReport, is_for_operators
from skillapp.publishing.sources.importing import refresh_source
from skillapp.publishing.sources.local_folders import set_folders
from skillapp.publishing.sources.registry import SOURCE_TYPES
from skillapp.publishing.sources.store import forget_source, known_terms, list_sources, team_of_source
from skillapp.publishing.waiting import waiting_in_files
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.context import rights_over
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import ChangesForm, saving
from skillapp.web.ui.guard import PageRequest, page


class _FoldersField(forms.CharField):
    widget = forms.Textarea({"class": "mono", "rows": 3, "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return [line.strip() for line in (self.prepare_value(value) or "").splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(initial) != self.to_python(data))


class FoldersForm(ChangesForm):
    read = _FoldersField(label=_("Folders that it may read"), required=False)
    write = _FoldersField(
        label=_("Folders that it may write to"),
        required=False,
        help_text=_("One on each line. The change takes effect at once, unless the server's tools have changed too."),
    )


@page(Right.VIEW, anywhere=True)
def sources(request: PageRequest) -> HttpResponse:
    return _show(request, None)


@page(Right.PUBLISH, anywhere=True)
def former_page(request: PageRequest) -> HttpResponse:
    return redirect("sources")


@page(Right.OPERATE, anywhere=True)
@require_POST
def folders(request: PageRequest, name: str) -> HttpResponse:
    team_of_source(name, request.actor, Right.OPERATE)
    terms = known_terms(name).model_dump()
    form = _folders_form(name, terms, request.POST)
    if form is None:
        raise NotFound(Message("{name} is not a local server, so it has no folders.", name=name))
    with saving(form):
        chosen = terms | form.changes()
        report = set_folders(name, chosen["read"], chosen["write"], actor=request.actor)
    return _show(request, report)


@page(Right.PUBLISH, anywhere=True)
def refresh(request: PageRequest, name: str) -> HttpResponse:
    if request.method != "POST":
        return redirect("sources")
    if prune := "prune" in request.POST:
        plan = refresh_source(name, actor=request.actor, prune=True, dry_run=True)
        if not (plan.retired or plan.restored):
            messages.info(request, _("%(name)s has nothing to prune.") % {"name": name})
            for problem in plan.problems:
                messages.warning(request, problem.message)
            return redirect("sources")
        _confirm_pruning(request, name, plan)
    return _show(request, refresh_source(name, actor=request.actor, prune=prune))


@page(Right.OPERATE, anywhere=True)
@require_POST
def forget(request: PageRequest, name: str) -> HttpResponse:
    team_of_source(name, request.actor, Right.OPERATE)
    words = {"name": name}
    follows = gettext("Its skills stay in service, and are no longer refreshed.")
    reason = confirm(request, _("Forget %(name)s?") % words, follows, label=gettext("Forget"), danger=True)
    forget_source(name, actor=request.actor, reason=reason)
    messages.success(request, _("%(name)s is forgotten. Its skills stay.") % words)
    return redirect("sources")


def _folders_form(name: str, terms: dict[str, Any], data: Any = None) -> FoldersForm | None:
    if not terms.keys() >= FoldersForm.base_fields.keys():
        return None
    initial = {field: terms[field] for field in FoldersForm.base_fields}
    return FoldersForm(data, initial=initial, auto_id=f"folders-{name}-%s", label_suffix="")


def _confirm_pruning(request: PageRequest, name: str, plan: ImportReport) -> None:
    retired, restored = name_list(plan.retired), name_list(plan.restored)
    confirm(
        request,
        _("Refresh and prune %(name)s?") % {"name": name},
        retired and _("These skills are retired: %(names)s.") % {"names": retired},
        restored and _("These skills are restored: %(names)s.") % {"names": restored},
        warnings=[problem.reason for problem in plan.problems if problem.rule == "dependents"],
        label=gettext("Refresh and prune"),
        danger=True,
        reason="none",
    )


def _show(request: PageRequest, report: ImportReport | None) -> HttpResponse:
    known = list_sources(actor=request.actor)
    context: dict[str, Any] = {
        "report": report,
        "sources": [
            (
                each,
                SOURCE_TYPES[each.type],
                _folders_form(each.name, each.terms),
                rights_over(request.actor, OfTeam(each.team)),
            )
            for each in known
        ],
        "files": list(waiting_in_files(actor=request.actor).items()),
        "teams": team_names(),
        "minutes": read_settings().source_refresh_minutes,
    }
    if report:
        context |= {"rows": _rows(report), "new": report.counts["published"] - len(report.changed)}
    return render(request, "sources/list.html", context)


def _rows(report: ImportReport) -> list[dict[str, Any]]:
    """An unchanged skill is listed only in a preview, or when there is something to say of it."""
    rows = []
    for skill in report.skills:
        notes = list(filter(is_for_operators, skill.problems))
        advice = [problem for problem in skill.problems if not is_for_operators(problem)]
        if notes or report.dry_run or skill.status != "unchanged" or skill.name in report.restored:
            rows.append({"skill": skill, "notes": notes, "advice": advice})
    return rows


urlpatterns = [
    path("sources/", sources, name="sources"),
    path("sources/<str:name>/refresh/", refresh, name="source-refresh"),
    path("sources/<str:name>/forget/", forget, name="source-forget"),
    path("sources/<str:name>/folders/", folders, name="source-folders"),
    # The addresses of release 1.0.0.
    path("import-mcp/", former_page, name="mcp-import"),
    path("import-mcp/<str:name>/refresh/", refresh),
    path("import-mcp/<str:name>/forget/", forget),
]
