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
from skillapp.catalog.snapshot import with_overrides
from skillapp.errors import Refusal
from skillapp.models.access import User
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.spec.approval import duration
from skillapp.spec.model import Approval
from skillapp.spec.parsing import values
from skillapp.web.skills.filters import every_label
from skillapp.web.ui.forms import ChangesForm, NamesField, reason_field, show_refusal
from skillapp.web.ui.guard import PageRequest, page

_RULE = ("approval", "when", "approvers", "expires")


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
    approval = forms.BooleanField(label=_("Calls wait for a person's approval"), required=False)
    when = forms.CharField(
        label=_("Only when"),
        required=False,
        widget=forms.TextInput(
            {"class": "mono", "placeholder": "input.amount > `100`", "spellcheck": "false", "autocapitalize": "off"}
        ),
        help_text=_("JMESPath over the arguments. Leave it empty for every call."),
    )
    approvers = forms.ChoiceField(label=_("Who decides"), required=False)
    expires = forms.CharField(label=_("Expires after"), required=False, help_text=_("Such as 30 min, 8 h or 7 d."))
    reason = reason_field()

    def __init__(self, skill: Skill, data: Any) -> None:
        spec = with_overrides(shown_version(skill).spec, skill.overrides)
        rule = spec.approval or Approval()
        parts = dict(rule) | {"approval": bool(spec.approval), "expires": duration(rule.expires)}
        super().__init__(data, initial=vars(skill) | parts)
        teams = sorted({*team_names(), rule.approvers} - {""})
        choices = [(team, gettext("Its operators, and %(team)s") % {"team": team}) for team in teams]
        self.fields["approvers"].choices = [("", gettext("Its operators")), *choices]  # type: ignore[attr-defined]
        for name in _RULE if not spec.callable else () if teams else ["approvers"]:
            del self.fields[name]

    def clean_expires(self) -> float:
        try:
            return values.expiry(self.cleaned_data["expires"] or Approval().expires)
        except values.Unfit:
            raise forms.ValidationError(gettext("Give a time from 1 s to 7 d.")) from None

    def clean(self) -> None:
        stays_off = not (self.cleaned_data.get("approval") or self.initial["approval"])
        if stays_off and (self.cleaned_data.get("when") or self.cleaned_data.get("approvers")):
            self.add_error("approval", gettext("Switch this on, or the rule below has no effect."))

    def rule(self) -> dict[str, Any] | bool:
        return self.cleaned_data["approval"] and {name: self.cleaned_data.get(name) for name in _RULE[1:]}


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
        form = SettingsForm(skill, request.POST or None)
        template, context = "skills/settings.html", {"skill": skill, "written": shown_version(skill).spec}
    if form.is_valid():
        try:
            configure_skill(name, actor=request.actor, **_settings(skill, form) if skill else form.changes())
        except Refusal as refusal:
            refusal.fields = [each | {"field": each["field"].removeprefix("approval.")} for each in refusal.fields]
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
    if isinstance(form, SettingsForm) and settings.keys() & _RULE:
        settings = {name: value for name, value in settings.items() if name not in _RULE}
        settings["approval"] = None if values.approval(form.rule()) == spec.approval else form.rule()
    written = {"group": spec.group, "tags": list(spec.tags), "visibility": spec.visibility}
    return {name: None if written.get(name) == value else value for name, value in settings.items()}


urlpatterns = [path("skills/<str:name>/settings/", skill_settings, name="skill-settings")]
