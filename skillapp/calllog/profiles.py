"""Stored profiles, and when one is learned again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from django.db import transaction
from django.db.models import Max

from skillapp.calllog.flagging import Subject
from skillapp.calllog.periods import DAY, HOUR
from skillapp.calllog.samples import ENOUGH_SAMPLES, MOST_SAMPLES, LoggedSamples, Sample, UnloggedSamples
from skillapp.calllog.storage import take_turn
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.models.profiles import ResultProfile
from skillapp.results.judge import flags_of
from skillapp.results.profile import FEWEST_RESULTS, Profile, learn_profile

CHANGE_SHOWN_FOR = DAY


class RuleState(StrEnum):
    LEARNED = "learned"
    SET_ASIDE = "set_aside"
    EXPECTED = "expected"


def subject_of(skill: Skill | LoggedSkill) -> Subject:
    stable = skill.stable if isinstance(skill, Skill) else None
    return Subject(skill.name, stable.number if stable else "", skill.log_payloads)


def describes(stored: ResultProfile, subject: Subject) -> bool:
    return stored.learned is not None and (stored.skill, stored.version, stored.keeps_values) == subject


def profile_in_force(stored: ResultProfile) -> Profile:
    aside = {rule for rule, decision in stored.decisions.items() if decision["state"] == RuleState.SET_ASIDE}
    return Profile.from_json(stored.learned).without(aside)


@contextmanager
def changing_profile(skill: str) -> Iterator[ResultProfile]:
    """Hands out the row as it is under the log's lock, and saves it with a serial that other processes notice."""
    with transaction.atomic():
        take_turn()
        stored = ResultProfile.objects.filter(skill=skill).first() or ResultProfile(skill=skill)
        yield stored
        # The clock keeps a serial from being used again after the newest row was erased.
        stored.serial = max(time.time_ns(), (ResultProfile.objects.aggregate(last=Max("serial"))["last"] or 0) + 1)
        stored.save()


def is_resting(stored: ResultProfile, now: float) -> bool:
    """A full profile is checked once an hour. One that waits out a change is checked less and less often."""
    if stored.full:
        return now - stored.checked_at < HOUR
    return stored.changed_at is not None and now - stored.checked_at < min(HOUR, stored.checked_at - stored.changed_at)


def learn(subject: Subject, source: LoggedSamples | UnloggedSamples | None = None) -> None:
    """Learns the subject's profile if that is due, by default from the log. It blocks."""
    source, now = source or LoggedSamples(subject.skill, subject.version), time.time()
    stored = ResultProfile.objects.filter(skill=subject.skill).first()
    if stored is None or not describes(stored, subject):
        if source.count_after(0) >= FEWEST_RESULTS:
            samples = source.newest_first()
            _store(subject, _learned_from(samples, subject), samples, now, full=len(samples) >= MOST_SAMPLES)
        elif stored and stored.learned is not None and stored.keeps_values and not subject.keeps_values:
            with changing_profile(subject.skill) as stored:
                stored.learned = None
        return
    step = min(max(5, stored.results // 5), ENOUGH_SAMPLES)
    if is_resting(stored, now) or (new := source.count_after(stored.position)) < step:
        return
    samples = source.newest_first()
    full = len(samples) >= MOST_SAMPLES or len(samples) <= stored.results + new // 2
    ending_unusual, many_unusual = _compare(samples, stored)
    changed_at = (stored.changed_at or now) if many_unusual else None
    # Learning a change as it begins would hide it, so unusual results at the very end put learning off too.
    waiting = now - changed_at < CHANGE_SHOWN_FOR if changed_at else ending_unusual
    profile = None if waiting else _learned_from(samples, subject)
    # After an outage, or a restart that lost the samples in memory, too few results are left to learn from.
    if profile and profile.results >= min(Profile.from_json(stored.learned).results, ENOUGH_SAMPLES):
        _store(subject, profile, samples, now, full=full)
        return
    with changing_profile(subject.skill) as stored:
        stored.position, stored.checked_at, stored.changed_at = samples[0].position, now, changed_at


def _compare(samples: list[Sample], stored: ResultProfile) -> tuple[bool, bool]:
    """Says whether any of the very latest results is unusual, and whether many since the last check are.

    Only the flags that come from the profile count here, since learning can hide no others.
    """
    profile = profile_in_force(stored)
    unusual = [
        (bool(flags_of(result, arguments, profile)) and not flags_of(result, arguments, None)) if was is None else was
        for position, arguments, result, was in samples
        if position > stored.position
    ]
    # A profile of few results has yet to meet the rarer ones, so more may be unusual with no change behind them.
    latest, share = (20, 0.05) if stored.full else (5, 0.25)
    return any(unusual[:latest]), sum(unusual) > share * len(unusual)


def _learned_from(samples: list[Sample], subject: Subject) -> Profile:
    pairs = [(sample.arguments, sample.result) for sample in reversed(samples)]
    return learn_profile(pairs, keep_values=subject.keeps_values)


def _store(subject: Subject, profile: Profile, samples: list[Sample], now: float, *, full: bool) -> None:
    with changing_profile(subject.skill) as stored:
        stored.version, stored.keeps_values = subject.version, subject.keeps_values
        stored.learned, stored.results, stored.position = profile.as_json(), len(samples), samples[0].position
        stored.full, stored.learned_at, stored.checked_at, stored.changed_at = full, now, now, None
