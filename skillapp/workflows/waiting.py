"""The steps of a run that are stored calls of their own, and the suspension of a run that waits for them."""

from collections.abc import Iterable

from skillapp.calls.call import Call
from skillapp.calls.outcomes import EFFECT_UNKNOWN, Judgement, Waiting
from skillapp.calls.request import Waits
from skillapp.calls.waiting import store
from skillapp.calls.waiting.admission import row_of
from skillapp.calls.waiting.answers import answer_of
from skillapp.config.message import Message
from skillapp.models.calls import Call as LoggedCall
from skillapp.models.stored_calls import StoredCall
from skillapp.models.teams import SkillTeam
from skillapp.models.workflows import Run
from skillapp.workflows.failures import fail_task
from skillapp.workflows.state import Status, Task, attempts_to_keep


def bring_up_to_date(run: Run, tasks: Iterable[Task]) -> None:
    """Gives each task that was waiting what has become of its call. It stores nothing."""
    for task in tasks:
        if task.status != Status.WAITING:
            continue
        if task.stored_call:
            _collect(run, task)
        elif Run.objects.filter(pk=task.inner_run, status=Run.Status.FAILED).exists():
            task.status = Status.INTERRUPTED


def suspend(call: Call, waits: Waits) -> Judgement:
    """Stores the workflow's call with the steps that it waits for. Call it in a `turn`."""
    # An optional step may have been given up while its own run was waiting.
    store.withdraw(
        set(StoredCall.objects.filter(awaited_by=waits.call_id).values_list("pk", flat=True)) - waits.awaited
    )
    row = row_of(call)
    row.progress = call.progress
    answer = store.suspend(row, waits.asked.values(), waits.awaited)
    return Waiting.of(answer.status, answer.envelope)


def _collect(run: Run, task: Task) -> None:
    stored = StoredCall.objects.filter(pk=task.stored_call).first()
    if stored and stored.state != StoredCall.State.DONE:
        task.approved = stored.state == StoredCall.State.RUNNING
        return
    logged = LoggedCall.objects.filter(id=task.stored_call).only("at", "error", "attempts").first()
    if stored:
        task.take(envelope := answer_of(stored).envelope)
        teams = dict(SkillTeam.objects.filter(skill__in=[run.workflow, envelope["skill"]]).values_list("skill", "team"))
        team, passed_on = teams.get(run.workflow), logged is not None and logged.error != task.error
        task.collected_ms = envelope["latency_ms"] or 0
        task.calls[-1] |= {
            "latency_ms": task.collected_ms,
            "other_team": teams.get(envelope["skill"]) != team or bool(team and task.inner_run and passed_on),
        }
        if logged:
            attempts = attempts_to_keep(logged.attempts, task.shows_payloads)
            task.calls[-1] |= {"at": logged.at.timestamp(), "attempts": attempts}
    elif logged is None:  # its run stopped before the call was stored, so nobody was asked
        task.status = Status.PENDING
        task.calls.pop()
    else:
        fail_task(task, "CALL_NOT_FOUND", Message("Its call has ended, and the result is no longer kept."))
        if task.writes and logged.attempts and task.error:
            task.status, task.unknown_effects, task.error["hint"] = Status.UNKNOWN, [task.key], EFFECT_UNKNOWN
