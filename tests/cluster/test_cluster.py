"""Two servers, two worker nodes, PostgreSQL and Redis. One test walks through the promises, to start them only once."""

import base64
import json
import re
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
import psycopg
import pytest
import redis

from tests.cluster.deployment import cluster, until
from tests.console import PASSWORD, needs, skill_files
from tests.services import find_postgres, find_redis
from tests.workers import npm_archive, write_wheel
from tests.workflows.flows import flow_files, step

CONNECTIONS = 5
NOTES = """
import os, time
from skillapp.sdk import progress

def run(params):
    progress(1, 2, params["text"])
    with open(f"{SHARED}/ran", "a") as ran:
        ran.write(params["text"] + "\\n")
    while params["text"].startswith("held") and not os.path.exists(f"{SHARED}/{params['text']}"):
        time.sleep(0.05)
    return params
"""
LOADS_SLOWLY = """
while os.path.exists(f"{SHARED}/hold-loading"):
    time.sleep(0.05)
"""
GREETS = "import os, greeter\ndef run(params): return [greeter.VERSION, params['text'], len(os.environ['TOKEN'])]"


class Scene:
    def __init__(self, running, threads):
        self.cluster, self._threads = running, threads
        self.apis = [server.client(running.key) for server in running.servers]
        self.browser = signed_in(self)
        self.approvers = [self._approver(server) for server in running.servers]

    def _approver(self, server):
        key = self.apis[0].post("/keys", json={"name": f"approver-{server.name}", "role": "operator"}).json()["key"]
        api = server.client(key)
        until(lambda: api.get("/approvals").is_success)
        return api

    def call(self, server, skill, text, key="", **fields):
        body, headers = {"arguments": {"text": text}} | fields, {"Idempotency-Key": key} if key else {}
        return self.apis[server].post(f"/skills/{skill}/invoke", json=body, headers=headers)

    def begin(self, *call, **fields):
        return self._threads.submit(self.call, *call, **fields)

    def runs(self, start):
        ran = self.cluster.shared / "ran"
        return sum(line.startswith(start) for line in ran.read_text().splitlines()) if ran.exists() else 0

    def let_go(self, text):
        (self.cluster.shared / text).touch()

    def get(self, path):
        return self.apis[1].get(path).json()

    def worker_running(self, skill):
        [node] = until(lambda: [node for node in self.get("/status")["cluster"]["nodes"] if skill in node["workers"]])
        return next(worker for worker in self.cluster.workers if worker.process.pid == node["pid"])

    def connections(self):
        with psycopg.connect(self.cluster.postgres.url) as database:
            count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'skill-console'"
            return database.execute(count).fetchone()[0]


def skills(shared):
    def notes(name, **fields):
        return skill_files(name, f"SHARED = {str(shared)!r}\n{NOTES}", timeout=120, **fields)

    steps = [step("first", "note", text="step-one"), step("second", "look", text="held-step", needs=["first"])]
    return {
        **notes("note", version="1.0.0"),
        **notes("capped", max_concurrency=2),
        **notes("doomed"),
        **notes("guarded", approval=True),
        **skill_files("draw", "def run(params): return [params['text'].encode() * 200_000]"),
        **skill_files("cold", f"SHARED = {str(shared)!r}\n{NOTES}{LOADS_SLOWLY}", timeout=6),
        **notes("look", effects="read"),
        **flow_files("flow", steps, timeout=120),
    }


@pytest.mark.timeout(900)
def test_a_cluster_keeps_the_promises_of_one_machine(tmp_path, monkeypatch):
    needs(find_postgres(), "PostgreSQL")
    needs(find_redis(), "Redis")
    needs(shutil.which("npm"), "Node")
    write_wheel(tmp_path / "wheels", "greeter", "1.0")
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    deployed = cluster(tmp_path, skills(tmp_path / "shared"), durable=False, DATABASE_CONNECTIONS=CONNECTIONS)
    with ThreadPoolExecutor(16) as threads, deployed as running:
        scene = Scene(running, threads)
        packages_are_installed_on_worker_nodes_before_any_call(scene)
        a_command_runs_on_a_worker_node_with_its_npm_packages(scene)
        a_local_mcp_server_runs_on_a_worker_node_with_its_package_secret_and_folder(scene)
        a_file_from_a_worker_node_is_served_by_the_other_server(scene)
        the_broker_sees_nothing_in_the_clear(scene)
        a_message_that_comes_again_runs_nothing(scene)
        one_cap_holds_for_all_servers(scene)
        no_write_starts_on_a_node_that_was_ready_too_late(scene)
        a_draft_reaches_a_worker_node_without_being_published(scene)
        an_idempotency_key_holds_across_servers(scene)
        a_call_that_both_servers_are_asked_for_and_approve_runs_once(scene)
        a_switch_reaches_the_other_server(scene)
        progress_and_cancelling_cross_servers_and_nodes(scene)
        a_verdict_and_the_metrics_count_the_calls_of_all_servers(scene)
        every_kind_of_work_gives_its_connection_back(scene)
        connections_stay_within_their_bound(scene)
        the_other_server_takes_over_runs_and_timed_work(scene)
        a_write_whose_node_died_has_an_unknown_effect(scene)
        service_returns_after_the_broker_and_the_database_restart(scene)
        a_stopping_node_finishes_its_work_and_then_nothing_starts(scene)
        running.stop()
        until(lambda: scene.connections() == 0)
        assert not [node.name for node in running.nodes if "Traceback" in node.log.read_text()]


@contextmanager
def overheard(scene):
    """Every command that the broker gets meanwhile."""
    commands, broker = [], redis.Redis.from_url(scene.cluster.redis.url)
    with broker.monitor() as monitor:

        def listen():
            while (command := monitor.next_command()["command"]) != "ECHO enough":
                commands.append(command)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield commands
        broker.echo("enough")
        listener.join()


def holds_no_code(server):
    return {path.name for path in server.home.glob("cache/*")} <= {"uploads"}


def packages_are_installed_on_worker_nodes_before_any_call(scene):
    scene.apis[0].put("/secrets/TOKEN", json={"value": "a-secret-token"}).raise_for_status()
    scene.cluster.publish(skill_files("greet", GREETS, secrets=["TOKEN"]) | {"greet/requirements.txt": "greeter"})
    scene.apis[0].post("/skills/greet/activate", json={"version": "1.0.0"}).raise_for_status()
    for worker in scene.cluster.workers:
        until(lambda worker=worker: list(worker.home.glob("cache/environments/[!.]*/greeter*")))
    assert until(lambda: scene.call(1, "greet", "hello").json()["data"]) == ["1.0", "hello", 14]
    assert holds_no_code(scene.cluster.servers[1])


def a_command_runs_on_a_worker_node_with_its_npm_packages(scene):
    files = {
        "relay/handler.mjs": "import {word} from 'greeter'; console.log(word, process.env.TOKEN.length);",
        "relay/package.json": '{"dependencies": {"greeter": "file:greeter.tgz"}}',
        "relay/greeter.tgz": npm_archive("greeter", {"index.js": "exports.word = 'hi';"}),
    }
    scene.cluster.publish(skill_files("relay", None, command=["node", "handler.mjs"], secrets=["TOKEN"]) | files)
    scene.apis[0].post("/skills/relay/activate", json={"version": "1.0.0"}).raise_for_status()
    for worker in scene.cluster.workers:
        until(lambda worker=worker: list(worker.home.glob("cache/environments/[!.]*/node_modules/greeter")))
    assert until(lambda: scene.call(1, "relay", "hello").json()["data"]) == "hi 14"
    assert holds_no_code(scene.cluster.servers[1])


def a_file_from_a_worker_node_is_served_by_the_other_server(scene):
    [file] = scene.call(0, "draw", "abc").json()["data"]
    assert scene.apis[1].get(file["url"].partition("/api/v1")[2]).content == b"abc" * 200_000


def a_local_mcp_server_runs_on_a_worker_node_with_its_package_secret_and_folder(scene):
    root = scene.cluster.folder
    write_wheel(root / "wheels", "stdio_demo", "1.0", (Path(__file__).parents[1] / "kinds/stdio_server.py").read_text())
    (root / "given").mkdir()
    entry = {
        "command": "uvx",
        "args": ["--from", "stdio-demo", "python", "-m", "stdio_demo"],
        "env": {"A": "hunter-two"},
    }
    body = {"config": {"mcpServers": {"local": entry}}, "write": [str(root / "given")]}
    report = scene.apis[0].post("/mcp-servers/import-config", json=body).json()
    assert [skill["stable"] for skill in report["skills"]] == [True, True], str(report)
    for worker in scene.cluster.workers:
        until(lambda worker=worker: list(worker.home.glob("cache/environments/[!.]*/stdio_demo*")))

    def told(user, do, on=""):
        body = {"arguments": {"do": do, "on": on}, "user_id": user}
        return scene.apis[1].post("/skills/local_one/invoke", json=body).json()["data"]

    assert until(lambda: told("u1", "variable", "A"))["said"] == "owt-retnuh"
    told("u1", "write", str(root / "given/file"))
    assert (root / "given/file").read_text() == "written"
    assert told("u1", "note", "mine")["notes"] == ["mine"]
    assert [told("u2", "")["notes"] for _ in range(4)] == [[]] * 4
    assert told("u1", "die") is None
    assert told("u1", "")
    assert holds_no_code(scene.cluster.servers[1])


def the_broker_sees_nothing_in_the_clear(scene):
    with overheard(scene) as commands:
        assert scene.call(0, "greet", "a-private-argument").json()["success"]
    offer = next(command for command in commands if command.startswith("LPUSH"))
    body = base64.b64decode(re.search(r'"body": "([^"]+)"', offer)[1]).decode()
    assert not re.search("a-private-argument|a-secret-token", " ".join([*commands, body]))


def a_message_that_comes_again_runs_nothing(scene):
    broker = redis.Redis.from_url(scene.cluster.redis.url)

    def repeat_all():
        pushed = [command.split(" ", 2)[1:] for command in commands if command.upper().startswith(("LPUSH", "RPUSH"))]
        assert len(pushed) >= 3
        for key, message in pushed * 2:
            broker.rpush(key, message)
        until(lambda: not any(broker.llen(key) for key, _ in pushed))

    with overheard(scene) as commands:
        call = scene.begin(0, "note", "held-once")
        until(lambda: scene.runs("held-once"))
    repeat_all()
    scene.let_go("held-once")
    assert call.result().json()["success"]
    repeat_all()
    assert scene.call(0, "note", "after").json()["success"]
    assert scene.runs("held-once") == 1


def one_cap_holds_for_all_servers(scene):
    def load():
        state = scene.get("/skills/capped/runtime")
        return state["running"], state["waiting"], state["workers"]

    calls = [scene.begin(number % 2, "capped", "held-capped") for number in range(8)]
    until(lambda: load() == (2, 6, 2) and scene.runs("held-capped") >= 2)
    assert scene.runs("held-capped") == 2
    page = scene.browser.get("/status/").text
    assert all(f":{node.process.pid}<" in page for node in scene.cluster.nodes)
    status = scene.get("/status")
    budgets = [node["limits"]["total_memory_mb"] for node in status["cluster"]["nodes"] if node["role"] == "worker"]
    assert status["workers"]["limits"]["total_memory_mb"] == sum(budgets) > 0
    scene.let_go("held-capped")
    assert all(call.result().json()["success"] for call in calls)


def no_write_starts_on_a_node_that_was_ready_too_late(scene):
    hold = scene.cluster.shared / "hold-loading"
    hold.touch()
    call = scene.begin(0, "cold", "too-late")
    scene.worker_running("cold")
    time.sleep(3.5)  # over half of its timeout
    hold.unlink()
    assert (call.result().status_code, scene.runs("too-late")) == (503, 0)


def signed_in(scene):
    """On one server, and then browsing on the other."""
    account = {"username": "author", "password": PASSWORD}
    scene.apis[0].post("/users", json={"name": "author", "password": PASSWORD, "role": "author"}).raise_for_status()
    browser = httpx2.Client(base_url=scene.cluster.servers[0].url, timeout=120, verify=False, trust_env=False)
    form = browser.get("/status/", follow_redirects=True)
    browser.post(form.url, data=account | {"csrfmiddlewaretoken": browser.cookies["skill_console_csrf"]})
    browser.base_url = scene.cluster.servers[1].url
    return browser


def a_draft_reaches_a_worker_node_without_being_published(scene):
    page = scene.browser.get("/skills/note/edit/").text
    draft = json.loads(re.search(r'draft" type="application/json">(.*?)</script>', page)[1])
    edited = {"path": "main.py", "text": "def run(params): return 'draft-' + 'ran'", "digest": "", "data": ""}
    draft["files"] = [edited if file["path"] == "main.py" else file | {"text": ""} for file in draft["files"]]
    headers = {"HX-Request": "true", "X-CSRFToken": scene.browser.cookies["skill_console_csrf"]}
    form = {"draft": json.dumps(draft), "arguments": "{}"}
    assert "draft-ran" in scene.browser.post("/editor/run/", data=form, headers=headers).text


def an_idempotency_key_holds_across_servers(scene):
    calls = [scene.begin(number % 2, "note", "keyed", key="one-key") for number in range(6)]
    assert len({call.result().json()["call_id"] for call in calls}) == 1
    assert scene.runs("keyed") == 1


def a_call_that_both_servers_are_asked_for_and_approve_runs_once(scene):
    repeats = [scene.begin(number % 2, "guarded", "approved-once") for number in range(6)]
    [call_id] = {repeat.result().json()["call_id"] for repeat in repeats}
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda api: api.post(f"/calls/{call_id}/approve"), scene.approvers * 2))
    assert [reply.status_code for reply in replies] in ([200, 409] * 2, [409, 200] * 2)
    assert scene.get(f"/calls/{call_id}/result?wait=60")["success"]
    assert (scene.runs("approved-once"), len(scene.get("/calls?skill=guarded")["items"])) == (1, 1)


def a_switch_reaches_the_other_server(scene):
    scene.apis[0].post("/skills/note/disable").raise_for_status()
    until(lambda: scene.call(1, "note", "switch").status_code == 409)
    scene.apis[1].post("/skills/note/enable").raise_for_status()
    until(lambda: scene.call(0, "note", "switch").status_code == 200)


def a_verdict_and_the_metrics_count_the_calls_of_all_servers(scene):
    scene.cluster.publish(skill_files("note", "def run(params): raise OSError", version="1.0.1"))
    scene.apis[0].post("/skills/note/rollout", json={"version": "1.0.1", "percent": 30}).raise_for_status()
    users = iter(range(10_000))

    def call_both():
        for server in (0, 1):
            scene.call(server, "note", "released", user_id=f"user-{next(users)}")
        return scene.get("/skills/note/rollout")["verdict"]["status"] == "worse"

    until(call_both, pause=0)
    for server, api in zip(scene.cluster.servers, scene.apis, strict=True):
        assert 'outcome="ok",skill="capped",version="1.0.0"} 8.0' in api.get(f"{server.url}/metrics").text


def every_kind_of_work_gives_its_connection_back(scene):
    """One that did not would have emptied the pool by the last round, and the next would get 503."""
    api, url = scene.apis[0], scene.cluster.servers[0].url
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    scene.call(0, "look", "to-replay").raise_for_status()
    scene.cluster.publish(skill_files("look", effects="read", version="1.0.1", timeout=120))
    for _ in range(CONNECTIONS):
        scene.cluster.publish(skill_files("look", effects="read", version="1.0.1", timeout=120), "unchanged")
        api.post("/skills/look/versions/1.0.1/replay", json={}).raise_for_status()
        api.post("/skills/look/gates", json={"version": "1.0.1", "gates": ["routing"]}).raise_for_status()
        api.post("/search", json={"query": "look"}).raise_for_status()
        api.post(f"{url}/mcp", json=listing, headers={"Accept": "application/json"}).raise_for_status()
        with api.stream("GET", "/logs") as abandoned:
            abandoned.raise_for_status()


def connections_stay_within_their_bound(scene):
    calls = [scene.begin(number % 2, "look", "many", key=f"key-{number}") for number in range(32)]
    assert all(call.result().json()["success"] for call in calls)
    for node in (*scene.cluster.servers, *scene.cluster.workers):
        ports = [each.raddr.port for each in psutil.Process(node.process.pid).net_connections() if each.raddr]
        assert 1 <= ports.count(scene.cluster.postgres.port) <= CONNECTIONS, node.name


def the_other_server_takes_over_runs_and_timed_work(scene):
    scene.apis[0].patch("/skills/note/rollout", json={"percent": 0}).raise_for_status()
    scene.begin(0, "flow", "")
    until(lambda: scene.runs("held-step"))
    scene.cluster.servers[0].stop(signal.SIGKILL)
    scene.let_go("held-step")
    [run] = scene.get("/runs")["items"]
    assert scene.apis[1].post(f"/runs/{run['id']}/resume").json()["success"]
    assert scene.runs("step-one") == 1
    scene.apis[1].patch("/skills/note/rollout", json={"auto": True}).raise_for_status()
    until(lambda: scene.get("/skills/note/rollout")["state"] == "aborted")


def progress_and_cancelling_cross_servers_and_nodes(scene):
    reply = scene.begin(0, "doomed", "held-until-cancelled")
    [call] = until(lambda: [call for call in scene.get("/running-calls?skill=doomed")["items"] if call["progress"]])
    assert call["progress"] == {"done": 1, "total": 2, "message": "held-until-cancelled"}
    scene.worker_running("doomed")
    scene.apis[1].post(f"/calls/{call['id']}/cancel").raise_for_status()
    assert reply.result().json()["error"]["code"] == "CALL_CANCELLED"
    until(lambda: not any("doomed" in node["workers"] for node in scene.get("/status")["cluster"]["nodes"]))


def a_write_whose_node_died_has_an_unknown_effect(scene):
    call = scene.begin(1, "doomed", "held-doomed")
    until(lambda: scene.runs("held-doomed"))
    scene.worker_running("doomed").stop(signal.SIGKILL)
    assert scene.call(1, "note", "meanwhile").json()["success"]
    error = call.result().json()["error"]
    assert (call.result().status_code, error["retryable"], scene.runs("held-doomed")) == (200, False, 1)
    assert "effect is unknown" in error["hint"]


def service_returns_after_the_broker_and_the_database_restart(scene):
    call = scene.begin(1, "note", "held-through")
    until(lambda: scene.runs("held-through"))
    scene.cluster.redis.stop()
    refused = scene.call(1, "note", "no-broker")
    assert (refused.status_code, refused.json()["error"]["message"]) == (503, "The broker cannot be reached.")
    assert scene.cluster.servers[1].health().status_code == 503
    scene.let_go("held-through")
    scene.cluster.redis.start()
    assert call.result().json()["success"]
    call_id = scene.call(1, "guarded", "held-approved").json()["call_id"]
    scene.approvers[1].post(f"/calls/{call_id}/approve").raise_for_status()
    until(lambda: scene.runs("held-approved"))
    scene.cluster.postgres.stop()
    scene.let_go("held-approved")
    scene.cluster.postgres.start()
    until(lambda: scene.get(f"/calls/{call_id}/result").get("outcome") not in (None, "waiting"))
    assert scene.get(f"/calls/{call_id}/result")["outcome"] == "ok"
    assert scene.runs("held-approved") == 1
    until(lambda: scene.call(1, "note", "back", key="back").json()["success"])
    assert (scene.runs("no-broker"), scene.runs("back")) == (0, 1)


def a_stopping_node_finishes_its_work_and_then_nothing_starts(scene):
    call = scene.begin(1, "note", "held-draining")
    until(lambda: scene.runs("held-draining"))
    [last] = [worker for worker in scene.cluster.workers if worker.process.poll() is None]
    last.process.terminate()
    until(lambda: scene.get("/status")["cluster"]["worker_nodes"] == 0)
    refused = scene.call(1, "note", "no-node")
    scene.let_go("held-draining")
    assert call.result().json()["success"]
    assert last.process.wait() == 0
    assert (refused.status_code, refused.json()["error"]["message"]) == (503, "No worker node is running.")
    assert scene.runs("no-node") == 0
