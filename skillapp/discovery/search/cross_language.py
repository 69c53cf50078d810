"""Lets a request in Chinese match the keywords of skills that are described in English.

A multilingual model picks the catalog's English words that are nearest to the request, and those are searched for.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.documents import Bag, SearchDocument
from skillapp.discovery.search.embedders import Vectors
from skillapp.discovery.search.keywords import Mask, Postings, Scores
from skillapp.discovery.search.language_gap import has_chinese
from skillapp.discovery.search.tokenizer import split_case, terms, words
from skillapp.spec.schema.subschemas import subschemas

MOST_WORDS = 5_000
_NEAREST = 40
_PARAMETER_CHARACTERS = 300


class EnglishWords:
    def __init__(self, documents: Sequence[SearchDocument], embed: Callable[[Sequence[str]], Vectors]) -> None:
        self.in_english: Mask = np.array([not has_chinese(each.spec) for each in paced(documents)], np.bool_)
        counts = Counter[str]()
        for place in paced(np.flatnonzero(self.in_english).tolist()):
            counts.update(dict.fromkeys(words(documents[place].passages[0]), 1))
        self._words = [word for word, _ in counts.most_common() if word.isalpha() and word.isascii()][:MOST_WORDS]
        self._vectors = embed(self._words)

    def points(self, asked: Vectors, postings: Postings, allowed: Mask, drafts: Sequence[SearchDocument]) -> Scores:
        """Returns the keyword points of the words nearest to one vector. The nearer a word, the more it counts."""
        if not self._words:
            return np.zeros(len(allowed) + len(drafts))
        nearness, bags = self._vectors @ asked, [draft.bag for draft in drafts]
        near = {self._words[place]: float(nearness[place]) for place in np.argsort(-nearness)[: 10 * _NEAREST]}
        # The words of skills that the asker cannot see take no places.
        held = near if allowed.all() else _held(list(near), postings, allowed, bags)
        chosen = list(held)[: _NEAREST + 1]
        hits = postings.hits(" ".join(chosen), allowed, bags)
        floor, top = (near[chosen[-1]], near[chosen[0]]) if chosen else (0, 0)
        weights = np.array([(near.get(piece, floor) - floor) / (top - floor + 1e-9) for piece in hits.pieces])
        return np.bincount(hits.document, hits.points * weights[hits.term], hits.documents).astype(np.float64)


def _held(candidates: list[str], postings: Postings, allowed: Mask, drafts: Sequence[Bag]) -> list[str]:
    stems = np.array([terms(word)[0] for word in candidates], np.int64)
    held = postings.held(stems, allowed)
    for draft in drafts:
        held |= np.isin(stems, draft.terms)
    return [candidates[place] for place in np.flatnonzero(held)]


def parameters_passage(document: SearchDocument) -> list[str]:
    """Keywords match a request to a skill's parameters within one language. Across two, the model has to read them."""
    schemas = subschemas(document.spec.parameters)
    names = [re.sub(r"[_-]+", " ", split_case(name)) for schema in schemas for name in schema.get("properties", ())]
    choices = [choice for schema in schemas for choice in schema.get("enum", ())[:6] if isinstance(choice, str)]
    if not names or has_chinese(document.spec):
        return []
    return [f"{document.passages[0].split(':')[0]}: {', '.join(names + choices)[:_PARAMETER_CHARACTERS]}"]
