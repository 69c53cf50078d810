"""BM25F: BM25 over weighted fields.

A term's rarity is worked out for each request, among the documents that may answer it. So skills that a key cannot see
do not sway its results, and a draft or a skill less one example can be ranked without building anything again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.documents import FIELD_WEIGHTS, FIELDS, Bag
from skillapp.discovery.search.tokenizer import weighted_terms

Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]

_SATURATION = 1.5
_LENGTH_PENALTY = 0.3
# Above 1, because requests are wordy and catalogs small: one rare word should beat several middling ones.
_RARITY_POWER = 1.4
_WEIGHTS = np.array(list(FIELD_WEIGHTS.values()))


@dataclass(frozen=True)
class Hits:
    """Each match of a request's term in a document, with the points that it earns."""

    terms: NDArray[np.int64]
    pieces: list[str]
    term: NDArray[np.intp]
    document: NDArray[np.intp]
    points: Scores
    documents: int

    def scores(self) -> Scores:
        return np.bincount(self.document, self.points, self.documents).astype(np.float64)

    def share_held(self, terms: set[int]) -> Scores:
        """Returns the share of `terms` that each document holds."""
        counted = np.array([term in terms for term in self.terms.tolist()], np.float64)
        return np.bincount(self.document, counted[self.term], self.documents) / max(len(terms), 1)


class Postings:
    def __init__(self, bags: Sequence[Bag], usual_lengths: Scores | None = None) -> None:
        lengths = np.fromiter((bag.lengths for bag in paced(bags)), (np.float64, len(FIELDS)), len(bags))
        own = lengths.sum(axis=0) / np.maximum((lengths > 0).sum(axis=0), 1)
        self._usual_lengths = own if usual_lengths is None else np.where(usual_lengths > 0, usual_lengths, own)
        stretch = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / np.maximum(self._usual_lengths, 1)
        terms, self._documents, counts = _count(bags, (_WEIGHTS / stretch).astype(np.float32))
        self._strengths = counts / (counts + _SATURATION)
        starts = np.flatnonzero(_changes(terms))
        self._terms = terms[starts]
        self._bounds = np.append(starts, len(terms))

    def hits(self, text: str, allowed: Mask, drafts: Sequence[Bag] = ()) -> Hits:
        """`drafts` are scored as further documents, after the last."""
        weighted = weighted_terms(text)
        terms = np.fromiter(weighted, np.int64)
        term, document, strength = self._look_up(terms, allowed)
        if drafts:
            theirs = Postings(drafts, self._usual_lengths)._look_up(terms, np.ones(len(drafts), np.bool_))
            term, strength = np.append(term, theirs[0]), np.append(strength, theirs[2])
            document = np.append(document, theirs[1] + len(allowed))
        holders = np.bincount(term, minlength=len(terms))
        running = np.count_nonzero(allowed) + len(drafts)
        rarity = np.log1p((running - holders + 0.5) / (holders + 0.5)) ** _RARITY_POWER
        worth = rarity * [weight for _, weight in weighted.values()]
        pieces = [piece for piece, _ in weighted.values()]
        return Hits(terms, pieces, term, document, worth[term] * strength, len(allowed) + len(drafts))

    def held(self, terms: NDArray[np.int64], allowed: Mask) -> Mask:
        """Returns which of the terms an allowed document holds."""
        return np.bincount(self._look_up(terms, allowed)[0], minlength=len(terms)) > 0

    def _look_up(
        self, terms: NDArray[np.int64], allowed: Mask
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        starts = self._bounds[np.searchsorted(self._terms, terms, "left")]
        sizes = self._bounds[np.searchsorted(self._terms, terms, "right")] - starts
        places = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        term, document = np.repeat(np.arange(len(terms)), sizes), self._documents[places].astype(np.intp)
        if allowed.all():
            return term, document, self._strengths[places]
        kept = allowed[document]
        return term[kept], document[kept], self._strengths[places[kept]]


def _count(
    bags: Sequence[Bag], weights: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """Returns each (term, document) once, sorted, with the weighted number of times that the term stands there."""
    terms, documents, fields = _joined(bags)
    order = np.argsort(terms, kind="stable")
    terms, documents, fields = terms[order], documents[order], fields[order]
    starts = np.flatnonzero(_changes(terms) | _changes(documents))
    return terms[starts], documents[starts], np.add.reduceat(weights[documents, fields], starts)


def _joined(bags: Sequence[Bag]) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint8]]:
    """A bag at a time: `concatenate` would keep the interpreter for all of them. The sort after it does not need it."""
    size, end = sum(len(bag.terms) for bag in paced(bags)), 0
    terms, documents, fields = np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size, np.uint8)
    for place, bag in paced(enumerate(bags)):
        own = slice(end, end := end + len(bag.terms))
        terms[own], documents[own], fields[own] = bag.terms, place, bag.fields
    return terms, documents, fields


def _changes(values: NDArray[np.integer]) -> Mask:
    changed = np.ones(len(values), np.bool_)
    changed[1:] = values[1:] != values[:-1]
    return changed
