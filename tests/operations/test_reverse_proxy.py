"""The nginx sample of docs/guides/deploy.md, read from there, in front of a server with an https address."""

import asyncio
import io
import random
import re
import ssl
import zipfile
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.cluster.deployment import Server
from tests.console import PASSWORD, needs, skill_files, write_files
from tests.mcp.clients import read
from tests.services import Nginx, find_program

MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "deploy.md"
pytestmark = pytest.mark.timeout(600)


def sample(nginx, server):
    """Only its addresses and its certificate's files are changed."""
    [text] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    for theirs, ours in {
        "127.0.0.1:8000": server.url.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{nginx.port}",
        "/etc/ssl/skills.example.com/fullchain.pem": nginx.certificates.certificate,
        "/etc/ssl/skills.example.com/privkey.pem": nginx.certificates.key,
        "skills.example.com": "localhost",
    }.items():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    return text


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """nginx, with the `key` of an admin, and the `options` of an HTTP client that trusts its certificate."""
    needs(find_program("nginx") and find_program("openssl"), "nginx or openssl")
    folder = tmp_path_factory.mktemp("proxied")
    server = Server(folder, "server", {}, "--skills", write_files(folder / "skills", skill_files(timeout=120)))
    with Nginx(lambda nginx: sample(nginx, server)) as nginx:
        server.environment["SKILL_CONSOLE_URL"] = nginx.url
        nginx.key = server.command("key", "create", "admin", "--role", "admin")
        server.start()
        try:
            server.wait_until_ready()
            trust = ssl.create_default_context(cafile=nginx.certificates.authority)
            nginx.options = {"verify": trust, "trust_env": False, "timeout": 300}
            yield nginx
        finally:
            server.stop()


@pytest.fixture
def api(site):
    headers = {"Authorization": f"Bearer {site.key}"}
    with httpx2.Client(base_url=f"{site.url}/api/v1", headers=headers, **site.options) as client:
        yield client


def test_a_person_signs_in_with_secure_cookies(site, api):
    api.post("/users", json={"name": "viewer", "password": PASSWORD, "role": "viewer"}).raise_for_status()
    with httpx2.Client(base_url=site.url, follow_redirects=True, **site.options) as browser:
        form = browser.get("/skills/")
        token = browser.cookies["skill_console_csrf"]
        fields = {"username": "viewer", "password": PASSWORD, "csrfmiddlewaretoken": token}
        page = browser.post(form.url, data=fields, headers={"Origin": site.url})
        assert (page.status_code, page.url, "echo" in page.text) == (200, f"{site.url}/skills/", True)
        assert {cookie.name for cookie in browser.cookies.jar if cookie.secure} >= {"skill_console_session"}
        assert "max-age" in page.headers["Strict-Transport-Security"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_mcp_client_lists_and_calls(site, mode):
    async def use():
        headers = {"Authorization": f"Bearer {site.key}", "Origin": site.url}
        async with (
            httpx2.AsyncClient(headers=headers, **site.options) as http,
            Client(streamable_http_client(f"{site.url}/mcp", http_client=http), mode=mode) as client,
        ):
            return await client.list_tools(), await client.call_tool("echo", {"text": "hello"})

    listing, result = asyncio.run(use())
    assert "echo" in [tool.name for tool in listing.tools]
    assert (result.is_error, read(result)) == (False, {"text": "hello"})


def test_a_zip_past_the_default_limits_of_nginx_and_django_goes_up_and_comes_back(api):
    noise = random.Random(0).randbytes(20 * 1024 * 1024)
    with zipfile.ZipFile(upload := io.BytesIO(), "w") as archive:
        for path, content in (skill_files("large") | {"large/noise.bin": noise}).items():
            archive.writestr(path, content)
    reply = api.post("/skills", files={"file": ("large.zip", upload.getvalue())})
    assert reply.status_code == 200, reply.text
    [skill] = reply.json()["skills"]
    download = api.get(f"/skills/large/versions/{skill['version']}/zip")
    with zipfile.ZipFile(io.BytesIO(download.content)) as archive:
        assert archive.read("large/noise.bin") == noise
