"""Passes on the progress notifications of another MCP server, at the pace that a worker keeps."""

import asyncio
from collections.abc import Callable
from typing import Any

from skillapp.execution.worker.progress import PAUSE, Pace, report_of


class Relay:
    def __init__(self, tell: Callable[[dict[str, Any]], None]) -> None:
        self._tell, self._pace, self._open = tell, Pace(), True
        self._held: dict[str, Any] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def report(self, progress: Any, total: Any, message: Any) -> None:
        if self._open and (report := report_of(progress, total, message)):
            self._held = report
            if self._timer is None:
                self._flush_when_allowed()

    def close(self) -> None:
        self._open = False
        if self._timer:
            self._timer.cancel()
        self._flush()

    def _flush_when_allowed(self) -> None:
        self._timer = None
        if self._pace.allows():
            self._flush()
        else:
            self._timer = asyncio.get_running_loop().call_later(PAUSE, self._flush_when_allowed)

    def _flush(self) -> None:
        report, self._held = self._held, None
        if report:
            self._tell(report)
