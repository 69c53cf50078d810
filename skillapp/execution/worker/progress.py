"""A running skill's reports of progress: what a valid one is, and how often one may be passed on."""

from __future__ import annotations

import os
import time
from threading import RLock, Thread

from skillapp.execution.worker.frames import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LONGEST_MESSAGE = 300
PAUSE = 0.1
"""After a burst, reports are passed on this many seconds apart."""
_BURST = 10
_LARGEST = 1e18


def report_of(done: Any, total: Any = None, message: Any = "") -> dict[str, Any] | None:
    """Returns None unless `done` is a number from 0 up. A total that is not above 0 counts as unknown."""
    if (done := _amount(done)) is None:
        return None
    text = message if isinstance(message, str) else ""
    # The mark of a cut is how masking finds a secret that it split.
    text = f"{text[: LONGEST_MESSAGE - 1]}…" if len(text) > LONGEST_MESSAGE else text
    return {"done": done, "total": _amount(total) or None, "message": text.encode(errors="replace").decode()}


def _amount(value: Any) -> float | None:
    try:
        number = float(value)
    except Exception:
        return None
    return (int(number) if number.is_integer() else number) if 0 <= number <= _LARGEST else None


class Pace:
    """Allows a burst, and then one event in each `pause`."""

    def __init__(self, burst: int = _BURST, pause: float = PAUSE) -> None:
        self._pause, self._lead, self._spent_until = pause, (burst - 1) * pause, 0.0

    def allows(self) -> bool:
        now = time.monotonic()
        if self._spent_until - now > self._lead:
            return False
        self._spent_until = max(self._spent_until, now) + self._pause
        return True


class Reporter:
    """Sends the reports of the call under way, from any thread. One that comes too soon waits, or is overtaken."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send, self._pid, self._lock = send, os.getpid(), RLock()
        self._pace: Pace | None = None
        self._held: dict[str, Any] | None = None
        self._in_call = self._timer_set = self._warned = False

    def __enter__(self) -> None:
        self._in_call, self._warned, self._pace = True, False, None

    def __exit__(self, *_: object) -> None:
        """No report may follow the answer."""
        with self._lock:
            self._flush()
            self._in_call = False

    def report(self, done: Any, total: Any = None, message: Any = "") -> None:
        if not self._in_call or os.getpid() != self._pid:  # a forked child has no channel
            return
        if (report := report_of(done, total, _text(message))) is None:
            if not self._warned:
                self._warned = True
                os.write(2, b"A report of progress was left out: `done` must be a number from 0 up.\n")
            return
        with self._lock:
            self._held, self._pace = report, self._pace or Pace()
            if self._pace.allows():
                self._flush()
            elif not self._timer_set:
                self._set_timer()

    def _set_timer(self) -> None:
        try:
            Thread(target=self._flush_later, daemon=True).start()
        except RuntimeError:  # the memory limit leaves no room for a thread
            return
        self._timer_set = True

    def _flush_later(self) -> None:
        while True:
            time.sleep(PAUSE)
            with self._lock:
                if not (self._held and self._pace) or self._pace.allows():
                    self._flush()
                    self._timer_set = False
                    return

    def _flush(self) -> None:
        report, self._held = self._held, None
        if report and self._in_call:
            self._send(to_json({"progress": report}))


def _text(message: Any) -> str:
    try:
        return "" if message is None else str(message)
    except Exception:
        return ""
