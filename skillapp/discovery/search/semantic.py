"""How close a request is to each skill in meaning, by an embedding model."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from skillapp.config.message import Message
from skillapp.discovery.pacing import paced
from skillapp.discovery.search.cross_language import EnglishWords, parameters_passage
from skillapp.discovery.search.documents import SearchDocument
from skillapp.discovery.search.embedders import Embedder, Vectors, unit
from skillapp.discovery.search.keywords import Scores
from skillapp.discovery.search.tokenizer import is_mostly_cjk
from skillapp.errors import Unavailable

_BATCH = 32


class VectorCache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "embeddings.sqlite3"

    def embed(self, embedder: Embedder, texts: Sequence[str]) -> Vectors:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=30)) as database:
                stored = _fill(database, embedder, texts)
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(
                Message(
                    "{path} cannot be used: {error}. It is only a cache, so delete it.", path=self._path, error=error
                )
            ) from error
        return np.array([np.frombuffer(stored[text], np.float32) for text in texts], np.float32)


def _fill(database: sqlite3.Connection, embedder: Embedder, texts: Sequence[str]) -> dict[str, bytes]:
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
    keys = {text: hashlib.sha256(ascii((embedder.identity, text)).encode()).digest() for text in paced(texts)}
    rows = {
        text: database.execute("SELECT vector FROM vectors WHERE key = ?", [keys[text]]).fetchone() for text in keys
    }
    stored = {text: row[0] for text, row in rows.items() if row}
    # Texts of like length together, since a batch is padded to its longest.
    missing = sorted(keys.keys() - stored.keys(), key=len)
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        stored.update(zip(batch, (vector.tobytes() for vector in embedder.embed(batch)), strict=True))
        with database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?)", [(keys[text], stored[text]) for text in batch])
    return stored


logger = logging.getLogger(__name__)

REST_SECONDS = 30
_AT_ONCE = 256
# Pairs that mean the same and share no character, so only a model that reads Chinese can match them up.
_PARAPHRASES = (
    ("明天会下雨吗", "气象预报"),
    ("我肚子饿了", "推荐附近餐厅"),
    ("包裹到哪儿", "快递物流跟踪"),
    ("头疼发烧", "预约医生看病"),
    ("想听首歌", "播放音乐"),
    ("飞往巴黎", "订购航班机票"),
)


@dataclass(frozen=True)
class Comparison:
    asked: Vectors
    """A vector for each part of the request."""
    similarities: Scores
    """A matrix of parts by documents."""


class SemanticSearch:
    def __init__(
        self,
        embedder: Embedder,
        cache: VectorCache,
        documents: Sequence[SearchDocument],
        earlier: "SemanticSearch | None" = None,
    ) -> None:
        """Embeds what `earlier` and the cache lack, which can take minutes. Raises `Unavailable` if the model fails."""
        self._embedder = embedder
        self._cache = cache
        self._resting_until = 0.0
        self.reads_chinese = self._matches_paraphrases()
        self._places: dict[SearchDocument, int] = {document: place for place, document in paced(enumerate(documents))}
        self._vectors: Vectors = self._vectors_of(documents, earlier)
        self.english = EnglishWords(documents, partial(cache.embed, embedder)) if self.reads_chinese else None

    def compare(self, parts: Sequence[str], drafts: Sequence[SearchDocument] = ()) -> Comparison | None:
        """Returns None if the model cannot help. `parts[0]` is the whole request."""
        if time.monotonic() < self._resting_until or (is_mostly_cjk(parts[0]) and not self.reads_chinese):
            return None
        try:
            # Requests are users' words, so they stay out of the cache on disk.
            requests = self._embedder.embed(parts)
            groups = [self._vectors, self._embed(drafts)] if drafts else [self._vectors]
        except Unavailable as failure:
            logger.warning("Searching by keywords alone for %d s. %s", REST_SECONDS, failure)
            self._resting_until = time.monotonic() + REST_SECONDS
            return None
        return Comparison(requests, np.hstack([requests @ each.T for each in groups if len(each)]).astype(np.float64))

    def vectors_of_requests(self, texts: Sequence[str]) -> dict[str, Vectors]:
        """Embeds logged requests, which stay out of the cache on disk too. Raises `Unavailable` if the model fails."""
        texts = sorted(texts, key=len)
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return {text: row for batch in batches for text, row in zip(batch, self._embedder.embed(batch), strict=True)}

    def _vectors_of(self, documents: Sequence[SearchDocument], earlier: "SemanticSearch | None") -> Vectors:
        """Embeds in batches, since all the passages of a large catalog would take hundreds of megabytes."""
        rows = {each: earlier._vectors[place] for each, place in paced(earlier._places.items())} if earlier else {}
        new = [document for document in paced(documents) if document not in rows]
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            rows.update(zip(some, self._embed(some), strict=True))
        return np.array([rows[document] for document in paced(documents)], np.float32)

    def _embed(self, documents: Sequence[SearchDocument]) -> Vectors:
        """A skill is its description, its examples and, for a multilingual model, its parameters, in equal parts."""
        parts = [
            (each.passages[:1], each.passages[1:], parameters_passage(each) if self.reads_chinese else [])
            for each in paced(documents)
        ]
        texts = [text for skill in parts for part in skill for text in part]
        vector_of = dict(zip(texts, self._cache.embed(self._embedder, texts), strict=True))
        rows = [
            np.sum([np.mean([vector_of[text] for text in part], axis=0) for part in skill if part], axis=0)
            for skill in paced(parts)
        ]
        return unit(np.array(rows))

    def _matches_paraphrases(self) -> bool:
        vectors = self._cache.embed(self._embedder, [text for pair in _PARAPHRASES for text in pair])
        nearest = (vectors[0::2] @ vectors[1::2].T).argmax(axis=1)
        return int((nearest == np.arange(len(_PARAPHRASES))).sum()) >= len(_PARAPHRASES) - 1
