"""A cancelled call stops its worker, frees its slot, and is answered and logged once."""

import asyncio
import threading

import pytest
from mcp.server.mcpserver import MCPServer

from skillapp.calls.cancellation import Cancellation
from skillapp.calls.outcomes import DO_NOT_REPEAT, EFFECT_UNKNOWN
from skillapp.calls.request import CallRequest
from skillapp.models.calls import Call
from tests.calls.test_progress import PARAMETERS, REPORTING
from tests.console import ADMIN, eventually
from tests.remote_servers import AsgiServer, Service, hang


class Running:
    def __init__(self, console, name="slow", **fields):
        self.loop, self.cancellation, self.reports = console.runtime.loop, Cancellation(), []
        request = CallRequest(
            name, {"text": "stuck"}, ADMIN, progress=self.reports.append, cancellation=self.cancellation, **fields
        )
        self.answer = asyncio.run_coroutine_threadsafe(console.runtime.pipeline.call_in_place(request), self.loop)

    def cancel(self):
        for name in ("on-call", "someone else"):
            self.loop.call_soon_threadsafe(self.cancellation.cancel, name)
        return self.answer.result(30)


@pytest.mark.parametrize(("effects", "hint"), [("write", EFFECT_UNKNOWN), ("read", DO_NOT_REPEAT)])
def test_cancelling_stops_the_worker_and_tries_nothing_else(console, effects, hint):
    console.publish("spare", parameters=PARAMETERS, effects="read")
    fields = {"effects": effects, "max_concurrency": 1, "retries": 2, "fallback": "spare", "timeout": 120}
    console.publish("slow", REPORTING, parameters=PARAMETERS, **fields)
    running = Running(console, idempotency_key="one")
    # The last report was held back for its pace, and arrives although the skill says no more.
    eventually(lambda: running.reports and running.reports[-1]["done"] == 99)
    queued = Running(console)
    eventually(lambda: console.runtime.pipeline.slots.counts()[1]["slow"])
    left = queued.cancel()
    assert (left.status, left.envelope["error"]["hint"], left.ran) == (409, "It did not run.", False)

    envelope = running.cancel().envelope
    assert envelope["outcome"] == "refused"
    assert (envelope["error"]["message"], envelope["error"]["hint"]) == ("The call was cancelled by on-call.", hint)
    assert Running(console, idempotency_key="one").answer.result(30).envelope == envelope
    assert [(call.error_code, len(call.attempts)) for call in Call.objects.order_by("seq")] == [
        ("CALL_CANCELLED", 0),
        ("CALL_CANCELLED", 1),
    ]
    assert console.runtime.runners.pool.workers_by_skill() == {}
    assert console.call("slow", {"text": "late"})["data"] == "done"


def test_cancelling_a_workflow_stops_its_step_and_starts_no_other(console):
    console.publish("slow", REPORTING, parameters=PARAMETERS, effects="write", timeout=120)
    console.publish("echo")
    steps = [
        {"id": "first", "skill": "slow", "with": {"text": "stuck"}},
        {"id": "second", "skill": "echo", "with": {"text": "${steps.first}"}},
    ]
    console.publish("both", None, workflow={"steps": steps}, timeout=120)
    running = Running(console, "both")
    eventually(lambda: any(c.progress and c.request.step for c in list(console.runtime.pipeline.under_way.values())))
    envelope = running.cancel().envelope
    assert (envelope["unknown_effects"], envelope["error"]["run_id"]) == (["first"], envelope["call_id"])
    assert set(Call.objects.values_list("skill", "outcome", "error_code")) == {
        ("slow", "refused", "CALL_CANCELLED"),
        ("both", "refused", "CALL_CANCELLED"),
    }


def test_a_call_whose_task_is_cancelled_as_the_server_stops_is_still_logged(console):
    console.publish("slow", REPORTING, parameters=PARAMETERS, effects="write", timeout=120)
    running = Running(console)
    eventually(lambda: running.reports)
    running.answer.cancel()
    call = eventually(Call.objects.first)
    assert (call.error["message"], call.error["hint"]) == ("The console stopped while the call ran.", EFFECT_UNKNOWN)


def test_cancelling_closes_the_request_to_a_service(console):
    closed = threading.Event()
    with Service(lambda handler: (hang(handler), closed.set())) as service:
        console.publish("slow", None, http={"instances": [service.url], "method": "POST", "path": "/"}, timeout=120)
        running = Running(console)
        eventually(lambda: service.seen)
        assert running.cancel().envelope["error"]["code"] == "CALL_CANCELLED"
        assert closed.wait(30)


@pytest.mark.parametrize("sessions", [False, True])
def test_cancelling_reaches_a_remote_mcp_tool(console, monkeypatch, sessions):
    server, began, stopped = MCPServer("remote"), threading.Event(), threading.Event()

    @server.tool()
    async def slow(text: str) -> str:
        began.set()
        try:
            return await asyncio.sleep(120, text)
        finally:
            stopped.set()

    if sessions:
        monkeypatch.setattr("skillapp.kinds.mcp.sessions._mode", lambda _: "legacy")
    with AsgiServer(server.streamable_http_app()) as remote:
        terms = {"name": "remote", "url": f"{remote.url}/mcp", "prefix": ""}
        console.api().post("/mcp-servers", json=terms).raise_for_status()
        running = Running(console)
        assert began.wait(30)
        assert running.cancel().envelope["error"]["code"] == "CALL_CANCELLED"
        assert stopped.wait(30)
