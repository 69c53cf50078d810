"""Recognises the spans of calls that the console itself ran, and so has logged already."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from skillapp.calllog.masking import MASK
from skillapp.calllog.otlp.nesting import Node, Report, alike
from skillapp.calllog.otlp.span import SERVER
from skillapp.calllog.periods import local_time
from skillapp.calllog.record import Source
from skillapp.calllog.storage import select_in
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.results.shortening import is_whole

CLOCK_SKEW = 2.0
"""How many seconds a sender's clock may differ from the console's, where the two are compared."""
_ANY_SKILL = "call_skill"
_MOST_CANDIDATES = 200


class _Own(NamedTuple):
    skill: str
    parent_id: str
    start: float
    end: float


def ran_here(calls: list[list[Report]]) -> set[Node]:
    """Takes the spans of each call. Returns the outermost span of each one that the console ran."""
    by_trace = defaultdict(list)
    for reports in calls:
        for trace in {trace for trace, _ in reports}:
            by_trace[trace.id].append(reports)
    found: set[Node] = set()
    for trace_id, own in _own_calls(by_trace).items():
        found.update(_in_trace(by_trace[trace_id], own))
    return found | _outside_traces([reports for reports in calls if reports[0][1] not in found])


def _own_calls(trace_ids: Iterable[str]) -> dict[str, list[_Own]]:
    found = defaultdict(list)
    query = f"SELECT DISTINCT trace_id FROM {Call._meta.db_table} WHERE source != '{Source.IMPORT}' AND trace_id"
    if not (ours := [trace_id for (trace_id,) in select_in(query, list(trace_ids))]):
        return {}
    rows = Call.objects.filter(trace_id__in=ours).exclude(source=Source.IMPORT)
    for trace_id, skill, traceparent, at, ms in rows.values_list(
        "trace_id", "skill", "traceparent", "at", "latency_ms"
    ):
        found[str(trace_id)].append(_Own(skill, traceparent[36:52], at.timestamp(), at.timestamp() + (ms or 0) / 1000))
    return found


def _in_trace(calls: list[list[Report]], own_calls: list[_Own]) -> Iterable[Node]:
    """Each of the console's calls explains one caller's span, and any spans of the MCP server that it passed it to."""
    found, unexplained = set[Node](), []
    for own in own_calls:
        named = [reports for reports in calls if any(_names(node, own) for _, node in reports)]
        callers = [each[0][1] for each in named if any(trace.tool_at(own.parent_id) is node for trace, node in each)]
        near = [reports[0][1] for reports in named if _overlaps(reports[0][1], own)]
        found.update(callers, (node for node in near if node.mcp_kind == SERVER))
        if not callers:  # the spans between the tool's and the request's may not have arrived
            unexplained.append((own, near))
    for own, near in unexplained:
        if left := [node for node in near if node not in found]:
            found.add(min(left, key=lambda node: abs(node.start - own.start)))
    return found


def _names(node: Node, own: _Own) -> bool:
    return alike(node.tool, own.skill) or alike(node.tool, _ANY_SKILL)


def _overlaps(node: Node, own: _Own) -> bool:
    return node.start - CLOCK_SKEW <= own.end and own.start <= node.end + CLOCK_SKEW


def _outside_traces(calls: list[list[Report]]) -> set[Node]:
    """A client may pass no trace on. Its span then has the call's name and arguments, and lasts while the call does."""
    by_name = defaultdict(list)
    for reports in calls:
        if (node := reports[0][1]).record and node.record.arguments is not None:
            by_name[node.tool].append(node)
    found = set()
    for name in Skill.objects.filter(name__in=list(by_name)).values_list("name", flat=True):
        nodes, taken = by_name[name], set()
        if not _during(name, min(node.start for node in nodes), max(node.end for node in nodes)).exists():
            continue
        for node in nodes:
            rows = _during(name, node.start, node.end).values_list("id", "arguments", "latency_ms")
            for call_id, arguments, ms in rows[:_MOST_CANDIDATES]:
                fits = (ms or 0) <= (node.end - node.start) * 1000 + 1 and call_id not in taken
                if fits and node.record and _same(arguments, node.record.arguments):
                    found.add(node)
                    taken.add(call_id)
                    break
    return found


def _during(skill: str, start: float, end: float) -> Any:
    times = local_time(start - CLOCK_SKEW / 8), local_time(end + CLOCK_SKEW / 8)
    return Call.objects.filter(skill=skill, at__range=times, source__in=(Source.API, Source.MCP))


def _same(logged: Any, sent: Any) -> bool:
    if not isinstance(logged, dict):
        return logged is None or not is_whole(logged)  # the log cannot say otherwise
    if not isinstance(sent, dict):
        return list(logged.values()) == [sent]  # OpenInference gives a lone text argument without its name
    return logged.keys() == sent.keys() and all(value in (MASK, sent[name]) for name, value in logged.items())
