"""Adding, changing and removing rules. The built-in ones can be tuned and switched off, but not removed."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from django.db.models import Q, QuerySet
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.catalog.logged_skills import find_logged_skill
from skillapp.catalog.snapshot import skill_not_found
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.alerts import AlertRule, Channel
from skillapp.models.catalog import Skill
from skillapp.models.sources import Source
from skillapp.monitoring.alerts.channels import get_channels
from skillapp.monitoring.alerts.conditions import Measure
from skillapp.monitoring.alerts.ownership import Owners, Teams, authorize_change, readable_teams, team_to_store
from skillapp.monitoring.alerts.targets import Line, wrong_field

MOST_RULES = 200
"""Each team may have this many too."""


class Defaults(NamedTuple):
    name: str
    threshold: float
    window_minutes: int
    min_calls: int


DEFAULTS = {
    Measure.FAULT_RATE: Defaults(Message("Calls are failing"), 0.10, 15, 20),
    Measure.SUCCESS_RATE: Defaults(Message("Few calls succeed"), 0.50, 60, 50),
    Measure.PARAM_ERROR_RATE: Defaults(Message("Arguments are wrong"), 0.25, 60, 50),
    Measure.FLAG_RATE: Defaults(Message("Results look wrong"), 0.25, 30, 20),
    Measure.P95_MS: Defaults(Message("Calls are slow"), 10_000, 15, 20),
    Measure.CALLS_CHANGE: Defaults(Message("Traffic changed suddenly"), 5, 30, 100),
    Measure.CALLS_BELOW: Defaults(Message("Too few calls"), 1, 60, 1),
    Measure.CALLS_ABOVE: Defaults(Message("Too many calls"), 100_000, 60, 1),
    Measure.RELEASE: Defaults(Message("A release is worse"), 0, 15, 1),
    Measure.SOURCE: Defaults(Message("A source has changed"), 0, 15, 1),
}
_BUILT_IN = [each for each in Measure if each not in (Measure.CALLS_BELOW, Measure.CALLS_ABOVE, Measure.SOURCE)]


def rule_title(name: str) -> str:
    """Returns a rule's name, as a message while it is still the one that the console gave it."""
    return next((defaults.name for defaults in DEFAULTS.values() if defaults.name == name), name)


class RuleTerms(BaseModel):
    """What is left out takes the measure's default."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    measure: Measure
    name: Line = Field("", max_length=100)
    skill: Line = Field("", description="Empty: each skill that has no rule of its own on this measure.")
    team: Line | None = Field(None, description="With no skill: it covers that team's. By default the key's team.")
    threshold: Annotated[float, Field(ge=0, le=1e12)] | None = Field(
        None, description="A rate from 0 to 1, milliseconds, a number of calls, or for calls_change a factor."
    )
    window_minutes: Annotated[int, Field(ge=15, le=1440, multiple_of=15)] | None = None
    min_calls: Annotated[int, Field(ge=1, le=10**9)] | None = None
    enabled: bool = True
    channels: list[int] = Field([], max_length=100, description="Empty: every channel that takes alerts.")


def all_rules() -> QuerySet[AlertRule]:
    # A console keeps the built-in rules that it began with, so that an upgrade starts no alerts of its own.
    if not AlertRule.objects.filter(built_in=True).exists():
        defaults = (AlertRule(measure=measure, built_in=True, **DEFAULTS[measure]._asdict()) for measure in _BUILT_IN)
        AlertRule.objects.bulk_create(defaults, ignore_conflicts=True)
    return AlertRule.objects.prefetch_related("channels").order_by("pk")


def list_rules(*, actor: Actor, teams: Teams = None) -> QuerySet[AlertRule]:
    """The rules of the whole console are listed for every team, since they cover its skills too."""
    return all_rules().filter(Owners().applying_to(readable_teams(actor, teams)))


def add_source_rule() -> None:
    """This built-in rule appears when a source first changes, in an upgraded console too."""
    if Source.objects.filter(changed_ms__gt=0).exists():
        built_in_rule(Measure.SOURCE)


def built_in_rule(measure: Measure) -> AlertRule:
    """Adds it if this console does not have it yet."""
    if measure not in (*_BUILT_IN, Measure.SOURCE):
        raise wrong_field("measure", Message("There is no built-in rule on {measure}.", measure=measure.value))
    rule = {"measure": measure, "built_in": True}
    if not all_rules().filter(**rule).exists():
        AlertRule.objects.bulk_create([AlertRule(**rule, **DEFAULTS[measure]._asdict())], ignore_conflicts=True)
    return all_rules().get(**rule)


def get_rule(id: int) -> AlertRule:
    if rule := all_rules().filter(pk=id).first():
        return rule
    raise NotFound(Message("There is no alert rule {id}.", id=id), hint=Message("It may have been deleted."))


def terms_of(rule: AlertRule) -> dict[str, Any]:
    terms = {name: getattr(rule, name) for name in RuleTerms.model_fields}
    return terms | {"channels": sorted(channel.pk for channel in channels_of(rule))}


def channels_of(rule: AlertRule, owners: Owners | None = None) -> list[Channel]:
    """The channels that it names, without those of a team that has since handed its skill over."""
    named = list(rule.channels.all())
    if not any(channel.team for channel in named):
        return named
    owners = owners or Owners()
    return [channel for channel in named if owners.may_name(rule, channel)]


def create_rule(given: Mapping[str, Any], *, actor: Actor) -> AlertRule:
    authorize(actor, Right.OPERATE, ANYWHERE)
    terms = _read(given)
    with audited_change(actor, "rule.create", terms.name) as change:
        rule, owners = AlertRule(), Owners()
        _settle_team(rule, terms, actor)
        change.team = terms.team or owners.team_of(terms.skill)
        if sum(owners.owner_of(other) == change.team for other in all_rules()) >= MOST_RULES:
            raise Conflict(
                Message("There are already {most_rules} rules.", most_rules=MOST_RULES),
                hint=Message("Delete one first."),
            )
        change.after = _save(rule, terms, actor)
    return rule


def change_rule(id: int, given: Mapping[str, Any], *, actor: Actor, reason: str = "") -> AlertRule:
    authorize(actor, Right.OPERATE, ANYWHERE)
    with audited_change(actor, "rule.change", get_rule(id).name, reason) as change:
        rule = get_rule(id)
        owner = authorize_change(rule, actor=actor)
        change.before = _state(rule)
        terms = _read(terms_of(rule) | {"team": None} | dict(given))
        if terms.team is None and not terms.skill:
            terms.team = owner  # a team's rule that loses its skill does not spread to other teams
        _settle_team(rule, terms, actor)
        if terms.measure != rule.measure:
            raise wrong_field("measure", Message("A rule's measure cannot change. Add another rule."))
        if rule.built_in and terms.skill:
            raise wrong_field("skill", Message("A built-in rule covers every skill. Add a rule for this one."))
        if rule.built_in and terms.team:
            raise wrong_field("team", Message("A built-in rule covers every team. Add a rule for this one."))
        change.after = _save(rule, terms, actor)
        change.team = Owners().owner_of(rule)
    return rule


def delete_rule(id: int, *, actor: Actor, reason: str = "") -> None:
    authorize(actor, Right.OPERATE, ANYWHERE)
    with audited_change(actor, "rule.delete", get_rule(id).name, reason) as change:
        rule = get_rule(id)
        change.team = authorize_change(rule, actor=actor)
        if rule.built_in:
            raise Conflict(
                Message("The rule {name!r} is built in.", name=rule_title(rule.name)),
                hint=Message("Switch it off instead."),
            )
        change.before = _state(rule)
        rule.delete()


def require_known_skill(name: str) -> None:
    """A misspelt name would watch nothing, and nobody would notice."""
    # A source's alert stands under the label that its skills hold.
    if name and not (Skill.objects.filter(Q(name=name) | Q(source=name)).exists() or find_logged_skill(name)):
        missing = skill_not_found(name, Skill.objects.values_list("name", flat=True))
        raise wrong_field("skill", missing.text)


def _read(given: Mapping[str, Any]) -> RuleTerms:
    try:
        terms = RuleTerms.model_validate(given)
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    defaults = DEFAULTS[terms.measure]._asdict()
    terms = terms.model_copy(update={name: defaults[name] for name in defaults if getattr(terms, name) in (None, "")})
    _check(terms.measure, terms.threshold or 0, terms.skill)
    return terms


def _check(measure: Measure, threshold: float, skill: str) -> None:
    if measure.is_rate and threshold > 1:
        raise wrong_field("threshold", Message("A rate is at most 100%, which the API writes as 1."))
    never = {Measure.FAULT_RATE: 1, Measure.PARAM_ERROR_RATE: 1, Measure.SUCCESS_RATE: 0, Measure.CALLS_BELOW: 0}
    if threshold == (never | {Measure.FLAG_RATE: 1}).get(measure):
        raise wrong_field("threshold", Message("No figure can pass this limit, so the rule would never fire."))
    if measure is Measure.CALLS_CHANGE and threshold <= 1:
        raise wrong_field("threshold", Message("The factor must be over 1: 5 is five times as many calls, or a fifth."))
    if measure is Measure.CALLS_BELOW and not skill:
        raise wrong_field("skill", Message("Name the skill that must keep getting calls."))


def _settle_team(rule: AlertRule, terms: RuleTerms, actor: Actor) -> None:
    if terms.skill != rule.skill:
        require_known_skill(terms.skill)
    terms.team = team_to_store(terms.skill, terms.team, actor=actor)


def _save(rule: AlertRule, terms: RuleTerms, actor: Actor) -> dict[str, Any]:
    channels, named = get_channels(terms.channels), channels_of(rule) if rule.pk else []
    for name, value in terms.model_dump(mode="json", exclude={"channels"}).items():
        setattr(rule, name, value)
    owners = Owners()
    for channel in channels:
        if channel not in named:
            authorize(actor, Right.OPERATE, OfTeam(channel.team))
        if not owners.may_name(rule, channel):
            names = {"channel": channel.name, "team": channel.team}
            raise wrong_field("channels", Message("{channel} gets only the alerts of the team {team}.", **names))
    rule.save()
    rule.channels.set(channels)
    return _state(rule)


def _state(rule: AlertRule) -> dict[str, Any]:
    return {name: value for name, value in terms_of(rule).items() if name != "team" or value}
