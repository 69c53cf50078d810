"""The `alert_rules` section."""

from collections import defaultdict
from functools import partial
from typing import Any

from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.models.alerts import AlertRule, Channel
from skillapp.models.catalog import Skill
from skillapp.monitoring.alerts.conditions import Measure
from skillapp.monitoring.alerts.ownership import Owners
from skillapp.monitoring.alerts.rules import (
    DEFAULTS,
    all_rules,
    built_in_rule,
    change_rule,
    channels_of,
    create_rule,
    delete_rule,
    require_known_skill,
)
from skillapp.operations.configuration.model import RuleEntry
from skillapp.operations.configuration.reconciliation import Missing, Reconciliation
from skillapp.operations.configuration.report import difference

_FIELDS = ("measure", "built_in", "name", "team", "skill", "threshold", "window_minutes", "min_calls", "enabled")
Terms = dict[str, Any]
"""Every field of a rule, with its channels by name."""


def export_rules(team: str) -> list[dict[str, Any]]:
    owners = Owners()
    rules = [_terms_of(rule, owners) for rule in all_rules() if team in ("", owners.owner_of(rule))]
    return [
        _without_defaults(terms | {"team": ""} if team else terms)
        for terms in sorted(rules, key=_identity)
        if terms != _defaults(terms["measure"]) | {"built_in": True}
    ]


def apply_rules(work: Reconciliation) -> None:
    if not work.configuration.has("alert_rules"):
        return
    owners, unmatched = Owners(), defaultdict[tuple[Any, ...], list[AlertRule]](list)
    for rule in all_rules():
        if work.owns(owners.owner_of(rule)):
            unmatched[_identity(_terms_of(rule, owners))].append(rule)
    pairs, tuned = [], set()
    for index, entry in enumerate(work.configuration.alert_rules):
        path, terms = f"alert_rules.{index}", _wanted(work, entry)
        if work.team and not work.covers(path, _label(terms), entry.team, _present_team(entry, owners)):
            continue
        if entry.built_in and entry.measure in tuned:
            message = Message("The built-in rule on {measure} is given twice.", measure=entry.measure.value)
            work.refuse(path, Refusal(message, hint=Message("Remove one.")))
            continue
        tuned |= {entry.measure} if entry.built_in else set()
        same = unmatched[_identity(terms)]
        pairs.append((path, terms, same.pop(0) if same else None))
    # These go first, since a console has room for only so many rules.
    for rule in (rule for same in unmatched.values() for rule in same):
        _remove(work, rule, owners)
    for path, terms, present in pairs:
        _apply(work, path, terms, present, owners)


def _apply(work: Reconciliation, path: str, terms: Terms, rule: AlertRule | None, owners: Owners) -> None:
    if terms["skill"] and terms["team"] == owners.team_of(terms["skill"]):
        terms = terms | {"team": ""}  # such a rule goes with its skill
    before = _terms_of(rule, owners) if rule else None
    if before != terms:
        what = difference("rule", _label(terms), before, terms if rule else _without_defaults(terms))
        work.change(path, what, partial(_save, work, terms, rule))


def _remove(work: Reconciliation, rule: AlertRule, owners: Owners) -> None:
    terms = _terms_of(rule, owners)
    if not rule.built_in:
        what = difference("rule", _label(terms), _without_defaults(terms), None)
        work.remove("alert_rules", what, partial(delete_rule, rule.pk, **work.by))
    elif terms != (usual := _defaults(rule.measure) | {"built_in": True}):
        work.remove("alert_rules", difference("rule", _label(terms), terms, usual), partial(_save, work, usual, rule))


def _save(work: Reconciliation, terms: Terms, rule: AlertRule | None) -> None:
    ids = dict(Channel.objects.values_list("name", "pk"))
    for name in terms["channels"]:
        if name not in ids:
            kind = Missing if name in work.configuration.channels else Refusal
            hint = work.suggestion(name, work.configuration.channels)
            raise kind(Message("There is no channel named {name!r}.", name=name), hint=hint).at("channels")
    try:
        require_known_skill("" if rule else terms["skill"])
    except Refusal as unknown:
        raise Missing(unknown.message).at("skill") from None
    given = {field: terms[field] for field in _FIELDS if field != "built_in"}
    given["channels"] = [ids[name] for name in terms["channels"]]
    if rule := rule or (built_in_rule(Measure(terms["measure"])) if terms["built_in"] else None):
        change_rule(rule.pk, given, **work.by)
    else:
        create_rule(given, actor=work.actor)


def _wanted(work: Reconciliation, entry: RuleEntry) -> Terms:
    given = {field: value for field, value in entry.model_dump(mode="json").items() if value not in (None, "")}
    team = {} if entry.skill or entry.built_in else {"team": work.configuration.team}
    return _defaults(entry.measure) | team | given | {"channels": sorted(set(entry.channels))}


def _terms_of(rule: AlertRule, owners: Owners) -> Terms:
    channels = sorted(channel.name for channel in channels_of(rule, owners))
    return {field: getattr(rule, field) for field in _FIELDS} | {"channels": channels}


def _defaults(measure: str) -> Terms:
    usual = {"measure": str(measure), "built_in": False, "team": "", "skill": "", "enabled": True, "channels": []}
    return usual | DEFAULTS[Measure(measure)]._asdict()


def _without_defaults(terms: Terms) -> Terms:
    usual = _defaults(terms["measure"]) | {"measure": None}
    return {field: terms[field] for field in (*_FIELDS, "channels") if terms[field] != usual[field]}


def _identity(terms: Terms) -> tuple[Any, ...]:
    """Rules that have the same identity are paired in their order."""
    if terms["built_in"]:
        return 0, terms["measure"]
    return 1, terms["skill"], "" if terms["skill"] else terms["team"], terms["measure"], terms["name"]


def _label(terms: Terms) -> str:
    about = terms["skill"] or terms["team"]
    return f"{about}/{terms['name']}" if about else str(terms["name"])


def _present_team(entry: RuleEntry, owners: Owners) -> str | None:
    """Returns None where the entry itself says whose the rule is, or its skill is not there yet."""
    if not entry.skill:
        return "" if entry.built_in else None
    return owners.team_of(entry.skill) or ("" if Skill.objects.filter(name=entry.skill).exists() else None)
