"""How much slower do Home and the review get when the catalog grows? Two consoles with as many calls take turns.

In the first pair the same few skills get the calls. In the second all do, skill n in proportion to 1 / (n + 1).
"""

import argparse
from pathlib import Path

from tests.bench.big_log import SKILLS, big_home
from tests.bench.log_size import compare

PAGES = {"Home": "/", "the weekly review": "/review/"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the consoles, which are kept for the next run")
    parser.add_argument("--skills", type=int, nargs=2, default=[500, 5000])
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    for few in (len(SKILLS), None):
        print(f"\n{options.calls:,} calls in 28 days, to {few or 'all'} of the skills")
        homes = [
            big_home(options.folder.resolve() / f"{skills}-{few or skills}", options.calls, skills, few)
            for skills in options.skills
        ]
        compare(homes, options.skills, PAGES, options.rounds)


if __name__ == "__main__":
    main()
