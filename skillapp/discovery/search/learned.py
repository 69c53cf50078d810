"""What the requests of successful calls say of each skill, by their words and by their meaning.

Only numbers come out of it, so no result can quote one user to another.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.documents import SearchDocument
from skillapp.discovery.search.embedders import Vectors, unit
from skillapp.discovery.search.keywords import Hits, Mask, Scores
from skillapp.discovery.search.tokenizer import pieces, terms, weighted_terms
from skillapp.discovery.search.word_vectors import word_vectors

_WEIGHT, _TOPIC_WEIGHT = 1.6, 1.5
_SATURATION = 1.5
_RARITY_POWER = 1.4
_LENGTH_PENALTY = 0.75
# Fixed, and not the means of the log, so that the requests to one skill do not change the points of another.
_USUAL_TERMS, _USUAL_REQUESTS = 70, 15
_HALF_TRUST = 5
"""So many requests say as much of a skill's meaning as its description."""
# Addresses and whatever has a digit in it name a person or a thing, and not a need. Nobody may search by them.
_IDENTIFIER = re.compile(r"(?<![!-~])[!-~]*[\d@][!-~]*")


@dataclass(frozen=True)
class _Meaning:
    """The vectors of the requests that are embedded so far, in the order of their skills."""

    vectors: Vectors
    rows: NDArray[np.intp]
    starts: NDArray[np.intp]
    centres: Vectors
    trust: Scores


class LearnedRequests:
    def __init__(self, requests: Sequence[tuple[str, str]], earlier: "LearnedRequests | None" = None) -> None:
        """`requests` are (skill, request) pairs. What `earlier` has worked out of the same ones is taken over."""
        self.requests = requests
        self._rows = {name: row for row, name in enumerate(dict.fromkeys(name for name, _ in requests))}
        self._rows_in: WeakKeyDictionary[object, NDArray[np.intp]] = WeakKeyDictionary()
        self._index_words(earlier.terms_of if earlier else {})
        self.vector_of: dict[str, Vectors] = {}
        self._meaning: _Meaning | None = None
        if earlier:
            self.add_vectors(earlier.vector_of)

    def _index_words(self, known: Mapping[str, NDArray[np.int64]]) -> None:
        self.terms_of = {text: known[text] if text in known else _terms(text) for _, text in paced(self.requests)}
        own = [self.terms_of[text] for _, text in self.requests]
        sizes = np.array([len(each) for each in own])
        skills = np.repeat(np.array([self._rows[name] for name, _ in self.requests], np.int32), sizes)
        # A word says more in a short request than in a long one.
        weights = np.repeat(np.maximum(sizes / _USUAL_TERMS, 0.4) ** -0.7, sizes).astype(np.float32)
        self._terms, places = np.unique(np.concatenate(own), return_inverse=True)
        pairs, places = np.unique(places * len(self._rows) + skills, return_inverse=True)
        lengths = np.bincount(skills, weights, len(self._rows))
        stretch = np.maximum(1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / (_USUAL_TERMS * _USUAL_REQUESTS), 1)
        self._skills = (pairs % len(self._rows)).astype(np.int32)
        counts = np.bincount(places, weights) / stretch[self._skills]
        self._strengths = (counts / (counts + _SATURATION)).astype(np.float32)
        self._bounds = np.searchsorted(pairs // len(self._rows), np.arange(len(self._terms) + 1))
        self._topics = self._sum_word_vectors(counts)

    def _sum_word_vectors(self, counts: Scores) -> Vectors:
        """Returns each skill's topic, and a last row of zeros."""
        vectors, words = word_vectors(), self._terms.repeat(np.diff(self._bounds))
        topics = np.zeros((len(self._rows) + 1, vectors.dimensions), np.float32)
        order = np.argsort(self._skills, kind="stable")
        ends = np.searchsorted(self._skills[order], np.arange(1, len(self._rows)))
        for row, own in paced(enumerate(np.split(order, ends))):
            topics[row] = vectors.sum(words[own], counts[own])
        return unit(topics)

    def without_vectors(self) -> list[str]:
        return [text for text in self.terms_of if text not in self.vector_of]

    def add_vectors(self, vectors: Mapping[str, Vectors]) -> None:
        known = {**self.vector_of, **vectors}
        embedded = sorted((self._rows[name], text) for name, text in self.requests if text in known)
        if embedded:
            matrix = np.array([known[text] for _, text in embedded])
            rows, starts, counts = np.unique([row for row, _ in embedded], return_index=True, return_counts=True)
            centres = unit(np.add.reduceat(matrix, starts))
            self.vector_of = {text: vector for (_, text), vector in zip(embedded, matrix, strict=True)}
            self._meaning = _Meaning(matrix, rows, starts, centres, counts / (counts + _HALF_TRUST))

    def rows_of(self, index: object, documents: Sequence[SearchDocument]) -> NDArray[np.intp]:
        """Returns the row of each document's skill. One past the last stands for a skill that has no requests."""
        if index not in self._rows_in:
            rows = (self._rows.get(document.spec.name, len(self._rows)) for document in paced(documents))
            self._rows_in[index] = np.fromiter(rows, np.intp, len(documents))
        return self._rows_in[index]

    def points(self, text: str, hits: Hits, rows: NDArray[np.intp], running: Mask) -> Scores:
        """Returns each document's BM25 points, with all the requests of its skill as one text."""
        seen = self._seen(rows, running)
        starts = self._bounds[np.searchsorted(self._terms, hits.terms, "left")]
        sizes = self._bounds[np.searchsorted(self._terms, hits.terms, "right")] - starts
        places = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        term, skill = np.repeat(np.arange(len(sizes)), sizes), self._skills[places]
        among, taught = np.count_nonzero(running), max(int(np.count_nonzero(seen)), 1)
        # A word that a few skills' requests share would be common if all skills had requests.
        holders = np.bincount(term, seen[skill], len(sizes))
        holders = np.maximum(1 + (holders - 1) * among / taught, np.bincount(hits.term, minlength=len(sizes)))
        rarity = np.log1p((among - holders + 0.5) / (holders + 0.5)) ** _RARITY_POWER
        weights = np.array([weight for _, weight in weighted_terms(text).values()])
        points = np.bincount(skill, (rarity * weights)[term] * self._strengths[places], len(seen)) * seen.astype(float)
        # A skill on the same topic gains too, though its users have yet to say these very words.
        [asked] = unit(word_vectors().sum(hits.terms, np.where(weights == 1, rarity, 0))[None])
        points += _TOPIC_WEIGHT * points.max() * np.maximum(self._topics @ asked, 0) * seen
        # What every skill earns, from the words that all requests have, is no evidence for any.
        return _WEIGHT * np.maximum(points - points.sum() / (taught + 3), 0)[rows]

    def closeness(self, asked: Vectors, own: Scores, rows: NDArray[np.intp], running: Mask) -> Scores:
        """Returns how much closer each part of a request is to a skill's requests than to its description."""
        meaning = self._meaning
        if meaning is None:
            return np.zeros_like(own)
        near, trust = np.zeros((len(asked), len(self._rows) + 1)), np.zeros(len(self._rows) + 1)
        closest = np.maximum.reduceat(asked @ meaning.vectors.T, meaning.starts, axis=1)
        near[:, meaning.rows] = (asked @ meaning.centres.T + closest) / 2
        trust[meaning.rows] = meaning.trust
        trust = trust[rows] * running
        gain = near[:, rows] - own
        # Any two requests are more alike than a request and a description, which must not favour the much used.
        usual = (gain * trust).sum(axis=1, keepdims=True) / (trust.sum() + 1)
        return (gain - usual) * trust

    def _seen(self, rows: NDArray[np.intp], running: Mask) -> Mask:
        """Requests to the skills that an asker cannot see must not sway the result."""
        seen = np.zeros(len(self._rows) + 1, np.bool_)
        seen[rows[running]] = True
        seen[-1] = False
        return seen


@dataclass(frozen=True)
class Learned:
    """What one search takes from the log."""

    requests: LearnedRequests
    overruled: Mapping[str, float] = field(default_factory=dict)
    """How far marks on requests like this one speak against a skill, from 0 to 1."""
    others_overruled: float = 0
    """The same for every skill that is not named there."""


def _terms(text: str) -> NDArray[np.int64]:
    """Each term counts once in a request, however often it is repeated."""
    return np.fromiter({term for piece in pieces(_IDENTIFIER.sub(" ", text)) for term in terms(piece)}, np.int64)
