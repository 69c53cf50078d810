"""Reading the audit log."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize, teams_with
from skillapp.access.teams import in_teams, require_team
from skillapp.models.access import AuditEntry
from skillapp.models.fields import storable
from skillapp.models.teams import Team

ABOUT_SKILLS = ("skill", "version", "rollout", "profile", "gates", "case", "call")
"""The kinds of action whose subject is a skill's name. A key, a user or a secret may have the same name."""
_OF_A_SKILL = (*ABOUT_SKILLS, "finding", "run", "request", "silence")
"""These too name a skill and so belong to its team, but they are no part of the skill's history."""


class AuditFilter(BaseModel):
    q: str = Field("", max_length=500, description="Words, each of which must be somewhere in the entry.")
    actor: str = Field("", max_length=255)
    by_key: bool | None = Field(None, description="Only what API keys did, or only what they did not.")
    action: str = Field("", max_length=255, description="Such as `skill.disable`, or `skill` for all of that kind.")
    subject: str = Field("", max_length=255)
    team: str = Field("", max_length=255, description="Only the entries about this team, its skills and its things.")


def search_audit(
    chosen: AuditFilter, *, actor: Actor, start: datetime | None = None, end: datetime | None = None
) -> QuerySet[AuditEntry]:
    """Returns the entries that match, newest first."""
    entries = readable_entries(actor)
    if chosen.team:
        require_team(chosen.team)
        entries = entries.filter(of_teams([chosen.team]))
    action = storable(chosen.action)
    exact = {"actor": storable(chosen.actor), "subject": storable(chosen.subject), "at__gte": start, "at__lt": end}
    conditions = [Q(**{column: value}) for column, value in exact.items() if value]
    conditions += [Q(action=action) | Q(action__startswith=f"{action}.")] if action else []
    conditions += [] if chosen.by_key is None else [Q(by_key=chosen.by_key)]
    conditions += map(_holding, storable(chosen.q).split()[:10])
    return entries.filter(*conditions).order_by("-pk")


def readable_entries(actor: Actor) -> QuerySet[AuditEntry]:
    authorize(actor, Right.VIEW, ANYWHERE)
    return AuditEntry.objects.filter(Q() if allowed(actor, Right.VIEW) else of_teams(teams_with(actor, Right.VIEW)))


def of_teams(teams: Collection[str]) -> Q:
    """The entries about the skills that these teams have now, and about the teams' own things."""
    about_a_skill = Q(team="", action__regex=rf"^({'|'.join(_OF_A_SKILL)})\.")
    # A silence over every skill has the subject "alerts", and a skill may have that name.
    condition = about_a_skill & in_teams(teams, "subject") & ~Q(action__startswith="silence.", subject="alerts")
    for name, created_at in Team.objects.filter(name__in=teams).values_list("name", "created_at"):
        condition |= Q(team=name, at__gte=created_at)  # not those of a deleted team that had the name
    return condition


def entries_of_skill(name: str) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(subject=name, action__regex=rf"^({'|'.join(ABOUT_SKILLS)})\.")


def _holding(word: str) -> Q:
    columns = ("actor", "action", "subject", "reason", "before", "after")
    return Q(*((f"{column}__icontains", word) for column in columns), _connector=Q.OR)
