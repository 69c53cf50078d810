"""The server's resident memory after calls, then a search, and then an MCP handshake."""

import argparse
import tempfile

from tests.bench import servers
from tests.bench.load import Request, invoke, run_load, tool_call
from tests.bench.servers import REVISION


def search(server):
    headers = {"Authorization": f"Bearer {server.key}"}
    found = Request(f"http://127.0.0.1:{server.port}/api/v1/search", {"query": "echo my text"}, headers).send()
    assert found.json()["items"][0]["name"] == "echo"


def handshake(server):
    call = tool_call(server.port, REVISION, server.key)
    hello = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    for method, params in (("initialize", hello), ("tools/list", {})):
        assert (
            "result" in Request(call.url, call.body | {"method": method, "params": params}, call.headers).send().json()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5, help="of calls")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        servers.publish_echo(home)
        with servers.console(home) as server:
            print(f"{'At its first reply':<28}{server.megabytes()[0]:4.0f} MB")
            load = run_load(invoke(server.port, server.key), options.seconds)
            print(f"{f'After {load.answered:,} calls':<28}{server.megabytes()[0]:4.0f} MB")
            for label, step in (("After a search", search), ("After an MCP handshake", handshake)):
                step(server)
                print(f"{label:<28}{server.megabytes()[0]:4.0f} MB")


if __name__ == "__main__":
    main()
