"""Recall at 1, 10, 30 and 50 on each routing set, beside FastMCP's search and plain bm25s.

The weights were chosen on the even-numbered queries (counting from 0), so the odd half is the fair test.
`bfcl_live_zh` is model-translated: see its README, and export_onnx.py for a multilingual model.
"""

import argparse
from statistics import mean

from skillapp.discovery.search.index import SearchIndex
from tests.bench.routing_sets import (
    SETS,
    add_model_options,
    as_spec,
    read,
    run_bm25s,
    run_fastmcp,
    run_ours,
    semantic_search,
)

DEPTHS = (1, 10, 30, 50)


def recall(rankings, cases, depth):
    shares = (
        len(set(ranked[:depth]) & set(case["expected"])) / len(case["expected"])
        for ranked, case in zip(rankings, cases, strict=True)
    )
    return f"{100 * mean(shares):.1f}"


def searches(options, tools, queries):
    index = SearchIndex.of(map(as_spec, tools))
    if options.fastmcp:
        yield "FastMCP", run_fastmcp(options.fastmcp, tools, queries, max(DEPTHS))
    yield "bm25s", run_bm25s(tools, queries, max(DEPTHS))
    yield "Skill Console", run_ours(index, queries, max(DEPTHS))
    if options.model:
        index.semantic = semantic_search(options, index)
        yield "with `semantic`", run_ours(index, queries, max(DEPTHS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", default="../shared")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--queries", type=int, help="use only the first so many of each set")
    parser.add_argument("--fastmcp", help="a Python that has FastMCP installed")
    add_model_options(parser)
    options = parser.parse_args()
    print("| Set | Search | 1 | 10 | 30 | 50 | 10, tuning half | 10, other half |\n" + "|---" * 8 + "|")
    for name in options.sets:
        tools, cases = read(options.shared, name, "catalog"), read(options.shared, name, "queries")[: options.queries]
        for label, (rankings, _) in searches(options, tools, [case["query"] for case in cases]):
            halves = [recall(rankings[start::2], cases[start::2], 10) for start in (0, 1)]
            cells = [f"`{name}`", label, *(recall(rankings, cases, depth) for depth in DEPTHS), *halves]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
