"""Stops a call that is under way, with its fallback or its steps. The call still ends, is logged and is answered."""

import asyncio
from typing import Any


class Cancelled(Exception):
    """Ends the work of a call whose `Cancellation` was asked for."""


class Cancellation:
    """Use it on the event loop. Work that it may stop runs in `with cancellation:`, which then raises `Cancelled`."""

    __slots__ = ("_tasks", "asked", "by", "took_effect")

    def __init__(self) -> None:
        self.asked = self.took_effect = False
        self.by = ""
        """Who cancelled the call. It is empty when the console itself is stopping."""
        self._tasks: list[asyncio.Task[Any] | None] = []

    def cancel(self, by: str) -> None:
        """It may come before the call has begun. After the call's end, or a second time, it does nothing."""
        if not self.asked:
            self.asked, self.by = True, by
            for task in filter(None, self._tasks):
                task.cancel()

    def interrupt(self) -> None:
        """Stops the call because the console is stopping."""
        self.cancel("")

    def __enter__(self) -> None:
        if self.asked:
            self.took_effect = True
            raise Cancelled
        self._tasks.append(asyncio.current_task())

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._tasks.remove(task := self._tasks[0] if len(self._tasks) == 1 else asyncio.current_task())
        if self.asked and task and not task.uncancel() and kind is asyncio.CancelledError:
            self.took_effect = True
            raise Cancelled from None
