from typing import Any

from skillapp.cluster.broker_slots import BrokerSlots
from skillapp.cluster.dispatch import Dispatcher
from skillapp.cluster.membership import Membership


class ClusterServer:
    """In a cluster, a server uses this in place of its own slots and its own worker pool."""

    def __init__(self, url: str, waiting_limit: int) -> None:
        self.membership = Membership(url, self._describe)
        self.slots = BrokerSlots(waiting_limit, self.membership)
        self.runner = Dispatcher(url, self.membership)

    async def open(self) -> None:
        await self.membership.join(self.slots.renew)

    async def close(self) -> None:
        await self.membership.leave()

    def _describe(self) -> dict[str, Any]:
        running, waiting = self.slots.counts()
        return {"role": "server", "running": running, "waiting": waiting}
