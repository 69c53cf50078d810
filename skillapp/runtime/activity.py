"""What is running, and how it is confined: in this process, or on all the nodes of a cluster."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from skillapp.cluster.node_status import Node, summed
from skillapp.config.message import Message
from skillapp.execution.limits import WorkerLimits, limits_in_force
from skillapp.execution.sandbox import Isolation, isolation_in_force
from skillapp.runtime.runtime import Runtime


class Activity(NamedTuple):
    """Calls and workers, counted by skill."""

    running: Counter[str]
    waiting: Counter[str]
    workers: Counter[str]


class Confinement(NamedTuple):
    isolation: Isolation
    readable: list[str]
    writable: list[str]


def worker_nodes(runtime: Runtime) -> list[Node]:
    return [node for node in runtime.cluster.membership.nodes if node.role == "worker"] if runtime.cluster else []


def read_activity(runtime: Runtime) -> Activity:
    if runtime.cluster:
        nodes = runtime.cluster.membership.nodes
        return Activity(*(summed(getattr(node, counts) for node in nodes) for counts in Activity._fields))
    return Activity(*runtime.pipeline.slots.counts(), runtime.runners.pool.workers_by_skill())


def workers_used_by(runtime: Runtime, skill: str) -> int:
    """It includes the workers that another function of its file, or another tool of its server, started."""
    if runtime.cluster:
        return sum(node.workers_used.get(skill, 0) for node in worker_nodes(runtime))
    return runtime.runners.pool.workers_used_by_skill()[skill]


def limits_of(runtime: Runtime) -> WorkerLimits:
    """In a cluster these are the loosest among the worker nodes, and the sum of their budgets."""
    if not (nodes := worker_nodes(runtime)):
        return limits_in_force(runtime.options)
    # A node of an earlier release reports none, and has none.
    limits = [node.limits or WorkerLimits(False, 0, 0, 0) for node in nodes]
    return WorkerLimits(
        all(each.enforced for each in limits),
        sum(each.total_memory_mb for each in limits),
        max(each.processes for each in limits),
        min(each.niceness for each in limits),
    )


def confinement_of(runtime: Runtime) -> Confinement:
    """In a cluster a call may land on any node, so the weakest of them is what can be relied on."""
    if runtime.cluster is None:
        options = runtime.options
        return Confinement(isolation_in_force(options), [*map(str, options.readable)], [*map(str, options.writable)])
    nodes = worker_nodes(runtime)
    isolations = (
        replace(node.isolation, reason=Message("On {node}: {reason}", node=node.name, reason=node.isolation.reason))
        for node in nodes
        if node.isolation
    )
    none = Isolation(False, Message("No worker node is in contact."), blocked=True)
    return Confinement(
        min(isolations, key=lambda isolation: isolation.sandboxed, default=none),
        sorted({path for node in nodes for path in node.readable}),
        sorted({path for node in nodes for path in node.writable}),
    )
