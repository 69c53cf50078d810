"""A real OpenID provider on this machine, npm's `oidc-provider`, and the fixture that points a console at it."""

import json
import shutil
import subprocess
import time
from functools import cache
from pathlib import Path

import httpx2
import pytest
from joserfc import jwk, jwt

from skillapp.access.oidc.group_map import MappedGroup, map_group
from tests.console import ADMIN, needs

CLIENT, SECRET, AUDIENCE = "console", "a secret+with/signs:%41", "https://skills.example.com/mcp"
CALLBACK = "/sign-in/oidc/callback/"


@cache
def signing_key(name):
    return jwk.RSAKey.generate_key(2048, {"kid": name})


def _client(*consoles, **terms):
    addresses = [base + CALLBACK for base in ("http://testserver", "https://skills.example.com", *consoles)]
    return {"client_id": CLIENT, "client_secret": SECRET, "redirect_uris": addresses} | terms


class Provider:
    def __init__(self, process):
        self._process, self._people, self.key = process, {}, signing_key("first")
        first = {"key": self.key.as_dict(private=True), "client": _client(), "only_in_userinfo": False}
        self.issuer = f"http://127.0.0.1:{self.change(listening=True, people={}, **first)['port']}"

    def change(self, **state):
        print(json.dumps(state), file=self._process.stdin, flush=True)
        return json.loads(next(line for line in self._process.stdout if line.startswith("State "))[6:])

    def requests(self):
        """Those since the last thing that was asked of this object."""
        return self.change()["requests"]

    def start(self):
        self.change(listening=True)

    def stop(self):
        self.change(listening=False)

    def register(self, *consoles, **terms):
        self.change(client=_client(*consoles, **terms))

    def use_key(self, name):
        self.key = signing_key(name)
        self.change(key=self.key.as_dict(private=True))

    def person(self, subject, **claims):
        self._people[subject] = claims
        self.change(people=self._people)

    def answer(self, address, subject):
        """Signs in at the provider, or declines with no subject. Returns where it sends the browser back to."""
        with http_client() as browser:
            while address.startswith(f"{self.issuer}/"):
                reply = (
                    browser.post(address, data={"sub": subject}) if "/interaction/" in address else browser.get(address)
                )
                assert reply.next_request, reply.text
                address = str(reply.next_request.url)
        return address

    def token(self, sub="ana", groups=("support",), header=None, key=None, **claims):
        """Signs any token with its key, also one that it would never issue. None leaves a claim out."""
        key = key or self.key
        usual = {"iss": self.issuer, "aud": AUDIENCE, "exp": int(time.time()) + 600, "client_id": "desktop"}
        claims = usual | {"sub": sub, "groups": groups} | claims
        header = {"alg": "RS256", "typ": "at+jwt", "kid": key.kid} | (header or {})
        return jwt.encode(header, {name: value for name, value in claims.items() if value is not None}, key)


def configure(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"SKILL_CONSOLE_{name.upper()}", value)


@pytest.fixture(scope="session")
def provider_process():
    folder = Path(__file__).with_name("node")
    installed = shutil.which("node") and (folder / "node_modules").is_dir()
    needs(installed, "Node, with `npm ci --prefix tests/access/oidc/node`,")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", "provider.js"], cwd=folder, **pipes) as process:
        yield process


@pytest.fixture
def provider(provider_process, monkeypatch):
    """A test names it before `console`, which reads these settings as it starts."""
    running = Provider(provider_process)
    configure(
        monkeypatch,
        oidc_issuer=running.issuer,
        oidc_client_id=CLIENT,
        oidc_client_secret=SECRET,
        oidc_audience=AUDIENCE,
    )
    return running


def mapped(group, role, **terms):
    map_group(MappedGroup(group=group, role=role, **terms), actor=ADMIN)


def http_client(base_url="", token="", **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=base_url, headers=headers, timeout=60, verify=False, trust_env=False, **options)
