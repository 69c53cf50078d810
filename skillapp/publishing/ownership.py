"""Which team a name is published for. A name's calls and audit entries go with it, so no team takes another's."""

from dataclasses import dataclass, replace

from django.db.models import Q

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import in_teams, team_for_new, team_of_skill
from skillapp.catalog.dependents import dependents_of
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.samples import erased_with
from skillapp.config.message import Message
from skillapp.errors import Forbidden
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable
from skillapp.models.teams import SkillTeam
from skillapp.spec.model import name_key


@dataclass(frozen=True)
class Ownership:
    team: str
    """The team that new skills belong to."""
    confined: bool
    """Only that team's skills are touched. It is False for a role over the whole console that names no team."""

    @classmethod
    def of(cls, actor: Actor, right: Right, wanted: str | None) -> "Ownership":
        return cls(team_for_new(actor, right, wanted), wanted is not None or not allowed(actor, right))

    def team_for(self, name: str, *, replaces_sample: bool = True) -> str:
        """Returns the team that the skill has once it is published, or raises `Forbidden`.

        The answer is final only inside an audited change, since two teams may race for one name.
        """
        skill = Skill.objects.filter(key=name_key(name)).first()
        owner = team_of_skill(skill.name if skill else name)
        if not self.confined:
            return owner
        if skill and skill.sample and replaces_sample and owner in ("", self.team):
            self._require_unused(skill)
        elif owner != self.team and (owner or skill or has_history(name)):
            raise _not_ours(skill.name if skill else name, owner, published=skill is not None)
        if skill and skill.name != name and has_history(name) and (other := team_of_skill(name)) != self.team:
            raise _not_ours(name, other, published=False)
        return self.team

    def _require_unused(self, sample: Skill) -> None:
        """Another team's workflow would send its arguments to the skill that takes the sample's place."""
        erased = [skill.name for skill in erased_with(sample)]
        workflows = [one.workflow for name in erased for one in dependents_of(name) if one.workflow not in erased]
        others = [name for name in erased if team_of_skill(name) not in ("", self.team)]
        if others := others + [name for name in workflows if team_of_skill(name) != self.team]:
            raise Forbidden(
                Message(
                    "{name} is a sample that {other} uses, which is not this team's.", name=sample.name, other=others[0]
                ),
                hint=Message("Choose another name."),
            )


def has_history(name: str) -> bool:
    """A draft's trial runs are calls too, though they make no skill known."""
    return find_logged_skill(name) is not None or Call.objects.filter(skill=storable(name)).exists()


def of_team(team: str, column: str = "name") -> Q:
    """The condition on a column of skills' names that keeps one team's, or with "" those of no team."""
    return in_teams([team], column) if team else ~Q(**{f"{column}__in": SkillTeam.objects.values("skill")})


def acting_on(name: str, team: str, actor: Actor) -> Actor:
    """The actor as it is once the skill is that team's. A dry run commits nothing that would tell it so."""
    return replace(actor, skill_teams={name: team}) if team in actor.teams else actor


def _not_ours(name: str, owner: str, *, published: bool) -> Forbidden:
    if owner:
        return Forbidden(
            Message("{name} belongs to the team {team}.", name=name, team=owner),
            hint=Message("Choose another name, or ask that team to hand it over."),
        )
    return Forbidden(
        Message("{name} belongs to no team.", name=name)
        if published
        else Message("{name} has logged calls, which belong to no team.", name=name),
        hint=Message("Choose another name, or ask an admin to hand it over."),
    )
