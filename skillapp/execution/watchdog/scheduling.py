"""Keeps workers from taking the processor from the server and from each other's quick calls.

A worker lowers its own priority, which puts it below the server but not below other workers. No unprivileged process
can get its priority back, so a worker that computes is instead kept off one core for as long as it does.
"""

from __future__ import annotations

import os
from contextlib import suppress
from enum import Enum, auto

from skillapp.execution.watchdog.usage import read
from skillapp.execution.worker.confinement import NICENESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_LIGHT_SECONDS, _HEAVY_SECONDS = 0.001, 0.02
_LEAST_WAITS = 5
"""With fewer, the tail of one heavier call could pass for light calls."""
_LOWEST_PRIORITY = 19


class Load(Enum):
    """How long a worker computes at a stretch."""

    LIGHT = auto()
    MODERATE = auto()
    """It keeps off the core only while another skill is answering light calls."""
    HEAVY = auto()


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def heavy_cores(cores: list[int]) -> list[int]:
    """Returns the cores for heavy work, or none if there is no core to spare."""
    return cores[1:]


def load_of(seconds: float, waits: int) -> Load | None:
    """Judges a stretch of a worker's processor time, or returns None if it is too short. Each call ends in a wait."""
    if waits >= _LEAST_WAITS and seconds < _LIGHT_SECONDS * waits:
        return Load.LIGHT
    if seconds < _HEAVY_SECONDS:
        return None
    return Load.HEAVY if seconds >= _HEAVY_SECONDS * waits else Load.MODERATE


def move(pids: Iterable[int], cores: list[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError):
                    os.sched_setaffinity(int(thread), cores)


class Sessions:
    """With autogroup scheduling, niceness counts only within a session, and each session has one of its own."""

    def __init__(self, server: int) -> None:
        fields = read(f"/proc/{server}/autogroup").split()
        self._niceness = min(max(0, int(fields[-1]) + NICENESS), _LOWEST_PRIORITY) if fields else None
        self._waiting: list[int] = []

    def lower(self, leader: int) -> None:
        if self._niceness is not None:
            self._waiting.append(leader)

    def catch_up(self) -> None:
        """Linux lets the unprivileged users of a machine change ten sessions a second between them."""
        while self._waiting:
            try:
                with open(f"/proc/{self._waiting[0]}/autogroup", "wb", buffering=0) as file:
                    file.write(b"%d" % (self._niceness or 0))
            except BlockingIOError:
                return
            except OSError:
                pass
            del self._waiting[0]
