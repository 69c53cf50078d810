"""Is this skill healthy?"""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.calllog.facets import UNCODED, Facet
from skillapp.calllog.feedback import accuracy_by_version
from skillapp.calllog.filters import version_asked
from skillapp.calllog.record import Outcome
from skillapp.health.concerns import concerns, possible_concerns
from skillapp.health.diagnosis import latest_calls, what_went_wrong
from skillapp.health.links import CallLinks
from skillapp.health.result_rules import result_rules
from skillapp.health.series import measures_in
from skillapp.health.skill_health import SkillHealth, skill_health
from skillapp.models.workflows import Reach
from skillapp.web.health.charts import HealthCharts, release_marks
from skillapp.web.health.presenters import ConcernCard, concern_card, windows_of
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.ranges import Range

_MOST_ROWS = 12


@page(Right.MONITOR)
def health_page(request: PageRequest, name: str) -> HttpResponse:
    shown, version = Range.of(request), version_asked(request.GET.get("version", ""))
    health = skill_health(name, shown.period, version, actor=request.actor)
    context = {
        "skill": health.skill,
        "layout": "skills/base.html" if health.skill else "skills/logged_base.html",
        "logged": None if health.skill else health.settings,
        "health": health,
        "range": shown,
        "profile": None if health.figures_only else result_rules(name, actor=request.actor),
        "links": CallLinks(shown.period, closed=health.figures_only, skill=health.name, version=version),
    }
    details = _details(health, shown, request.actor) if health.total.calls else {}
    return render(request, "health/skill.html", context | details)


def _details(health: SkillHealth, shown: Range, actor: Actor) -> dict[str, Any]:
    accuracy = accuracy_by_version(health.name, health.period)
    facets = (Facet.WRONG, Facet.REPAIRED, Facet.CALLER, Facet.RECOVERY, Facet.STEP)
    return {
        "concerns": _concerns(health, shown),
        "doubts": [
            concern_card(each, [shown], None, version=health.version, explained=False, figures_only=health.figures_only)
            for each in possible_concerns(health.name, health.total)
        ],
        "charts": HealthCharts(health, [] if health.figures_only else release_marks(health)),
        "versions": [(number, each, accuracy.get(number)) for number, each in reversed(health.versions.items())],
        "flagged": any(health.total.flags.values()),
        "marked": bool(accuracy),
        "errors": _errors(health),
        "tallies": {facet.value: health.tallies(facet) for facet in facets},
        "step_links": _step_links(health, actor),
        "most": f":{_MOST_ROWS}",
    }


def _concerns(health: SkillHealth, shown: Range) -> list[ConcernCard]:
    windows = windows_of(shown)
    periods = [window.period for window in windows[:-1]]
    recent = measures_in(periods, skills=[health.name], version=health.version, percentiles=True)
    found = concerns({health.name: [*recent, health.total, health.before]})
    version, owner = health.version, health.settings.owner
    return [
        concern_card(each, windows, health.skill, version=version, owner=owner, figures_only=health.figures_only)
        for each in found
    ]


def _step_links(health: SkillHealth, actor: Actor) -> CallLinks:
    """A step's calls belong to the team of the skill that it calls."""
    reached = Reach.objects.filter(version__skill__name=health.name).values_list("skill", flat=True)
    every = allowed(actor, Right.VIEW) or all(allowed(actor, Right.VIEW, name) for name in {health.name, *reached})
    return CallLinks(health.period, closed=not every, workflow=health.name, workflow_version=health.version)


def _errors(health: SkillHealth) -> list[dict[str, Any]]:
    errors = health.tallies(Facet.ERROR)[: 2 * _MOST_ROWS]
    latest = latest_calls(health.name, errors)
    stable = health.skill.stable if health.skill else None
    declared = {error.code for error in stable.spec.exceptions} if stable else None
    return [
        {
            "tally": error,
            "latest": latest.get(error.value),
            "message": what_went_wrong(latest[error.value]) if error.value in latest else "",
            "uncoded": error.value == UNCODED,
            "undeclared": declared is not None and Outcome.DECLINED in error.details and error.value not in declared,
        }
        for error in errors
    ]


urlpatterns = [path("skills/<str:name>/health/", health_page, name="skill-health")]
