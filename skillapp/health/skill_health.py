"""One skill's health, for its page and its route. An imported skill needs no published version."""

import math
from dataclasses import dataclass
from functools import cached_property

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed, authorize
from skillapp.calllog.facets import Facet
from skillapp.calllog.periods import Period
from skillapp.catalog.logged_skills import find_logged_skill, logged_settings
from skillapp.catalog.lookup import get_skill, logged_number
from skillapp.errors import NotFound
from skillapp.health.measures import Measures
from skillapp.health.series import Tally, first_calls, measures_by, measures_in, tallies
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.spec.versions import is_version, sort_key

_NAMED_BY_THE_CONSOLE = (Facet.RECOVERY, Facet.STEP)
"""The values of the other tallies are words of a skill or of its callers."""


@dataclass(frozen=True)
class SkillHealth:
    name: str
    skill: Skill | None
    """It is None when the skill is known only from imported logs."""
    period: Period
    version: str | None
    figures_only: bool = False
    """The reader may not view the skill's calls, and so gets nothing that quotes them."""

    @cached_property
    def settings(self) -> Skill | LoggedSkill:
        return self.skill or logged_settings(self.name)

    @cached_property
    def steps(self) -> list[Period]:
        return self.period.steps()

    @cached_property
    def series_by_version(self) -> dict[str, list[Measures]]:
        """Each version's series, with the oldest version first."""
        found = measures_by("version", self.steps, skills=[self.name], version=self.version, percentiles=True)
        # An imported call may name anything as its version, such as a commit, whose age only its calls can tell.
        named = [number for number in found if number]
        if all(map(is_version, named)):
            named.sort(key=sort_key)
        else:
            named.sort(key=lambda number: self.first_calls.get(number, math.inf))
        return {number: found[number] for number in ("", *named) if number in found}

    @cached_property
    def first_calls(self) -> dict[str, float]:
        return first_calls(self.name, self.period)

    @cached_property
    def series(self) -> list[Measures]:
        each = self.series_by_version.values()
        return [Measures.total(series[index] for series in each) for index in range(len(self.steps))]

    @cached_property
    def versions(self) -> dict[str, Measures]:
        return {number: Measures.total(series) for number, series in self.series_by_version.items()}

    @cached_property
    def total(self) -> Measures:
        return Measures.total(self.versions.values())

    @cached_property
    def before(self) -> Measures:
        """The period of the same length that ends where this one begins."""
        return measures_in([self.period.before()], skills=[self.name], version=self.version, percentiles=True)[0]

    def tallies(self, facet: Facet) -> list[Tally]:
        if self.figures_only and facet not in _NAMED_BY_THE_CONSOLE:
            return []
        return tallies(facet, self.name, self.period, self.version)


def skill_health(name: str, period: Period, version: str | None = None, *, actor: Actor) -> SkillHealth:
    authorize(actor, Right.MONITOR, name)
    figures_only = not allowed(actor, Right.VIEW, name)
    try:
        return SkillHealth(name, get_skill(name), period, version and logged_number(name, version), figures_only)
    except NotFound:
        if find_logged_skill(name) is None:
            raise
        return SkillHealth(name, None, period, version, figures_only)
