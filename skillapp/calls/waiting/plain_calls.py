"""Gives a plain call that runs for long a row among the stored calls, so that any process can show or cancel it.

The call itself does nothing for this, so a quick one pays nothing. It is logged as usual, and its row is then deleted.
If its process dies, the row's lease lapses, and it is logged as any stored call that may not be repeated.
"""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

from django.utils import timezone

from skillapp.calllog.record import Source
from skillapp.calls.call import Call
from skillapp.calls.outcomes import repeatable
from skillapp.calls.waiting import store
from skillapp.calls.waiting.requests import seal_record
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import in_thread

LISTED_AFTER = 3
LEASE_SECONDS = 30.0
"""Nothing waits to take such a call over, so a database that stalls is given time before the call counts as cut."""


class PlainCalls:
    def __init__(self, under_way: Mapping[str, Call]) -> None:
        self._under_way = under_way
        self.listed: dict[str, Call] = {}

    async def update(self) -> None:
        since = time.monotonic() - LISTED_AFTER
        long = {call_id: call for call_id, call in self._under_way.items() if call.started <= since and _is_plain(call)}
        await self._delete([call_id for call_id in self.listed if call_id not in long])
        if rows := [_row_of(call) for call_id, call in long.items() if call_id not in self.listed]:
            await in_thread(lambda: StoredCall.objects.bulk_create(rows, ignore_conflicts=True))
            self.listed |= long

    async def close(self) -> None:
        await self._delete(list(self.listed))

    async def _delete(self, ended: list[str]) -> None:
        if ended:
            # A workflow that has begun to wait for an approval has put a row of its own in that place.
            await in_thread(StoredCall.objects.filter(pk__in=ended, fingerprint="").delete)
            for call_id in ended:
                del self.listed[call_id]


def _is_plain(call: Call) -> bool:
    """A step or a fallback is part of another call, and a gate's calls end with their gate."""
    request = call.request
    return not (request.claimed or request.parent_id or request.source is Source.TEST)


def _row_of(call: Call) -> StoredCall:
    actor = call.request.actor
    return StoredCall(
        id=call.record.id,
        skill=call.skill.name,
        version=call.version.number,
        state=StoredCall.State.RUNNING,
        actor_id=actor.id,
        person=actor.person,
        caller=actor.name,
        created_at=datetime.fromtimestamp(call.record.at, UTC),
        due_at=timezone.now(),
        claims=store.MOST_RUNS,  # nobody could collect the result of a repeat
        begun=True,
        repeatable=repeatable(call.version.spec),
        sealed_record=seal_record(call),
        **StoredCall.renewal(LEASE_SECONDS),
    )
