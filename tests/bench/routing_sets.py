"""The public tool-retrieval sets, and the searches that ours is compared with."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from skillapp.discovery.search.embedders import OnnxEmbedder
from skillapp.discovery.search.semantic import SemanticSearch, VectorCache
from skillapp.spec.model import Example, SkillSpec

SETS = ("toole", "toole_examples", "bfcl_live", "seal", "ace_zh", "bfcl_live_zh")


def read(shared, name, file):
    """`bfcl_live_zh` is the catalog of `bfcl_live`, with the model-translated requests kept beside this file."""
    own = Path(__file__).parent / name / f"{file}.jsonl"
    path = own if own.exists() else Path(shared) / "routing" / name.replace("live_zh", "live") / own.name
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def as_spec(tool):
    examples = tuple(Example(user=text) for text in tool["examples"])
    return SkillSpec(**{**tool, "examples": examples}, kind="python")


class CachedEmbedder:
    """Keeps the requests' vectors on disk too, which the console does not, so that a second run is quick."""

    def __init__(self, model, folder):
        self._model, self.cache = OnnxEmbedder(model), VectorCache(folder)
        self.identity = self._model.identity

    def embed(self, texts):
        return self.cache.embed(self._model, texts)


def add_model_options(parser):
    parser.add_argument("--model", help="an ONNX embedding model, such as Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "skill-console-bench")


def semantic_search(options, index):
    embedder = CachedEmbedder(options.model, options.cache)
    return SemanticSearch(embedder, embedder.cache, index.documents)


def timed(search, queries):
    """Each query's ranked names, and its seconds of CPU, which other work on the machine does not lengthen."""
    search(queries[0])
    rankings, seconds = [], []
    for query in queries:
        start = time.thread_time()
        rankings.append(search(query))
        seconds.append(time.thread_time() - start)
    return rankings, seconds


def run_ours(index, queries, limit):
    return timed(lambda query: [match.name for match in index.search(query, limit)], queries)


def run_fastmcp(python, tools, queries, limit):
    done = subprocess.run(
        [python, Path(__file__).with_name("fastmcp_search.py")],
        input=json.dumps({"tools": tools, "queries": queries, "limit": limit}),
        env={"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def run_bm25s(tools, queries, limit):
    """One field, English stems and stop words, names split, and CJK bigrams."""
    import bm25s
    import Stemmer
    from bm25s.stopwords import STOPWORDS_EN

    stemmer = Stemmer.Stemmer("english")

    def tokens(text):
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
        bigrams = re.findall(r"(?=([\u3400-\u9fff]{2}))", text)
        latin = [word for word in re.findall(r"[^\W_\u3400-\u9fff]{2,}", text) if word not in STOPWORDS_EN]
        return stemmer.stemWords(latin) + bigrams

    def text_of(tool):
        parameters = [
            f"{name} {each.get('description', '')}" for name, each in tool["parameters"]["properties"].items()
        ]
        return " ".join([tool["name"], tool["description"], *parameters, *tool["examples"]])

    retriever = bm25s.BM25()
    retriever.index([tokens(text_of(tool)) for tool in tools], show_progress=False)

    def search(query):
        places, _ = retriever.retrieve([tokens(query) or [""]], k=limit, show_progress=False)
        return [tools[place]["name"] for place in places[0]]

    return timed(search, queries)
