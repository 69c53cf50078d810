"""The server's side of the watchdog. It speaks when a worker starts or ends, and never for a call."""

import atexit
import json
import logging
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from skillapp.config.message import Message
from skillapp.execution.limits import WATCHED
from skillapp.execution.options import WorkerOptions
from skillapp.execution.sandbox import CONSOLE_PACKAGE
from skillapp.execution.watchdog import program
from skillapp.execution.watchdog.budget import Holding, choose_to_end
from skillapp.execution.watchdog.ledger import excess_of
from skillapp.execution.worker.confinement import out_of_memory

logger = logging.getLogger(__name__)

_BOOT = (
    f"import sys;sys.path.append(sys.argv[1]);from {program.__name__} import main;main(int(sys.argv[2]),sys.argv[3])"
)
_LINGER = 2
"""Seconds for which a watchdog outlasts its last worker, since publishing tries one skill after another."""
_keys = count()


@dataclass(eq=False)
class Watch:
    terms: dict[str, Any]
    """What a `ProcessTree` is made from."""
    key: int = field(default_factory=lambda: next(_keys))
    loaded: bool = False
    passed: str = ""
    """The limit for which it was ended: `memory`, `processes` or `budget`."""
    idle_seconds: Callable[[], float | None] = lambda: None
    retire: Callable[[], object] = lambda: None
    """Ends the worker if it is still idle. Like `idle_seconds`, it is called on the watchdog's thread."""


class WatchdogClient:
    """Any thread may use it. The watchdog runs while there are workers, and is started again if it dies."""

    def __init__(self, budget_mb: int, ledger: Path | None) -> None:
        self._budget_mb, self._ledger = budget_mb, ledger
        self._lock = threading.RLock()
        self._watches: dict[int, Watch] = {}
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._unread = self._unsent = b""
        self._used_at = 0.0
        atexit.register(self.stop_if_unused)

    def watch(self, watch: Watch) -> None:
        with self._lock:
            if WATCHED and self._running is None:
                self._start()
            self._watches[watch.key] = watch
            self._send("watch", watch, watch.terms)

    def loaded(self, watch: Watch) -> None:
        with self._lock:
            watch.loaded = True
            self._send("loaded", watch)

    def forget(self, watch: Watch) -> None:
        """Also ends what is left of the worker's processes. After this, `watch.passed` is final."""
        with self._lock:
            self._receive()
            del self._watches[watch.key]
            self._used_at = time.monotonic()
            self._send("forget", watch)

    def stop_if_unused(self) -> None:
        with self._lock:
            if self._watches or self._running is None:
                return
            (process, channel), self._running = self._running, None
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LINGER)
        process.kill()
        process.wait()

    def explain(self, watch: Watch) -> str:
        """Says for which limit a worker was ended, or returns ""."""
        if watch.passed == "memory":
            return out_of_memory(watch.terms["memory"] >> 20, in_all=True)
        if watch.passed == "processes":
            return Message(
                "The skill started too many processes. The limit is {processes} (SKILL_CONSOLE_MAX_WORKER_PROCESSES).",
                processes=watch.terms["processes"],
            )
        if watch.passed == "budget":
            return Message(
                "The skill was stopped because it held the most memory when all skills together passed {budget_mb} MB"
                " (SKILL_CONSOLE_MAX_TOTAL_MEMORY_MB).",
                budget_mb=self._budget_mb,
            )
        return ""

    def _start(self) -> None:
        channel, far = socket.socketpair()
        arguments = [str(CONSOLE_PACKAGE.parent), str(self._budget_mb << 20), str(self._ledger or "")]
        with far:
            try:
                process = subprocess.Popen(
                    [sys.executable, "-IS", "-Xutf8", "-c", _BOOT, *arguments],
                    stdin=far.fileno(),
                    stdout=far.fileno(),
                    env={},
                    start_new_session=True,
                )
            except OSError:
                channel.close()
                raise
        channel.setblocking(False)
        self._running, self._unread, self._unsent = (process, channel), b"", b""
        threading.Thread(target=self._listen, args=self._running, name="watchdog", daemon=True).start()
        for watch in self._watches.values():
            self._send("watch", watch, watch.terms)
            if watch.loaded:
                self._send("loaded", watch)

    def _listen(self, process: "subprocess.Popen[bytes]", channel: socket.socket) -> None:
        poll = select.poll()
        poll.register(channel, select.POLLIN)
        with channel:
            while True:
                poll.poll(_LINGER * 1000)
                with self._lock:
                    if self._running != (process, channel):
                        return
                    if not self._receive():
                        self._running = None
                        break
                    self._flush()
                if time.monotonic() - self._used_at > _LINGER:
                    self.stop_if_unused()
        logger.error("The watchdog of the workers ended with status %s, and is started again.", process.wait())
        self._restart()

    def _restart(self) -> None:
        while True:
            time.sleep(0.1)
            with self._lock, suppress(OSError):
                if self._watches and self._running is None:
                    self._start()
                return

    def _send(self, order: str, watch: Watch, terms: dict[str, Any] | None = None) -> None:
        self._unsent += json.dumps([order, watch.key, terms]).encode() + b"\n" if self._running else b""
        self._flush()

    def _flush(self) -> None:
        """Nothing waits for a watchdog that is behind. What it cannot take yet goes with the next order."""
        if self._running and self._unsent:
            with suppress(OSError):
                self._unsent = self._unsent[self._running[1].send(self._unsent) :]

    def _receive(self) -> bool:
        """Acts on the reports that have arrived. Returns False if the watchdog has gone."""
        while self._running:
            try:
                received = self._running[1].recv(1 << 16)
            except BlockingIOError:
                return True
            except OSError:
                break
            if not received:
                break
            *lines, self._unread = (self._unread + received).split(b"\n")
            for report in map(json.loads, lines):
                if "sizes" in report:
                    self._make_room(dict(report["sizes"]), report["others"])
                elif watch := self._watches.get(report["key"]):
                    self._blame(watch, report["passed"])
        return False

    def _make_room(self, sizes: dict[int, int], others: list[int]) -> None:
        holdings = [
            Holding(key, watch.terms["skill"], sizes[key], watch.idle_seconds())
            for key, watch in self._watches.items()
            if key in sizes and not watch.passed
        ]
        budget = self._budget_mb << 20
        excess = excess_of(sum(holding.size for holding in holdings), others, budget)
        for holding in choose_to_end(holdings, excess, budget):
            watch = self._watches[holding.key]
            if holding.idle_seconds is None:
                self._blame(watch, "budget")
                self._send("kill", watch)
            else:
                watch.retire()

    def _blame(self, watch: Watch, limit: str) -> None:
        watch.passed = watch.passed or limit
        if watch.idle_seconds() is not None:
            # No call will carry the reason.
            logger.warning("A worker of %s was ended between calls. %s", watch.terms["skill"], self.explain(watch))


_shared = cache(WatchdogClient)
_sharing = threading.Lock()


def watchdog_for(options: WorkerOptions) -> WatchdogClient:
    """A process's pools and probes have the same settings, and so share one watchdog and one budget."""
    with _sharing:
        return _shared(options.total_memory_mb, options.ledger)
