"""The server's memory, and a plain call's latency, while a 60 MiB file is stored and downloaded."""

import http.client
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil

from tests.bench.scratch_server import ECHO, Client, scratch_server

SIZE = 60 << 20
LARGE = f"import os\nCONTENT = os.urandom({SIZE})\ndef run(params):\n    return CONTENT\n"
SMALL = "def run(params):\n    return b'x'\n"


def download(port, key, url, pause=0):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("GET", urlsplit(url).path, headers={"Authorization": f"Bearer {key}"})
    response, size = connection.getresponse(), 0
    while piece := response.read(1 << 18):
        size += len(piece)
        time.sleep(pause)
    return size


def beside(title, work, client, server):
    """Calls echo while `work` runs, and returns its result."""
    before = peak = server.memory_info().rss
    latencies, began = [], time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not working.done():
            asked = time.perf_counter()
            assert client.call("echo")[0]["success"]
            latencies.append((time.perf_counter() - asked) * 1000)
            peak = max(peak, server.memory_info().rss)
            time.sleep(0.005)
    print(
        f"{title:<16} {time.perf_counter() - began:5.1f} s, memory +{(peak - before) / 2**20:.1f} MiB,"
        f" echo median {statistics.median(latencies):.1f} ms, longest {max(latencies):.0f} ms"
    )
    return working.result()


def main():
    skills = {"echo": (ECHO, {}), "large": (LARGE, {"timeout": 120}), "small": (SMALL, {})}
    with scratch_server(skills) as (port, key, pid):
        client, server = Client(port, key), psutil.Process(pid)
        client.call("echo")
        download(port, key, client.call("small")[0]["data"]["url"])
        beside("Nothing", lambda: time.sleep(3), client, server)
        url = beside("Storing", lambda: Client(port, key).call("large")[0]["data"]["url"], client, server)
        assert beside("Downloading", lambda: download(port, key, url), client, server) == SIZE
        assert beside("A slow download", lambda: download(port, key, url, 0.02), client, server) == SIZE


if __name__ == "__main__":
    main()
