"""Releases under way and past, and the controls of one."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.teams import in_teams, skills_allowed
from skillapp.errors import Malformed
from skillapp.kinds.registry import callable_kinds
from skillapp.models.releases import Rollout
from skillapp.publishing.waiting import waiting_versions
from skillapp.releases.queries import get_rollout, plan_of, rollouts
from skillapp.releases.rollouts import ACTIONS, change_rollout
from skillapp.releases.shadow import changed_plan
from skillapp.web.releases.forms import PlanForm
from skillapp.web.releases.presenters import Release
from skillapp.web.skills.activation import activation_warnings
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, about_skill, back, page
from skillapp.web.ui.team_filter import TeamFilter


@page(Right.VIEW, anywhere=True)
def release_list(request: PageRequest) -> HttpResponse:
    team, shown = TeamFilter.of(request), skills_allowed(request.actor, Right.VIEW, "skill__name")
    if team.teams is not None:
        shown &= in_teams(team.teams, "skill__name")
    ended = Paginator(rollouts().filter(shown).exclude(state=Rollout.State.RUNNING), 25).get_page(
        request.GET.get("page")
    )
    waiting = waiting_versions().filter(shown, skill__retired=False, skill__stable__isnull=False)
    context = {
        "team_filter": team,
        "running": [Release(rollout) for rollout in rollouts().filter(shown, state=Rollout.State.RUNNING)],
        "ended": [Release(rollout) for rollout in ended],
        "page": ended,
        "waiting": waiting.filter(skill__kind__in=callable_kinds()).select_related("skill").order_by("-pk")[:5],
    }
    return render(request, "releases/list.html", context)


@page(Right.VIEW, anywhere=True)
def release(request: PageRequest, id: int) -> HttpResponse:
    return render(request, "releases/release.html", live_context(_rollout(request, id)))


@page(Right.VIEW, anywhere=True)
def refresh(request: PageRequest, id: int) -> HttpResponse:
    shown = Release(_rollout(request, id))
    context = {"release": shown, "new_controls": request.GET.get("controls") != shown.controls}
    return render(request, "releases/live.html", context)


@page(Right.OPERATE, anywhere=True)
@require_POST
def operate(request: PageRequest, id: int) -> HttpResponseBase:
    shown, action = Release(_rollout(request, id)), request.POST.get("action", "")
    if action not in ACTIONS:
        raise Malformed(_("The form could not be read."), hint=_("Reload the page."))
    # Of a release that has ended there is nothing to ask: the operation says how it ended.
    reason = _confirm_action(request, shown, action) if shown.rollout.running else ""
    ACTIONS[action](shown.report.skill, actor=request.actor, reason=reason, expected=id)
    done = {
        "pause": _("The release is paused."),
        "resume": _("The release goes on."),
        "leave_shadow": _("%(canary)s is out of shadow."),
        "promote": _("%(canary)s is now the stable version."),
        "abort": _("%(canary)s is withdrawn. Every call goes to %(stable)s."),
    }
    messages.success(request, done[action] % _numbers(shown))
    return redirect("release", id)


@page(Right.OPERATE, anywhere=True)
def change(request: PageRequest, id: int) -> HttpResponseBase:
    """The dialog's form is fetched as it opens, since an automatic release moves while its page is open."""
    rollout = _rollout(request, id)
    if request.method != "POST":
        return render(request, "releases/change_form.html", live_context(rollout))
    form = PlanForm(request.POST, plan_of(rollout))
    with saving(form):
        settings, reason = form.settings(changed_only=True), form.cleaned_data["reason"]
        change_rollout(rollout.skill.name, settings, actor=request.actor, reason=reason, expected=id)
    if settings:
        messages.success(request, _("The release is changed."))
    else:
        messages.info(request, _("The release has these settings already."))
    return back(request, f"/releases/{id}/")


def _rollout(request: PageRequest, id: int) -> Rollout:
    rollout = get_rollout(id)
    about_skill(request, rollout.skill.name)
    return rollout


def _confirm_action(request: PageRequest, shown: Release, action: str) -> str:
    numbers, verdict = _numbers(shown), shown.report.verdict.status
    if action == "pause":
        consequence = _("The canary keeps its share and is still judged, but takes no further step.")
        return confirm(request, _("Pause this release?"), consequence, label=_("Pause"))
    if action == "resume" and shown.report.changes:
        consequence = (
            _("%(canary)s goes on in shadow, and is watched for other changes.")
            if shown.report.shadow
            else _("%(canary)s gets its share of the calls again, and is watched for other changes.")
        ) % numbers
        changes = [change.message for change in shown.report.changes]
        return confirm(request, _("Is this change meant?"), consequence, warnings=changes, label=_("Accept and resume"))
    if action == "resume":
        consequence = _("It takes its next step once the canary is judged healthy.") if shown.report.auto else ""
        return confirm(request, _("Resume this release?"), consequence, label=_("Resume"))
    if action == "leave_shadow":
        percent = changed_plan(shown.rollout, {"shadow": False}).percent
        return confirm(
            request,
            _("Take %(canary)s out of shadow?") % numbers,
            _("It gets %(percent)g%% of users at once.") % {"percent": percent},
            warnings=["" if verdict == "healthy" else shown.report.verdict.reason],
            label=_("Leave shadow"),
        )
    if action == "abort":
        consequence = _("Every call goes to %(stable)s again.") % numbers
        return confirm(request, _("Withdraw %(canary)s?") % numbers, consequence, label=_("Abort"), danger=True)
    cautions = {
        "worse": _("It has been judged worse than stable."),
        "collecting": _("It has not been judged healthy yet."),
    }
    return confirm(
        request,
        _("Make %(canary)s the stable version?") % numbers,
        _("It takes every call at once."),
        warnings=[
            *activation_warnings(shown.rollout.canary),
            shown.report.pause_reason if shown.report.held else cautions.get(verdict, ""),
        ],
        label=_("Promote"),
        reason="required" if verdict == "worse" else "optional",
    )


def _numbers(shown: Release) -> dict[str, str]:
    return {"canary": shown.report.version, "stable": shown.report.stable_version}


def live_context(rollout: Rollout) -> dict[str, Any]:
    return {"release": Release(rollout), "skill": rollout.skill, "form": PlanForm(plan=plan_of(rollout))}


urlpatterns = [
    path("releases/", release_list, name="releases"),
    path("releases/<int:id>/", release, name="release"),
    path("releases/<int:id>/live/", refresh, name="release-live"),
    path("releases/<int:id>/operate/", operate, name="release-operate"),
    path("releases/<int:id>/change/", change, name="release-change"),
]
