"""Forms for rules, silences and channels. They check each field by itself, and the operations check the rest."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django import forms
from django.conf import settings
from django.core.validators import RegexValidator
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy
from pydantic import ValidationError

from skillapp.models.alerts import Channel
from skillapp.monitoring.alerts.conditions import Measure
from skillapp.monitoring.alerts.silences import LONGEST_MINUTES
from skillapp.monitoring.alerts.targets import Target, unused_fields
from skillapp.web.ui.forms import ChangesForm, NamesField
from skillapp.web.ui.team_choice import TeamField, offer_teams

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

MEASURES: dict[Measure, tuple["StrOrPromise", "StrOrPromise"]] = {
    Measure.FAULT_RATE: (_("Fault rate"), _("Fire above (%)")),
    Measure.SUCCESS_RATE: (_("Success rate"), _("Fire below (%)")),
    Measure.PARAM_ERROR_RATE: (_("Parameter errors"), _("Fire above (%)")),
    Measure.FLAG_RATE: (_("A rise in flagged results"), _("Fire at a rise above (percentage points)")),
    Measure.P95_MS: (_("p95 latency"), _("Fire above (ms)")),
    Measure.CALLS_CHANGE: (_("A sudden change in calls"), _("Fire at this many times more or fewer")),
    Measure.CALLS_BELOW: (_("Too few calls"), _("Fire below (calls)")),
    Measure.CALLS_ABOVE: (_("Too many calls"), _("Fire above (calls)")),
    Measure.RELEASE: (_("Release verdicts"), ""),
    Measure.SOURCE: (_("Changes at sources"), ""),
}
_UNUSED = {
    Measure.CALLS_BELOW: ("min_calls",),
    Measure.CALLS_ABOVE: ("min_calls",),
    Measure.RELEASE: ("threshold", "window_minutes", "min_calls"),
    Measure.SOURCE: ("threshold", "window_minutes", "min_calls"),
}
_URL_HELP = {
    "slack": _("The address of an incoming webhook of a Slack app."),
    "feishu": _("The address of a custom bot in a Feishu or Lark group."),
    "dingtalk": _("The address of a custom robot in a DingTalk group, with its access_token."),
    "wecom": _("The address of a group robot in WeCom, with its key."),
    "webhook": _("Each notice is posted here as JSON, signed as Standard Webhooks."),
}
_SECRET_HELP = {
    "feishu": _("If the bot checks signatures."),
    "dingtalk": _("If the robot checks signatures. It begins with SEC."),
    "webhook": _("Leave it empty to have one made."),
}
_KEPT = _("It is stored encrypted and not shown. Leave it empty to keep it.")


class _LineField(forms.CharField):
    default_validators = [
        RegexValidator(r"[\x00-\x1f\x7f]", _("Remove the tab or other invisible character."), inverse_match=True)
    ]

    def __init__(self, *, max_length: int = 2048, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)


class SilenceForm(forms.Form):
    minutes = forms.IntegerField(label=_("For"), min_value=1, max_value=LONGEST_MINUTES)
    skill = _LineField(label=_("Skill"), required=False)
    team = _LineField(label=_("Team"), required=False)
    rule = forms.IntegerField(label=_("Rule"), required=False)
    reason = _LineField(label=_("Reason"), required=False)

    def terms(self) -> dict[str, Any]:
        chosen = "team" in self.data and not self.cleaned_data["skill"]
        return self.cleaned_data | ({} if chosen else {"team": None})


class _TermsForm(ChangesForm):
    stored: bool

    def _given(self) -> dict[str, Any]:
        return self.changes() if self.stored else self.cleaned_data

    def _drop(self, *names: str) -> None:
        for name in names:
            del self.fields[name]


class RuleForm(_TermsForm):
    name = _LineField(label=_("Name"), max_length=100)
    skill = _LineField(
        label=_("Skill"),
        required=False,
        widget=forms.TextInput({"list": "skill-names"}),
        help_text=_("Empty for every skill. A skill's own rule replaces the general ones on the same measure."),
    )
    team = TeamField(_("Every team"), _("With no skill named, the rule covers this team's skills."))
    threshold = forms.FloatField(min_value=0, max_value=10**12)
    window_minutes = forms.IntegerField(label=_("Window (minutes)"), min_value=15, max_value=1440, step_size=15)
    min_calls = forms.IntegerField(label=_("Fewest calls to judge by"), min_value=1, max_value=10**9)
    channels = forms.TypedMultipleChoiceField(
        label=_("Send to"),
        coerce=int,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        error_messages={
            "invalid_choice": _("A channel that you chose has been deleted. Check the rest, and save again.")
        },
        help_text=_("With none chosen, it goes to every channel that takes alerts."),
    )
    enabled = forms.BooleanField(label=_("Switched on"), required=False)

    def __init__(
        self,
        data: Any,
        terms: dict[str, Any],
        teams: list[str],
        channels: Iterable[Channel],
        *,
        stored: bool = False,
        built_in: bool = False,
    ) -> None:
        self.stored = stored
        self.measure = Measure(terms["measure"])
        self._scale = 100 if self.measure.is_rate else 1
        super().__init__(data, initial=terms | {"threshold": f"{terms['threshold'] * self._scale:.12g}"})
        self.fields["threshold"].label = MEASURES[self.measure][1]
        offer_teams(self, [] if built_in or self.measure is Measure.CALLS_BELOW else teams)
        if "" not in teams:
            self.fields["skill"].help_text = _(
                "Empty for all of the team's skills. The rule replaces more general ones on the same measure."
            )
        choices = [(each.pk, f"{each.name} ({each.team})" if each.team else each.name) for each in channels]
        self.fields["channels"].choices = choices  # type: ignore[attr-defined]
        if self.measure is Measure.CALLS_BELOW:
            self.fields["skill"].required, self.fields["skill"].help_text = True, ""
        self._drop(*_UNUSED.get(self.measure, ()), *(["skill"] if built_in else []), *([] if choices else ["channels"]))

    def terms(self) -> dict[str, Any]:
        terms: dict[str, Any] = self._given() | {"measure": self.measure}
        if self.cleaned_data.get("skill"):
            terms.pop("team", None)
        if "threshold" in terms:
            terms["threshold"] = round(terms["threshold"] / self._scale, 12)
        return terms


class ChannelForm(_TermsForm):
    name = _LineField(label=_("Name"), max_length=100)
    team = TeamField(_("Shared by all teams"), _("A team's channel gets only what is about that team."))
    url = _LineField(
        label=_("Address"), widget=forms.TextInput({"autocomplete": "off", "inputmode": "url", "data-secret": True})
    )
    recipients = NamesField(label=pgettext_lazy("email", "To"), help_text=_("Email addresses, separated by commas."))
    sender = _LineField(label=pgettext_lazy("email", "From"))
    host = _LineField(label=_("Mail server"))
    security = forms.ChoiceField(
        label=_("Encryption"), choices=[("starttls", "STARTTLS"), ("tls", "TLS"), ("none", _("None"))]
    )
    port = forms.IntegerField(
        label=_("Port"), required=False, min_value=1, max_value=65535, help_text=_("By default 587, 465 or 25.")
    )
    username = _LineField(label=_("User name"), required=False, widget=forms.TextInput({"autocomplete": "off"}))
    secret = _LineField(
        label=_("Signing secret"),
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )
    alerts = forms.BooleanField(label=_("Send it alerts"), required=False)
    weekly_review = forms.BooleanField(label=_("Send it the weekly review each Monday"), required=False)
    language = forms.ChoiceField(label=_("Language of its notices"), choices=settings.LANGUAGES, required=False)

    def __init__(self, data: Any, terms: dict[str, Any], teams: list[str], *, stored: bool = False) -> None:
        self.kind, self.stored = Channel.Kind(terms["kind"]), stored
        super().__init__(data, initial=terms)
        self.fields["recipients"].required = True
        url, secret = self.fields["url"], self.fields["secret"]
        url.required, url.help_text = not stored, _KEPT if stored else _URL_HELP.get(self.kind, "")
        secret.help_text = _KEPT if stored else _SECRET_HELP.get(self.kind, "")
        if self.kind == Channel.Kind.EMAIL:
            secret.label = _("Password")
        self._drop(*unused_fields(self.kind))
        offer_teams(self, teams)
        self._only_team = {"team": teams[0]} if len(teams) == 1 and not stored else {}

    def clean_recipients(self) -> list[str]:
        try:
            return Target.model_validate({"recipients": " ".join(self.cleaned_data["recipients"])}).recipients
        except ValidationError:
            raise forms.ValidationError(_("Give at most 50 email addresses, separated by commas.")) from None

    def terms(self) -> dict[str, Any]:
        terms = {
            name: value for name, value in self._given().items() if value or name not in ("url", "secret", "language")
        }
        no_login = {"secret": ""} if terms.get("username") == "" else {}
        return no_login | self._only_team | terms | {"kind": self.kind}
