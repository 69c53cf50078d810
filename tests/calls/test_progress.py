"""A skill's reports of progress reach whoever asked, and never harm the call."""

import runpy
import sys
from contextlib import ExitStack

import pytest

from skillapp.sdk import progress
from tests.console import skill_files
from tests.remote_servers import AsgiServer

REPORTING = """
import asyncio, decimal, os, threading, time
from skillapp.sdk import progress

progress(1, 1, "while loading")

class Unprintable:
    def __str__(self):
        raise ValueError

def late():
    time.sleep(0.05)
    progress(9, 9, "after the answer")

async def run(params):
    match params["text"]:
        case "threads":
            progress(0, 2, "Starting")
            await asyncio.to_thread(progress, 1, 2)
            if (child := os.fork()) == 0:
                progress(7, 7, "from a child")
                os._exit(0)
            os.waitpid(child, 0)
            progress(decimal.Decimal("1.5"), message=f"Using {params['password']}")
        case "flood":
            for done in range(50_001):
                progress(done, 50_000)
        case "bad":
            for done in (None, "many", float("nan"), -1, 10**400):
                progress(done, 3)
            progress(1, "x", Unprintable())
            progress(2, 0, "\\ud800" + "x" * 10_000)
        case "late":
            threading.Thread(target=late).start()
        case "stuck":
            for done in range(100):
                progress(done)
            time.sleep(60)
    return "done"
"""
PARAMETERS = {
    "text": {"type": "string", "description": "What to do."},
    "password": {"type": "string", "description": "A password.", "secret": True, "required": False},
}


def reports_of(console, name, **arguments):
    reports = []
    envelope = console.call(name, arguments, progress=reports.append)
    assert envelope["success"], envelope
    return [tuple(report.values()) for report in reports]


def test_reports_arrive_in_order_masked_and_paced_and_bad_ones_do_no_harm(console):
    console.publish("slow", REPORTING, parameters=PARAMETERS)
    assert reports_of(console, "slow", text="threads", password="correct-horse") == [
        (0, 2, "Starting"),
        (1, 2, ""),
        (1.5, None, "Using [masked]"),
    ]
    flood = reports_of(console, "slow", text="flood")
    assert (flood[0], flood[-1], flood == sorted(flood)) == ((0, 50_000, ""), (50_000, 50_000, ""), True)
    assert len(flood) < 1000
    assert reports_of(console, "slow", text="bad") == [(1, None, ""), (2, None, "?" + "x" * 298 + "…")]
    assert console.call("slow", {"text": "flood"}, progress=lambda _: 1 / 0)["success"]
    assert reports_of(console, "slow", text="late") == []


def test_progress_does_nothing_outside_the_console(capfd):
    progress(1, 2, "Half")
    assert capfd.readouterr() == ("", "")


def test_a_command_reports_on_its_standard_error(console):
    script = r"printf 'note\n::progress 1/4 Reading März\r\n::prog' >&2; printf 'ress 2\n::progress 4/4' >&2; echo ok"
    files = skill_files("count", None, command=["sh", "count.sh"]) | {"count/count.sh": script}
    console.publish_files(files)
    assert reports_of(console, "count", text="") == [(1, 4, "Reading März"), (2, None, ""), (4, 4, "")]


COUNTING_SERVER = '''
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("counting")

@server.tool()
async def count(ctx: Context) -> str:
    """Counts to two hundred."""
    for done in range(201):
        await ctx.report_progress(done, 200, "Counting")
    return "done"

if __name__ == "__main__":
    server.run()
'''


@pytest.mark.parametrize("how", ["remote", "remote with sessions", "local", "published"])
def test_an_mcp_tools_progress_is_passed_on(console, tmp_path, how, monkeypatch):
    (script := tmp_path / "counting.py").write_text(COUNTING_SERVER)
    with ExitStack() as stack:
        if how == "published":
            console.publish_files({"counting.py": COUNTING_SERVER})
        elif how == "local":
            config = {"mcpServers": {"counting": {"command": sys.executable, "args": [str(script)]}}}
            console.api().post("/mcp-servers/import-config", json={"config": config}).raise_for_status()
        else:
            if how == "remote with sessions":
                monkeypatch.setattr("skillapp.kinds.mcp.sessions._mode", lambda _: "legacy")
            remote = stack.enter_context(AsgiServer(runpy.run_path(script)["server"].streamable_http_app()))
            console.api().post("/mcp-servers", json={"name": "counting", "url": f"{remote.url}/mcp"}).raise_for_status()
        [name] = console.runtime.snapshot.skills
        reports = reports_of(console, name)
    assert (reports[0], reports[-1]) == ((0, 200, "Counting"), (200, 200, "Counting"))
    assert reports == sorted(reports)
