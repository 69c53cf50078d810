"""The durable log of a running server: one thread commits whatever is waiting, in one transaction."""

import asyncio
import logging
import queue
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, DataError, IntegrityError, InterfaceError, connection

from skillapp.calllog.record import CallRecord
from skillapp.calllog.storage import RECORDS_PER_TRANSACTION, write_records
from skillapp.models.threads import drop_connection

logger = logging.getLogger(__name__)

Waiting = tuple[CallRecord, "asyncio.Future[bool]"]
_ENOUGH, _MOST_TURNS = 32, 12
_IDLE_TURN = 30e-6
"""A turn of the event loop that takes less than these seconds did nothing."""


class LogWriter:
    """A `CallLog`. `patience` is how many seconds a locked database is waited for before the log counts as down."""

    def __init__(self, *, patience: float = 5, retry_every: float = 0.25, most_kept: int = 10_000) -> None:
        self.writable = True
        self._patience = patience
        self._retry_every = retry_every
        self._waiting: deque[Waiting] = deque()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._gathering: asyncio.AbstractEventLoop | None = None
        self._kept: deque[CallRecord] = deque(maxlen=most_kept)
        self._closed = False
        self._closing = threading.Lock()
        self._connected: Any = None
        self._thread = threading.Thread(target=self._run, name="call-log", daemon=True)
        self._thread.start()

    async def write(self, record: CallRecord, seconds: float | None = None) -> bool:
        loop = asyncio.get_running_loop()
        committed: asyncio.Future[bool] = loop.create_future()
        with self._closing:
            if self._closed:
                return False
            self._waiting.append((record, committed))
        if self._gathering is not loop:
            self._gathering = loop
            loop.call_soon(self._gather, loop, time.perf_counter(), _MOST_TURNS)
        if not self.writable or seconds is None:
            return self.writable and await committed
        timer = loop.call_later(seconds, _settle, [(committed, False)])
        try:
            return await committed
        finally:
            timer.cancel()

    def close(self) -> None:
        """Blocks until all that was handed in is written, or has been tried once more."""
        with self._closing:
            self._closed = True
        self._wake.put(None)
        self._thread.join()
        self.writable = False

    def _gather(self, loop: asyncio.AbstractEventLoop, last_turn: float, turns_left: int) -> None:
        """Wakes the thread once the loop has nothing else to do, or enough records wait.

        A transaction costs as much as several calls, and its thread competes with the loop for the interpreter.
        """
        now = time.perf_counter()
        if turns_left and now - last_turn > _IDLE_TURN and len(self._waiting) < _ENOUGH:
            loop.call_soon(self._gather, loop, now, turns_left - 1)
        else:
            self._gathering = None
            self._wake.put(None)

    def _run(self) -> None:
        closing = False
        while not closing or self._waiting:
            if not closing:
                with suppress(queue.Empty):
                    self._wake.get(timeout=self._retry_every if self._kept else None)
                closing = self._closed
            waiting = self._take()
            records = [record for record, _ in waiting]
            if self._kept:
                _answer(waiting, [False] * len(waiting))
                self._keep(records)
                self._catch_up()
            elif records:
                _answer(waiting, self._commit(records))
        if self._kept:
            logger.error("Stopping with %d calls that could not be logged.", len(self._kept))
        connection.close()

    def _take(self) -> list[Waiting]:
        while not self._wake.empty():
            self._wake.get()
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), RECORDS_PER_TRANSACTION))]
        if self._closed or len(taken) == RECORDS_PER_TRANSACTION:
            self._wake.put(None)
        return taken

    def _commit(self, records: list[CallRecord]) -> list[bool]:
        try:
            return self._write(records)
        except (DatabaseError, InterfaceError) as error:
            logger.error("The call log cannot be written, so new calls are refused until it can: %s", error)
            self.writable = False
            self._keep(records)
            return [False] * len(records)

    def _keep(self, records: list[CallRecord]) -> None:
        if (lost := len(self._kept) + len(records) - (self._kept.maxlen or 0)) > 0:
            logger.error("Too many calls are waiting for the log. The oldest %d are dropped.", lost)
        self._kept.extend(records)

    def _catch_up(self) -> None:
        with suppress(DatabaseError, InterfaceError):
            self._write(list(self._kept))
            self._kept.clear()
            self.writable = True
            logger.warning("The call log can be written again.")

    def _write(self, records: list[CallRecord]) -> list[bool]:
        """Raises when the database is at fault. A record that is at fault fails alone."""
        try:
            self._write_connected(records)
        except Exception as error:
            if isinstance(error, DatabaseError | InterfaceError) and not isinstance(error, DataError | IntegrityError):
                raise
            if len(records) > 1:
                return [self._write([record])[0] for record in records]
            logger.exception("Call %r cannot be logged.", records[0].id)
            return [False]
        return [True] * len(records)

    def _write_connected(self, records: list[CallRecord]) -> None:
        reused = self._connected is not None
        try:
            self._connect()
            write_records(records)
        except (DatabaseError, InterfaceError):
            # A server may have closed an idle connection, which says nothing of the next one.
            dropped = reused and (connection.connection is not self._connected or not connection.is_usable())
            self._connected = None
            drop_connection()
            if not dropped:
                raise
            self._write_connected(records)

    def _connect(self) -> None:
        if self._connected is None:
            wait = "PRAGMA busy_timeout" if connection.vendor == "sqlite" else "SET lock_timeout"
            with connection.cursor() as cursor:
                cursor.execute(f"{wait} = {round(self._patience * 1000)}")
            self._connected = connection.connection


def _answer(waiting: list[Waiting], results: list[bool]) -> None:
    by_loop = defaultdict(list)
    for (_, future), result in zip(waiting, results, strict=True):
        by_loop[future.get_loop()].append((future, result))
    for loop, answers in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            loop.call_soon_threadsafe(_settle, answers)


def _settle(answers: list[tuple["asyncio.Future[bool]", bool]]) -> None:
    for future, result in answers:
        if not future.done():
            future.set_result(result)
