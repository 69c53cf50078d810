"""Asks a person before a change, saying what will follow from it as things stand at that moment."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, Literal

from django.http import HttpRequest

from skillapp.config.message import translated


class ConfirmationNeeded(Exception):
    """The page's guard answers it with the dialog's content, and the browser sends the form again with `confirmed`."""

    def __init__(self, dialog: dict[str, Any]) -> None:
        self.dialog = dialog


def sent_by_script(request: HttpRequest) -> bool:
    """Whether static/js/actions.js sent the form, and will show the answer without leaving the page."""
    return "X-Form" in request.headers


def confirm(
    request: HttpRequest,
    question: str,
    *consequences: str,
    label: str,
    warnings: Iterable[str] = (),
    danger: bool = False,
    reason: Literal["optional", "required", "none"] = "optional",
) -> str:
    """Returns the person's reason once they have agreed. If the words have changed since, they are asked again.

    So the words must leave out figures that move by themselves.
    """
    dialog: dict[str, Any] = {
        "question": str(translated(question)),
        "consequences": [str(translated(text)) for text in consequences if text],
        "warnings": [str(translated(text)) for text in warnings if text],
        "label": str(translated(label)),
        "danger": danger,
        "reason": reason,
    }
    digest = hashlib.sha256(json.dumps(dialog).encode()).hexdigest()
    if sent_by_script(request) and request.POST.get("confirmed") != digest:
        raise ConfirmationNeeded(dialog | {"digest": digest})
    return request.POST.get("reason", "").strip()
