"""The official MCP client is given only the console's address."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

from skillapp.models.calls import Call
from skillapp.runtime.authenticator import Authenticator
from tests.access.oidc.providers import configure, mapped
from tests.mcp.clients import read

BACK = "http://127.0.0.1/back"  # never opened


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def test_the_official_client_finds_the_issuer_signs_in_and_calls_a_tool(provider, console, monkeypatch):
    # The audience is the console's address, which is known only once it runs.
    configure(monkeypatch, oidc_audience=f"{console.url}/mcp", oidc_token_scopes="openid skills")
    console.runtime.authenticator = Authenticator(console.runtime.catalog)
    provider.person("subject-of-ana", groups=["support"])
    console.publish()
    mapped("support", "agent")
    answers = []

    async def open_browser(address):
        address = provider.answer(address, "subject-of-ana")
        answers.append(AuthorizationCodeResult(**dict(parse_qsl(urlsplit(address).query))))

    async def read_answer():
        return answers.pop()

    async def call(url, name, arguments):
        about = OAuthClientMetadata(redirect_uris=[BACK], token_endpoint_auth_method="none")
        auth = OAuthClientProvider(url, about, Memory(), open_browser, read_answer)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60, verify=False, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return await client.call_tool(name, arguments)

    assert read(asyncio.run(call(f"{console.url}/mcp", "echo", {"text": "hello"}))) == {"text": "hello"}
    assert not asyncio.run(call(f"{console.url}/mcp/search", "call_skill", {"name": "echo"})).is_error
    assert list(Call.objects.values_list("user_id", flat=True)) == ["subject-of-ana"] * 2
