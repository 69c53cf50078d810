"""Runs timed work inside the server. Each job has a thread, so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import DatabaseError, connection

from skillapp.models.leases import LeaseHolder
from skillapp.models.threads import with_connection
from skillapp.runtime.runtime import Runtime

logger = logging.getLogger(__name__)
LEASE_SECONDS = 6


@dataclass(frozen=True)
class TimedJob:
    name: str
    every: float
    """Seconds between the end of one run and the start of the next. The first run is at start."""
    run: Callable[[Runtime], object]
    leased: bool = True
    """Of all the processes that share the database, only one runs the job."""
    only_if: Callable[[], bool] = lambda: True
    """A cheap check, such as a `Poll`, that skips a run which would find nothing to do."""


@contextmanager
def timed_work(runtime: Runtime, jobs: list[TimedJob]) -> Iterator[None]:
    lease, stopping = LeaseHolder("timed-work", LEASE_SECONDS), threading.Event()
    renewal = TimedJob("lease", LEASE_SECONDS / 3, lambda _: lease.claim(), leased=False)
    threads = [
        threading.Thread(target=_repeat, args=(job, runtime, lease, stopping), name=job.name, daemon=True)
        for job in (renewal, *jobs)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        deadline = time.monotonic() + 5
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        _run("lease", lease.give_up)


def _repeat(job: TimedJob, runtime: Runtime, lease: LeaseHolder, stopping: threading.Event) -> None:
    while not stopping.is_set():
        if job.leased and not lease.held:
            stopping.wait(0.25)
            continue
        _run(job.name, lambda: job.only_if() and job.run(runtime))
        if job.every > LEASE_SECONDS:
            connection.close()
        stopping.wait(job.every)
    connection.close()


def _run(name: str, work: Callable[[], object]) -> None:
    try:
        with_connection(work)
    except DatabaseError as error:
        logger.warning("The job %r could not use the database, and will try again: %s", name, error)
    except Exception:
        logger.exception("The job %r failed, and will run again.", name)
