"""Echo's rate and the server's memory with many calls waiting for approval, against none. It needs wrk.

Two servers take turns under load, so that both meet the same machine. Each has answered as many calls before that.
"""

import argparse
import json
import os
import time
from contextlib import ExitStack
from statistics import median

import psutil

from tests.bench.load import invoke, run_load
from tests.bench.scratch_server import ECHO, Client, scratch_server

TEXT = {"parameters": {"text": {"type": "string", "description": "Any text."}}}
SKILLS = {"echo": (ECHO, TEXT | {"max_concurrency": 16}), "refund": (ECHO, TEXT | {"approval": True})}
WITHIN = 0.1


def send(client, skill, calls):
    """Returns the replies."""
    bodies = (
        {"arguments": {"text": f"order {n}"}, "user_id": f"u-{n}", "query": "Refund me. " * 9} for n in range(calls)
    )
    return [client.request("POST", f"/skills/{skill}/invoke", json.dumps(body))[0] for body in bodies]


def rate(port, key, seconds):
    load = run_load(invoke(port, key), seconds)
    assert not load.failed
    return load.rate


def main(calls, rounds, seconds):
    os.environ["SKILL_CONSOLE_MAX_STORED_CALLS"] = str(calls)
    with ExitStack() as stack:
        servers = idle, full = [stack.enter_context(scratch_server(SKILLS)) for _ in range(2)]
        assert all(reply["success"] for reply in send(Client(*idle[:2]), "echo", calls))
        began = time.monotonic()
        waiting = send(Client(*full[:2]), "refund", calls)
        print(f"{calls:,} calls were stored at {calls / (time.monotonic() - began):,.0f} a second.", flush=True)
        assert len({reply["call_id"] for reply in waiting if reply["state"] == "pending"}) == calls
        for port, key, _ in servers:
            rate(port, key, seconds)
        rates = []
        for number in range(rounds):
            order = -1 if number % 2 else 1
            rates.append([rate(port, key, seconds) for port, key, _ in servers[::order]][::order])
        none, many = (psutil.Process(pid).memory_info().rss / 2**20 for _, _, pid in servers)
        assert Client(*full[:2]).request("GET", f"/calls/{waiting[0]['call_id']}/result")[0]["state"] == "pending"
    ratios = sorted(beside / alone for alone, beside in rates)
    alone, beside = map(median, zip(*rates, strict=True))
    print(
        f"Echo: {beside:,.0f} calls a second, against {alone:,.0f} with none waiting. "
        f"The median ratio is {median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}."
    )
    print(f"Memory: {many:.0f} MB, against {none:.0f} MB. The ratio is {many / none:.2f}.")
    if median(ratios) < 1 - WITHIN or many / none > 1 + WITHIN:
        raise SystemExit(f"That is not within {WITHIN:.0%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=4)
    main(**vars(parser.parse_args()))
