"""Which version of which skills a caller is told about."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from weakref import ref

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.calls.request import Caller
from skillapp.calls.routing import version_to_show
from skillapp.catalog.scope import StepScope
from skillapp.catalog.snapshot import ServedSkill, ServedVersion, Snapshot
from skillapp.discovery.pacing import paced
from skillapp.errors import NotFound
from skillapp.spec.model import SkillSpec


@dataclass(frozen=True)
class Asker:
    """An actor with the ids that its calls will carry, so that it is shown the version that it will call."""

    actor: Actor
    caller: Caller = field(default_factory=Caller)

    def __post_init__(self) -> None:
        object.__setattr__(self, "caller", self.caller.under(self.actor))


@dataclass(frozen=True, eq=False)
class Listing:
    versions: Mapping[str, ServedVersion]
    """The versions are sorted by name."""
    closed: frozenset[str] = frozenset()
    """The skills that a member or a key of a team can find, and cannot use."""

    @cached_property
    def usable(self) -> "Listing":
        if not self.closed:
            return self
        return Listing({name: version for name, version in paced(self.versions.items()) if name not in self.closed})

    @cached_property
    def callable(self) -> "Listing":
        usable = paced(self.usable.versions.items())
        return Listing({name: version for name, version in usable if version.spec.callable})

    @cached_property
    def specs(self) -> Mapping[str, SkillSpec]:
        return {name: version.spec for name, version in paced(self.versions.items())}

    def in_group(self, group: str) -> "Listing":
        wanted = group.strip().casefold()
        if not wanted:
            return self
        members = {name: version for name, version in self.versions.items() if version.spec.group.casefold() == wanted}
        if not members:
            groups = sorted({version.spec.group for version in self.versions.values()} - {""})
            hint = f"Choose from {', '.join(groups[:40])}." if groups else "No skill has a group."
            raise NotFound(f"There is no group named {group[:100]!r}.", code="GROUP_NOT_FOUND", hint=hint)
        return Listing(members, self.closed)


def canaries_of(snapshot: Snapshot, asker: Asker) -> frozenset[str]:
    """Returns the names of the skills whose canary the asker gets."""
    return frozenset(skill.name for skill in snapshot.in_rollout if _gets_canary(skill, asker))


def list_skills(held: ref[Snapshot], actor: Actor, on_canary: frozenset[str]) -> Listing:
    snapshot = held()  # A strong reference in a cache's key would keep an outdated snapshot's search index in memory.
    assert snapshot is not None

    def shown(skill: ServedSkill) -> ServedVersion | None:
        return skill.canary.version if skill.canary and skill.name in on_canary else skill.stable

    scope = StepScope(snapshot, actor, shown)
    skills = (snapshot.skills[name] for name in paced(sorted(snapshot.skills)))
    versions = {
        skill.name: version for skill in skills if skill.enabled and skill.seen_by(actor) and (version := shown(skill))
    }
    blocked = {name for name, version in paced(versions.items()) if scope.blocking_step(snapshot.skills[name], version)}
    if actor.teams and not allowed(actor, Right.CALL):
        # A listed skill's body and files can be read, which for a private one takes a role over it.
        secret = {name for name in versions if snapshot.skills[name].private and not allowed(actor, Right.VIEW, name)}
        versions = {name: version for name, version in versions.items() if name not in secret}
        closed = (name for name in paced(versions) if name in blocked or not allowed(actor, Right.CALL, name))
        return Listing(versions, frozenset(closed))
    return Listing(
        {name: version for name, version in versions.items() if name not in blocked} if blocked else versions
    )


def _gets_canary(skill: ServedSkill, asker: Asker) -> bool:
    stable = skill.stable
    return stable is not None and version_to_show(stable, skill.canary, asker.actor, asker.caller) is not stable
