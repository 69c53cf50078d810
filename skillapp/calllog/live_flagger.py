"""Flags answered calls by the profiles that this process holds in memory."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from django.db import DatabaseError

from skillapp.calllog.flagging import Subject
from skillapp.calllog.profiles import RuleState, describes, is_resting, learn, profile_in_force
from skillapp.calllog.record import TRIAL_SOURCES, CallRecord
from skillapp.calllog.samples import UnloggedSamples
from skillapp.models.profiles import ResultProfile
from skillapp.results.flags import Flag
from skillapp.results.judge import flags_of
from skillapp.results.profile import Profile
from skillapp.spec.model import Expectation

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Known:
    stored: ResultProfile

    @cached_property
    def profile(self) -> Profile:
        return profile_in_force(self.stored)

    @cached_property
    def expectations(self) -> list[Expectation]:
        decisions = self.stored.decisions.values()
        return [
            Expectation.model_construct(that=each["expectation"], message=each["words"])
            for each in decisions
            if each["state"] == RuleState.EXPECTED
        ]


class LiveFlagger:
    def __init__(self, unlogged: dict[str, UnloggedSamples] | None = None) -> None:
        """`unlogged` is for short-lived flaggers, which each see too few results to learn from."""
        self._known: dict[str, _Known] = {}
        self._serial, self._revision = 0, -1
        self._refreshing = threading.Lock()
        self._called: dict[str, Subject] = {}
        """The skills with results that learning has not looked at. An idle skill is never among them."""
        self._unlogged = {} if unlogged is None else unlogged
        self._reported: set[str] = set()

    def flag(
        self,
        record: CallRecord,
        subject: Subject,
        expectations: Sequence[Expectation] = (),
        *,
        checked: dict[str, Any] | None = None,
        keep_values: bool = True,
    ) -> None:
        try:
            self.note(record, subject)
            flags = self.judge(record.arguments, subject, expectations, checked=checked, keep_values=keep_values)
            record.flags = flags(record.result)
        except Exception as error:
            self._report(subject.skill, error)

    def judge(
        self,
        arguments: Any,
        subject: Subject,
        expectations: Sequence[Expectation] = (),
        *,
        checked: dict[str, Any] | None = None,
        keep_values: bool = True,
    ) -> Callable[[Any], list[Flag]]:
        known = self._known.get(subject.skill)
        return partial(
            flags_of,
            arguments=arguments | checked if checked and isinstance(arguments, dict) else arguments,
            profile=known.profile if known and describes(known.stored, subject) else None,
            expectations=[*expectations, *known.expectations] if known and known.expectations else expectations,
            keep_values=keep_values and subject.keeps_values,
        )

    def note(self, record: CallRecord, subject: Subject) -> None:
        if record.source in TRIAL_SOURCES:
            return
        if not subject.keeps_values and subject.version in ("", record.version):
            samples = self._unlogged.get(subject.skill)
            if samples is None or samples.version != subject.version:
                samples = self._unlogged[subject.skill] = UnloggedSamples(subject.version)
            samples.add(record)
        self._called[subject.skill] = subject

    def _report(self, skill: str, error: Exception) -> None:
        """The error's own words may hold a value that the skill does not log."""
        if skill not in self._reported:
            self._reported.add(skill)
            logger.error("The results of %s could not be judged: %s.", skill, type(error).__name__)

    def refresh(self, revision: int) -> None:
        """Reads the profiles that changed. Only a new `revision` of the catalog can have erased or restored any."""
        with self._refreshing:
            if revision != self._revision:
                serials = dict(ResultProfile.objects.values_list("skill", "serial"))
                self._known = {name: one for name, one in self._known.items() if serials.get(name) == one.stored.serial}
                unread = (serial - 1 for name, serial in serials.items() if name not in self._known)
                self._serial, self._revision = min(unread, default=self._serial), revision
            for stored in ResultProfile.objects.filter(serial__gt=self._serial).order_by("serial"):
                self._known[stored.skill], self._serial = _Known(stored), stored.serial

    def load(self, skill: str) -> None:
        """Reads one skill's profile, for a flagger that is never refreshed."""
        if stored := ResultProfile.objects.filter(skill=skill).first():
            self._known[skill] = _Known(stored)

    def learn(self, *, pace: float = 0) -> list[str]:
        """Learns what is due for the skills that were called, and returns those it looked at.

        After each skill it rests `pace` times as long as it worked, which leaves the interpreter to calls.
        """
        looked_at = []
        for name in list(self._called):
            subject, known, began = self._called.pop(name), self._known.get(name), time.thread_time()
            if known and describes(known.stored, subject) and is_resting(known.stored, time.time()):
                continue
            samples = self._unlogged.get(name)
            if subject.keeps_values or (samples and samples.version != subject.version):
                samples = None
                self._unlogged.pop(name, None)
            try:
                learn(subject, None if subject.keeps_values else samples or UnloggedSamples(subject.version))
            except DatabaseError:
                self._called[name] = subject
                raise
            except Exception as error:
                self._report(name, error)
            looked_at.append(name)
            time.sleep(pace * (time.thread_time() - began))
        return looked_at
