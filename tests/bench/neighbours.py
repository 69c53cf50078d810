"""A healthy skill's latency alone, and beside one that is saturated, hangs, spins, leaks, fills /tmp or forks.

python -m tests.bench.neighbours [--seconds 4] [--rounds 3] [NEIGHBOUR ...]

Those that leak, fill and fork stop by themselves, at 400 MB or 200 children, even on a console with no limits.
"""

import argparse
import multiprocessing
import statistics
import sys
import threading
import time
from collections import Counter, defaultdict

from tests.bench.scratch_server import ECHO, Client, scratch_server

TARGET = 2
LEAKING = """
hoard = []
def run(params):
    if len(hoard) < 40:
        hoard.append(b"x" * 10_000_000)
"""
FILLING = """
import tempfile
def run(params):
    with tempfile.NamedTemporaryFile() as file:
        for _ in range(400):
            file.write(b"x" * 1_000_000)
"""
FORKING = """
import os, time
def run(params):
    until = time.monotonic() + 3
    for _ in range(CHILDREN):
        if os.fork() == 0:
            while time.monotonic() < until:
                pass
            os._exit(0)
    time.sleep(600)
"""
SKILLS = {
    "healthy": (ECHO, {}),
    "saturated": ("import time\ndef run(params): time.sleep(0.05)", {}),
    "hanging": ("import time\ndef run(params): time.sleep(600)", {"timeout": 2}),
    "spinning": ("def run(params):\n    while True: pass", {"timeout": 2}),
    "leaking": (LEAKING, {"memory_mb": 200}),
    "filling": (FILLING, {"memory_mb": 200}),
    "forking": (FORKING.replace("CHILDREN", "200"), {"timeout": 2}),
    "forking_within_cap": (FORKING.replace("CHILDREN", "100"), {"timeout": 2}),
}
CALLERS = {"alone": 0, "saturated": 300, "hanging": 32, "spinning": 32}
CALLERS |= {"leaking": 4, "filling": 4, "forking": 1, "forking_within_cap": 2}
"""300 is more than a skill's 8 running and 256 waiting calls."""


def crowd(port, key, skill, stop, results):
    outcomes = []

    def keep_calling():
        client = Client(port, key)
        while not stop.is_set():
            envelope, headers = client.call(skill)
            outcomes.append(envelope["outcome"])
            time.sleep(int(headers.get("Retry-After", 0)))

    threads = [threading.Thread(target=keep_calling) for _ in range(CALLERS[skill])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    results.put(Counter(outcomes))


def time_healthy_calls(client, seconds):
    latencies, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        began = time.perf_counter()
        envelope, _ = client.call("healthy")
        latencies.append((time.perf_counter() - began) * 1000)
        assert envelope["success"], envelope
        time.sleep(0.005)
    return latencies


def measure(port, key, neighbour, seconds):
    stop, results = multiprocessing.Event(), multiprocessing.Queue()
    others = multiprocessing.Process(target=crowd, args=(port, key, neighbour, stop, results))
    others.start()
    try:
        client = Client(port, key)
        time_healthy_calls(client, 1.5)
        latencies = time_healthy_calls(client, seconds)
    finally:
        stop.set()
    outcomes = results.get()
    others.join()
    return latencies, outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("neighbours", nargs="*", default=[*CALLERS][1:])
    options = parser.parse_args()
    latencies, outcomes = defaultdict(list), defaultdict(Counter)
    with scratch_server(SKILLS) as (port, key, _):
        for neighbour in ["alone", *options.neighbours] * options.rounds:
            timed, counted = measure(port, key, neighbour, options.seconds)
            latencies[neighbour] += timed
            outcomes[neighbour] += counted
    cuts = {neighbour: statistics.quantiles(timed, n=100) for neighbour, timed in latencies.items()}
    print("| Beside | Healthy calls | p50 ms | p95 ms | p99 ms | p95 against alone | The neighbour's calls |")
    print("|---" * 7 + "|")
    for neighbour, cut in cuts.items():
        theirs = ", ".join(f"{count} {outcome}" for outcome, count in outcomes[neighbour].most_common())
        times = f"{cut[49]:.2f} | {cut[94]:.2f} | {cut[98]:.2f} | {cut[94] / cuts['alone'][94]:.2f}"
        print(f"| {neighbour} | {len(latencies[neighbour])} | {times} | {theirs} |")
    missed = [neighbour for neighbour, cut in cuts.items() if cut[94] > TARGET * cuts["alone"][94]]
    sys.exit(f"Over {TARGET} times the p95 alone: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
