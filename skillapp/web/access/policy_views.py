"""The rules that hold for the whole console."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Right
from skillapp.access.policy_store import read_policy
from skillapp.errors import Refusal
from skillapp.gates.registry import GATES
from skillapp.models.catalog import Skill
from skillapp.publishing.policy import set_policy
from skillapp.web.checks.presenters import gate_label
from skillapp.web.ui.forms import ChangesForm, NamesField, ShareField, reason_field, show_refusal
from skillapp.web.ui.guard import PageRequest, page


class PolicyForm(ChangesForm):
    strict_lint = forms.BooleanField(
        label=_("Refuse a version that has lint warnings"),
        required=False,
        help_text=_("Versions that are published already stay."),
    )
    required_gates = forms.MultipleChoiceField(
        label=_("Gates to pass before a version serves"),
        required=False,
        choices=lambda: [(gate, gate_label(gate)) for gate in GATES],
        widget=forms.CheckboxSelectMultiple,
        help_text=_("A first version waits too, except for replay. An operator can override them, with a reason."),
    )
    second_person = forms.BooleanField(
        label=_("Require a second person"),
        required=False,
        help_text=_(
            "Whoever published a version cannot activate it, release it or give it secrets, and a first version waits"
            " too. Disabling, aborting and rolling back never wait."
        ),
    )
    minimum_cases = forms.IntegerField(
        label=_("Fewest test cases"), min_value=0, max_value=1000, help_text=_("With fewer, the errors gate fails.")
    )
    replay_max_changed = ShareField(
        label=_("Share of replayed results that may change"),
        help_text=_("Such as 0 or 5%. With more, the replay gate fails."),
    )
    replay_calls = forms.IntegerField(label=_("Calls that the replay gate runs"), min_value=1, max_value=1000)
    replay_ignore = NamesField(
        label=_("Fields that the replay gate ignores"),
        help_text=_("Such as updated_at, items[].id. A replay that ignores any other does not count."),
    )
    allow_builds = forms.BooleanField(
        label=_("Build requirements from source"),
        required=False,
        help_text=_("A build runs the package's own code. Without this, only wheels are installed."),
    )
    allowed_hosts = NamesField(
        label=_("Hosts that outgoing requests may go to"),
        widget=forms.Textarea(
            {"rows": 3, "class": "mono", "spellcheck": "false", "placeholder": "api.example.com\n*.example.org"}
        ),
        help_text=_("One a line; empty allows any. It binds remote skills, git sources and alerts, not Python code."),
    )
    proxy = forms.CharField(
        label=_("Proxy's address"),
        required=False,
        max_length=500,
        widget=forms.TextInput({"class": "mono", "autocomplete": "off", "placeholder": "http://proxy.internal:3128"}),
        help_text=_("Remote skills and webhooks go through it. To sign in: http://USER:${secrets.NAME}@HOST:PORT."),
    )
    proxy_bypass = NamesField(
        label=_("Hosts that are reached without the proxy"), help_text=_("Such as localhost, *.example.org.")
    )
    public_index = forms.BooleanField(
        label=_("Let anyone read the public instruction skills"),
        required=False,
        help_text=_("/.well-known/agent-skills then needs no key, since its usual clients send none."),
    )
    catch_all = forms.CharField(
        label=_("Catch-all skill"),
        required=False,
        max_length=255,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text=_("The name of the skill that is offered to a model when no other fits."),
    )
    samples_removed = forms.BooleanField(
        label=_("Do not publish the samples when the console starts"),
        required=False,
        help_text=_("Removing the samples turns this on, so that a restart does not bring them back."),
    )
    reason = reason_field()


@page(Right.ADMINISTER)
def policy(request: PageRequest) -> HttpResponse:
    form = PolicyForm(request.POST or None, initial=read_policy().model_dump(mode="json"))
    if form.is_valid():
        try:
            set_policy(actor=request.actor, **form.changes())
        except Refusal as refusal:
            show_refusal(form, refusal, at="catch_all")
        else:
            messages.success(request, gettext("The settings are saved."))
            return redirect("settings")
    return render(request, "access/policy.html", {"form": form, "samples": Skill.objects.filter(sample=True).count()})


urlpatterns = [path("settings/", policy, name="settings")]
