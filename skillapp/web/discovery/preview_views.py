"""What a model would be given for a request, and the two switches that shape it: pins and the catch-all."""

import json
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.access.policy_store import read_policy
from skillapp.calls.request import Caller
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.catalog.snapshot import Snapshot
from skillapp.discovery.context.builder import DEFAULT_BUDGET
from skillapp.discovery.context.catch_all import set_catch_all
from skillapp.discovery.context.manifest import as_json, estimate_tokens
from skillapp.discovery.context.selection import BEST_MATCHES, Offer
from skillapp.discovery.listing import Asker
from skillapp.discovery.providers.formats import FORMATS
from skillapp.discovery.search.language_gap import has_chinese, is_chinese_miss
from skillapp.discovery.search.matches import Match
from skillapp.errors import Conflict
from skillapp.runtime.current import current_runtime
from skillapp.web.ui.forms import ChangesForm, saving
from skillapp.web.ui.guard import PageRequest, back, page

_ANY_AGENT = Actor("any agent", Role.AGENT)


class PreviewForm(forms.Form):
    query = forms.CharField(label=gettext_lazy("Request"), required=False, max_length=4000)
    key = forms.ChoiceField(label=gettext_lazy("API key"), required=False)
    format = forms.ChoiceField(label=gettext_lazy("Given as"), required=False)
    user_id = forms.CharField(label=gettext_lazy("User id"), required=False, max_length=200)
    group = forms.ChoiceField(label=gettext_lazy("Open group"), required=False)
    budget = forms.IntegerField(label=gettext_lazy("Token budget"), required=False, min_value=1, max_value=1_000_000)

    def __init__(self, data: Any, snapshot: Snapshot, actor: Actor) -> None:
        super().__init__(data)
        keys = (known.actor for known in snapshot.keys.values())
        self.actors = {key.name: key for key in keys if allowed(actor, Right.VIEW, OfTeam(key.team))}
        groups = sorted({skill.group for skill in snapshot.skills.values()} - {""})
        self._choose("key", _("Any agent key"), {name: name for name in sorted(self.actors)})
        self._choose("format", _("Context text"), {name: _("Tools: %s") % name for name in FORMATS})
        self._choose("group", _("None"), {name: name for name in groups})
        self.fields["query"].widget.attrs |= {"placeholder": _("What a user might ask"), "autofocus": True}
        self.fields["budget"].widget.attrs["placeholder"] = DEFAULT_BUDGET

    def _choose(self, field: str, blank: str, choices: dict[str, str]) -> None:
        self.fields[field].choices = {"": blank, **choices}  # type: ignore[attr-defined]


class PinForm(forms.Form):
    skill = forms.CharField(label=gettext_lazy("Skill to pin"))


class CatchAllForm(ChangesForm):
    skill = forms.CharField(label=gettext_lazy("Catch-all skill"), required=False)

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, initial={"skill": read_policy().catch_all})
        field = self.fields["skill"]
        field.widget.attrs |= {"class": "grow", "list": "skill-names", "autocomplete": "off", "aria-label": field.label}
        field.widget.attrs["placeholder"] = _("Skill name, or empty for none")


@dataclass(frozen=True)
class PreviewRow:
    offer: Offer
    version: str
    match: Match | None
    in_full: bool
    pinned: bool


@page(Right.VIEW, anywhere=True)
def prompt_preview(request: PageRequest) -> HttpResponse:
    snapshot = current_runtime().snapshot
    form = PreviewForm(request.GET, snapshot, request.actor)
    context = {
        "form": form,
        "names": sorted(
            name
            for name, skill in snapshot.skills.items()
            if skill.stable and allowed(request.actor, Right.OPERATE, name)
        ),
        "pinned": snapshot.pinned,
        "catch_all": snapshot.policy.catch_all,
        "catch_all_form": CatchAllForm(),
    }
    if form.is_valid():
        given = form.cleaned_data
        asker = Asker(form.actors.get(given["key"], _ANY_AGENT), Caller(user_id=given["user_id"]))
        context |= _preview(snapshot, asker, given)
    return render(request, "discovery/preview.html", context)


def _preview(snapshot: Snapshot, asker: Asker, given: dict[str, Any]) -> dict[str, Any]:
    discovery = current_runtime().discovery
    query, group, listing = given["query"], given["group"], discovery.listed(snapshot, asker)
    if not any(version.spec.group == group for version in listing.versions.values()):
        group = ""
    if given["format"]:
        tools = discovery.skill_tools(snapshot, asker, given["format"], query, group=group)
        offers, text = tools.offers, json.dumps(tools.tools, ensure_ascii=False, indent=2)
        in_full, tokens, over_budget = [], estimate_tokens(as_json(tools.tools)), []
    else:
        made = discovery.skill_context(snapshot, asker, query, group=group, budget=given["budget"] or DEFAULT_BUDGET)
        offers, text, in_full, tokens, over_budget = made.offers, made.text, made.in_full, made.tokens, made.over_budget
    found = discovery.search_skills(
        snapshot, asker, query, limit=BEST_MATCHES, group=group, callable_only=bool(given["format"]), explain=True
    )
    matches = {match.name: match for match in found}
    rows = [
        PreviewRow(
            offer, listing.versions[name].number, matches.get(name), name in in_full, snapshot.skills[name].pinned
        )
        for offer in offers
        for name in [offer.spec.name]
    ]
    return {
        "text": text,
        "language": "json" if given["format"] else "text",
        "tokens": tokens,
        "rows": rows,
        "visible": len(listing.versions),
        "in_full": in_full,
        "over_budget": over_budget,
        "unseen_group": given["group"] if not group else "",
        "unmatched": bool(query and not found),
        "language_gap": is_chinese_miss(query, found) and not all(map(has_chinese, listing.specs.values())),
        "model_problem": discovery.index.model_problem if query else "",
    }


@page(Right.OPERATE, anywhere=True)
@require_POST
def pin(request: PageRequest) -> HttpResponseBase:
    form, pinned = PinForm(request.POST), "unpin" not in request.POST
    with saving(form, at="skill"):
        authorize(request.actor, Right.OPERATE, form.cleaned_data["skill"])
        skill = get_skill(form.cleaned_data["skill"])
        if pinned and (skill.retired or skill.stable is None):
            message = _("%s has no version in service.") % skill.name
            raise Conflict(message, hint=_("Choose a skill that agents can reach."))
        configure_skill(skill.name, actor=request.actor, pinned=pinned)
    messages.success(request, (_("%s is pinned.") if pinned else _("%s is no longer pinned.")) % skill.name)
    if pinned:
        _warn_if_disabled(request, skill.name)
    return back(request, "prompt-preview")


@page(Right.OPERATE)
@require_POST
def choose_catch_all(request: PageRequest) -> HttpResponseBase:
    form = CatchAllForm(request.POST)
    with saving(form, at="skill"):
        name = form.cleaned_data["skill"]
        if form.changes():
            set_catch_all(name, actor=request.actor)
    messages.success(request, _("%s is the catch-all.") % name if name else _("There is no catch-all now."))
    _warn_if_disabled(request, name)
    return back(request, "prompt-preview")


def _warn_if_disabled(request: PageRequest, name: str) -> None:
    if (skill := current_runtime().snapshot.skills.get(name)) and not skill.enabled:
        messages.warning(request, _("%s is disabled, so no model is offered it until it is enabled.") % name)


urlpatterns = [
    path("prompt-preview/", prompt_preview, name="prompt-preview"),
    path("prompt-preview/pin/", pin, name="prompt-pin"),
    path("prompt-preview/catch-all/", choose_catch_all, name="prompt-catch-all"),
]
