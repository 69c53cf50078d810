"""The versions that wait, beside the diff, gates and replay of the chosen one."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.catalog.lifecycle import decline_version, running_rollout
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.second_person import SecondPersonRule, require_second_person
from skillapp.errors import Conflict, Malformed
from skillapp.models.catalog import Version
from skillapp.publishing.readiness import Readiness
from skillapp.publishing.waiting import (
    Outcome,
    Review,
    Waiting,
    activate_waiting,
    choose_waiting,
    inbox,
    release_waiting,
    review_inbox,
)
from skillapp.releases.missing_ids import id_warning
from skillapp.releases.plan import first_plan
from skillapp.web.skills.activation import activation_warnings
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_filter import TeamFilter

PAGE_SIZE = 50
_RELEASE = {"auto": True}


@page(Right.VIEW, anywhere=True)
def waiting_inbox(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        return _decide(request)
    team_filter = TeamFilter.of(request)
    versions = inbox(actor=request.actor, teams=team_filter.teams)
    rows = Paginator(versions.select_related("skill").defer("spec_json"), PAGE_SIZE).get_page(request.GET.get("page"))
    context: dict[str, Any] = {"page": rows, "team_filter": team_filter}
    review = Review(None, [], 0)
    if name := request.GET.get("skill"):
        review = review_inbox(actor=request.actor, skill=name)
        context["gone"] = None if review.waiting else get_skill(name)
    elif rows:
        review = review_inbox(actor=request.actor, skill=rows[0].skill.name)
    return render(request, "inbox/inbox.html", context | (_shown(request, review, versions) if review.waiting else {}))


def _shown(request: PageRequest, review: Review, versions: QuerySet[Version]) -> dict[str, Any]:
    [shown] = review.waiting
    together = versions.filter(source=shown.version.source).count() if shown.version.source else 0
    return {
        "shown": shown,
        "readiness": Readiness(shown.version, SecondPersonRule(request.actor)),
        "warnings": _warnings(shown),
        "files": [change.file for change in review.files],
        "together": together if together > 1 else 0,
    }


def _decide(request: PageRequest) -> HttpResponse:
    name, seen = request.POST.get("skill", ""), request.POST.get("seen", "")
    authorize(request.actor, Right.OPERATE, name)
    decide = {"release": _release, "activate": _activate, "decline": _decline}.get(request.POST.get("decision", ""))
    if decide is None:
        raise Malformed(_("The form could not be read."), hint=_("Reload the page."))
    [chosen] = choose_waiting(None, seen, [name], actor=request.actor)
    messages.success(request, decide(request, chosen) % {"name": name, "number": chosen.version.number})
    return redirect(request.get_full_path())


def _release(request: PageRequest, chosen: Waiting) -> str:
    require_second_person(chosen.version, request.actor)
    reason = confirm(
        request,
        _("Start releasing %(name)s %(number)s?") % _words(chosen),
        _("It gets %(percent)g%% of users at once.") % {"percent": first_plan(_RELEASE).percent},
        _("It climbs its steps while healthy, and is withdrawn when worse."),
        warnings=[*_warnings(chosen), id_warning(chosen.name, breaking=chosen.contract.breaking)],
        label=_("Start"),
    )
    _require_done(release_waiting(None, chosen.seen, _RELEASE, actor=request.actor, only=[chosen.name], reason=reason))
    return _("The release of %(name)s %(number)s has started.")


def _activate(request: PageRequest, chosen: Waiting) -> str:
    require_second_person(chosen.version, request.actor)
    skill = chosen.version.skill
    rollout = running_rollout(skill)
    reason = confirm(
        request,
        _("Activate %(name)s %(number)s?") % _words(chosen),
        _("It takes every call at once.") if skill.enabled else _("It takes no calls while the skill is disabled."),
        _("The release of %(number)s ends.") % {"number": rollout.canary.number} if rollout else "",
        warnings=_warnings(chosen),
        label=_("Activate"),
    )
    _require_done(activate_waiting(None, chosen.seen, actor=request.actor, only=[chosen.name], reason=reason))
    return _("%(name)s %(number)s is now the stable version.")


def _decline(request: PageRequest, chosen: Waiting) -> str:
    reason = confirm(
        request,
        _("Decline %(name)s %(number)s?") % _words(chosen),
        _("It stops waiting, and your reason is shown with the version."),
        label=_("Decline"),
        danger=True,
        reason="required",
    )
    decline_version(chosen.name, chosen.version.number, actor=request.actor, reason=reason)
    return _("%(name)s %(number)s is declined.")


def _require_done(outcomes: list[Outcome]) -> None:
    if outcomes[0].error:
        raise Conflict(outcomes[0].error)


def _words(waiting: Waiting) -> dict[str, str]:
    return {"name": waiting.name, "number": waiting.version.number}


def _warnings(waiting: Waiting) -> list[str]:
    return [*filter(None, [waiting.aborted]), *activation_warnings(waiting.version)]


urlpatterns = [path("waiting/", waiting_inbox, name="inbox")]
