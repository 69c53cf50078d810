"""A skill's versions, and which of them serves."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.catalog.comparison import compare_versions
from skillapp.catalog.dependents import dependents_of, rollback_warnings, version_warnings
from skillapp.catalog.lifecycle import (
    activate_version,
    approve_version,
    require_ready,
    roll_back_skill,
    rollback_target,
    running_rollout,
)
from skillapp.catalog.lookup import get_skill, get_version, version_numbers
from skillapp.catalog.second_person import require_second_person
from skillapp.errors import Malformed
from skillapp.models.catalog import Skill, Version
from skillapp.publishing.waiting import waiting_versions
from skillapp.spec.contract import ContractDiff, diff_contracts
from skillapp.web.access.presenters import recent_events
from skillapp.web.skills.activation import activation_warnings, secrets_warning, turned_down_warning
from skillapp.web.skills.status import running_rollouts
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.guard import PageRequest, back, page

PAGE_SIZE = 20


@dataclass(frozen=True)
class VersionRow:
    version: Version
    state: str
    before: str
    """The next lower number."""
    diff: ContractDiff | None
    breaks_stable: bool


class ChangeForm(forms.Form):
    version = forms.CharField(required=False)
    seen = forms.IntegerField(required=False)


@page(Right.VIEW)
def versions(request: PageRequest, name: str) -> HttpResponse:
    skill = get_skill(name)
    numbers = version_numbers(skill)
    shown = Paginator(numbers, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "skill": skill,
        "page": shown,
        "rows": _rows(skill, numbers[shown.start_index() - 1 : shown.end_index() + 1])[:PAGE_SIZE],
        "way_back": rollback_target(skill),
        "history": recent_events(skill),
    }
    return render(request, "skills/versions.html", context)


@page(Right.VIEW)
def compare(request: PageRequest, name: str) -> HttpResponse:
    skill = get_skill(name)
    numbers = version_numbers(skill)
    new = request.GET.get("new") or numbers[0]
    old = request.GET.get("old") or _counterpart(skill, new, numbers)
    comparison = compare_versions(name, old, new, actor=request.actor)
    return render(request, "skills/compare.html", {"skill": skill, "numbers": numbers, "comparison": comparison})


@page(Right.OPERATE)
@require_POST
def activate(request: PageRequest, name: str) -> HttpResponse:
    change = _posted(request)
    version = get_version(get_skill(name), change["version"])
    warnings = version_warnings(name, version.number)
    terms = {} if _is_stale(version.skill, change) else _agreed_to_activate(request, version)
    activate_version(name, version.number, actor=request.actor, seen=change["seen"], **terms)
    messages.success(request, _("%(number)s is now the stable version.") % {"number": version.number})
    for warning in warnings:
        messages.warning(request, warning)
    return redirect("skill-versions", name)


@page(Right.OPERATE)
@require_POST
def roll_back(request: PageRequest, name: str) -> HttpResponse:
    change, skill, reason = _posted(request), get_skill(name), ""
    target, warnings = rollback_target(skill), rollback_warnings(name)
    if target and skill.stable and not _is_stale(skill, change):
        reason = confirm(
            request,
            _("Roll back to %(number)s?") % {"number": target.number},
            _("%(number)s leaves service at once and is marked as rolled back.") % {"number": skill.stable.number},
            _release_ending(skill),
            warnings=activation_warnings(target),
            label=_("Roll back"),
            danger=True,
        )
    roll_back_skill(name, actor=request.actor, reason=reason, seen=change["seen"])
    messages.success(request, _("Rolled back. The earlier version takes every call again."))
    for warning in warnings:
        messages.warning(request, warning)
    return redirect("skill-versions", name)


@page(Right.OPERATE)
@require_POST
def approve(request: PageRequest, name: str) -> HttpResponseBase:
    version = get_version(get_skill(name), _posted(request)["version"])
    words = {"number": version.number, "name": version.approved_by}
    if version.approved_by:
        messages.info(request, _("%(name)s has approved %(number)s already.") % words)
    else:
        require_second_person(version, request.actor)
        question = _("Let %(number)s have its secrets?") % words
        reason = confirm(request, question, secrets_warning(version), label=_("Approve"))
        approve_version(name, version.number, actor=request.actor, reason=reason)
        messages.success(request, _("%(number)s may now read its secrets.") % words)
    return back(request, reverse("skill-versions", args=[name]))


def _is_stale(skill: Skill, change: dict[str, Any]) -> bool:
    """A stale page is asked nothing, since the operation will refuse it and say what changed."""
    return change["seen"] not in (None, skill.revision)


def _agreed_to_activate(request: PageRequest, version: Version) -> dict[str, Any]:
    # What no reason can override, such as a missing secret, is refused before the question.
    unmet = require_ready(version, actor=request.actor, reason="To be asked for.", override_gates=True)
    skill, gates = version.skill, name_list(unmet)
    workflows = name_list(dict.fromkeys(one.workflow for one in dependents_of(skill.name) if one.follows_stable))
    reason = confirm(
        request,
        _("Activate %(number)s?") % {"number": version.number},
        _("It takes every call at once.") if skill.enabled else _("It takes no calls while the skill is disabled."),
        _release_ending(skill),
        workflows and _("These workflows will use it: %(names)s.") % {"names": workflows},
        warnings=[
            *activation_warnings(version),
            turned_down_warning(version),
            gates and _("This overrides gates that it has not passed: %(gates)s.") % {"gates": gates},
        ],
        label=_("Activate"),
        reason="required" if unmet or version.turned_down else "optional",
    )
    return {"reason": reason, "override_gates": bool(unmet)}


def _release_ending(skill: Skill) -> str:
    rollout = running_rollout(skill)
    return _("The release of %(number)s ends.") % {"number": rollout.canary.number} if rollout else ""


def _counterpart(skill: Skill, number: str, numbers: list[str]) -> str:
    """Returns the version to compare with: the one in service, else the one below it."""
    if skill.stable and skill.stable.number != number:
        return skill.stable.number
    return dict(pairwise(numbers)).get(number, number)


def _posted(request: PageRequest) -> dict[str, Any]:
    form = ChangeForm(request.POST)
    if not form.is_valid():
        raise Malformed(_("The form could not be read."), hint=_("Reload the page."))
    return form.cleaned_data


def _rows(skill: Skill, numbers: list[str]) -> list[VersionRow]:
    by_number = {version.number: version for version in skill.versions.filter(number__in=numbers)}
    ordered = [by_number[number] for number in numbers]
    states = dict.fromkeys(waiting_versions().filter(skill=skill).values_list("pk", flat=True), "waiting")
    states |= {version.pk: "declined" for version in ordered if version.declined_by}
    states |= {version.pk: "rolled back" for version in ordered if version.rolled_back}
    states |= dict.fromkeys(running_rollouts().filter(skill=skill).values_list("canary", flat=True), "canary")
    return [
        VersionRow(
            version,
            "stable" if version == skill.stable else states.get(version.pk, ""),
            before.number if before else "",
            diff_contracts(before.spec, version.spec) if before else None,
            skill.stable is not None and diff_contracts(skill.stable.spec, version.spec).breaking,
        )
        for version, before in zip(ordered, [*ordered[1:], None], strict=True)
    ]


urlpatterns = [
    path("skills/<str:name>/versions/", versions, name="skill-versions"),
    path("skills/<str:name>/versions/compare/", compare, name="skill-compare"),
    path("skills/<str:name>/versions/activate/", activate, name="skill-activate"),
    path("skills/<str:name>/versions/rollback/", roll_back, name="skill-rollback"),
    path("skills/<str:name>/versions/approve/", approve, name="version-approve"),
]
