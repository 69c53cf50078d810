"""Who may open a page, and how a refusal, a question and an ended session reach the browser."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django_htmx.middleware import HtmxDetails

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import team_of_skill
from skillapp.access.users import actor_of_user
from skillapp.config.message import Message, joined, translated
from skillapp.errors import Forbidden, NotFound, Refusal
from skillapp.models.access import User
from skillapp.models.fields import storable
from skillapp.web.ui.confirmation import ConfirmationNeeded, sent_by_script
from skillapp.web.ui.forms import InvalidForm
from skillapp.web.ui.navigation import skill_in
from skillapp.web.ui.sessions import end_password_session

View = Callable[..., HttpResponseBase]


class PageRequest(HttpRequest):
    actor: Actor
    htmx: HtmxDetails
    right: Right
    skill_name: str


def page(right: Right | None, *, anywhere: bool = False, signed_in: bool = False) -> Callable[[View], View]:
    """Opens a view to signed-in users who have `right` (to anyone, for None), and shows any `Refusal` it raises.

    With `anywhere`, the right in one team is enough, and the view itself keeps to what the actor may see.
    With `signed_in` and no right, it is open to every user, also to one who has no role.
    """

    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: PageRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            end_password_session(request)
            if isinstance(request.user, User):
                request.actor = actor_of_user(request.user)
            elif right is not None or signed_in:
                return _to_sign_in(request)
            if right is not None and not (request.actor.role or request.actor.teams or sent_by_script(request)):
                return render(request, "access/no_role.html", status=403)
            try:
                if right is not None:
                    request.right = right
                    request.skill_name = skill_in(request.resolver_match)
                    authorize(request.actor, right, request.skill_name or (ANYWHERE if anywhere else ""))
                return _for_script(request, view(request, *args, **kwargs))
            except ConfirmationNeeded as needed:
                return JsonResponse({"confirm": needed.dialog}, status=428)
            except Refusal as refusal:
                return _refused(request, refusal)

        guarded.right, guarded.anywhere = right, anywhere  # type: ignore[attr-defined]
        return guarded

    return guard


def about_skill(request: PageRequest, name: str) -> None:
    """Asks for the page's right over this skill, and makes the templates' `can` answer for it.

    `page` does so for an address under `skills/<name>/`. The page of a call, a release or a run does so itself.
    """
    authorize(request.actor, request.right, name)
    request.skill_name = name


def back(request: HttpRequest, default: str = "/") -> HttpResponseBase:
    """Returns to the page that a form was sent from."""
    return redirect(_referrer(request) or default)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponseBase:
    """A browser that lost its cookies lost its session too, and signing in cures both."""
    if not request.user.is_authenticated and urlsplit(_referrer(request)).path not in ("", reverse("sign-in")):
        return _to_sign_in(request)
    return render(request, "403_csrf.html", status=403)


def _referrer(request: HttpRequest) -> str:
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, {request.get_host()}) else ""


def _to_sign_in(request: HttpRequest) -> HttpResponseBase:
    """After signing in, the person is on the page that they had open, and never on a form's or a fragment's address."""
    by_htmx = "HX-Request" in request.headers
    if request.method != "POST" and not by_htmx:
        return redirect_to_login(request.get_full_path())
    # What htmx sends unasked, such as a live refresh, was nobody's action.
    if sent_by_script(request) or not by_htmx:
        messages.warning(request, _("Your session had ended, so nothing was done. Please do it again."))
    address = urlsplit(_referrer(request) or "/")._replace(scheme="", netloc="").geturl()
    response = redirect_to_login(address)
    return _leading_to(response.url, 401) if by_htmx or sent_by_script(request) else response


def _for_script(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """A script would follow a redirect unseen, and use up the messages that are meant for the next page."""
    if isinstance(response, HttpResponseRedirect) and sent_by_script(request):
        return _leading_to(response.url, 200)
    return response


def _leading_to(address: str, status: int) -> HttpResponse:
    return HttpResponse(status=status, headers={"HX-Redirect": address})


def _name_the_owner(request: PageRequest, refusal: Refusal) -> None:
    """A page that was open during a hand-over is refused, and its reader needs to hear where the skill went."""
    name = skill_in(request.resolver_match)
    if not (isinstance(refusal, Forbidden) and name and request.actor.teams) or name in request.actor.skill_teams:
        return
    if team := team_of_skill(storable(name)):
        refusal.message = joined(Message("{name} belongs to the team {team}.", name=name, team=team), refusal.message)


def _refused(request: PageRequest, refusal: Refusal) -> HttpResponseBase:
    _name_the_owner(request, refusal)
    text = translated(joined(refusal.message, refusal.hint, separator="\n"))
    if sent_by_script(request):
        # A form with nothing typed in it has no place for the text, and its page may be stale: that is loaded again.
        reload = request.headers["X-Form"] == "buttons"
        if reload:
            messages.error(request, text)
        values = refusal.values if isinstance(refusal, InvalidForm) else {}
        fields = [problem | {"message": translated(problem["message"])} for problem in refusal.fields]
        answer = {"message": text, "fields": fields, "values": values, "reload": reload}
        return JsonResponse({"refusal": answer}, status=refusal.status)
    if request.method == "POST" and not request.htmx and not isinstance(refusal, Forbidden | NotFound):
        messages.error(request, text)
        return back(request)
    return render(request, "refusal.html", {"refusal": refusal}, status=refusal.status)
