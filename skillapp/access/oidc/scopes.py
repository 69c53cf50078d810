"""What access tokens may reach, as the snapshot holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from skillapp.access.actor import Actor, Role
from skillapp.errors import Forbidden

TOKEN_PREFIX = "token/"
"""A token acts under this and its client's id. No user or key has a slash in its name."""


@dataclass(frozen=True)
class Scope:
    skills: frozenset[str]
    groups: frozenset[str]
    granted: frozenset[str]


@dataclass(frozen=True)
class TokenScopes:
    by_group: Mapping[str, Scope] = field(default_factory=dict)
    deactivated: frozenset[tuple[str, str]] = frozenset()
    """The issuer and subject of each deactivated user."""

    def actor(self, issuer: str, subject: str, client: str, groups: frozenset[str]) -> Actor:
        """A token has all that any of its groups gives."""
        if (issuer.removesuffix("/"), subject) in self.deactivated:
            raise Forbidden("The token's user is deactivated in this console.", hint="An admin can reactivate them.")
        scopes = [self.by_group[group] for group in groups if group in self.by_group]
        if not scopes:
            hint = "An admin gives a group skills with `skill-console group map GROUP --role agent`."
            raise Forbidden("None of the token's groups has any skills in this console.", hint=hint)
        return Actor(
            TOKEN_PREFIX + client,
            Role.AGENT,
            skills=frozenset().union(*(scope.skills for scope in scopes)),
            groups=frozenset().union(*(scope.groups for scope in scopes)),
            granted=frozenset().union(*(scope.granted for scope in scopes)),
            subject=subject,
            every_public=any(not (scope.skills or scope.groups) for scope in scopes),
        )
