"""Echo calls on an empty console, beside one with 10,000 skills, 5 million logged calls and a release running.

A third console has only the release, which tells its cost from that of size.
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.bench import servers
from tests.bench.big_log import add_skills, big_home, copy_of
from tests.bench.load import invoke, run_load
from tests.bench.speed import HTTP, Contender, print_contenders, print_servers


def large_home(folder, skills=10_000, calls=5_000_000):
    home = copy_of(big_home(folder.resolve(), calls), "scale")
    add_skills(home, [{"name": f"filler_{n}", "description": f"Looks up record {n}."} for n in range(skills)])
    start_release(home)
    return home


def start_release(home):
    for version in ("1.0.0", "1.0.1"):
        servers.publish_echo(home, version)
    if '"running"' not in servers.console_command(home, "rollout", "list", "--json"):
        servers.console_command(home, "rollout", "start", "echo", "1.0.1", "--percent", "10")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the large console, which is kept for the next run")
    parser.add_argument("--skills", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=5, help="of each turn")
    options = parser.parse_args()
    home = large_home(options.folder, options.skills, options.calls)
    with ExitStack() as stack:
        empty, releasing = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        servers.publish_echo(empty)
        start_release(releasing)
        homes = {"empty": empty, "release only": releasing, "large": home}
        running = [stack.enter_context(servers.console(folder, name)) for name, folder in homes.items()]
        contenders = [Contender(server, HTTP, invoke(server.port, server.key)) for server in running]
        for each in contenders:
            run_load(each.request, 3)
        for number in range(options.rounds):
            for each in contenders[:: -1 if number % 2 else 1]:
                each.run(options.seconds)
        print_contenders(contenders)
        print_servers(running)
    *others, large = contenders
    print()
    for other in others:
        ratios = [ours.rate / theirs.rate for ours, theirs in zip(large.rounds, other.rounds, strict=True)]
        print(f"large against {other.server.name}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    release = json.loads(servers.console_command(home, "rollout", "status", "echo", "--json"))
    print(f"The release is {release['state']}: {release['verdict']['reason']}")


if __name__ == "__main__":
    main()
