"""Finds stored runs, and deletes old ones."""

import time

from django.db.models import Q, QuerySet

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize
from skillapp.access.teams import skills_allowed
from skillapp.calllog.periods import local_time
from skillapp.calllog.record import new_call_id
from skillapp.calllog.retention import retention
from skillapp.config.message import Message
from skillapp.errors import NotFound
from skillapp.models.fields import storable
from skillapp.models.workflows import Resumption, Run

_RUNS_PER_BATCH = 100


def get_run(run_id: str, *, actor: Actor) -> Run:
    """Finds a run by its own id, or by the id of a call that resumed it."""
    run_id = storable(run_id).strip().lower()
    resumed = Resumption.objects.filter(pk=run_id).values_list("run_id", flat=True).first()
    among = Run.objects.all() if allowed(actor, Right.VIEW, ANYWHERE) else _visible(actor)
    run = among.filter(pk=resumed or run_id).first()
    if run is None:
        hint = Message(
            "A run's id is the call_id of a workflow's call. Runs are kept as long as calls; those of gates are not."
        )
        raise NotFound(Message("There is no run {run_id!r}.", run_id=run_id[:64]), code="RUN_NOT_FOUND", hint=hint)
    own = run.actor_id == actor.id and (run.draft or not actor.teams)
    authorize(actor, Right.FIND if own else Right.VIEW, run.workflow)
    return run


def list_runs(*, actor: Actor, workflow: str = "", status: str = "", before: str = "") -> QuerySet[Run]:
    """Lists the runs that the actor may see, newest first."""
    if workflow and actor.teams:
        authorize(actor, Right.VIEW, workflow)
    runs = _visible(actor).defer("sealed_start", "sealed_answer").order_by("-id")
    runs = runs.filter(workflow=storable(workflow)) if workflow else runs
    runs = runs.filter(id__lt=storable(before)) if before else runs
    lapsed = Q(status=Run.Status.RUNNING) & Run.lapsed_leases()
    if status == Run.Status.INTERRUPTED:
        return runs.filter(Q(status=status) | lapsed)
    return runs.filter(Q(status=status) & ~lapsed) if status else runs


def delete_expired_runs(*, now: float | None = None, seconds: float = 10) -> None:
    """A run is deleted when its last call expires from the log. One that waits is kept."""
    since, deadline = retention().calls_since(now or time.time()), time.monotonic() + seconds
    expired = Run.objects.filter(id__lt=new_call_id(since), held_until__lt=local_time(since))
    expired = expired.exclude(status=Run.Status.WAITING)
    while time.monotonic() < deadline and (ids := list(expired.values_list("pk", flat=True)[:_RUNS_PER_BATCH])):
        Run.objects.filter(pk__in=ids).only("pk").delete()
        time.sleep(0.02)  # SQLite has no queue for its lock: the log's writer gets it only by finding it free


def _visible(actor: Actor) -> QuerySet[Run]:
    if allowed(actor, Right.VIEW, ANYWHERE):
        return Run.objects.filter(skills_allowed(actor, Right.VIEW, "workflow"))
    return Run.objects.filter(actor_id=actor.id, outer_id="")
