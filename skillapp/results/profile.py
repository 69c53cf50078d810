"""Learns what a skill's results are usually like."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

from skillapp.results.file_urls import file_id_in
from skillapp.results.paths import IDS, ITEMS, MOST_KEYS, is_id_like, path_to, steps_of, walk
from skillapp.results.rules import RULES, MainList, Mentions, Present, Range, Repeats, Rule, Shapes, Types, Values
from skillapp.results.symptoms import symptom_of
from skillapp.results.values import TYPES, shape_of, type_of

FEWEST_RESULTS = 20
"""A path gets rules once this many results have had it."""
MASK = "[masked]"
"""What stands for a secret in a sample."""
_HELD_BACK = 0.25
_MOST_FIRING = 0.05
_MOST_PATHS = 2000
_MOST_RULES = 500
_MOST_VALUES = 16
_MOST_SHAPES = 6
_MOST_ARGUMENTS = 16
_LARGEST = 1e300
_CHOICE = re.compile(r"(?!.*(?:\d\d|\d[.:/-]\d|@)).{0,32}")
"""Dates, versions, ids and addresses may be few today, and are others tomorrow."""
_COMMON_TEXT = re.compile(r".?|\d\d")
_SECRET_NAME = re.compile(
    r"passw|pwd|secret|token(?!s)|credential|authorization|cookie|(api|access|private).?key", re.I
)

_Walked = tuple[dict[str, Any], list[tuple[str, Any]]]
"""A call's arguments, and its result's values with their paths."""


class _Checks(NamedTuple):
    """The rules of one path. Most are about types and keys, which two set operations settle for a usual value."""

    types: set[type]
    keys: set[str]
    others: list[Rule]
    every: list[Rule]

    @classmethod
    def of(cls, rules: list[Rule]) -> Self:
        names = next((rule.terms for rule in rules if isinstance(rule, Types)), TYPES.values())
        return cls(
            {each for each, name in TYPES.items() if name in names},
            {rule.terms[0] for rule in rules if isinstance(rule, Present)},
            [rule for rule in rules if not isinstance(rule, Types | Present)],
            rules,
        )


class Profile:
    def __init__(self, rules: Iterable[Rule] = (), results: int = 0) -> None:
        self.results = results
        """How many results it was learned from."""
        self._rules = tuple(rules)
        by_path: dict[str, list[Rule]] = {}
        for rule in self._rules:
            by_path.setdefault(rule.at, []).append(rule)
        self._checks = {path: _Checks.of(rules) for path, rules in by_path.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.as_json() == other.as_json()

    def __hash__(self) -> int:
        return hash(self._rules)

    def rules(self) -> list[Rule]:
        return list(self._rules)

    def without(self, ids: Collection[str]) -> Self:
        return type(self)((rule for rule in self._rules if rule.id not in ids), self.results)

    def as_json(self) -> dict[str, Any]:
        rules = [[rule.kind, rule.at, list(rule.terms), rule.always] for rule in self._rules]
        return {"results": self.results, "rules": rules}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        rules = (RULES[kind](at, tuple(terms), always) for kind, at, terms, always in stored.get("rules", ()))
        return cls(rules, stored.get("results", 0))

    def breaches(self, values: list[tuple[str, Any]], arguments: dict[str, Any]) -> list[tuple[Rule, Any]]:
        """Returns each rule that one of the walked values breaks, with that value."""
        found = []
        for path, value in values:
            if checks := self._checks.get(path):
                types, keys, others, every = checks
                usual = type(value) in types and (type(value) is not dict or value.keys() >= keys)
                for rule in others if usual else every:
                    if not rule.allows(value, arguments):
                        found.append((rule, value))
        return found


def learn_profile(samples: Iterable[tuple[Any, Any]], *, keep_values: bool = True) -> Profile:
    """Learns from `(arguments, result)` pairs whose secrets are masked. Empty results and failures teach nothing.

    Rules are tried first: those learned without the last quarter of the samples are run on that quarter. The rules that
    pass are learned again from every sample. Without `keep_values`, a number leaves only its order of magnitude and a
    text only its shape.
    """
    given = ((arguments if isinstance(arguments, dict) else {}, result) for arguments, result in samples)
    walked = [(arguments, walk(result)) for arguments, result in given if not symptom_of(result, arguments)]
    cut = len(walked) - math.ceil(len(walked) * _HELD_BACK)
    seen: defaultdict[str, _Seen] = defaultdict(_Seen)
    _observe(seen, walked[:cut])
    trial = Profile(_rules(seen, 1, keep_values))
    fired = Counter(
        id for arguments, values in walked[cut:] for id in {rule.id for rule, _ in trial.breaches(values, arguments)}
    )
    passed = {rule.id for rule in trial.rules() if fired[rule.id] <= _MOST_FIRING * (len(walked) - cut)}
    _observe(seen, walked[cut:])
    rules = [rule for rule in _rules(seen, FEWEST_RESULTS, keep_values) if rule.id in passed]
    # A format says nothing more where the values themselves are known.
    listed = {rule.at for rule in rules if isinstance(rule, Values)}
    rules = [rule for rule in rules if not (isinstance(rule, Shapes) and rule.at in listed)]
    rules = [*_main_list(seen), *rules][:_MOST_RULES]
    return Profile(sorted(rules, key=lambda rule: rule.path), len(walked))


class _Seen:
    """What the samples had at one path."""

    def __init__(self) -> None:
        self.results = self.values = 0
        self.types: Counter[str] = Counter()
        self.keys: list[str] | None = None
        self.low, self.high = math.inf, -math.inf
        self.texts: set[str] | None = set()
        self.shapes: set[str] = set()
        self.masked = self.file_urls = False
        self.repeated: dict[tuple[type[Repeats], str], list[Any] | None] = {}
        """The values of each argument that it has always repeated, and None for one that it has not."""

    def add(self, value: Any, arguments: list[tuple[str, Any]]) -> None:
        self.values += 1
        kind = type_of(value)
        self.types[kind] += 1
        if type(value) is dict:
            if self.keys is None:
                self.keys = [key for key in islice(value, MOST_KEYS) if not is_id_like(key) and MASK not in key]
            self.keys = [key for key in self.keys if key in value]
        elif kind == "number":
            self.low, self.high = min(self.low, value), max(self.high, value)
        elif file_id_in(value):
            self.file_urls = True
        elif kind == "string":
            self._add_text(value)
        if kind in ("number", "string"):
            self._compare(value, arguments)

    def _add_text(self, text: str) -> None:
        self.masked = self.masked or MASK in text
        if self.texts is not None and text not in self.texts:
            is_choice = len(self.texts) < _MOST_VALUES and _CHOICE.fullmatch(text[:100])
            self.texts = self.texts | {text} if is_choice else None
        if len(self.shapes) <= _MOST_SHAPES:
            self.shapes.add(shape_of(text))

    def _compare(self, value: Any, arguments: list[tuple[str, Any]]) -> None:
        for name, argument in arguments:
            for rule in (Repeats, Mentions):
                if (matched := self.repeated.setdefault((rule, name), [])) is None:
                    continue
                if rule.matches(value, argument):
                    matched.append(argument)
                else:
                    self.repeated[rule, name] = None

    def rules(self, path: str, fewest: int, always: bool, keep_values: bool) -> Iterator[Rule]:
        # The live result has the secret where the sample has the mask, even if the secret is a number.
        if self.masked:
            return
        always = always and len(self.types) == 1
        yield Types(path, tuple(sorted(self.types)), always)
        if self.types["object"] >= fewest:
            yield from (Present(path, (key,), always) for key in self.keys or ())
        repeated = [key for key, values in self.repeated.items() if _beyond_chance(key[0], values or [], fewest)]
        if repeated:
            rule, name = min(repeated, key=lambda key: key[0] is Mentions)
            yield rule(path, (name,), always)
            # The caller chooses such a value, so a new one says nothing about the skill.
            return
        is_secret = _SECRET_NAME.search(path) is not None
        if self.types["number"] >= fewest and -_LARGEST < self.low <= self.high < _LARGEST and not is_secret:
            bounds = (self.low, self.high) if keep_values else (-_round_up(-self.low), _round_up(self.high))
            yield Range(path, bounds, always)
        if self.types["string"] >= fewest and not self.file_urls:
            if keep_values and not is_secret and self.texts and 3 * len(self.texts) <= self.types["string"]:
                yield Values(path, tuple(sorted(self.texts)), always)
            if len(self.shapes) <= _MOST_SHAPES:
                yield Shapes(path, tuple(sorted(self.shapes)), always)


def _beyond_chance(rule: type[Repeats], matched: list[Any], fewest: int) -> bool:
    """An argument that never varied may equal a constant, and a letter or a small number is in many texts."""
    telling = {value for value in matched if rule is Repeats or not _COMMON_TEXT.fullmatch(str(value))}
    return len(matched) >= fewest and len(telling) > 1


def _observe(seen: defaultdict[str, _Seen], walked: list[_Walked]) -> None:
    for arguments, values in walked:
        simple = (pair for pair in arguments.items() if type(pair[1]) in (str, int, float) and pair[1] != MASK)
        compared = list(islice(simple, _MOST_ARGUMENTS))
        for path, value in values:
            if (path in seen or len(seen) < _MOST_PATHS) and MASK not in path:
                seen[path].add(value, compared)
        for path in {path for path, _ in values} & seen.keys():
            seen[path].results += 1


def _rules(seen: dict[str, _Seen], fewest: int, keep_values: bool) -> Iterator[Rule]:
    """Yields the rules of the shallowest paths first."""
    always = {""}
    for path, at in seen.items():
        if path in always and len(at.types) == 1:
            always.update([path + ITEMS], (path_to(path, key) for key in at.keys or ()))
        if at.results >= fewest:
            yield from at.rules(path, fewest, path in always, keep_values)


def _main_list(seen: dict[str, _Seen]) -> Iterator[Rule]:
    """Finds the list that the results exist to carry: it holds over half of their values."""
    total = sum(at.values for at in seen.values())
    for path, at in seen.items():
        if path and at.types["array"] >= FEWEST_RESULTS and not {ITEMS, IDS} & set(steps_of(path)):
            inside = sum(below.values for name, below in seen.items() if name.startswith(path + ITEMS))
            if 2 * inside > total:
                yield MainList(path, ())


def _round_up(number: float) -> float:
    """Returns the next power of ten above a number, or zero."""
    if abs(number) < 1 / _LARGEST:
        return 0 if number <= 0 else 1 / _LARGEST
    power = math.floor(math.log10(abs(number)))
    return float(10 ** (power + 1) if number > 0 else -(10**power))
