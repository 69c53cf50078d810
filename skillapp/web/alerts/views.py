"""What is firing, and which rules watch for it?"""

from collections.abc import Collection

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.timezone import localtime
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import skills_allowed
from skillapp.config.dates import moment_text
from skillapp.config.message import translated
from skillapp.errors import NotFound, Refusal
from skillapp.models.alerts import AlertRule, Channel
from skillapp.models.catalog import Skill
from skillapp.monitoring.alerts.channels import list_channels
from skillapp.monitoring.alerts.conditions import Measure, describe
from skillapp.monitoring.alerts.deliveries import list_deliveries, stuck_delivery
from skillapp.monitoring.alerts.evaluation import firing_alerts, list_alerts
from skillapp.monitoring.alerts.ownership import Owners, authorize_change, operated_teams, readable_teams
from skillapp.monitoring.alerts.rules import (
    DEFAULTS,
    change_rule,
    channels_of,
    create_rule,
    delete_rule,
    get_rule,
    list_rules,
    rule_title,
    terms_of,
)
from skillapp.monitoring.alerts.silences import create_silence, end_silence, list_silences
from skillapp.web.alerts.forms import MEASURES, RuleForm, SilenceForm
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import saving, show_refusal
from skillapp.web.ui.guard import PageRequest, back, page
from skillapp.web.ui.team_filter import TeamFilter

PAGE_SIZE = 25


@page(Right.VIEW, anywhere=True)
def alerts(request: PageRequest) -> HttpResponse:
    actor, team_filter, owners = request.actor, TeamFilter.of(request), Owners()
    teams, readable = team_filter.teams, readable_teams(actor, team_filter.teams)
    ended = list_alerts(actor=actor, teams=teams).exclude(ended_at=None)
    firing = firing_alerts(actor=actor, teams=teams)
    deliveries = list_deliveries(actor=actor)
    stuck = (stuck_delivery(channel, deliveries) for channel in list_channels(actor=actor))
    in_use = Channel.objects.filter(Q(alerts=True) | Q(rules__isnull=False))
    context = {
        "team_filter": team_filter,
        "closed": readable is not None and not readable,
        "firing": [(alert, silence, owners.team_of(alert.skill)) for alert, silence in firing],
        "elsewhere": list_alerts(actor=actor).filter(ended_at=None).count() - len(firing) if teams else 0,
        "page": Paginator(ended, PAGE_SIZE).get_page(request.GET.get("page")),
        "silences": [(silence, owners.owner_of(silence)) for silence in list_silences(actor=actor, teams=teams)],
        "rules": list_rules(actor=actor, teams=teams).filter(enabled=True),
        "has_channel": (in_use if readable is None else in_use.filter(team__in=["", *readable])).exists(),
        "undelivered": list(filter(None, stuck)),
        "operated": operated_teams(actor),
        "chosen_team": teams[0] if teams else "",
        "skill_names": _skill_names(request),
    }
    return render(request, "alerts/alerts.html", context)


@page(Right.VIEW, anywhere=True)
def rule_list(request: PageRequest) -> HttpResponse:
    owners = Owners()
    rows = [
        (
            rule,
            describe(Measure(rule.measure), rule.threshold, rule.window_minutes),
            owners.owner_of(rule),
            [each for each in channels_of(rule, owners) if _may_know_of(request, each)],
        )
        for rule in list_rules(actor=request.actor)
    ]
    measures = [(measure, label) for measure, (label, _limit) in MEASURES.items()]
    context = {"rows": rows, "measures": measures, "operated": operated_teams(request.actor)}
    return render(request, "alerts/rules.html", context)


@page(Right.OPERATE, anywhere=True)
def new_rule(request: PageRequest, measure: str) -> HttpResponse:
    if measure not in list(Measure):
        raise NotFound(_("No rule can be set on %(measure)r.") % {"measure": measure[:60]})
    terms = DEFAULTS[Measure(measure)]._asdict() | {"measure": measure, "enabled": True}
    teams = operated_teams(request.actor)
    return _rule_page(request, RuleForm(request.POST or None, terms, teams, _channel_choices(teams)))


@page(Right.OPERATE, anywhere=True)
def edit_rule(request: PageRequest, id: int) -> HttpResponse:
    rule = get_rule(id)
    owner = authorize_change(rule, actor=request.actor)
    if "delete" in request.POST:
        _delete(request, rule)
    elif "switch" in request.POST:
        _switch(request, rule, request.POST["switch"] == "on")
    else:
        teams, terms = operated_teams(request.actor), terms_of(rule) | {"team": owner}
        channels = _channel_choices(teams, [channel.pk for channel in channels_of(rule)])
        form = RuleForm(request.POST or None, terms, teams, channels, stored=True, built_in=rule.built_in)
        return _rule_page(request, form, rule)
    return redirect("alert-rules")


@page(Right.OPERATE, anywhere=True)
@require_POST
def silence(request: PageRequest) -> HttpResponseBase:
    form = SilenceForm(request.POST)
    with saving(form):
        made = create_silence(form.terms(), actor=request.actor)
    until = translated(moment_text(localtime(made.until)))
    messages.success(request, _("The silence holds back notices until %(time)s.") % {"time": until})
    return back(request, "alerts")


@page(Right.OPERATE, anywhere=True)
@require_POST
def lift_silence(request: PageRequest, id: int) -> HttpResponseBase:
    end_silence(id, actor=request.actor)
    messages.success(request, _("The silence has ended."))
    return back(request, "alerts")


def _rule_page(request: PageRequest, form: RuleForm, rule: AlertRule | None = None) -> HttpResponse:
    if form.is_valid():
        if rule and not form.changes():
            messages.info(request, _("Nothing was changed."))
            return redirect("alert-rules")
        try:
            if rule:
                reason = _confirm_off(request, rule) if form.changes().get("enabled") is False else ""
                change_rule(rule.pk, form.terms(), actor=request.actor, reason=reason)
            else:
                create_rule(form.terms(), actor=request.actor)
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            messages.success(request, _("The rule was saved."))
            return redirect("alert-rules")
    context = {"form": form, "rule": rule, "measure": MEASURES[form.measure][0], "skill_names": _skill_names(request)}
    return render(request, "alerts/rule.html", context, status=422 if form.errors else 200)


def _switch(request: PageRequest, rule: AlertRule, on: bool) -> None:
    reason = _confirm_off(request, rule) if rule.enabled and not on else ""
    change_rule(rule.pk, {"enabled": on}, actor=request.actor, reason=reason)
    done = _("“%(name)s” is switched on.") if on else _("“%(name)s” is switched off.")
    messages.success(request, done % {"name": translated(rule_title(rule.name))})


def _confirm_off(request: PageRequest, rule: AlertRule) -> str:
    return confirm(
        request,
        _("Switch “%(name)s” off?") % {"name": translated(rule_title(rule.name))},
        _("It raises no alert until it is switched on again."),
        warnings=[_ending_alerts(rule)],
        label=_("Switch off"),
    )


def _delete(request: PageRequest, rule: AlertRule) -> None:
    reason = confirm(
        request,
        _("Delete “%(name)s”?") % {"name": translated(rule_title(rule.name))},
        _("Its silences go with it. Its earlier alerts stay."),
        warnings=[_ending_alerts(rule)],
        label=_("Delete"),
        danger=True,
    )
    delete_rule(rule.pk, actor=request.actor, reason=reason)
    messages.success(request, _("“%(name)s” is deleted.") % {"name": translated(rule_title(rule.name))})


def _ending_alerts(rule: AlertRule) -> str:
    skills = name_list(sorted({alert.skill for alert in rule.alerts.filter(ended_at=None)}))
    return _("It is firing for %(skills)s. Those alerts end.") % {"skills": skills} if skills else ""


def _may_know_of(request: PageRequest, channel: Channel) -> bool:
    """A team is told the name of a shared channel that its alerts go to, and of no other team's."""
    return not channel.team or allowed(request.actor, Right.VIEW, OfTeam(channel.team))


def _channel_choices(teams: list[str], named: Collection[int] = ()) -> list[Channel]:
    return list(Channel.objects.filter(Q(team__in=teams) | Q(pk__in=named)).order_by("team", "name"))


def _skill_names(request: PageRequest) -> list[str]:
    skills = Skill.objects.filter(skills_allowed(request.actor, Right.OPERATE, "name"), retired=False)
    return list(skills.order_by("name").values_list("name", flat=True)[:500])


urlpatterns = [
    path("alerts/", alerts, name="alerts"),
    path("alerts/rules/", rule_list, name="alert-rules"),
    path("alerts/rules/new/<slug:measure>/", new_rule, name="alert-rule-new"),
    path("alerts/rules/<int:id>/", edit_rule, name="alert-rule"),
    path("alerts/silences/", silence, name="alert-silence"),
    path("alerts/silences/<int:id>/end/", lift_silence, name="alert-silence-end"),
]
