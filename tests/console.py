"""The `console` fixture: a real server in this process, on the test database, with real workers."""

import asyncio
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import httpx2
import pytest
import uvicorn
from django.conf import settings
from django.db import connection
from django.test import Client
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from skillapp.access.actor import Actor, Role
from skillapp.access.keys import create_key
from skillapp.access.teams import create_team, set_member, team_names
from skillapp.access.users import create_user
from skillapp.calls.request import Caller, CallRequest
from skillapp.models.access import User
from skillapp.publishing.hand_over import hand_over
from skillapp.publishing.publish import publish_tree
from skillapp.publishing.publisher import PublishOptions
from skillapp.runtime.current import current_runtime
from skillapp.runtime.jobs import JOBS
from skillapp.spec.sources.tree import Tree

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")

ADMIN = Actor("test-admin", Role.ADMIN)
PASSWORD = "a-long-test-password"
ECHO = "def run(params):\n    return params\n"
TEXT = {"text": {"type": "string", "description": "Any text."}}


def skill_files(name="echo", code=ECHO, **fields):
    """A form A skill's files, under a folder of its name. With `code=None` it has no main.py."""
    fields = {"name": name, "description": f"The {name} test skill.", "parameters": TEXT} | fields
    files = {f"{name}/SKILL.md": f"---\n{json.dumps(fields, indent=1, ensure_ascii=False)}\n---\n"}
    return files if code is None else files | {f"{name}/main.py": textwrap.dedent(code)}


def write_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)
    return result


def needs(present, what):
    """Skips a test for want of a program, but never in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


class Console:
    def __init__(self, url):
        self.url = url
        self.runtime = current_runtime()
        self._clients = []
        self._numbers = itertools.count(1)

    def publish_files(self, files, actor=ADMIN, **options):
        """Publishes a tree, given as path -> text or bytes, and returns what became of each skill."""
        tree = Tree({path: text.encode() if isinstance(text, str) else text for path, text in files.items()})
        return list(publish_tree(tree, PublishOptions(**options), actor=actor))

    def publish(self, name="echo", code=ECHO, activate=False, **fields):
        """Publishes one skill that must be accepted, and returns its version number."""
        [result] = self.publish_files(skill_files(name, code, **fields), activate=activate)
        assert result.status != "refused", [str(problem) for problem in result.problems]
        return result.version

    def call(self, name="echo", arguments=None, actor=ADMIN, **fields):
        """The envelope, from the pipeline without HTTP. `fields` are those of `Caller` and `CallRequest`."""
        caller = Caller(**{key: fields.pop(key) for key in list(fields) if key in Caller.model_fields})
        return self.runtime.call(CallRequest(name, arguments or {}, actor, caller, **fields)).envelope

    def key(self, role="admin", name=None, **terms):
        return create_key(name or f"{role}-{next(self._numbers)}", Role(role), actor=ADMIN, **terms)

    def api(self, role="admin", **terms):
        """An HTTP client under /api/v1, with a new key; or with none, for `role=None`."""
        headers = {"Authorization": f"Bearer {self.key(role, **terms)}"} if role else {}
        # Plain HTTP: without verify=False each client would load the system's certificates.
        client = httpx2.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, verify=False, trust_env=False
        )
        self._clients.append(client)
        return client

    def user(self, role="admin"):
        """A user named as the role, whose password is PASSWORD."""
        return User.objects.filter(username=role).first() or create_user(role, Role(role), PASSWORD, actor=ADMIN)

    def pages(self, role="admin"):
        """Django's test client, signed in as `user(role)`, or as a user that is given."""
        client = Client()
        client.force_login(
            role if isinstance(role, User) else self.user(role), "django.contrib.auth.backends.ModelBackend"
        )
        return client

    def team(self, name, *skills):
        """Creates the team if it is new, and hands it these skills."""
        if name not in team_names():
            create_team(name, actor=ADMIN)
        hand_over(skills, name, actor=ADMIN, approve=True)

    def member(self, name, **roles):
        """A user with no role over the console, and these roles in teams: `member("ana", billing="operator")`."""
        user = create_user(name, "none", PASSWORD, actor=ADMIN)
        for team, role in roles.items():
            self.team(team)
            set_member(team, user, Role(role), actor=ADMIN)
        return user

    def run_job(self, name):
        """Timed work does not run by itself here, so that a test decides when."""
        [job] = [job for job in JOBS if job.name == name]
        return job.run(self.runtime)

    def command(self, *arguments, **options):
        """`skill-console` in a process of its own, on this console's database."""
        result = run_command(*arguments, env=self.environment(), **options)
        self.runtime.catalog.refresh()
        return result

    def environment(self):
        database = connection.settings_dict
        if connection.vendor == "sqlite":
            return {"SKILL_CONSOLE_HOME": str(settings.HOME)}
        login = f"{quote(database['USER'])}:{quote(database['PASSWORD'])}"
        url = f"postgresql://{login}@{quote(database['HOST'], safe='')}:{database['PORT']}/{database['NAME']}"
        return {"SKILL_CONSOLE_HOME": str(settings.HOME), "SKILL_CONSOLE_DATABASE_URL": url}

    def close(self):
        for client in self._clients:
            client.close()


def _environment(extra):
    return {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"} | extra


def run_command(*arguments, env=None, **options):
    command = [sys.executable, "-m", "skillapp.cli", *map(str, arguments)]
    return subprocess.run(command, env=_environment(env or {}), capture_output=True, text=True, **options)


@contextmanager
def served(env, *arguments, command="serve", **options):
    """`skill-console serve` in a process of its own. Yields that process, with its `url` and what it `printed`."""
    line = [sys.executable, "-m", "skillapp.cli", command, "--port", "0", *map(str, arguments)]
    options.setdefault("cwd", settings.HOME)
    with subprocess.Popen(line, env=_environment(env), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.printed = ""
            while not (address := re.search(r"is at (http\S+)", process.printed)):
                text = process.stdout.readline()
                assert text, f"the server ended after printing: {process.printed}"
                process.printed += text
            process.url = address[1]
            httpx2.get(f"{process.url}/healthz", timeout=120, verify=False, trust_env=False)
            yield process
        finally:
            process.terminate()


class _QuickServer(uvicorn.Server):
    """uvicorn looks for a request to stop ten times a second, which would add up over a suite."""

    async def main_loop(self):
        while not self.should_exit:
            await asyncio.sleep(0.01)


@pytest.fixture
def admission():
    """A test overrides this to give the server further admission steps."""
    return []


@pytest.fixture
def console(transactional_db, admission):
    from console.asgi import Application

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _QuickServer(uvicorn.Config(Application([], admission), lifespan="on", ws="none", log_config=None))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    eventually(lambda: server.started or not thread.is_alive())
    running = Console(f"http://127.0.0.1:{listener.getsockname()[1]}")
    yield running
    running.close()
    running.runtime.stopping = server.should_exit = True
    thread.join()
