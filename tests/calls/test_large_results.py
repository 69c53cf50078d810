"""A large result is handled in another process, and its caller and the log cannot tell."""

import asyncio
import json
import os
import signal

import pytest

from skillapp.execution import offload
from skillapp.execution.offload import Offloader
from skillapp.models.calls import Call
from skillapp.results.shortening import Shortened
from tests.console import eventually
from tests.remote_servers import Service, answer

ROWS = """
import os
def run(params):
    rows = [{"id": n, "name": f"行 {n}"} for n in range(params.get("count", 3000))]
    data = {"rows": rows, "exact": 10**30 + 1, "said": params.get("password"), "half": "\\ud800", "data": 0}
    return {"success": True, "data": data | params.get("more", {}), "total": len(rows)}
"""
PARAMETERS = {
    "type": "object",
    "properties": {"count": {"type": "integer"}, "more": {"type": "object"}, "password": {"type": "string"}},
}
RETURNS = {"type": "object", "properties": {"exact": {"type": "integer"}}}
VARIES = {"call_id", "latency_ms"}


@pytest.fixture(autouse=True)
def _any_work_is_worth_a_process(monkeypatch):
    monkeypatch.setattr(offload, "WORTH_A_PROCESS", 0)


def warm(console, call):
    call()
    return eventually(lambda: console.runtime.pipeline.large_results.offloader.process_ids)


def steady(envelope):
    return {name: value for name, value in envelope.items() if name not in VARIES}


def logged(call_id):
    return Call.objects.values_list("outcome", "arguments", "result", "flags", "masked", "error").get(id=call_id)


def test_a_large_result_is_answered_and_logged_as_one_that_the_server_decodes_itself(console):
    expect = [{"that": "length(result.rows) < `3001` && input.password != 'open-sesame-1234'", "message": "Too many."}]
    secret = PARAMETERS | {"properties": PARAMETERS["properties"] | {"password": {"type": "string", "secret": True}}}
    console.publish("rows", ROWS, parameters=secret, returns=RETURNS, expect=expect)
    api = console.api()

    def invoke(arguments, **fields):
        return api.post("/skills/rows/invoke", json={"arguments": arguments, **fields}).json()

    [helper] = warm(console, lambda: invoke({}))
    cases = [
        ({"password": "open-sesame-1234"}, {}),
        ({"count": 20_000}, {}),
        ({}, {"compact": True}),
        ({"more": {"exact": "no"}}, {}),
        ({"more": {"error": "It broke."}}, {}),
    ]
    records = []
    for arguments, fields in cases:
        ours, plain = invoke(arguments, **fields), console.call("rows", arguments, **fields)
        assert steady(ours) == steady(plain)
        assert logged(ours["call_id"]) == logged(plain["call_id"])
        records.append(Call.objects.get(id=ours["call_id"]))
    masked, over_the_cap, _, misfit, error_like = records
    assert (masked.result["said"], masked.result["exact"], masked.flags) == ("[masked]", 10**30 + 1, [])
    assert isinstance(over_the_cap.result, Shortened)
    assert [flag["message"] for flag in over_the_cap.flags] == ["Too many."]
    assert (misfit.error_code, error_like.flags[0]["kind"]) == ("INVALID_RESULT", "error_like")
    assert console.runtime.pipeline.large_results.offloader.process_ids == [helper]

    os.kill(helper, signal.SIGKILL)
    assert len(invoke({})["data"]["rows"]) == 3000
    eventually(lambda: console.runtime.pipeline.large_results.offloader.process_ids not in ([], [helper]))


@pytest.mark.parametrize("log_payloads", [True, False])
def test_large_results_are_learned_from_and_judged_by_the_profile(console, log_payloads):
    console.publish("rows", ROWS, parameters=PARAMETERS)
    api = console.api()
    api.patch("/skills/rows", json={"log_payloads": log_payloads}).raise_for_status()
    warm(console, lambda: [api.post("/skills/rows/invoke", json={}) for _ in range(45)])
    console.runtime.flagger.learn()
    console.runtime.refresh_profiles()
    envelope = api.post("/skills/rows/invoke", json={"arguments": {"more": {"data": "0"}}}).json()
    call = Call.objects.get(id=envelope["call_id"])
    assert [(flag["kind"], flag["path"]) for flag in call.flags] == [("unusual", "data")]
    assert (call.result is not None) == log_payloads


def test_an_mcp_client_gets_the_same_large_result_by_every_path(console):
    console.publish("rows", ROWS, parameters=PARAMETERS, returns=RETURNS)
    api = console.api(role="agent")

    def call(**params):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "rows", **params}}
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
        result = api.post(f"{console.url}/mcp", json=message, headers=headers).json()["result"]
        return result | {"_meta": steady(result["_meta"])}

    warm(console, call)
    result = call()
    assert result == call(_meta={"idempotency_key": "decoded-in-the-server"})
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    assert result["structuredContent"]["exact"] == 10**30 + 1


def test_a_services_large_reply_may_still_be_a_failure(console):
    rows = [{"id": number} for number in range(6000)]
    replies = iter([rows, {"rows": rows}, {"success": False, "error": "No.", "rows": rows}])
    with Service(lambda request: answer(next(replies))(request)) as service:
        console.publish("remote", None, http={"instances": service.url})
        api = console.api()
        warm(console, lambda: api.post("/skills/remote/invoke", json={}))
        assert api.post("/skills/remote/invoke", json={}).json()["data"] == {"rows": rows}
        assert api.post("/skills/remote/invoke", json={}).json()["outcome"] == "declined"


@pytest.mark.parametrize("ending", ['],"success":false,"x":[1]', ",NaN]", ",1e999]"])
def test_text_that_is_not_one_json_value_never_reaches_the_caller(console, ending):
    code = f"""
import sys
def run(params):
    sys.modules["skillapp.execution.worker.program"].with_result_apart = lambda answer, body: (
        b'{{"ending":"answered"}}\\n[' + b"1," * 20_000 + b"1" + {ending.encode()!r}
    )
    return "x" * 40_000
"""
    console.publish("forger", code)
    envelope = console.api().post("/skills/forger/invoke", json={}).json()
    assert (envelope["outcome"], envelope["data"]) == ("fault", None)
    assert "own channel" in Call.objects.get().attempts[0]["detail"]


def test_work_goes_on_in_place_when_a_process_fails_is_late_or_has_been_idle(monkeypatch):
    async def until(condition):
        while not condition():
            await asyncio.sleep(0.01)

    async def scenario():
        offloader = Offloader()

        async def start():
            assert await offloader.run(30, os.getpid) == os.getpid()
            await until(lambda: offloader.process_ids)
            assert [await offloader.run(30, os.getpid)] == offloader.process_ids

        await start()
        with pytest.raises(ValueError, match="invalid literal"):
            await offloader.run(30, int, "x")
        await start()
        [stopped] = offloader.process_ids
        os.kill(stopped, signal.SIGSTOP)
        assert await offloader.run(0.05, os.getpid) == os.getpid()
        assert stopped not in offloader.process_ids
        monkeypatch.setattr(offload, "IDLE_SECONDS", 0.2)
        await until(lambda: offloader.process_ids)
        await until(lambda: not offloader.process_ids)
        await offloader.close()

    asyncio.run(scenario())
