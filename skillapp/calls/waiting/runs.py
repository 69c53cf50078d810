"""Ends a workflow's run that was waiting when its stored call ended, and so has no process to end it."""

from django.db.models import Q
from django.utils import timezone

from skillapp.access.encryption import encrypt
from skillapp.calls.request import Answer
from skillapp.config.message import Message
from skillapp.models.workflows import Resumption, Run


def stop_waiting_run(call_id: str, answer: Answer) -> None:
    """The answer then names the run, since a refusal's own hint would say that nothing ran."""
    resumed = Resumption.objects.filter(pk=call_id).values("run_id")
    waiting = Run.objects.filter(Q(pk=call_id) | Q(pk__in=resumed), status=Run.Status.WAITING)
    if not answer.envelope["error"] or (run_id := waiting.values_list("pk", flat=True).first()) is None:
        return
    hint = Message(
        "Some steps may have run, and calling it again would repeat them. GET /api/v1/runs/{run_id} shows which.",
        run_id=run_id,
    )
    answer.envelope["error"] = error = answer.envelope["error"] | {"hint": hint, "run_id": run_id}
    if answer.record and answer.record.error:
        answer.record.error = answer.record.error | {"hint": hint, "run_id": run_id}
    stop_runs([run_id], error)


def stop_runs(run_ids: list[str], error: dict[str, object]) -> None:
    """Marks those of the runs that wait as failed, with the runs that wait within them."""
    ending = {"failed_step": "", "sealed_answer": encrypt({"outcome": "refused", "data": None, "error": error})}
    waiting = Run.objects.filter(status=Run.Status.WAITING)
    while run_ids:
        waiting.filter(pk__in=run_ids).update(status=Run.Status.FAILED, ended_at=timezone.now(), **ending)
        run_ids = list(waiting.filter(outer_id__in=run_ids).values_list("pk", flat=True))
