"""Runs every command of docs/guides/pipeline.md, in order, against the two consoles that it starts."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.console import needs, write_files
from tests.git_repositories import git
from tests.publishing.test_guide import COMMANDS, FILE

GUIDE = (Path(__file__).parents[2] / "docs" / "guides" / "pipeline.md").read_text(encoding="utf-8")


def with_free_ports(guide):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"8001": one.getsockname()[1], "8002": other.getsockname()[1]}
    return re.sub(r"\b800[12]\b", lambda found: str(ports[found[0]]), guide)


def environment():
    ours = ("SKILL_CONSOLE_", "DJANGO_SETTINGS_MODULE")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    for role in ("AUTHOR", "COMMITTER"):
        variables |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    return variables | {"GIT_CONFIG_GLOBAL": os.devnull, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


@pytest.mark.timeout(900)
def test_the_guide_works_as_it_is_written(tmp_path):
    needs(shutil.which("curl"), "curl")
    guide, log = with_free_ports(GUIDE), tmp_path / "printed"
    files, blocks = dict(FILE.findall(guide)), COMMANDS.findall(guide)
    assert len(files) + len(blocks) == guide.count("```") // 2
    place = {"cwd": write_files(tmp_path, files), "env": environment(), "stdin": subprocess.DEVNULL}
    with log.open("w") as output:
        shell = subprocess.Popen(["sh", "-ec", "".join(blocks)], stdout=output, stderr=output, process_group=0, **place)
        try:
            code = shell.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)  # the consoles
    printed = log.read_text()
    assert code == 0, printed
    staging = json.loads((tmp_path / "staging.json").read_text())
    [skill], [release], head = staging["skills"], staging["releases"], git(tmp_path / "shop", "rev-parse", "HEAD")
    assert (skill["commit"], release["result"]) == (head, "promoted")
    in_production = (
        f"digest {skill['digest'][:12]}, commit {head[:12]}",
        "waiting   get_shipping_cost 1.0.1: It waits for a second person.",
        "errors: passed",
        '.upper() == "DE"',
        "1.0.0 -> 1.0.1: running at 50%, automatic",
        "get_shipping_cost is enabled, and 1.0.0 is stable.",
        "1.0.1 was rolled back. 1.0.0 is the stable version.",
        "The job exits 1.",
    )
    assert re.search(".*".join(map(re.escape, in_production)), printed, re.DOTALL), printed
    # The release may be over before the job looks at it.
    assert re.search(r"^(promoted|stable) +get_shipping_cost 1\.0\.1", printed, re.MULTILINE), printed
