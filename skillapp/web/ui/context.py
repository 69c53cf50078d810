from functools import cache, partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils.translation import gettext as _

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, Subject, allowed
from skillapp.catalog.second_person import SecondPersonRule
from skillapp.web.access.forms import ROLES
from skillapp.web.ui.formatting import name_list
from skillapp.web.ui.guides import guide_of
from skillapp.web.ui.navigation import side_bar


def rights_over(actor: Actor | None, subject: Subject) -> dict[str, bool]:
    """What templates know as `can`."""
    return {right.value: bool(actor and allowed(actor, right, subject)) for right in Right}


def _role_label(actor: Actor) -> str:
    """What the side bar says under a person's name."""
    roles = [
        _("%(role)s in %(team)s") % {"role": ROLES[role][0], "team": team} for team, role in sorted(actor.teams.items())
    ]
    return name_list([ROLES[actor.role][0], *roles] if actor.role else roles) or _("No role")


def shell(request: HttpRequest) -> dict[str, Any]:
    """What base.html needs. The side bar is built only if a template asks, which a fragment does not."""
    actor = getattr(request, "actor", None)
    theme = request.COOKIES.get("theme")
    return {
        "actor": actor,
        "own_role": _role_label(actor) if actor else "",
        "demo": settings.DEMO,
        "can": rights_over(actor, getattr(request, "skill_name", "")),
        "can_anywhere": rights_over(actor, ANYWHERE),
        "second_person": SecondPersonRule(actor) if actor else None,
        "side_bar": cache(partial(side_bar, request)),
        "guide": guide_of(request.resolver_match),
        "theme": theme if theme in ("light", "dark") else "system",
    }
