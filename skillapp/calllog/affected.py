"""Who was hit: the users whom a version served, and how their calls went."""

from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.http import HttpResponse
from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.export import Format, csv_rows
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.record import Outcome
from skillapp.catalog.lookup import get_skill, get_version, logged_number
from skillapp.models.calls import Call

FAILED = [outcome for outcome in Outcome if outcome is not Outcome.OK]
_COLUMNS = ("user_id", "calls", "failed", "flagged", "first_at", "last_at")


def served_calls(name: str, number: str, start: str, end: str, *, actor: Actor) -> QuerySet[Call]:
    """Returns a version's live calls, or every version's when `number` is empty."""
    authorize(actor, Right.VIEW, name)
    number = logged_number(name, number)
    # Imported calls may name a skill or a version that was never published. Any other unknown name is a slip.
    if not CallFilter(skill=name, version=number).calls().exists():
        skill = get_skill(name)
        if number:
            get_version(skill, number)
    return CallFilter.read({"skill": name, "version": number, "live": True, "from": start, "to": end}).calls()


def figures() -> dict[str, Any]:
    return {
        "calls": Count("seq"),
        "failed": Count("seq", filter=Q(outcome__in=FAILED)),
        "flagged": Count("seq", filter=Q(*CallFilter(flag="any").trait_conditions())),
        "first_at": Min("at"),
        "last_at": Max("at"),
    }


def by_user(calls: QuerySet[Call]) -> QuerySet[Call, Any]:
    """The calls that have no user id share one row, whose `user_id` is empty."""
    return calls.values("user_id").annotate(**figures()).order_by("user_id")


def users_download(calls: QuerySet[Call]) -> HttpResponse:
    rows = (
        [*(user[name] for name in _COLUMNS[:4]), *(timezone.localtime(user[name]).isoformat() for name in _COLUMNS[4:])]
        for user in by_user(calls).iterator()
    )
    content = "\ufeff".encode() + csv_rows([_COLUMNS]) + csv_rows(rows)  # without the mark, Excel does not read UTF-8
    disposition = f'attachment; filename="affected-{timezone.localdate()}.csv"'
    return HttpResponse(content, Format.CSV.media_type, headers={"Content-Disposition": disposition})
