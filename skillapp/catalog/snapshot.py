"""What a call needs to know of the catalog, in memory."""

import difflib
import heapq
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from skillapp.access.actor import Actor, Right
from skillapp.access.authentication import KnownKey
from skillapp.access.authorization import allowed
from skillapp.access.oidc.scopes import TokenScopes
from skillapp.access.policy import Policy
from skillapp.access.unavailable_secrets import TeamSecrets
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Forbidden, NotFound
from skillapp.execution.attempt import Code
from skillapp.spec.model import SkillSpec, name_key
from skillapp.spec.parsing import values
from skillapp.spec.schema.arguments import ArgumentCheck
from skillapp.spec.schema.results import ResultCheck

_MOST_COMPARED = 50


@dataclass(frozen=True, eq=False)
class ServedVersion:
    number: str
    spec: SkillSpec
    """The spec with the operator's overrides applied."""
    code: Code
    approved: bool = False
    """An operator has let it have its secrets."""
    pinnable: bool = False
    """An agent may ask for it: it has been stable, and was not rolled back."""

    @cached_property
    def argument_check(self) -> ArgumentCheck:
        return ArgumentCheck(self.spec, Limits.from_environment().depth)

    @cached_property
    def result_check(self) -> ResultCheck:
        return ResultCheck(self.spec)


@dataclass(frozen=True)
class Canary:
    rollout_id: int
    version: ServedVersion
    percent: float
    salt: str
    breaking: bool = False
    named_users: frozenset[str] = frozenset()
    named_keys: frozenset[str] = frozenset()
    shadow: bool = False
    """Calls that stable answered are repeated on it."""


@dataclass(frozen=True, eq=False)
class ServedSkill:
    """A skill that has not changed is the same object in the next snapshot."""

    name: str
    stable: ServedVersion | None
    canary: Canary | None = None
    enabled: bool = True
    group: str = ""
    private: bool = False
    pinned: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    fault_codes: frozenset[str] = frozenset()
    log_payloads: bool = True
    grants: frozenset[str] = frozenset()
    """For a workflow: skills that its steps may call for any key."""
    agent_grants: frozenset[str] = frozenset()
    """Those of them that do not hold for a role in a team."""
    team: str = ""

    def seen_by(self, actor: Actor) -> bool:
        return allowed(actor, Right.FIND, self)


@dataclass(frozen=True, eq=False)
class Snapshot:
    revision: int = -1
    skills: Mapping[str, ServedSkill] = field(default_factory=dict)
    """Every skill that is not retired."""
    keys: Mapping[str, KnownKey] = field(default_factory=dict)
    team_secrets: Mapping[str, TeamSecrets] = field(default_factory=lambda: {"": TeamSecrets()})
    """What each team that has a secret gets. The shared ones alone are under the empty name."""
    policy: Policy = field(default_factory=Policy)

    @property
    def secrets(self) -> Mapping[str, str]:
        """The shared secrets."""
        return self.team_secrets[""].values

    def secrets_of(self, team: str) -> TeamSecrets:
        return self.team_secrets.get(team) or self.team_secrets[""]

    token_scopes: TokenScopes = field(default_factory=TokenScopes)
    joinable: frozenset[str] = frozenset()
    """The skills that have a stored call which a repeat must join, although no rule may ask for approval any more."""

    @cached_property
    def pinned(self) -> list[str]:
        """The names of all pinned skills, before any key's scope is applied."""
        return sorted(name for name, skill in self.skills.items() if skill.pinned)

    @cached_property
    def in_rollout(self) -> list[ServedSkill]:
        return [skill for skill in self.skills.values() if skill.canary]

    @cached_property
    def has_approvals(self) -> bool:
        """Whether a skill in service, other than a sample, has a rule of approval."""
        specs = (skill.stable.spec for skill in self.skills.values() if skill.stable)
        return any(spec.approval and "sample" not in spec.tags for spec in specs)

    def find(self, name: str, actor: Actor) -> ServedSkill:
        skill = self.skills.get(name)
        if skill is not None and skill.seen_by(actor):
            return skill
        if skill is not None and not skill.private:
            raise Forbidden(
                Message("{name} is outside the scope of the key {key}.", name=name, key=actor.name),
                hint=Message("Ask an admin to widen it."),
            )
        raise skill_not_found(name, (other.name for other in self.skills.values() if other.seen_by(actor)))


class Catalog(Protocol):
    @property
    def snapshot(self) -> Snapshot: ...

    async def version(self, skill: ServedSkill, number: str) -> ServedVersion:
        """Returns any version of the skill, in service or not. Raises `NotFound`."""


def skill_not_found(name: str, names: Iterable[str]) -> NotFound:
    name = name[:100]
    by_key = {name_key(other): other for other in names}
    near = [by_key[key] for key in difflib.get_close_matches(name_key(name), _shortlist(name, by_key), n=3)]
    match near:
        case [first]:
            hint = Message("Did you mean {first}?", first=first)
        case [first, second]:
            hint = Message("Did you mean {first} or {second}?", first=first, second=second)
        case [first, second, third]:
            hint = Message("Did you mean {first} or {second} or {third}?", first=first, second=second, third=third)
        case _:
            hint = Message("List the skills with GET /api/v1/skills.")
    return NotFound(Message("There is no skill named {name!r}.", name=name), code="SKILL_NOT_FOUND", hint=hint)


def _shortlist(name: str, keys: Iterable[str]) -> list[str]:
    """Ranks by shared letter pairs. This runs on the event loop, and difflib would take 0.2 s over 10,000 names."""
    sought = name_key(name)
    pairs = re.compile("|".join(re.escape(sought[start : start + 2]) for start in range(max(len(sought) - 1, 1))))
    return heapq.nlargest(_MOST_COMPARED, keys, lambda key: len(pairs.findall(key)) / (len(key) + len(sought)))


def with_overrides(spec: SkillSpec, overrides: Mapping[str, Any]) -> SkillSpec:
    if not overrides:
        return spec
    if "approval" in overrides:
        overrides = {**overrides, "approval": values.approval(overrides["approval"])}
    spec = SkillSpec.model_validate({**dict(spec), **overrides, "declared": sorted({*spec.declared, *overrides})})
    return spec.with_user_parameter(overrides["user_parameter"]) if "user_parameter" in overrides else spec
