"""Workers run below the server, and one that computes, or keeps being replaced, leaves a core to everything else."""

import os
import shutil
from pathlib import Path

import pytest

from skillapp.execution.watchdog.scheduling import Load, load_of, usable_cores
from skillapp.execution.worker.confinement import NICENESS
from tests.workers import python_skill

CORES = usable_cores()
spare_core = pytest.mark.skipif(len(CORES) < 2, reason="It takes Linux and a core to spare")

SKILL = python_skill("""
    import os, time

    AT_START = sorted(os.sched_getaffinity(0))

    def compute_until_moved():
        until = time.monotonic() + 30
        while sorted(os.sched_getaffinity(0)) == AT_START and time.monotonic() < until:
            sum(range(10_000))

    def run(params):
        exec(params.get("do", ""))
        return {"at_start": AT_START, "now": sorted(os.sched_getaffinity(0))}
""")
PRIORITY = python_skill("""
    import os

    def run(params):
        session = open("/proc/self/autogroup").read().split()[-1:] if params["sessions"] else []
        return [os.nice(0), int(open("/proc/self/oom_score_adj").read()), *map(int, session)]
""")


@pytest.mark.skipif(not CORES, reason="It takes Linux")
def test_a_worker_and_its_session_run_below_the_server(make_workers, either_isolation):
    workers, autogroup = make_workers(sandbox=either_isolation), Path("/proc/self/autogroup")
    session = autogroup.read_text().split()[-1:] if autogroup.exists() else []
    lower = [min(os.nice(0) + NICENESS, 19), 1000, *(min(max(0, int(nice) + NICENESS), 19) for nice in session)]
    workers.call_until(PRIORITY, {"sessions": bool(session)}, lambda reply: reply.data == lower)


@spare_core
@pytest.mark.parametrize(
    "work", ["compute_until_moved()", "os.wait() if os.fork() else os._exit(compute_until_moved() or 0)"]
)
def test_a_worker_steps_aside_while_it_or_its_child_computes(make_workers, either_isolation, work):
    workers = make_workers(sandbox=either_isolation)
    assert workers.call(SKILL, {"do": "time.sleep(0.1)"}).data["now"] == CORES
    assert workers.call(SKILL, {"do": work}).data["now"] == CORES[1:]
    workers.call_until(SKILL, {}, lambda reply: reply.data["now"] == CORES)


@spare_core
@pytest.mark.skipif(not shutil.which("taskset"), reason="It takes taskset")
def test_a_lost_worker_is_replaced_off_the_free_core_until_the_skill_answers(make_workers, either_isolation):
    workers = make_workers(sandbox=either_isolation)
    workers.call(SKILL, {"do": "os._exit(1)"})
    assert workers.call(SKILL).data["at_start"] == CORES[1:]
    workers.call_until(SKILL, {}, lambda reply: reply.data["now"] == CORES)
    assert workers.call(SKILL, environment={"ANOTHER": "worker"}).data["at_start"] == CORES


def test_load_is_the_time_between_waits_and_a_short_stretch_is_not_judged():
    stretches = [(0.025, 0), (0.025, 5), (0.025, 250), (0.004, 0), (0.0007, 2)]
    assert [load_of(*stretch) for stretch in stretches] == [Load.HEAVY, Load.MODERATE, Load.LIGHT, None, None]
