"""What the pages' forms share: saving only what a person changed, and putting a refusal at its field."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from skillapp.config.message import punctuation, translated
from skillapp.config.shares import as_percent, read_share
from skillapp.errors import Forbidden, Refusal
from skillapp.web.ui.formatting import name_list

Posted = list[str]
"""A field's value as a browser sends it."""


class NamesField(forms.CharField):
    """A list, typed with commas or line breaks between its items. `longest` limits each item."""

    def __init__(self, *, longest: int | None = None, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.longest = longest

    def prepare_value(self, value: Any) -> Any:
        separator = "\n" if isinstance(self.widget, forms.Textarea) else ", "
        return separator.join(value) if isinstance(value, list | tuple) else value

    def to_python(self, value: Any) -> Any:
        names = value if isinstance(value, list | tuple) else re.split(r"[,，、\r\n]", value or "")
        return list(dict.fromkeys(filter(None, map(str.strip, names))))

    def validate(self, value: Any) -> None:
        for name in value:
            if self.longest and len(name) > self.longest:
                words = {"name": Truncator(name).chars(30), "most": self.longest}
                raise forms.ValidationError(_("“%(name)s” is longer than %(most)d characters."), params=words)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class ShareField(forms.CharField):
    """A share from 0 to 1, typed as `0.05` or `5%`."""

    def prepare_value(self, value: Any) -> Any:
        return as_percent(value) if isinstance(value, float) else value

    def to_python(self, value: Any) -> Any:
        try:
            return read_share(value) if super().to_python(value) else None
        except ValueError as error:
            raise forms.ValidationError(translated(error.args[0])) from None


class _TrackedField(forms.BoundField):
    """A field that is drawn with a hidden copy of the stored value, which comes back when the form is saved."""

    def __str__(self) -> SafeString:
        if not self.tracked:
            return self.as_widget()
        hidden = '{}<input type="hidden" name="{}" value="{}">'
        return format_html(hidden, self.as_widget(), self.html_initial_name, json.dumps(self.stored))

    __html__ = __str__

    @property
    def tracked(self) -> bool:
        return self.name in self.form.initial and not (self.is_hidden or self.field.disabled)

    @property
    def stored(self) -> Posted:
        return self.posted_form(self.initial)

    @property
    def shown(self) -> Posted:
        """The stored value when the page was drawn."""
        try:
            return [str(each) for each in json.loads(self.form.data[self.html_initial_name])]
        except (KeyError, TypeError, ValueError):
            return self.stored

    def posted_form(self, value: Any) -> Posted:
        if self.widget_type == "checkbox":
            return ["on"] if value else []
        text: Any = self.field.widget.format_value(self.field.prepare_value(value))
        return text if isinstance(text, list) else [text or ""]

    def read(self, posted: Posted) -> Any:
        """The value to compare by, so that another spelling of it is no change."""
        data = MultiValueDict({self.html_name: [text.replace("\r\n", "\n") for text in posted]} if posted else {})
        try:
            value = self.field.to_python(self.field.widget.value_from_datadict(data, MultiValueDict(), self.html_name))
        except forms.ValidationError:
            return tuple(posted)
        return sorted(value) if isinstance(self.field, forms.MultipleChoiceField) and value else value

    def in_words(self, posted: Posted) -> str:
        if self.widget_type == "checkbox":
            return gettext("On") if posted else gettext("Off")
        labels = {str(value): str(label) for value, label in getattr(self.field, "choices", ())}
        return name_list(labels.get(text, text) for text in posted)


class ChangesForm(forms.Form):
    """A form over stored values, which are its `initial`. Saving it leaves what someone else changed meanwhile.

    A field that this person left alone takes the value that is stored now. One that both changed is an error that
    shows the other value, and saving again replaces that.
    """

    bound_field_class = _TrackedField

    def full_clean(self) -> None:
        conflicts = self._take_in_stored_values() if self.is_bound else {}
        super().full_clean()
        for name, message in conflicts.items():
            self.add_error(name, forms.ValidationError(message, code="conflict"))

    def changes(self) -> dict[str, Any]:
        return {field.name: self.cleaned_data[field.name] for field in self._fields() if self._changed(field)}

    def posted_values(self) -> dict[str, Posted]:
        """What a page that is not drawn again must put into its controls."""
        tracked = [field for field in self._fields() if field.tracked]
        typed = {field.html_name: self._typed(field) for field in tracked}
        return typed | {field.html_initial_name: [json.dumps(field.stored)] for field in tracked}

    def _fields(self) -> list[_TrackedField]:
        return [field for field in self if isinstance(field, _TrackedField) and not field.is_hidden]

    def _typed(self, field: _TrackedField) -> Posted:
        return field.posted_form(field.data)

    def _changed(self, field: _TrackedField) -> bool:
        return not field.field.disabled and field.read(self._typed(field)) != field.read(field.stored)

    def _take_in_stored_values(self) -> dict[str, str]:
        data, conflicts = QueryDict(mutable=True), {}
        data.update(self.data)
        for field in self._fields():
            shown, mine, theirs = map(field.read, (field.shown, self._typed(field), field.stored))
            if not field.tracked or theirs in (shown, mine):
                continue
            if mine == shown:
                data.setlist(field.html_name, field.stored)
                continue
            combined = _combined(shown, mine, theirs)
            if combined is not None:
                data.setlist(field.html_name, field.posted_form(combined))
            conflicts[field.name] = _conflict(field.in_words(field.stored), combined is not None)
        self.data = data
        return conflicts


def _combined(shown: Any, mine: Any, theirs: Any) -> list[Any] | dict[str, Any] | None:
    """Their list or map, with the items that this person added, changed and removed. Other values cannot be joined."""
    if all(isinstance(side, list) for side in (shown, mine, theirs)):
        return [item for item in dict.fromkeys(theirs + mine) if item not in shown or (item in mine and item in theirs)]
    if all(isinstance(side, dict) for side in (shown, mine, theirs)):
        kept = {name: value for name, value in theirs.items() if name in mine or name not in shown}
        return kept | {name: value for name, value in mine.items() if shown.get(name) != value}
    return None


def _conflict(theirs: str, combined: bool) -> str:
    if theirs:
        change = gettext("While you had this page open, this was changed to “%(value)s”.") % {"value": theirs}
    else:
        change = gettext("While you had this page open, this was emptied.")
    if combined:
        return f"{change} {gettext('The field now holds both changes. Check it, and save again.')}"
    return f"{change} {gettext('Save again to replace that with your value.')}"


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        label=_("Password"),
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("At least 8 characters."),
    )
    again = forms.CharField(
        label=_("Password again"), strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> str:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError(_("The two passwords differ."))
        return self.cleaned_data["again"]


def reason_field() -> forms.CharField:
    widget = forms.TextInput({"placeholder": _("Optional. Kept in the audit log"), "autocomplete": "off"})
    return forms.CharField(label=_("Reason"), required=False, max_length=2000, widget=widget)


def show_refusal(form: forms.Form, refusal: Refusal, *, at: str = "") -> None:
    """Puts the refusal beside the fields that it names, or else `at` that field, or else above the form."""
    if refusal.code == "SKILL_NOT_FOUND" and "/api/" in refusal.hint:
        refusal.hint = gettext("Look for its name under Skills.")
    for problem in refusal.fields or [{"field": at, "message": refusal.text}]:
        name = problem["field"].partition(".")[0]
        form.add_error(name if name in form.fields else None, translated(problem["message"]))


class InvalidForm(Refusal):
    """The errors of a form whose page is not drawn again, such as one in a dialog. The browser puts them in place."""

    def __init__(self, form: forms.Form) -> None:
        problems = [{"field": field.html_name, "message": error} for field in form for error in field.errors]
        problems += [{"field": "", "message": error} for error in form.non_field_errors()]
        labelled = [f"{field.label}{punctuation(': ')}{error}" for field in form for error in field.errors]
        super().__init__(" ".join([*map(str, form.non_field_errors()), *labelled]), fields=problems)
        self.values = form.posted_values() if isinstance(form, ChangesForm) else {}


@contextmanager
def saving(form: forms.Form, *, at: str = "", unless: tuple[type[Refusal], ...] = ()) -> Iterator[None]:
    """Runs the block only for a valid form. Its errors, or a refusal from the block, are raised as `InvalidForm`.

    A refusal that names no field is put `at` that one, `unless` it is of a kind that is not about what was typed.
    """
    if not form.is_valid():
        raise InvalidForm(form)
    try:
        yield
    except Refusal as refusal:
        if not refusal.fields and (not at or isinstance(refusal, (Forbidden, *unless))):
            raise
        show_refusal(form, refusal, at=at)
        raise InvalidForm(form) from None
