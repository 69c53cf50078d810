"""Notices when requests in Chinese find nothing because the skills are described in English."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillapp.discovery.pacing import paced
from skillapp.discovery.search.matches import Match
from skillapp.discovery.search.tokenizer import QUERY_CHARACTERS, is_mostly_cjk
from skillapp.spec.model import SkillSpec

REMEMBERED_DAYS = 7
_LEAST_COVERAGE = 0.2
"""Below it, a skill shares only stray characters or a quoted name with the request."""
_CHINESE = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")


@dataclass(frozen=True)
class LanguageGap:
    missed: bool
    """A search in Chinese found nothing in the last `REMEMBERED_DAYS`."""
    in_english: list[str]
    """The skills that have no Chinese words."""
    asked_in_chinese: list[str]
    """Those of them that the log shows to be called for requests in Chinese."""


class ChineseMisses:
    """The time of the last miss is a file's, so that all of a machine's processes know it. No word is kept."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "chinese_miss"

    def note(self, query: str, matches: Sequence[Match]) -> None:
        if is_chinese_miss(query, matches):
            with suppress(OSError):  # a hint on a page is not worth failing a search
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch()

    def gap(
        self, specs: Iterable[SkillSpec], logged: Iterable[tuple[str, str]], may_view: Callable[[str], bool]
    ) -> LanguageGap | None:
        """`logged` holds (skill, request) pairs. Returns None if nobody asks in Chinese, or all skills speak it."""
        asked = set(filter(may_view, {name for name, text in paced(logged) if is_chinese(text)}))
        missed = self._missed_lately()
        if not (missed or asked):
            return None
        in_english = [spec.name for spec in paced(specs) if not has_chinese(spec)]
        gap = LanguageGap(missed, in_english, [name for name in in_english if name in asked])
        return gap if gap.asked_in_chinese or (missed and in_english) else None

    def _missed_lately(self) -> bool:
        try:
            return time.time() - self._path.stat().st_mtime < REMEMBERED_DAYS * 86_400
        except OSError:
            return False


def is_chinese(text: str) -> bool:
    return bool(_CHINESE.search(text)) and not _KANA.search(text) and is_mostly_cjk(text[:QUERY_CHARACTERS])


def is_chinese_miss(query: str, matches: Sequence[Match]) -> bool:
    """A match has a similarity only where the model reads Chinese. Marks and the log may also have taught the words."""
    return is_chinese(query) and not any(
        match.coverage >= _LEAST_COVERAGE or match.similarity is not None or match.boost or match.learned >= 0.5
        for match in matches
    )


def has_chinese(spec: SkillSpec) -> bool:
    texts = (spec.description, *spec.tags, *(example.user for example in spec.examples))
    return any(map(_CHINESE.search, texts))
