"""The routing gate: a skill's example requests find it."""

import asyncio
from typing import TYPE_CHECKING

from skillapp.config.message import Message, comma_list, joined
from skillapp.discovery.context.selection import IN_FULL
from skillapp.gates.context import GateContext
from skillapp.gates.report import Report, Result, Status
from skillapp.spec.model import SkillSpec

if TYPE_CHECKING:
    from skillapp.discovery.search.routing import ExampleRank, Takeover

EXAMPLES_WANTED = 5
TAKEOVER_FIX = Message("Unless that is meant, narrow the description and the examples.")
_MOST_TAKEOVERS = 20


async def routing_gate(context: GateContext) -> Report:
    return await asyncio.to_thread(_report, context)


def quoted(request: str) -> str:
    text = " ".join(request.split())
    return f'"{text[:100]}…"' if len(text) > 100 else f'"{text}"'


def is_takeover(result_name: str) -> bool:
    """Such a result quotes a request of another skill."""
    return result_name.startswith("takes from ")


def _report(context: GateContext) -> Report:
    spec = context.spec
    ranks, takeovers = context.competitors.routing.example_ranks(spec), context.competitors.takeovers(spec)
    results = [_ranked(spec, rank) for rank in ranks] + [_taken(spec, each) for each in takeovers[:_MOST_TAKEOVERS]]
    if len(takeovers) > _MOST_TAKEOVERS:
        message = Message(
            "It would come first for {count} more requests of other skills.", count=len(takeovers) - _MOST_TAKEOVERS
        )
        results.append(_result(spec, "takeovers", "warning", message, "description"))
    if len(ranks) < EXAMPLES_WANTED:
        # With no example nothing was tried, and a gate that a policy requires must not pass on that.
        status: Status = "failed" if context.strict and not ranks else "warning"
        message = Message(
            "It has {count} of {examples_wanted} example requests. Add more, in users' own words.",
            count=len(ranks),
            examples_wanted=EXAMPLES_WANTED,
        )
        results.append(_result(spec, "examples", status, message, "examples"))
    figures = {"examples": len(ranks), "found": sum(rank.found for rank in ranks), "takeovers": len(takeovers)}
    return Report.model_validate({"gate": "routing", "results": results, "figures": figures})


def _ranked(spec: SkillSpec, rank: "ExampleRank") -> Result:
    place = f"examples.{[example.user for example in spec.examples].index(rank.request)}"
    ahead = comma_list(rank.ahead)
    if rank.rank:
        said = (
            Message("It is ranked {rank}, behind {ahead}.", rank=rank.rank, ahead=ahead)
            if ahead
            else Message("It is ranked {rank}.", rank=rank.rank)
        )
    else:
        said = Message("It is not found, behind {ahead}.", ahead=ahead) if ahead else Message("It is not found.")
    if rank.found:
        return _result(spec, quoted(rank.request), "passed", said, place)
    fix = Message(
        "To reach the top {in_full}, use this request's words in the description, the tags or another example.",
        in_full=IN_FULL,
    )
    return _result(spec, quoted(rank.request), "failed", joined(said, fix), place)


def _taken(spec: SkillSpec, takeover: "Takeover") -> Result:
    request, skill = quoted(takeover.request.text), takeover.request.skill
    if takeover.request.source == "log":
        message = Message(
            "It would come first for {request}, a logged request of {skill}.", request=request, skill=skill
        )
    else:
        message = Message("It would come first for {request}, an example of {skill}.", request=request, skill=skill)
    return _result(
        spec, Message("takes from {skill}", skill=skill), "warning", joined(message, TAKEOVER_FIX), "description"
    )


def _result(spec: SkillSpec, name: str, status: Status, message: str, place: str) -> Result:
    return Result(name=name, status=status, message=message, file=spec.definition, line=spec.line_of(place))
