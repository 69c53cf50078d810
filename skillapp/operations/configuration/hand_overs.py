"""Gives skills and sources the teams that a file names."""

from collections.abc import Collection, Mapping
from functools import partial

from skillapp.access.actor import Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import team_names
from skillapp.catalog.secret_uses import skills_by_secret
from skillapp.models.releases import Rollout
from skillapp.models.teams import SkillTeam
from skillapp.operations.configuration.present_skills import PresentSkill
from skillapp.operations.configuration.reconciliation import Reconciliation
from skillapp.operations.configuration.report import difference
from skillapp.publishing.hand_over import hand_over

_BATCH = 500


def move_source(work: Reconciliation, name: str, present: str, team: str) -> bool:
    path, what = f"sources.{name}.team", difference("source", name, {"team": present}, {"team": team})
    return work.change(path, what, partial(_hand_over, work, path, [], team, [name]))


def move_skills(work: Reconciliation, teams: Mapping[str, str], present: Mapping[str, PresentSkill]) -> None:
    """`teams` has the new team of each skill that is to move."""
    plain = _plain(work, teams, present) if teams else set()
    together: dict[str, list[str]] = {}
    for name, team in teams.items():
        path = f"skills.{name}.team"
        what = difference("skill", name, {"team": present[name].team}, {"team": team})
        if name in plain:
            work.changes.append(what)
            together.setdefault(team, []).append(name)
        else:
            work.change(path, what, partial(_hand_over, work, path, [name], team))
    for team, names in together.items() if work.runs else ():
        for start in range(0, len(names), _BATCH):
            if work.only_plans:
                _pretend(names[start : start + _BATCH], team)
            else:
                _hand_over(work, "skills", names[start : start + _BATCH], team)


def _plain(work: Reconciliation, teams: Mapping[str, str], present: Mapping[str, PresentSkill]) -> set[str]:
    """Returns the skills whose hand-over can be neither refused nor warned of, so that a plan need not run it."""
    if not allowed(work.actor, Right.ADMINISTER):
        return set()
    known = {"", *team_names()}
    special = {name for names in skills_by_secret().values() for name in names}
    special |= set(Rollout.objects.filter(state=Rollout.State.RUNNING).values_list("skill__name", flat=True))
    special |= {name for name, skill in present.items() if skill.private or skill.settings["grants"]}
    special |= {name for name, skill in present.items() if skill.switches["retired"]}
    return {name for name, team in teams.items() if team in known and name not in special}


def _pretend(names: Collection[str], team: str) -> None:
    """The rest of the plan must find them in their new team. The plan's transaction takes this back."""
    SkillTeam.objects.filter(skill__in=names).delete()
    SkillTeam.objects.bulk_create(SkillTeam(skill=name, team=team) for name in (names if team else ()))


def _hand_over(work: Reconciliation, path: str, names: list[str], team: str, sources: Collection[str] = ()) -> None:
    """An operator of the new team who applies the file agrees that what serves gets that team's secrets."""
    approve = allowed(work.actor, Right.OPERATE, OfTeam(team))
    for warning in hand_over(names, team, sources=sources, approve=approve, **work.by).warnings:
        work.diagnostics.warn(path, warning)
