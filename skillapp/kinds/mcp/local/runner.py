"""Calls and lists the tools of a local MCP server, through workers that keep it running."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillapp.config.limits import Limits
from skillapp.config.message import Message, joined
from skillapp.errors import Refusal, TooLarge
from skillapp.execution.attempt import Code, Ending, Job, Reply, Runner
from skillapp.execution.options import WorkerOptions
from skillapp.execution.pool import WorkerPool
from skillapp.kinds.mcp.listing import LISTING_SECONDS
from skillapp.kinds.mcp.paging import MOST_TOOLS, Listing, Page, read_pages
from skillapp.kinds.mcp.results import read_tool_result
from skillapp.spec.schema.formatting import shortened

_LARGEST_PAGE = 16 << 20
_DEEPEST_PAGE = 200
_SHOWN_OUTPUT = 800
_METHOD_NOT_FOUND, _INVALID_PARAMS = -32601, -32602


class LocalRunner:
    """Runs the skills whose server is a program, and hands the others to `remote`."""

    def __init__(self, limits: Limits, workers: Runner, remote: Runner) -> None:
        self._limits, self._workers, self._remote = limits, workers, remote

    async def run(self, job: Job) -> Reply:
        spec = job.code.spec
        if spec.entry is None or spec.mcp is None:
            return await self._remote.run(job)
        params = {"name": spec.mcp["tool"], "arguments": job.arguments}
        if spec.mcp.get("task"):
            params["task"] = {}
        if job.trace_context:
            params["_meta"] = dict(job.trace_context)
        end_user = "" if spec.mcp.get("session") == "shared" else job.end_user
        request = {"method": "tools/call", "params": params}
        carried = await self._workers.run(replace(job, arguments=request, end_user=end_user))
        # One that passed a limit as it started has a hint, and a message that names the limit.
        if carried.ending is Ending.UNREACHABLE and not carried.hint:
            return replace(carried, message=Message("The MCP server could not be started."))
        if carried.ending is not Ending.ANSWERED:
            return carried
        reply = replace(self._read(carried.data), output=carried.output, run_ms=carried.run_ms, cold=carried.cold)
        return replace(reply, files=carried.files) if reply.ending is Ending.ANSWERED else reply

    async def close(self) -> None:
        await self._remote.close()

    def _read(self, answer: Any) -> Reply:
        match answer:
            case {"result": dict(result)} if result.get("resultType", "complete") == "complete":
                return read_tool_result(result, self._limits, whole=True)
            case {"error": error}:
                # The arguments passed the skill's schema, so a server that rejects them has changed.
                changed = isinstance(error, dict) and error.get("code") == _INVALID_PARAMS
                hint = Message("An operator should refresh the import.") if changed else ""
                return Reply(Ending.CRASHED, message=_said(error), hint=hint)
        return Reply(Ending.CRASHED, message=Message("The MCP server did not give a usable answer."))


def list_tools(code: Code, secrets: Mapping[str, str], cache: Path, options: WorkerOptions) -> Listing:
    """Starts the server in a worker of its own, and blocks. Mask the secrets in the `Refusal`."""
    limits = replace(options.limits, result_bytes=_LARGEST_PAGE, depth=_DEEPEST_PAGE)
    options = replace(options, limits=limits, load_seconds=min(options.load_seconds, LISTING_SECONDS))
    listing = asyncio.run(_list(code, secrets, cache, options))
    if len(listing.tools) > MOST_TOOLS:
        raise TooLarge(Message("{name} lists over {most_tools:,} tools.", name=code.spec.name, most_tools=MOST_TOOLS))
    return listing


async def _list(code: Code, secrets: Mapping[str, str], cache: Path, options: WorkerOptions) -> Listing:
    pool, loop = WorkerPool(cache, options), asyncio.get_running_loop()
    deadline = loop.time() + 2 * options.load_seconds + 1

    async def get_page(cursor: str | None) -> Page:
        request = {"method": "tools/list", "params": {} if cursor is None else {"cursor": cursor}}
        reply = await pool.run(Job(code, request, deadline - loop.time(), environment=secrets))
        match reply.data:
            case {"result": {"tools": list()} as page}:
                return dict(page)
            case {"error": _} if cursor == "":
                # The server sent an empty cursor for none.
                return {"tools": []}
        raise _not_listed(code.spec.name, reply, options.load_seconds)

    try:
        return await read_pages(get_page)
    finally:
        await pool.close()


def _not_listed(name: str, reply: Reply, seconds: float) -> Refusal:
    hint = Message("Check that the command starts an MCP server which speaks on its standard input and output.")
    match reply.data:
        case {"error": {"code": code}} if code == _METHOD_NOT_FOUND:
            cause: str = Message("The server offers no MCP tools.")
            hint = Message("Only tools are imported, not prompts or resources.")
        case {"error": error}:
            cause = _said(error)
        case {"result": _}:
            cause = Message("Its answer is not MCP that the console can read.")
        case _ if reply.detail.startswith("Importing it took"):
            cause = Message("It did not answer within {seconds:g} s of its start.", seconds=seconds)
        case _:
            last = reply.detail.strip().rpartition("\n")[2].rpartition("NotStarted: ")[2]
            cause = last if reply.ending is Ending.UNREACHABLE else reply.message
    parts = [Message("The tools of {name} could not be listed.", name=name), cause]
    if printed := reply.output.strip():
        # A cut begins with "…", which is how masking finds a secret that it split.
        end = printed if len(printed) <= _SHOWN_OUTPUT else f"…{printed[-_SHOWN_OUTPUT:]}"
        parts.append(Message('It printed "{output}".', output=end))
    return Refusal(joined(*parts), code="MCP_SERVER_FAILED", hint=hint)


def _said(error: Any) -> str:
    said = error.get("message", error) if isinstance(error, dict) else error
    return Message("The MCP server answered with an error: {said}", said=shortened(str(said), 1000))
