"""Over MCP a call reports its progress, can be cancelled and can wait for approval, and a quick one pays for none."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db.backends.utils import CursorWrapper

from skillapp.catalog.lifecycle import disable_skill
from skillapp.mcp import cancellation, endpoint, streams
from skillapp.mcp.request import McpRequest
from skillapp.models.calls import Call
from skillapp.models.mcp import McpCancellation
from tests.console import ADMIN, eventually
from tests.mcp.clients import REVISIONS, events, post, read, request, typescript, with_client

OLD, NEW = REVISIONS
WORK = """
import time
from skillapp.sdk import File, progress

def run(params):
    if params["text"] == "stuck":
        progress(1)
    if params["text"] in ("stuck", "silent"):
        time.sleep(100)
    for done, message in ((0, "Starting"), (2, ""), (1, "Again"), (2, ""), (2.5, "Nearly")):
        progress(done, 3, message)
    if params["text"] == "large":
        return {"text": "x" * 600_000, "chart": File(bytes(500_000), "chart.png")}
    return {"text": "done"}
"""
RISING = [(0, 3, "Starting"), (2, 3, None), (2.5, 3, "Nearly")]
STUCK = {"name": "work", "arguments": {"text": "stuck"}}
SILENT = {"name": "work", "arguments": {"text": "silent"}}


@pytest.fixture
def api(console):
    console.publish("work", WORK, timeout=120)
    yield console.api("agent", name="bot")
    for call in under_way(console):
        console.runtime.loop.call_soon_threadsafe(call.cancellation.cancel, "the test")


def under_way(console):
    return list(console.runtime.pipeline.under_way.values())


def key_of(api):
    return api.headers["Authorization"].removeprefix("Bearer ")


def calling(path, name, arguments):
    return (name, arguments) if path == "/mcp" else ("call_skill", {"name": name, "arguments": arguments})


def session_of(api):
    client = {"name": "test", "version": "1"}
    reply = post(api, "initialize", protocolVersion=OLD, capabilities={}, clientInfo=client)
    return {"Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}


def cancel(api, session, request_id=1):
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}
    headers = request("ping")[1] | session
    assert api.post(api.base_url.join("/mcp"), json=notice, headers=headers).status_code == 202


@pytest.mark.parametrize(("revision", "path"), [(OLD, "/mcp"), (NEW, "/mcp"), (OLD, "/mcp/search")])
def test_the_python_client_gets_rising_progress_and_cancels_by_giving_up(console, api, revision, path):
    async def work(client):
        reports = []

        async def note(*report):
            reports.append(report)

        result = await client.call_tool(*calling(path, "work", {"text": "quick"}), progress_callback=note)
        assert (read(result), reports) == ({"text": "done"}, RISING)
        # This client drops an event of over 1 MiB.
        large = await client.call_tool(*calling(path, "work", {"text": "large"}), progress_callback=note)
        assert (len(large.structured_content["text"]), large.content[-1].type) == (600_000, "resource_link")
        for text, callback in (("stuck", note), ("silent", None)):
            call = asyncio.create_task(client.call_tool(*calling(path, "work", {"text": text}), None, callback))
            await asyncio.to_thread(eventually, lambda: under_way(console))
            call.cancel()
            await asyncio.to_thread(eventually, lambda: not under_way(console))

    with_client(console, key_of(api), work, revision, path)
    # The second code is for a call whose worker was still starting.
    eventually(lambda: Call.objects.filter(error_code__in=["CALL_CANCELLED", "CALLER_DISCONNECTED"]).count() == 2)


def test_the_typescript_client_follows_cancels_and_hears_of_a_change(console, api):
    console.publish()
    given = {"followed": {"name": "work", "arguments": {"text": "quick"}}, "cancelled": STUCK}
    with ThreadPoolExecutor() as threads:
        job = threads.submit(typescript, "follow", url=f"{console.url}/mcp", key=key_of(api), **given)
        eventually(lambda: job.done() or Call.objects.filter(error_code="CALL_CANCELLED").exists())
        disable_skill("echo", actor=ADMIN)
        answer = job.result()
    assert [(each["progress"], each["total"], each.get("message")) for each in answer["reports"]] == RISING
    assert (answer["result"]["structuredContent"], answer["errors"]) == ({"text": "done"}, [])
    assert [tool["name"] for tool in answer["tools"]] == ["work"]


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_only_a_client_that_asks_for_progress_gets_a_stream(api, revision):
    def call(accept="application/json, text/event-stream", name="work", **meta):
        headers = {"MCP-Protocol-Version": revision, "Accept": accept}
        return post(api, "tools/call", headers=headers, name=name, arguments={"text": "quick"}, _meta=meta)

    streamed = call(progressToken=0)
    *reports, answer = events(streamed)
    assert [(each["params"]["progressToken"], each["params"]["progress"]) for each in reports] == [
        (0, 0),
        (0, 2),
        (0, 2.5),
    ]
    assert (answer["id"], answer["result"]["isError"]) == (1, False)
    assert (streamed.headers["X-Accel-Buffering"], "no-cache" in streamed.headers["Cache-Control"]) == ("no", True)
    for plain in (call(), call("application/json", progressToken="t"), call(name="nothing", progressToken="t")):
        assert plain.headers["Content-Type"] == "application/json"


def test_a_silent_call_is_kept_alive_and_an_operator_s_cancelling_is_its_answer(console, api, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.02)
    message, headers = request("tools/call", NEW, **SILENT, _meta={"progressToken": "t"})
    with api.stream("POST", f"{console.url}/mcp", json=message, headers=headers) as reply:
        heard = events(reply)
        assert (next(heard), next(heard)) == (None, None)
        [call] = eventually(lambda: under_way(console))
        console.runtime.loop.call_soon_threadsafe(call.cancellation.cancel, "on-call")
        [answer] = filter(None, heard)
    assert "cancelled by on-call" in answer["result"]["content"][0]["text"]


def test_a_notice_cancels_only_the_request_of_its_own_key_and_session(console, api):
    mine, other = session_of(api), session_of(api)
    with ThreadPoolExecutor() as threads:
        replies = {
            user: threads.submit(post, api, "tools/call", headers=session | {"X-User-Id": user}, **SILENT)
            for user, session in (("mine", mine), ("other", other), ("none", {}))
        }
        calls = eventually(lambda: len(under_way(console)) == 3 and under_way(console))
        try:
            cancel(console.api("agent"), mine)
            cancel(api, {})
            for wrong in ("1", 2, True, None, [1]):
                cancel(api, mine, wrong)
            assert not any(call.cancellation.asked for call in calls)
            cancel(api, mine)
            assert (replies["mine"].result().status_code, replies["mine"].result().content) == (200, b"")
            assert [call.record.user_id for call in calls if call.cancellation.asked] == ["mine"]
        finally:
            for call in calls:
                console.runtime.loop.call_soon_threadsafe(call.cancellation.cancel, "the test")


def test_a_notice_that_another_process_took_cancels_a_call_of_a_batch(console, api, monkeypatch):
    monkeypatch.setattr(cancellation, "MOST_NOTICES", 2)
    session = session_of(api)
    batch = [request("tools/call", **SILENT)[0], request("ping")[0] | {"id": 2}]
    headers = {"Accept": "application/json, text/event-stream"} | session
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(api.post, f"{console.url}/mcp", json=batch, headers=headers)
        [call] = eventually(lambda: under_way(console))
        notice = McpRequest(
            console.runtime, call.request.actor, {b"mcp-session-id": session["Mcp-Session-Id"].encode()}, None
        )
        elsewhere = cancellation.OpenCalls(console.runtime)
        console.runtime.wait(elsewhere.cancel(notice, {"requestId": 1}))
        assert [each["id"] for each in reply.result().json()] == [2]
    assert Call.objects.get().error_code == "CALL_CANCELLED"
    for late in range(5):
        cancel(api, session, late)
    assert McpCancellation.objects.count() == 2


def test_a_disconnect_cancels_only_in_the_revision_that_says_so(console, api):
    def send_and_leave(revision, **meta):
        message, headers = request("tools/call", revision, **STUCK, _meta={"user_id": revision, **meta})
        body, before = json.dumps(message), len(under_way(console))
        headers |= {"Host": "127.0.0.1", "Authorization": api.headers["Authorization"]}
        headers |= {"Content-Type": "application/json", "Content-Length": len(body)}
        lines = ["POST /mcp HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", body]
        with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
            connection.sendall("\r\n".join(lines).encode())
            eventually(lambda: sum(bool(call.progress) for call in under_way(console)) > before)

    send_and_leave(OLD)
    send_and_leave(OLD, progressToken="t")
    send_and_leave(NEW)
    assert eventually(Call.objects.first).user_id == NEW
    assert [call.cancellation.asked for call in under_way(console)] == [False, False]


@pytest.mark.parametrize(("revision", "path"), [(OLD, "/mcp"), (NEW, "/mcp"), (NEW, "/mcp/search")])
def test_a_repeat_joins_a_call_that_waits_for_approval_and_then_collects_it(console, revision, path):
    returns = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    console.publish("work", WORK, approval=True, returns=returns)
    operator = console.api("operator")

    async def work(client):
        await client.list_tools()

        def call():
            return client.call_tool(*calling(path, "work", {"text": "quick"}))

        first, again = await call(), await call()
        assert (first.is_error, first.structured_content, first.meta["state"]) == (True, None, "pending")
        assert read(first)["error"]["code"] == "APPROVAL_PENDING"
        assert "repeat exactly this call" in read(first)["error"]["hint"]
        assert again.meta["call_id"] == first.meta["call_id"]
        operator.post(f"/calls/{first.meta['call_id']}/approve").raise_for_status()
        done = await call()
        assert (done.structured_content, done.meta["call_id"]) == ({"text": "done"}, first.meta["call_id"])
        second = (await call()).meta["call_id"]
        operator.post(f"/calls/{second}/deny", json={"reason": "Paid already."}).raise_for_status()
        assert "Paid already." in read(await call())["error"]["message"]

    with_client(console, console.key("agent"), work, revision, path)
    assert sorted(Call.objects.values_list("outcome", "source")) == [("ok", "mcp"), ("refused", "mcp")]


def test_a_repeat_gets_the_progress_of_an_approved_call_and_giving_up_does_not_stop_it(console):
    console.publish("work", WORK, approval=True, timeout=120)
    api, operator = console.api("agent"), console.api("operator")
    session = session_of(api)
    call_id = post(api, "tools/call", **STUCK).json()["result"]["_meta"]["call_id"]
    operator.post(f"/calls/{call_id}/approve").raise_for_status()
    [call] = eventually(lambda: [call for call in under_way(console) if call.progress])
    eventually(lambda: console.runtime.background.wake() or api.get(f"/calls/{call_id}/result").json()["progress"])
    message, headers = request("tools/call", **STUCK, _meta={"progressToken": "t"})
    with api.stream("POST", f"{console.url}/mcp", json=message, headers=headers | session) as reply:
        heard = events(reply)
        assert next(heard)["params"] == {"progressToken": "t", "progress": 1}
        cancel(api, session)
        assert (list(heard), call.cancellation.asked) == ([], False)
    operator.post(f"/calls/{call_id}/cancel").raise_for_status()


def test_a_collected_result_that_no_longer_fits_the_listed_schema_still_reaches_the_model(console):
    def shape(field):
        return {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}

    console.publish("work", WORK, approval=True, returns=shape("text"), version="1.0.0")
    api = console.api("agent")
    call_id = post(api, "tools/call", name="work", arguments={"text": "quick"}).json()["result"]["_meta"]["call_id"]
    console.api("operator").post(f"/calls/{call_id}/approve").raise_for_status()
    eventually(Call.objects.exists)
    console.publish("work", WORK, approval=True, returns=shape("words"), version="2.0.0", activate=True)
    told = read(with_client(console, key_of(api), lambda client: client.call_tool("work", {"text": "quick"})))
    assert (told["success"], told["data"], "Do not repeat it" in told["note"]) == (True, {"text": "done"}, True)


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_plain_call_makes_no_more_tasks_or_queries_than_one_over_http(console, monkeypatch, revision):
    console.publish()
    api, made = console.api("agent"), []
    monkeypatch.setattr(endpoint, "_load_sdk", None)
    monkeypatch.setattr(cancellation, "TICK_SECONDS", 600)
    execute = CursorWrapper._execute

    def noted_query(cursor, sql, *rest):
        made.append(sql.split("VALUES")[0])
        return execute(cursor, sql, *rest)

    def noted_task(loop, coroutine, **options):
        made.append(coroutine.__qualname__)
        return asyncio.Task(coroutine, loop=loop, **options)

    def cost(call):
        call()
        made.clear()
        assert call().headers["Content-Type"] == "application/json"
        return set(made)

    monkeypatch.setattr(CursorWrapper, "_execute", noted_query)
    console.runtime.loop.set_task_factory(noted_task)
    over_http = cost(lambda: api.post("/skills/echo/invoke"))
    over_mcp = cost(lambda: post(api, "tools/call", revision, headers={"Mcp-Session-Id": "s"}, name="echo"))
    assert over_mcp
    assert over_mcp <= over_http
