"""What operators have set on every skill, read in a few queries however many skills there are."""

from dataclasses import dataclass, field
from typing import Any

from skillapp.catalog.logged_skills import SETTINGS
from skillapp.catalog.skill_settings import Overrides, SkillSettings
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.models.teams import SkillTeam

DEFAULTS = SkillSettings.model_validate({}).model_dump(mode="json")
SWITCHES = {"enabled": True, "retired": False}
_OWN = [name for name in SkillSettings.model_fields if name not in Overrides.model_fields]


@dataclass(frozen=True)
class PresentSkill:
    team: str
    settings: dict[str, Any] = field(default_factory=DEFAULTS.copy)
    """All of them, with the defaults."""
    switches: dict[str, bool] = field(default_factory=SWITCHES.copy)
    published: bool = False
    stable: str | None = None
    source: str = ""
    private: bool = False


def present_skills() -> dict[str, PresentSkill]:
    """A skill that is known only from logs is here if it has a team or settings."""
    teams = dict(SkillTeam.objects.values_list("skill", "team"))
    skills = {name: PresentSkill(team) for name, team in teams.items()}
    for logged in LoggedSkill.objects.values("name", *SETTINGS):
        name = logged.pop("name")
        skills[name] = PresentSkill(teams.get(name, ""), DEFAULTS | logged | {"group": logged["group"] or None})
    for row in Skill.objects.values("name", "overrides", "stable__number", "source", "private", *_OWN, *SWITCHES):
        settings = {name: row["overrides"].get(name) for name in Overrides.model_fields}
        skills[row["name"]] = PresentSkill(
            teams.get(row["name"], ""),
            settings | {name: row[name] for name in _OWN},
            {name: row[name] for name in SWITCHES},
            published=True,
            stable=row["stable__number"],
            source=row["source"],
            private=row["private"],
        )
    return skills


def stable_digests() -> dict[str, str]:
    """Two consoles may number the same files differently, so a file names a version by its digest."""
    skills = Skill.objects.select_related("stable").iterator(500)
    return {skill.name: skill.stable.content_digest[:12] for skill in skills if skill.stable}
