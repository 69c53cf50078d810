"""Reads what is running now, in any process: the stored calls, and the plain ones that have run for some seconds."""

from django.db.models import QuerySet

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import skills_allowed
from skillapp.calllog.storage import fitted
from skillapp.models.calls import Call
from skillapp.models.fields import storable
from skillapp.models.stored_calls import StoredCall


def running_calls(actor: Actor, skill: str = "") -> QuerySet[StoredCall]:
    """Lists those of the skills that the actor may view. The ones that have begun come first, the oldest first."""
    authorize(actor, Right.VIEW, skill or ANYWHERE)
    calls = StoredCall.objects.filter(skills_allowed(actor, Right.VIEW), state=StoredCall.State.RUNNING)
    calls = calls.filter(skill=fitted(skill)) if skill else calls
    return calls.defer("sealed_record", "sealed_request").order_by("-begun", "created_at", "pk")


def find_running(call_id: str, *, actor: Actor) -> StoredCall | None:
    """A plain call's row outlives it by a moment, so one that is in the log does not count."""
    stored = StoredCall.objects.filter(pk=storable(call_id), state=StoredCall.State.RUNNING).first()
    if stored is None or Call.objects.filter(id=stored.pk).exists():
        return None
    authorize(actor, Right.VIEW, stored.skill)
    return stored
