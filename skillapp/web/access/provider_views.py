"""Sign-in through the OpenID Connect provider, and the metadata that leads MCP clients to it."""

import logging
import re
from dataclasses import asdict
from typing import TYPE_CHECKING
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from skillapp.access.oidc.identities import admit_person
from skillapp.access.oidc.options import sign_in_is_on, tokens_are_on
from skillapp.access.oidc.protected_resource import METADATA_PATH, RESOURCES, metadata
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import Malformed, Refusal
from skillapp.models.threads import give_back_connection
from skillapp.runtime.current import current_runtime
from skillapp.web.ui.guard import page
from skillapp.web.ui.sessions import sign_in_without_password

if TYPE_CHECKING:
    from skillapp.access.oidc.provider import Provider

logger = logging.getLogger(__name__)

_ATTEMPT_SECONDS = 30 * 60
_COOKIE = "skill_console_sign_in_"
_MOST_ATTEMPTS = 4
_LONGEST_NEXT = 1500  # it travels in a cookie


@page(None)
@require_GET
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    """A link leads here. After a form, the content security policy would stop the redirect to the provider."""
    provider, then = _provider(), _safe(request.GET.get("next", ""))
    from skillapp.access.oidc.code_flow import Attempt, authorization_url

    base = _base(request)
    if urlsplit(base).hostname != urlsplit(f"//{request.get_host()}").hostname and "moved" not in request.GET:
        # The provider sends the browser back to the public address, which must be the one that has the cookie.
        return HttpResponseRedirect(f"{base}{request.path}?{urlencode({'next': then, 'moved': 1})}")
    attempt = Attempt(base + reverse("sign-in-callback"), then)
    try:
        response = HttpResponseRedirect(authorization_url(provider, attempt))
    except Refusal as refusal:
        return _failed(request, refusal, then)
    # Each attempt has a cookie of its own, so that several tabs can sign in at once.
    for abandoned in [name for name in request.COOKIES if name.startswith(_COOKIE)][: 1 - _MOST_ATTEMPTS]:
        response.delete_cookie(abandoned, request.path)
    response.set_cookie(
        _COOKIE + attempt.state[:12],
        signing.dumps(asdict(attempt), salt=_COOKIE, compress=True),
        max_age=_ATTEMPT_SECONDS,
        path=request.path,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


@page(None)
@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    provider, state = _provider(), request.GET.get("state", "")
    from skillapp.access.oidc.code_flow import Attempt, person_of

    cookie = _COOKIE + state[:12]
    try:
        attempt = Attempt(**signing.loads(request.COOKIES.get(cookie, ""), salt=_COOKIE, max_age=_ATTEMPT_SECONDS))
    except signing.BadSignature:
        attempt = None
    if attempt is None or attempt.state != state:
        stale = Malformed(Message("This sign-in has expired, was used already, or began in another browser."))
        return redirect("home") if request.user.is_authenticated else _failed(request, stale, "/")
    try:
        user = admit_person(person_of(provider, attempt, request.GET.dict()))
    except Refusal as refusal:
        response = _failed(request, refusal, attempt.next)
    else:
        sign_in_without_password(request, user, read_settings().oidc_session_minutes)
        response = HttpResponseRedirect(attempt.next)
    response.delete_cookie(cookie, reverse("sign-in-provider"))
    return response


@require_http_methods(["GET", "HEAD", "OPTIONS"])
def protected_resource(request: HttpRequest, resource: str = "") -> HttpResponse:
    """It is public, and MCP clients in any site's pages read it."""
    provider, resource = current_runtime().authenticator.provider, resource and f"/{resource}"
    if not (provider and tokens_are_on() and resource in RESOURCES):
        raise Http404
    headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
    return JsonResponse(metadata(_base(request), resource, provider.issuer), headers=headers)


def _provider() -> "Provider":
    provider = current_runtime().authenticator.provider
    if not (provider and sign_in_is_on()):
        raise Http404
    give_back_connection()  # a provider that hangs must not use up the database's connections
    return provider


def _base(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def _safe(address: str) -> str:
    is_own = address.isprintable() and re.match(r"/(?![/\\])", address)
    return address if is_own and len(address.encode()) <= _LONGEST_NEXT else "/"


def _failed(request: HttpRequest, refusal: Refusal, then: str) -> HttpResponse:
    cause = getattr(refusal, "cause", "")
    logger.warning("A sign-in through the provider failed. %s", cause or repr(str(refusal.text)))
    context = {"refusal": refusal, "cause": cause, "next": then, "passwords": read_settings().passwords}
    return render(request, "account/not_signed_in.html", context, status=refusal.status)


urlpatterns = [
    path("sign-in/oidc/", start, name="sign-in-provider"),
    path("sign-in/oidc/callback/", callback, name="sign-in-callback"),
    path(METADATA_PATH[1:], protected_resource),
    path(f"{METADATA_PATH[1:]}/<path:resource>", protected_resource),
]
