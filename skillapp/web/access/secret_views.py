"""The secrets that skills need. A value goes in and never comes out."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.timezone import localtime
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.secrets import check_secret, delete_secret, set_secret, stored_secrets
from skillapp.access.teams import possible_teams, team_for_new
from skillapp.catalog.secret_uses import SecretSummary, list_secrets
from skillapp.config.dates import moment_text
from skillapp.config.message import translated
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_choice import TeamField
from skillapp.web.ui.team_filter import ALL, TeamFilter


@page(Right.ADMINISTER, anywhere=True)
def secrets(request: PageRequest) -> HttpResponse:
    chosen, names = TeamFilter.of(request, ALL), possible_teams(request.actor, Right.ADMINISTER)
    teams = TeamField(_("Shared by all teams")).offer(names).choices if any(names) else []
    found = sorted(list_secrets(actor=request.actor, teams=chosen.teams), key=lambda secret: secret.state == "set")
    rows = [(each, allowed(request.actor, Right.ADMINISTER, OfTeam(each.team)), _dialog_id(each)) for each in found]
    return render(request, "runtime/secrets.html", {"rows": rows, "teams": teams, "team_filter": chosen})


@page(Right.ADMINISTER, anywhere=True)
@require_POST
@sensitive_post_parameters("value")
def save(request: PageRequest) -> HttpResponse:
    name = request.POST.get("name", "").strip()
    # A browser sends every line break as CRLF, and a pasted value often ends with one.
    value = request.POST.get("value", "").replace("\r\n", "\n").strip("\n")
    team = team_for_new(request.actor, Right.ADMINISTER, request.POST.get("team"))
    check_secret(name, value)
    stored = _stored(request, name, team)
    # Replace on a secret's own row needs no question, unless someone set it since the page was drawn.
    if stored and stored.updated_at and request.POST.get("replaces") != stored.updated_at.isoformat():
        words = {
            "name": name,
            "by": stored.updated_by,
            "time": translated(moment_text(localtime(stored.updated_at), "%H:%M:%S", year=True)),
        }
        confirm(
            request,
            _("Replace the value of %(name)s?") % words,
            _("It has a value already, which %(by)s set on %(time)s. That value cannot be brought back.") % words,
            warnings=[_needed(stored, _("The next calls to %(skills)s get the new value."))],
            label=_("Replace"),
            danger=True,
            reason="none",
        )
    elif not stored and team and (shared := _stored(request, name, "", used_by=team)):
        confirm(
            request,
            _("Give %(team)s its own %(name)s?") % {"name": name, "team": team},
            _("The team's skills then no longer get the shared secret of that name."),
            warnings=[_needed(shared, _("The next calls to %(skills)s get the new value."))],
            label=_("Save"),
            reason="none",
        )
    set_secret(name, value, actor=request.actor, team=team, reason=request.POST.get("reason", "").strip())
    messages.success(request, _("%(name)s is set. The next call gets it.") % {"name": name})
    return redirect("secrets")


@page(Right.ADMINISTER, anywhere=True)
@require_POST
def delete(request: PageRequest) -> HttpResponse:
    name = request.POST.get("name", "")
    team = team_for_new(request.actor, Right.ADMINISTER, request.POST.get("team"))
    stored = _stored(request, name, team)
    if stored is None:
        messages.info(request, _("%(name)s was deleted already.") % {"name": name})
        return redirect("secrets")
    if team and name in stored_secrets():
        effect = _("Calls to %(skills)s will get the shared secret of that name.")
    else:
        effect = _("Calls to %(skills)s will be refused until it is set again.")
    reason = confirm(
        request,
        _("Delete %(name)s?") % {"name": name},
        _("Its value cannot be brought back."),
        "" if stored.needed_by else _("No skill needs it."),
        warnings=[_needed(stored, effect)],
        label=_("Delete"),
        danger=True,
    )
    delete_secret(name, actor=request.actor, team=team, reason=reason)
    messages.success(request, _("%(name)s is deleted.") % {"name": name})
    return redirect("secrets")


def _stored(request: PageRequest, name: str, team: str, used_by: str = "") -> SecretSummary | None:
    found = list_secrets(actor=request.actor, teams=[used_by] if used_by else None)
    return next((each for each in found if (each.name, each.team) == (name, team) and each.updated_at), None)


def _dialog_id(secret: SecretSummary) -> str:
    return f"set-{secret.name}-{secret.team}" if secret.team else f"set-{secret.name}"


def _needed(secret: SecretSummary, sentence: str) -> str:
    return sentence % {"skills": name_list(secret.needed_by)} if secret.needed_by else ""


urlpatterns = [
    path("secrets/", secrets, name="secrets"),
    path("secrets/set/", save, name="secret-set"),
    path("secrets/delete/", delete, name="secret-delete"),
]
