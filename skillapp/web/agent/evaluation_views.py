"""How well the model chooses skills and arguments, and what changed since the last run."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, re_path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed, authorize, teams_with
from skillapp.access.teams import team_for_new
from skillapp.agent.available_skills import read_versions
from skillapp.agent.dispatch.feedback import kept_requests
from skillapp.agent.evaluation.cases import LARGEST_FILE, Case, cases_of_run, kept_cases, read_cases, sample_cases
from skillapp.agent.evaluation.runs import (
    begin_evaluation,
    findings_of,
    get_evaluation,
    list_evaluations,
    stop_evaluation,
)
from skillapp.errors import Conflict, Forbidden, NotFound, Refusal
from skillapp.models.agent import DispatchFeedback, Evaluation
from skillapp.runtime.assistant import assistant_of
from skillapp.runtime.current import current_runtime
from skillapp.web.agent.forms import waiting_versions
from skillapp.web.agent.presenters import model_in_use
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.guard import PageRequest, page

_EXAMPLE = """\
[{"request": "Is it raining in London?",
  "skill": "query_weather",
  "arguments": {"city": "London"}},
 {"request": "Tell me a joke", "skill": null}]"""


@page(Right.VIEW, anywhere=True)
def evaluation_list(request: PageRequest) -> HttpResponse:
    context = {
        "page": Paginator(list_evaluations(actor=request.actor), 25).get_page(request.GET.get("page")),
        "kept": kept_requests(actor=request.actor).filter(kept_as=DispatchFeedback.Use.CASE).count(),
        "has_samples": {case.skill for case in sample_cases()[1]} <= {None, *current_runtime().snapshot.skills},
        "versions": waiting_versions(request.actor),
        "teams": [] if allowed(request.actor, Right.PUBLISH) else teams_with(request.actor, Right.PUBLISH),
        "case_example": _EXAMPLE,
    }
    return render(request, "agent/evaluations.html", context | model_in_use())


@page(Right.VIEW, anywhere=True)
def evaluation_page(request: PageRequest, number: str) -> HttpResponse:
    evaluation = get_evaluation(int(number), actor=request.actor)
    if request.htmx and not evaluation.running:
        return HttpResponseClientRefresh()
    findings = findings_of(evaluation)
    context = {
        "evaluation": evaluation,
        "findings": findings,
        "may_run": allowed(request.actor, Right.PUBLISH, OfTeam(evaluation.team)),
        "change": findings.change if evaluation.state == Evaluation.State.FINISHED else None,
        "failed": [each for each in findings.results if not each.passed],
        "passed": [each for each in findings.results if each.passed],
        "versions": waiting_versions(request.actor),
    }
    return render(request, "agent/evaluation.html", context | model_in_use())


@page(Right.PUBLISH, anywhere=True)
@require_POST
def start(request: PageRequest) -> HttpResponseBase:
    runtime, versions = current_runtime(), read_versions(request.POST.get("version", ""))
    assistant = assistant_of(runtime)
    try:
        team, name, cases = _cases(request)
        runner = runtime.wait(begin_evaluation(assistant, name, cases, versions, actor=request.actor, team=team))
    except Refusal as refusal:
        if not (refusal.fields or isinstance(refusal, Conflict | Forbidden | NotFound)):
            refusal.at("file" if request.POST.get("cases") == "file" else "cases")
        raise
    runtime.wait(assistant.begin(runner.run()))
    return redirect("evaluation", runner.evaluation.pk)


@page(Right.PUBLISH, anywhere=True)
@require_POST
def stop(request: PageRequest, number: str) -> HttpResponseBase:
    evaluation = get_evaluation(int(number), actor=request.actor)
    authorize(request.actor, Right.PUBLISH, OfTeam(evaluation.team))
    if evaluation.running:
        follows = _("The results so far are kept. The other cases are not tried, and it cannot be resumed.")
        confirm(request, _("Stop this evaluation?"), follows, label=_("Stop"), reason="none")
    if stop_evaluation(int(number), actor=request.actor):
        messages.success(request, _("The evaluation is stopped."))
    else:
        messages.info(request, _("The evaluation had ended already."))
    return redirect("evaluation", number)


def _cases(request: PageRequest) -> tuple[str, str, list[Case]]:
    """Returns the team that the run is for, and the name of its cases with those cases."""
    chosen = request.POST.get("cases", "")
    if chosen.isdecimal() and len(chosen) < 19:
        earlier = get_evaluation(int(chosen), actor=request.actor)
        return earlier.team, *cases_of_run(earlier)
    team = team_for_new(request.actor, Right.PUBLISH, request.POST.get("team") or None)
    if chosen in ("samples", "kept"):
        return team, *(sample_cases() if chosen == "samples" else kept_cases(actor=request.actor, team=team))
    if (file := request.FILES.get("file")) is None:
        raise Refusal(_("Choose a JSON file of cases."))
    return team, str(file.name), read_cases(file.read(LARGEST_FILE + 1), str(file.name))


urlpatterns = [
    path("evaluations/", evaluation_list, name="evaluations"),
    path("evaluations/start/", start, name="evaluation-start"),
    re_path(r"^evaluations/(?P<number>[0-9]{1,18})/$", evaluation_page, name="evaluation"),
    re_path(r"^evaluations/(?P<number>[0-9]{1,18})/stop/$", stop, name="evaluation-stop"),
]
