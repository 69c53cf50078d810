"""Whether a version is ready to serve: its lint findings, its gates, and the cases saved from calls."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from skillapp.access.actor import Right
from skillapp.calllog.queries import get_call
from skillapp.catalog.lookup import get_skill, version_numbers
from skillapp.catalog.required_gates import REPLAY, unmet_gates
from skillapp.errors import Refusal
from skillapp.gates.cases.saved import delete_case, draft_case, save_case
from skillapp.gates.context import LoadPlan
from skillapp.gates.load.gate import default_rate
from skillapp.gates.load.peak_rate import peak_rate
from skillapp.gates.registry import GATES
from skillapp.gates.report import Report, Result
from skillapp.gates.stored import run_gates, stored_reports, version_to_check
from skillapp.kinds.linter import lint
from skillapp.models.cases import SavedCase
from skillapp.models.catalog import Skill, Version
from skillapp.models.gates import GateReport
from skillapp.runtime.current import current_runtime
from skillapp.web.checks.presenters import GATE_WORDS
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import saving
from skillapp.web.ui.guard import PageRequest, about_skill, page

_VERSIONS_LISTED = 12


class LoadForm(forms.Form):
    rate = forms.FloatField(label=gettext_lazy("Calls a second"), required=False, min_value=0.1, max_value=2000)
    seconds = forms.FloatField(label=gettext_lazy("For how many seconds"), required=False, min_value=0.1, max_value=60)
    p95_ms = forms.FloatField(label=gettext_lazy("Limit on p95, in ms"), required=False, min_value=0.001)
    fault_rate = forms.FloatField(
        label=gettext_lazy("Share of calls that may fail"),
        required=False,
        min_value=0,
        max_value=1,
        help_text=gettext_lazy("Anyone who publishes may make the gate harder. Only an operator may make it easier."),
    )


@dataclass(frozen=True)
class GateRow:
    name: str
    title: Any
    question: Any
    stored: GateReport | None

    @property
    def report(self) -> Report | None:
        return Report.model_validate(self.stored.report) if self.stored else None

    @property
    def needs_a_look(self) -> list[Result]:
        results = self.report.results if self.report else []
        shown = (result for result in results if result.status != "passed" or self.name == "load")
        return sorted(shown, key=lambda result: (result.status != "failed", result.status == "skipped"))

    @property
    def folded(self) -> list[Result]:
        results = self.report.results if self.report and self.name != "load" else []
        return [result for result in results if result.status == "passed"]


@page(Right.VIEW)
def checks(request: PageRequest, name: str) -> HttpResponse:
    skill, snapshot = get_skill(name), current_runtime().snapshot
    version = version_to_check(skill, request.GET.get("version", ""))
    gates = _gate_rows(version)
    # Lint costs nothing to run, so its findings are shown before anyone has run the gate.
    findings = [] if gates[0].stored else lint(version.spec, version.read_files(), snapshot.skills.keys())
    context = {
        "skill": skill,
        "version": version,
        "gates": gates,
        "failed": sum(not gate.stored.passed for gate in gates if gate.stored),
        "not_run": sum(gate.stored is None for gate in gates),
        "findings": [Result.of_problem(finding, "warning") for finding in findings],
        "required": snapshot.policy.required_gates,
        "unmet": unmet_gates(version),
        "versions": [(other, _gate_rows(other)) for other in _newest_versions(skill)],
        "saved": SavedCase.objects.filter(skill=skill),
        "load_form": _load_form(version),
    }
    return render(request, "checks/skill.html", context)


@page(Right.PUBLISH)
@require_POST
def run(request: PageRequest, name: str) -> HttpResponse:
    form, number, gates = LoadForm(request.POST), request.POST.get("version", ""), request.POST.getlist("gate")
    with saving(form):
        load = LoadPlan(**{key: value for key, value in form.cleaned_data.items() if value is not None})
        version = run_gates(name, number, gates, load, actor=request.actor, host=current_runtime())
    failed = [str(row.title) for row in _gate_rows(version) if row.stored and not row.stored.passed]
    words = {"number": version.number, "gates": name_list(failed)}
    if failed:
        messages.warning(request, _("The run has ended. %(number)s fails these gates: %(gates)s.") % words)
    else:
        messages.success(request, _("The run has ended. %(number)s fails no gate that has run.") % words)
    return redirect(f"{reverse('skill-checks', args=[name])}?{urlencode({'version': version.number})}")


@page(Right.PUBLISH, anywhere=True)
def save_as_case(request: PageRequest, call_id: str) -> HttpResponse:
    call, problem = get_call(call_id, actor=request.actor), None
    about_skill(request, call.skill)
    skill, text = get_skill(call.skill), request.POST.get("text") or draft_case(call)
    if request.method == "POST":
        try:
            save_case(call_id, text, actor=request.actor, limits=current_runtime().limits)
        except Refusal as refusal:
            problem = refusal
        else:
            messages.success(request, _("Saved. The error-paths gate now tries it on every version."))
            return redirect("skill-checks", skill.name)
    context = {"skill": skill, "call": call, "text": text, "problem": problem}
    return render(request, "checks/save_case.html", context, status=problem.status if problem else 200)


@page(Right.PUBLISH)
@require_POST
def delete(request: PageRequest, name: str, case_id: int) -> HttpResponse:
    reason = ""
    if case := SavedCase.objects.filter(skill=get_skill(name), pk=case_id).first():
        question = _("Remove the case “%(name)s”?") % {"name": case.name}
        follows = _("The error-paths gate stops trying versions with it.")
        reason = confirm(request, question, follows, label=_("Remove"), danger=True)
    delete_case(name, case_id, actor=request.actor, reason=reason)
    messages.success(request, _("The case was removed."))
    return redirect("skill-checks", name)


def _load_form(version: Version) -> LoadForm:
    form, rate = LoadForm(), default_rate(peak_rate(version.skill.name))
    usual = LoadPlan().model_dump() | {"rate": float(f"{rate:.4g}"), "p95_ms": version.spec.timeout * 500}
    for name, field in form.fields.items():
        field.widget.attrs["placeholder"] = f"{usual[name]:g}"
    return form


def _gate_rows(version: Version) -> list[GateRow]:
    stored = stored_reports(version)
    replays = REPLAY in stored or REPLAY in current_runtime().snapshot.policy.required_gates
    gates = [gate for gate in GATES if gate != REPLAY or replays]
    return [GateRow(gate, *GATE_WORDS.get(gate, (gate, "")), stored.get(gate)) for gate in gates]


def _newest_versions(skill: Skill) -> list[Version]:
    numbers = version_numbers(skill)[:_VERSIONS_LISTED]
    versions = skill.versions.filter(number__in=numbers).defer("spec_json", "manifest").prefetch_related("gate_reports")
    return sorted(versions, key=lambda version: numbers.index(version.number))


urlpatterns = [
    path("skills/<str:name>/checks/", checks, name="skill-checks"),
    path("skills/<str:name>/checks/run/", run, name="skill-run-gates"),
    path("skills/<str:name>/checks/cases/<int:case_id>/delete/", delete, name="case-delete"),
    path("calls/<str:call_id>/case/", save_as_case, name="call-save-case"),
]
