"""Local MCP servers, imported from an `mcpServers` file and run in real workers."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from django.conf import settings

from skillapp.access.secrets import read_secrets, set_secret
from skillapp.catalog.lifecycle import activate_version
from skillapp.execution.options import WorkerOptions
from skillapp.execution.sandbox import isolation_in_force
from skillapp.models.catalog import Skill, Version
from tests.console import ADMIN, eventually, needs, skill_files
from tests.workers import living, write_wheel

SERVER = (Path(__file__).parents[1] / "kinds" / "stdio_server.py").read_text()


@pytest.fixture
def sandbox(monkeypatch):
    """A test names it before `console`, which reads the setting as it starts."""
    monkeypatch.setenv("SKILL_CONSOLE_SANDBOX", "auto")
    needs(isolation_in_force(WorkerOptions()).sandboxed, "bubblewrap")


@pytest.fixture
def entry(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    return {"command": sys.executable, "args": [str(tmp_path / "server.py")]}


def post(console, servers, role="operator", **choices):
    body = {"config": {"mcpServers": servers}, **choices}
    return console.api(role).post("/mcp-servers/import-config", json=body, timeout=600)


def imported(console, servers, **choices):
    response = post(console, servers, **choices)
    assert response.status_code == 200, response.text
    report = response.json()
    needs("cannot be installed" not in response.text, "A package from the registry")
    assert "refused" not in statuses(report).values(), response.text
    return report


def statuses(report):
    return {skill["name"]: skill["status"] for skill in report["skills"]}


def told(console, do="", on="", skill="s_one", **fields):
    envelope = console.call(skill, {"do": do, "on": str(on)} if on else {"do": do}, **fields)
    return envelope["data"] if envelope["success"] else envelope["error"]


def servers_running():
    children = psutil.Process().children(recursive=True)
    return [child for child in living(children) if "server.py" in child.cmdline()]


def test_the_tools_of_a_server_share_one_warm_process(console, entry):
    assert statuses(imported(console, {"s": entry})) == {"s_one": "published", "s_two": "published"}
    assert len({told(console, skill=skill)["process"] for skill in ("s_one", "s_two", "s_one")}) == 1
    assert console.api().get("/skills/s_one/runtime").json()["workers"] == 1
    assert set(statuses(imported(console, {"s": entry})).values()) == {"unchanged"}


def test_a_server_that_hangs_dies_or_prints_costs_at_most_one_call(sandbox, console, entry):
    imported(console, {"s": entry})
    first = told(console)["process"]
    printed = console.call("s_one", {"do": "print"})
    assert printed["data"]["process"] == first
    assert "no line break" in console.api().get(f"/calls/{printed['call_id']}").text
    assert told(console, "ask", "ping")["said"]["result"] == {}
    assert told(console, "ask", "sampling/createMessage")["said"]["error"]["code"] == -32601

    died = console.call("s_one", {"do": "die"})
    assert "exited with status 1" in died["error"]["message"]
    assert "the disk is on fire" in console.api().get(f"/calls/{died['call_id']}").text
    assert told(console)["process"] != first

    [server] = servers_running()
    told(console, "leave")
    eventually(lambda: not living([server]))  # a process loses its command line before it has ended
    assert "process" in told(console)

    for size in (console.runtime.limits.result_bytes + 1, console.runtime.limits.result_bytes * 4):
        assert told(console, "fill", size)["code"] == "RESULT_TOO_LARGE"
        assert "process" in told(console)

    console.api().patch("/skills/s_two", json={"timeout": 1}).raise_for_status()
    assert told(console, "hang", skill="s_two")["code"] == "SKILL_TIMEOUT"
    eventually(lambda: not servers_running())
    assert "process" in told(console)


def test_end_users_share_a_server_only_if_an_operator_says_so(console, entry):
    imported(console, {"s": entry})
    told(console, "note", "mine", user_id="u1")
    assert told(console, skill="s_two", user_id="u1")["notes"] == ["mine"]
    assert told(console, user_id="u2")["notes"] == told(console)["notes"] == []

    imported(console, {"t": entry}, session="shared")
    told(console, "note", "ours", skill="t_one", user_id="u1")
    assert told(console, skill="t_one", user_id="u2")["notes"] == ["ours"]
    assert told(console)["process"] != told(console, skill="t_one")["process"]


def test_a_server_that_only_reads_is_shared_unless_it_has_a_secret(console, entry, tmp_path):
    (tmp_path / "server.py").write_text(
        SERVER.replace('"inputSchema"', '"annotations": {"readOnlyHint": True}, "inputSchema"')
    )
    imported(console, {"s": entry, "t": entry | {"env": {"TOKEN": "hunter-two"}}})
    for skill, processes in ("s_one", 1), ("t_one", 2):
        assert len({told(console, skill=skill, user_id=user)["process"] for user in ("u1", "u2")}) == processes


def test_one_end_users_calls_take_turns_in_one_process_unless_it_hangs(console, entry):
    imported(console, {"s": entry})
    first = told(console, user_id="u1")["process"]
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: told(console, "pause", user_id="u1")["process"], range(4))) == {first}
        for skill in ("s_one", "s_two"):
            console.api().patch(f"/skills/{skill}", json={"timeout": 6}).raise_for_status()
        hung = threads.submit(told, console, "hang", skill="s_two", user_id="u1")
        eventually(lambda: told(console, user_id="u1")["process"] != first)
        assert hung.result()["code"] == "SKILL_TIMEOUT"


def test_two_entries_with_one_command_keep_their_state_apart(console, entry):
    imported(console, {"s": entry, "t": entry})
    told(console, "note", "mine")
    assert told(console, skill="t_one")["notes"] == []


def test_values_of_env_become_secrets_that_a_dry_run_does_not_store(console, entry):
    entry |= {"args": [*entry["args"], "--api-key", "in-an-argument"], "env": {"TOKEN": "hunter-two", "DEBUG": "true"}}
    assert "It needs" not in json.dumps(imported(console, {"s": entry}, dry_run=True))
    assert not read_secrets()
    assert not Skill.objects.exists()

    imported(console, {"s": entry})
    assert read_secrets() == {"MCP_S_TOKEN": "hunter-two", "MCP_S_API_KEY": "in-an-argument"}
    assert told(console, "variable", "TOKEN")["said"] == "owt-retnuh"
    assert told(console, "variable", "DEBUG")["said"] == "eurt"
    shown = [told(console), Version.objects.first().read_files()]
    shown += [console.api("viewer").get(path).text for path in ("/audit", "/tool-sources")]
    assert "hunter-two" not in str(shown)
    assert "in-an-argument" not in str(shown)

    entry["env"]["TOKEN"] = "hunter-three"
    assert "MCP_S_TOKEN gets a new value" in json.dumps(imported(console, {"s": entry}))
    assert told(console, "variable", "TOKEN")["said"] == "eerht-retnuh"


def test_an_import_never_changes_the_secret_of_another_skill(console, entry):
    set_secret("MCP_S_TOKEN", "theirs", actor=ADMIN)
    console.publish(secrets=["MCP_S_TOKEN"], activate=True)
    assert "which echo uses" in post(console, {"s": entry | {"env": {"TOKEN": "other"}}}).text
    assert read_secrets() == {"MCP_S_TOKEN": "theirs"}


def test_only_an_operator_may_start_a_server_even_for_a_dry_run(console, entry):
    assert post(console, {"s": entry}, role="author", dry_run=True).status_code == 403
    imported(console, {"s": entry})
    assert console.api("author").post("/mcp-servers/s/refresh?dry_run=true").status_code == 403


def test_a_bad_server_is_named_with_its_cause_and_costs_no_other(console, entry, monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_WORKER_LOAD_SECONDS", "3")
    monkeypatch.setenv("OF_THE_SERVER", "not for an upload")
    complains = "import os, sys; sys.exit('bad token ' + os.environ['TOKEN'])"
    bad = {
        "boxed": ({"command": "docker", "args": ["run", "-i", "image"]}, "runs in a container"),
        "absent": ({"command": "no-such-program"}, "is not installed"),
        "odd": ({"command": "python", "args": "server.py"}, "`args` has the wrong type"),
        "fails": ({"command": "python", "args": ["-c", complains], "env": {"TOKEN": "hunter-two"}}, "bad token"),
        "silent": ({"command": "sleep", "args": ["60"]}, "did not answer within 3 s"),
        "asks": (entry | {"env": {"A": "${env:OF_THE_SERVER}"}}, "not set: OF_THE_SERVER"),
    }
    servers = {name: given for name, (given, _) in bad.items()} | {"s": entry, "off": entry | {"disabled": True}}
    response = post(console, servers)
    found = {skill["name"]: skill for skill in response.json()["skills"]}
    assert found.keys() == {*bad, "s_one", "s_two"}
    for name, (_, cause) in bad.items():
        assert found[name]["status"] == "refused"
        assert cause in found[name]["problems"][0]["message"]
    assert "off is disabled" in response.text
    assert "hunter-two" not in response.text
    assert "process" in told(console)
    assert not read_secrets()


def test_a_server_sees_only_the_folders_that_an_operator_gave_it(sandbox, console, entry, tmp_path):
    for name in ("read", "write", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    entry["args"].append(str(tmp_path / "other"))
    report = imported(console, {"s": entry, "t": entry}, read=[f"s={tmp_path}/read"], write=[f"{tmp_path}/write"])
    assert "other, which the sandbox hides" in json.dumps(report)
    assert told(console, "read", tmp_path / "read/file")["said"] == "read"
    assert told(console, "write", tmp_path / "read/file")["message"] == "Read-only file system"
    assert "No such file" in told(console, "read", tmp_path / "other/file")["message"]
    assert "No such file" in told(console, "read", tmp_path / "read/file", skill="t_one")["message"]
    told(console, "write", tmp_path / "write/file")
    assert (tmp_path / "write/file").read_text() == "written"
    assert set(statuses(imported(console, {"s": entry})).values()) == {"unchanged"}


def test_folders_are_given_and_taken_away_at_once(sandbox, console, entry, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "file").write_text("noted")
    imported(console, {"s": entry})
    body = {"read": [f"{folder}/"], "write": []}
    assert console.api("author").put("/mcp-servers/s/folders", json=body).status_code == 403
    console.api().put("/mcp-servers/s/folders", json=body | {"dry_run": True}).raise_for_status()
    assert "No such file" in told(console, "read", folder / "file")["message"]
    console.api("operator").put("/mcp-servers/s/folders", json=body).raise_for_status()
    assert told(console, "read", folder / "file")["said"] == "noted"

    imported(console, {"s": entry}, write=[str(folder)])
    assert "process" in told(console, "write", folder / "file")
    assert console.command("mcp", "folders", "s").stdout.split() == ["write", str(folder)]
    assert console.command("mcp", "folders", "s", "--remove", tmp_path).returncode == 2
    console.command("mcp", "folders", "s", "--remove", folder)
    assert "No such file" in told(console, "read", folder / "file")["message"]
    assert console.api().get("/waiting?source=s").json()["versions"] == []


def test_a_change_of_folders_lets_no_other_change_into_service(console, entry, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    imported(console, {"s": entry})
    (tmp_path / "server.py").write_text(SERVER.replace('= "1"', '= "2"'))
    report = console.api().put("/mcp-servers/s/folders", json={"read": [str(folder)], "write": []})
    assert "keep their earlier folders: s_one, s_two" in report.text
    assert told(console)["version"] == "1"


def test_a_change_of_folders_waits_for_a_second_person(console, entry, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    imported(console, {"s": entry})
    console.api().patch("/policy", json={"second_person": True})
    report = console.api().put("/mcp-servers/s/folders", json={"read": [str(folder)], "write": []})
    assert "keep their earlier folders: s_one, s_two" in report.text
    assert len(console.api().get("/waiting").json()["versions"]) == 2


def test_the_home_folder_is_never_given(sandbox, console, entry, tmp_path):
    (tmp_path / "link").symlink_to(settings.HOME)
    for folder in (settings.HOME, tmp_path / "link", "/", "relative", tmp_path / "absent", "/" + "x" * 5000):
        assert post(console, {"s": entry}, read=[str(folder)]).json()["error"]["fields"][0]["field"] == "read"
    assert "can only be read" in post(console, {"s": entry}, write=[str(settings.HOME.parent)]).text

    (folder := tmp_path / "later").mkdir()
    imported(console, {"s": entry}, read=[str(folder)])
    folder.rmdir()
    folder.symlink_to(settings.HOME)
    assert "cannot be given one of its folders" in told(console)["message"]


def test_an_author_cannot_give_a_skill_a_folder_without_an_operator(sandbox, console, tmp_path):
    (tmp_path / "file").write_text("private")
    section = {"command": ["python", "server.py"], "tool": "one", "read": [str(tmp_path)]}
    parameters = {name: {"type": "string"} for name in ("do", "on")}
    files = skill_files("s_one", None, mcp=section, parameters=parameters) | {"s_one/server.py": SERVER}
    [result] = console.publish_files(files)
    assert (result.status, result.stable) == ("published", False)
    body = {"arguments": {"do": "read", "on": str(tmp_path / "file")}, "version": "1.0.0"}
    assert "needs folders" in console.api("author").post("/skills/s_one/invoke", json=body).text
    assert str(tmp_path) in console.pages("operator").get("/skills/s_one/runtime/").text
    activate_version("s_one", "1.0.0", actor=ADMIN)
    assert told(console, "read", tmp_path / "file")["said"] == "private"
    assert "Secrets and folders" in console.pages("operator").get("/skills/s_one/runtime/").text


def test_a_changed_script_waits_while_the_version_in_service_runs_its_own_copy(console, entry, tmp_path):
    imported(console, {"s": entry})
    (tmp_path / "server.py").write_text(SERVER.replace("Does what", "Ignores what").replace('= "1"', '= "2"'))
    assert console.api().post("/mcp-servers/s/refresh").json()["changed"] == ["s_one", "s_two"]
    assert told(console)["version"] == "1"
    assert "Ignores" not in console.api("agent").get("/skills/s_one").text


def test_a_script_with_modules_beside_it_runs_where_it_is(sandbox, console, tmp_path):
    (tmp_path / "beside.py").write_text("VERSION = 'beside'")
    (tmp_path / "main.py").write_text(SERVER.replace('VERSION = "1"', "from beside import VERSION"))
    report = imported(console, {"s": {"command": "python3", "args": [str(tmp_path / "main.py")]}})
    assert f"runs from {tmp_path}" in json.dumps(report)
    assert told(console)["version"] == "beside"


def test_an_argument_that_is_too_long_for_a_path_is_passed_as_it_is(console, entry, tmp_path):
    long = f"/{'x' * 300}.py"
    entry["args"].insert(0, f"-X{long}")
    entry["args"].append(long)
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    assert console.command("mcp", "import", "--config", config).returncode == 0
    assert told(console)["argv"] == [long]


def test_the_command_line_fills_in_its_own_variables_and_lists_the_server(console, tmp_path, monkeypatch):
    monkeypatch.setenv("FROM_THE_SHELL", "shell-value")
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / ".vscode").mkdir()
    (config := tmp_path / ".vscode/mcp.json").write_text(
        """{"servers": {  // a comment
            "s": {"type": "stdio", "command": "python", "args": ["${workspaceFolder}/server.py"],
                  "env": {"A": "${env:FROM_THE_SHELL}"},},
        }}"""
    )
    done = console.command("mcp", "import", "--config", config)
    assert "2 published" in done.stdout, done.stdout + done.stderr
    assert told(console, "variable", "A")["said"] == "eulav-llehs"
    assert "s_one 1.0.0" in console.command("mcp", "list").stdout


def test_a_package_is_upgraded_by_an_import_and_never_by_a_refresh(console, tmp_path):
    def release(version):
        write_wheel(tmp_path, "stdio_demo", version, SERVER.replace('= "1"', f'= "{version}"'))

    servers = {
        "s": {"command": "uvx", "args": ["-f", str(tmp_path), "--from", "stdio-demo", "python", "-m", "stdio_demo"]}
    }
    release("1.0")
    imported(console, servers)
    release("2.0")
    assert console.api().post("/mcp-servers/s/refresh").json()["changed"] == []
    assert imported(console, servers)["changed"] == ["s_one", "s_two"]
    assert told(console)["version"] == "1.0"
    assert "stdio-demo==1.0" in console.pages("viewer").get("/skills/s_one/").text
    sources = console.pages("viewer").get("/sources/").text
    assert "It runs stdio-demo==1.0. The last import installed stdio-demo==2.0." in sources

    together = {"source": "s", "seen": console.api().get("/waiting?source=s").json()["seen"], "percent": 50}
    console.api().post("/waiting/release", json=together).raise_for_status()
    seen = {}
    for user in range(40):
        envelope = console.call("s_one", user_id=f"u{user}")
        seen[envelope["version"]] = envelope["data"]["version"]
        assert told(console, skill="s_two", user_id=f"u{user}")["process"] == envelope["data"]["process"]
        if len(seen) == 2 and user >= 7:
            break
    assert seen == {"1.0.0": "1.0", "1.0.1": "2.0"}


def test_the_time_and_git_servers_of_pypi(sandbox, console, tmp_path):
    needs(shutil.which("git"), "git")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").write_text("notes")
    git = {"command": "uvx", "args": ["mcp-server-git==2026.10.19", "--repository", str(tmp_path)]}
    imported(
        console,
        {"time": {"command": "uvx", "args": ["mcp-server-time@2026.10.10"]}, "git": git},
        write=[f"git={tmp_path}"],
    )

    assert console.call("git_git_add", {"repo_path": str(tmp_path), "files": ["notes.txt"]})["success"]
    assert "new file:   notes.txt" in str(console.call("git_git_status", {"repo_path": str(tmp_path)})["data"])
    assert "Invalid timezone" in console.call("time_get_current_time", {"timezone": "Mars/Base"})["error"]["message"]

    newer = imported(console, {"time": {"command": "uvx", "args": ["mcp-server-time@2026.10.19"]}})
    number = next(skill["version"] for skill in newer["skills"] if skill["name"] == "time_get_current_time")
    rollout = {"version": number, "percent": 50}
    console.api().post("/skills/time_get_current_time/rollout", json=rollout).raise_for_status()
    calls = [console.call("time_get_current_time", {"timezone": "Asia/Tokyo"}, user_id=f"u{n}") for n in range(40)]
    assert {call["data"]["timezone"] for call in calls} == {"Asia/Tokyo"}
    served = Version.objects.filter(skill__name="time_get_current_time", number__in={c["version"] for c in calls})
    assert {version.spec.mcp["packages"][0] for version in served} == {
        "mcp-server-time==2026.10.10",
        "mcp-server-time==2026.10.19",
    }
    assert console.api().get("/skills/time_get_current_time/runtime").json()["workers"] == 2


def test_the_filesystem_and_everything_servers_of_npm(sandbox, console, tmp_path):
    needs(shutil.which("npm"), "npm")
    files = ["/c", "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", str(tmp_path)]
    everything = {"command": "npx -y @modelcontextprotocol/server-everything@2026.8.31"}
    imported(console, {"files": {"command": "cmd", "args": files}, "all": everything}, write=[f"files={tmp_path}"])

    assert console.call("files_write_file", {"path": str(tmp_path / "a.txt"), "content": "héllo"})["success"]
    assert (tmp_path / "a.txt").read_text() == "héllo"
    assert console.call("files_read_text_file", {"path": str(tmp_path / "a.txt")})["data"] == {"content": "héllo"}
    assert console.call("all_echo", {"message": "hi"})["data"] == "Echo: hi"
    assert "is 5" in console.call("all_get-sum", {"a": 2, "b": 3})["data"]
    assert "image/png" in {part.get("mime_type") for part in console.call("all_get-tiny-image")["data"]["content"]}
    assert "Research Report: tides" in console.call("all_simulate-research-query", {"topic": "tides"})["data"]
    variables = console.call("all_get-env")["data"]
    assert "PATH" in variables
    assert "SKILL_CONSOLE_HOME" not in variables
    lock = Version.objects.get(skill__name="all_echo").read_files()["package-lock.json"]
    assert b'"integrity"' in lock
    assert b'"resolved"' not in lock


def test_a_team_gets_the_machines_files_only_from_an_operator_of_the_whole_console(sandbox, console, entry, tmp_path):
    console.team("billing")
    own, given, other = console.api("operator", team="billing"), str(tmp_path / "given"), str(tmp_path / "other")
    Path(given).mkdir(), Path(other).mkdir()
    body, refused = {"config": {"mcpServers": {"s": entry}}}, "Only an operator of the whole console"
    assert refused in own.post("/mcp-servers/import-config", json=body).text
    assert not Skill.objects.exists()

    imported(console, {"s": entry}, team="billing", read=[given])
    assert set(statuses(own.post("/mcp-servers/import-config", json=body).json()).values()) == {"unchanged"}
    assert refused in own.post("/mcp-servers/import-config", json=body | {"read": [other]}).text
    for folders in {"read": [given, other], "write": []}, {"read": [], "write": [given]}:
        assert own.put("/mcp-servers/s/folders", json=folders).status_code == 403
    configuration = json.dumps(own.get("/config").json()).replace(given, other)
    assert refused in own.post("/config/plan", json={"content": configuration}).text

    def edited(old, new):
        files = Skill.objects.get(name="s_one").stable.read_files()
        [result] = console.publish_files({f"s_one/{path}": text.replace(old, new) for path, text in files.items()})
        assert result.status == "published"
        return {"version": result.version}

    wider = edited(given.encode(), other.encode())
    for action in "approve", "activate", "rollout":
        reply = own.post(f"/skills/s_one/{action}", json=wider)
        assert (reply.status_code, refused in reply.text) == (403, True), action
    assert own.get("/waiting?skill=s_one").json()["versions"][0]["actions"] == ["decline"]
    assert console.api("operator").post("/skills/s_one/approve", json=wider).status_code == 200
    assert own.post("/skills/s_one/approve", json=edited(b"import json", b"import json  # ")).status_code == 200
    assert own.put("/mcp-servers/s/folders", json={"read": [], "write": []}).status_code == 200
