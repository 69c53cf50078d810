"""The roles and teams in words, for the forms that hand them out."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.teams import team_names

ROLES = {
    Role.AGENT: (_("Agent"), _("Finds and calls skills, and sends logs.")),
    Role.VIEWER: (_("Viewer"), _("Reads skills, calls, health and the audit log. Calls nothing.")),
    Role.AUTHOR: (_("Author"), _("A viewer who also publishes, edits and calls skills. Publishing runs code.")),
    Role.OPERATOR: (_("Operator"), _("An author who also switches, configures and releases skills.")),
    Role.ADMIN: (_("Admin"), _("An operator who also manages users, keys, secrets and the policy.")),
}
PERSONAL_ROLES = [role for role in ROLES if role is not Role.AGENT]
IN_A_TEAM = {
    Role.VIEWER: _("Reads the team's skills, calls and changes. Calls nothing."),
    Role.AUTHOR: _("A viewer who also publishes, edits and calls the team's skills. Publishing runs code."),
    Role.OPERATOR: _("An author who also switches, configures and releases the team's skills."),
    Role.ADMIN: _("An operator who also manages the team's members, keys and secrets."),
}


class RoleRadios(forms.RadioSelect):
    template_name = "forms/roles.html"
    team = ""
    """Set it when the role can only be one in a team."""

    def create_option(self, name: str, value: Any, *args: Any, **options: Any) -> dict[str, Any]:
        summary = role_in_words(Role(value), self.team)[1]
        return super().create_option(name, value, *args, **options) | {"summary": summary}


def role_in_words(role: Role, team: str) -> tuple[Any, Any]:
    """Returns the role's label, and what it allows in that team or over the whole console."""
    label, summary = ROLES[role]
    return label, IN_A_TEAM.get(role, summary) if team else summary


def team_choices(actor: Actor, no_team: Any) -> list[tuple[str, Any]]:
    """The teams for which the actor may make a key, a secret or a user. It is empty in a console with no teams."""
    names = team_names()
    choices = [("", no_team), *((name, name) for name in names)] if names else []
    return [choice for choice in choices if allowed(actor, Right.ADMINISTER, OfTeam(choice[0]))]


def offer_teams(form: forms.Form, actor: Actor, wanted: str = "") -> None:
    """Fills a form's field `team`, which says where its `role` holds. A console with no teams loses the field."""
    choices = team_choices(actor, _("The whole console"))
    if not choices:
        del form.fields["team"]
        return
    field = form.fields["team"]
    assert isinstance(field, forms.ChoiceField)
    field.choices, field.initial, field.required = choices, wanted, bool(choices[0][0])
    form.fields["role"].widget.team = choices[0][0]


def role_field(roles: Sequence[Role]) -> forms.TypedChoiceField:
    choices = [(role.value, ROLES[role][0]) for role in roles]
    return forms.TypedChoiceField(label=_("Role"), choices=choices, coerce=Role, initial=roles[0], widget=RoleRadios)
