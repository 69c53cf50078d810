"""A worker's memory, processes and share of the budget. Every skill here stops by itself at a few hundred megabytes."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from skillapp.execution.attempt import Ending, Job
from skillapp.execution.options import SandboxMode, WorkerOptions
from skillapp.execution.probe import Probe
from skillapp.execution.sandbox import libraries
from skillapp.execution.watchdog.budget import Holding, cgroup_limits, choose_to_end
from skillapp.execution.watchdog.ledger import Ledger, excess_of
from skillapp.spec.diagnostics import Unloadable
from skillapp.spec.model import Entry
from tests.workers import PATIENT, living, python_skill, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limits")

TOOLS = """
import mmap, os, subprocess, sys, tempfile, time

kept = []

def hold(mb):
    kept.append(b"x" * (mb << 20))

def fill(file, mb):
    kept.append(file)
    for _ in range(mb):
        file.write(b"x" * (1 << 20))
    file.flush()

def named(folder=None):
    return tempfile.NamedTemporaryFile(dir=folder, delete=False)

def children(count, mb=0):
    for _ in range(count):
        if os.fork() == 0:
            hold(mb)
            time.sleep(60)
            os._exit(0)

def orphan(mb):
    if os.fork() == 0:
        children(1, mb)
        os._exit(0)
    os.wait()

def run(params):
    exec(params.get("do", ""), globals())
    time.sleep(params.get("then", 0))
    return globals().pop("result", "fine")
"""
SKILL = python_skill(TOOLS, memory_mb=100)
OVER_MEMORY = "The skill ran out of memory. Its limit is 100 MB, with its child processes and temporary files."


def stopped(workers, action, code=SKILL):
    """Returns what the caller is told of a call that does this, and then waits."""
    reply = workers.call(code, {"do": action, "then": PATIENT / 2})
    assert reply.ending is Ending.CRASHED, action
    return reply.message


def program(style, *command):
    entry = Entry(file="main.py", style=style, name="program", command=command)
    return replace(SKILL, spec=SKILL.spec.model_copy(update={"entry": entry}))


def test_memory_counts_children_and_temporary_files(make_workers, either_isolation):
    workers = make_workers(sandbox=either_isolation)
    actions = [
        "children(3, 40)",
        "hold(55); fill(named(), 55); kept.pop().close()",
        "hold(55); fill(tempfile.TemporaryFile(), 55)",
        "hold(55); fill(open(os.memfd_create('held'), 'wb'), 55)",
        "orphan(55); hold(55)",
        "fill(named(), 150)",
    ]
    if either_isolation is not SandboxMode.OFF:
        actions.append("fill(named('/tmp'), 55); fill(named('/dev/shm'), 55)")
    for action in actions:
        assert stopped(workers, action) == OVER_MEMORY, action
    assert workers.call(SKILL).data == "fine"


def test_memory_that_is_shared_counts_once(make_workers, either_isolation):
    workers = make_workers(sandbox=either_isolation)
    forked = "hold(50); children(8); [subprocess.run('true') for _ in range(20)]"
    assert workers.call(SKILL, {"do": forked, "then": 0.2}).data == "fine"
    mapped = "file = named(); fill(file, 55); shown = mmap.mmap(file.fileno(), 0); shown.find(b'y')"
    assert workers.call(SKILL, {"do": mapped, "then": 0.2}, environment={"ANOTHER": "worker"}).data == "fine"


def test_processes_are_capped_and_all_end(make_workers, either_isolation):
    workers = make_workers(sandbox=either_isolation, max_processes=6)
    assert workers.call(SKILL, {"do": "children(5)", "then": 0.1}).data == "fine"
    started = [each for each in psutil.Process().children(recursive=True) if "watchdog" not in str(each.cmdline())]
    message = stopped(workers, "children(1)")
    assert message == "The skill started too many processes. The limit is 6 (SKILL_CONSOLE_MAX_WORKER_PROCESSES)."
    workers.until(lambda: len(started) - len(living(started)) >= 6)


def test_the_limit_holds_for_commands_servers_and_code_that_is_loading(make_workers, either_isolation, tmp_path):
    workers = make_workers(sandbox=either_isolation)
    greedy = [sys.executable, "-ISc", f"{TOOLS}\nchildren(3, 40); time.sleep(30)"]
    assert workers.call(program("command", *greedy)).message == OVER_MEMORY
    filling = program("command", "sh", "-c", 'head -c 150000000 /dev/zero > "$(mktemp)" && sleep 30')
    assert make_workers(sandbox=either_isolation).call(filling).message == OVER_MEMORY
    server = workers.call(program("mcp", *greedy))
    assert (server.ending, server.message) == (Ending.UNREACHABLE, OVER_MEMORY)
    loading = python_skill(f"{TOOLS}\nchildren(3, 40); time.sleep(30)", memory_mb=100)
    with pytest.raises(Unloadable) as refused:
        Probe(tmp_path, WorkerOptions(sandbox=either_isolation)).try_entry(loading.read_files(), loading.spec)
    assert OVER_MEMORY in str(refused.value.problems[0])


def test_without_a_sandbox_the_temporary_folder_goes_with_its_worker(make_workers):
    workers = make_workers()
    file = Path(workers.call(SKILL, {"do": "result = named().name"}).data)
    assert file.exists()
    workers.call(SKILL, {"do": "os._exit(1)"})
    assert not file.parent.exists()


def test_past_the_budget_idle_workers_go_first_and_then_the_largest(make_workers, either_isolation, tmp_path):
    workers = make_workers(sandbox=either_isolation, total_memory_mb=200, writable=(tmp_path,))
    idle, small, hog = (python_skill(TOOLS, name=name) for name in ("idle", "small", "hog"))
    workers.call(idle, {"do": "hold(100)"})
    waiting = f"open('{tmp_path}/began', 'w')\nwhile not os.path.exists('{tmp_path}/done'): time.sleep(0.02)"

    async def scene():
        beside = asyncio.create_task(workers.pool.run(Job(small, {"do": waiting}, PATIENT)))
        await until((tmp_path / "began").exists)
        # The wait is for the idle worker's end, so this one is never idle while the budget is passed.
        first = f"hold(120)\nwhile not os.path.exists('{tmp_path}/room'): time.sleep(0.02)\nhold(120)"
        growing = asyncio.create_task(workers.pool.run(Job(hog, {"do": first, "then": PATIENT / 2}, PATIENT)))
        await until(lambda: "idle" not in workers.pool.workers_by_skill())
        assert not growing.done()
        (tmp_path / "room").touch()
        await growing
        (tmp_path / "done").touch()
        return growing.result(), await beside

    stopped_reply, small_reply = workers.run(scene())
    assert "all skills together passed 200 MB" in stopped_reply.message
    assert small_reply.data == "fine"


def test_the_processes_of_one_home_share_the_budget(make_workers, tmp_path):
    (tmp_path / "home").mkdir()
    workers = make_workers(total_memory_mb=200, hidden=(tmp_path / "home",))
    other, dead = Ledger(str(workers.pool.options.ledger)), workers.pool.options.ledger / "dead"
    dead.write_bytes((1 << 40).to_bytes(8))
    other.write(150 << 20)
    try:
        assert workers.call(python_skill(TOOLS), {"do": "hold(70)", "then": 0.2}).data == "fine"
        assert "passed 200 MB" in stopped(workers, "hold(50)", python_skill(TOOLS))
    finally:
        other.close()
    assert not dead.exists()


def test_a_watchdog_that_dies_is_replaced(make_workers):
    workers = make_workers(total_memory_mb=4321)
    workers.call(SKILL)
    [watchdog] = [child for child in psutil.Process().children() if str(4321 << 20) in child.cmdline()]
    watchdog.kill()
    assert stopped(workers, "children(3, 40)") == OVER_MEMORY


def test_which_workers_make_room():
    hog, its_other = Holding(1, "hog", 400, None), Holding(2, "hog", 300, None)
    large, in_use, unused = Holding(3, "large", 500, None), Holding(4, "echo", 9, 0.1), Holding(5, "rare", 9, 60)
    resting = Holding(6, "model", 200, 0.1)
    holdings = [in_use, large, its_other, unused, hog, resting]
    assert choose_to_end(holdings, 0, 1000) == []
    assert choose_to_end(holdings, 200, 1000) == [resting]
    assert choose_to_end(holdings, 700, 1000) == [resting, unused, hog, large]
    assert [excess_of(900, [], 1000), excess_of(900, [300], 1000), excess_of(400, [900], 1000)] == [0, 200, 0]


def test_the_default_budget_heeds_a_containers_or_a_units_limit(tmp_path):
    for path, text in {
        "membership": "0::/system.slice/console.service\n4:memory:/hidden/by/the/container\n3:cpu:/\n",
        "system.slice/console.service/memory.max": "max\n",
        "system.slice/memory.max": "2000\n",
        "memory/memory.limit_in_bytes": "3000\n",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert cgroup_limits(tmp_path / "membership", tmp_path) == [2000, 3000]


AS_ANOTHER_USER = """
import pathlib, sys
from skillapp.execution.options import SandboxMode
from tests.execution import test_limits, test_scheduling
from tests.workers import Workers
folder, made = pathlib.Path(sys.argv[1]), []
def make(**options):
    made.append(Workers(folder / "cache", **options))
    return made[-1]
mode = SandboxMode(sys.argv[2])
for test, more in [
    (test_limits.test_memory_counts_children_and_temporary_files, []),
    (test_limits.test_processes_are_capped_and_all_end, []),
    (test_limits.test_past_the_budget_idle_workers_go_first_and_then_the_largest, [folder]),
    (test_scheduling.test_a_worker_and_its_session_run_below_the_server, []),
]:
    test(make, mode, *more)
    made.pop().close()
"""


@pytest.mark.skipif(os.getuid() != 0, reason="The other tests ran as an ordinary user")
def test_the_limits_hold_for_an_ordinary_user(either_isolation, pytestconfig):
    environment = {"PATH": os.defpath, "PYTHONPATH": os.pathsep.join([str(pytestconfig.rootpath), *libraries()])}
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "env": environment, "cwd": "/", "text": True}
    trial = f"from {WorkerOptions.__module__} import *; from skillapp.execution.sandbox import *;"
    trial += f"assert not isolation_in_force(WorkerOptions(sandbox=SandboxMode({either_isolation.value!r}))).blocked"
    pythons = filter(None, [sys.executable, shutil.which("python{}.{}".format(*sys.version_info), path=os.defpath)])
    tries = ((each, subprocess.run(["env", each, "-c", trial], capture_output=True, **nobody)) for each in pythons)
    if not (python := next((each for each, tried in tries if tried.returncode == 0), None)):
        pytest.skip("An ordinary user cannot run this checkout's workers")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, 65534, 65534)
        ran = subprocess.run([python, "-c", AS_ANOTHER_USER, folder, either_isolation], capture_output=True, **nobody)
    assert ran.returncode == 0, ran.stderr
