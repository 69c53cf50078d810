"""The skills that one request may use, and the few of them that a model is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from skillapp.catalog.snapshot import ServedVersion, Snapshot
from skillapp.config.message import Message
from skillapp.discovery.context.selection import LIST_ALL_UP_TO
from skillapp.discovery.listing import Asker, Listing
from skillapp.discovery.queries import Discovery
from skillapp.discovery.search.matches import Match
from skillapp.errors import Refusal
from skillapp.spec.model import Effects, SkillSpec

MOST_OFFERED = 120
"""Under the 128 tools that OpenAI takes, with room for the console's own."""


@dataclass(frozen=True)
class AvailableSkills:
    discovery: Discovery
    snapshot: Snapshot
    asker: Asker
    tried: Mapping[str, ServedVersion] = field(default_factory=dict)
    """Versions to use in place of those in service."""

    @cached_property
    def listing(self) -> Listing:
        in_service = self.discovery.listed(self.snapshot, self.asker).usable
        return Listing(dict(sorted({**in_service.versions, **self.tried}.items()))) if self.tried else in_service

    @property
    def callable(self) -> Mapping[str, ServedVersion]:
        return self.listing.callable.versions

    @property
    def needs_filter(self) -> bool:
        return len(self.callable) > LIST_ALL_UP_TO

    def candidates(self, query: str, limit: int, also: Sequence[str] = ()) -> list[SkillSpec]:
        """A small catalog comes whole and in a fixed order, which suits the model's prompt cache. This blocks."""
        if not self.needs_filter:
            return [version.spec for version in self.callable.values()]
        ranked = [
            m.name
            for m in self.discovery.search_skills(self.snapshot, self.asker, query, limit=limit, callable_only=True)
        ]
        sure = [*also, *self.tried, self.snapshot.policy.catch_all, *self.snapshot.pinned]
        kept = set([name for name in dict.fromkeys([*sure, *ranked]) if name in self.callable][:MOST_OFFERED])
        return [self.callable[name].spec for name in dict.fromkeys([*ranked, *sure]) if name in kept]

    def instructions(self, query: str) -> list[SkillSpec]:
        """Returns the instruction skills to offer for the query. This blocks."""
        specs = {name: version.spec for name, version in self.listing.versions.items() if not version.spec.callable}
        if len(specs) <= LIST_ALL_UP_TO:
            return list(specs.values())
        ranked = [match.name for match in self.search(query, 200)]
        return [specs[name] for name in dict.fromkeys([*self.tried, *ranked]) if name in specs][:LIST_ALL_UP_TO]

    def search(self, query: str, limit: int) -> list[Match]:
        """This blocks."""
        return self.discovery.search_skills(self.snapshot, self.asker, query, limit=limit, usable_only=True)

    def changes_things(self, name: str) -> bool:
        """Whether the skill or one of its fallbacks may write."""
        seen = set()
        while name in self.callable and name not in seen:
            seen.add(name)
            if self.callable[name].spec.effects is not Effects.READ:
                return True
            name = self.callable[name].spec.fallback
        return False


def read_versions(text: str) -> dict[str, str]:
    """Parses text such as "query_weather@1.1.0, user_search@2.0.0"."""
    pairs = [word.partition("@") for word in text.replace(",", " ").split()]
    for name, at, number in pairs:
        if not (name and number):
            raise Refusal(
                Message("{word!r} names no version to try.", word=(name + at + number)[:100]),
                hint=Message("Write it as SKILL@VERSION."),
            )
    return {name: number for name, _, number in pairs}
