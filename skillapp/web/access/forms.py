"""The roles and teams in words, for the forms that hand them out."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.teams import possible_teams
from skillapp.web.ui.team_choice import offer_teams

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


def offer_role_in_teams(form: forms.Form, actor: Actor, wanted: str = "") -> None:
    """Fills a form's field `team`, which says where its `role` holds."""
    teams = possible_teams(actor, Right.ADMINISTER)
    offer_teams(form, teams, wanted, even_one=True)
    form.fields["role"].widget.team = teams[0]


def role_field(roles: Sequence[Role]) -> forms.TypedChoiceField:
    choices = [(role.value, ROLES[role][0]) for role in roles]
    return forms.TypedChoiceField(label=_("Role"), choices=choices, coerce=Role, initial=roles[0], widget=RoleRadios)
