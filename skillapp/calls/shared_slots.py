"""What `max_concurrency` across processes has in common, on one machine and in a cluster."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field

from skillapp.calls.slots import Slot, SlotRequest, Slots


@dataclass(eq=False)
class Place:
    """A call's place in one line that the processes share."""

    name: str
    limit: int
    address: str = ""
    holds: bool = False


@dataclass(eq=False)
class SharedSlot:
    slots: "SharedSlots"
    local: Slot
    name: str
    places: list[Place] = field(default_factory=list)
    holds: bool = False

    def release(self) -> None:
        self.slots.give_up(self)


class SharedSlots(Slots, ABC):
    """A call first takes a slot of this process, so each process keeps at most `limit` places in a skill's line.

    A version whose cap is below its skill's also has a line of its own, which its calls pass first.
    """

    def __init__(self, waiting_limit: int) -> None:
        super().__init__(waiting_limit)
        self._slots: set[SharedSlot] = set()

    async def take(self, request: SlotRequest) -> Slot:
        slot = SharedSlot(self, await super().take(request), request.name)
        self._slots.add(slot)
        if request.version_limit < request.limit:
            slot.places.append(Place(f"{request.name} {request.version}", request.version_limit))
        slot.places.append(Place(request.name, request.limit))
        try:
            for place in slot.places:
                await self._wait_in_line(place, request)
                place.holds = True
        except BaseException:
            slot.release()
            raise
        slot.holds = True
        return slot

    def give_up(self, slot: SharedSlot) -> None:
        self._slots.remove(slot)
        for place in slot.places:
            self._leave(place)
        slot.local.release()

    def counts(self) -> tuple[Counter[str], Counter[str]]:
        admitted, waiting = super().counts()
        running = Counter(slot.name for slot in list(self._slots) if slot.holds)
        return running, admitted + waiting - running

    @abstractmethod
    async def _wait_in_line(self, place: Place, request: SlotRequest) -> None:
        """Returns when it is the call's turn. Raises `Busy` if `start_by` comes first."""

    @abstractmethod
    def _leave(self, place: Place) -> None:
        """The call may hold the place, be waiting for it, or not have come to it."""
