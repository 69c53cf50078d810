"""The people who can sign in, and their passwords."""

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right, Role
from skillapp.access.lockouts import current_lockouts, unlock_user
from skillapp.access.names import refuse_confusing_name, user_name_warnings
from skillapp.access.teams import from_provider, team_names
from skillapp.access.users import NO_ROLE, change_user, create_user, get_user, require_passwords, set_password
from skillapp.config.settings import read_settings
from skillapp.errors import Malformed, Refusal
from skillapp.models.access import ApiKey, User
from skillapp.models.teams import Membership
from skillapp.web.access.account_views import NewAccountForm
from skillapp.web.access.forms import PERSONAL_ROLES, ROLES, offer_role_in_teams, role_field
from skillapp.web.access.presenters import keys_that_stay
from skillapp.web.skills.filters import search_words
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.forms import NewPasswordForm, show_refusal
from skillapp.web.ui.guard import PageRequest, page
from skillapp.web.ui.team_choice import TeamField


class NewUserForm(NewAccountForm):
    team = TeamField(_("The whole console"), help_text=_("Where the role holds. They can join more teams later."))
    role = role_field(PERSONAL_ROLES)
    field_order = ["name", "team", "role"]


class UserChangeForm(forms.Form):
    username = forms.CharField()
    role = forms.ChoiceField(choices=[(role, role) for role in (*PERSONAL_ROLES, NO_ROLE)], required=False)
    active = forms.NullBooleanField()


class OwnPasswordForm(NewPasswordForm):
    current = forms.CharField(
        label=_("Current password"),
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password", "autofocus": True}),
    )
    field_order = ["current"]


@page(Right.ADMINISTER)
def user_list(request: PageRequest) -> HttpResponse:
    query = search_words(request)
    people = User.objects.filter(username__icontains=query).order_by("-is_active", "username")
    people = people.select_related("identity").prefetch_related(
        Prefetch("memberships", Membership.objects.order_by("team"))
    )
    shown = Paginator(people, 50).get_page(request.GET.get("page"))
    roles = [(role.value, *ROLES[role]) for role in PERSONAL_ROLES]
    lockouts = current_lockouts(*(person.username for person in shown))
    rows = [(person, [each for each in lockouts if each.name == person.username]) for person in shown]
    context = {"query": query, "page": shown, "rows": rows, "roles": roles, "has_teams": bool(team_names())}
    return render(request, "access/users.html", context | {"passwords": read_settings().passwords})


@page(Right.ADMINISTER)
def user_new(request: PageRequest) -> HttpResponse:
    require_passwords()
    form = NewUserForm(request.POST or None)
    offer_role_in_teams(form, request.actor, request.GET.get("team", ""))
    if form.is_valid():
        name, role, password = (form.cleaned_data[field] for field in ("name", "role", "password"))
        try:
            refuse_confusing_name(user_name_warnings(name))
            create_user(name, role, password, actor=request.actor, team=form.cleaned_data.get("team", ""))
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            messages.success(request, gettext("%(name)s can now sign in.") % {"name": name})
            return redirect("users")
    return render(request, "access/user_new.html", {"form": form})


@page(Right.ADMINISTER)
@require_POST
def user_change(request: PageRequest) -> HttpResponse:
    form = UserChangeForm(request.POST)
    if not form.is_valid():
        raise Malformed(gettext("The form could not be read."), hint=gettext("Reload the page."))
    person, role, active = (
        get_user(form.cleaned_data["username"]),
        form.cleaned_data["role"],
        form.cleaned_data["active"],
    )
    if role == NO_ROLE and person.role:
        _take_role(request, person)
    elif role not in ("", NO_ROLE, person.role):
        _give_role(request, person, Role(role))
    elif active is not None and active != person.is_active:
        (_reactivate if active else _deactivate)(request, person)
    else:
        messages.info(request, gettext("This change to %(name)s was made already.") % {"name": person.username})
    return redirect("home" if person == request.user else "users")


@page(Right.ADMINISTER)
@require_POST
def user_unlock(request: PageRequest) -> HttpResponse:
    words = {"name": get_user(request.POST.get("username", "")).username}
    reason = confirm(
        request,
        gettext("Unlock %(name)s?") % words,
        gettext("Their wrong passwords are forgotten, and they can try again at once."),
        label=gettext("Unlock"),
    )
    unlock_user(words["name"], actor=request.actor, reason=reason)
    messages.success(request, gettext("%(name)s is unlocked.") % words)
    return redirect("users")


@page(Right.ADMINISTER)
def user_password(request: PageRequest) -> HttpResponse:
    person = get_user(request.GET.get("user", ""))
    if person == request.user:
        return redirect("password")
    return _password_page(request, person, NewPasswordForm(request.POST or None), "users")


@page(None, signed_in=True)
def own_password(request: PageRequest) -> HttpResponse:
    person, form = get_user(request.actor.name), OwnPasswordForm(request.POST or None)
    if form.is_valid() and not person.check_password(form.cleaned_data["current"]):
        form.add_error("current", gettext("That is not your current password."))
    return _password_page(request, person, form, "home")


def _give_role(request: PageRequest, person: User, role: Role) -> None:
    label, summary = ROLES[role]
    words = {"name": person.username, "role": label}
    reason = confirm(
        request,
        gettext("Give %(name)s the role %(role)s?") % words,
        str(summary),
        gettext("It holds over the whole console, for every team.") if team_names() else "",
        warnings=[gettext("This is you. Only another admin can undo it.")] if person == request.user else [],
        label=gettext("Change the role"),
    )
    change_user(person.username, actor=request.actor, role=role, reason=reason)
    messages.success(request, gettext("%(name)s has the role %(role)s.") % words)


def _take_role(request: PageRequest, person: User) -> None:
    words = {"name": person.username, "teams": _teams_of(person)}
    reason = confirm(
        request,
        gettext("Take away the role that %(name)s has over the whole console?") % words,
        gettext("They keep their roles in %(teams)s.") % words
        if words["teams"]
        else gettext("They are in no team, so they see nothing until they join one."),
        warnings=[gettext("This is you. Only another admin can undo it.")] if person == request.user else [],
        label=gettext("Change the role"),
    )
    change_user(person.username, actor=request.actor, role=NO_ROLE, reason=reason)
    messages.success(request, gettext("%(name)s has no role over the whole console.") % words)


def _teams_of(person: User) -> str:
    return ", ".join(sorted(person.memberships.values_list("team", flat=True)))


def _deactivate(request: PageRequest, person: User) -> None:
    words = {"name": person.username}
    reason = confirm(
        request,
        gettext("Deactivate %(name)s?") % words,
        gettext("They are signed out everywhere and cannot sign in. Their history stays."),
        warnings=[
            gettext("This is you. Only another admin can undo it.") if person == request.user else "",
            *keys_that_stay(person.username, ApiKey.objects.all()),
        ],
        label=gettext("Deactivate"),
        danger=True,
    )
    change_user(person.username, actor=request.actor, active=False, reason=reason)
    messages.success(request, gettext("%(name)s is deactivated.") % words)


def _reactivate(request: PageRequest, person: User) -> None:
    label = ROLES[Role(person.role)][0] if person.role else ""
    words = {"name": person.username, "role": label, "teams": _teams_of(person)}
    reason = confirm(
        request,
        gettext("Reactivate %(name)s?") % words,
        gettext("They can sign in again, and have the roles of their groups.")
        if from_provider(person)
        else gettext("They can sign in again with their old password, and have the role %(role)s.") % words
        if label
        else gettext("They can sign in again with their old password."),
        gettext("They keep their roles in %(teams)s.") % words if words["teams"] else "",
        label=gettext("Reactivate"),
    )
    change_user(person.username, actor=request.actor, active=True, reason=reason)
    messages.success(request, gettext("%(name)s can sign in again.") % words)


def _password_page(request: PageRequest, person: User, form: NewPasswordForm, then: str) -> HttpResponse:
    require_passwords(person)
    if form.is_valid():
        try:
            changed = set_password(person.username, form.cleaned_data["password"], actor=request.actor)
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            update_session_auth_hash(request, changed)
            messages.success(request, gettext("%(name)s has a new password.") % {"name": person.username})
            return redirect(then)
    return render(request, "access/password.html", {"person": person, "form": form})


urlpatterns = [
    path("users/", user_list, name="users"),
    path("users/new/", user_new, name="user-new"),
    path("users/change/", user_change, name="user-change"),
    path("users/unlock/", user_unlock, name="user-unlock"),
    path("users/password/", user_password, name="user-password"),
    path("password/", own_password, name="password"),
]
