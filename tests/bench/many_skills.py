"""Calls many skills in turn, and watches the workers and their memory from outside the server.

python -m tests.bench.many_skills [--skills 500] [--rounds 2]
"""

import argparse
import statistics
import sys
import time
from contextlib import suppress

import psutil

from tests.bench.scratch_server import ECHO, Client, scratch_server

MB = 2**20


def memory_of(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    skills = {f"skill_{number}": (ECHO, {}) for number in range(options.skills)}
    latencies, most_workers, most_memory = [], 0, 0
    with scratch_server(skills) as (port, key, pid):
        client, server = Client(port, key), psutil.Process(pid)
        for number, skill in enumerate([*skills] * options.rounds, start=1):
            began = time.perf_counter()
            envelope, _ = client.call(skill)
            latencies.append((time.perf_counter() - began) * 1000)
            assert envelope["success"], envelope
            most_workers = max(most_workers, len(server.children()) - 1)  # one is the watchdog
            if number % 10 == 0:
                most_memory = max(most_memory, memory_of(server.children(recursive=True)))
        status, _ = client.request("GET", "/status")
        server_memory = server.memory_info().rss
    cap, cut = status["workers"]["cap"], statistics.quantiles(latencies, n=100)
    print(f"{len(latencies)} calls to {len(skills)} skills, isolation: {status['isolation']['name']}")
    print(f"Workers: at most {most_workers}, under a cap of {cap}, using at most {most_memory / MB:.0f} MB")
    print(f"Server: {server_memory / MB:.0f} MB")
    print(f"A call, with its worker's start: p50 {cut[49]:.0f} ms, p95 {cut[94]:.0f} ms")
    sys.exit("The cap was passed." if most_workers > cap else 0)


if __name__ == "__main__":
    main()
