"""What needs me now?"""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Case, Q, When
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import in_teams, skills_allowed, skills_of_teams, teams_allowed
from skillapp.calllog.periods import Period
from skillapp.calls.waiting.inbox import awaiting_approval
from skillapp.catalog.logged_skills import logged_owners
from skillapp.health.concerns import Concern, concerns, looks_slow, mostly_fails
from skillapp.health.links import CallLinks
from skillapp.health.measures import Measures
from skillapp.health.series import Overview, measures_by
from skillapp.kinds.registry import callable_kinds
from skillapp.models.access import ApiKey
from skillapp.models.calls import Call, Rollup
from skillapp.models.catalog import Skill
from skillapp.models.releases import Rollout
from skillapp.monitoring.alerts.conditions import CONCERN_OF, Measure
from skillapp.monitoring.alerts.evaluation import firing_alerts
from skillapp.releases.queries import rollouts
from skillapp.web.health.presenters import ConcernCard, concern_card, ended_by_switching_off, windows_of
from skillapp.web.playground.examples import curl_line
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.ranges import Range
from skillapp.web.ui.team_filter import TeamFilter

PAGE_SIZE = 25
_FIRST_CONCERNS = 5
_MOST_CONCERNS = 50
_MOST_RELEASES, _MOST_ENDED = 8, 3
_WORST_FIRST = {"calls": -1, "success_rate": 1, "avg_ms": -1, "param_error_rate": -1}


@page(Right.VIEW, anywhere=True)
def home(request: PageRequest) -> HttpResponse:
    team_filter = TeamFilter.of(request)
    context = _releases(request.actor, team_filter) | {"approvals": awaiting_approval(request.actor).count()}
    if not Rollup.objects.exists():
        return render(request, "home/first_run.html", context | _first_steps(request))
    return render(request, "home/home.html", context | _dashboard(request, Range.of(request), team_filter))


@page(Right.VIEW, anywhere=True)
def releases(request: PageRequest) -> HttpResponse:
    return render(request, "home/releases.html", _releases(request.actor, TeamFilter.of(request)))


def _releases(actor: Actor, team_filter: TeamFilter) -> dict[str, Any]:
    """A release that has just ended stays for a day, so that an abort in the night is seen."""
    chosen = in_teams(team_filter.teams, "skill__name") if team_filter.teams else Q()
    every = rollouts().filter(chosen, skills_allowed(actor, Right.VIEW, "skill__name")).defer("evidence")
    running = every.filter(state=Rollout.State.RUNNING).order_by(Case(When(verdict="worse", then=0), default=1), "pk")
    ended = every.filter(ended_at__gte=timezone.now() - timedelta(days=1)).order_by("-ended_at")
    return {"rollouts": running[:_MOST_RELEASES], "ended": ended[:_MOST_ENDED], "team_filter": team_filter}


def _first_steps(request: PageRequest) -> dict[str, Any]:
    skills = Skill.objects.filter(retired=False, enabled=True, stable__isnull=False).filter(kind__in=callable_kinds())
    skills = skills.filter(skills_allowed(request.actor, Right.VIEW, "name"))
    first = skills.order_by("sample", "pk").first()
    return {
        "skills": skills.count(),
        "first": first,
        "tried": Call.objects.filter(skills_allowed(request.actor, Right.VIEW)).exists(),
        "has_key": ApiKey.objects.filter(teams_allowed(request.actor, Right.VIEW), revoked_at=None).exists(),
        "curl": first
        and first.stable
        and curl_line(first.stable.spec, request.build_absolute_uri(f"/api/v1/skills/{first.name}/invoke")),
    }


def _dashboard(request: PageRequest, shown: Range, team_filter: TeamFilter) -> dict[str, Any]:
    actor, windows, teams = request.actor, windows_of(shown), team_filter.teams
    among = skills_of_teams(teams).keys() if teams else None
    overview = _read(shown.period, [window.period for window in windows[:-1]], among)
    by_skill, skills = overview.by_skill, Skill.objects.filter(in_teams(teams, "name") if teams else Q())
    retired = set(skills.filter(retired=True).values_list("name", flat=True))
    watched = {name: measures for name, measures in by_skill.items() if name not in retired}
    owners = logged_owners()
    found = _concern_cards(concerns(watched), windows, owners, actor)
    names = {*watched, *skills.filter(retired=False, kind__in=callable_kinds()).values_list("name", flat=True)}
    sort = request.GET["sort"] if request.GET.get("sort") in _WORST_FIRST else "calls"
    listed = Paginator(_sorted(names, by_skill, sort), PAGE_SIZE).get_page(request.GET.get("page"))
    columns = ("name", "owner", "author", "enabled")
    published = {each.name: each for each in skills.filter(name__in=list(listed)).values_list(*columns, named=True)}
    sees_all = all(allowed(actor, Right.VIEW, OfTeam(team)) for team in teams or [""])
    links = {may_view: CallLinks(shown.period, closed=not may_view) for may_view in (True, False)}
    return {
        "range": shown,
        "links": CallLinks(shown.period, closed=not sees_all, team=team_filter.value if teams else None),
        **_alerts(request, found[:_FIRST_CONCERNS], teams),
        "concerns": found[:_FIRST_CONCERNS],
        "more_concerns": found[_FIRST_CONCERNS:],
        "mostly_failing": sorted(name for name, measures in watched.items() if mostly_fails(measures[-2])),
        "total": Measures.total(overview.series),
        "before": Measures.total(measures[-1] for measures in by_skill.values()),
        "series": overview.series if by_skill else [],
        "sort": sort,
        "page": listed,
        "rows": [
            (
                *(name, published.get(name), owners.get(name, ""), overview.trend(name), *by_skill[name][-2:]),
                links[allowed(actor, Right.VIEW, name)],
            )
            for name in listed
        ],
    }


def _concern_cards(
    found: list[Concern], windows: list[Range], owners: Mapping[str, str], actor: Actor
) -> list[ConcernCard]:
    """Concerns that have been handled come last."""
    disabled = set(Skill.objects.filter(enabled=False).values_list("name", flat=True)) if found else set()
    urgent = sorted(found, key=lambda each: each.skill in disabled and ended_by_switching_off(each))[:_MOST_CONCERNS]
    skills = {skill.name: skill for skill in Skill.objects.filter(name__in=[each.skill for each in urgent])}
    cards = [
        concern_card(
            each,
            windows,
            skills.get(each.skill),
            explained=rank < _FIRST_CONCERNS,
            owner=owners.get(each.skill, ""),
            figures_only=not allowed(actor, Right.VIEW, each.skill),
        )
        for rank, each in enumerate(urgent)
    ]
    return sorted(cards[:_FIRST_CONCERNS], key=lambda each: bool(each.handled)) + cards[_FIRST_CONCERNS:]


def _read(period: Period, recent: list[Period], among: Collection[str] | None) -> Overview:
    """Latency bins are many, so they are read only for the skills that look slow."""
    overview = Overview(period, recent, among)
    slow = [name for name, measures in overview.by_skill.items() if looks_slow(measures)]
    overview.by_skill |= measures_by("skill", [*recent, period, period.before()], skills=slow, percentiles=True)
    return overview


def _alerts(request: PageRequest, shown: list[ConcernCard], teams: Collection[str] | None) -> dict[str, Any]:
    """An alert that a concern also tells of becomes a badge on it."""
    told = {concern.subject for concern in shown}
    untold, alerting = [], set()
    for alert, silence in firing_alerts(actor=request.actor, teams=teams):
        subject = alert.skill, CONCERN_OF.get(Measure(alert.measure))
        if subject in told:
            alerting.add(subject)
        else:
            untold.append((alert, silence))
    return {"alerts": untold, "alerting": alerting}


def _sorted(names: set[str], by_skill: Mapping[str, list[Measures]], measure: str) -> list[str]:
    """The skills that have no such figure come last, by name."""
    places = []
    for name in names & by_skill.keys():
        now = by_skill[name][-2]
        if now.calls and (value := getattr(now, measure)) is not None:
            places.append((measure != "calls" and now.small, value * _WORST_FIRST[measure], name))
    measured = [place[-1] for place in sorted(places)]
    return measured + sorted(names.difference(measured))


urlpatterns = [path("", home, name="home"), path("home/releases/", releases, name="home-releases")]
