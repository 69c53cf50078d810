"""Signing in and out, and the links that create the first admin, recover one, and enter the demo."""

from typing import Any

from axes.helpers import get_client_ip_address
from django import forms
from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm, UsernameField
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from skillapp.access.lockouts import current_lockouts
from skillapp.access.names import refuse_confusing_name, user_name_warnings
from skillapp.access.oidc.group_map import can_have_admin
from skillapp.access.oidc.options import sign_in_is_on
from skillapp.access.recovery import recovering_user, use_recovery_link
from skillapp.access.users import check_setup_token, create_first_admin, setup_token, sign_in_name
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import Forbidden, NotFound, Refusal
from skillapp.operations.demo.visitor import visitor_of
from skillapp.web.ui.forms import NewPasswordForm, show_refusal
from skillapp.web.ui.guard import page
from skillapp.web.ui.sessions import sign_in_without_password


class SignInForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": _("The username or password is wrong.")}

    def clean_username(self) -> str:
        return sign_in_name(self.cleaned_data["username"])


class SignIn(LoginView):
    template_name = "account/sign_in.html"
    form_class = SignInForm
    redirect_authenticated_user = True

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        provider = sign_in_is_on()
        return super().get_context_data(
            **kwargs,
            provider=provider,
            passwords=read_settings().passwords,
            needs_admin=setup_token() is not None,
            needs_admin_group=provider and not can_have_admin(),
        )

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not read_settings().passwords:
            refusal = Forbidden(Message("Passwords are switched off in this console."))
            context = {"refusal": refusal, "next": self.get_redirect_url()}
            return render(request, "account/not_signed_in.html", context, status=refusal.status)
        return super().post(request, *args, **kwargs)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        """django-axes answers a locked-out request with account/locked.html, which gets only the request from here."""
        address = get_client_ip_address(self.request)
        lockouts = current_lockouts(form.cleaned_data.get("username", ""))
        ends = (each.until for each in lockouts if each.address == address)
        self.request.locked_until = next(ends, None)  # type: ignore[attr-defined]
        return super().form_invalid(form)


class NewAccountForm(NewPasswordForm):
    name = UsernameField(label=_("Username"), max_length=150, widget=forms.TextInput({"autofocus": True}))
    field_order = ["name"]

    def add_prefix(self, field_name: str) -> str:
        """A refusal calls the field `name`, and a password manager looks for `username`."""
        return "username" if field_name == "name" else field_name


@page(None)
def setup(request: HttpRequest, token: str) -> HttpResponse:
    try:
        check_setup_token(token)
    except NotFound as refusal:
        return render(request, "account/used_link.html", {"refusal": refusal}, status=refusal.status)
    form = NewAccountForm(request.POST or None)
    if form.is_valid():
        try:
            refuse_confusing_name(user_name_warnings(form.cleaned_data["name"]))
            admin = create_first_admin(token, form.cleaned_data["name"], form.cleaned_data["password"])
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            login(request, admin, backend="django.contrib.auth.backends.ModelBackend")
            return redirect("skills")
    return render(request, "account/setup.html", {"form": form})


@page(None)
def recover(request: HttpRequest, token: str) -> HttpResponse:
    """Opening the link does not use it, since chat and mail programs open links to preview them."""
    try:
        if request.method != "POST":
            return render(request, "account/recover.html", {"admin": recovering_user(token)})
        sign_in_without_password(request, use_recovery_link(token), minutes=60)
    except NotFound as refusal:
        return render(request, "account/used_link.html", {"refusal": refusal}, status=refusal.status)
    return redirect("home")


@page(None)
def enter_demo(request: HttpRequest, token: str) -> HttpResponse:
    if not request.user.is_authenticated:
        try:
            login(request, visitor_of(token), backend="django.contrib.auth.backends.ModelBackend")
        except NotFound as refusal:
            return render(request, "account/used_link.html", {"refusal": refusal}, status=refusal.status)
    return redirect("home")


urlpatterns = [
    path("sign-in/", page(None)(SignIn.as_view()), name="sign-in"),
    path("sign-out/", page(None)(LogoutView.as_view(next_page="sign-in")), name="sign-out"),
    path("setup/<str:token>/", setup, name="setup"),
    path("recover/<str:token>/", recover, name="recover"),
    path("demo/<str:token>/", enter_demo, name="demo-enter"),
]
