"""Which skills a review is of, and of which its reader may see more than figures."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlencode

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.access.teams import skills_of_teams
from skillapp.monitoring.alerts.ownership import Teams, readable_teams


@dataclass(frozen=True)
class Scope:
    """None stands for every team or skill."""

    teams: tuple[str, ...] | None = None
    shown: Collection[str] | None = None
    readable: Collection[str] | None = None
    """Those of the shown skills whose calls the reader may view."""
    call_filter: dict[str, str] | None = None
    """What makes the reader's call log list the shown skills' calls, or None when nothing does."""

    @classmethod
    def of(cls, actor: Actor, teams: Teams = None) -> "Scope":
        named, own = None if teams is None else tuple(sorted(teams)), readable_teams(actor, teams)
        shown = None if named is None else skills_of_teams(named).keys()
        if own is not None and tuple(sorted(own)) != named:
            return cls(named, shown, skills_of_teams(own).keys())
        if named and len(named) == 1:
            return cls(named, shown, shown, {"team": named[0]})
        everything = named is None or (not allowed(actor, Right.VIEW) and own == readable_teams(actor))
        return cls(named, shown, shown, {} if everything else None)

    @classmethod
    def of_team(cls, team: str) -> "Scope":
        """The scope of what is sent to a team's channel."""
        skills = skills_of_teams([team]).keys()
        return cls((team,), skills, skills, {"team": team})

    def shows(self, skill: str) -> bool:
        return self.shown is None or skill in self.shown

    def reads(self, skill: str) -> bool:
        return self.readable is None or skill in self.readable

    @property
    def query(self) -> str:
        """What keeps a link to another page of the review on the same team."""
        return f"&{urlencode({'team': self.teams[0]})}" if self.teams and len(self.teams) == 1 else ""


EVERYTHING = Scope(call_filter={})
