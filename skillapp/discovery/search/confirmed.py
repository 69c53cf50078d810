"""A small lift for a skill that users confirmed for requests like this one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.tokenizer import stems

MOST_BOOST = 0.25
"""The best match scores 1, so feedback can settle a close call but cannot bury a clear match."""
REQUESTS_PER_SKILL = 50
_CLEAR_LIKENESS = 0.2


class Confirmed:
    def __init__(self, requests: Mapping[str, Sequence[str]]) -> None:
        """`requests` maps a skill to the requests that it was confirmed for, newest first."""
        newest = (
            (name, text) for name, texts in requests.items() for text in list(dict.fromkeys(texts))[:REQUESTS_PER_SKILL]
        )
        confirmed = [(name, stems(text)) for name, text in paced(newest)]
        self._names = [name for name, _ in confirmed]
        self._holders: dict[int, list[int]] = {}
        for place, (_, own) in paced(enumerate(confirmed)):
            for stem in own:
                self._holders.setdefault(stem, []).append(place)
        # A word that is confirmed for many skills, such as "help", says little about any of them.
        skills = {stem: len({self._names[place] for place in places}) for stem, places in self._holders.items()}
        self._weights = {stem: math.log1p(len(requests) / count) ** 2 for stem, count in skills.items()}
        self._rarest = math.log1p(len(requests)) ** 2
        self._totals = [self._weigh(own) for _, own in paced(confirmed)]

    def boosts(self, query: str) -> dict[str, float]:
        return boosts_from(self.likenesses(query))

    def likenesses(self, query: str) -> dict[str, float]:
        """Rates each skill from 0 to 1 by its closest request alone, so that many weak ones do not add up."""
        if not self._names:
            return {}
        asked, shared, likenesses = stems(query), defaultdict[int, float](float), dict[str, float]()
        for stem in asked:
            for place in self._holders.get(stem, ()):
                shared[place] += self._weights[stem]
        total = self._weigh(asked)
        for place, weight in shared.items():
            name = self._names[place]
            likenesses[name] = max(likenesses.get(name, 0), weight / math.sqrt(total * self._totals[place]))
        return likenesses

    def _weigh(self, held: Iterable[int]) -> float:
        return sum(self._weights.get(stem, self._rarest) for stem in held)


def boosts_from(likenesses: Mapping[str, float]) -> dict[str, float]:
    closest = max([_CLEAR_LIKENESS, *likenesses.values()])
    return {name: MOST_BOOST * likeness / closest for name, likeness in likenesses.items()}
