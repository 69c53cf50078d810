"""Whatever a skill does fails only its own call, with and without a sandbox."""

import subprocess
import sys

import psutil
import pytest
import uvloop

from skillapp.config.limits import Limits
from skillapp.execution.attempt import Ending
from tests.workers import living, python_skill

UNRULY = """
    import ctypes, os, subprocess, sys, time

    def run(params):
        exec(params.get("do", ""), globals())
        return globals().pop("result", "fine")
"""
SKILL = python_skill(UNRULY, memory_mb=200)
RESERVED = "int(open('/proc/self/statm').read().split()[0]) * mmap.PAGESIZE"
LEAVE_LITTLE = f"import mmap; held = mmap.mmap(-1, (185 << 20) - {RESERVED})"
SLEEPER = "[sys.executable, '-ISc', 'import time; time.sleep(300)']"


@pytest.fixture
def workers(make_workers, either_isolation):
    made = make_workers(sandbox=either_isolation, loop_factory=uvloop.new_event_loop)
    yield made
    assert made.call(SKILL).data == "fine"


def test_a_death_is_a_crash_whose_cause_is_kept_from_the_caller(workers):
    for action, cause in [
        ("os._exit(3)", "status 3"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("raise KeyError('deadline')", "KeyError: 'deadline'"),
        ("sys.exit(4)", "SystemExit: 4"),
        ("os.fork() or time.sleep(300); os._exit(5)", "status 5"),
    ]:
        reply = workers.call(SKILL, {"do": action})
        assert reply.ending is Ending.CRASHED
        assert cause in reply.detail
        assert cause not in reply.message


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit")
def test_running_out_of_memory_names_the_limit_and_replaces_the_worker(workers):
    for action in [
        "hoard = [bytearray(90_000_000) for _ in range(9)]",
        "import mmap; mmap.mmap(-1, 300 << 20)",
        "import threading; threading.stack_size(300 << 20); threading.Thread().start()",
        f"{LEAVE_LITTLE}; import numpy",
    ]:
        reply = workers.call(SKILL, {"do": f"mark = 1; {action}"})
        assert (reply.ending, "200 MB" in reply.message) == (Ending.CRASHED, True), reply.detail
        assert workers.call(SKILL, {"do": "result = 'mark' in globals()"}).data is False

    unloadable = workers.call(python_skill(f"{LEAVE_LITTLE}; import numpy", memory_mb=200))
    assert "Raise memory_mb, which is 200." in unloadable.detail


def test_a_timeout_ends_the_worker_and_all_its_children_and_keeps_what_was_printed(workers):
    before = set(psutil.Process().children(recursive=True))
    workers.call(SKILL, {"do": f"subprocess.Popen({SLEEPER}); subprocess.Popen({SLEEPER}, start_new_session=True)"})
    started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 3

    reply = workers.call(SKILL, {"do": "print('got here')\nwhile True: pass"}, timeout=0.7)

    assert (reply.ending, reply.output) == (Ending.TIMED_OUT, "got here\n")
    workers.until(lambda: not living(started))


def test_printing_goes_to_its_own_call_and_never_into_the_result(workers):
    noisy = workers.call(SKILL, {"do": "print('working'); os.write(1, b'{'); os.write(2, b'\\xff')"})
    assert (noisy.data, noisy.output) == ("fine", "working\n{\ufffd")
    assert workers.call(SKILL).output == ""

    flood = workers.call(SKILL, {"do": "print('x' * 999_999)"})
    assert flood.data == "fine"
    assert len(flood.output.encode()) == Limits().output_bytes
    assert "1,000,000 bytes were printed" in flood.output
    assert workers.call(SKILL, {"do": "print('next')"}).output == "next\n"


def test_cutting_the_output_leaves_no_half_of_a_secret(make_workers):
    workers = make_workers(limits=Limits(output_bytes=100))
    action = "print('.' * 35 + os.environ['TOKEN'] + '.' * 100)"
    reply = workers.call(SKILL, {"do": action}, environment={"TOKEN": "Z" * 30})
    assert reply.output.startswith("." * 35 + "…\n[Cut")


def test_standard_input_is_empty_and_the_servers_variables_are_absent(workers, monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_SECRET_KEY", "of the server")
    monkeypatch.setenv("CLOUD_TOKEN", "of the server")
    reply = workers.call(SKILL, {"do": "result = [sys.stdin.read(), dict(os.environ)]"}, environment={"MINE": "1"})
    read, variables = reply.data
    assert (read, variables["MINE"]) == ("", "1")
    assert "of the server" not in variables.values()


def test_a_huge_result_states_its_size_and_the_limit(make_workers):
    workers = make_workers(limits=Limits(result_bytes=1000))
    assert workers.call(SKILL, {"do": "result = 'x' * 998"}).ending is Ending.ANSWERED
    reply = workers.call(SKILL, {"do": "result = 'x' * 999"})
    assert reply.ending is Ending.TOO_LARGE
    assert "1,001 bytes, and the limit is 1,000" in reply.message
    # As JSON, this would not fit in the worker's memory.
    vast = workers.call(SKILL, {"do": "result = {'pages': [chr(0) * 40_000_000]}"})
    assert (vast.ending, "at least 40,000,000 bytes" in vast.message) == (Ending.TOO_LARGE, True)


def test_large_arguments_and_results_arrive_whole(workers):
    text = "汉" * 300_000
    assert workers.call(SKILL, {"do": f"result = '{text}' * 4"}).data == text * 4


@pytest.mark.parametrize(
    "forged", [b"\xff\xff\xff\xff", b"\0\0\0\2[]", b'\0\0\0\x0c{"data":NaN}', b'\0\0\0\x18{"ending":"not_started"}']
)
def test_writing_to_the_channel_is_a_crash(make_workers, forged):
    workers = make_workers()
    action = f"os.write(int(sys.orig_argv[-2]), {forged!r}); time.sleep(300)"
    assert workers.call(SKILL, {"do": action}).ending is Ending.CRASHED


SERVER = """
import sys, pathlib
from skillapp.execution.options import SandboxMode
from tests.workers import Workers, python_skill
from tests.execution.test_misbehaviour import SKILL, SLEEPER
folder = pathlib.Path(sys.argv[1])
workers = Workers(folder / "cache", sandbox=SandboxMode(sys.argv[2]), writable=(folder,))
# The power never lets go of the interpreter's lock, so no thread in the worker could end it.
workers.call(SKILL, {"do": f"subprocess.Popen({SLEEPER}); open('{folder}/spinning', 'w'); 9 ** 9 ** 9"})
"""


def test_no_worker_or_child_outlives_a_killed_server(tmp_path, either_isolation, make_workers, pytestconfig):
    server = subprocess.Popen([sys.executable, "-c", SERVER, tmp_path, either_isolation], cwd=pytestconfig.rootpath)
    waiter = make_workers()
    try:
        waiter.until((tmp_path / "spinning").exists)
        started = psutil.Process(server.pid).children(recursive=True)
    finally:
        server.kill()
        server.wait()
    assert len(started) >= 2
    waiter.until(lambda: not living(started))


def test_the_watcher_used_off_linux_ends_the_whole_group_too(make_workers):
    program = (
        "import os, subprocess, sys; from skillapp.execution.worker.confinement import watch_from_another_process;"
        f"watch_from_another_process(0); subprocess.Popen({SLEEPER}); print(flush=True); 9 ** 9 ** 9"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], start_new_session=True, **pipes) as worker:
        worker.stdout.readline()
        started = psutil.Process(worker.pid).children()
        worker.stdin.close()
    assert (worker.returncode, len(started)) == (-9, 2)
    make_workers().until(lambda: not living(started))
