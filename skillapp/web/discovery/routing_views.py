"""Which skills are confused with each other, and what a new version or wording would do to the others."""

from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed, authorize
from skillapp.access.teams import skills_allowed
from skillapp.catalog.lookup import get_skill, get_version, shown_version
from skillapp.catalog.snapshot import with_overrides
from skillapp.kinds.python.kind import PythonKind
from skillapp.models.catalog import Skill
from skillapp.publishing.waiting import waiting_versions
from skillapp.runtime.current import current_runtime
from skillapp.spec.model import Example, SkillSpec, name_key
from skillapp.web.ui.guard import PageRequest, page

PAGE_SIZE = 25
SURVEY_SECONDS = 1.5


class DraftForm(forms.Form):
    skill = forms.CharField(label=_("Skill"), max_length=255, help_text=_("A published skill, or a new name."))
    description = forms.CharField(label=_("Description"), max_length=4000, widget=forms.Textarea({"rows": 5}))
    examples = forms.CharField(
        label=_("Example requests"),
        required=False,
        max_length=4000,
        widget=forms.Textarea({"rows": 6}),
        help_text=_("One on each line. Give five."),
    )


@page(Right.VIEW, anywhere=True)
def routing(request: PageRequest) -> HttpResponse:
    runtime = current_runtime()
    current = runtime.discovery.routing(runtime.snapshot)
    survey = runtime.discovery.survey_of(current)
    pairs = Paginator(survey.advance(current, SURVEY_SECONDS), PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(pair, [current.documents[name].spec for name in (pair.first, pair.second)]) for pair in pairs]
    waiting = waiting_versions().filter(skill__retired=False).select_related("skill").defer("spec_json")
    waiting = waiting.filter(skills_allowed(request.actor, Right.VIEW, "skill__name"))
    context = {"page": pairs, "rows": rows, "survey": survey, "waiting": waiting.order_by("-pk")[:10]}
    gap = runtime.discovery.language_gap(current, request.actor)
    return render(request, "discovery/routing.html", context | {"gap": gap})


@page(Right.VIEW, anywhere=True)
def routing_trial(request: PageRequest) -> HttpResponse:
    """`?skill=` and `version=` try a published version. With `description=` they try that wording in its place."""
    name, number = request.GET.get("skill", "").strip(), request.GET.get("version", "")
    spec = None
    if "description" in request.GET:
        form = DraftForm(request.GET)
        if form.is_valid():
            spec = _reworded(form.cleaned_data, number, request.actor)
    elif name:
        spec = _published(get_skill(name), number, request.actor)
        examples = "\n".join(" ".join(example.user.split()) for example in spec.examples)
        form = DraftForm(initial={"skill": spec.name, "description": spec.description, "examples": examples})
    else:
        form = DraftForm()
    context: dict[str, Any] = {"form": form, "spec": spec, "number": number}
    if spec:
        context |= _routing_report(spec, request.actor)
    return render(request, "discovery/trial.html", context)


@page(Right.VIEW)
def routing_summary(request: PageRequest, name: str) -> HttpResponse:
    """A card of the Release tab."""
    number = request.GET.get("version", "")
    spec = _published(get_skill(name), number, request.actor)
    report = _routing_report(spec, request.actor)
    lost = [rank for rank in report["ranks"] if not rank.found]
    return render(request, "discovery/takeovers.html", report | {"spec": spec, "number": number, "lost": lost})


def _routing_report(spec: SkillSpec, actor: Actor) -> dict[str, Any]:
    """An example is part of a skill's description, and a logged request is a user's own words."""
    competing = current_runtime().competing_skills()
    takeovers = [
        each
        for each in competing.takeovers(spec)
        if each.request.source == "example" or allowed(actor, Right.VIEW, each.request.skill)
    ]
    return {"ranks": competing.routing.example_ranks(spec), "takeovers": takeovers}


def _published(skill: Skill, number: str, actor: Actor) -> SkillSpec:
    authorize(actor, Right.VIEW if number else Right.FIND, skill)
    version = get_version(skill, number) if number else shown_version(skill)
    return with_overrides(version.spec, skill.overrides)


def _reworded(given: dict[str, str], number: str, actor: Actor) -> SkillSpec:
    skill = Skill.objects.filter(key=name_key(given["skill"])).first()
    spec = (
        _published(skill, number, actor)
        if skill
        else SkillSpec(name=given["skill"], description="", kind=PythonKind.name)
    )
    examples = tuple(Example(user=line.strip()) for line in given["examples"].splitlines() if line.strip())
    return spec.model_copy(update={"description": given["description"], "examples": examples})


urlpatterns = [
    path("routing/", routing, name="routing"),
    path("routing/trial/", routing_trial, name="routing-trial"),
    path("skills/<str:name>/release/routing/", routing_summary, name="release-routing"),
]
