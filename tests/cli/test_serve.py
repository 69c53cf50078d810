import json
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import psutil

from tests.console import eventually, run_command, served, skill_files, write_files

SLOW = """
import pathlib, time

def run(params):
    pathlib.Path(params["text"]).touch()
    time.sleep(1)
    return "done"
"""


def client(server, key):
    return httpx2.Client(base_url=server.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60)


def running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def test_a_kill_loses_no_answered_call_and_leaves_no_worker_and_a_stop_drains(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home")}
    write_files(tmp_path / "skills", skill_files() | skill_files("slow", SLOW))
    key = run_command("key", "create", "load", "--role", "agent", env=env).stdout.removesuffix("\n")
    answered = []

    def call_until_it_dies():
        with suppress(httpx2.TransportError), client(server, key) as http:
            while True:
                answered.append(http.post("/api/v1/skills/echo/invoke").raise_for_status().json()["call_id"])

    with served(env, cwd=tmp_path) as server:
        assert "published echo 1.0.0" in server.printed
        link = next(line for line in server.stdout if "first admin" in line).split()[-1]
        assert httpx2.get(link, trust_env=False).status_code == 200
        threads = [threading.Thread(target=call_until_it_dies) for _ in range(6)]
        for thread in threads:
            thread.start()
        eventually(lambda: len(answered) > 200)
        workers = psutil.Process(server.pid).children(recursive=True)
        server.kill()
        for thread in threads:
            thread.join()
    assert workers
    eventually(lambda: not running(workers))
    with closing(sqlite3.connect(tmp_path / "home" / "console.sqlite3")) as database:
        assert set(answered) <= {call_id for (call_id,) in database.execute("SELECT id FROM skillapp_call")}

    with served(env, "--workers", 2, cwd=tmp_path) as server, client(server, key) as http, ThreadPoolExecutor() as pool:
        assert "2 unchanged" in server.printed
        body = {"arguments": {"text": str(tmp_path / "begun")}}
        under_way = pool.submit(http.post, "/api/v1/skills/slow/invoke", json=body)
        eventually((tmp_path / "begun").exists)
        server.terminate()
        assert under_way.result().json()["data"] == "done"


def test_killing_the_supervisor_ends_every_process_and_frees_the_port(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home")}
    write_files(tmp_path / "skills", skill_files("slow", SLOW))
    key = run_command("key", "create", "load", "--role", "agent", env=env).stdout.removesuffix("\n")
    with served(env, "--workers", 2, cwd=tmp_path) as server, client(server, key) as http, ThreadPoolExecutor() as pool:
        body = {"arguments": {"text": str(tmp_path / "begun")}}
        under_way = pool.submit(http.post, "/api/v1/skills/slow/invoke", json=body)
        eventually((tmp_path / "begun").exists)
        descendants = psutil.Process(server.pid).children(recursive=True)
        server.kill()
        try:
            assert under_way.result().json()["data"] == "done"
            eventually(lambda: not running(descendants), 60)
        finally:
            for process in running(descendants):
                process.kill()
    socket.create_server(("127.0.0.1", httpx2.URL(server.url).port)).close()


def test_run_calls_a_skill_with_no_database_and_exits_by_how_it_went(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home")}
    folder = write_files(tmp_path, skill_files()) / "echo"
    fine = run_command("run", folder, "--args", '{"text": "你好"}', env=env)
    assert (fine.returncode, json.loads(fine.stdout)["data"]) == (0, {"text": "你好"})
    wrong = run_command("run", folder, "--args", '{"txet": "x"}', env=env)
    assert (wrong.returncode, json.loads(wrong.stdout)["outcome"]) == (1, "invalid")
    assert run_command("run", folder, "--args", "{", env=env).returncode == 2
    assert not (tmp_path / "home" / "console.sqlite3").exists()


def test_help_and_run_load_neither_django_nor_the_server(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home"), "PYTHONPROFILEIMPORTTIME": "1"}
    for arguments in (["--help"], ["run", write_files(tmp_path, skill_files()) / "echo"]):
        done = run_command(*arguments, env=env)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "typer" in imported
        assert not imported & {"django", "uvicorn", "mcp", "openai", "numpy"}


def test_a_bad_disk_budget_stops_the_server_at_start(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home"), "SKILL_CONSOLE_KEEP_PAYLOAD_BYTES": "2GB"}
    ended = run_command("serve", "--port", "0", env=env, cwd=tmp_path, timeout=120)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "SKILL_CONSOLE_KEEP_PAYLOAD_BYTES is '2GB'" in ended.stderr
