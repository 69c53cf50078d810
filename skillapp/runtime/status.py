"""The state of the console itself, as this process sees it. In a cluster, the workers are those of all nodes."""

import os
import platform
import shutil
import socket
import time
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version

from django.conf import settings
from django.db import connection
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.calllog.payload_budget import PayloadUse, payload_use
from skillapp.cluster.node_status import Node
from skillapp.config.message import Text
from skillapp.execution.process import children_memory
from skillapp.models.calls import Call
from skillapp.models.leases import Lease
from skillapp.runtime.activity import confinement_of, limits_of, read_activity, worker_nodes
from skillapp.runtime.runtime import Runtime


class IsolationStatus(BaseModel):
    name: str = Field(description="`bubblewrap`, or `process` when skills have the server's rights.")
    sandboxed: bool
    blocked: bool = Field(description="A sandbox is required and there is none, so no Python skill runs.")
    reason: Text
    readable: list[str]
    writable: list[str]


class BusySkill(BaseModel):
    name: str
    workers: int
    running: int
    waiting: int


class LimitsStatus(BaseModel):
    enforced: bool = Field(description="It is false off Linux, where only the niceness holds.")
    total_memory_mb: int = Field(description="For all workers, with their children and temporary files.")
    processes: int = Field(description="For each worker.")
    niceness: int = Field(description="How far below the server's priority workers run.")


class WorkersStatus(BaseModel):
    count: int
    cap: int
    memory_bytes: int = Field(description="The workers' memory. Shared pages count once where they can.")
    idle_seconds: float
    limits: LimitsStatus = Field(description="In a cluster, the loosest among the nodes, and the sum of their budgets.")
    skills: list[BusySkill] = Field(description="Those with a worker or a call, busiest first.")


class DatabaseStatus(BaseModel):
    engine: str
    version: str
    size_bytes: int
    round_trip_ms: float
    free_bytes: int = Field(description="On the disk that holds the home folder.")


class LogStatus(BaseModel):
    writable: bool = Field(description="While it is false, new calls get 503.")
    oldest: datetime | None
    newest: datetime | None
    payloads: PayloadUse


class ServerStatus(BaseModel):
    version: str
    python: str
    host: str
    pid: int
    started_at: datetime
    memory_bytes: int
    timed_work: bool = Field(description="Some process is running verdicts, alerts and retention.")


class ClusterStatus(BaseModel):
    broker_reachable: bool = Field(description="While it is false, calls get 503, and no node is listed.")
    worker_nodes: int = Field(description="Those that take attempts. With none, Python skills get 503.")
    nodes: list[Node]


class Status(BaseModel):
    isolation: IsolationStatus = Field(description="In a cluster, the weakest among the worker nodes.")
    workers: WorkersStatus
    database: DatabaseStatus
    log: LogStatus
    server: ServerStatus
    cluster: ClusterStatus | None = Field(description="Null without a broker.")


def read_status(runtime: Runtime, *, actor: Actor) -> Status:
    authorize(actor, Right.VIEW)
    times = Call.objects.order_by("at").values_list("at", flat=True)
    return Status(
        isolation=_isolation(runtime),
        workers=_workers(runtime),
        database=_database(),
        log=LogStatus(writable=runtime.log.writable, oldest=times.first(), newest=times.last(), payloads=payload_use()),
        server=_server(),
        cluster=_cluster(runtime),
    )


def _isolation(runtime: Runtime) -> IsolationStatus:
    isolation, readable, writable = confinement_of(runtime)
    return IsolationStatus(
        name=isolation.name,
        sandboxed=isolation.sandboxed,
        blocked=isolation.blocked,
        reason=isolation.reason,
        readable=readable,
        writable=writable,
    )


def _workers(runtime: Runtime) -> WorkersStatus:
    running, waiting, workers = read_activity(runtime)
    skills = [
        BusySkill(name=name, workers=workers[name], running=running[name], waiting=waiting[name])
        for name in {*workers, *(runtime.snapshot.skills.keys() & {*running, *waiting})}
    ]
    nodes, options = worker_nodes(runtime), runtime.options
    return WorkersStatus(
        count=workers.total(),
        cap=sum(node.cap for node in nodes) if runtime.cluster else options.max_workers,
        memory_bytes=sum(node.memory_bytes for node in nodes) if runtime.cluster else children_memory(os.getpid()),
        idle_seconds=max((node.idle_seconds for node in nodes), default=options.idle_seconds),
        limits=LimitsStatus(**asdict(limits_of(runtime))),
        skills=sorted(skills, key=lambda skill: (-skill.waiting, -skill.running, -skill.workers, skill.name)),
    )


def _cluster(runtime: Runtime) -> ClusterStatus | None:
    if runtime.cluster is None:
        return None
    membership = runtime.cluster.membership
    taking = sum(node.takes_attempts for node in membership.nodes)
    return ClusterStatus(broker_reachable=membership.broker.reachable, worker_nodes=taking, nodes=membership.nodes)


def _database() -> DatabaseStatus:
    if connection.vendor == "sqlite":
        size = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    else:
        size = "SELECT pg_database_size(current_database())"
    with connection.cursor() as cursor:
        began = time.perf_counter()
        cursor.execute("SELECT 1")
        round_trip_ms = round((time.perf_counter() - began) * 1000, 2)
        cursor.execute(size)
        [size_bytes] = cursor.fetchone()
    return DatabaseStatus(
        engine=connection.display_name,
        version=".".join(map(str, connection.get_database_version())),
        size_bytes=size_bytes,
        round_trip_ms=round_trip_ms,
        free_bytes=shutil.disk_usage(settings.HOME).free,
    )


def _server() -> ServerStatus:
    import psutil

    process = psutil.Process()
    return ServerStatus(
        version=version("skill-console"),
        python=platform.python_version(),
        host=socket.gethostname(),
        pid=process.pid,
        started_at=datetime.fromtimestamp(process.create_time(), UTC),
        memory_bytes=process.memory_info().rss,
        timed_work=Lease.objects.filter(~Lease.lapsed_leases(), name="timed-work").exists(),
    )
