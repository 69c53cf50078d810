"""Who changed what, when and why."""

from collections.abc import Iterator
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from skillapp.access.actor import Right
from skillapp.access.audit_queries import ABOUT_SKILLS, AuditFilter, of_teams, readable_entries, search_audit
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import team_names
from skillapp.calllog.export import Format, csv_rows
from skillapp.calllog.periods import read_range
from skillapp.calllog.streaming import streamed
from skillapp.errors import Refusal
from skillapp.models.access import AuditEntry
from skillapp.web.access.presenters import changed_values
from skillapp.web.ui.filters import read_filter
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.navigation import page_url
from skillapp.web.ui.team_filter import ALL, TeamFilter

COLUMNS = ("at", "actor", "by_key", "action", "subject", "before", "after", "reason")


@page(Right.VIEW, anywhere=True)
def audit(request: PageRequest) -> HttpResponse:
    readable = readable_entries(request.actor)
    context: dict[str, Any] = {
        "actors": _in_use(readable, "actor"),
        "actions": _in_use(readable, "action"),
        "shared": _shared_names(readable),
        "team_filter": TeamFilter.of(request, ALL),
    }
    try:
        shown = Paginator(_chosen(request), 50).get_page(request.GET.get("page"))
    except Refusal as refusal:
        return render(request, "access/audit.html", context | {"refusal": refusal}, status=refusal.status)
    rows = [(entry, _subject_url(request, entry), changed_values(entry)) for entry in shown]
    return render(request, "access/audit.html", context | {"page": shown, "rows": rows})


@page(Right.VIEW, anywhere=True)
def audit_export(request: PageRequest) -> HttpResponseBase:
    response = streamed(
        request, _csv(_chosen(request), (*COLUMNS, "team") if team_names() else COLUMNS), Format.CSV.media_type
    )
    response["Content-Disposition"] = f'attachment; filename="audit-{timezone.localdate()}.csv"'
    return response


def _chosen(request: PageRequest) -> QuerySet[AuditEntry]:
    chosen, teams = read_filter(AuditFilter, request.GET), TeamFilter.of(request, ALL).teams
    start, end = read_range(request.GET.get("from"), request.GET.get("to"))
    entries = search_audit(chosen.model_copy(update={"team": ""}), actor=request.actor, start=start, end=end)
    return entries if teams is None else entries.filter(of_teams(teams))


def _in_use(entries: QuerySet[AuditEntry], column: str) -> list[str]:
    return list(entries.order_by(column).values_list(column, flat=True).distinct())


def _shared_names(entries: QuerySet[AuditEntry]) -> set[str]:
    """The names under which both a key and someone else have acted."""
    actors = set(entries.values_list("actor", "by_key").distinct())
    return {name for name, by_key in actors if by_key and (name, False) in actors}


def _subject_url(request: PageRequest, entry: AuditEntry) -> str:
    kind = entry.action.partition(".")[0]
    if kind in ABOUT_SKILLS or kind == "team":
        return page_url(request, "team" if kind == "team" else "skill", entry.subject)
    if kind in ("key", "secret") and not allowed(request.actor, Right.ADMINISTER, OfTeam(entry.team)):
        return ""
    if kind == "key":
        return page_url(request, "key", entry.subject)
    pages = {"user": "users", "secret": "secrets", "policy": "settings"}
    return page_url(request, pages[kind]) if kind in pages else ""


def _csv(entries: QuerySet[AuditEntry], columns: tuple[str, ...]) -> Iterator[bytes]:
    yield "\ufeff".encode() + csv_rows([columns])  # without the mark, Excel does not read UTF-8
    rest = entries
    while batch := list(rest[:500]):
        rows = (vars(entry) | {"at": timezone.localtime(entry.at).isoformat()} for entry in batch)
        yield csv_rows([row[column] for column in columns] for row in rows)
        rest = entries.filter(pk__lt=batch[-1].pk)


urlpatterns = [path("audit/", audit, name="audit"), path("audit/export/", audit_export, name="audit-export")]
