"""Reads what is running now, in any process: the stored calls, and the plain ones that have run for some seconds."""

from django.db.models import QuerySet

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import skills_allowed
from skillapp.calllog.storage import fitted
from skillapp.calls.waiting.decisions import get_readable
from skillapp.errors import NotFound
from skillapp.models.calls import Call
from skillapp.models.fields import storable
from skillapp.models.stored_calls import StoredCall


def running_calls(actor: Actor, skill: str = "") -> QuerySet[StoredCall]:
    """Lists those of the skills that the actor may view. The ones that have begun come first, the oldest first."""
    authorize(actor, Right.VIEW, skill or ANYWHERE)
    calls = StoredCall.objects.filter(skills_allowed(actor, Right.VIEW), state=StoredCall.State.RUNNING)
    calls = calls.filter(skill=fitted(skill)) if skill else calls
    return calls.defer("sealed_record", "sealed_request").order_by("-begun", "created_at", "pk")


def find_unfinished(call_id: str, *, actor: Actor) -> StoredCall | None:
    """Returns a call that runs or waits. A plain call's row outlives it by a moment, so the log has the last word."""
    unfinished = StoredCall.objects.filter(pk=storable(call_id)).exclude(state=StoredCall.State.DONE)
    if not unfinished.exists() or Call.objects.filter(id=fitted(call_id)).exists():
        return None
    try:
        stored = get_readable(call_id, actor=actor)
    except NotFound:
        return None
    return None if stored.state == StoredCall.State.DONE else stored
