"""Labels that the chat, the dispatch log and the evaluations share."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from skillapp.agent.llm.settings import AgentSettings, ModelNotSet
from skillapp.models.agent import Dispatch

ENDINGS = {
    Dispatch.Ending.CALLED: (_("Called"), "good"),
    Dispatch.Ending.PLANNED: (_("Not run"), "neutral"),
    Dispatch.Ending.ASKED: (_("Asked"), "info"),
    Dispatch.Ending.NO_SKILL: (_("No skill"), "warn"),
    Dispatch.Ending.STOPPED: (_("Stopped"), "warn"),
    Dispatch.Ending.MODEL_ERROR: (_("Model failed"), "bad"),
}
STAGES = {
    "filter": _("Filter"),
    "select": _("Select"),
    "extract": _("Extract"),
    "reason": pgettext_lazy("stage", "Reason"),
    "run": _("Run"),
}
_MODEL_SETTINGS = """\
export SKILL_CONSOLE_LLM_URL=http://127.0.0.1:11434/v1  # Ollama
export SKILL_CONSOLE_LLM_MODEL=qwen3:8b
export SKILL_CONSOLE_LLM_KEY=...  # if it needs one"""


def ending_of(dispatch: Dispatch) -> dict[str, Any]:
    label, tone = ENDINGS[Dispatch.Ending(dispatch.ending)]
    if dispatch.ending == Dispatch.Ending.CALLED and all(call["code"] for call in dispatch.calls):
        label, tone = _("Call failed"), "warn"
    return {"label": label, "tone": tone}


def model_in_use() -> dict[str, Any]:
    """Returns template context: `model`, or `no_model` with the reason."""
    try:
        return {"model": AgentSettings.from_environment().model}
    except ModelNotSet as refusal:
        return {"no_model": refusal, "model_settings": _MODEL_SETTINGS}
