"""A result's files reach an MCP client as blocks that its revision has, and never as base64 in text."""

import base64
import random

import httpx2
import pytest
from django.utils import timezone
from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

from skillapp.mcp import content, replies
from skillapp.models.files import StoredFile
from tests.mcp.clients import REVISIONS, post, read, request, typescript, with_client
from tests.remote_servers import AsgiServer

MAKE = """
import random
from skillapp.sdk import File

def run(params):
    return {
        "chart": File(b"chart" * 10, "chart.png"),
        "voice": File(b"voice" * 10, "voice.wav"),
        "table": File("城市,1".encode(), "table.csv"),
        "latin": File("é".encode("latin-1"), "latin.txt"),
        "report": File(b"%PDF-1.7", "report.pdf"),
        "empty": File(b"", "empty.png"),
        "photo": File(random.Random(0).randbytes(600_001), "photo.png"),
    }
"""
PHOTO = random.Random(0).randbytes(600_001)
KINDS = ["text", "image", "audio", "resource", *["resource_link"] * 4]


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def key(console, monkeypatch):
    monkeypatch.setattr(replies, "INLINE_BYTES", 500_000)
    console.publish("make", MAKE)
    return console.key("agent")


@pytest.mark.parametrize(("revision", "path"), list(zip(REVISIONS, ("/mcp", "/mcp/search"), strict=True)))
def test_each_file_is_a_block_that_suits_it_and_a_link_can_be_read_or_fetched(console, key, revision, path):
    async def work(client):
        result = await client.call_tool(*(("make", {}) if path == "/mcp" else ("call_skill", {"name": "make"})))
        assert [block.type for block in result.content] == KINDS
        _, chart, voice, table, latin, _, empty, photo = result.content
        assert (chart.data, voice.mime_type, table.resource.text) == (encoded(b"chart" * 10), "audio/wav", "城市,1")
        assert read(result) == result.structured_content
        assert (photo.name, photo.size, photo.mime_type) == ("photo.png", len(PHOTO), "image/png")
        for link, expected in ((photo, PHOTO), (latin, b"\xe9"), (empty, b"")):
            assert (await client.read_resource(link.uri)).contents[0].blob == encoded(expected)
        assert (await client.read_resource(table.resource.uri)).contents[0].text == "城市,1"
        return photo.uri

    async def read_another_s(client):
        with pytest.raises(MCPError, match="no such file"):
            await client.read_resource(uri)

    uri = with_client(console, key, work, revision, path)
    assert httpx2.get(uri, trust_env=False, verify=False).content == PHOTO
    with_client(console, console.key("agent"), read_another_s, revision, path)


def test_earlier_revisions_get_no_block_that_they_lack_and_an_expired_file_spoils_no_result(console, key):
    api = console.api("agent")

    def blocks(revision):
        headers, meta = {"MCP-Protocol-Version": revision}, {"idempotency_key": "one"}
        return post(api, "tools/call", headers=headers, name="make", _meta=meta).json()["result"]["content"]

    assert [block["type"] for block in blocks("2025-03-26")] == KINDS[:4] + ["text"] * 4
    oldest = blocks("2024-11-05")
    assert [block["type"] for block in oldest] == ["text", "image", "text", "resource"] + ["text"] * 4
    assert "/api/v1/files/" in oldest[2]["text"]
    message, headers = request("resources/read", uri=blocks("2025-06-18")[-1]["uri"])
    batch = api.post(f"{console.url}/mcp", json=[message] * 2, headers=headers | {"MCP-Protocol-Version": "2025-03-26"})
    assert "Content-Length" not in batch.headers
    assert [each["result"]["contents"][0]["blob"] for each in batch.json()] == [encoded(PHOTO)] * 2
    StoredFile.objects.update(expires_at=timezone.now())
    assert blocks("2025-06-18")[1]["text"] == "The file chart.png is no longer kept."


def test_an_imported_tool_s_parts_keep_their_order_and_types_in_both_clients(console, key):
    data = encoded(b"some bytes" * 5)
    parts = [
        {"type": "audio", "data": data, "mimeType": "audio/wav"},
        {"type": "text", "text": "Between.", "annotations": {"audience": ["user"], "priority": 0.5}},
        {"type": "image", "data": data, "mimeType": "image/svg+xml"},
        {"type": "resource", "resource": {"uri": "shop://note", "mimeType": "text/plain", "text": "A note."}},
        {"type": "resource_link", "uri": "shop://more", "name": "more"},
        {"type": "resource", "resource": {"uri": "shop://logo.png", "mimeType": "image/png", "blob": data}},
    ]
    server = MCPServer("shop")

    @server.tool()
    def show() -> CallToolResult:
        return CallToolResult.model_validate({"content": parts})

    with AsgiServer(server.streamable_http_app()) as running:
        terms = {"name": "shop", "url": f"{running.url}/mcp", "prefix": ""}
        console.api().post("/mcp-servers", json=terms).raise_for_status()
        python = with_client(console, key, lambda client: client.call_tool("show", {}))
        answers = typescript("call", url=f"{console.url}/mcp", key=key, calls={"show": {}, "make": {}})["results"]
    assert [block["type"] for block in answers["make"]["content"]] == KINDS
    for result in (python.model_dump(by_alias=True, exclude_none=True), answers["show"]):
        assert result["content"][-1]["resource"]["uri"].startswith(console.url)
        result["content"][-1]["resource"]["uri"] = "shop://logo.png"
        assert (result["content"], data in str(result["structuredContent"])) == (parts, False)


def test_a_part_keeps_only_what_no_client_refuses():
    link = {"type": "resource_link", "uri": "shop://more", "name": "more"}
    assert content.block_of(link | {"size": "big", "annotations": {"priority": 7, "audience": ["all"]}}) == link
    for broken in ({"type": "video"}, link | {"name": None}, {"type": "audio", "data": "?", "mimeType": "audio/wav"}):
        assert content.block_of(broken) is None
