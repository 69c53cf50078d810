"""What the pages' switches and bulk actions do to skills: the question before, the change, and the result in words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from django import forms
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from skillapp.access.actor import Right
from skillapp.access.authorization import authorize
from skillapp.catalog.dependents import stopping_warnings
from skillapp.catalog.lifecycle import disable_skill, enable_skill, restore_skill, retire_skill, running_rollout
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.skill_settings import add_tag, configure_skill
from skillapp.errors import Refusal
from skillapp.models.catalog import Skill
from skillapp.models.releases import Rollout
from skillapp.web.ui.components import EFFECTS
from skillapp.web.ui.confirmation import confirm
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.forms import InvalidForm
from skillapp.web.ui.guard import PageRequest

_MOST_NAMED = 3
_STOPPING = ("disable", "retire")


@dataclass(frozen=True)
class Action:
    run: Callable[..., None]
    done: str
    question: str = ""
    """An action without a question is harmless, and is done at once."""
    follows: str = ""
    label: str = ""


class LabelForm(forms.Form):
    value = forms.CharField(required=False, max_length=150)

    def clean_value(self) -> str:
        value: str = self.cleaned_data["value"]
        if self.data.get("action") == "tag" and not value:
            raise forms.ValidationError(_("Type the tag to add."))
        if self.data.get("action") == "tag" and set(value) & set(",，、"):
            raise forms.ValidationError(_("Add one tag at a time: a tag has no comma."))
        return value


def act_on_skills(request: PageRequest, names: list[str]) -> tuple[bool, str]:
    """Changes all of the skills or none. Returns whether any of them changed, and a sentence that says so."""
    form, key = LabelForm(request.POST), request.POST.get("action", "")
    if not form.is_valid():
        raise InvalidForm(form)
    action = _actions(form.cleaned_data["value"]).get(key)
    if action is None:
        raise Refusal(_("That is not something a skill can be switched to."), hint=_("Reload the page."))
    for name in names:
        authorize(request.actor, Right.OPERATE, name)
    skills = [get_skill(name) for name in dict.fromkeys(names)]
    effects = {f"effects:{effects}": label for effects, label in EFFECTS.items()}.get(key, "")
    words = {"skills": _named(skills), "value": form.cleaned_data["value"], "effects": effects}
    reason = _agreed(request, key, action, skills, words) if action.question else ""
    with transaction.atomic():
        changed = [skill for skill in skills if _changes(request, action, skill.name, reason)]
    if not changed:
        return False, _("Nothing was changed: that was already so for %(skills)s.") % words
    return True, action.done % (words | {"skills": _named(changed)})


def _changes(request: PageRequest, action: Action, name: str, reason: str) -> bool:
    before = get_skill(name).revision
    action.run(name, actor=request.actor, reason=reason)
    return get_skill(name).revision != before


def _agreed(request: PageRequest, key: str, action: Action, skills: list[Skill], words: dict[str, object]) -> str:
    names = [skill.name for skill in skills]
    listed = _("They are %(names)s.") % {"names": name_list(names)} if len(names) > _MOST_NAMED else ""
    warnings = [
        f"{skill.name}: {warning}" if len(skills) > 1 else warning
        for skill in skills
        for warning in _warnings(key, skill, names)
    ]
    question, danger = action.question % words, key in _STOPPING
    return confirm(request, question, listed, action.follows, warnings=warnings, label=action.label, danger=danger)


def _warnings(key: str, skill: Skill, selected: list[str]) -> Iterator[str]:
    if key in _STOPPING:
        yield from stopping_warnings(skill.name, selected)
    if rollout := running_rollout(skill):
        release = {"number": rollout.canary.number}
        if key == "disable":
            yield _("The release of %(number)s pauses.") % release
        elif key == "retire":
            yield _("The release of %(number)s ends.") % release
        elif key == "enable" and rollout.paused_for == Rollout.Pause.DISABLED:
            yield _("The release of %(number)s goes on.") % release
    if key == "enable" and skill.retired:
        yield _("It is retired, so it takes no calls until it is restored.")
    elif key == "restore" and not skill.enabled:
        yield _("It is disabled, so it takes no calls until it is enabled.")
    elif key in ("enable", "restore") and skill.stable is None:
        yield _("It takes no calls until one of its versions is activated.")


def _named(skills: list[Skill]) -> str:
    if len(skills) <= _MOST_NAMED:
        return name_list(skill.name for skill in skills)
    return ngettext("%(total)d skill", "%(total)d skills", len(skills)) % {"total": len(skills)}


def _actions(value: str) -> dict[str, Action]:
    retried = _("A failed call is retried only if its skill is read only or idempotent.")
    return {
        "enable": Action(
            enable_skill,
            _("Enabled %(skills)s."),
            _("Enable %(skills)s?"),
            _("Agents can find and call an enabled skill."),
            _("Enable"),
        ),
        "disable": Action(
            disable_skill,
            _("Disabled %(skills)s."),
            _("Disable %(skills)s?"),
            _("Agents stop seeing a disabled skill, and new calls are refused. Calls under way finish."),
            _("Disable"),
        ),
        "retire": Action(
            retire_skill,
            _("Retired %(skills)s."),
            _("Retire %(skills)s?"),
            _("Agents can neither find nor call a retired skill. It keeps its history, and can be restored."),
            _("Retire"),
        ),
        "restore": Action(
            restore_skill,
            _("Restored %(skills)s."),
            _("Restore %(skills)s?"),
            _("A restored skill is listed again, with the settings that it had."),
            _("Restore"),
        ),
        **{
            f"effects:{effects}": Action(
                partial(configure_skill, effects=effects),
                _("Marked %(skills)s “%(effects)s”."),
                _("Mark %(skills)s “%(effects)s”?"),
                retried,
                _("Set effects"),
            )
            for effects in EFFECTS
        },
        "effects:": Action(
            partial(configure_skill, effects=None),
            _("The effects of %(skills)s are as written."),
            _("Return the effects of %(skills)s to what is written?"),
            retried,
            _("Set effects"),
        ),
        "visibility:private": Action(
            partial(configure_skill, visibility="private"),
            _("Made %(skills)s private."),
            _("Make %(skills)s private?"),
            _("An agent key sees a private skill only if its scope names the skill or its group."),
            _("Make private"),
        ),
        "visibility:public": Action(
            partial(configure_skill, visibility="public"),
            _("Made %(skills)s public."),
            _("Make %(skills)s public?"),
            _("Every agent key with no scope sees a public skill."),
            _("Make public"),
        ),
        "group": Action(
            partial(configure_skill, group=value),
            _("Put %(skills)s in the group “%(value)s”.") if value else _("Cleared the group of %(skills)s."),
            _("Put %(skills)s in the group “%(value)s”?") if value else _("Clear the group of %(skills)s?"),
            _("A key that is scoped to a group has every skill in it, and loses one that leaves."),
            _("Set the group"),
        ),
        "owner": Action(
            partial(configure_skill, owner=value),
            _("Made %(value)s the owner of %(skills)s.") if value else _("Cleared the owner of %(skills)s."),
        ),
        "tag": Action(partial(add_tag, tag=value), _("Added the tag “%(value)s” to %(skills)s.")),
    }
