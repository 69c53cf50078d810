"""Pages that list recurring chains of calls and draft a workflow from one."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _

from skillapp.access.actor import Right
from skillapp.errors import NotFound
from skillapp.web.editor.drafts import open_editor
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.ranges import Range
from skillapp.web.ui.team_filter import ALL, TeamFilter
from skillapp.workflows.chains.logged import find_chains
from skillapp.workflows.chains.report import report_of


@page(Right.VIEW, anywhere=True)
def chains_page(request: PageRequest) -> HttpResponse:
    shown, team_filter = Range.of(request), TeamFilter.of(request, ALL).within(request.actor, Right.VIEW)
    found = find_chains(shown.period, actor=request.actor, teams=team_filter.teams)
    listed = Paginator(found.chains, 15).get_page(request.GET.get("page"))
    context = {"range": shown, "found": found, "page": listed, "chains": [report_of(chain) for chain in listed]}
    return render(request, "workflows/chains.html", context | {"team_filter": team_filter})


@page(Right.PUBLISH, anywhere=True)
def draft(request: PageRequest) -> HttpResponse:
    skills = tuple(request.GET.getlist("skill"))
    chains = find_chains(Range.of(request).period, actor=request.actor, teams=TeamFilter.of(request, ALL).teams).chains
    chain = next((chain for chain in chains if chain.skills == skills), None)
    if chain is None:
        raise NotFound(_("That chain is no longer among those found."), hint=_("Open the Chains page again."))
    note = _(
        "Drafted from a chain in the log, with its wiring filled in. Give it a name and a description in your "
        "users' words, and add a condition to any step that applies only sometimes."
    )
    return open_editor(request, {"describe.yaml": report_of(chain).draft}, note=note)


urlpatterns = [path("chains/", chains_page, name="chains"), path("chains/draft/", draft, name="chain-draft")]
