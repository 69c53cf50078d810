"""What an imported log does to recall at 1 and 10. Each log goes through the console's own import and learning.

`toole` learns from its history.jsonl. The other sets have none, so their even-numbered queries are the log, and the
odd-numbered ones are searched. The weights were chosen on toole's history and its even-numbered queries.
"""

import argparse
import io
import json
import os
import tempfile
import time
from pathlib import Path

from skillapp.discovery.search.index import SearchIndex
from tests.bench.routing_sets import add_model_options, as_spec, read, run_bm25s, semantic_search, timed
from tests.bench.search_recall import recall
from tests.bench.workflows import open_home_at

SETS = ("toole", "toole_examples", "bfcl_live", "seal", "ace_zh")


def learn(folder, index, log):
    """Empties the call log, imports `log` as one key with no user ids, and returns what search learns from it."""
    from skillapp.access.actor import SYSTEM
    from skillapp.calllog.importing import import_log
    from skillapp.discovery.search.live_learning import LiveLearning
    from skillapp.models.calls import Call, ImportedLine
    from tests.discovery.catalogs import snapshot_of

    Call.objects.all().delete()
    ImportedLine.objects.all().delete()
    call = {"timestamp": time.time() - 60, "result_status": "success"}
    lines = [
        call | {"skill_name": name, "message_snapshot": case["query"]} for case in log for name in case["expected"]
    ]
    report = import_log(io.BytesIO("\n".join(map(json.dumps, lines)).encode()), actor=SYSTEM)
    assert report.imported == len(lines), report.errors[:3]
    learning, snapshot = LiveLearning(folder), snapshot_of(*(document.spec for document in index.documents))
    learning.read_log(snapshot, index.semantic)
    while index.semantic and learning.logged.without_vectors():
        learning.read_log(snapshot, index.semantic)
    return learning


def show(name, label, cases, results):
    rankings, seconds = results
    halves = [recall(rankings[start::2], cases[start::2], 10) for start in (0, 1)]
    milliseconds = f"{1000 * sorted(seconds)[len(seconds) // 2]:.1f}"
    cells = [f"`{name}`", label, str(len(cases)), recall(rankings, cases, 1), recall(rankings, cases, 10)]
    print("|", " | ".join([*cells, *halves, milliseconds]), "|", flush=True)


def measure(options, folder, name):
    tools, cases = read(options.shared, name, "catalog"), read(options.shared, name, "queries")
    log, cases = (read(options.shared, "toole", "history"), cases) if "toole" in name else (cases[::2], cases[1::2])
    index = SearchIndex.of(map(as_spec, tools))
    index.semantic = semantic_search(options, index) if options.model else None

    def run(label, cases, learning=None):
        def search(query):
            learned = learning.for_request(query)[1] if learning else None
            return [match.name for match in index.search(query, 10, learned=learned)]

        show(name, label, cases, timed(search, [case["query"] for case in cases]))

    run("no log", cases)
    run("with the log", cases, learn(folder, index, log))
    if name != "toole":
        return
    if not options.model:
        taught = [tool | {"examples": [c["query"] for c in log if tool["name"] in c["expected"]]} for tool in tools]
        show(name, "bm25s with the log", cases, run_bm25s(taught, [case["query"] for case in cases], 10))
    used = {tool["name"] for tool in tools[::2]}
    others = [case for case in cases if case["expected"][0] not in used]
    run("half of the skills, no log", others)
    run(
        "those, when only the rest have one", others, learn(folder, index, [c for c in log if c["expected"][0] in used])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", default="../shared")
    parser.add_argument("--sets", nargs="+", default=SETS)
    add_model_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["SKILL_CONSOLE_MAX_IMPORTED_SKILLS"] = "10000"  # the catalogs are held in memory, not published
        open_home_at(home)
        print("| Set | Search | Queries | 1 | 10 | 10, even | 10, odd | Median ms |\n" + "|---" * 8 + "|")
        for name in options.sets:
            measure(options, Path(home), name)


if __name__ == "__main__":
    main()
