"""The choice of the team that something belongs to. It is shown only when there is one to make."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from django import forms
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import teams_with
from skillapp.access.teams import possible_teams

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class TeamField(forms.ChoiceField):
    """`no_team` is what the choice "" is called. The form calls `offer_teams` to fill it."""

    def __init__(
        self, no_team: "StrOrPromise" = "", help_text: "StrOrPromise" = "", label: "StrOrPromise" = ""
    ) -> None:
        super().__init__(label=label or _("Team"), help_text=help_text)
        self.no_team = no_team or _("No team")

    def offer(self, teams: Sequence[str], initial: str = "") -> "TeamField":
        self.choices = [(team, team or self.no_team) for team in teams]
        self.required, self.initial = "" not in teams, initial
        return self


def offer_teams(form: forms.Form, teams: Sequence[str], initial: str = "", *, even_one: bool = False) -> None:
    """Fills the form's field `team`, or drops it if there is no choice. `even_one` keeps it to name an only team."""
    field = form.fields["team"]
    assert isinstance(field, TeamField)
    if len(teams) > 1 or (even_one and any(teams)):
        field.offer(teams, initial)
    else:
        del form.fields["team"]


def offer_own_team(form: forms.Form, actor: Actor, right: Right) -> None:
    """Offers every team in which the actor has the right, and begins on one of which they are a member."""
    offer_teams(form, possible_teams(actor, right), next(iter(teams_with(actor, right)), ""))
