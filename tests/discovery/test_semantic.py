import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from skillapp.discovery.search import live_index as live
from skillapp.discovery.search.documents import SearchDocument
from skillapp.discovery.search.embedders import OnnxEmbedder, unit
from skillapp.discovery.search.index import SearchIndex
from skillapp.discovery.search.semantic import _PARAPHRASES, SemanticSearch, VectorCache
from skillapp.errors import Unavailable
from tests.console import needs
from tests.discovery.catalogs import SKILLS, served, snapshot_of, spec
from tests.discovery.scripted import scripted_endpoint

TOPICS = (("weather", "umbrella"), ("flight", "jet"), ("refund",))


class Model:
    """Knows three topics, and no Chinese."""

    def __init__(self):
        self.read, self.down, self.free = [], False, threading.Event()
        self.free.set()

    def __call__(self, body):
        self.free.wait()
        self.read += body["input"]
        rows = [[0.1, *(any(word in text for word in topic) for topic in TOPICS)] for text in body["input"]]
        return None if self.down else {"data": [{"index": n, "embedding": row} for n, row in enumerate(rows)][::-1]}


@pytest.fixture
def model(monkeypatch, tmp_path):
    model = Model()
    with scripted_endpoint(model) as url:
        monkeypatch.setenv("SKILL_CONSOLE_EMBEDDING_URL", url)
        monkeypatch.setenv("SKILL_CONSOLE_EMBEDDING_MODEL", "scripted")
        monkeypatch.setenv("SKILL_CONSOLE_HOME", str(tmp_path))
        monkeypatch.setattr(live, "_WAIT_FOR_MODEL_SECONDS", 60)
        yield model


def new_index():
    return live.LiveIndex().for_snapshot(snapshot_of(*SKILLS)).index


def test_model_finds_what_shares_no_word_and_a_restart_embeds_nothing_again(model):
    assert new_index().search("umbrella")[0].name == "get_weather"
    model.read.clear()
    assert new_index().search("jet")[0].name == "searchFlights"
    assert model.read == ["jet"]


def test_a_change_keeps_the_vectors_of_the_other_skills(model, tmp_path):
    index, kept = live.LiveIndex(), [served(skill) for skill in SKILLS]
    index.for_snapshot(snapshot_of(*kept))
    next(tmp_path.rglob("embeddings.sqlite3")).unlink()
    model.read.clear()
    changed = index.for_snapshot(snapshot_of(spec("charter", "Hires a jet."), kept[0], kept[2])).index
    assert [text for text in model.read if text.isascii()] == ["charter: Hires a jet."]
    assert [changed.search(query)[0].name for query in ("umbrella", "flight")] == ["get_weather", "charter"]


def test_model_that_reads_no_chinese_is_kept_from_chinese_requests(model):
    (match,) = new_index().search("物流")
    assert (match.name, match.similarity) == ("track_parcel", None)


def test_keywords_answer_while_the_model_is_down(model):
    index = new_index()
    model.down = True
    assert index.search("forecast")[0].name == "get_weather"
    asked = len(model.read)
    index.search("forecast")
    assert len(model.read) == asked


def test_model_that_fails_at_the_start_is_reported(model):
    model.down, index = True, live.LiveIndex()
    assert index.for_snapshot(snapshot_of(*SKILLS)).index.search("forecast")[0].name == "get_weather"
    assert "500" in index.model_problem


def test_keywords_answer_while_the_catalog_is_being_embedded(model, monkeypatch):
    monkeypatch.setattr(live, "_WAIT_FOR_MODEL_SECONDS", 0)
    model.free.clear()
    index = live.LiveIndex()
    assert index.for_snapshot(snapshot_of(*SKILLS)).index.search("forecast")[0].similarity is None
    model.free.set()
    index._embedding.join()


def test_logged_requests_are_embedded_in_the_background_and_never_stored(model, console, tmp_path):
    for name in ("alpha", "beta", "gamma"):
        console.publish(name)
    console.call("gamma", query="hire a jet")
    api = console.api()

    def best():
        return api.post("/search", json={"query": "flight"}).json()["items"][0]["name"]

    assert best() == "alpha"
    assert "hire a jet" not in model.read
    with closing(sqlite3.connect(next(tmp_path.rglob("embeddings.sqlite3")))) as cache:
        before = cache.execute("SELECT COUNT(*) FROM vectors").fetchone()
        console.run_job("search-learning")
        console.run_job("search-learning")
        assert cache.execute("SELECT COUNT(*) FROM vectors").fetchone() == before
    assert best() == "gamma"
    assert model.read.count("hire a jet") == 1


class Bilingual:
    """Matches the Chinese paraphrases, and knows that 伞 is an umbrella, but only as a word alone."""

    identity = "bilingual"

    def embed(self, texts):
        topics = [*_PARAPHRASES, ("伞", "umbrella")]
        return unit(np.array([[0.1, *(text in topic for topic in topics)] for text in texts], np.float32))


def test_a_chinese_request_is_searched_for_by_the_nearest_english_words(tmp_path):
    index = SearchIndex.of([*SKILLS, spec("lend", "Lends an umbrella.")])
    assert index.search("伞") == []
    index.semantic = SemanticSearch(Bilingual(), VectorCache(tmp_path), index.documents)
    assert index.search("伞")[0].name == "lend"
    assert "lend" not in [match.name for match in index.search("伞", allowed=[True] * 4 + [False])]
    assert index.search("伞", drafts=[SearchDocument.of(spec("lend", "Sells an umbrella."))])[0].name == "lend"


def test_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(Unavailable, match=tmp_path.name):
        OnnxEmbedder(str(tmp_path))


def test_local_model_ranks_by_meaning(tmp_path):
    try:
        embedder = OnnxEmbedder("Xenova/all-MiniLM-L6-v2")
    except Unavailable as failure:
        needs(False, f"The model ({failure.message})")
    index = SearchIndex.of(SKILLS)
    assert index.search("should I take an umbrella") == []
    index.semantic = SemanticSearch(embedder, VectorCache(tmp_path), index.documents)
    assert index.search("should I take an umbrella \ud800")[0].name == "get_weather"
    assert index.search("物流")[0].similarity is None
