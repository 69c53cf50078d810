"""Echo's latency alone, and beside callers of a skill whose result is 1 MB in 36,000 rows.

python -m tests.bench.large_results [--seconds 5] [--rounds 3] [--door HTTP|2025-11-25]
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import sys
import time
from urllib.parse import urlsplit

from tests.bench.load import invoke, tool_call
from tests.bench.neighbours import time_healthy_calls
from tests.bench.scratch_server import ECHO, Client, scratch_server

TARGETS = {1: 3, 4: 5}
"""How many times its p95 alone echo may take, by the number of callers beside it."""
ROWS = "def run(params):\n    return {'rows': [{'id': n, 'name': f'r{n}'} for n in range(36_000)]}\n"
ROW = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}, "required": ["id"]}
RETURNS = {"type": "object", "properties": {"rows": {"type": "array", "items": ROW}}}


def keep_calling(port, key, door, stop, answered):
    """It does not decode the replies, which would take more of the two cores than the console does."""
    request = invoke(port, key, "rows") if door == "HTTP" else tool_call(port, door, key)
    body = {"arguments": {}} if door == "HTTP" else request.body | {"params": {"name": "rows", "arguments": {}}}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    while not stop.is_set():
        headers = request.headers | {"Content-Type": "application/json"}
        connection.request("POST", urlsplit(request.url).path, json.dumps(body), headers)
        assert b'"name":"r35999"' in connection.getresponse().read()[-500:]
        with answered.get_lock():
            answered.value += 1


def echo_p95(client, seconds):
    return statistics.quantiles(time_healthy_calls(client, seconds), n=20)[-1]


def measure(port, key, callers, options):
    """Returns echo's p95, and the large results a second."""
    stop, answered = multiprocessing.Event(), multiprocessing.Value("i")
    arguments = (port, key, options.door, stop, answered)
    others = [multiprocessing.Process(target=keep_calling, args=arguments) for _ in range(callers)]
    for other in others:
        other.start()
    time.sleep(2 if callers else 0)  # their workers start
    before, p95 = answered.value, echo_p95(Client(port, key), options.seconds)
    rate = (answered.value - before) / options.seconds
    stop.set()
    for other in others:
        other.join()
        assert other.exitcode == 0
    return p95, rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--door", default="HTTP", help="of the large results: HTTP, or a revision of MCP")
    options = parser.parse_args()
    with scratch_server({"healthy": (ECHO, {}), "rows": (ROWS, {"returns": RETURNS})}) as (port, key, _):
        echo_p95(Client(port, key), 1)
        rounds = [{n: measure(port, key, n, options) for n in (0, *TARGETS)} for _ in range(options.rounds)]
    print(f"alone: p95 {statistics.median(each[0][0] for each in rounds):.1f} ms")
    missed = False
    for callers, target in TARGETS.items():
        ratios = [each[callers][0] / each[0][0] for each in rounds]
        p95, rate = (statistics.median(each[callers][part] for each in rounds) for part in (0, 1))
        spread = f"{statistics.median(ratios):.1f} times ({min(ratios):.1f} to {max(ratios):.1f}; target {target})"
        print(f"beside {callers}: p95 {p95:.1f} ms, {spread}, with {rate:.1f} large results a second")
        missed |= statistics.median(ratios) > target
    sys.exit(missed)


if __name__ == "__main__":
    main()
