"""Uploading a log from elsewhere."""

from collections.abc import Iterator
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import allowed, teams_with
from skillapp.access.teams import team_names
from skillapp.calllog.import_fields import FIELDS, REQUIRED, FieldMap
from skillapp.calllog.import_lines import SPELLINGS
from skillapp.calllog.importing import import_in_steps, import_log, preview_log
from skillapp.calllog.intake import ImportReport
from skillapp.calllog.periods import Period
from skillapp.calllog.streaming import streamed
from skillapp.errors import Refusal
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.ranges import Range

_EXAMPLE = (
    '{"timestamp": "%s", "skill_name": "order_status", "result_status": "success", '
    '"latency_ms": 320, "params": {"order_id": "000042"}}'
)


@page(Right.CALL, anywhere=True)
def upload(request: PageRequest) -> HttpResponseBase:
    example = _EXAMPLE % timezone.localtime().replace(minute=0, second=0, microsecond=0).isoformat()
    context: dict[str, Any] = {"example": example, "spellings": SPELLINGS.items()}
    everywhere = allowed(request.actor, Right.CALL)
    context["teams"] = ["", *team_names()] if everywhere else teams_with(request.actor, Right.CALL)
    if request.method == "POST":
        file, names = _file(request), FieldMap.read(request.POST.getlist("map"))
        if request.headers.get("X-Progress"):
            return streamed(request, _with_progress(request, file, names), "text/plain; charset=utf-8")
        context |= _outcome(
            import_log(file, actor=request.actor, names=names, uploaded=True, team=request.POST.get("team", ""))
        )
    return render(request, "calls/import.html", context)


@page(Right.CALL, anywhere=True)
@require_POST
def preview(request: PageRequest) -> HttpResponseBase:
    """For static/js/import.js, which sends the start of the chosen file, and again when a field is chosen."""
    pairs = request.POST.getlist("map")
    try:
        shown = preview_log(_file(request), actor=request.actor, names=FieldMap.read(pairs) if pairs else None)
    except Refusal as refusal:
        return render(request, "calls/import_report.html", {"refusal": refusal})
    chosen = {name: shown.names.sources.get(name, "") for name in FIELDS}
    context = {
        "preview": shown,
        "chosen": chosen.items(),
        "mapping": bool(pairs) or any(chosen[name] != name for name in FIELDS if chosen[name] or name in REQUIRED),
    }
    return HttpResponse(render_to_string("calls/import_preview.html", context, request).encode(errors="replace"))


def _file(request: PageRequest) -> UploadedFile:
    if (file := request.FILES.get("file")) is None:
        raise Refusal(_("Choose a log file.")).at("file")
    return file


def _with_progress(request: PageRequest, file: UploadedFile, names: FieldMap) -> Iterator[bytes]:
    """For static/js/import.js: a line with the percentage done each time that it rises, and then the report."""
    done = 0
    try:
        for report in import_in_steps(
            file, actor=request.actor, names=names, uploaded=True, team=request.POST.get("team", "")
        ):
            if (percent := 100 * report.bytes_read // (file.size or 1)) > done:
                yield b"%d\n" % (done := percent)
        context = _outcome(report)
    except Refusal as refusal:
        context = {"refusal": refusal}
    yield render_to_string("calls/import_report.html", context, request).encode(errors="replace")


def _outcome(report: ImportReport) -> dict[str, Any]:
    if report.first_at is None or report.last_at is None:
        return {"report": report}
    return {"report": report, "imported_range": Range(Period.around(report.first_at, report.last_at + 1)).query}


urlpatterns = [
    path("logs/import/", upload, name="logs-import"),
    path("logs/import/preview/", preview, name="logs-preview"),
]
