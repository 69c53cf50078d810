"""The teams that a page shows, kept in its address: `team=NAME`, `team=@mine` or `team=@all`."""

from dataclasses import dataclass, replace

from django.utils.translation import gettext as _

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed, teams_with
from skillapp.access.teams import require_team, team_names
from skillapp.web.ui.guard import PageRequest

MINE, ALL = "@mine", "@all"  # no team's name has an @


@dataclass(frozen=True)
class TeamFilter:
    value: str
    teams: tuple[str, ...] | None
    """It is None when everything is shown, with what belongs to no team."""
    choices: list[tuple[str, str]]
    """It is empty in a console with no teams, whose pages then show no filter."""

    @classmethod
    def of(cls, request: PageRequest, default: str = MINE) -> "TeamFilter":
        """For a person who is in no team, "my teams" is everything."""
        mine, names = tuple(sorted(request.actor.teams)), team_names()
        choices = [(MINE, _("My teams"))] if mine else []
        choices += [(ALL, _("All teams")), *((name, name) for name in names)] if names else []
        value = request.GET.get("team") or default
        if value == MINE and mine:
            return cls(MINE, mine, choices)
        if value in (MINE, ALL):
            return cls(ALL, None, choices)
        require_team(value)
        return cls(value, (value,), choices)

    def within(self, actor: Actor, right: Right) -> "TeamFilter":
        """For a page that shows nothing of other teams: it offers the actor's own, if there are several."""
        if allowed(actor, right):
            return self
        own = [(name, name) for name in teams_with(actor, right)]
        return replace(self, choices=[(ALL, _("My teams")), *own] if len(own) > 1 else [])
