"""Presents audit entries, and the keys that a person leaves behind, on pages."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.text import Truncator
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from skillapp.access.audit_queries import entries_of_skill
from skillapp.access.keys import key_state
from skillapp.models.access import ApiKey, AuditEntry
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.markup import json_text

_WORDS = {
    "skill.add": (_("Added"), "info"),
    "skill.publish": (_("Published"), "info"),
    "skill.activate": (_("Activated"), "good"),
    "skill.rollback": (_("Rolled back to"), "bad"),
    "skill.enable": (_("Enabled"), "good"),
    "skill.disable": (_("Disabled"), "warn"),
    "skill.retire": (_("Retired"), "warn"),
    "skill.restore": (_("Restored"), "good"),
    "skill.hand_over": (_("Handed over"), "accent"),
    "skill.erase": (_("Sample erased"), "warn"),
    "skill.configure": (_("Settings changed"), ""),
    "profile.set_aside": (_("Rule on results set aside"), ""),
    "profile.expect": (_("Rule on results expected"), ""),
    "profile.undo": (_("Decision on a rule undone"), ""),
    "version.approve": (_("Secrets approved for"), ""),
    "version.decline": (pgettext_lazy("version", "Declined"), "warn"),
    "call.approve": (_("A call approved on"), "good"),
    "call.deny": (_("A call denied on"), "warn"),
    "call.store": (_("A call stored on"), ""),
    "case.save": (_("Case saved"), ""),
    "case.delete": (_("Case removed"), ""),
    "gates.run": (_("Gates run on"), ""),
    "finding.acknowledge": (_("Finding acknowledged"), ""),
    "finding.reopen": (_("Finding reopened"), ""),
    "request.keep": (_("Request kept"), ""),
    "run.resume": (_("Run resumed"), ""),
    "silence.create": (_("Alerts silenced"), ""),
    "silence.end": (_("Silence ended"), ""),
    "skill.claim": (_("Name claimed"), ""),
    "skill.reserve": (_("Name reserved"), ""),
    "rollout.step": (_("Release raised for"), "accent"),
    "rollout.change": (_("Release changed for"), ""),
    "rollout.pause": (_("Release paused for"), "warn"),
    "rollout.resume": (_("Release resumed for"), ""),
    "rollout.start": (_("Release started for"), "accent"),
    "rollout.promote": (_("Promoted"), "good"),
    "rollout.abort": (_("Release aborted for"), "bad"),
}


@dataclass(frozen=True)
class HistoryEntry:
    entry: AuditEntry
    words: str
    tone: str
    version: str


def recent_events(skill: Skill, limit: int = 10) -> list[HistoryEntry]:
    return [_event(entry) for entry in entries_of_skill(skill.name).order_by("-pk")[:limit]]


def changed_values(entry: AuditEntry) -> list[tuple[str, str, str]]:
    """Returns each value's name, and its text before and after. A side is "" where there was nothing."""
    before, after = _flat(entry.before), _flat(entry.after)
    sides = ((name, before.get(name, ""), after.get(name, "")) for name in before | after)
    # Of something new, what is off or empty says nothing.
    return [(name, old, new) for name, old, new in sides if old != new and (before or new != "false")]


def keys_that_stay(name: str, among: QuerySet[ApiKey]) -> list[str]:
    """Warns of the keys that go on working when this person leaves."""
    theirs = among.filter(Q(created_by=name) | Q(owner=name)).order_by("name")
    active = [key for key in theirs if key_state(key) == "active"]
    made = name_list(key.name for key in active if key.created_by == name)
    owned = name_list(key.name for key in active if key.created_by != name)
    sentences = (
        (made, gettext("The API keys that they made go on working: %(keys)s.")),
        (owned, gettext("The API keys that they own go on working: %(keys)s.")),
    )
    return [sentence % {"keys": Truncator(keys).chars(300)} for keys, sentence in sentences if keys]


def _flat(values: dict[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": text for inner, text in _flat(value).items()}
        elif value not in (None, "", []):
            flat[name] = _text(value)
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return storable(value) if isinstance(value, str) else json_text(value, None)


def _event(entry: AuditEntry) -> HistoryEntry:
    words, tone = _WORDS.get(entry.action) or (entry.action.replace(".", " ").capitalize(), "")
    numbers = (entry.after.get(key) for key in ("version", "canary", "stable", "approved", "declined"))
    return HistoryEntry(entry, str(words), tone, next(filter(None, numbers), ""))
