"""Whose skills a team's logs and spans may name. A name that they bring first becomes that team's."""

from functools import lru_cache

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import OfTeam, allowed, authorize, teams_with
from skillapp.access.teams import assign_skill, require_team, team_of_skill
from skillapp.calllog.import_lines import BadLine
from skillapp.calllog.storage import fitted
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.config.message import Message
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.spec.model import name_key


class SenderTeam:
    """It makes no query for a sender that has no team."""

    def __init__(self, actor: Actor, wanted: str = "") -> None:
        if wanted and wanted != actor.team:
            for right in (Right.CALL, Right.VIEW):  # an agent key does not choose a team
                authorize(actor, right, OfTeam(wanted))
            require_team(wanted)
        self._actor = actor
        self.confined = bool(actor.team) or not allowed(actor, Right.CALL)
        """The sender writes only to its teams' skills. That holds for a team's agent key too, whatever it may call."""
        self._teams = [actor.team] if actor.team else teams_with(actor, Right.CALL) if self.confined else []
        self.name = wanted or (self._teams[0] if len(self._teams) == 1 else "")
        """The team that new names go to."""
        self._verdict = lru_cache(4096)(self._judge)
        self._claimed: set[str] = set()

    def may_write(self, skill: str) -> bool:
        return not self._verdict(skill)[1]

    def admit(self, skill: str) -> None:
        if problem := self._verdict(skill)[1]:
            raise BadLine(problem)

    def claim(self, skill: str) -> None:
        """Gives a new name to the team. Raises `BadLine` if somebody else has taken it since it was admitted."""
        if not self._verdict(skill)[0] or skill in self._claimed:
            return
        with audited_change(self._actor, "skill.claim", skill) as change:
            is_new, problem = self._judge(skill)
            if is_new:
                assign_skill(fitted(skill), self.name, actor=self._actor)
                change.after = {"team": self.name}
        if problem:
            self._verdict.cache_clear()
            raise BadLine(problem)
        self._claimed.add(skill)

    def _judge(self, skill: str) -> tuple[bool, str]:
        """Returns whether the name is free for the team to take, and why the sender may not write to it."""
        if not (self.confined or self.name):
            return False, ""
        if owner := team_of_skill(name := fitted(skill)):
            if self.confined and owner not in self._teams:
                return False, Message("{skill} belongs to the team {team}.", skill=skill, team=owner)
            return False, ""
        if not (taken := _taken_as(name)):
            if not self.name:
                return False, Message("{skill} is new. Name the team that it is to belong to.", skill=skill)
            return True, ""
        if not self.confined:
            return False, ""
        if taken != name:
            return False, Message("{skill} is too like {other}, which is published.", skill=skill, other=taken)
        return False, Message("{skill} exists, and belongs to no team. An admin can hand it over.", skill=skill)


def _taken_as(name: str) -> str:
    """Returns the name under which a skill, its settings or its calls exist already, or ""."""
    if find_logged_skill(name) or Call.objects.filter(skill=name).exists():
        return name
    return Skill.objects.filter(key=name_key(name)).values_list("name", flat=True).first() or ""
