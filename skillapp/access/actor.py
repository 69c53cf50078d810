"""The actor who makes a request, and the names of the roles and rights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    VIEWER = "viewer"
    AUTHOR = "author"
    OPERATOR = "operator"
    ADMIN = "admin"
    AGENT = "agent"


class Right(StrEnum):
    FIND = "find"
    """List, search and read skills."""
    MONITOR = "monitor"
    """Read health figures."""
    VIEW = "view"
    """Read calls, files, releases and the audit log."""
    CALL = "call"
    """Call skills, send logs and give feedback."""
    PUBLISH = "publish"
    OPERATE = "operate"
    ADMINISTER = "administer"


class Scope(NamedTuple):
    skills: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role | None
    """The role over the whole console. An actor who has roles in teams may have none."""
    key_id: int | None = None
    """Set when the actor is an API key."""
    skills: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    """`skills` and `groups` are an agent key's scope. When both are empty, it has every public skill."""
    granted: frozenset[str] = frozenset()
    """Private skills that an agent key has beside its scope."""
    rate_limit: int | None = None
    """Calls per minute."""
    team: str = ""
    """The team that a key belongs to."""
    teams: Mapping[str, Role] = field(default_factory=dict, hash=False)
    """The actor's role in each of its teams."""
    skill_teams: dict[str, str] = field(default_factory=dict, hash=False, repr=False)
    """The team of each skill of those teams, so that a decision needs no query. Publishing a new skill adds to it."""
    beyond_team: Scope | None = None
    """Set for a team's agent key. Only this part of its scope reaches private skills that are not in `skill_teams`."""
    owner: str = ""
    """The user whom a key counts as, where a second person is required."""
    subject: str = ""
    """Set when the actor is an access token. It is the `user_id` of everything that the token does."""
    every_public: bool = False
    """A token's groups give it every public skill, beside what they name."""

    @property
    def person(self) -> str:
        """Is the same for a user and the keys that name them as their owner."""
        return f"user:{self.owner}" if self.owner else self.id

    @property
    def id(self) -> str:
        """Identifies the owner of sessions, runs and idempotency keys."""
        if self.subject:
            return f"token:{self.subject}"
        return f"user:{self.name}" if self.key_id is None else f"key:{self.key_id}"


SYSTEM = Actor("system", Role.ADMIN)
"""The console acting by itself."""

COMMAND_LINE_PREFIX = "cli:"
"""The command line acts under this and the system user's name."""
