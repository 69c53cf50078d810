import asyncio
import gzip
import json

import pytest

from skillapp.config.limits import Limits
from skillapp.execution import http_client as outgoing
from skillapp.execution.attempt import Code, Ending, Job
from skillapp.kinds.mcp.runner import McpRunner
from skillapp.spec.model import SkillSpec
from tests.remote_servers import Service, ToolServer, answer, closed_port, endless, hang, reset, scripted_mcp, tool

SUM = {"a": 2, "b": 3}


def job(url, name="add", arguments=SUM, *, timeout=30, token="t", parameters=None, whole=True, **options):
    mcp = {"url": url, "tool": name, "headers": {"Authorization": "Bearer ${secrets.T}"}}
    spec = SkillSpec(
        name="remote", description="d", kind="mcp", mcp=mcp, parameters=parameters or {}, whole_results=whole
    )
    return Job(Code("digest", spec, dict), arguments, timeout, environment={"T": token}, **options)


def run_all(*jobs):
    async def main():
        runner = McpRunner(Limits(result_bytes=100_000))
        replies = [await runner.run(each) for each in jobs]
        await runner.close()
        return replies

    return asyncio.run(main())


@pytest.fixture(scope="module", params=[False, True], ids=["stateless", "handshake"])
def server(request):
    with ToolServer(legacy=request.param, token="t") as running:
        yield running


def test_a_tool_is_called_with_the_secret_and_the_protocol_is_learnt_once(server):
    server.requests.clear()
    replies = run_all(job(server.url), job(server.url))
    assert [(reply.ending, reply.data) for reply in replies] == [(Ending.ANSWERED, {"sum": 5})] * 2
    assert [headers.get("mcp-method") for _, headers in server.requests].count("server/discover") == 1
    assert [method for method, _ in server.requests].count("DELETE") == (2 if server.legacy else 0)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("say", {"text": "007"}, {"ending": "answered", "data": "007"}),
        ("say", {"text": '{"n": 1}'}, {"data": {"n": 1}}),
        ("decline", {"text": "No such order"}, {"ending": "failed", "message": "No such order", "retryable": False}),
        ("gone", {}, {"ending": "crashed", "message": "The MCP server rejected the call: Unknown tool: gone"}),
        ("add", {}, {"ending": "crashed"}),
        ("say", {"text": "x", "times": 150_000}, {"ending": "too_large"}),
        ("say", {"text": "x", "times": 2_000_000}, {"ending": "too_large"}),
    ],
)
def test_each_kind_of_result_has_its_ending(server, name, arguments, expected):
    reply, after = run_all(job(server.url, name, arguments), job(server.url))
    assert {field: getattr(reply, field) for field in expected} == expected
    assert after.data == {"sum": 5}


def test_a_slow_tool_times_out_and_runs_once(server):
    _, reply = run_all(job(server.url), job(server.url, "sleep", timeout=1.5))
    assert (reply.ending, server.calls.count("sleep")) == (Ending.TIMED_OUT, 1)


def test_wrong_credentials_are_named(server):
    [reply] = run_all(job(server.url, token="wrong"))
    assert reply.ending == Ending.UNREACHABLE
    assert "credentials" in reply.message


def test_the_list_of_hosts_and_the_address_guard_both_hold(server, monkeypatch):
    server.requests.clear()
    [listed] = run_all(job(server.url, allowed_hosts=("example.com",)))
    monkeypatch.setattr(outgoing, "address_refusal", lambda address: f"{address} is barred")
    [guarded] = run_all(job(server.url))
    assert (listed.ending, guarded.ending, server.requests) == (Ending.NOT_STARTED, Ending.NOT_STARTED, [])


def test_an_argument_that_the_server_wants_in_a_header_is_repeated_there():
    listed = tool("add")
    listed["inputSchema"]["properties"]["a"]["x-mcp-header"] = "First"
    with ToolServer([listed]) as server:
        [reply] = run_all(job(server.url, parameters=listed["inputSchema"]))
    assert (reply.data, server.requests[-1][1]["mcp-param-first"]) == ({"sum": 5}, "2")


@pytest.mark.parametrize("behaviour", [hang, reset, answer(status=302, location="/moved"), answer(status=404)])
def test_a_failure_before_the_call_was_sent_is_known_to_have_no_effect(behaviour):
    with Service(behaviour) as service, closed_port() as down:
        replies = run_all(job(down), job(service.url, timeout=0.5))
    assert [reply.ending for reply in replies] == [Ending.UNREACHABLE] * 2
    assert {seen.target for seen in service.seen} <= {"/"}


def only_the_call(behaviour):
    def server(handler):
        message = json.loads(handler.body)
        if message["method"] == "tools/call":
            return behaviour(handler)
        if message["method"] != "initialize":
            return answer(b"", 400 if "id" in message else 202)(handler)
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        return answer({"jsonrpc": "2.0", "id": message["id"], "result": result})(handler)

    return server


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        (reset, {"ending": "crashed"}),
        (answer(b"<html>"), {"ending": "crashed"}),
        (answer(status=429, retry_after=3), {"ending": "failed", "retryable": True, "retry_after": 3}),
        (endless(b"data: xxxx" * 1000, content_type="text/event-stream"), {"ending": "too_large"}),
        (answer(gzip.compress(bytes(20_000_000)), content_encoding="gzip"), {"ending": "too_large"}),
    ],
)
def test_a_call_that_goes_wrong_on_the_wire_is_sent_once(behaviour, expected):
    with Service(only_the_call(behaviour)) as service:
        [reply] = run_all(job(service.url))
    assert {field: getattr(reply, field) for field in expected} == expected
    assert sum(b"tools/call" in seen.body for seen in service.seen) == 1


def reply_to(result, pages=None, **options):
    with Service(scripted_mcp(pages, result)) as service:
        return run_all(job(service.url, **options))[0]


def text(words):
    return {"type": "text", "text": words}


IMAGE = {"type": "image", "data": "not base64!", "mimeType": "image/png"}
LINK = {"type": "resource_link", "uri": "file:///report.pdf", "name": "report"}


@pytest.mark.parametrize(
    ("parts", "beside"),
    [
        ([text('{"b":2.0, "a":1}')], []),
        (
            [text('{"a": 1, "b": 2}'), text("Only the first page."), IMAGE, LINK],
            [text("Only the first page."), IMAGE, LINK],
        ),
        ([{"type": "video", "uri": "file:///a.mp4"}], [{"type": "video", "uri": "file:///a.mp4"}]),
        (None, []),
    ],
)
def test_parts_beside_structured_content_are_kept_unless_they_repeat_it(parts, beside):
    reply = reply_to({"content": parts, "structuredContent": {"a": 1, "b": 2}})
    assert (reply.data, reply.extra.get("content", [])) == ({"a": 1, "b": 2}, beside)


def test_the_parts_count_towards_the_limit_of_a_result():
    assert reply_to({"content": [text("x" * 150_000)], "structuredContent": {}}).ending == Ending.TOO_LARGE


def test_a_result_without_content_is_not_taken_for_an_empty_one():
    assert reply_to({"sum": 5}).ending == Ending.INVALID_RESULT


REPORT = {"success": False, "failed": ["test_a"]}


@pytest.mark.parametrize(
    "result", [{"content": [], "structuredContent": REPORT}, {"content": [text(json.dumps(REPORT))]}]
)
def test_only_is_error_makes_a_failure_except_in_a_version_from_the_first_release(result):
    reply = reply_to(result)
    assert (reply.ending, reply.data) == (Ending.ANSWERED, REPORT)
    assert reply_to(result, whole=False).ending == Ending.FAILED


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"content": [text("Two tests failed.")], "structuredContent": REPORT}, "Two tests failed."),
        ({"content": [], "structuredContent": {"reason": "locked"}}, '{"reason": "locked"}'),
    ],
)
def test_an_error_keeps_its_words_wherever_they_stand(result, message):
    assert reply_to(result | {"isError": True}).message == message


@pytest.mark.parametrize(
    ("words", "listed", "ending"),
    [
        ("MCP error -32602: Tool add not found", "other", "unreachable"),
        ("未知工具 add", "other", "unreachable"),
        ("add: order not found", "add", "failed"),
        ("No such address", "other", "failed"),
    ],
)
def test_the_listing_decides_whether_an_error_means_that_the_tool_is_gone(words, listed, ending):
    assert reply_to({"content": [text(words)], "isError": True}, lambda _: {"tools": [tool(listed)]}).ending == ending


def test_a_protocol_error_is_a_fault_in_the_servers_words():
    reply = reply_to(None)
    assert (reply.ending, reply.message) == (Ending.CRASHED, "The MCP server answered with an error: No.")


def test_the_trace_goes_on_in_the_calls_meta(server):
    context = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
    run_all(job(server.url, trace_context=context))
    assert server.received[-1].meta["traceparent"] == context["traceparent"]
