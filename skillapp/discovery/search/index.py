"""Ranks skills for a request, and says why."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.documents import FIELDS, SearchDocument
from skillapp.discovery.search.keywords import Hits, Mask, Postings, Scores
from skillapp.discovery.search.learned import Learned
from skillapp.discovery.search.matches import Match, Reason
from skillapp.discovery.search.semantic import Comparison, SemanticSearch
from skillapp.discovery.search.tokenizer import CJK, QUERY_CHARACTERS, sentences, stems, terms
from skillapp.spec.model import SkillSpec, name_key

_MOST_SENTENCES = 12
_SENTENCE_SHARE = 0.5
_SEMANTIC_SHARE, _SEMANTIC_SHARE_ACROSS_LANGUAGES = 0.7, 0.8
# The log's say in a ranking, by the share of the request's words that the best match holds in its own text.
_LOG_SHARE_BY_COVERAGE = ((0.4, 0.7), (1.0, 0.25))


@dataclass(frozen=True)
class _Evidence:
    """Each matrix has a row for each part of the request, and a column for each document."""

    keywords: Scores
    similarities: Scores | None
    running: Mask
    semantic_share: float = _SEMANTIC_SHARE

    def scores(self) -> Scores:
        if self.similarities is None:
            return _over_sentences(self.keywords)
        meaning, words = _standard(self.similarities, self.running), _standard(self.keywords, self.running)
        blend = self.semantic_share * meaning + (1 - self.semantic_share) * words
        # Shifted by two deviations, so that a below-average skill still ranks in a catalog of three.
        return _over_sentences(np.where(self.running, np.maximum(blend + 2, 0), 0))


class SearchIndex:
    """Several versions of a skill may be in it: `allowed` then picks one for each search."""

    def __init__(self, documents: Sequence[SearchDocument], earlier: "SearchIndex | None" = None) -> None:
        """Most changes to a catalog, such as a switch or a release's next step, leave `earlier`'s words as they are."""
        self.documents = documents
        self.semantic: SemanticSearch | None = None
        same = earlier if earlier and _same_words(documents, earlier.documents) else None
        self._postings: Postings = same._postings if same else Postings([document.bag for document in documents])
        # Tuples of numbers, which the collector forgets. Thousands of lists would set off a full collection.
        self._places: dict[str, tuple[int, ...]] = {}
        for place, document in paced(enumerate(documents)):
            key = name_key(document.spec.name)
            self._places[key] = (*self._places.get(key, ()), place)

    @classmethod
    def of(cls, specs: Iterable[SkillSpec]) -> "SearchIndex":
        return cls([SearchDocument.of(spec) for spec in specs])

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        allowed: Mask | Sequence[bool] | None = None,
        drafts: Sequence[SearchDocument] = (),
        boosts: Mapping[str, float] | None = None,
        learned: Learned | None = None,
        explain: bool = False,
    ) -> list[Match]:
        """Returns the best matches first. Each draft is ranked in place of the indexed skill of its name, if any.

        Drafts are judged on their own words, so `learned` does not go with them.
        """
        query = query[:QUERY_CHARACTERS].strip()
        mask = np.ones(len(self.documents), np.bool_) if allowed is None else np.array(allowed, np.bool_)
        for draft in drafts:
            mask[self._places_of(draft.spec.name)] = False
        running = np.append(mask, np.ones(len(drafts), np.bool_))
        if not query or not running.any():
            return []
        parts = _parts(query)
        hits = [self._postings.hits(part, mask, [draft.bag for draft in drafts]) for part in parts]
        keywords = np.array([part.scores() for part in hits])
        compared = self.semantic.compare(parts, drafts) if self.semantic else None
        similarities = compared.similarities if compared else None
        evidence = _Evidence(keywords, similarities, running)
        if compared and self.semantic and (english := self.semantic.english) and CJK.search(query):
            translated = np.array([english.points(each, self._postings, mask, drafts) for each in compared.asked])
            across = english.in_english[mask].mean() if mask.any() else 0
            share = float(np.interp(across, (0, 1), (_SEMANTIC_SHARE, _SEMANTIC_SHARE_ACROSS_LANGUAGES)))
            evidence = _Evidence(keywords + translated, similarities, running, share)
        coverage = hits[0].share_held(stems(query))
        own = evidence.scores()
        scores = own.copy()
        if learned and not drafts:
            # The log settles what the skills' own words leave open, and cannot bury a clear match.
            say = np.interp(coverage[own.argmax()], *_LOG_SHARE_BY_COVERAGE)
            scores += say * (self._with_log(evidence, learned, parts, hits, compared).scores() - own)
        gains = np.maximum(scores - own, 0)
        for name, lift in [*(boosts or {}).items(), (query, 1.0)]:
            scores[self._places_of(name)] += lift
        scores[~running] = 0
        matches = []
        for place in _best(scores, limit):
            document = self.documents[place] if place < len(mask) else drafts[place - len(mask)]
            matches.append(
                Match(
                    document.spec,
                    score=round(float(scores[place]), 4),
                    coverage=float(coverage[place]),
                    similarity=None if similarities is None else float(similarities[0, place]),
                    boost=(boosts or {}).get(document.spec.name, 0.0),
                    learned=round(float(gains[place]), 4),
                    reasons=_reasons(hits[0], place, document) if explain else (),
                )
            )
        return matches

    def _with_log(
        self, own: _Evidence, learned: Learned, parts: list[str], hits: list[Hits], compared: Comparison | None
    ) -> _Evidence:
        requests, rows = learned.requests, learned.requests.rows_of(self, self.documents)
        trust = np.full(len(rows), 1 - learned.others_overruled)
        for name, overruled in learned.overruled.items():
            trust[self._places_of(name)] = 1 - overruled
        logged = np.array([requests.points(*part, rows, own.running) for part in zip(parts, hits, strict=True)])
        # A skill's own words stand in for the requests that it lacks, or the much used would bury a new one.
        keywords = own.keywords + np.maximum(own.keywords, trust * logged)
        if compared is None:
            return replace(own, keywords=keywords)
        closer = requests.closeness(compared.asked, compared.similarities, rows, own.running)
        return replace(own, keywords=keywords, similarities=compared.similarities + trust * closer)

    def _places_of(self, name: str) -> list[int]:
        return list(self._places.get(name_key(name), ()))


def _same_words(ours: Sequence[SearchDocument], theirs: Sequence[SearchDocument]) -> bool:
    return len(ours) == len(theirs) and all(a.bag.is_like(b.bag) for a, b in paced(zip(ours, theirs, strict=True)))


def _parts(query: str) -> list[str]:
    """Returns the request, then each of its sentences, since they often ask for different things."""
    found = sentences(query)
    return [query, *found[:_MOST_SENTENCES]] if len(found) > 1 else [query]


def _over_sentences(parts: Scores) -> Scores:
    best = parts.max(axis=1, keepdims=True) + 1e-12
    relative = parts / best
    if len(parts) == 1:
        return relative[0]
    # The best match of a sentence that matches little, such as a greeting, counts for a little less.
    by_sentence = (relative[1:] * (best[1:] / best[1:].max()) ** 0.15).max(axis=0)
    return (1 - _SENTENCE_SHARE) * relative[0] + _SENTENCE_SHARE * by_sentence


def _standard(scores: Scores, running: Mask) -> Scores:
    among = scores[:, running]
    return (scores - among.mean(axis=1, keepdims=True)) / (among.std(axis=1, keepdims=True) + 1e-9)


def _best(scores: Scores, limit: int) -> list[int]:
    """Ties go to the earlier document, so that a ranking never changes by chance."""
    floor = np.partition(scores, -limit)[-limit] if limit < len(scores) else 0
    places = np.flatnonzero((scores >= floor) & (scores > 0))
    return places[np.argsort(-scores[places], kind="stable")][:limit].tolist()


def _reasons(hits: Hits, place: int, document: SearchDocument) -> tuple[Reason, ...]:
    own = hits.document == place
    points: dict[str, float] = defaultdict(float)
    matched: dict[str, list[int]] = defaultdict(list)
    for term, earned in zip(hits.term[own], hits.points[own], strict=True):
        points[hits.pieces[term]] += float(earned)
        matched[hits.pieces[term]].append(int(hits.terms[term]))
    reasons = []
    for word in sorted(points, key=points.__getitem__, reverse=True):
        stem = terms(word)[0]
        exact = bool((document.bag.terms == stem).any())
        fields = np.unique(document.bag.fields[np.isin(document.bag.terms, [stem] if exact else matched[word])])
        reasons.append(
            Reason(word, tuple(FIELDS[field] for field in fields), points[word] / sum(points.values()), not exact)
        )
    return tuple(reasons)
