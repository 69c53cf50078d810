import pytest
from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, ImageContent

from skillapp.catalog.lifecycle import disable_skill
from skillapp.mcp import paging
from skillapp.models.calls import Call
from tests.console import ADMIN
from tests.mcp.clients import REVISIONS, post, read, request, typescript, with_client
from tests.remote_servers import AsgiServer

GIVE = "def run(params):\n    return params['value']\n"
ANY_VALUE = {"type": "object", "properties": {"value": {}}}
POINT = {
    "type": "object",
    "properties": {"x": {"type": "integer"}, "at": {"type": "string", "format": "date-time"}},
    "required": ["x"],
}


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_official_client_lists_and_calls_skills_through_the_log(console, revision):
    console.publish("point", GIVE, parameters=ANY_VALUE, returns=POINT, effects="read")
    points = {"type": "array", "items": {"$ref": "#/$defs/P"}, "$defs": {"P": POINT}}
    console.publish("points", GIVE, parameters=ANY_VALUE, returns=points)

    async def work(client):
        point, points = (await client.list_tools()).tools
        assert (point.annotations.read_only_hint, point.annotations.destructive_hint) == (True, False)
        assert (points.annotations.read_only_hint, points.annotations.idempotent_hint) == (False, False)
        assert point.output_schema["required"] == ["x"]
        # The client itself checks each of these results against the output schema.
        one = await client.call_tool("point", {"value": {"x": 1, "at": None}}, meta={"session_id": "s1", "turn": 3})
        assert one.structured_content == read(one) == {"x": 1}
        many = await client.call_tool("points", {"value": [{"x": 2}]})
        assert many.structured_content == read(many) == {"result": [{"x": 2}]}
        broken = await client.call_tool("point", {"value": {"x": "one"}})
        assert (broken.is_error, read(broken)["error"]["code"]) == (True, "INVALID_RESULT")
        with pytest.raises(MCPError, match="Did you mean point") as unknown:
            await client.call_tool("piont", {})
        assert unknown.value.code == -32602
        return one.meta["call_id"]

    call_id = with_client(console, console.key("agent", "bot"), work, revision, headers={"X-User-Id": "u1"})
    call = Call.objects.get(id=call_id)
    assert (call.source, call.caller, call.user_id, call.session_id, call.turn) == ("mcp", "bot", "u1", "s1", 3)


def test_wrong_arguments_come_back_as_a_tool_error_that_names_them(console):
    console.publish(parameters={"count": {"type": "integer", "required": True}})
    result = post(console.api("agent"), "tools/call", name="echo", arguments={"cuont": 1}).json()["result"]
    assert result["isError"]
    assert all(word in result["content"][0]["text"] for word in ("INVALID_ARGUMENTS", "cuont", "count"))
    assert Call.objects.get().outcome == "invalid"


def test_a_request_that_breaks_the_protocol_is_refused_and_runs_nothing(console):
    console.publish()
    api, url, new = console.api("agent"), f"{console.url}/mcp", REVISIONS[1]

    def refusal(reply):
        return reply.status_code, reply.json()["error"]["code"]

    for headers in ({"Mcp-Name": "other"}, {"Mcp-Method": "tools/list"}):
        assert refusal(post(api, "tools/call", new, headers=headers, name="echo")) == (400, -32020)
    assert refusal(post(api, "tools/call", "2099-01-01", name="echo")) == (400, -32022)
    message, headers = request("tools/call", new, name="echo")
    assert refusal(api.post(url, json=message, headers=[("Mcp-Name", "other"), *headers.items()])) == (400, -32020)
    assert refusal(api.post(url, content="{", headers=headers | {"Content-Type": "application/json"})) == (400, -32700)
    assert post(api, "tools/call", name="echo", arguments=[]).json()["error"]["code"] == -32602
    assert post(api, "tools/call", name="echo", arguments={"text": "x" * 7_000_000}).status_code == 413
    assert post(api, "tools/call", headers={"Origin": "https://elsewhere.example"}, name="echo").status_code == 403
    assert post(api, "tools/list", headers={"Origin": console.url}).status_code == 200
    assert api.get(url).status_code == 405
    keyless = post(console.api(None), "tools/call", name="echo")
    assert (keyless.status_code, keyless.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert not Call.objects.exists()


def test_a_key_lists_and_calls_only_what_it_may_page_by_page(console, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    for name in ("a", "b", "c", "off"):
        console.publish(name, group="shop", description=f"Sells {'boats' if name == 'c' else 'hats'}.")
    console.publish("hidden", visibility="private")
    console.publish("other")
    disable_skill("off", actor=ADMIN)
    api = console.api("agent", groups=["shop"])

    def names(reply):
        return [tool["name"] for tool in reply.json()["result"]["tools"]]

    first = post(api, "tools/list")
    second = post(api, "tools/list", cursor=first.json()["result"]["nextCursor"])
    assert (names(first), names(second), "nextCursor" in second.json()["result"]) == (["a", "b"], ["c"], False)
    assert post(api, "tools/list", cursor="nonsense").json()["error"]["code"] == -32602
    assert names(post(console.api("agent"), "tools/list", path="/mcp?group=shop", _meta={"query": "boats"}))[0] == "c"
    assert post(api, "tools/call", name="hidden").json()["error"]["code"] == -32602
    for key, name, code in [
        (api, "other", "FORBIDDEN"),
        (api, "off", "DISABLED"),
        (console.api("viewer"), "a", "FORB"),
    ]:
        assert code in post(key, "tools/call", name=name).json()["result"]["content"][0]["text"]


def test_a_user_lists_the_version_that_they_call_during_a_gray_release(console):
    console.publish(version="1.0.0", description="Version 1.0.0")
    console.publish(version="1.0.1", description="Version 1.0.1")
    console.api().post("/skills/echo/rollout", json={"version": "1.0.1", "percent": 50}).raise_for_status()
    api, seen = console.api("agent"), set()
    for user in range(20):
        headers = {"X-User-Id": f"u{user}"}
        [tool] = post(api, "tools/list", headers=headers).json()["result"]["tools"]
        version = post(api, "tools/call", headers=headers, name="echo").json()["result"]["_meta"]["version"]
        assert tool["description"] == f"Version {version}"
        seen.add(version)
    assert seen == {"1.0.0", "1.0.1"}


def test_a_repeat_with_the_same_idempotency_key_runs_nothing(console):
    console.publish(code="import uuid\ndef run(params):\n    return uuid.uuid4()\n")
    api = console.api("agent")
    first, again, other = (
        post(api, "tools/call", name="echo", _meta={"idempotency_key": key}).json()["result"]["structuredContent"]
        for key in ("k1", "k1", "k2")
    )
    assert first == again != other


def test_the_client_accepts_a_fallback_s_answer_of_another_shape(console):
    console.publish("spare", "def run(params):\n    return 'later'\n")
    console.publish(code="def run(params):\n    1 / 0\n", returns=POINT, fallback="spare", effects="read", retries=0)
    result = with_client(console, console.key("agent"), lambda client: client.call_tool("echo", {}))
    assert (result.structured_content, result.content[1].text) == ({"result": "later"}, '{"fallback_for":"echo"}')


def test_an_image_that_a_function_returns_is_sent_as_an_image(console):
    picture = ImageContent(type="image", data="A" * 40, mime_type="image/png")
    part = picture.model_dump(by_alias=True)
    console.publish("bare", f"def run(params): return {part!r}")
    console.publish("listed", f"def run(params): return ['A chart.', {part!r}]")

    async def work(client):
        for name in ("bare", "listed"):
            text, image = (await client.call_tool(name, {})).content
            assert (image, "AAAA" in text.text) == (picture, False)

    with_client(console, console.key("agent"), work)


def test_an_imported_tool_s_image_reaches_both_clients_as_an_image(console):
    server = MCPServer("shop")
    picture = ImageContent(type="image", data="AAAA", mime_type="image/png")
    results = {
        "chart": CallToolResult(content=[picture], structured_content={"points": 3}),
        "photo": CallToolResult(content=[picture]),
        "broken": CallToolResult(content=[picture.model_copy(update={"data": "not base64"})]),
    }

    @server.tool()
    def draw(what: str) -> CallToolResult:
        return results[what]

    async def work(client):
        chart, photo = [await client.call_tool("draw", {"what": what}) for what in ("chart", "photo")]
        assert (chart.structured_content, chart.content[-1], photo.content[-1]) == ({"points": 3}, picture, picture)
        assert (len(chart.content), len(photo.content)) == (2, 1)

    key = console.key("agent")
    with AsgiServer(server.streamable_http_app()) as running:
        terms = {"name": "shop", "url": f"{running.url}/mcp", "prefix": ""}
        console.api().post("/mcp-servers", json=terms).raise_for_status()
        with_client(console, key, work)
        for what, last in (("photo", "image"), ("broken", "text")):
            answer = typescript("call", url=f"{console.url}/mcp", key=key, calls={"draw": {"what": what}})
            assert answer["results"]["draw"]["content"][-1]["type"] == last


@pytest.mark.parametrize("revision", REVISIONS)
def test_three_fixed_tools_find_describe_and_call_any_skill(console, revision):
    console.publish("weather", description="Tells the forecast for a city.")
    console.publish("payroll", description="Tells the forecast of salaries.", visibility="private")

    async def work(client):
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["search_skills", "describe_skill", "call_skill"]
        found = (await client.call_tool("search_skills", {"query": "forecast"})).content[0].text
        assert "## weather" in found
        assert "payroll" not in found
        assert '"text"' in (await client.call_tool("describe_skill", {"name": "weather"})).content[0].text
        for arguments in ({"text": "Oslo"}, '{"text": "Oslo"}'):
            called = await client.call_tool("call_skill", {"name": "weather", "arguments": arguments})
            assert called.structured_content == {"text": "Oslo"}
        slips = [
            ("describe_skill", {"name": "payroll"}, "SKILL_NOT_FOUND"),
            ("call_skill", {"name": "wether"}, "SKILL_NOT_FOUND"),
            ("call_skill", {"name": "weather", "text": "Oslo"}, "INVALID_ARGUMENTS"),
            ("search_skills", {"group": "none"}, "GROUP_NOT_FOUND"),
        ]
        for tool, arguments, code in slips:
            assert read(await client.call_tool(tool, arguments))["error"]["code"] == code
        assert "search_skills" in read(await client.call_tool("call_skill", {"name": "zzz"}))["error"]["hint"]

    with_client(console, console.key("agent"), work, revision, "/mcp/search")
