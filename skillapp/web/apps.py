from django.apps import AppConfig
from django.utils import translation

from skillapp.config.message import Message
from skillapp.web.ui.translations import read_po_files


class WebConfig(AppConfig):
    name = "skillapp.web"

    def ready(self) -> None:
        Message.translations = translation
        read_po_files()
