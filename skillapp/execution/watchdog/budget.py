"""One memory budget for all workers: how large it is, and which workers go when it is passed."""

import os
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_IN_USE_SECONDS = 5
_SMALL_PART = 16


class Holding(NamedTuple):
    key: int
    skill: str
    size: int
    idle_seconds: float | None
    """It is None while the worker loads or runs a call."""


def choose_to_end(holdings: list[Holding], excess: int, budget: int) -> list[Holding]:
    """Idle workers go first, and then the largest worker of the skill that holds the most.

    A small skill that is in use keeps its idle workers, or a leak elsewhere would make each of its calls start one.
    """
    by_skill: Counter[str] = Counter()
    for holding in holdings:
        by_skill[holding.skill] += holding.size

    def rank(holding: Holding) -> tuple[bool, int, bool, int]:
        held, idle = by_skill[holding.skill], holding.idle_seconds
        spare = idle is not None and (idle >= _IN_USE_SECONDS or held > budget // _SMALL_PART)
        return spare, held, idle is not None, holding.size

    left, chosen = list(holdings), []
    while left and excess > 0:
        left.remove(holding := max(left, key=rank))
        chosen.append(holding)
        by_skill[holding.skill] -= holding.size
        excess -= holding.size
    return chosen


@cache
def default_budget_mb() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))]) * 3 // 4 >> 20


def cgroup_limits(membership: Path, root: Path) -> list[int]:
    """Returns the memory limits that a container or a systemd unit has put on this process and on those above it."""
    files = []
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups = [Path(path.lstrip("/")), *Path(path.lstrip("/")).parents]
            if not controllers:
                files += [root / group / "memory.max" for group in groups]
            elif "memory" in controllers.split(","):
                files += [root / "memory" / group / "memory.limit_in_bytes" for group in groups]
    limits = []
    for file in files:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return limits
