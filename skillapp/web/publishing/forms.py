"""The forms of the Add skills page: the source, and then whatever that source still needs."""

from pathlib import Path
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right
from skillapp.config.message import translated
from skillapp.kinds.mcp.source import read_headers
from skillapp.models.imports import Import
from skillapp.publishing.adding import Answers
from skillapp.publishing.imports import receive_upload
from skillapp.publishing.sources.files import Link, Source
from skillapp.publishing.sources.links import parse_address
from skillapp.spec.diagnostics import Unloadable
from skillapp.web.ui.team_choice import TeamField, offer_own_team

_LISTS = ("tags", "read", "write")
_FIELDS = {
    Import.Holds.FILES: ["strict", "prune"],
    Import.Holds.OPENAPI: ["name", "base_url", "headers", "tags"],
    Import.Holds.MCP_CONFIG: ["read", "write"],
    Import.Holds.MCP_SERVER: ["name", "headers"],
}


def _typed(placeholder: str = "", **more: Any) -> dict[str, Any]:
    return {"class": "mono", "placeholder": placeholder, "spellcheck": "false", **more}


class SourceForm(forms.Form):
    file = forms.FileField(
        label=_("A file"),
        required=False,
        help_text=_("A Python file of tools, an OpenAPI document, an mcpServers file, or a folder as a zip."),
        widget=forms.FileInput({"accept": ".zip,.skill,.py,.json,.jsonc,.yaml,.yml,.md"}),
    )
    url = forms.CharField(
        label=_("Or an address"),
        required=False,
        max_length=1000,
        help_text=_("A git repository, an OpenAPI document or an MCP server."),
        widget=forms.TextInput({"placeholder": "https://example.com/openapi.json", "spellcheck": "false"}),
    )
    ref = forms.CharField(label=_("Branch, tag or commit"), required=False)
    subfolder = forms.CharField(label=_("Subfolder"), required=False)
    team = TeamField(help_text=_("The new skills belong to it."))

    def __init__(self, *given: Any, actor: Actor) -> None:
        super().__init__(*given)
        offer_own_team(self, actor, Right.PUBLISH)

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors and bool(data["file"]) == bool(data["url"]):
            self.add_error("url" if data["url"] else "file", _("Choose a file or give an address: one of the two."))
        if not self.errors and data["file"] and (data["ref"] or data["subfolder"]):
            self.add_error(
                "ref" if data["ref"] else "subfolder",
                _("A zip is published whole. Clear the branch and the subfolder."),
            )
        if not self.errors and data["url"]:
            try:
                data["address"] = parse_address(data["url"], data["ref"], data["subfolder"])
            except Unloadable as error:
                self.add_error("url", [translated(problem.message) for problem in error.problems])
        return data

    def source(self) -> Source | Link:
        if file := self.cleaned_data["file"]:
            return receive_upload(file, file.size, Path(file.name).name, Path(file.name).name)
        address: Source | Link = self.cleaned_data["address"]
        return address


class AnswersForm(forms.Form):
    name = forms.CharField(
        label=_("Name"),
        required=False,
        help_text=_("It begins each skill's name, and is their group."),
        widget=forms.TextInput(_typed("tracker")),
    )
    base_url = forms.CharField(
        label=_("Base URL"),
        required=False,
        help_text=_("Where the service answers. Empty takes the address in the document."),
        widget=forms.TextInput(_typed("https://api.example.com/v1")),
    )
    headers = forms.CharField(
        label=_("Headers"),
        required=False,
        help_text=_("One on each line. Credentials come from secrets."),
        widget=forms.Textarea(_typed("Authorization: Bearer ${secrets.TRACKER_TOKEN}", rows=2)),
    )
    tags = forms.CharField(
        label=_("Tags"),
        required=False,
        help_text=_("One on each line. Only the operations that have one of them are read."),
        widget=forms.Textarea(_typed(rows=2)),
    )
    read = forms.CharField(
        label=_("Folders that local servers may read"),
        required=False,
        help_text=_("One on each line. SERVER=FOLDER gives it to that server alone."),
        widget=forms.Textarea(_typed(rows=2)),
    )
    write = forms.CharField(
        label=_("Folders that they may also write"), required=False, widget=forms.Textarea(_typed(rows=2))
    )
    strict = forms.BooleanField(label=_("Refuse skills that have lint warnings"), required=False)
    prune = forms.BooleanField(label=_("Retire skills that are gone from this source"), required=False)

    asked: list[str]
    """The fields that are shown. The others go along hidden."""

    @classmethod
    def about(cls, record: Import, *, can_prune: bool) -> "AnswersForm":
        """After a refusal it asks for the fields that are at fault, and beside a preview for all that apply."""
        answers = Answers.model_validate(record.answers)
        lines = {name: getattr(answers, name) for name in _LISTS} | {"headers": map(": ".join, answers.headers.items())}
        initial = dict(answers) | {name: "\n".join(each) for name, each in lines.items()}
        form = cls(initial=initial | {"strict": record.strict, "prune": record.prune})
        names = (
            [each["field"] for each in record.error["fields"]] if record.error else _FIELDS[Import.Holds(record.holds)]
        )
        form.asked = [name for name in names if name in form.fields and (can_prune or name != "prune")]
        for name in form.asked if record.error else ():
            form.fields[name].required = True
        return form

    def answers(self) -> Answers:
        given = self.cleaned_data
        lists = {name: [line.strip() for line in given[name].splitlines() if line.strip()] for name in _LISTS}
        headers = read_headers(given["headers"].splitlines())
        return Answers(name=given["name"], base_url=given["base_url"], headers=headers, **lists)
