"""The switch between languages."""

from django.conf import settings
from django.http import HttpResponse
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.config.languages import Language
from skillapp.errors import Refusal
from skillapp.web.ui.guard import PageRequest, page

_A_YEAR = 365 * 24 * 3600


@page(None)
@require_POST
def choose_language(request: PageRequest) -> HttpResponse:
    """The server sets the cookie, since Safari keeps one that a script has set for only a week."""
    language = request.POST.get("language", "")
    if language not in list(Language):
        raise Refusal(_("The console does not have that language."))
    response = HttpResponse(status=204)
    response.set_cookie(settings.LANGUAGE_COOKIE_NAME, language, max_age=_A_YEAR, samesite="Lax")
    return response


urlpatterns = [path("language/", choose_language, name="language")]
