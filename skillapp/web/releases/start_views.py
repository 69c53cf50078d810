"""A skill's Release tab: what to know before a release, or the release that is under way."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.access.policy_store import read_policy
from skillapp.access.secrets import missing_secrets, stored_secrets
from skillapp.access.teams import team_of_skill
from skillapp.calllog.queries import previews
from skillapp.catalog.dependents import version_warnings
from skillapp.catalog.lifecycle import running_rollout
from skillapp.catalog.lookup import get_skill, get_version, version_numbers
from skillapp.catalog.required_gates import REPLAY, unmet_gates, why_replay_does_not_count
from skillapp.catalog.second_person import require_second_person
from skillapp.catalog.snapshot import with_overrides
from skillapp.catalog.workflow_effects import all_read
from skillapp.config.message import joined
from skillapp.errors import Refusal
from skillapp.gates.replay.gate import policy_options
from skillapp.gates.replay.impact import assess_impact
from skillapp.gates.replay.replay import ReplayOptions, ReplayReport, last_replay, replay_version
from skillapp.health.diagnosis import what_went_wrong
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill, Version
from skillapp.publishing.waiting import waiting_versions
from skillapp.releases.missing_ids import id_warning
from skillapp.releases.plan import Plan, first_plan
from skillapp.releases.queries import rollouts
from skillapp.releases.rollouts import start_rollout
from skillapp.runtime.current import current_runtime
from skillapp.spec.contract import diff_contracts
from skillapp.web.releases.forms import PlanForm
from skillapp.web.releases.presenters import Release
from skillapp.web.releases.views import live_context
from skillapp.web.skills.activation import activation_warnings, turned_down_warning
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import NamesField, ShareField, saving, show_refusal
from skillapp.web.ui.guard import PageRequest, page


class ReplayForm(forms.Form):
    limit = forms.IntegerField(label=gettext_lazy("Calls"), min_value=1, max_value=1000)
    ignore = NamesField(label=gettext_lazy("Fields to ignore"))
    max_changed = ShareField(label=gettext_lazy("Share that may change"), required=False)
    run_idempotent = forms.BooleanField(
        label=gettext_lazy("Run them, although old writes may undo newer ones"), required=False
    )

    def __init__(self, data: Any = None, options: ReplayOptions | None = None) -> None:
        super().__init__(data, initial=dict(options or ReplayOptions()), label_suffix="", auto_id="replay-%s")
        self.fields["ignore"].widget.attrs["placeholder"] = "updated_at, items[].id"
        self.fields["max_changed"].widget.attrs["placeholder"] = _("Any, or such as 5%")


@page(Right.VIEW)
def release_tab(request: PageRequest, name: str) -> HttpResponse:
    skill = get_skill(name)
    if request.method == "POST":
        return _start(request, skill)
    if rollout := running_rollout(skill):
        return render(request, "releases/tab.html", live_context(rollout))
    return _start_page(request, skill)


@page(Right.PUBLISH)
@require_POST
def replay(request: PageRequest, name: str) -> HttpResponse:
    skill, form = get_skill(name), ReplayForm(request.POST)
    version = get_version(skill, request.GET.get("version", ""))
    unmet = unmet_gates(version)
    with saving(form):
        options = ReplayOptions(**form.cleaned_data)
        replay_version(name, version.number, options, actor=request.actor, call=current_runtime().call)
    if unmet != unmet_gates(version):  # the form that starts the release names them
        if REPLAY in unmet:
            messages.success(request, _("%(number)s has passed the replay gate.") % {"number": version.number})
        else:
            messages.warning(request, _("%(number)s no longer passes the replay gate.") % {"number": version.number})
        return HttpResponseClientRefresh()
    return render(request, "releases/replay.html", {"skill": skill, "version": version, **_replay(version)})


@page(Right.VIEW)
def impact(request: PageRequest, name: str) -> HttpResponse:
    report = assess_impact(name, request.GET.get("version", ""), actor=request.actor)
    return render(request, "releases/impact.html", {"impact": report})


def _start(request: PageRequest, skill: Skill) -> HttpResponse:
    authorize(request.actor, Right.OPERATE, skill.name)
    form = PlanForm(request.POST)
    if form.is_valid():
        version, override = get_version(skill, request.GET.get("version", "")), form.cleaned_data["override_gates"]
        require_second_person(version, request.actor)
        try:
            reason = _confirm_start(request, version, first_plan(form.settings()), override)
            rollout = start_rollout(
                skill.name, version.number, form.settings(), actor=request.actor, reason=reason, override_gates=override
            )
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            started = (
                _("The release of %(canary)s has started, in shadow.")
                if rollout.shadow
                else _("The release of %(canary)s has started, at %(percent)g%%.")
            )
            messages.success(request, started % {"canary": version.number, "percent": rollout.percent})
            return redirect("release", rollout.pk)
    return _start_page(request, skill, form)


def _confirm_start(request: PageRequest, version: Version, plan: Plan, override_gates: bool) -> str:
    unmet = unmet_gates(version)
    if unmet and not override_gates:
        message = _("Run these gates first, or tick this: %(gates)s.") % {"gates": name_list(unmet)}
        raise Refusal(message, fields=[{"field": "override_gates", "message": message}])
    share = (
        _("It begins in shadow, with no user on it. After that it gets %(percent)g%% of users.")
        if plan.shadow
        else _("It gets %(percent)g%% of users at once.")
    )
    return confirm(
        request,
        _("Start releasing %(canary)s?") % {"canary": version.number},
        share % {"percent": plan.percent},
        _with_names(_("These always get it: %(names)s."), [*plan.named_users, *plan.named_keys]),
        _("It climbs its steps while healthy, and is withdrawn when worse.")
        if plan.auto
        else _("Only an operator moves or withdraws it."),
        warnings=[
            *activation_warnings(version),
            _with_names(_("It goes ahead without these required gates: %(names)s."), unmet),
            turned_down_warning(version),
        ],
        label=_("Start"),
        reason="required" if unmet or version.turned_down else "optional",
    )


def _with_names(sentence: str, names: Sequence[str]) -> str:
    return sentence % {"names": name_list(names)} if names else ""


def _start_page(request: PageRequest, skill: Skill, posted: PlanForm | None = None) -> HttpResponse:
    stable, asked = skill.stable, request.GET.get("version")
    version = get_version(skill, asked) if asked else waiting_versions().filter(skill=skill).last()
    context: dict[str, Any] = {
        "skill": skill,
        "numbers": [number for number in version_numbers(skill) if stable and number != stable.number],
        "earlier": [Release(rollout) for rollout in rollouts().filter(skill=skill)[:10]],
    }
    if stable and version and version != stable:
        form = posted or PlanForm()
        form.fields["shadow"].initial = context["offers_shadow"] = all_read(skill, stable, version)
        diff = diff_contracts(stable.spec, version.spec)
        context |= {"version": version, "form": form, "diff": diff}
        context["id_warning"] = id_warning(skill.name, breaking=diff.breaking)
        context |= _readiness(version) | _replay(version)
    return render(request, "releases/start.html", context)


def _readiness(version: Version) -> dict[str, Any]:
    required, reports = read_policy().required_gates, {each.gate: each for each in version.gate_reports.defer("report")}
    names = [name for name in dict.fromkeys([*required, *sorted(reports)]) if name != REPLAY]
    team = team_of_skill(version.skill.name)
    missing, stored = missing_secrets(version.spec.secrets, team), stored_secrets(team)
    return {
        "gates": [{"name": name, "required": name in required, "report": reports.get(name)} for name in names],
        "broken": joined(*version_warnings(version.skill.name, version.number)),
        "unmet_gates": unmet_gates(version),
        "missing_secrets": [name for name in missing if name not in stored],
        "unreadable_secrets": [name for name in missing if name in stored],
    }


def _replay(version: Version) -> dict[str, Any]:
    report, skill = last_replay(version), version.skill
    effects = {with_overrides(each.spec, skill.overrides).effects for each in (version, skill.stable or version)}
    policy = read_policy()
    required = REPLAY in policy.required_gates
    why_not = why_replay_does_not_count(version, report.model_dump(), policy) if report else ""
    options = report.options if report and not why_not else policy_options(policy) if required else None
    return {
        "replay": report,
        "replay_required": required,
        "replay_does_not_count": why_not,
        "replay_rows": _replay_rows(report) if report else [],
        "replay_fields": list(report.fields.items()) if report else [],  # a result may have a field named "items"
        "replay_form": ReplayForm(options=options),
        "writes": "write" in effects,
        "idempotent": "idempotent" in effects and "write" not in effects,
    }


def _replay_rows(report: ReplayReport) -> list[dict[str, Any]]:
    """Arguments and tracebacks are read from the log, so that a report never keeps them for longer than it does."""
    logged = previews(Call.objects.filter(id__in=[each.call_id for each in report.examples]))
    arguments = dict(logged.values_list("id", "arguments_start"))  # type: ignore[misc]
    replays = Call.objects.filter(id__in=[each.replay_id for each in report.examples]).exclude(error_code="")
    causes = {call.id: what_went_wrong(call) for call in replays.only("id", "error", "error_code", "attempts")}
    return [
        dict(each)
        | {"arguments": arguments.get(each.call_id), "message": causes.get(each.replay_id or "") or each.message}
        for each in report.examples
    ]


urlpatterns = [
    path("skills/<str:name>/release/", release_tab, name="skill-release"),
    path("skills/<str:name>/release/replay/", replay, name="release-replay"),
    path("skills/<str:name>/release/impact/", impact, name="release-impact"),
]
