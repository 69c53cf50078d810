"""Kills the real server with SIGKILL at random moments under load, and checks that no promise was broken.

It fails if an answered call is missing from the log, a write ran twice, or the database is damaged. Writes are counted
in a file that the skill appends to. To make a start cheap, each server is forked from this process, which has done the
imports; it then runs `run_server`, as `skill-console serve` does. The seed fixes when and how each is killed.
`--fault` breaks the console on purpose, to show that the checks can fail.
"""

import argparse
import asyncio
import gc
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path

import psutil

from tests.bench.kill_clients import WRITERS, Clients, request
from tests.bench.scratch_server import COMMAND, ECHO

PAY = """
import time
def run(params):
    time.sleep(0.001)
    with open({ledger!r}, "a") as ledger:
        ledger.write(params["token"] + "\\n")
    time.sleep(0.001)
    return params
"""
PARAMETERS = {
    "token": {"type": "string", "description": "Names the write."},
    "amount": {"type": "integer", "description": "Over 100 it needs approval.", "default": 0},
}
LONGEST_LOAD = 0.6
WHILE_STARTING, WITH_WORKERS, UNSANDBOXED = 0.1, 0.5, 0.3
"""Shares of the kills. A sandbox ends with its server, so only a worker without one can outlive it and still write."""
PATIENCE = 120


def prepare(scratch):
    """Publishes the skills, and returns the ledger and the keys."""
    ledger = scratch / "effects" / "ledger"
    ledger.parent.mkdir()
    ledger.touch()
    os.environ.update(SKILL_CONSOLE_HOME=str(scratch / "home"), SKILL_CONSOLE_SANDBOX_WRITABLE=str(ledger.parent))
    for name, code, fields in [
        ("look", ECHO, {"effects": "read", "max_concurrency": 1}),
        ("pay", PAY.format(ledger=str(ledger)), {"approval": {"when": "input.amount > `100`"}, "max_concurrency": 2}),
    ]:
        (folder := scratch / "skills" / name).mkdir(parents=True)
        (folder / "main.py").write_text(code)
        spec = {"name": name, "description": "A benchmark.", "parameters": PARAMETERS, "timeout": 60, **fields}
        (folder / "SKILL.md").write_text(json.dumps(spec))
    subprocess.run([*COMMAND, "publish", scratch / "skills"], check=True, stdout=subprocess.DEVNULL)

    from skillapp.cli.home import open_home

    actor = open_home()

    from skillapp.access.actor import Role
    from skillapp.access.keys import create_key

    return ledger, {role: create_key(role, Role(role), actor=actor) for role in ("agent", "operator")}


def load_server():
    from django.urls import resolve

    from skillapp.models.threads import close_connections

    for module in ("console.asgi", "skillapp.mcp.server", "uvicorn.lifespan.on", "uvicorn.protocols.http.auto"):
        import_module(module)
    resolve("/")
    close_connections()
    gc.freeze()


def break_on_purpose(fault):
    from skillapp.calllog.writer import LogWriter
    from skillapp.calls.stored_claims import StoredClaims

    write, writing = LogWriter.write, set()

    async def write_later(self, record):
        await asyncio.sleep(0.02)
        await write(self, record)

    async def answer_first(self, record, seconds=None):
        writing.add(asyncio.create_task(write_later(self, record)))
        return True

    async def take_any_key(self, claim):
        return None

    if fault == "answer-before-commit":
        LogWriter.write = answer_first
    elif fault == "forget-keys":
        StoredClaims.take = take_any_key


@contextmanager
def forked_server(listener, output, *, sandboxed=True):
    from skillapp.cli.server import run_server

    sys.stdout.flush()
    if not (pid := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(output.fileno(), 2)
            os.environ.update({} if sandboxed else {"SKILL_CONSOLE_SANDBOX": "off"})
            run_server(listener)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    try:
        yield psutil.Process(pid)
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
    if not os.WIFSIGNALED(status) or os.WTERMSIG(status) != signal.SIGKILL:
        raise SystemExit(f"A server ended by itself:\n{Path(output.name).read_text()[-3000:]}")


async def load_and_kill(server, clients, *, warm, seconds, with_workers):
    """Returns the calls that were in flight at the kill, and the server's workers."""
    tasks = clients.start()
    async with asyncio.timeout(PATIENCE):
        while warm and len(clients.served) < 2 and not any(task.done() for task in tasks):
            await asyncio.sleep(0.002)
    await asyncio.sleep(seconds)
    # The search for workers takes long enough for every call to be answered, so the load goes on meanwhile.
    workers = await asyncio.to_thread(server.children, recursive=True)
    server.kill()
    in_flight = clients.in_flight
    if with_workers:
        kill_all(workers)
    # An answer that is on its way still counts. A connection that nobody accepted never ends by itself.
    done, waiting = await asyncio.wait(tasks, timeout=1 if warm else 0.05)
    for task in waiting:
        task.cancel()
    for task in done:
        task.result()
    return Counter(kind for _, kind in in_flight & clients.in_flight), workers


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


async def finish_writes(clients, port):
    async with asyncio.timeout(PATIENCE):
        stream = await asyncio.open_connection("127.0.0.1", port)
        with closing(stream[1]):
            await request(stream, "GET", "/healthz")
        await asyncio.gather(*clients.start(only_finish=True))


def damage():
    """What the database's own check finds, and whether the charts count exactly the calls in the log."""
    from django.db import DatabaseError, connection
    from django.db.models import Sum

    from skillapp.calllog.facets import SPANS, Facet
    from skillapp.models.calls import Call, Rollup

    try:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA integrity_check" if connection.vendor == "sqlite" else "SELECT 'ok'")
            found = [row[0] for row in cursor.fetchall() if row[0] != "ok"]
        counted = Rollup.objects.filter(facet=Facet.OUTCOME, span=SPANS[0]).aggregate(calls=Sum("calls"))["calls"]
        return found if counted == Call.objects.count() else [*found, f"The charts count {counted} calls."]
    except DatabaseError as error:
        return [str(error)]


def tear_a_page():
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        cursor.execute(
            "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size() WHERE name = 'call_by_time'"
        )
        [offset] = cursor.fetchone()
    connection.close()
    with Path(connection.settings_dict["NAME"]).open("r+b") as file:
        file.seek(offset)
        file.write(bytes(512))


def broken_promises(clients, runs):
    from skillapp.models.calls import Call

    if damaged := damage():
        return {"Faults in the database": damaged}
    logged, writes = dict(Call.objects.values_list("id", "outcome")), clients.writes
    return {
        "Answered calls that are missing from the log": [each for each in clients.answers if each not in logged],
        "Successes that the log has as something else": [
            each for each, outcome in clients.answers.items() if outcome == "ok" and logged.get(each, "ok") != "ok"
        ],
        "Writes that ran twice": [token for token, count in runs.items() if count > 1],
        "Writes that succeeded without running": [w.token for w in writes if w.outcome == "ok" and not runs[w.token]],
        "Writes that were answered under two call ids": [w.token for w in writes if len(w.call_ids) > 1],
        "Faults in the database": [],
    }


def report(clients, flying, runs):
    total, writes = sum(flying, Counter()), clients.writes
    print(
        f"In flight at the kills, and never answered: {total['reads']:,} reads and {total['writes']:,} writes. "
        f"{sum(map(bool, flying)):,} kills met at least one."
    )
    print(f"{len(clients.answers):,} calls were answered. {clients.retries:,} writes were retried after a kill.")
    for way in sorted({write.way for write in writes}):
        unknown = [write for write in writes if write.way == way and write.outcome != "ok"]
        print(
            f"  {way}: {sum(write.way == way for write in writes):,} writes. {len(unknown):,} ended with their effect "
            f"unknown, of which {sum(runs[write.token] > 0 for write in unknown):,} had run."
        )
    found = broken_promises(clients, runs)
    for promise, cases in found.items():
        print(f"{promise}: {len(cases):,}", *cases[:3])
    if any(found.values()):
        raise SystemExit("A promise was broken.")
    if not clients.retries or {write.way for write in writes if write.outcome == "ok"} != set(WRITERS):
        raise SystemExit("The load was too thin to show anything: no write was retried, or one kind never succeeded.")


def main(kills, seed, fault):
    draw, flying, orphans, ways = random.Random(seed), [], [], Counter()
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ledger, keys = prepare(Path(scratch))
        load_server()
        break_on_purpose(fault)
        port = listener.getsockname()[1]
        clients, began = Clients(port, keys, random.Random(seed)), time.monotonic()
        with Path(scratch, "server.log").open("a") as output:
            for number in range(1, kills + 1):
                how = {"warm": draw.random() > WHILE_STARTING, "with_workers": draw.random() < WITH_WORKERS}
                sandboxed, seconds = draw.random() > UNSANDBOXED, draw.uniform(0, LONGEST_LOAD)
                with forked_server(listener, output, sandboxed=sandboxed) as server:
                    in_flight, workers = asyncio.run(load_and_kill(server, clients, seconds=seconds, **how))
                flying.append(in_flight)
                orphans = [each for each in (*orphans, *workers) if each.is_running()]
                ways.update(name for name, chosen in how.items() if chosen)
                if number % 100 == 0:
                    print(f"{number:,} kills in {time.monotonic() - began:,.0f} s.", flush=True)
            print(
                f"{kills:,} kills at {(time.monotonic() - began) / kills:.2f} s each: {ways['with_workers']:,} with "
                f"the workers, and {kills - ways['warm']:,} without waiting for the server's first answers."
            )
            with forked_server(listener, output) as server:
                asyncio.run(finish_writes(clients, port))
                orphans += server.children(recursive=True)
        kill_all(orphans)
        if errors := Path(output.name).read_text():
            print(f"The servers logged {errors.count(os.linesep):,} lines. The last:\n{errors[-1500:]}")
        if fault == "torn-page":
            tear_a_page()
        report(clients, flying, Counter(ledger.read_text().split()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--fault", choices=["answer-before-commit", "forget-keys", "torn-page"])
    main(**vars(parser.parse_args()))
