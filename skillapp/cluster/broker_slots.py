"""`max_concurrency` across servers: one line per skill in the broker, whose first places are the slots."""

import time
from typing import Any

from skillapp.calls.shared_slots import Place, SharedSlots
from skillapp.calls.slots import SlotRequest, too_late
from skillapp.cluster.broker import BEAT, SILENCE, Broker
from skillapp.cluster.membership import Membership

_SETTLING = 2 * BEAT
# A place lasts while it is renewed. A broker that has lost its data admits nobody new until the holders are back.
_STAND = """
local now = tonumber(redis.call('TIME')[1])
local place, limit, holds, lasts, settling = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1', ARGV[4], ARGV[5]
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, now)) do
  redis.call('ZREM', KEYS[1], gone)
  redis.call('ZREM', KEYS[2], gone)
end
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0
redis.call('ZADD', KEYS[1], 'NX', holds and 0 or last + 1, place)
redis.call('ZADD', KEYS[2], now + lasts, place)
redis.call('EXPIRE', KEYS[1], 3600)
redis.call('EXPIRE', KEYS[2], 3600)
return now >= (redis.call('GET', KEYS[3]) or now) + settling and redis.call('ZRANK', KEYS[1], place) < limit
"""
_LEAVE = """
local rank, limit = redis.call('ZRANK', KEYS[1], ARGV[1]), tonumber(ARGV[2])
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZREM', KEYS[2], ARGV[1])
local admitted = rank and rank < limit and redis.call('ZRANGE', KEYS[1], limit - 1, limit - 1)[1]
if admitted then
  local inbox = ARGV[3] .. string.match(admitted, '^[^/]+')
  redis.call('RPUSH', inbox, admitted)
  redis.call('EXPIRE', inbox, ARGV[4])
end
"""
_PROLONG = "redis.call('ZADD', KEYS[1], 'XX', redis.call('TIME')[1] + ARGV[2], ARGV[1])"


class BrokerSlots(SharedSlots):
    def __init__(self, waiting_limit: int, membership: Membership) -> None:
        super().__init__(waiting_limit)
        self._membership, self._broker = membership, membership.broker

    def renew(self) -> None:
        for slot in self._slots:
            for place in slot.places:
                if place.holds:
                    self._broker.tell(*self._stand_command(place))

    async def _wait_in_line(self, place: Place, request: SlotRequest) -> None:
        with self._membership.messaging.inbox(request.call_id) as inbox:
            place.address = inbox.address
            while not await self._broker.ask(*self._stand_command(place)):
                if request.connection:
                    request.connection.watch()
                await inbox.next(min(BEAT, max(0, request.start_by() - time.monotonic())))
                if time.monotonic() >= request.start_by():
                    raise too_late(request.name)

    def _leave(self, place: Place) -> None:
        keys, inboxes = _keys(self._broker, place.name), self._membership.messaging.inboxes
        self._broker.tell("EVAL", _LEAVE, 2, *keys, place.address, place.limit, inboxes, SILENCE)

    def _stand_command(self, place: Place) -> tuple[Any, ...]:
        keys = (*_keys(self._broker, place.name), self._membership.since_key)
        return "EVAL", _STAND, 3, *keys, place.address, place.limit, int(place.holds), SILENCE, _SETTLING


def prolong_slot(broker: Broker, skill: str, server_address: str, call_id: str) -> None:
    """The worker node renews the slot, so that an attempt whose server has died counts until it ends."""
    place = f"{server_address.partition('/')[0]}/{call_id}"
    broker.tell("EVAL", _PROLONG, 1, _keys(broker, skill)[1], place, SILENCE)


def _keys(broker: Broker, name: str) -> tuple[str, str]:
    return f"{broker.prefix}line:{name}", f"{broker.prefix}line-due:{name}"
