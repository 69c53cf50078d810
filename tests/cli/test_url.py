"""A command does the same with `--url` as in the home folder."""

import json
import subprocess
import sys
from contextlib import nullcontext

import typer

from skillapp.cli.main import app
from skillapp.models.access import AuditEntry
from skillapp.runtime import current
from tests.cli.conftest import invoke
from tests.console import ECHO, skill_files, write_files
from tests.remote_servers import ToolServer, tool

NO_CONSOLE = "It works on files, with no console."
PROCESS = "It is a process of the console itself."
DISK = "It reads or replaces the database and the secret key, which only the console's machine has."
RECOVERY = "It is the way back in for an admin who is locked out, and no key may set a password."
WITHOUT_URL = {
    "new": NO_CONSOLE,
    "run": NO_CONSOLE,
    "check": NO_CONSOLE,
    "test": NO_CONSOLE,
    "serve": PROCESS,
    "worker": PROCESS,
    "demo": PROCESS,
    "backup": DISK,
    "restore": DISK,
    "user password": RECOVERY,
    "user recover": RECOVERY,
}


def commands(group, path=()):
    for name, inner in group.commands.items():
        if hasattr(inner, "commands"):
            yield from commands(inner, (*path, name))
        else:
            yield " ".join((*path, name)), {flag: each for each in inner.params for flag in each.opts}


def test_every_command_takes_url_or_has_a_reason_not_to():
    options = dict(commands(typer.main.get_command(app)))
    assert {name for name, flags in options.items() if not {"--url", "--key"} <= flags.keys()} == WITHOUT_URL.keys()
    assert [name for name, flags in options.items() if "--url" in flags and flags["--url"].envvar] == []


def test_output_warnings_and_exit_codes_are_the_same(console, tmp_path, monkeypatch):
    # A second runtime in this process would take the server's place.
    monkeypatch.setattr(current, "running_in_background", lambda: nullcontext(console.runtime))
    console.publish(effects="read")
    console.publish_files(skill_files("program", None) | {"program/data.bin": b"\0\1"})
    console.publish("standby", fallback="echo")
    console.call(arguments={"text": "hi"})
    required = {"count": {"type": "integer", "description": "How many.", "required": True}}
    breaking = console.publish(effects="read", parameters=required)
    remote = ["--url", console.url, "--key", console.key("operator")]

    def outcome(lines, *more):
        results = [invoke(line, *more) for line in lines.split("; ")]
        return [(each.exit_code, each.stdout, each.stderr, getattr(each.exception, "text", "")) for each in results]

    said = ""
    for lines in (
        f"impact echo {breaking}; impact echo {breaking} --days 1",
        f"replay echo {breaking} --max-changed 100%",
        "disable echo; enable echo --json; retire echo; unretire echo",
        f"activate echo {breaking} --reason {{}}; rollback echo --from {breaking}",
        "logs export --skill echo --live --outcome ok --outcome fault; logs export --live --format csv",
        "activate echo 9; disable nothing; rollback echo; impact .. 1; logs export --outcome odd",
        "sources list; sources waiting nowhere; mcp list --json; mcp folders nothing",
    ):
        here, there = outcome(lines.format("here")), outcome(lines.format("there"), *remote)
        if "--outcome odd" in lines:  # the API names the place of a bad value in its own way
            here[-1], there[-1] = here[-1][:3], there[-1][:3]
        assert here == there, lines
        said += repr(here)
    assert all(text in said for text in ("would refuse 1 of 1", "newly invalid", "falls back to it", "breaks the"))

    def exported(name, *more):
        assert invoke(f"export {tmp_path / name}", *more).exit_code == 0
        files = (path for path in (tmp_path / name).glob("*/*"))
        return {path.relative_to(tmp_path / name): (path.read_bytes(), path.stat().st_mode) for path in files}

    assert len(exported("here")) == 6
    assert exported("here") == exported("there", *remote)


def test_sources_are_imported_released_and_forgotten(console, command, tmp_path):
    def said(line):
        done = command(line)
        assert done.exit_code == 0, (done.output, done.exception)
        return done.stdout

    with ToolServer([tool("add")]) as server:
        assert "published calc_add 1.0.0" in said(f"mcp import calc {server.url}")
        write_files(tmp_path, {"mcp.json": "\ufeff" + json.dumps({"mcpServers": {"second": {"url": server.url}}})})
        assert "published second_add" in said(f"mcp import --config {tmp_path}/mcp.json --dry-run")
        assert said("sources refresh") == said("mcp refresh calc") == "1 unchanged\n"
    assert "skills: 1, waiting: 0" in said("sources list")
    assert said("sources forget calc") == "Forgot calc. Its skills stay.\n"

    for edit in (1, 2):
        said(f"publish {write_files(tmp_path / 'skills', skill_files(code=ECHO + f'# {edit}'))}")
    assert list(json.loads(said("sources list --json"))["waiting_in_files"].values()) == [1]
    assert "releasing echo 1.0.1" in said(f"sources release {tmp_path}/skills --yes")
    entries = AuditEntry.objects.count()
    assert "waits" in said(f"sources release {tmp_path}/skills --yes")
    assert AuditEntry.objects.count() == entries
    said("rollout abort echo")
    again = command(f"sources release {tmp_path}/skills --yes --repeatable")
    assert (again.exit_code, "Give a reason" in again.stdout) == (1, True)
    assert "activated echo 1.0.1" in said(f"sources activate {tmp_path}/skills --yes")


def test_what_commands_load_for_url_needs_no_django():
    modules = (
        "cli.main",
        "cli.following",
        "cli.sending",
        "publishing.export_folder",
        "publishing.sources.known_source",
    )
    modules += ("kinds.mcp.config_file", "kinds.mcp.source")
    code = "".join(f"import skillapp.{name}\n" for name in modules) + "import sys; sys.exit('django.db' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
