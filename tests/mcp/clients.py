"""The official clients, and bare HTTP, against a test console."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension

from tests.console import needs

REVISIONS = ("2025-11-25", "2026-07-28")


def with_client(console, key, work, revision=REVISIONS[0], path="/mcp", headers=None, **options):
    """The result of `await work(client)`."""

    async def connect():
        sent = {"Authorization": f"Bearer {key}", **(headers or {})}
        async with httpx2.AsyncClient(headers=sent, timeout=60, verify=False, trust_env=False) as http:
            transport = streamable_http_client(console.url + path, http_client=http)
            mode = "legacy" if revision == REVISIONS[0] else "auto"
            async with Client(transport, mode=mode, extensions=[SkillsClientExtension()], **options) as client:
                assert client.protocol_version == revision
                return await work(client)

    return asyncio.run(connect())


def request(method, revision=REVISIONS[0], **params):
    """A message, and the headers that go with it."""
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": revision}
    if revision != REVISIONS[0]:
        envelope = {"protocolVersion": revision, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
        params["_meta"] = meta | params.get("_meta", {})
        headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers


def post(api, method, revision=REVISIONS[0], path="/mcp", headers=None, **params):
    message, usual = request(method, revision, **params)
    return api.post(api.base_url.join(path), json=message, headers=usual | (headers or {}))


def events(response):
    """Yields each message of an event stream, and None for a comment or an event with no data."""
    for line in response.iter_lines():
        if line.startswith(("data:", ":")):
            yield json.loads(line[5:]) if line.startswith("data: {") else None


def read(result):
    return json.loads(result.content[0].text)


def typescript_folder():
    folder = Path(__file__).with_name("typescript")
    installed = shutil.which("node") and (folder / "node_modules").is_dir()
    needs(installed, "Node, with `npm ci --prefix tests/mcp/typescript`,")
    return folder


def typescript(job, **given):
    """Runs a job of typescript/client.js, and returns its answer."""
    folder = typescript_folder()
    done = subprocess.run(
        ["node", folder / "client.js", job], input=json.dumps(given), capture_output=True, encoding="utf-8", timeout=300
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
