from typing import Any

from django import forms
from django.db.models import F, Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right
from skillapp.access.teams import skills_allowed
from skillapp.agent.available_skills import read_versions
from skillapp.agent.chat import ChatMessage
from skillapp.models.catalog import Version
from skillapp.web.playground.forms import json_object
from skillapp.web.ui.forms import saving

_MOST_VERSIONS = 200


def waiting_versions(actor: Actor, chosen: str = "") -> list[tuple[str, str]]:
    """Returns the waiting versions as choices for a select, newest first."""
    later = Q(skill__stable=None) | Q(pk__gt=F("skill__stable"))
    waiting = Version.objects.filter(later, skill__retired=False, skill__enabled=True).order_by("-pk")
    waiting = waiting.filter(skills_allowed(actor, Right.PUBLISH, "skill__name"))
    names = [f"{name}@{number}" for name, number in waiting.values_list("skill__name", "number")[:_MOST_VERSIONS]]
    listed = dict.fromkeys([*filter(None, [chosen]), *names])
    return [("", gettext("None: those in service")), *((name, name.replace("@", " ")) for name in listed)]


class ChatForm(forms.Form):
    message = forms.CharField(label=_("Message"), max_length=20_000)
    route = forms.ChoiceField(
        label=_("Served by"), choices=[("agent", _("The agent loop")), ("dispatch", _("The dispatcher"))]
    )
    version = forms.CharField(label=_("Waiting version to try"), required=False, max_length=200, widget=forms.Select)
    user_id = forms.CharField(
        label=_("User id"), required=False, max_length=200, help_text=_("Each user has a memory of their own.")
    )
    context = forms.CharField(
        label=_("Context, as a JSON object"),
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false"}),
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.fields.values():
            field.widget.attrs["form"] = "composer"  # the choices stand beside the conversation, outside the form

    def with_versions(self, actor: Actor) -> "ChatForm":
        self.fields["version"].widget.choices = waiting_versions(actor, self.initial.get("version", ""))
        return self

    def sent(self) -> ChatMessage:
        with saving(self, at="context"):
            context = json_object(self.cleaned_data["context"], gettext("The context"))
        with saving(self, at="version"):
            versions = read_versions(self.cleaned_data["version"])
        return ChatMessage.model_validate(self.cleaned_data | {"context": context, "versions": versions})
