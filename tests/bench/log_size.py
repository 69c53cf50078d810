"""How much slower do the pages get when the log grows? Two consoles with the same skills and period take turns."""

import argparse
import os
import re
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx2

from tests.bench.big_log import SKILLS, big_home
from tests.bench.servers import CONSOLE

PAGES = {
    "dashboard": "/",
    "dashboard, 30 days": "/?range=30d",
    "health of the busiest skill": f"/skills/{SKILLS[0]}/health/",
    "health of a middling skill": f"/skills/{SKILLS[25]}/health/",
    "health, 30 days": f"/skills/{SKILLS[0]}/health/?range=30d",
    "first page of the log": "/calls/",
    "the same, one skill's faults": f"/calls/?skill={SKILLS[0]}&outcome=fault",
}


@contextmanager
def signed_in(home):
    place = {"env": os.environ | {"SKILL_CONSOLE_HOME": str(home)}, "cwd": home, "text": True}
    user = {"username": f"bench-{time.time_ns()}", "password": secrets.token_hex(12)}
    create = [*CONSOLE, "user", "create", user["username"], "--role", "viewer", "--password-stdin"]
    subprocess.run(create, input=user["password"], check=True, capture_output=True, **place)
    with subprocess.Popen([*CONSOLE, "serve", "--port", "0"], stdout=subprocess.PIPE, **place) as server:
        try:
            url = next(filter(None, (re.search(r"is at (http\S+)", line) for line in server.stdout)))[1]
            with httpx2.Client(base_url=url, timeout=300, trust_env=False) as client:
                token = client.get("/sign-in/").cookies["skill_console_csrf"]
                client.post("/sign-in/", data=user | {"csrfmiddlewaretoken": token})
                yield client
        finally:
            server.terminate()


def milliseconds(client, path):
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


def compare(homes, labels, pages, rounds):
    """Prints each page's median time on both consoles, and their ratio. The first visit to each is not counted."""
    with ExitStack() as stack:
        clients = [stack.enter_context(signed_in(home)) for home in homes]
        print(f"{'median ms':<30}{labels[0]:>11,}{labels[1]:>11,}  ratio")
        for name, path in pages.items():
            times = [[milliseconds(client, path) for client in clients] for _ in range(rounds + 1)]
            small, large = map(median, zip(*times[1:], strict=True))
            print(f"{name:<30}{small:>11.1f}{large:>11.1f}  {large / small:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the large console, which is kept for the next run")
    parser.add_argument("--calls", type=int, default=5_000_000)
    parser.add_argument("--small", type=int, default=100_000, help="calls in the other console")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    large = big_home(options.folder.resolve(), options.calls)
    small = big_home(large / "copies" / f"{options.small}-calls", options.small)
    compare((small, large), (options.small, options.calls), PAGES, options.rounds)


if __name__ == "__main__":
    main()
