"""A small vector for each common English stem, which tells what a text is about with no model to run.

`python -m tests.bench.related_words` makes word_vectors.npz from the vocabulary of all-MiniLM-L6-v2 (Apache-2.0).
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillapp.discovery.search.embedders import Vectors


class WordVectors:
    def __init__(self, path: Path) -> None:
        with np.load(path) as stored:
            terms = np.array([hash(stem.decode()) for stem in stored["stems"].tolist()], np.int64)
            order = np.argsort(terms)
            self._terms, self._vectors = terms[order], stored["vectors"][order]
        self.dimensions: int = self._vectors.shape[1]

    def sum(self, terms: NDArray[np.int64], weights: NDArray[np.floating]) -> Vectors:
        """Returns the weighted sum of the terms' vectors. A term that has none adds nothing."""
        places = np.searchsorted(self._terms, terms) % len(self._terms)
        known = self._terms[places] == terms
        total: Vectors = weights[known].astype(np.float32) @ self._vectors[places[known]].astype(np.float32)
        return total


@cache
def word_vectors() -> WordVectors:
    return WordVectors(Path(__file__).with_name("word_vectors.npz"))
