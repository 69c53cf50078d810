"""One worker as the watchdog sees it: its processes, what they hold, and the cores that they run on."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from skillapp.execution.watchdog import scheduling, usage
from skillapp.execution.watchdog.scheduling import Load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BYTES_A_SECOND = 10 << 30
"""Taking memory takes processor time, so a worker is sampled when it has had enough of that to reach its limit."""
_LEAST_WORK, _MOST_WORK = 0.002, 0.02
_LONGEST_UNSAMPLED = 0.25
_NONE = usage.Sample(0, 0)
_SHARED_TO_MATTER = 8 << 20
_REST_FACTOR = 20
"""A measurement whose cost a skill controls is followed by this many times its duration without one."""


class ProcessTree:
    def __init__(self, terms: dict[str, Any], cores: list[int]) -> None:
        self.terms = terms
        self.members: dict[int, float] = {}
        """The processor time of each process at the latest look, with parents before their children."""
        self._wrappers: list[int] = []
        """bubblewrap's own processes, which come first and use nothing."""
        self.light_at = float("-inf")
        """When it was last seen to answer light calls."""
        self._loaded = False
        self._load = Load.HEAVY if terms["aside"] else Load.MODERATE
        self._cores, self._aside = cores, bool(terms["aside"])
        self._mounts: list[str] = []
        self._unsampled, self._sampled_at = 0.0, 0.0
        self._samples: dict[int, usage.Sample] = {}
        self._stretch_seconds, self._stretch_waits = 0.0, 0
        self._bound = self._shared = self._files = 0
        self._counted: set[tuple[int, int]] = set()
        self._weighed = self._files_stale = False
        self._weigh_at = self._files_at = 0.0

    @property
    def memory(self) -> int:
        """The bytes that it holds. Growth since it was last weighed counts in full, even if the pages are shared."""
        return max(0, self._bound - self._shared) + self._files

    @property
    def processes(self) -> list[int]:
        return [*self._wrappers, *self.members]

    def adopt(self, pid: int) -> None:
        if len(self._wrappers) < self.terms["wrappers"]:
            self._wrappers.append(pid)
        else:
            self.members[pid] = 0.0
        if self._aside:
            scheduling.move([pid], scheduling.heavy_cores(self._cores))

    def begin_calls(self) -> None:
        """Loading its code says nothing about whether its calls are heavy."""
        self._sample(time.monotonic())
        self._tally()
        self._loaded, self._stretch_seconds, self._stretch_waits = True, 0.0, 0

    def passed_limit(self, lineages: dict[int, usage.Lineage]) -> str:
        """Looks at the worker, and names the limit that it has passed, if any. One that sleeps costs almost nothing."""
        self._tally()
        if len(self.members) > self.terms["processes"]:
            return "processes"
        now, limit = time.monotonic(), self.terms["memory"]
        if self._unsampled and self._is_due(now):
            self._sample(now)
            self._judge_load(now)
        if self._files_stale and now >= self._files_at:
            self._count_files(now)
        # Writing to a page that was shared takes memory that no sample shows.
        if self.memory > limit or (self._shared > _SHARED_TO_MATTER and now >= self._weigh_at):
            self.weigh(lineages)
        if self.memory > limit:
            # Pages change hands while they are counted, so only a second count is believed.
            self._count_files(now)
            self._weighed = False
            self.weigh(lineages)
        return "memory" if self.memory > limit else ""

    def weigh(self, lineages: dict[int, usage.Lineage]) -> None:
        """Makes `memory` exact."""
        if self._weighed:
            return
        began, exact = time.process_time(), 0
        for pid in self.members:
            parent = lineages[pid].parent if pid in lineages else 0
            if parent not in self.members or not usage.borrows_memory(pid, parent):
                exact += usage.own_memory(pid, self._counted)
        self._shared, self._weighed = self._bound - exact, True
        self._weigh_at = time.monotonic() + _REST_FACTOR * (time.process_time() - began)

    def choose_cores(self, *, beside_light_calls: bool) -> None:
        aside = self._load is Load.HEAVY or (self._load is Load.MODERATE and beside_light_calls)
        if aside != self._aside and (cores := scheduling.heavy_cores(self._cores)):
            self._aside = aside
            scheduling.move(self.processes, cores if aside else self._cores)

    def kill(self, lineages: dict[int, usage.Lineage]) -> None:
        """The worker goes first, so that it cannot answer with the death of a child."""
        for pid in self.processes:
            known, found = lineages.get(pid), usage.lineage_of(pid)
            if known and found and known.started == found.started:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _is_due(self, now: float) -> bool:
        enough = min(max(_LEAST_WORK, (self.terms["memory"] - self.memory) / _BYTES_A_SECOND), _MOST_WORK)
        return self._aside or self._unsampled >= enough or now - self._sampled_at > _LONGEST_UNSAMPLED

    def _tally(self) -> None:
        for pid, before in list(self.members.items()):
            if (seconds := usage.processor_seconds(pid)) is None:
                del self.members[pid]
                self._unsampled += _MOST_WORK
            elif seconds > before:
                self.members[pid] = seconds
                self._unsampled += seconds - before
                self._stretch_seconds += seconds - before

    def _sample(self, now: float) -> None:
        samples = {pid: usage.sample(pid) for pid in self.members}
        before, self._samples = self._samples, samples
        self._stretch_waits += sum(max(0, each.waits - before.get(pid, _NONE).waits) for pid, each in samples.items())
        # What a process has let go may have been shared, and may still be held by another.
        let_go = sum(max(0, each.memory - samples.get(pid, _NONE).memory) for pid, each in before.items())
        self._shared = max(0, self._shared - let_go)
        self._bound = sum(each.memory for each in samples.values())
        self._unsampled, self._sampled_at, self._weighed = 0.0, now, False
        self._files_stale = True

    def _count_files(self, now: float) -> None:
        began, terms = time.process_time(), self.terms
        counted: set[tuple[int, int]] = set()
        if terms["mounts"] and not self._mounts:
            self._mounts = usage.mounts_of(self.members, terms["folder"], terms["mounted_at"], terms["mounts"])
        self._files = sum(usage.mount_bytes(mount, counted) for mount in self._mounts)
        if terms["temporary"]:
            self._files += usage.folder_bytes(terms["temporary"], counted)
        self._files += sum(usage.nameless_bytes(pid, counted) for pid in self.members)
        self._counted, self._files_stale = counted, False
        self._files_at = now + _REST_FACTOR * (time.process_time() - began)

    def _judge_load(self, now: float) -> None:
        if self._loaded and (load := scheduling.load_of(self._stretch_seconds, self._stretch_waits)):
            self._load, self._stretch_seconds, self._stretch_waits = load, 0.0, 0
            if load is Load.LIGHT:
                self.light_at = now
