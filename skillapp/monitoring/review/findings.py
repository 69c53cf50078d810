"""Chooses and ranks a week's findings, and judges whether earlier ones improved."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from skillapp.calllog.facets import UNCODED
from skillapp.calllog.record import Outcome
from skillapp.health.concerns import Concern, ConcernKind, concerns, share_of
from skillapp.health.measures import SMALL_SAMPLE
from skillapp.health.significance import FALSE_DISCOVERY_RATE, discovery_cutoff, p_above, p_risen
from skillapp.monitoring.review.facts import Side, SkillWeek
from skillapp.releases.statistics import ONE_SIDED_95, excess_bound, rate, wilson
from skillapp.releases.verdict import Status


class Kind(StrEnum):
    FAULTS = "faults"
    FAILING = "failing"
    REFUSED = "refused"
    INVALID = "invalid"
    DECLINED = "declined"
    SLOW = "slow"
    SILENT = "silent"
    FLAGGED = "flagged"
    """The subject is a kind of flag."""
    WRONG = "wrong"
    REPAIRED = "repaired"
    """For these two, the subject is a parameter and the detail is the kind of problem or repair."""
    UNCODED = "uncoded"
    UNDECLARED = "undeclared"
    """For these two, the subject is an error code."""
    MARKED = "marked"
    """The subject is a mark."""
    RELEASE = "release"
    """The subject is the canary's version."""


class Progress(StrEnum):
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    WORSE = "worse"
    UNKNOWN = "unknown"


_WEIGHTS = {
    Kind.FAULTS: 3,
    Kind.MARKED: 3,
    Kind.FAILING: 2,
    Kind.FLAGGED: 2,
    Kind.REFUSED: 2,
    Kind.SLOW: 0.2,
    Kind.SILENT: 0.2,
    Kind.REPAIRED: 0.1,
}
"""The weight of one such call, where 1 is a call that a model can correct and send again."""
_LIMITS = {Kind.WRONG: 0.02, Kind.REPAIRED: 0.05, Kind.MARKED: 0.10}
_NOT_MISTAKES = ("null", "alias")
_BAD_MARKS = ("wrong_result", "wrong_skill")
_ERROR_RISE = 0.005
_MOST_OF_A_KIND = 3
_NOTICEABLY_SLOWER = 1.25
_FEWEST_CALLS = 10


@dataclass(frozen=True)
class Topic:
    """What a finding is about. It is the same from week to week."""

    skill: str
    kind: Kind
    subject: str = ""
    detail: str = ""

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([self.skill, self.kind, self.subject, self.detail]).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Reading:
    amount: float
    """Calls that show the topic, or for `SLOW` the milliseconds that all of them took."""
    calls: int

    @property
    def value(self) -> float:
        return rate(self.amount, self.calls)

    def surely_above(self, other: "Reading", by: float = 0) -> bool:
        return -excess_bound((other.amount, other.calls), (self.amount, self.calls)) > by


def read(topic: Topic, side: Side) -> Reading:
    measures = side.measures
    match topic.kind:
        case Kind.FAULTS | Kind.FAILING | Kind.REFUSED | Kind.INVALID | Kind.DECLINED | Kind.FLAGGED:
            return Reading(*share_of(measures, ConcernKind(topic.kind), topic.subject))
        case Kind.SLOW:
            return Reading(measures.total_ms, measures.timed)
        case Kind.WRONG | Kind.REPAIRED:
            return Reading(getattr(side, topic.kind)[topic.subject, topic.detail], measures.calls)
        case Kind.UNCODED | Kind.UNDECLARED:
            return Reading(side.errors[topic.subject, Outcome.DECLINED], measures.calls)
        case Kind.MARKED:
            marked = sum(calls for (_, mark), calls in side.marks.items() if mark == topic.subject)
            return Reading(marked, side.marks.total())
    return Reading(0, measures.calls)


def ranked_topics(skills: Iterable[SkillWeek]) -> list[Topic]:
    """Returns the week's topics, the most harmful first."""
    by_name = {skill.name: skill for skill in skills}
    raised = defaultdict(list)
    for concern in concerns({name: [skill.now.measures, skill.before.measures] for name, skill in by_name.items()}):
        raised[concern.skill].append(concern)
    tests = {
        name: {topic: _p_value(topic, skill) for topic in _candidates(skill)}
        for name, skill in by_name.items()
        if name in raised or _has_more_than_measures(skill)
    }
    # The others have only the tests of their marks, which could find nothing, and still count among all tests.
    untested = [1.0] * len(_BAD_MARKS) * (len(by_name) - len(tests))
    cutoff = discovery_cutoff([p for own in tests.values() for p in own.values()] + untested)
    found = [
        (-_WEIGHTS.get(topic.kind, 1) * affected(topic, by_name[name]), topic)
        for name, own in tests.items()
        for topic in _topics_of(by_name[name], raised[name], [topic for topic, p in own.items() if p <= cutoff])
    ]
    return [topic for _, topic in sorted(found, key=lambda pair: (pair[0], pair[1].skill, pair[1].id))]


def affected(topic: Topic, skill: SkillWeek) -> int:
    """How many calls it touched. For marks this is a low estimate, from the share among the marked ones."""
    reading = read(topic, skill.now)
    match topic.kind:
        case Kind.SLOW:
            return reading.calls
        case Kind.SILENT:
            return skill.before.measures.calls
        case Kind.MARKED:
            return round(wilson(reading.amount, reading.calls, ONE_SIDED_95)[0] * skill.now.measures.calls)
        case Kind.RELEASE:
            return sum(release.canary_calls for release in skill.releases if release.canary == topic.subject)
    return round(reading.amount)


def still_shows(topic: Topic, skill: SkillWeek) -> bool:
    """Whether it is past its limit, even if a more exact or a larger finding has taken its place in the list."""
    if topic.kind in _LIMITS:
        return _p_value(topic, skill) <= FALSE_DISCOVERY_RATE
    if topic.kind in (Kind.UNCODED, Kind.UNDECLARED):
        return _unexplained(topic.subject, skill) and _p_value(topic, skill) <= FALSE_DISCOVERY_RATE
    found = concerns({skill.name: [skill.now.measures, skill.before.measures]})
    return topic.kind in {Kind(each.kind) for each in found} and (topic.kind is not Kind.SILENT or skill.in_service)


def progress(topic: Topic, then: Reading, skill: SkillWeek) -> Progress:
    now = read(topic, skill.now)
    if topic.kind is Kind.RELEASE:
        mended = any(each.state == "promoted" and each.verdict != Status.WORSE for each in skill.releases)
        return Progress.IMPROVED if mended else Progress.UNCHANGED
    if topic.kind is Kind.SILENT:
        return Progress.IMPROVED if now.calls else Progress.UNCHANGED
    if now.calls < _FEWEST_CALLS:
        return Progress.UNKNOWN
    if topic.kind is Kind.SLOW:
        timed = now.calls >= SMALL_SAMPLE
        better = timed and then.value > now.value * _NOTICEABLY_SLOWER
        worse = timed and now.value > then.value * _NOTICEABLY_SLOWER
    else:
        better, worse = then.surely_above(now), now.surely_above(then)
    if better or worse:
        return Progress.IMPROVED if better else Progress.WORSE
    return Progress.UNCHANGED if now.calls >= SMALL_SAMPLE else Progress.UNKNOWN


def _topics_of(skill: SkillWeek, raised: list[Concern], sure: list[Topic]) -> Iterator[Topic]:
    """A finding on one parameter or error code takes the place of the concern that it explains."""
    wrong, errors, repaired, marks = (
        [topic for topic in sure if topic.kind in kinds][:_MOST_OF_A_KIND]
        for kinds in ([Kind.WRONG], [Kind.UNCODED, Kind.UNDECLARED], [Kind.REPAIRED], [Kind.MARKED])
    )
    superseded = {ConcernKind.INVALID: wrong, ConcernKind.DECLINED: errors, ConcernKind.SILENT: not skill.in_service}
    yield from (Topic(skill.name, Kind(each.kind), each.flag) for each in raised if not superseded.get(each.kind))
    yield from (*wrong, *errors, *repaired, *marks)
    worse = {release.canary for release in skill.releases if release.verdict == Status.WORSE}
    yield from (Topic(skill.name, Kind.RELEASE, version) for version in worse)


def _has_more_than_measures(skill: SkillWeek) -> bool:
    now = skill.now
    return bool(now.errors or now.wrong or now.repaired or now.marks or skill.releases)


def _candidates(skill: SkillWeek) -> Iterator[Topic]:
    """Yields what the review tests beyond the concerns, the most frequent of each kind first."""
    for kind in (Kind.WRONG, Kind.REPAIRED):
        counts = getattr(skill.now, kind).most_common()
        yield from (
            Topic(skill.name, kind, name, how) for (name, how), _ in counts if name and how not in _NOT_MISTAKES
        )
    for (code, outcome), _ in skill.now.errors.most_common():
        if outcome == Outcome.DECLINED and _unexplained(code, skill):
            yield Topic(skill.name, Kind.UNCODED if code == UNCODED else Kind.UNDECLARED, code)
    yield from (Topic(skill.name, Kind.MARKED, mark) for mark in _BAD_MARKS)


def _p_value(topic: Topic, skill: SkillWeek) -> float:
    now, before = ((round(each.amount), each.calls) for each in (read(topic, skill.now), read(topic, skill.before)))
    if topic.kind in _LIMITS:
        return p_above(now, _LIMITS[topic.kind]) if now[1] >= _FEWEST_CALLS else 1
    return p_risen(now, before, _ERROR_RISE) if before[1] else p_above(now, _LIMITS[Kind.WRONG])


def _unexplained(code: str, skill: SkillWeek) -> bool:
    return code == UNCODED or (skill.declared is not None and code not in skill.declared)
