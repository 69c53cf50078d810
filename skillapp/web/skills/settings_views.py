"""Where a skill stands in the catalog: its group, tags and owner, and who sees it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Right
from skillapp.access.teams import team_names, team_of_skill
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.catalog.skill_settings import configure_skill
from skillapp.errors import Refusal
from skillapp.models.access import User
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.web.skills.filters import every_label
from skillapp.web.ui.forms import ChangesForm, NamesField, reason_field, show_refusal
from skillapp.web.ui.guard import PageRequest, page


class _LabelsForm(ChangesForm):
    owner = forms.CharField(
        label=_("Owner"),
        required=False,
        max_length=150,
        widget=forms.TextInput({"list": "owners", "autocomplete": "off"}),
        help_text=_("The person or team who answers for it."),
    )
    group = forms.CharField(
        label=_("Group"),
        required=False,
        max_length=150,
        widget=forms.TextInput({"list": "groups", "autocomplete": "off"}),
        help_text=_("Models browse by group, and a key that is scoped to a group has every skill in it."),
    )


class SettingsForm(_LabelsForm):
    tags = NamesField(label=_("Tags"), longest=150, help_text=_("Separated by commas."))
    private = forms.BooleanField(
        label=_("Private"), required=False, help_text=_("An agent key sees it only if it names the skill or its group.")
    )
    pinned = forms.BooleanField(
        label=_("Pinned"), required=False, help_text=_("It is listed to a model whatever the user asked.")
    )
    reason = reason_field()


class LoggedSkillForm(_LabelsForm):
    fault_codes = NamesField(
        label=_("Error codes that count as faults"),
        longest=150,
        help_text=_(
            "Separated by commas. Once you name any, a span's other errors count as declined, "
            "apart from built-in exceptions such as KeyError and errors with no code."
        ),
    )
    log_payloads = forms.BooleanField(
        label=_("Log arguments and results"),
        required=False,
        help_text=_("Without them, calls still count in health but cannot be read. Those already logged stay."),
    )
    reason = reason_field()

    def __init__(self, logged: LoggedSkill, data: Any) -> None:
        super().__init__(data, initial=vars(logged))
        self.fields["group"].help_text = _("A key that is scoped to a group may send the calls of every skill in it.")


@page(Right.OPERATE)
def skill_settings(request: PageRequest, name: str) -> HttpResponse:
    form: ChangesForm
    context: dict[str, Any]
    if logged := find_logged_skill(name):
        skill, form = None, LoggedSkillForm(logged, request.POST or None)
        template, context = "skills/logged_settings.html", {"logged": logged}
    else:
        skill = get_skill(name)
        form = SettingsForm(request.POST or None, initial=vars(skill))
        template, context = "skills/settings.html", {"skill": skill, "written": shown_version(skill).spec}
    if form.is_valid():
        try:
            configure_skill(name, actor=request.actor, **_settings(skill, form) if skill else form.changes())
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            messages.success(request, gettext("The settings are saved."))
            return redirect("skill-settings", name)
    people = User.objects.filter(is_active=True).values_list("username", flat=True)
    context |= {"groups": every_label("group"), "owners": sorted({*every_label("owner"), *people})}
    return render(
        request, template, context | {"form": form, "name": name, "team": team_of_skill(name), "teams": team_names()}
    )


def _settings(skill: Skill, form: ChangesForm) -> dict[str, Any]:
    """A value that is the author's own is no override, so it goes on following the files."""
    settings, spec = form.changes(), shown_version(skill).spec
    if "private" in settings:
        settings["visibility"] = "private" if settings.pop("private") else "public"
    written = {"group": spec.group, "tags": list(spec.tags), "visibility": spec.visibility}
    return {name: None if written.get(name) == value else value for name, value in settings.items()}


urlpatterns = [path("skills/<str:name>/settings/", skill_settings, name="skill-settings")]
