"""The `skills` section: what operators set on skills, published or known only from logs."""

from dataclasses import replace
from functools import partial
from typing import Any

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.access.teams import skills_of_teams
from skillapp.calllog.import_lines import BadLine, checked_skill_name
from skillapp.catalog.logged_skills import SETTINGS, add_logged_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.models.calls import Rollup
from skillapp.models.sources import Source
from skillapp.operations.configuration.hand_overs import move_skills
from skillapp.operations.configuration.model import SkillEntry
from skillapp.operations.configuration.present_skills import (
    DEFAULTS,
    SWITCHES,
    PresentSkill,
    present_skills,
    stable_digests,
)
from skillapp.operations.configuration.reconciliation import NOT_LISTED, Missing, Reconciliation, with_team, written
from skillapp.operations.configuration.report import difference
from skillapp.operations.configuration.switches import Switches
from skillapp.publishing.ownership import has_history
from skillapp.publishing.sources.registry import SOURCE_TYPES
from skillapp.publishing.waiting import label_of

_DEPEND_ON_OTHERS = {"user_parameter", "grants", "visibility", "approval"}
"""These settings are checked against versions or other skills, so a plan has to try them."""


def export_skills(team: str, *, versions: bool) -> dict[str, Any]:
    """Lists every published skill, so that a plan sees a setting that one is given later."""
    entries, usual, digests = {}, SWITCHES | DEFAULTS, stable_digests() if versions else {}
    for name, skill in sorted(present_skills().items()):
        values: dict[str, Any] = skill.switches | {field: skill.settings[field] for field in ("owner", *DEFAULTS)}
        values["variables"] = dict(sorted(values["variables"].items()))
        entry = {field: value for field, value in values.items() if value != usual[field]}
        if team in ("", skill.team) and (skill.published or skill.team or entry):
            pinned = {"version": digests[name]} if name in digests else {}
            entries[name] = with_team(
                "" if team else skill.team, (pinned if skill.published else {"logs_only": True}) | entry
            )
    return entries


def apply_skills(work: Reconciliation) -> None:
    if not work.configuration.has("skills"):
        return
    present = _read(work)
    if unknown := work.configuration.skills.keys() - present.keys():
        logged = set(Rollup.objects.values_list("skill", flat=True).distinct())
        present |= {name: PresentSkill("") for name in unknown & logged}
    entries = {name: entry for name, entry in work.configuration.skills.items() if _admit(work, name, entry, present)}
    move_skills(work, _new_teams(work, entries, present), present)
    present |= _read(work) if work.runs else {}
    switches = Switches(work)
    for name, entry in entries.items():
        _configure(work, name, present[name], _settings(work, name, present[name], entry))
        switches.apply(name, present[name], entry)
    # Grants come last, since making a skill private withdraws them.
    present |= _read(work) if work.runs else {}
    for name, entry in entries.items():
        _configure(work, name, present[name], {"grants": entry.grants})
    for name in sorted(present.keys() - work.configuration.skills.keys()):
        _reset(work, name, present[name])


def _read(work: Reconciliation) -> dict[str, PresentSkill]:
    """What the file has done so far may also have changed which skills are the actor's."""
    work.actor = replace(work.actor, skill_teams=skills_of_teams(work.actor.teams))
    return present_skills()


def _admit(work: Reconciliation, name: str, entry: SkillEntry, present: dict[str, PresentSkill]) -> bool:
    """Whether the entry is to be applied. A new skill that runs elsewhere is added, and to `present` too."""
    path, skill = f"skills.{name}", present.get(name)
    if not work.covers(path, name, entry.team, skill.team if skill else None, adopts=True):
        return False
    if skill is None and not entry.logs_only:
        _missing(work, name, entry, present)
        return False
    if not (skill and skill.published) and not _fits_logs(work, name, entry):
        return False
    if skill is None:
        team = work.team_for("skill", name, entry.team, None)
        what = difference("skill", name, None, with_team(team, {"logs_only": True}))
        if work.change(path, what, partial(_add_logged, work, name, team)):
            present[name] = PresentSkill(team)
    return name in present


def _missing(work: Reconciliation, name: str, entry: SkillEntry, present: dict[str, PresentSkill]) -> None:
    message, stated = Message("{name} is not published.", name=name), written(entry)
    hint = work.suggestion(name, (other for other, skill in present.items() if work.owns(skill.team)))
    if stated or work.configuration.team:
        hint = hint or Message("Publish it first, or write `logs_only: true` if it runs elsewhere.")
        work.refuse(f"skills.{name}", Missing(message, hint=hint), difference("skill", name, None, stated))
    else:
        work.diagnostics.warn(f"skills.{name}", message, hint)


def _fits_logs(work: Reconciliation, name: str, entry: SkillEntry) -> bool:
    stated = written(entry, "team", "logs_only", *SETTINGS)
    for setting, value in stated.items():
        message = Message("{name} is known only from logs, so it has no `{setting}`.", name=name, setting=setting)
        refusal = (Refusal if entry.logs_only else Missing)(message).at(setting)
        work.refuse(f"skills.{name}", refusal, difference("skill", name, None, {setting: value}))
    return not stated


def _add_logged(work: Reconciliation, name: str, team: str) -> None:
    try:
        checked_skill_name(name)
    except BadLine:
        raise Refusal(Message("A skill's name is up to 128 printable characters, with no slash.")) from None
    if name.startswith(tuple(f"{each.scheme}:" for each in SOURCE_TYPES.values())):
        raise Refusal(Message("A name such as {name} stands for a source.", name=name))
    if has_history(name):  # such as a draft's trial runs, which would become this team's
        authorize(work.actor, Right.ADMINISTER)
    add_logged_skill(name, team, **work.by)


def _new_teams(
    work: Reconciliation, entries: dict[str, SkillEntry], present: dict[str, PresentSkill]
) -> dict[str, str]:
    sources, teams = {label_of(source): source for source in Source.objects.all()}, {}
    for name, entry in entries.items():
        skill = present[name]
        source = sources.get(skill.source)
        if source is None or source.team != skill.team:
            teams[name] = work.team_for("skill", name, entry.team, skill.team)
        elif entry.team not in (None, source.team) or work.team not in ("", source.team):
            message = Message("{name} has the team of its source, {source}.", name=name, source=source.name)
            work.refuse(f"skills.{name}.team", Refusal(message, hint=Message("Give the source that team.")))
    return {name: team for name, team in teams.items() if team != present[name].team}


def _settings(work: Reconciliation, name: str, skill: PresentSkill, entry: SkillEntry) -> dict[str, Any]:
    wanted = entry.model_dump(mode="json", include=DEFAULTS.keys() - {"grants"})
    if not skill.published:
        wanted["group"] = wanted["group"] or None
    others = {key: value for key, value in skill.settings["variables"].items() if key not in entry.variables}
    if others and not work.options.prune:
        wanted["variables"] |= others
        what = difference("skill", name, {"variables": others}, {"variables": {}})
        work.hold(what, Message("The file does not have these variables. Only --prune removes."))
    return wanted


def _configure(work: Reconciliation, name: str, skill: PresentSkill, wanted: dict[str, Any]) -> None:
    if (after := skill.settings | wanted) != skill.settings:
        what = difference("skill", name, skill.settings, after)
        checked = work.operates(name) and _DEPEND_ON_OTHERS.isdisjoint(what.after)
        work.change(f"skills.{name}", what, partial(configure_skill, name, **work.by, **what.after), checked=checked)


def _reset(work: Reconciliation, name: str, skill: PresentSkill) -> None:
    """A skill that the file does not list keeps its team, its switches and its version."""
    if work.owns(skill.team) and skill.settings != DEFAULTS:
        if work.options.prune:
            _configure(work, name, skill, DEFAULTS)
        else:
            work.hold(difference("skill", name, skill.settings, DEFAULTS), NOT_LISTED)
