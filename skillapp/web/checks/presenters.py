"""What the pages call each gate, and the question that it answers."""

from typing import Any

from django.utils.translation import gettext_lazy, pgettext_lazy

from skillapp.catalog.required_gates import REPLAY

GATE_WORDS: dict[str, tuple[Any, Any]] = {
    "description": (gettext_lazy("Description"), gettext_lazy("Can a model tell when to call it, and how?")),
    "errors": (gettext_lazy("Error paths"), gettext_lazy("Do its cases pass, with one for each declared error?")),
    "load": (pgettext_lazy("gate", "Load"), gettext_lazy("Does it keep up with twice its busiest minute?")),
    "routing": (gettext_lazy("Routing"), gettext_lazy("Do its example requests find it?")),
    "model": (
        gettext_lazy("Model"),
        gettext_lazy("Does the model choose it for its examples? It runs only when asked for, or required."),
    ),
    REPLAY: (gettext_lazy("Replay"), gettext_lazy("Does it answer stable's last calls as stable did?")),
}


def gate_label(gate: str) -> str:
    return str(GATE_WORDS[gate][0]) if gate in GATE_WORDS else gate
