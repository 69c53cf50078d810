"""The watchdog's life: take orders from the server, look at its workers, and end with it.

It is a process and not a thread, so that its work never holds the server's interpreter lock, and goes on while
something else does. Orders and reports are lines of JSON, on standard input and output.
"""

from __future__ import annotations

import json
import os
import select
import time
from contextlib import suppress

from skillapp.execution.watchdog.ledger import Ledger, excess_of
from skillapp.execution.watchdog.scheduling import Sessions, usable_cores
from skillapp.execution.watchdog.tree import ProcessTree
from skillapp.execution.watchdog.usage import ProcessTable, lineage_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INTERVAL = 0.025
_BETWEEN_APPEALS = 0.05
_LIGHT_CALLS_LAST = 2


class Watchdog:
    def __init__(self, budget: int, ledger: str) -> None:
        self._budget, self._ledger = budget, Ledger(ledger)
        self._table, self._sessions, self._cores = ProcessTable(), Sessions(os.getppid()), usable_cores()
        self.trees: dict[int, ProcessTree] = {}
        self._folders: dict[int, str] = {}
        self._appeal_at = 0.0

    def obey(self, order: str, key: int, terms: dict[str, Any]) -> None:
        if order == "watch":
            self._find_children()
            self.trees[key] = tree = ProcessTree(terms, self._cores)
            self._folders[key] = terms["temporary"]
            # The worker may have ended already.
            if (root := lineage_of(terms["pid"])) and root.parent == os.getppid():
                self._table.lineages[terms["pid"]] = root
                tree.adopt(terms["pid"])
                self._sessions.lower(terms["pid"])
                # An older process may name an earlier holder of this id as its parent.
                self._adopt([pid for pid, each in self._table.lineages.items() if each.started >= root.started])
            self._share_cores()
        elif order == "loaded" and key in self.trees:
            self._find_children()
            self.trees[key].begin_calls()
        elif order in ("kill", "forget"):
            self._kill(key)
            if order == "forget":
                self._folders.pop(key, None)

    def look(self) -> None:
        self._find_children()
        self._sessions.catch_up()
        for key, tree in list(self.trees.items()):
            if limit := tree.passed_limit(self._table.lineages):
                # The report is on its way before the server can see the worker die.
                _report(passed=limit, key=key)
                self._kill(key)
        self._share_cores()
        self._keep_budget()

    def close(self) -> None:
        for key in list(self.trees):
            self._kill(key)
        self._ledger.close()
        for folder in filter(None, self._folders.values()):
            import shutil

            shutil.rmtree(folder, ignore_errors=True)

    def _share_cores(self) -> None:
        since = time.monotonic() - _LIGHT_CALLS_LAST
        light = {tree.terms["skill"] for tree in self.trees.values() if tree.light_at > since}
        for tree in self.trees.values():
            tree.choose_cores(beside_light_calls=len(light) > (tree.terms["skill"] in light))

    def _keep_budget(self) -> None:
        """The server chooses which workers go, since it knows which are idle."""
        if self._excess() and time.monotonic() >= self._appeal_at:
            for tree in self.trees.values():
                tree.weigh(self._table.lineages)
            if self._excess():
                sizes = [(key, tree.memory) for key, tree in self.trees.items()]
                _report(sizes=sizes, others=self._ledger.others())
            self._appeal_at = time.monotonic() + _BETWEEN_APPEALS
        self._ledger.write(self._total())

    def _total(self) -> int:
        return sum(tree.memory for tree in self.trees.values())

    def _excess(self) -> int:
        return excess_of(self._total(), self._ledger.others(), self._budget)

    def _kill(self, key: int) -> None:
        if tree := self.trees.get(key):
            self._find_children()
            tree.kill(self._table.lineages)
            # One that was forking may have left a child.
            self._find_children()
            tree.kill(self._table.lineages)
            del self.trees[key]

    def _find_children(self) -> None:
        if new := self._table.refresh():
            self._adopt(new)

    def _adopt(self, pids: list[int]) -> None:
        """A process belongs to the worker of its parent or of its session, and stays so when it leaves them."""
        owners = {pid: tree for tree in self.trees.values() for pid in tree.processes}
        while True:
            before = len(owners)
            for pid in pids:
                parent, session, _ = self._table.lineages[pid]
                if pid not in owners and (tree := owners.get(parent) or owners.get(session)):
                    owners[pid] = tree
                    tree.adopt(pid)
                    if session == pid:
                        self._sessions.lower(pid)
            if len(owners) == before:
                return


def _report(**report: Any) -> None:
    rest = memoryview(json.dumps(report).encode() + b"\n")
    with suppress(ConnectionError):
        while rest:
            rest = rest[os.write(1, rest) :]


def main(budget: int, ledger: str) -> None:
    watchdog, unread, look_at = Watchdog(budget, ledger), b"", 0.0
    while True:
        if select.select([0], [], [], max(0, look_at - time.monotonic()))[0]:
            received = b""
            with suppress(ConnectionError):
                received = os.read(0, 1 << 16)
            if not received:
                return watchdog.close()
            *lines, unread = (unread + received).split(b"\n")
            for line in lines:
                watchdog.obey(*json.loads(line))
        if time.monotonic() >= look_at:
            watchdog.look()
            look_at = time.monotonic() + INTERVAL
