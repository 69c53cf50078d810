"""Keeps a runtime's search index in step with the catalog's snapshot."""

import logging
import threading
import time
from weakref import WeakKeyDictionary

import numpy as np

from skillapp.catalog.snapshot import ServedVersion, Snapshot
from skillapp.config import paths
from skillapp.config.settings import read_settings
from skillapp.discovery.listing import Listing
from skillapp.discovery.pacing import paced
from skillapp.discovery.search.documents import SearchDocument
from skillapp.discovery.search.embedders import Embedder, configured_embedder
from skillapp.discovery.search.index import SearchIndex
from skillapp.discovery.search.keywords import Mask
from skillapp.discovery.search.semantic import REST_SECONDS, SemanticSearch, VectorCache
from skillapp.errors import Unavailable

logger = logging.getLogger(__name__)

_WAIT_FOR_MODEL_SECONDS = 2


class IndexSnapshot:
    """The index of one state of the catalog: every stable version and every canary."""

    def __init__(self, documents: dict[ServedVersion, SearchDocument], earlier: SearchIndex | None = None) -> None:
        self.documents = documents
        self.index = SearchIndex(list(documents.values()), earlier)
        self._places = {version: place for place, version in paced(enumerate(documents))}
        self._masks: WeakKeyDictionary[Listing, Mask] = WeakKeyDictionary()

    def mask(self, listing: Listing) -> Mask:
        if listing not in self._masks:
            mask = np.zeros(len(self._places), np.bool_)
            mask[np.fromiter(map(self._places.__getitem__, paced(listing.versions.values())), np.intp)] = True
            self._masks[listing] = mask
        return self._masks[listing]


class LiveIndex:
    def __init__(self) -> None:
        self.model_problem = ""
        self.skills = 0
        """How many skills the catalog had when indexing last began."""
        self._last_built = IndexSnapshot({})
        # An evaluation or a chat keeps the snapshot that it began with, while other requests ask for the newest.
        self._snapshots: WeakKeyDictionary[Snapshot, IndexSnapshot] = WeakKeyDictionary()
        self._building = threading.Lock()
        self._embedder: Embedder | None = None
        self.semantic: SemanticSearch | None = None
        self._embedding: threading.Thread | None = None
        self._failed_at = float("-inf")

    def for_snapshot(self, snapshot: Snapshot) -> IndexSnapshot:
        """Blocks until the keyword index is that of `snapshot`. Only searches wait here; calls never do."""
        with self._building:
            if snapshot not in self._snapshots:
                self.skills = len(snapshot.skills)
                self._snapshots[snapshot] = self._build(_in_service(snapshot))
            indexed = self._snapshots[snapshot]
            self._start_embedding(indexed.index)
            return indexed

    def _build(self, versions: list[ServedVersion]) -> IndexSnapshot:
        for indexed in {self._last_built, *self._snapshots.values()}:
            if versions == list(indexed.documents):
                return indexed
        known = self._last_built.documents
        documents = {each: known.get(each) or SearchDocument.of(each.spec) for each in paced(versions)}
        self._last_built = IndexSnapshot(documents, self._last_built.index)
        return self._last_built

    def _start_embedding(self, index: SearchIndex) -> None:
        """A few new skills are waited for. A whole catalog is not: keywords answer alone until it is embedded."""
        busy = self._embedding is not None and self._embedding.is_alive()
        resting = time.monotonic() - self._failed_at < REST_SECONDS
        if index.semantic is None and not busy and not resting and read_settings().embedding_model:
            self._embedding = threading.Thread(target=self._embed, args=[index], daemon=True)
            self._embedding.start()
            self._embedding.join(_WAIT_FOR_MODEL_SECONDS)

    def _embed(self, index: SearchIndex) -> None:
        try:
            self._embedder = self._embedder or configured_embedder()
            cache = VectorCache(paths.cache())
            index.semantic = self.semantic = SemanticSearch(self._embedder, cache, index.documents, self.semantic)
            self.model_problem = ""
        except Unavailable as failure:
            logger.warning("Searching by keywords alone. %s", failure)
            self.model_problem, self._failed_at = failure.message, time.monotonic()


def _in_service(snapshot: Snapshot) -> list[ServedVersion]:
    skills = (snapshot.skills[name] for name in paced(sorted(snapshot.skills)))
    return [version for skill in skills for version in (skill.stable, skill.canary and skill.canary.version) if version]
