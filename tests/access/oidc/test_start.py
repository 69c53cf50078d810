import subprocess
import sys

from tests.access.oidc.providers import http_client, mapped
from tests.console import served


def test_a_server_starts_and_serves_keys_while_the_provider_is_down(provider, console):
    console.publish()
    mapped("support", "agent")
    provider.stop()
    with (
        served(console.environment()) as server,
        http_client(server.url, console.key("agent")) as with_key,
        http_client(server.url, provider.token()) as with_token,
    ):
        assert [each.get("/api/v1/skills").status_code for each in (with_key, with_token)] == [200, 503]
        provider.start()
        assert with_key.get("/sign-in/oidc/").headers["Location"].startswith(provider.issuer)
        assert with_token.get("/api/v1/skills").status_code == 200


def test_a_console_with_no_issuer_loads_neither_library(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_HOME", str(tmp_path))
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "console.settings")
    program = (
        "import sys, console.asgi, console.urls\n"
        "from skillapp.runtime.authenticator import Authenticator\n"
        "Authenticator(None)\n"
        "print(sorted({'authlib', 'joserfc'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
