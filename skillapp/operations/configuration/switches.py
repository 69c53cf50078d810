"""A skill's switches and its version, where a file must not undo what an operator did in an emergency."""

from dataclasses import dataclass
from functools import cached_property, partial

from skillapp.catalog import lifecycle
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.config.message import Message, joined
from skillapp.errors import NotFound, Refusal
from skillapp.models.access import AuditEntry
from skillapp.models.catalog import Version
from skillapp.operations.configuration.model import SkillEntry
from skillapp.operations.configuration.present_skills import PresentSkill, stable_digests
from skillapp.operations.configuration.reconciliation import APPLIED, Missing, Reconciliation
from skillapp.operations.configuration.report import PlannedChange, difference

_OPERATIONS = {
    ("enabled", True): lifecycle.enable_skill,
    ("enabled", False): lifecycle.disable_skill,
    ("retired", True): lifecycle.retire_skill,
    ("retired", False): lifecycle.restore_skill,
}


@dataclass
class Switches:
    work: Reconciliation

    @cached_property
    def digests(self) -> dict[str, str]:
        return stable_digests()

    @cached_property
    def last_acts(self) -> dict[tuple[str, str], tuple[str, str]]:
        """Who last disabled, retired or activated each skill, and why."""
        entries = AuditEntry.objects.filter(
            action__in=("skill.disable", "skill.retire", "skill.activate", "skill.rollback")
        )
        rows = entries.order_by("pk").values_list("subject", "action", "actor", "reason")
        return {(name, action.replace("rollback", "activate")): (actor, reason) for name, action, actor, reason in rows}

    def apply(self, name: str, skill: PresentSkill, entry: SkillEntry) -> None:
        """A retired skill takes no version, so it is restored first and retired last."""
        enabled, retired = skill.switches["enabled"], skill.switches["retired"]
        if retired and not entry.retired:
            who = self._operator_behind(name, "skill.retire")
            self._set(name, "retired", False, who and Message("{actor} retired it.", actor=who))
        if entry.version and entry.version not in (skill.stable, self.digests.get(name)):
            self._activate(name, entry.version)
        if enabled != entry.enabled:
            who = self._operator_behind(name, "skill.disable") if entry.enabled else ""
            self._set(name, "enabled", entry.enabled, who and Message("{actor} disabled it.", actor=who))
        if entry.retired and not retired:
            self._set(name, "retired", True)

    def _set(self, name: str, switch: str, value: bool, why_not: str = "") -> None:
        what = difference("skill", name, {switch: not value}, {switch: value})
        if not self._is_held(what, why_not):
            operation = partial(_OPERATIONS[switch, value], name, **self.work.by)
            checked = switch == "enabled" and self.work.operates(name)
            self.work.change(f"skills.{name}.{switch}", what, operation, checked=checked)

    def _activate(self, name: str, wanted: str) -> None:
        work, path, skill = self.work, f"skills.{name}.version", get_skill(name)
        before = {"version": skill.stable.number if skill.stable else None}
        try:
            version = get_version(skill, wanted)
        except Refusal as refusal:
            refusal = Missing(refusal.message, hint=refusal.hint) if isinstance(refusal, NotFound) else refusal
            work.refuse(path, refusal, difference("skill", name, before, {"version": wanted}))
            return
        what = difference("skill", name, before, {"version": version.number})
        if version != skill.stable and not self._is_held(what, self._why_not(version)):
            work.change(path, what, partial(lifecycle.activate_version, name, version.number, **work.by))

    def _why_not(self, version: Version) -> str:
        skill = version.skill
        if version.rolled_back:
            return Message("{number} was rolled back.", number=version.number)
        if version.declined_by:
            return Message("{actor} declined {number}.", actor=version.declined_by, number=version.number)
        if rollout := lifecycle.running_rollout(skill):
            return Message("{number} is being gray-released, and this would end that.", number=rollout.canary.number)
        went_back = version.was_stable and skill.stable_id is not None and skill.stable_id < version.pk
        if went_back and (who := self._operator_behind(skill.name, "skill.activate")):
            return Message("{actor} went back from {number} to an earlier version.", actor=who, number=version.number)
        return ""

    def _operator_behind(self, name: str, action: str) -> str:
        """Returns who last did this to the skill, unless nobody or an apply did."""
        actor, reason = self.last_acts.get((name, action), ("", ""))
        return "" if reason.startswith(APPLIED) else actor

    def _is_held(self, what: PlannedChange, why: str) -> bool:
        if why and not self.work.options.force:
            self.work.hold(what, joined(why, Message("Only --force undoes that.")))
            return True
        return False
