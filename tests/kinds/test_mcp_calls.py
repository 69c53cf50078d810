"""Calls to the imported tools of a server that is written as the SDK's manual shows."""

import pytest
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ImageContent

from skillapp.models.alerts import Alert
from skillapp.monitoring.alerts.evaluation import check_rules
from tests.remote_servers import AsgiServer


@pytest.fixture
def shop(console):
    server = MCPServer("shop")

    @server.tool()
    def find(order: int) -> str:
        raise ToolError("db connection lost" if order else "no such order")

    @server.tool()
    def colours() -> list[str]:
        return ["red", "7"]

    @server.tool()
    def run_tests() -> dict[str, object]:
        return {"success": False, "failed": ["test_a"]}

    @server.tool()
    def chart() -> CallToolResult:
        image = ImageContent(type="image", data="AAAA", mime_type="image/png")
        return CallToolResult(content=[image], structured_content={"points": 3})

    with AsgiServer(server.streamable_http_app()) as running:
        # The SDK redirects this trailing slash away.
        terms = {"name": "shop", "url": f"{running.url}/mcp/", "prefix": ""}
        console.api().post("/mcp-servers", json=terms).raise_for_status()
        yield server


def test_a_result_reaches_the_caller_whole_and_once(console, shop):
    chart, colours, tests = map(console.call, ("chart", "colours", "run_tests"))
    [image] = chart["files"]
    assert (image["mime_type"], image["size"]) == ("image/png", 3)
    assert (chart["data"], chart["extra"]) == ({"points": 3}, {"content": [image]})
    assert (colours["data"], "extra" in colours) == ({"result": ["red", "7"]}, False)
    assert (tests["outcome"], tests["data"]) == ("ok", {"success": False, "failed": ["test_a"]})


def test_a_tool_that_mostly_fails_is_a_concern_and_an_alert_with_its_most_common_message(console, shop):
    assert {console.call("find", {"order": order})["outcome"] for order in reversed(range(30))} == {"declined"}
    home = console.pages().get("/").text
    assert ("of calls are declined" in home, "db connection lost" in home) == (True, True)
    check_rules()
    assert Alert.objects.get().evidence.endswith("db connection lost")
    console.api().patch("/skills/find", json={"fault_codes": ["SKILL_ERROR"]}).raise_for_status()
    assert console.call("find", {"order": 1})["outcome"] == "fault"


def test_a_tool_that_was_removed_is_a_fault_without_effect(console, shop):
    shop.remove_tool("colours")
    reply = console.call("colours")
    assert (reply["outcome"], reply["error"]["message"]) == (
        "fault",
        "The MCP server no longer offers the tool colours.",
    )
    assert "may have happened" not in reply["error"]["hint"]
