from django.apps import AppConfig
from django.utils import translation

from skillapp.config.message import Message
from skillapp.web.ui.translations import read_po_files


def _recognized(text: str) -> str:
    from skillapp.web.ui.language import recognized  # a command that shows no page need not load it

    return str(recognized(text))


class WebConfig(AppConfig):
    name = "skillapp.web"

    def ready(self) -> None:
        Message.translations = translation
        read_po_files()
        Message.recognize = _recognized
