"""The gates. One that is listed here can be run from a page, the API or a command, and required by the policy."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal
from skillapp.gates.cases.gate import errors_gate
from skillapp.gates.context import GateContext
from skillapp.gates.load.gate import load_gate
from skillapp.gates.report import Report, Result, Status
from skillapp.gates.routing.gate import routing_gate
from skillapp.gates.routing.model_gate import model_gate
from skillapp.kinds.linter import lint


async def description_gate(context: GateContext) -> Report:
    findings = await asyncio.to_thread(lint, context.spec, context.files, context.others.keys())
    status: Status = "failed" if context.strict else "warning"
    results = [Result.of_problem(finding, status) for finding in findings]
    return Report(
        gate="description", results=results or [Result(name="lint", status="passed", message=Message("No findings."))]
    )


async def replay_without_log(context: GateContext) -> Report:
    """The replay gate itself needs the database, and this module must load without Django."""
    return Report.skipped("replay", Message("Only a console has logged calls to replay."))


GATES: dict[str, Callable[[GateContext], Awaitable[Report]]] = {
    "description": description_gate,
    "errors": errors_gate,
    "load": load_gate,
    "routing": routing_gate,
    "model": model_gate,
    "replay": replay_without_log,
}


def chosen_gates(names: Iterable[str], required: Iterable[str] = ()) -> list[str]:
    """Returns them in running order. No names means all, but `model` and `replay` only if required."""
    wanted = set(names)
    if unknown := wanted - GATES.keys():
        raise Refusal(
            Message("There is no gate named {unknown!r}.", unknown=min(unknown)[:60]),
            hint=Message("Choose from {gates}.", gates=comma_list(GATES)),
        )
    wanted = wanted or (GATES.keys() - {"model", "replay"}) | set(required)
    return [name for name in GATES if name in wanted]


async def run_chosen_gates(context: GateContext, gates: Iterable[str]) -> list[Report]:
    return [await GATES[name](context) for name in gates]
