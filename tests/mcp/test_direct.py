"""What is answered without the SDK must be what the SDK would answer."""

import pytest

from skillapp.mcp import endpoint, paging
from tests.console import ECHO, skill_files
from tests.mcp.clients import REVISIONS, post, request, typescript, with_client
from tests.mcp.test_awkward_schemas import AWKWARD, TEXT, holding

WITH_HANDSHAKE = (None, "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = REVISIONS[1]
PATHS = ("/mcp", "/mcp/search")
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": {"name": "a", "version": "1"}}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
LISTINGS = [
    {},
    {"cursor": "after-" + b"echo".hex()},
    {"cursor": "nonsense"},
    {"_meta": {"query": "city", "user_id": "u1", "progressToken": 1}},
    {"_meta": {"turn": "first"}},
]


def sent(revision, method, **params):
    """The HTTP method, the message and the headers."""
    message, headers = request(method, STATELESS if revision == STATELESS else REVISIONS[0], **params)
    del headers["MCP-Protocol-Version"]
    return "POST", message, headers | ({"MCP-Protocol-Version": revision} if revision else {})


def usual(revision, path):
    yield from (sent(revision, "tools/list", **params) for params in LISTINGS)
    if revision == STATELESS:
        yield sent(revision, "server/discover")
        return
    yield sent(revision, "initialize", **HELLO | {"protocolVersion": revision or "2025-11-25"})
    _, ping, headers = sent(revision, "ping")
    for message in (ping, {"jsonrpc": "2.0", "id": "a", "method": "tools/list"}, INITIALIZED):
        yield "POST", message, headers
    yield "DELETE", None, headers
    if path == "/mcp/search":
        yield "GET", None, headers


def unusual():
    for change in ({"protocolVersion": "2020-01-01"}, {"protocolVersion": STATELESS}, {"clientInfo": {}}):
        yield sent(None, "initialize", **HELLO | change)
    yield from (sent(STATELESS, "initialize", **HELLO), sent(STATELESS, "ping"), sent("2020-01-01", "ping"))
    yield sent(REVISIONS[0], "server/discover")
    for params in ({"cursor": 1}, {"_meta": []}, {"_meta": {"progressToken": []}}):
        yield sent(REVISIONS[0], "tools/list", **params)
    _, message, headers = sent(STATELESS, "tools/list")
    for change in ({"Mcp-Method": "ping"}, {"MCP-Protocol-Version": REVISIONS[0]}, {"Accept": "text/html"}):
        yield "POST", message, headers | change
    for change in ({"id": True}, {"jsonrpc": "1.0"}, {"params": {}}, {"params": []}):
        yield "POST", message | change, headers


def answer(api, path, method, message, headers):
    reply = api.request(method, api.base_url.join(path), json=message, headers=headers)
    body = reply.json() if reply.content.startswith(b"{") else reply.text
    return reply.status_code, body, reply.headers.get("allow"), "mcp-session-id" in reply.headers


def leave_all_to_the_sdk(monkeypatch):
    for name in ("direct_call", "direct_request", "is_initialized_notice", "is_about_session"):
        monkeypatch.setattr(endpoint, name, lambda *given: None)


def test_connecting_and_listing_are_answered_as_the_sdk_does(console, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 20)
    files = skill_files("echo", ECHO)
    schemas = {name: schema for name, (schema, _) in AWKWARD.items() if name != "long_chain"}
    for name, schema in (schemas | {"nulls": holding(TEXT | {"default": None}, default=None)}).items():
        files |= skill_files(name, ECHO, parameters=schema, returns=schema)
    assert {each.status for each in console.publish_files(files)} == {"published"}
    api = console.api("agent")
    cases = [
        (path, *each)
        for path in (*PATHS, "/mcp?group=none")
        for revision in (*WITH_HANDSHAKE, STATELESS)
        for each in usual(revision, path)
    ]
    with monkeypatch.context() as patched:
        patched.setattr(endpoint, "_load_sdk", None)
        direct = [answer(api, *case) for case in cases]
    assert len(direct[0][1]["result"]["tools"]) == 20
    others = [("/mcp", *each) for each in unusual()]
    direct += [answer(api, *case) for case in others]
    leave_all_to_the_sdk(monkeypatch)
    for case, given in zip(cases + others, direct, strict=True):
        assert given == answer(api, *case), case


def test_a_call_is_answered_as_the_sdk_does(console, monkeypatch):
    console.publish()
    api = console.api("agent")
    calls = [
        {"name": "echo", "arguments": {"text": "你好"}},
        {"name": "echo"},
        {"name": "echo", "arguments": {"text": []}},
        {"name": "nothing"},
        {"name": "echo", "_meta": {"turn": "first"}},
    ]

    def answers():
        replies = [post(api, "tools/call", revision, **call) for revision in REVISIONS for call in calls]
        bodies = [reply.json() for reply in replies]
        for meta in (body["result"]["_meta"] for body in bodies if "result" in body):
            del meta["call_id"], meta["latency_ms"]
        return [reply.status_code for reply in replies], bodies

    with monkeypatch.context() as patched:
        patched.setattr(endpoint, "_load_sdk", None)
        direct = answers()
    leave_all_to_the_sdk(monkeypatch)
    assert direct == answers()


@pytest.mark.parametrize("client", [*REVISIONS, "typescript"])
def test_the_official_clients_connect_list_call_and_leave_without_the_sdk(console, monkeypatch, client):
    console.publish()
    key, by_sdk, serve = console.key("agent"), [], endpoint._serve_by_sdk

    async def noted(request, scope, receive, body, send):
        by_sdk.append((scope["method"], body))
        await serve(request, scope, receive, body, send)

    monkeypatch.setattr(endpoint, "_serve_by_sdk", noted)
    for path, name, arguments in (("/mcp", "echo", {}), ("/mcp/search", "call_skill", {"name": "echo"})):

        async def work(session, name=name, arguments=arguments):
            await session.list_tools()
            return await session.call_tool(name, arguments)

        if client == "typescript":
            done = typescript("call", url=console.url + path, key=key, calls={name: arguments})
            assert done["results"][name]["isError"] is False
        else:
            assert not with_client(console, key, work, client, path).is_error
    assert by_sdk == []
