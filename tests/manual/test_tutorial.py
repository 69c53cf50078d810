"""The release as a newcomer gets it: installed by uv outside the checkout, and taken through the tutorial."""

import os
import re
import shutil
import subprocess
import sys

import httpx2
import pytest
from hatchling.builders.wheel import WheelBuilder
from uv import find_uv_bin

from skillapp.config.paths import MANUAL
from tests.console import PASSWORD, needs
from tests.git_repositories import git
from tests.manual.tutorial import Step, following, steps_of

ROOT = MANUAL.parent
# All that the reader's PATH has. None of gettext's programs is among them.
PROGRAMS = ("bwrap", "cat", "curl", "grep", "sed", "seq", "sort", "uniq")


def wheel(folder):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return built


def git_url(folder):
    """A new repository with what git would take of this checkout, so that changes count before they are committed."""
    (repository := folder / "repository").mkdir()
    git(repository, "init")
    git(repository, f"--work-tree={ROOT}", "add", "--all")
    git(repository, "commit", "--message", "The release")
    return f"git+{repository.as_uri()}"


def install(source, folder):
    """Runs the tutorial's first command, held to the versions in uv.lock. Returns the folder for the PATH."""
    uv, locked, programs = find_uv_bin(), folder / "locked.txt", folder / "bin"
    export = [uv, "export", "--quiet", "--frozen", "--no-hashes", "--no-emit-project", "--output-file", locked]
    subprocess.run(export, cwd=ROOT, check=True)
    env = {"UV_TOOL_DIR": folder / "tools", "UV_TOOL_BIN_DIR": programs, "UV_CONSTRAINT": locked}
    _, *arguments = (source if word == "." else word for word in steps_of()[0].commands.split())
    subprocess.run([uv, *arguments, "--python", sys.executable], cwd=folder, env=os.environ | env, check=True)
    for program in filter(None, map(shutil.which, PROGRAMS)):
        (programs / program.rpartition("/")[2]).symlink_to(program)
    return programs


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_release_runs_the_tutorial_speaks_chinese_and_shows_its_guides(source, tmp_path):
    needs(shutil.which("curl"), "curl")
    programs = install(source(tmp_path), tmp_path)
    (home := tmp_path / "home").mkdir()
    with following(home, str(programs)) as reader:
        assert len(list(reader.steps())) == (MANUAL / "tutorial.md").read_text(encoding="utf-8").count("```sh") - 2
        with httpx2.Client(base_url=reader.url, timeout=120, trust_env=False) as browser:
            token = browser.get(reader.setup_link).cookies["skill_console_csrf"]
            form = {"csrfmiddlewaretoken": token, "username": "admin", "password": PASSWORD, "again": PASSWORD}
            browser.post(reader.setup_link, data=form)
            releases = browser.get("/releases/", headers={"Accept-Language": "zh-CN"}).text
            assert re.search(r"<h1>\s*灰度发布\s*</h1>", releases)
            guide = browser.get(re.search(r'href="(/manual/[^"]+)"', releases)[1])
            assert "Release a version" in guide.text
            assert browser.get("/manual/images/tutorial/release.zh-CN.png").content.startswith(b"\x89PNG")


def test_only_counts_and_ellipses_may_differ_from_what_the_tutorial_shows():
    step = Step("", "1.0.1 is held at 10%\n`price` is 19.99 … so\n")
    assert step.is_in("1.0.1 is held at 25%\nmore\n`price` is 7.25, and … so")
    assert not step.is_in("1.0.2 is held at 10%\n`price` is 19.99 … so")
    assert not step.is_in("1.0.1 is running at 10%\n`price` is 19.99 … so")


def test_the_tutorial_stays_short():
    assert len((MANUAL / "tutorial.md").read_text(encoding="utf-8").split()) <= 1400
