"""The results of a search. They are kept apart from the index, so that importing them does not load numpy."""

from dataclasses import dataclass

from skillapp.spec.model import SkillSpec


@dataclass(frozen=True)
class Reason:
    """One word of the request that a skill matched."""

    word: str
    fields: tuple[str, ...]
    share: float
    """The word's share of the skill's keyword points."""
    partial: bool
    """Only fragments of the word, or words related to it, matched."""


@dataclass(frozen=True)
class Match:
    spec: SkillSpec
    score: float
    """About 1 for the best match, plus `boost`, plus 1 if the request is the skill's name. Not a probability."""
    coverage: float = 0
    """The share of the request's words that the skill holds. Unlike `score`, it is low when nothing fits."""
    similarity: float | None = None
    """The cosine of the embeddings, when a model took part."""
    boost: float = 0
    learned: float = 0
    """How much of `score` is owed to the requests of successful calls."""
    reasons: tuple[Reason, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.name
