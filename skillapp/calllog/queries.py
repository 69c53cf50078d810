"""Reading the raw log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet, TextField
from django.db.models.functions import Coalesce, Length, Substr

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.teams import in_teams, require_team, skills_allowed
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.retention import retention
from skillapp.calllog.storage import fitted
from skillapp.config.limits import MIB
from skillapp.config.message import Message
from skillapp.errors import NotFound, Refusal
from skillapp.models.calls import Call

PAYLOADS = ("arguments", "result", "attempts", "context")

_PAGE_BYTES = 16 * MIB
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_CURSOR = re.compile(r"(-?\d{1,16})_(\d{1,18})")


@dataclass(frozen=True)
class CallPage:
    items: list[Call]
    next: str | None


def visible_calls(chosen: CallFilter, *, actor: Actor) -> QuerySet[Call]:
    """Returns the calls that match, of the skills that the actor may view. Naming another's is refused."""
    authorize(actor, Right.VIEW, chosen.skill or ANYWHERE)
    calls = chosen.calls().filter(skills_allowed(actor, Right.VIEW))
    if chosen.named_team:
        require_team(chosen.team)
        authorize(actor, Right.VIEW, OfTeam(chosen.team))
    mine = {*actor.teams, actor.team} - {""}
    return calls.filter(in_teams(mine)) if mine and chosen.team == "@mine" else calls


def list_calls(
    chosen: CallFilter,
    *,
    actor: Actor,
    limit: int = 50,
    cursor: str = "",
    oldest_first: bool = False,
    payloads: bool = True,
    page_bytes: int = _PAGE_BYTES,
) -> CallPage:
    """Lists calls, newest first. Large payloads end a page early. Without `payloads`, they are `previews`."""
    calls = visible_calls(chosen, actor=actor).order_by(*(("at", "seq") if oldest_first else ("-at", "-seq")))
    if cursor:
        calls = _beyond(calls, cursor, oldest_first)
    sized = (*PAYLOADS, "error") if payloads else ("error",)
    calls = (calls if payloads else previews(calls)).annotate(size=sum(Coalesce(Length(name), 0) for name in sized))
    items: list[Call] = []
    size = 0
    for call in calls[: limit + 1].iterator(chunk_size=2 if payloads else 200):
        if len(items) == limit or size > page_bytes:
            return CallPage(items, f"{(items[-1].at - _EPOCH) // _MICROSECOND}_{items[-1].seq}")
        items.append(call)
        size += call.size
    return CallPage(items, None)


def previews(calls: QuerySet[Call]) -> QuerySet[Call]:
    """Each call has `arguments_start` in place of its payloads."""
    return calls.defer(*PAYLOADS).annotate(arguments_start=start_of("arguments"))


def start_of(payload: str, length: int = 400) -> Substr:
    """The start of a payload as it is stored, for the `readable` filter."""
    return Substr(payload, 1, length, output_field=TextField())


def _beyond(calls: QuerySet[Call], cursor: str, oldest_first: bool) -> QuerySet[Call]:
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise Refusal(
            Message("{cursor!r} is not a cursor.", cursor=cursor[:60]),
            hint=Message("Pass the `next` of the page before, unchanged."),
        )
    at, seq = _EPOCH + int(parts[1]) * _MICROSECOND, int(parts[2])
    if oldest_first:
        return calls.filter(at__gte=at).exclude(at=at, seq__lte=seq)
    return calls.filter(at__lte=at).exclude(at=at, seq__gte=seq)


def result_starts(calls: list[Call]) -> dict[int, str | None]:
    """By `seq`."""
    return dict(Call.objects.filter(seq__in=[call.seq for call in calls]).values_list("seq", start_of("result")))


def get_call(call_id: str, *, actor: Actor, without: Sequence[str] = ()) -> Call:
    authorize(actor, Right.VIEW, ANYWHERE)
    call = Call.objects.filter(id=fitted(call_id)).defer(*without).first()
    if call is None:
        raise call_not_found(call_id)
    authorize(actor, Right.VIEW, call.skill)
    return call


def call_not_found(call_id: str) -> NotFound:
    return NotFound(
        Message("There is no call {call_id!r} in the log.", call_id=call_id[:100]),
        code="CALL_NOT_FOUND",
        hint=Message("Calls are kept for {days} days.", days=retention().call_days),
    )
