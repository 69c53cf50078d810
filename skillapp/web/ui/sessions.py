"""Sessions that begin without a password, and the end of the others when passwords are switched off."""

from datetime import timedelta

from django.contrib.auth import login, logout
from django.http import HttpRequest
from django.utils import timezone

from skillapp.config.settings import read_settings
from skillapp.models.access import User

_WITHOUT_PASSWORD = "without_password"


def sign_in_without_password(request: HttpRequest, user: User, minutes: int) -> None:
    """The session ends after that time, however much it is used."""
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    request.session[_WITHOUT_PASSWORD] = True
    request.session.set_expiry(timezone.now() + timedelta(minutes=minutes))


def end_password_session(request: HttpRequest) -> None:
    if request.user.is_authenticated and not (read_settings().passwords or request.session.get(_WITHOUT_PASSWORD)):
        logout(request)
