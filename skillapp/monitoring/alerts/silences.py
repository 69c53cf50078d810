"""A silence holds back firing notices for a while. The alerts themselves are still kept and shown."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.access.teams import team_of_skill
from skillapp.config.message import Message
from skillapp.errors import NotFound, Refusal
from skillapp.models.alerts import AlertRule, Silence
from skillapp.monitoring.alerts.ownership import Owners, Teams, authorize_change, readable_teams, team_to_store
from skillapp.monitoring.alerts.rules import get_rule, list_rules, require_known_skill
from skillapp.monitoring.alerts.targets import Line, wrong_field

LONGEST_MINUTES = 90 * 24 * 60


class SilenceTerms(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    minutes: int = Field(ge=1, le=LONGEST_MINUTES)
    skill: Line = Field("", description="Empty: every skill.")
    team: Line | None = Field(None, description="With no skill: it covers that team's. By default the key's team.")
    rule: int | None = Field(None, description="Null: every rule.")
    reason: Line = ""


def active_silences() -> QuerySet[Silence]:
    return Silence.objects.filter(until__gt=timezone.now()).select_related("rule").order_by("pk")


def list_silences(*, actor: Actor, teams: Teams = None) -> QuerySet[Silence]:
    """The silences of the whole console are listed for every team, since they cover its alerts too."""
    of_rules = Q(rule=None) | Q(rule__in=list_rules(actor=actor, teams=teams))
    return active_silences().filter(of_rules, Owners().applying_to(readable_teams(actor, teams)))


def create_silence(given: Mapping[str, Any], *, actor: Actor) -> Silence:
    authorize(actor, Right.OPERATE, ANYWHERE)
    try:
        terms = SilenceTerms.model_validate(given)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    with audited_change(actor, "silence.create", terms.skill or "alerts", terms.reason) as change:
        require_known_skill(terms.skill)
        team = team_to_store(terms.skill, terms.team, actor=actor)
        owner = team or Owners().team_of(terms.skill)
        silence = Silence.objects.create(
            skill=terms.skill,
            team=team,
            rule=None if terms.rule is None else _rule_for(owner, terms.rule),
            until=timezone.now() + timedelta(minutes=terms.minutes),
            reason=terms.reason,
            by=actor.name,
        )
        change.after, change.team = _state(silence), _audited_for(silence, owner)
    return silence


def end_silence(id: int, *, actor: Actor) -> None:
    authorize(actor, Right.OPERATE, ANYWHERE)
    silence = active_silences().filter(pk=id).first()
    if silence is None:
        raise NotFound(Message("There is no silence {id}.", id=id), hint=Message("It may have ended."))
    with audited_change(actor, "silence.end", silence.skill or "alerts") as change:
        change.team = _audited_for(silence, authorize_change(silence, actor=actor))
        change.before = _state(silence)
        silence.delete()


def _rule_for(team: str, id: int) -> AlertRule:
    rule = get_rule(id)
    if team and not AlertRule.objects.filter(Owners().applying_to([team]), pk=id).exists():
        raise wrong_field("rule", Message("That rule covers nothing that belongs to the team {team}.", team=team))
    return rule


def _audited_for(silence: Silence, owner: str) -> str:
    """An entry on a skill goes with that skill by its name, and so names no team."""
    return "" if team_of_skill(silence.skill) else owner


def _state(silence: Silence) -> dict[str, Any]:
    state = {"rule": silence.rule.name if silence.rule else "all", "until": silence.until.isoformat(timespec="minutes")}
    return state | ({"team": silence.team} if silence.team else {})
