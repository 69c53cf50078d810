"""Teams: who is in each, and what belongs to it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right, Role
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.access.keys import list_keys
from skillapp.access.names import stored_user_name
from skillapp.access.team_summaries import list_teams, read_team
from skillapp.access.teams import create_team, delete_team, members_of, require_empty, require_team, team_names
from skillapp.access.users import change_member
from skillapp.catalog.secret_uses import list_secrets
from skillapp.errors import Conflict, Malformed
from skillapp.models.access import ApiKey, User
from skillapp.models.alerts import Channel
from skillapp.models.sources import Source
from skillapp.web.access.forms import IN_A_TEAM, PERSONAL_ROLES, ROLES, role_field
from skillapp.web.access.presenters import keys_that_stay
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, page


class NewTeamForm(forms.Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=40,
        widget=forms.TextInput({"autocomplete": "off", "placeholder": "billing"}),
        help_text=_("Letters, digits, hyphens and underscores. It cannot be changed later."),
    )


class NewMemberForm(forms.Form):
    user = forms.CharField(
        label=_("User"),
        max_length=150,
        widget=forms.TextInput({"autocomplete": "off", "list": "users"}),
        help_text=_("The name that they sign in with."),
    )
    role = role_field(PERSONAL_ROLES)


@page(Right.VIEW, anywhere=True)
def team_list(request: PageRequest) -> HttpResponse:
    mine = request.actor.teams
    teams = sorted(list_teams(actor=request.actor), key=lambda team: team.name not in mine)
    rows = [(team, ROLES[mine[team.name]][0] if team.name in mine else "") for team in teams]
    return render(request, "access/teams.html", {"rows": rows, "form": NewTeamForm()})


@page(Right.ADMINISTER)
@require_POST
def team_new(request: PageRequest) -> HttpResponse:
    form = NewTeamForm(request.POST)
    with saving(form):
        create_team(form.cleaned_data["name"], actor=request.actor)
    messages.success(request, gettext("The team %(name)s is ready for its members.") % form.cleaned_data)
    return redirect("team", form.cleaned_data["name"])


@page(Right.VIEW, anywhere=True)
def team_detail(request: PageRequest, name: str) -> HttpResponse:
    authorize(request.actor, Right.VIEW, OfTeam(name))
    team = read_team(name, actor=request.actor)
    inactive = set(User.objects.filter(memberships__team=name, is_active=False).values_list("username", flat=True))
    context: dict[str, Any] = {
        "team": team,
        "members": [(user, role, ROLES[role][0], user in inactive) for user, role in (team.members or {}).items()],
        "by_group": set(
            User.objects.filter(memberships__team=name, identity__isnull=False).values_list("username", flat=True)
        ),
        "roles": [(role, ROLES[role][0]) for role in PERSONAL_ROLES],
        "sources": Source.objects.filter(team=name).order_by("name").values_list("name", flat=True),
        "channels": Channel.objects.filter(team=name).order_by("name").values_list("name", flat=True),
    }
    if allowed(request.actor, Right.ADMINISTER, OfTeam(name)):
        context |= _for_its_admin(request, name)
    return render(request, "access/team.html", context)


@page(Right.ADMINISTER, anywhere=True)
@require_POST
def member_add(request: PageRequest, name: str) -> HttpResponse:
    _require_admin(request, name)
    form = NewMemberForm(request.POST)
    with saving(form, at="user"):
        user, role = stored_user_name(form.cleaned_data["user"], "user"), form.cleaned_data["role"]
        if members_of(name).get(user, role) != role:
            message = gettext("%(name)s is in the team already, with another role.") % {"name": user}
            raise Conflict(message, hint=gettext("Change it in the list of members."))
        change_member(name, user, role, actor=request.actor)
    return _role_given(request, name, user, role)


@page(Right.ADMINISTER, anywhere=True)
@require_POST
def member_change(request: PageRequest, name: str) -> HttpResponse:
    _require_admin(request, name)
    user, wanted = request.POST.get("user", ""), request.POST.get("role", "")
    if wanted not in (*PERSONAL_ROLES, "none"):
        raise Malformed(gettext("The form could not be read."), hint=gettext("Reload the page."))
    # A page that was left open must not bring back someone whom a colleague has removed.
    if members_of(name).get(user) in (None, wanted):
        messages.info(request, gettext("%(name)s has left the team, or has that role already.") % {"name": user[:150]})
        return redirect("team", name)
    if wanted == "none":
        return _remove(request, name, user)
    role = Role(wanted)
    reason = confirm(
        request,
        gettext("Give %(name)s the role %(role)s in %(team)s?") % {"name": user, "role": ROLES[role][0], "team": name},
        str(IN_A_TEAM[role]),
        warnings=[_own_loss(request, user)],
        label=gettext("Change the role"),
    )
    change_member(name, user, role, actor=request.actor, reason=reason)
    return _role_given(request, name, user, role)


@page(Right.ADMINISTER)
@require_POST
def team_delete(request: PageRequest, name: str) -> HttpResponse:
    if name not in team_names():
        messages.info(request, gettext("%(name)s was deleted already.") % {"name": name[:60]})
        return redirect("teams")
    require_empty(name)
    words = {"name": name, "members": name_list(members_of(name))}
    reason = confirm(
        request,
        gettext("Delete the team %(name)s?") % words,
        gettext("Its alert rules and silences go with it. Its entries stay in the audit log."),
        warnings=[gettext("These people lose their roles in it: %(members)s.") % words if words["members"] else ""],
        label=gettext("Delete"),
        danger=True,
    )
    delete_team(name, actor=request.actor, reason=reason)
    messages.success(request, gettext("%(name)s is deleted.") % words)
    return redirect("teams")


def _require_admin(request: PageRequest, team: str) -> None:
    authorize(request.actor, Right.ADMINISTER, OfTeam(team))
    require_team(team)


def _for_its_admin(request: PageRequest, team: str) -> dict[str, Any]:
    form = NewMemberForm()
    form.fields["role"].widget.team = team
    others = User.objects.filter(is_active=True, identity=None).exclude(memberships__team=team).order_by("username")
    return {
        "form": form,
        "manages": True,
        # Only an admin of the whole console may list its users.
        "candidates": others.values_list("username", flat=True) if allowed(request.actor, Right.ADMINISTER) else [],
        "keys": list_keys(actor=request.actor, team=team).filter(revoked_at=None).values_list("name", flat=True),
        "secrets": [each for each in list_secrets(actor=request.actor, teams=[team]) if each.team == team],
    }


def _remove(request: PageRequest, team: str, user: str) -> HttpResponse:
    words = {"name": user, "team": team}
    reason = confirm(
        request,
        gettext("Remove %(name)s from %(team)s?") % words,
        gettext("They lose their role in this team, and keep any others."),
        warnings=[_own_loss(request, user), *keys_that_stay(user, ApiKey.objects.filter(team=team))],
        label=gettext("Remove"),
        danger=True,
    )
    change_member(team, user, None, actor=request.actor, reason=reason)
    messages.success(request, gettext("%(name)s has left %(team)s.") % words)
    return redirect("home") if _own_loss(request, user) else redirect("team", team)


def _own_loss(request: PageRequest, user: str) -> str:
    is_final = user == request.actor.name and not allowed(request.actor, Right.ADMINISTER)
    return gettext("This is you. Only another admin can undo it.") if is_final else ""


def _role_given(request: PageRequest, team: str, user: str, role: Role) -> HttpResponse:
    words = {"name": user, "role": ROLES[role][0], "team": team}
    messages.success(request, gettext("%(name)s has the role %(role)s in %(team)s.") % words)
    return redirect("team", team)


urlpatterns = [
    path("teams/", team_list, name="teams"),
    path("teams/new/", team_new, name="team-new"),
    path("teams/named/<str:name>/", team_detail, name="team"),
    path("teams/named/<str:name>/members/add/", member_add, name="team-member-add"),
    path("teams/named/<str:name>/members/change/", member_change, name="team-member-change"),
    path("teams/named/<str:name>/delete/", team_delete, name="team-delete"),
]
