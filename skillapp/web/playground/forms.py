"""The call that someone is putting together in the playground."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.calllog.masking import MASK
from skillapp.calls.payloads import read_json, require_within_limits
from skillapp.calls.request import Caller
from skillapp.catalog.lookup import get_skill, get_version, shown_version
from skillapp.catalog.snapshot import with_overrides
from skillapp.config.limits import Limits
from skillapp.config.message import Message, punctuation, translated
from skillapp.errors import Conflict, Malformed, Refusal
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill, Version
from skillapp.results.shortening import Shortened, is_whole
from skillapp.spec.model import Effects, SkillSpec, name_key
from skillapp.spec.serving import model_parameters
from skillapp.web.playground.examples import example_arguments, secret_keys, worked_examples
from skillapp.web.playground.schema_form import Control, SchemaForm, read_form, without_blanks
from skillapp.web.ui.markup import json_text


class CallerForm(forms.Form):
    user_id = forms.CharField(label=_("User id"), required=False, max_length=200)
    session_id = forms.CharField(label=_("Session id"), required=False, max_length=200)
    query = forms.CharField(
        label=_("The user's request"),
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 1, "class": "line"}),
    )
    context = forms.CharField(
        label=_("Context, as a JSON object"),
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false"}),
    )

    def is_filled(self) -> bool:
        return any(field.value() for field in self)

    def caller(self) -> Caller:
        if self.errors:
            fields = [{"field": name, "message": str(errors[0])} for name, errors in self.errors.items()]
            message = " ".join(
                f"{self.fields[each['field']].label}{punctuation(': ')}{each['message']}" for each in fields
            )
            raise Refusal(message, fields=fields)
        return Caller.model_validate(self.cleaned_data)

    def clean_context(self) -> dict[str, Any]:
        try:
            return json_object(self.cleaned_data["context"], gettext("The context"))
        except Refusal as refusal:
            raise forms.ValidationError(translated(refusal.message)) from None


@dataclass
class DraftCall:
    skill: Skill
    version: Version
    against: Version | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    caller: CallerForm = field(default_factory=CallerForm)
    mode: str = "form"
    typed: str = ""
    """JSON that could not be read, kept so that it can be corrected."""
    problem: str = ""
    shown_as_secret: list[str] = field(default_factory=list)
    was_stable: str = ""
    """The version that the page marked as stable, when another has taken its place."""
    follows_stable: bool = False
    """The page had chosen that version, so the draft is for the one in its place."""

    @classmethod
    def of(cls, name: str, number: str = "", against: str = "") -> "DraftCall":
        skill = get_skill(name)
        version = get_version(skill, number) if number else shown_version(skill)
        if not version.spec.callable:
            raise Conflict(gettext("%(name)s holds instructions, so it is read and not called.") % {"name": skill.name})
        other = get_version(skill, against) if against else None
        return cls(skill, version, None if other == version else other)

    @classmethod
    def from_address(cls, given: QueryDict) -> "DraftCall":
        draft = cls.of(given.get("skill", ""), given.get("version", ""), given.get("against", ""))
        draft.arguments = example_arguments(draft.spec)
        keys = [key for key in draft.spec.context_keys if key != "user_id"]
        draft.caller = CallerForm(initial={"context": json_text(dict.fromkeys(keys), None) if keys else ""})
        return draft

    @classmethod
    def from_log(cls, call: Call, given: QueryDict) -> "DraftCall":
        # An imported call may name a version that was never published here.
        known = Version.objects.filter(skill__name=call.skill, number=call.version).exists()
        draft = cls.of(call.skill, given.get("version") or (call.version if known else ""), given.get("against", ""))
        draft.arguments = draft._without_secrets(call.arguments) if isinstance(call.arguments, dict) else {}
        logged = call.context if is_whole(call.context) else {}
        context = {key: None if draft.is_secret(key) else value for key, value in logged.items()}
        context.pop("user_id", None)
        ids = {"user_id": call.user_id, "session_id": call.session_id, "query": call.query}
        draft.caller = CallerForm(initial=ids | {"context": json_text(context) if context else ""})
        return draft

    @classmethod
    def from_form(cls, posted: QueryDict, limits: Limits) -> "DraftCall":
        draft = cls.of(posted.get("skill", ""), posted.get("version", ""), posted.get("against", ""))
        draft.shown_as_secret = posted.getlist("secret")
        draft._follow_stable(posted.get("stable", ""))
        draft.caller = CallerForm(initial=posted.dict())
        draft.arguments = read_form(posted.dict(), add=posted.get("add", ""), remove=posted.get("drop", ""))
        require_within_limits(without_blanks(draft.arguments), Message("The arguments"), limits)
        if posted.get("mode") == "json":
            draft._read_raw(posted.get("raw", ""), limits)
        return draft

    def take_example(self, index: str) -> None:
        examples = {str(place): arguments for place, (_, arguments) in enumerate(worked_examples(self.spec))}
        if index in examples:
            self.arguments, self.problem = examples[index], ""

    def show_as(self, mode: str) -> None:
        if mode in ("form", "json") and not self.problem:
            self.mode = mode

    @property
    def spec(self) -> SkillSpec:
        return with_overrides(self.version.spec, self.skill.overrides)

    @property
    def versions(self) -> list[Version]:
        return [self.version, self.against] if self.against else [self.version]

    @property
    def may_write(self) -> bool:
        return any(with_overrides(each.spec, self.skill.overrides).effects is Effects.WRITE for each in self.versions)

    @property
    def raw(self) -> str:
        return self.typed if self.problem else json_text(without_blanks(self._without_secrets(self.arguments)))

    @cached_property
    def secret_keys(self) -> set[str]:
        """A secret that was typed for one version stays hidden when the form changes to another."""
        return {*self.shown_as_secret, *(key for version in self.versions for key in secret_keys(version.spec))}

    def is_secret(self, name: str) -> bool:
        return name_key(name) in self.secret_keys

    def controls(self) -> list[Control]:
        """Secret parameters keep their controls beside the JSON text, which could not hide them."""
        parameters = model_parameters(self.spec, has_user_id=bool(self.caller["user_id"].value()))
        controls = SchemaForm(parameters, self.arguments, secret=self.secret_keys).controls
        return [control for control in controls if self.mode == "form" or control.secret]

    def masked(self, arguments: Any) -> Any:
        if isinstance(arguments, Shortened):  # a parameter in its start may have been made secret since
            return replace(arguments, start="")
        if not isinstance(arguments, dict):
            return arguments
        return {name: MASK if self.is_secret(name) else value for name, value in arguments.items()}

    def _without_secrets(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if not self.is_secret(name)}

    def _follow_stable(self, marked: str) -> None:
        """A comparison keeps the two versions that it names."""
        if marked and self.skill.stable and self.skill.stable.number != marked:
            self.was_stable = marked
            if self.version.number == marked and not self.against:
                self.version, self.follows_stable = self.skill.stable, True

    def _read_raw(self, text: str, limits: Limits) -> None:
        self.mode = "json"
        try:
            written = json_object(text, gettext("The text of the arguments"))
            require_within_limits(written, Message("The arguments"), limits)
            self.arguments |= written
        except Refusal as refusal:
            self.typed, self.problem = text, refusal.message


def json_object(text: str, what: str) -> dict[str, Any]:
    value = read_json(text.strip() or "{}", what)
    if not isinstance(value, dict):
        raise Malformed(gettext('%(what)s must be a JSON object, such as {"name": "value"}.') % {"what": what})
    return value
