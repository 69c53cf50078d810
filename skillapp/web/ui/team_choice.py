"""The choice of the team that something new belongs to. It is shown only when there is one to make."""

from django import forms
from django.utils.translation import gettext as _

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed, teams_with
from skillapp.access.teams import team_names


def team_field(actor: Actor, right: Right, help_text: str = "") -> forms.ChoiceField | None:
    own = teams_with(actor, right)
    names = ["", *team_names()] if allowed(actor, right) else own
    if len(names) < 2:
        return None
    choices = [(name, name or _("No team")) for name in names]
    return forms.ChoiceField(
        label=_("Team"), choices=choices, required=False, initial=own[0] if own else "", help_text=help_text
    )
