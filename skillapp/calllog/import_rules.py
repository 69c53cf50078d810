"""Whether an imported call may enter the log, and how much of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import KnownSkill, SkillFacts, allowed
from skillapp.access.secrets import read_secrets
from skillapp.access.teams import team_of_skill
from skillapp.calllog.fault_codes import outcome_under
from skillapp.calllog.flagging import Subject
from skillapp.calllog.import_lines import BadLine
from skillapp.calllog.import_teams import SenderTeam
from skillapp.calllog.live_flagger import LiveFlagger
from skillapp.calllog.masking import drop_payloads, mask_credentials, mask_record, secret_names, secret_values
from skillapp.calllog.periods import DAY
from skillapp.calllog.profiles import subject_of
from skillapp.calllog.record import CallRecord, Outcome
from skillapp.calllog.retention import retention
from skillapp.calllog.samples import UnloggedSamples
from skillapp.catalog.logged_skills import logged_settings
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.models.catalog import Skill
from skillapp.results.shortening import KEPT_BYTES, Shortened, is_whole
from skillapp.spec.model import Expectation

UNLOGGED_RESULTS: dict[str, UnloggedSamples] = {}
"""Recent results of the skills that log no payloads. They outlast a request, which may bring only a few."""


@dataclass(frozen=True)
class _Terms:
    allowed: bool
    subject: Subject
    fault_codes: frozenset[str]
    secret_parameters: frozenset[str] = frozenset()
    secrets: tuple[str, ...] = ()
    expectations: dict[str, Sequence[Expectation]] = field(default_factory=dict)
    """By version."""
    published: bool = False


class ImportRules:
    """A call to a skill that is also published here is masked and flagged as that skill's own calls are."""

    def __init__(self, actor: Actor, team: SenderTeam) -> None:
        now = timezone.now().timestamp()
        self._actor, self._team = actor, team
        self._retention = retention()
        self._cap = read_settings().max_logged_bytes
        # A day allows for a sender whose clock is fast, or is set to another time zone.
        self._earliest, self._latest = self._retention.rollups_since(now), now + DAY
        self._terms = lru_cache(4096)(self._read_terms)
        self._flagger = LiveFlagger(UNLOGGED_RESULTS)

    def admit(self, record: CallRecord) -> None:
        terms = self._terms(record.skill)
        if not terms.allowed:
            raise BadLine(
                Message("{skill} is outside the scope of the key {name}.", skill=record.skill, name=self._actor.name)
            )
        self._team.admit(record.skill)
        if record.at < self._earliest:
            raise BadLine(
                Message(
                    "It is older than the {days} days that charts are kept. "
                    "SKILL_CONSOLE_KEEP_ROLLUPS_DAYS keeps them longer.",
                    days=self._retention.rollup_days,
                )
            )
        if record.at > self._latest:
            raise BadLine(
                Message("Its timestamp is more than a day in the future. Check the date, and the sender's clock.")
            )
        record.caller, record.user_id = self._actor.name, self._actor.subject or record.user_id
        if terms.fault_codes:
            record.outcome = outcome_under(terms.fault_codes, record)
        record.arguments, record.result = _without_start(record.arguments), _without_start(record.result)
        if not terms.published:
            mask_credentials(record)
        elif terms.secret_parameters or terms.secrets:
            hidden = [*terms.secrets, *secret_values(record.arguments, terms.secret_parameters)]
            mask_record(record, terms.secret_parameters, hidden)
        if record.error and len(record.error["message"]) > self._cap:
            record.error["message"] = f"{record.error['message'][: min(self._cap, KEPT_BYTES)]}…"
        if record.result is not None and record.outcome is Outcome.OK and is_whole(record.result):
            expectations = terms.expectations.get(record.version or terms.subject.version, ())
            self._flagger.flag(record, terms.subject, expectations)
        if not terms.subject.keeps_values:
            drop_payloads(record)

    def learn(self) -> None:
        """Learns from the calls that were stored, so that the lines after them are judged by it."""
        for name in self._flagger.learn():
            self._flagger.load(name)

    def _in_scope(self, skill: KnownSkill) -> bool:
        """Applies an agent key's scope. `SenderTeam` judges a sender whose role is in a team."""
        return allowed(self._actor, Right.CALL, skill) or not allowed(self._actor, Right.CALL)

    def _read_terms(self, name: str) -> _Terms:
        skill = Skill.objects.filter(name=name).first()
        self._flagger.load(name)
        if skill is None:
            logged = logged_settings(name)
            in_scope = self._in_scope(SkillFacts(name, logged.group))
            return _Terms(in_scope, subject_of(logged), frozenset(logged.fault_codes))
        specs = {version.number: version.spec for version in skill.versions.only("skill", "number", "spec_json")}
        needed = {secret for spec in specs.values() for secret in spec.secrets}
        return _Terms(
            self._in_scope(skill),
            subject_of(skill),
            frozenset(skill.fault_codes),
            frozenset(name for spec in specs.values() for name in secret_names(spec)),
            tuple(read_secrets(needed, team_of_skill(name)).values()),
            {number: spec.expect for number, spec in specs.items()},
            published=True,
        )


def _without_start(payload: Any) -> Any:
    """A later span may name a secret that is in a logged payload's start, where a cut could hide it from masking."""
    return replace(payload, start="") if isinstance(payload, Shortened) else payload
