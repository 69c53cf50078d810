"""The status of skills and their versions, as the list and a skill's header show it."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from skillapp.models.catalog import Skill, Version
from skillapp.models.releases import Rollout
from skillapp.models.teams import SkillTeam
from skillapp.publishing.waiting import waiting_versions


@dataclass
class SkillStatus:
    skill: Skill
    team: str = ""
    stable: str = ""
    rollout: Rollout | None = None
    waiting: str = ""
    """The newest version that nobody has released yet."""


def running_rollouts() -> QuerySet[Rollout]:
    return Rollout.objects.filter(state=Rollout.State.RUNNING)


def skill_statuses(skills: Iterable[Skill]) -> list[SkillStatus]:
    """It makes four queries, however many skills there are."""
    skills = list(skills)
    stable = Version.objects.filter(pk__in=[skill.stable_id for skill in skills if skill.stable_id])
    numbers = dict(stable.values_list("skill", "number"))
    rollouts = {each.skill_id: each for each in running_rollouts().filter(skill__in=skills).select_related("canary")}
    waiting = dict(waiting_versions().filter(skill__in=skills).order_by("pk").values_list("skill", "number"))
    teams = dict(SkillTeam.objects.filter(skill__in=[each.name for each in skills]).values_list("skill", "team"))
    return [
        SkillStatus(
            each, teams.get(each.name, ""), numbers.get(each.pk, ""), rollouts.get(each.pk), waiting.get(each.pk, "")
        )
        for each in skills
    ]
