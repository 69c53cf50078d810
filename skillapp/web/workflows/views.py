"""A workflow's tab, and one run: which step is slow or failing, and what to do about it."""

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
from skillapp.access.authorization import allowed
from skillapp.access.teams import skills_allowed
from skillapp.calls.payloads import read_json
from skillapp.calls.waiting.inbox import awaiting_approval
from skillapp.catalog.grants import for_agents_alone
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.scope import StepScope
from skillapp.catalog.skill_settings import configure_skill
from skillapp.catalog.snapshot import Snapshot
from skillapp.errors import Refusal
from skillapp.health.links import CallLinks
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill, Version
from skillapp.models.stored_calls import StoredCall
from skillapp.models.workflows import Run
from skillapp.runtime.current import current_runtime
from skillapp.spec.model import SkillSpec
from skillapp.spec.workflow.checks import Usable, misleading_conditions
from skillapp.spec.workflow.plan import Plan, plan_of
from skillapp.web.skills.views import asked_version
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import ChangesForm, saving
from skillapp.web.ui.guard import PageRequest, about_skill, back, page
from skillapp.web.ui.ranges import Range
from skillapp.web.workflows.graph import workflow_graph
from skillapp.web.workflows.presenters import STATUSES, Timeline
from skillapp.web.workflows.step_health import health_of_steps
from skillapp.workflows.queries import get_run, list_runs
from skillapp.workflows.report import RunReport, plan_of_run, report_of, summary_of
from skillapp.workflows.resuming import Decision, ResumeOptions, require_may_resume, require_steps_left
from skillapp.workflows.state import FINISHED, Status
from skillapp.workflows.storage import unfinished_runs


class GrantsForm(ChangesForm):
    def __init__(self, skill: Skill, version: Version, data: Any = None, *, may_change: bool = True) -> None:
        super().__init__(data, initial={"grant": sorted(skill.grants)})
        names = sorted({*version.reaches.values_list("skill", flat=True), *skill.grants})
        self.private = set(Skill.objects.filter(name__in=names, private=True).values_list("name", flat=True))
        labels = {name: _("%s (private)") % name for name in self.private}
        labels |= {name: _("%s (for agent keys only)") % name for name in skill.agent_grants}
        self.fields["grant"] = forms.MultipleChoiceField(
            label=_("Grants"),
            choices=[(name, labels.get(name, name)) for name in names],
            required=False,
            disabled=not may_change,
            widget=forms.CheckboxSelectMultiple,
            error_messages={"invalid_choice": _("No step of this workflow calls %(value)s.")},
        )


@page(Right.VIEW)
def workflow_tab(request: PageRequest, name: str) -> HttpResponse:
    skill, shown, snapshot = get_skill(name), Range.of(request), current_runtime().snapshot
    version = asked_version(skill, request.GET.get("version"))
    if not version.spec.workflow:
        return redirect("skill", skill.name)
    plan, scope = plan_of(version.spec), {"workflow": name, "workflow_version": version.number}
    steps = health_of_steps(skill.name, version.number, plan, shown.period, snapshot)
    # A step's calls belong to the team of the skill that it calls.
    links = {
        step.id: CallLinks(shown.period, closed=not allowed(request.actor, Right.VIEW, step.skill), **scope)
        for step in plan.steps
    }
    status = request.GET.get("status", "") if request.GET.get("status") in Run.Status.values else ""
    runs = Paginator(list_runs(actor=request.actor, workflow=name, status=status), 10).get_page(request.GET.get("page"))
    context = {
        "skill": skill,
        "version": version,
        "range": shown,
        "graph": workflow_graph(
            plan, {row.step.id: row.marking(links[row.step.id].to(step=row.step.id)) for row in steps}
        ),
        "steps": steps,
        "rows": [(row, links[row.step.id]) for row in steps],
        "longest_ms": max(row.measures.avg_ms or 0 for row in steps),
        "page": runs,
        "runs": [summary_of(run) for run in runs],
        "status": status,
        "statuses": [(value, STATUSES[Status(value)][2]) for value in Run.Status.values],
        "grants": GrantsForm(skill, version, may_change=allowed(request.actor, Right.OPERATE, skill)),
        "misleading": misleading_conditions(version.spec, Usable(_step_specs(plan, snapshot))),
    }
    return render(request, "workflows/tab.html", context)


@page(Right.OPERATE)
@require_POST
def grant(request: PageRequest, name: str) -> HttpResponseBase:
    skill = get_skill(name)
    form = GrantsForm(skill, asked_version(skill, request.POST.get("version")), request.POST)
    with saving(form):
        if form.changes() or any(allowed(request.actor, Right.CALL, each) for each in skill.agent_grants):
            granted = set(form.cleaned_data["grant"])
            reason = _agreed_grants(request, skill, granted, form.private)
            configure_skill(name, actor=request.actor, reason=reason, grants=sorted(granted))
            messages.success(request, _("The grants were saved."))
        else:
            messages.info(request, _("The workflow has these grants already."))
    return back(request, reverse("skill-workflow", args=[name]))


@page(Right.VIEW, anywhere=True)
def run_page(request: PageRequest, run_id: str) -> HttpResponse:
    return _run_page(request, get_run(run_id, actor=request.actor))


@page(Right.CALL, anywhere=True)
@require_POST
def resume(request: PageRequest, run_id: str) -> HttpResponse:
    run = get_run(run_id, actor=request.actor)
    try:
        answer = current_runtime().resume(run.id, _resume_options(request), actor=request.actor)
    except Refusal as refusal:
        return _run_page(request, get_run(run_id, actor=request.actor), refusal)
    if answer.status == 202:
        messages.info(request, _("The run waits for an approval, and then goes on by itself."))
    elif error := answer.envelope["error"]:
        messages.error(request, error["message"])
    else:
        messages.success(request, _("The run has finished."))
    return redirect("run", run.id)


def _run_page(request: PageRequest, run: Run, refusal: Refusal | None = None) -> HttpResponse:
    about_skill(request, run.workflow)
    snapshot = current_runtime().snapshot
    report, plan = report_of(run, snapshot, actor=request.actor), plan_of_run(run)
    timeline, posted = Timeline(report), request.POST
    errors = {problem["field"]: problem["message"] for problem in refusal.fields} if refusal else {}

    def typed(name: str, control: str) -> dict[str, Any]:
        result, error = posted.get(f"{control}:{name}", ""), errors.get(_result_field(name))
        return {"name": name, "action": posted.get(f"action:{name}"), "result": result, "error": error}

    given = [typed(name, "corrected") for name in _given_by_hand(run)]
    undecided = [typed(name, "result") for name in report.undecided]
    context = {
        "run": report,
        "timeline": timeline,
        "graph": workflow_graph(plan, timeline.markings),
        "parallel": any(len(stage) > 1 for stage in plan.stages),
        "finished": sum(step.status in FINISHED for step in report.steps),
        "stopped": report.status in (Run.Status.FAILED, Run.Status.INTERRUPTED),
        "approvals": _approvals(run, request) if run.status == Run.Status.WAITING else [],
        "seen": run.claims,
        "can_view_all": allowed(request.actor, Right.VIEW),
        "outer": Run.objects.filter(skills_allowed(request.actor, Right.VIEW, "workflow"), pk=run.outer_id).exists()
        if run.outer_id
        else False,
        "logged": Call.objects.filter(id=run.id).exists(),
        "obstacle": _why_not_resumable(run, report, request),
        "refusal": refusal,
        "outdated": _outdated(report, plan, snapshot),
        "passed_over": [name for name in report.unknown_effects if name not in report.undecided],
        "refused_at_field": any(step["error"] for step in (*given, *undecided)),
        "given": given,
        "undecided": undecided,
    }
    return render(request, "workflows/run.html", context, status=refusal.status if refusal else 200)


def _resume_options(request: PageRequest) -> ResumeOptions:
    posted, decisions = request.POST, {}
    for name in (key.removeprefix("action:") for key in posted if key.startswith("action:")):
        done, text = posted[f"action:{name}"] == "done", posted.get(f"result:{name}", "").strip()
        if not done and posted[f"action:{name}"] != "retry":
            raise Refusal(_("Say whether the write happened."))
        result = _result(name, text) if done and text else None
        decisions[name] = Decision(action="done" if done else "retry", result=result)
    for key in (key for key in posted if key.startswith("corrected:") and posted[key].strip()):
        name = key.removeprefix("corrected:")
        decisions[name] = Decision(action="done", result=_result(name, posted[key]))
    seen = posted.get("seen", "")[:9]
    return ResumeOptions(
        decisions, "latest" in posted, posted.get("reason", "")[:2000], int(seen) if seen.isdecimal() else None
    )


def _result(name: str, text: str) -> Any:
    try:
        return read_json(text, _("The result"))
    except Refusal as refusal:
        raise refusal.at(_result_field(name)) from None


def _result_field(name: str) -> str:
    return f"decisions.{name}.result"


def _approvals(run: Run, request: PageRequest) -> list[dict[str, Any]]:
    """Lists the steps that wait, those of nested runs included. Only one that the reader may open has a `call_id`."""
    steps = {
        task.stored_call: path + key
        for path, _run, tasks in unfinished_runs(run)
        for key, task in tasks.items()
        if task.status == Status.WAITING and task.stored_call
    }
    steps |= dict.fromkeys(run.resumptions.values_list("pk", flat=True), "")
    pending = StoredCall.objects.filter(pk__in=steps, state=StoredCall.State.PENDING).order_by("pk")
    readable = set(awaiting_approval(request.actor).filter(pk__in=steps).values_list("pk", flat=True))
    return [
        {"step": steps[call_id], "call_id": call_id if call_id in readable else "", "expires_at": due_at}
        for call_id, due_at in pending.values_list("pk", "due_at")
    ]


def _given_by_hand(run: Run) -> list[str]:
    return [
        path + task.key for path, _run, tasks in unfinished_runs(run) for task in tasks.values() if task.given_by_hand
    ]


def _why_not_resumable(run: Run, report: RunReport, request: PageRequest) -> Refusal | None:
    try:
        require_may_resume(run, request.actor)
        runtime = current_runtime()
        if request.actor.teams and (skill := (snapshot := runtime.snapshot).skills.get(run.workflow)):
            version = runtime.wait(runtime.catalog.version(skill, run.version))
            require_steps_left(run, StepScope(snapshot, request.actor), version, report.undecided)
    except Refusal as refusal:
        return refusal
    return None


def _outdated(report: RunReport, plan: Plan, snapshot: Snapshot) -> list[dict[str, Any]]:
    """Unfinished steps whose version has left service since the run began."""
    found = []
    for step, planned in zip(report.steps, plan.steps, strict=True):
        skill = snapshot.skills.get(step.skill)
        if skill and skill.stable and step.status not in FINISHED and not (planned.given.version or step.run_id):
            serving = (None, skill.stable.number, skill.canary and skill.canary.version.number)
            if step.version not in serving:
                found.append({"skill": step.skill, "then": step.version, "now": skill.stable.number})
    return found


def _step_specs(plan: Plan, snapshot: Snapshot) -> dict[str, SkillSpec]:
    skills = (snapshot.skills.get(step.skill) for step in plan.steps)
    return {skill.name: skill.stable.spec for skill in skills if skill and skill.stable}


def _agreed_grants(request: PageRequest, skill: Skill, granted: set[str], private: set[str]) -> str:
    def about(names: set[str], sentence: str) -> str:
        return sentence % {"workflow": skill.name, "names": name_list(sorted(names))} if names else ""

    added, removed = granted - set(skill.grants), set(skill.grants) - granted
    alone = set(for_agents_alone(skill, granted, request.actor))
    added = (added | granted.intersection(skill.agent_grants)) - alone
    return confirm(
        request,
        _("Change the grants of %(name)s?") % {"name": skill.name},
        about(added, _("Any key that may call %(workflow)s can then run %(names)s through it.")),
        about(
            alone, _("Only agent keys can run %(names)s through it, until someone who may call that saves the grants.")
        ),
        about(removed, _("Steps that call %(names)s are then refused for keys that may not make those calls.")),
        warnings=[about(added & private, _("This opens what is private: %(names)s."))],
        label=_("Save grants"),
    )


urlpatterns = [
    path("skills/<str:name>/workflow/", workflow_tab, name="skill-workflow"),
    path("skills/<str:name>/workflow/grants/", grant, name="workflow-grants"),
    path("runs/<str:run_id>/", run_page, name="run"),
    path("runs/<str:run_id>/resume/", resume, name="run-resume"),
]
