"""Whose an alert, a rule or a silence is. One that names a skill or a source goes with it, to any team."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize, teams_with
from skillapp.access.teams import possible_teams, require_team, team_for_new
from skillapp.config.message import Message
from skillapp.models.alerts import AlertRule, Channel, Silence
from skillapp.models.catalog import Skill
from skillapp.models.sources import Source
from skillapp.models.teams import SkillTeam
from skillapp.monitoring.alerts.targets import wrong_field
from skillapp.publishing.waiting import label_of

Teams = Collection[str] | None
"""The teams that a list is narrowed to. None is everything, with what belongs to no team."""


class Owners:
    """The team of each skill, and of each source by its label, as they are now."""

    def __init__(self) -> None:
        skills = dict(SkillTeam.objects.values_list("skill", "team"))
        sources = {label_of(source): source.team for source in Source.objects.only("name", "type", "team")}
        self._teams = _sources_of(skills) | skills | sources

    def team_of(self, subject: str) -> str:
        return self._teams.get(subject, "")

    def owner_of(self, row: AlertRule | Silence) -> str:
        return self.team_of(row.skill) if row.skill else row.team

    def subjects_of(self, teams: Collection[str]) -> list[str]:
        return [subject for subject, team in self._teams.items() if team in teams]

    def within(self, teams: Collection[str], about: Collection[str] | None) -> bool:
        """Says whether a notice tells of nothing but these teams' skills and sources."""
        return about is not None and all(self.team_of(subject) in teams for subject in about)

    def may_name(self, rule: AlertRule, channel: Channel) -> bool:
        """A team's channel is of use only to a rule that covers something of that team's."""
        return not (rule.skill or rule.team) or channel.team in ("", self.owner_of(rule))

    def applying_to(self, teams: Teams) -> Q:
        """The condition that keeps the rules or silences of these teams, and those of the whole console."""
        if teams is None:
            return Q()
        return Q(skill="", team__in=["", *teams]) | Q(skill__in=self.subjects_of(teams))


def _sources_of(teams: dict[str, str]) -> dict[str, str]:
    """A source that has been forgotten counts as the team's that has all its skills, so that its alert ends there."""
    found = defaultdict(set)
    for name, label in Skill.objects.exclude(source="").values_list("name", "source") if teams else ():
        found[label].add(teams.get(name, ""))
    return {label: own.pop() for label, own in found.items() if len(own) == 1}


def teams_named(team: str) -> Teams:
    """Reads the `team` of a route or a command, which is empty for everything."""
    if not team:
        return None
    require_team(team)
    return [team]


def readable_teams(actor: Actor, asked: Teams = None) -> Teams:
    """Narrows the teams that were asked for to those whose alerts the actor may read."""
    authorize(actor, Right.VIEW, ANYWHERE)
    if allowed(actor, Right.VIEW):
        return asked
    return [team for team in teams_with(actor, Right.VIEW) if asked is None or team in asked]


def operated_teams(actor: Actor) -> list[str]:
    """Returns the teams whose rules and silences the actor may change, with "" for those of the whole console."""
    return possible_teams(actor, Right.OPERATE)


def team_to_store(skill: str, wanted: str | None, *, actor: Actor) -> str:
    """Authorizes a rule or a silence on these terms. Only one that names no skill has a team of its own."""
    if not skill:
        return team_for_new(actor, Right.OPERATE, wanted)
    owner = Owners().team_of(skill)
    authorize(actor, Right.OPERATE, OfTeam(owner))
    if wanted and wanted != owner:
        raise wrong_field("team", Message("{skill} does not belong to the team {team}.", skill=skill, team=wanted[:60]))
    return ""


def authorize_change(row: AlertRule | Silence, *, actor: Actor) -> str:
    """Returns the team that it belongs to."""
    owner = Owners().owner_of(row)
    authorize(actor, Right.OPERATE, OfTeam(owner))
    return owner
