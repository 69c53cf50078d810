"""Settings of a skill that is known only from logs and spans. A published skill of its name takes them over."""

from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.teams import assign_skill, team_for_new
from skillapp.catalog.changes import changed_meanwhile
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, Refusal
from skillapp.models.calls import Rollup
from skillapp.models.catalog import LoggedSkill, Skill
from skillapp.models.fields import storable
from skillapp.spec.model import name_key

SETTINGS = ("owner", "group", "fault_codes", "log_payloads")


def logged_settings(name: str) -> LoggedSkill:
    """Returns the defaults, unsaved, for a name that has no settings."""
    return LoggedSkill.objects.filter(name=storable(name)).first() or LoggedSkill(name=name)


def find_logged_skill(name: str) -> LoggedSkill | None:
    """Returns None for a published skill, and for a name that has neither calls nor settings."""
    if Skill.objects.filter(name=storable(name)).exists():
        return None
    logged = logged_settings(name)
    return logged if logged.pk or Rollup.objects.filter(skill=storable(name)).exists() else None


def logged_owners() -> dict[str, str]:
    owned = LoggedSkill.objects.exclude(owner="").exclude(name__in=Skill.objects.values("name"))
    return dict(owned.values_list("name", "owner"))


def add_logged_skill(name: str, team: str, *, actor: Actor, reason: str = "") -> None:
    """Makes a name known before its first call, so that its team and its settings hold for that call too."""
    team_for_new(actor, Right.OPERATE, team)
    with audited_change(actor, "skill.add", name, reason) as change:
        if find_logged_skill(name) or Skill.objects.filter(key=name_key(name)).exists():
            raise Conflict(Message("A skill named {name!r} exists already.", name=name))
        LoggedSkill.objects.create(name=name, revision=change.revision)
        assign_skill(name, team, actor=actor)
        change.after = {"name": name} | ({"team": team} if team else {})


def configure_logged_skill(name: str, values: dict[str, Any], *, actor: Actor, reason: str, seen: int | None) -> bool:
    """Stores values that `configure_skill` has checked. Returns False if the name is not that of such a skill."""
    if find_logged_skill(name) is None:
        return False
    with audited_change(actor, "skill.configure", name, reason) as change:
        if (logged := find_logged_skill(name)) is None:  # it was published in between
            return False
        _require_own(name, values)
        if seen is not None and seen != logged.revision:
            raise changed_meanwhile(name)
        change.before = _state(logged)
        for setting, value in values.items():
            setattr(logged, setting, "" if value is None else value)
        change.after = _state(logged)
        if change.before != change.after:
            logged.revision = change.revision
            logged.save()
    return True


def take_over_settings(skill: Skill) -> dict[str, Any]:
    """Gives a new skill what was set on its name, and returns that. The caller saves and audits it."""
    logged = logged_settings(skill.name)
    if logged.pk is None:
        return {}
    skill.owner, skill.fault_codes, skill.log_payloads = logged.owner, logged.fault_codes, logged.log_payloads
    if logged.group:
        skill.overrides["group"] = logged.group
    # A sample gives way to the real skill, which must find the settings too.
    if not skill.sample:
        logged.delete()
    return _state(logged)


def _require_own(name: str, values: dict[str, Any]) -> None:
    for setting in values:
        if setting not in SETTINGS:
            raise Refusal(
                Message("{name} is known only from logs, so it has no `{setting}`.", name=name, setting=setting),
                hint=Message("It has these settings: {settings}.", settings=comma_list(SETTINGS)),
            ).at(setting)


def _state(logged: LoggedSkill) -> dict[str, Any]:
    return {setting: getattr(logged, setting) for setting in SETTINGS}
