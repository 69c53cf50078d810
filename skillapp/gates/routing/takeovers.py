"""The skills that a version competes with in a console. Their requests come from examples and the call log.

What is said of a version is kept and shown to its team, so it quotes only the logged requests of that team's skills.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from skillapp.access.teams import team_of_skill
from skillapp.catalog.snapshot import Snapshot
from skillapp.discovery.queries import Discovery
from skillapp.gates.routing.competing_skills import CompetingInFolder
from skillapp.models.teams import SkillTeam
from skillapp.models.threads import with_connection
from skillapp.spec.model import SkillSpec

if TYPE_CHECKING:
    from skillapp.discovery.search.routing import Request, Routing, Takeover


class CompetingInService:
    have_requests = True

    def __init__(self, discovery: Discovery, snapshot: Snapshot, team: str | None = None) -> None:
        """`team` is that of a new skill. With None every team's requests count, and the caller narrows them."""
        self._discovery, self._snapshot, self._team = discovery, snapshot, team

    def for_team(self, team: str) -> "CompetingInService":
        return CompetingInService(self._discovery, self._snapshot, team)

    @cached_property
    def routing(self) -> "Routing":
        return self._discovery.routing(self._snapshot)

    def takeovers(self, spec: SkillSpec) -> "list[Takeover]":
        return self.routing.takeovers(spec, _logged(spec.name, self._team))


class CompetingAtPublishing(CompetingInFolder):
    """The skills in service and those being published. There may be no running console to ask."""

    def __init__(self, specs: Mapping[str, SkillSpec], team: str) -> None:
        super().__init__(specs)
        self._team = team

    @cached_property
    def have_requests(self) -> bool:
        return any(spec.examples for spec in self._specs.values()) or bool(_logged("", None))

    def takeovers(self, spec: SkillSpec) -> "list[Takeover]":
        return self.routing.takeovers(spec, _logged(spec.name, self._team))


def _logged(but_for: str, team: str | None) -> "list[Request]":
    from skillapp.discovery.search.logged_requests import logged_requests

    def read() -> "list[Request]":
        requests = logged_requests(but_for)
        if team is None:
            return requests
        own, teams = team_of_skill(but_for) or team, dict(SkillTeam.objects.values_list("skill", "team"))
        return [request for request in requests if teams.get(request.skill, "") == own]

    return with_connection(read)
