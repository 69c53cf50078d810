"""The processes of `serve --workers` keep one concurrency cap and one rate limit between them."""

import asyncio
import itertools
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillapp.access.actor import Actor, Role
from skillapp.calls.machine_slots import MachineSlots
from skillapp.calls.rate_limits import RateLimits
from skillapp.errors import Busy, Unavailable
from tests.calls.test_slots import Caller
from tests.console import eventually, run_command, served, skill_files, write_files
from tests.workers import until

SPAN = """
import time

def run(params):
    began = time.time()
    time.sleep(0.15)
    return [began, time.time()]
"""
OTHER_PROCESS = """
import asyncio, math, pathlib, sys
from skillapp.calls.machine_slots import MachineSlots
from skillapp.calls.slots import SlotRequest

async def main():
    slots = MachineSlots(4, pathlib.Path(sys.argv[1]))
    taking = asyncio.create_task(slots.take(SlotRequest("", "demo", 2, "old", int(sys.argv[2]), lambda: math.inf)))
    await asyncio.sleep(0.05)
    print("holds" if taking.done() else "waits", flush=True)
    await taking
    print("holds", flush=True)
    await asyncio.sleep(600)

asyncio.run(main())
"""


@pytest.fixture
def other_process(tmp_path):
    started = []

    def start(version_limit):
        line = [sys.executable, "-c", OTHER_PROCESS, str(tmp_path), str(version_limit)]
        started.append(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
        return started[-1], started[-1].stdout.readline().strip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_two_server_processes_keep_one_cap_and_one_rate_limit(tmp_path):
    env = {"SKILL_CONSOLE_HOME": str(tmp_path / "home")}
    write_files(tmp_path / "skills", skill_files("narrow", SPAN, max_concurrency=1, timeout=120))
    key = run_command("key", "create", "bot", "--role", "agent", "--rate-limit", 10, env=env).stdout.strip()
    with served(env, "--workers", 2, cwd=tmp_path) as server, ThreadPoolExecutor(14) as pool:
        clients = {}

        def connect_to_each():
            client = httpx2.Client(base_url=server.url, trust_env=False, verify=False, timeout=120)
            port = client.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
            for process in psutil.Process(server.pid).children():
                if any(each.raddr and each.raddr.port == port for each in process.net_connections()):
                    clients.setdefault(process.pid, []).append(client)
                    if len(clients[process.pid]) > 7:
                        clients[process.pid].pop(0).close()
            return len(clients) == 2 and min(map(len, clients.values())) >= 7

        eventually(connect_to_each, 120)
        replies = list(
            pool.map(
                lambda client: client.post("/api/v1/skills/narrow/invoke", headers={"Authorization": f"Bearer {key}"}),
                [client for theirs in clients.values() for client in theirs],
            )
        )
        for theirs in clients.values():
            for client in theirs:
                client.close()
    assert sorted(reply.status_code for reply in replies) == [200] * 10 + [429] * 4
    spans = sorted(reply.json()["data"] for reply in replies if reply.is_success)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


def test_a_versions_cap_holds_across_processes_and_a_killed_process_frees_its_slots(tmp_path, other_process):
    async def scene():
        slots = MachineSlots(4, tmp_path)
        other, state = other_process(version_limit=1)
        assert state == "holds"
        same = Caller(slots, 2, "old", 1)
        new = await Caller(slots, 2, "new", 8).task
        assert not same.task.done()
        same.start_by = -math.inf
        with pytest.raises(Busy):
            await same.task
        third = Caller(slots, 2, "new", 8)
        await until(lambda: slots.counts()[1]["demo"])
        assert slots.counts() == ({"demo": 1}, {"demo": 1})
        other.kill()
        for slot in (await third.task, new):
            slot.release()
        assert not slots._lines

    asyncio.run(scene())


def test_a_busy_process_does_not_keep_a_slot_from_a_call_that_waits_in_another(tmp_path, other_process):
    async def scene():
        slots = MachineSlots(4, tmp_path)
        first, second = [await Caller(slots, 2, "old", 2).task for _ in range(2)]
        next_here = Caller(slots, 2, "old", 2)
        other, state = other_process(version_limit=2)
        assert state == "waits"
        first.release()
        await asyncio.sleep(0.05)
        assert not next_here.task.done()
        assert other.stdout.readline().strip() == "holds"
        second.release()
        (await next_here.task).release()

    asyncio.run(scene())


@given(st.lists(st.tuples(st.floats(0, 25), st.integers(0, 1), st.integers(1, 6)), max_size=60), st.booleans())
def test_no_minute_holds_more_than_the_limit_and_a_refusal_says_when_to_return(events, shared):
    now, admitted = [1000.0], []
    with tempfile.TemporaryDirectory() as folder:
        alone = RateLimits(lambda: now[0])
        processes = [RateLimits(lambda: now[0], Path(folder)) if shared else alone for _ in range(2)]
        for pause, process, limit in events:
            now[0] += pause
            actor = Actor("bot", Role.AGENT, 1, rate_limit=limit)
            try:
                processes[process].admit(actor)
            except Busy as refusal:
                assert sum(at > now[0] - 61 for at in admitted) >= limit
                now[0] += refusal.retry_after + 1e-6
                processes[1 - process].admit(actor)
            admitted.append(now[0])
            assert sum(at > now[0] - 60 for at in admitted) <= limit


def test_counts_from_before_a_restart_of_the_machine_refuse_nothing(tmp_path):
    actor = Actor("bot", Role.AGENT, 1, rate_limit=1)
    RateLimits(lambda: 5000, tmp_path).admit(actor)
    restarted = RateLimits(lambda: 20, tmp_path)
    restarted.admit(actor)
    with pytest.raises(Busy):
        restarted.admit(actor)


def test_a_call_that_cannot_be_counted_is_told_to_try_again(tmp_path):
    (tmp_path / "limits").touch()
    with pytest.raises(Unavailable):
        RateLimits(folder=tmp_path / "limits").admit(Actor("bot", Role.AGENT, 1, rate_limit=1))
