"""Runs every command of docs/guides/bring-your-tools.md, in order, on the files that it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillapp.models.calls import Call
from skillapp.models.releases import Rollout
from skillapp.models.threads import repeating
from tests.bench.team_tools import service
from tests.console import needs, write_files
from tests.remote_servers import AsgiServer, ToolServer, tool

GUIDE = (Path(__file__).parents[2] / "docs" / "guides" / "bring-your-tools.md").read_text(encoding="utf-8")
# A file's name begins the paragraph above it.
FILE = re.compile(r"^`([\w/]+\.\w+)` (?:.+\n)+\n```\w+\n((?s:.*?))```", re.MULTILINE)
COMMANDS = re.compile(r"```sh\n(.*?)```", re.DOTALL)


@pytest.mark.timeout(900)  # It installs three sets of packages.
def test_the_guide_works_as_it_is_written(console, tmp_path):
    for program in ("curl", "node", "npm"):
        needs(shutil.which(program), program)
    notes = write_files(tmp_path / "notes", {"plans.txt": ""})
    with AsgiServer(service()) as shop, ToolServer([tool("add")]) as tracker:
        guide = GUIDE.replace("/srv/notes", str(notes))
        places = {"8000": console.url, "8001": shop.url, "8002": tracker.url.removesuffix("/mcp")}
        guide = re.sub(r"http://127\.0\.0\.1:(\d+)", lambda found: places[found[1]], guide)
        files, blocks = dict(FILE.findall(guide)), COMMANDS.findall(guide)
        assert len(files) + len(blocks) == guide.count("```") // 2
        variables = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        variables |= console.environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        place = {"cwd": write_files(tmp_path / "team", files), "env": variables, "stdin": subprocess.DEVNULL}
        with repeating("the snapshot", 0.05, console.runtime.catalog.refresh):
            done = subprocess.run(["sh", "-exc", "".join(blocks)], capture_output=True, text=True, check=False, **place)
    printed = done.stdout
    needs("cannot be installed" not in printed, "A package from the registry")
    assert done.returncode == 0, printed + done.stderr
    assert list(Call.objects.values_list("outcome", flat=True)) == ["ok"] * guide.count("\ncall "), printed
    for text in ('"data":7.0', '"twice":42', "plans.txt", '"sum":5', '"words":3', "ineuroswithtax"):
        assert text in printed.replace(" ", "")
    assert Rollout.objects.get(state="running").skill.name == "shipping_cost"
