"""The versions that wait for an operator, in the inbox or from one source: their diffs, and putting them to use."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from django.db.models import F, Max, Q, QuerySet
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.teams import in_teams, require_team, skills_allowed, teams_allowed
from skillapp.catalog.changes import changed_meanwhile
from skillapp.catalog.comparison import FileChange, compare_files
from skillapp.catalog.dependents import version_warnings
from skillapp.catalog.lifecycle import activate_version, require_undecided
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.second_person import SecondPersonRequired, SecondPersonRule
from skillapp.config.message import Message, Text, comma_list, joined
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.catalog import Skill, Version
from skillapp.models.fields import storable
from skillapp.models.releases import Rollout, new_salt
from skillapp.models.sources import Source
from skillapp.publishing.ownership import of_team
from skillapp.publishing.readiness import Readiness
from skillapp.publishing.sources.registry import SOURCE_TYPES
from skillapp.publishing.waiting_report import WaitingFile, WaitingReport, WaitingVersion
from skillapp.releases.plan import first_plan
from skillapp.releases.rollouts import start_rollout
from skillapp.spec.contract import ContractDiff, diff_contracts

MOST_AT_ONCE = 500


@dataclass(frozen=True)
class Waiting:
    version: Version

    @property
    def name(self) -> str:
        return self.version.skill.name

    @property
    def stable(self) -> Version | None:
        return self.version.skill.stable

    @property
    def seen(self) -> str:
        return _seen([self])

    @cached_property
    def contract(self) -> ContractDiff:
        return diff_contracts(self.stable.spec, self.version.spec) if self.stable else ContractDiff(())

    @cached_property
    def warnings(self) -> list[str]:
        return [*filter(None, [self.aborted]), *version_warnings(self.name, self.version.number)]

    @cached_property
    def aborted(self) -> str:
        """Says that its last release was aborted, which a colleague may have done. Empty if it was not."""
        last = Rollout.objects.filter(canary=self.version).order_by("pk").last()
        if last is None or last.state != Rollout.State.ABORTED:
            return ""
        return joined(Message("Its last release was aborted."), last.end_reason)


@dataclass(frozen=True)
class SharedChange:
    file: FileChange
    skills: list[str]


@dataclass(frozen=True)
class Review:
    source: str | None
    """It is None for the inbox."""
    waiting: list[Waiting]
    more: int
    """How many wait beyond `MOST_AT_ONCE`."""

    @property
    def seen(self) -> str:
        return _seen(self.waiting)

    @cached_property
    def files(self) -> list[SharedChange]:
        """A change that many skills share, as the functions of one file do, is worked out and listed once."""
        changes: dict[tuple[object, ...], SharedChange] = {}
        for each in self.waiting:
            old, new = _fingerprints(each.stable), _fingerprints(each.version)
            keys = {path: (path, old.get(path), new.get(path)) for path in sorted({*old, *new})}
            keys = {path: key for path, key in keys.items() if key[1] != key[2]}
            if unknown := [path for path, key in keys.items() if key not in changes]:
                for file in compare_files(_read(each.stable, unknown), _read(each.version, unknown)):
                    changes[keys[file.path]] = SharedChange(file, [])
            for key in keys.values():
                changes[key].skills.append(each.name)
        return list(changes.values())

    def report(self, reader: Actor) -> WaitingReport:
        rule = SecondPersonRule(reader)
        versions = [
            WaitingVersion(
                skill=each.name,
                version=each.version.number,
                stable=each.stable.number if each.stable else None,
                changes=[change.text for change in each.contract.changes],
                breaking=each.contract.breaking,
                secrets=list(each.version.spec.secrets),
                warnings=each.warnings,
                team=readiness.team,
                published_by=each.version.published_by,
                published_at=each.version.published_at,
                commit=each.version.commit,
                why=readiness.why,
                gates=readiness.gates,
                actions=readiness.actions,
                who_can=readiness.who_can,
                seen=each.seen,
            )
            for each in self.waiting
            for readiness in [Readiness(each.version, rule)]
        ]
        files = [
            WaitingFile(
                path=each.file.path,
                skills=each.skills,
                diff=each.file.diff,
                omitted=each.file.omitted,
                lock=each.file.is_lock,
            )
            for each in self.files
        ]
        return WaitingReport(source=self.source, seen=self.seen, versions=versions, files=files, more=self.more)

    def chosen(self, seen: str, only: Collection[str] | None) -> list[Waiting]:
        """Raises `Conflict` unless what waits is what the person saw."""
        if not self.waiting:
            message = Message("No version of {source} waits.", source=self.source)
            raise Conflict(message if self.source else Message("No version waits."), code="NOTHING_WAITS")
        if seen != self.seen:
            message = Message("What waits from {source} has changed since you looked at it.", source=self.source)
            message = message if self.source else Message("What waits has changed since you looked at it.")
            raise Conflict(message, code="CHANGED_MEANWHILE", hint=Message("Nothing was done. Read the diffs again."))
        if only is None:
            return self.waiting
        if unknown := sorted(set(only) - {each.name for each in self.waiting}):
            raise Refusal(Message("No version of {source} waits.", source=comma_list(unknown[:10]))).at("only")
        if not only:
            raise Refusal(Message("No skill is chosen."), hint=Message("Choose at least one.")).at("only")
        return [each for each in self.waiting if each.name in only]


class Outcome(BaseModel):
    skill: str
    version: str
    error: Text = Field(default="", description="Why this one still waits. Empty if it does not.")


def waiting_versions() -> QuerySet[Version]:
    newer = Q(skill__stable=None) | Q(pk__gt=F("skill__stable"))
    return _undecided().filter(newer, was_stable=False)


def label_of(source: Source) -> str:
    return f"{SOURCE_TYPES[source.type].scheme}:{source.name}"


def skills_of_source(source: Source) -> QuerySet[Skill]:
    """Another team may have skills from a source of this name that was forgotten."""
    return Skill.objects.filter(of_team(source.team), source=label_of(source))


def waiting_from(source: Source) -> list[Version]:
    """What the source offers now. After a change and a change back, that is not a skill's newest version."""
    return _load(_offered_by(source))


def _offered_by(source: Source) -> list[int]:
    skills = skills_of_source(source).exclude(name__in=source.gone)
    versions = _undecided().filter(skill__in=skills, skill__retired=False)
    rows = versions.values_list("pk", "skill__name", "number", "skill__stable__number", "was_stable")
    # Release 1.0.0 did not note what a source offers.
    newest = _newest_waiting().filter(skill__in=skills).values_list("pk", "skill__name")
    ids = [pk for pk, name in newest if name not in source.offered]
    for pk, name, number, stable, was_stable in rows:
        offered, stable_then = source.offered.get(name, (None, None))
        if offered == number != stable and (not was_stable or stable == stable_then):
            ids.append(pk)
    return ids


def inbox(*, actor: Actor, teams: Collection[str] | None = None) -> QuerySet[Version]:
    """One version of each skill that the actor may view, the longest waiting first. `teams` narrows it."""
    authorize(actor, Right.VIEW, ANYWHERE)
    sources = list(Source.objects.filter(teams_allowed(actor, Right.VIEW)))
    offered = [pk for source in sources for pk in _offered_by(source)]
    # Of a source's own versions, the source says which one waits.
    of_sources = [Q(skill__in=skills_of_source(source), source=label_of(source)) for source in sources]
    others = _newest_waiting().exclude(Q(*of_sources, _connector=Q.OR)).values("pk")
    candidates = Version.objects.filter(Q(pk__in=offered) | Q(pk__in=others))
    versions = Version.objects.filter(
        _seen_by(actor), pk__in=candidates.values("skill").annotate(last=Max("pk")).values("last")
    )
    return (versions if teams is None else versions.filter(in_teams(teams, "skill__name"))).order_by("pk")


def review_inbox(*, actor: Actor, team: str = "", skill: str = "") -> Review:
    versions = inbox(actor=actor, teams=[team] if team else None)
    if team:
        authorize(actor, Right.VIEW, OfTeam(team))
        require_team(team)
    if skill:
        authorize(actor, Right.VIEW, skill)
        versions = versions.filter(skill=get_skill(skill))
    ids = list(versions.values_list("pk", flat=True))
    return Review(None, [Waiting(each) for each in _load(ids[:MOST_AT_ONCE])], len(ids[MOST_AT_ONCE:]))


def waiting_in_files(*, actor: Actor) -> dict[str, int]:
    """Counts the waiting versions of each folder, file, upload and repository."""
    authorize(actor, Right.VIEW, ANYWHERE)
    stored = {label_of(source) for source in Source.objects.only("name", "type")}
    counts: dict[str, int] = defaultdict(int)
    for source in _newest_waiting().filter(_seen_by(actor)).order_by("source").values_list("source", flat=True):
        if source and source not in stored:
            counts[source] += 1
    return dict(counts)


def review_waiting(source: str, *, actor: Actor) -> Review:
    """`source` is a source's name, or where skills were published from, which may go on to a file within it."""
    authorize(actor, Right.VIEW, ANYWHERE)
    source = storable(source)
    stored = Source.objects.filter(name=source.rpartition(":")[2]).first()
    if stored and source in (stored.name, label_of(stored)):
        authorize(actor, Right.VIEW, OfTeam(stored.team))
        versions = waiting_from(stored)
    else:
        versions = _waiting_at(source, actor)
    return Review(source, [Waiting(each) for each in versions[:MOST_AT_ONCE]], max(0, len(versions) - MOST_AT_ONCE))


def choose_waiting(source: str | None, seen: str, only: Collection[str] | None, *, actor: Actor) -> list[Waiting]:
    """Returns what the person chose, if it is still what they saw. With no `source`, they chose from the inbox."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    if source is not None:
        return review_waiting(source, actor=actor).chosen(seen, only)
    if only is None or len(only) != 1:
        return review_inbox(actor=actor).chosen(seen, only)
    [name] = only
    authorize(actor, Right.OPERATE, name)
    if (alone := review_inbox(actor=actor, skill=name)).seen == seen and alone.waiting:
        return alone.waiting
    if (whole := review_inbox(actor=actor)).seen != seen:
        raise changed_meanwhile(name)
    return whole.chosen(seen, only)


def activate_waiting(
    source: str | None, seen: str, *, actor: Actor, only: Collection[str] | None = None, reason: str = ""
) -> list[Outcome]:
    """`seen` is that of the `Review` which the person read."""
    chosen = choose_waiting(source, seen, only, actor=actor)
    return _apply(chosen, lambda name, number: activate_version(name, number, actor=actor, reason=reason), actor)


def release_waiting(
    source: str | None,
    seen: str,
    settings: Mapping[str, Any],
    *,
    actor: Actor,
    only: Collection[str] | None = None,
    reason: str = "",
    repeatable: bool = False,
) -> list[Outcome]:
    """Each skill gets a release of its own, with the same `settings`, which are fields of `Plan`."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    first_plan(settings)  # a bad plan is one refusal, and not one for each skill
    chosen = choose_waiting(source, seen, only, actor=actor)
    # The tools of one server or file work together, so an end user must not meet a mix of old and new.
    start = partial(
        start_rollout, settings=settings, actor=actor, reason=reason, salt=new_salt(), repeatable=repeatable
    )
    return _apply(chosen, start, actor)


def _apply(chosen: list[Waiting], change: Callable[[str, str], object], actor: Actor) -> list[Outcome]:
    """Each skill has a transaction of its own, so one that is refused stops no other and calls never wait long."""
    outcomes, barred = [], []
    for each in chosen:
        outcome = Outcome(skill=each.name, version=each.version.number)
        try:
            # It is here for its lock. The change inside makes the audit entry.
            with audited_change(actor, "skill.activate", each.name):
                authorize(actor, Right.OPERATE, each.name)
                if (skill := get_skill(each.name)).stable != each.stable:
                    raise changed_meanwhile(each.name)
                require_undecided(get_version(skill, each.version.number))
                change(each.name, each.version.number)
        except Refusal as refusal:
            outcome.error = joined(refusal.message, refusal.hint)
            barred += [refusal] if isinstance(refusal, SecondPersonRequired) else []
        outcomes.append(outcome)
    if len(barred) == len(chosen):
        raise barred[0]
    return outcomes


def _seen(waiting: list[Waiting]) -> str:
    """Names exactly these diffs: each version, and the one that it is compared with."""
    pairs = [(each.name, each.version.digest, each.stable and each.stable.digest) for each in waiting]
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:16]


def _seen_by(actor: Actor) -> Q:
    return skills_allowed(actor, Right.VIEW, "skill__name")


def _waiting_at(place: str, actor: Actor) -> list[Version]:
    rows = _newest_waiting().filter(_seen_by(actor)).values_list("pk", "source", "path")
    ids = [pk for pk, source, path in rows if _lies_in(place, source, path)]
    known = Version.objects.filter(_seen_by(actor)).values_list("source", "path").distinct()
    if not ids and not any(_lies_in(place, source, path) for source, path in known):
        hint = Message("Give a source's name, or the folder, file or address that the skills were published from.")
        raise NotFound(Message("No skill comes from {source!r}.", source=place[:200]), hint=hint)
    return _load(ids)


def _lies_in(place: str, source: str, path: str) -> bool:
    return bool(place) and (place == source or f"{source}/{path}/".startswith(f"{place.rstrip('/')}/"))


def _undecided() -> QuerySet[Version]:
    canaries = Rollout.objects.filter(state=Rollout.State.RUNNING).values("canary")
    return Version.objects.filter(rolled_back=False, declined_by="").exclude(pk__in=canaries)


def _newest_waiting() -> QuerySet[Version]:
    newest = Version.objects.values("skill").annotate(newest=Max("pk")).values("newest")
    return waiting_versions().filter(pk__in=newest, skill__retired=False)


def _load(ids: list[int]) -> list[Version]:
    versions = Version.objects.select_related("skill__stable").in_bulk(ids).values()
    return sorted(versions, key=lambda version: version.skill.name)


def _fingerprints(version: Version | None) -> dict[str, tuple[str, bool]]:
    if version is None:
        return {}
    return {path: (digest, path in (version.executables or ())) for path, digest in version.manifest.items()}


def _read(version: Version | None, paths: Collection[str]) -> dict[str, bytes]:
    return {path: content for path, content in version.read_files().items() if path in paths} if version else {}
