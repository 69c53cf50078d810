"""The list of skills, and the switches on it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.teams import in_teams, skills_of_teams, team_names
from skillapp.calllog.periods import WEEK, Period
from skillapp.catalog.dependents import samples_removal_warnings
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.samples import remove_samples, sample_names
from skillapp.errors import Refusal
from skillapp.health.series import Trend, logged_names, skill_trends
from skillapp.models.catalog import Skill
from skillapp.web.skills.actions import act_on_skills
from skillapp.web.skills.filters import SkillFilter, matching, search_words
from skillapp.web.skills.status import SkillStatus, skill_statuses
from skillapp.web.ui.components import EFFECTS
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.guard import PageRequest, back, page
from skillapp.web.ui.team_filter import ALL, TeamFilter

PAGE_SIZE = 50


class SkillRow(NamedTuple):
    skill_status: SkillStatus
    trend: Trend
    trend_start: str


@page(Right.VIEW, anywhere=True)
def skill_list(request: PageRequest) -> HttpResponse:
    filters, query, team = SkillFilter(request.GET, request.actor), search_words(request), TeamFilter.of(request, ALL)
    skills, logged = filters.qs, [] if filters.form.has_changed() else logged_names(query)
    if team.teams is not None:
        skills, own = skills.filter(in_teams(team.teams, "name")), skills_of_teams(team.teams)
        logged = [name for name in logged if name in own]
    shown = Paginator(matching(skills, query, request.actor), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "filters": filters.form,
        "query": query,
        "filtered": bool(query) or filters.form.has_changed() or team.teams is not None,
        "team_filter": team,
        "teams": team_names(),
        "page": shown,
        "rows": _rows(shown),
        "effects": EFFECTS,
        "logged": logged,
        "samples": Skill.objects.filter(sample=True).count(),
    }
    return render(request, "skills/list.html", context)


@page(Right.VIEW, anywhere=True)
def suggestions(request: PageRequest) -> HttpResponse:
    query = search_words(request)
    found = matching(Skill.objects.filter(retired=False), query, request.actor)[:7] if query else []
    logged = logged_names(query)[:3] if query else []
    return render(request, "skills/suggestions.html", {"query": query, "skills": found, "logged": logged})


@page(Right.OPERATE)
@require_POST
def switch(request: PageRequest, name: str) -> HttpResponseBase:
    changed, result = act_on_skills(request, [name])
    if not request.htmx:
        messages.add_message(request, messages.SUCCESS if changed else messages.INFO, result)
        return back(request, reverse("skill", args=[name]))
    [row] = _rows([get_skill(name)])
    return render(request, "skills/row.html", {"skill": row.skill_status.skill, "result": result, **row._asdict()})


@page(Right.OPERATE, anywhere=True)
@require_POST
def bulk(request: PageRequest) -> HttpResponseBase:
    names = request.POST.getlist("skill")
    if not 0 < len(names) <= PAGE_SIZE:
        raise Refusal(_("Select from 1 to %(most)d skills first.") % {"most": PAGE_SIZE})
    changed, result = act_on_skills(request, names)
    messages.add_message(request, messages.SUCCESS if changed else messages.INFO, result)
    return back(request, reverse("skills"))


@page(Right.OPERATE)
@require_POST
def samples_remove(request: PageRequest) -> HttpResponse:
    if not (names := sample_names()):
        messages.info(request, _("The samples were removed already."))
        return redirect("skills")
    warnings = samples_removal_warnings()
    reason = confirm(
        request,
        _("Remove the samples?"),
        _("These are erased, with their versions, calls and charts: %(names)s.") % {"names": name_list(names)},
        "" if warnings else _("Your own skills are not touched."),
        warnings=warnings,
        label=_("Remove the samples"),
        danger=True,
    )
    remove_samples(actor=request.actor, reason=reason)
    messages.success(request, _("The samples were removed."))
    for warning in warnings:
        messages.warning(request, warning)
    return redirect("skills")


def _rows(skills: Iterable[Skill]) -> list[SkillRow]:
    week, found = Period.last(WEEK), skill_statuses(skills)
    trends = skill_trends([skill_status.skill.name for skill_status in found], week)
    since = datetime.fromtimestamp(week.start, UTC).isoformat()
    return [SkillRow(skill_status, trends[skill_status.skill.name], since) for skill_status in found]


# Nothing else sits directly under skills/, where any word could be a skill's name.
urlpatterns = [
    path("skills/", skill_list, name="skills"),
    path("skills/<str:name>/switch/", switch, name="skill-switch"),
    path("catalog/suggestions/", suggestions, name="suggestions"),
    path("catalog/bulk/", bulk, name="skills-bulk"),
    path("catalog/remove-samples/", samples_remove, name="samples-remove"),
]
