"""How long a search takes over a large catalog, beside FastMCP's and bm25s, and what a rebuild costs calls.

searches  the CPU time of one search, in this process
rebuilds  echo calls on a real server, one after another, beside its first search and those after a change
"""

import argparse
import io
import itertools
import json
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

import httpx2

from tests.bench import servers
from tests.bench.big_log import add_skills, open_home_at
from tests.bench.routing_sets import as_spec, read, run_bm25s, run_fastmcp, timed
from tests.bench.scratch_server import ECHO, Client


def catalog(shared, size):
    """Every set's tools, repeated under new names until there are enough."""
    tools = [tool for name in ("toole", "bfcl_live", "seal", "ace_zh") for tool in read(shared, name, "catalog")]
    return [
        {**tool, "name": f"{tool['name'][:56]}_{n}"}
        for n, tool in enumerate(itertools.islice(itertools.cycle(tools), size))
    ]


def searches(tools, options):
    from skillapp.access.actor import Actor, Role
    from skillapp.discovery.listing import Asker
    from skillapp.discovery.queries import Discovery
    from tests.discovery.catalogs import snapshot_of

    discovery, asker = Discovery(), Asker(Actor("bench", Role.AGENT))
    sets = ("toole", "bfcl_live", "seal")
    queries = [case["query"] for name in sets for case in read(options.shared, name, "queries")[: options.queries]]
    snapshot = snapshot_of(*map(as_spec, tools))
    runs = {
        "Skill Console, with the key's scope": timed(
            lambda query: discovery.search_skills(snapshot, asker, query), queries
        )
    }
    runs["bm25s"] = run_bm25s(tools, queries, 10)
    if options.fastmcp:
        runs["FastMCP, ranking alone"] = run_fastmcp(options.fastmcp, tools, queries, 10)
    print(f"| Search over {len(tools):,} skills | Median CPU ms | p95 |\n|---|---|---|")
    for label, (_, seconds) in runs.items():
        print(f"| {label} | {1000 * median(seconds):.1f} | {1000 * quantiles(seconds, n=20)[-1]:.1f} |")


def calls_during(label, client, work):
    """Prints a row: how long `work` took, and the milliseconds of the calls that were made meanwhile."""
    latencies, start = [], time.perf_counter()
    with ThreadPoolExecutor(1) as other:
        running = other.submit(work)
        while not running.done() or len(latencies) < 2:
            before = time.perf_counter()
            envelope, _ = client.request("POST", "/skills/echo/invoke", '{"arguments": {"text": "hello"}}')
            latencies.append(1000 * (time.perf_counter() - before))
            assert envelope["success"], envelope
        running.result()
    figures = median(latencies), quantiles(latencies, n=100, method="inclusive")[-1], max(latencies)
    cells = [label, f"{time.perf_counter() - start:.2f}", f"{len(latencies):,}", *(f"{each:.1f}" for each in figures)]
    print("|", " | ".join(cells), "|", flush=True)


def new_skill(name):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("SKILL.md", json.dumps({"name": name, "description": "Came late."}))
        archive.writestr("main.py", ECHO)
    return packed.getvalue()


def rebuilds(tools, home):
    add_skills(home, [tool | {"examples": [{"user": text} for text in tool["examples"]]} for tool in tools])
    servers.publish_echo(home)
    key = servers.console_command(home, "key", "create", "admin", "--role", "admin")
    with servers.console(home) as server:
        port = server.port
        client, headers = Client(port, key), {"Authorization": f"Bearer {key}"}
        api = httpx2.Client(base_url=f"http://127.0.0.1:{port}/api/v1", headers=headers, timeout=600, trust_env=False)

        def search(query):
            assert api.post("/search", json={"query": query}).json()["items"][0]["name"] == query

        print(
            f"| Calls, with {len(tools):,} skills | Seconds | Calls | Median ms | p99 | Longest |\n" + "|---" * 6 + "|"
        )
        calls_during("During the first search, sent as soon as the server answers", client, lambda: search("echo"))
        calls_during("At rest", client, lambda: time.sleep(3))
        api.post("/skills", files={"file": ("late.zip", new_skill("late"))}).raise_for_status()
        calls_during("During the first search after a publish", client, lambda: search("late"))
        api.post("/skills/late/disable").raise_for_status()
        calls_during("During the first search after a switch", client, lambda: search("echo"))
        print(
            f"The first reply came after {server.start_seconds:.1f} s. The server has {server.megabytes()[0]:.0f} MB."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["searches", "rebuilds"])
    parser.add_argument("--shared", default="../shared")
    parser.add_argument("--skills", type=int, default=10_000)
    parser.add_argument("--queries", type=int, default=100, help="from each of three sets")
    parser.add_argument("--fastmcp", help="a Python that has FastMCP installed")
    options = parser.parse_args()
    tools = catalog(options.shared, options.skills)
    with tempfile.TemporaryDirectory() as home:
        if "rebuilds" in options.parts:
            rebuilds(tools, home)
        if "searches" in options.parts:
            open_home_at(home)
            searches(tools, options)


if __name__ == "__main__":
    main()
