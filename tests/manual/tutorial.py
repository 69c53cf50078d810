"""Follows docs/tutorial.md as a reader does: the server in one shell, and every later command in another."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx2

from skillapp.config.paths import MANUAL
from tests.console import eventually

_BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
_END = "-- end of the step --\n"
# A reader takes a moment between two steps, in which the server sees a new key or judges a release.
_SAFE_TO_REPEAT = ("ask ", "skill-console rollout status")


class Step(NamedTuple):
    commands: str
    shown: str
    """What the page says that they print."""

    def is_in(self, printed):
        """An ellipsis stands for any text. So does a count or a price, which chance decides, but not a version."""
        lines = (".*".join(map(re.escape, line.split("…"))) for line in self.shown.splitlines())
        pattern = r"[\s\S]*".join(lines)
        return re.search(re.sub(r"(?<![\d.])\d+(\\\.\d+)?(?!\d|\\\.\d)", r"[\\d.,]+", pattern), printed)


def steps_of(name="tutorial.md"):
    return [Step(*block) for block in _BLOCK.findall((MANUAL / name).read_text(encoding="utf-8"))]


class Reader:
    def __init__(self, shell, steps, setup_link):
        self._shell, self._steps, self.setup_link = shell, steps, setup_link
        self.url = setup_link.split("/setup/")[0]

    def steps(self):
        """Takes each step, checks what it printed, and then yields its commands."""
        for step in self._steps:
            if step.commands.startswith(_SAFE_TO_REPEAT):
                eventually(lambda step=step: step.is_in(self._type(step.commands)), seconds=60)
            else:
                printed = self._type(step.commands)
                assert step.is_in(printed), f"{step.commands}\nprinted:\n{printed}"
            yield step.commands

    def _type(self, commands):
        self._shell.stdin.write(f"{{\n{commands}}} < /dev/null\necho '{_END.strip()}'\n")
        self._shell.stdin.flush()
        printed = ""
        while not printed.endswith(_END):
            line = self._shell.stdout.readline()
            assert line, f"{commands}\nfailed after printing:\n{printed}"
            printed += line
        return printed


@contextmanager
def _terminal(home, path, *arguments):
    ours = ("SKILL_CONSOLE_", "DJANGO_", "PYTHON", "VIRTUAL_ENV", "XDG_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env |= {"HOME": str(home), "PATH": path, "PYTHONUNBUFFERED": "1", "no_proxy": "127.0.0.1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(["/bin/sh", "-e", *arguments], cwd=home, env=env, process_group=0, **pipes) as shell:
        try:
            yield shell
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
            shell.stdout.read()  # until the server has ended too


@contextmanager
def following(home, path):
    """Starts the tutorial's console for a user with this home folder, and this PATH that has `skill-console`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    _install, serve, *rest = (step._replace(commands=step.commands.replace("8000", port)) for step in steps_of())
    with _terminal(home, path, "-c", serve.commands) as server, _terminal(home, path) as shell:
        printed = ""
        while not (link := re.search(r"Create the first admin: (\S+)", printed)):
            line = server.stdout.readline()
            assert line, f"The server ended after printing:\n{printed}"
            printed += line
        reader = Reader(shell, rest, link[1])
        httpx2.get(f"{reader.url}/healthz", timeout=120, trust_env=False).raise_for_status()
        yield reader
