"""The reader's language: which one a request gets, and the console's stored English in it."""

from functools import cache
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.middleware.locale import LocaleMiddleware
from django.utils import translation
from django.utils.cache import patch_vary_headers

from skillapp.calllog.record import Outcome
from skillapp.config.message import translated
from skillapp.config.recognition import Templates
from skillapp.web.ui.translations import po_path

_FOR_PROGRAMS = ("/api/", "/.well-known/")


class ReaderLanguage(LocaleMiddleware):
    """A page is in the language that its reader chose, or else the browser's. A program always gets English."""

    def process_request(self, request: HttpRequest) -> None:
        if request.path_info.startswith(_FOR_PROGRAMS):
            translation.activate(settings.LANGUAGE_CODE)
            request.LANGUAGE_CODE = settings.LANGUAGE_CODE
        else:
            super().process_request(request)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.get("Content-Type", "").startswith("text/javascript") or request.path_info.startswith(
            _FOR_PROGRAMS
        ):
            return response
        patch_vary_headers(response, ["Cookie"])
        return super().process_response(request, response)


def recognized(text: Any, outcome: str = "") -> Any:
    """Translates the console's own sentences in text that was stored or sent as plain English.

    Given a call's outcome, it leaves the words with which a skill declined as they are.
    """
    language = translation.get_language()
    if not isinstance(text, str) or language in (None, settings.LANGUAGE_CODE) or outcome == Outcome.DECLINED:
        return translated(text)
    return translated(known_templates(language).recognize(text))


@cache
def known_templates(language: str) -> Templates:
    import polib  # a console that only speaks English never needs it

    entries = polib.pofile(str(po_path(language)), encoding="utf-8")
    return Templates(
        (each.msgid, each.msgid_plural) if each.msgid_plural else (each.msgid,) for each in entries if not each.msgctxt
    )
