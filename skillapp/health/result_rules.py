"""What was learned of a skill's results, and what operators decided about each rule."""

from dataclasses import dataclass

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.calllog.flagging import Subject
from skillapp.calllog.periods import WEEK, Period
from skillapp.calllog.profiles import RuleState, changing_profile, describes, subject_of
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound
from skillapp.health.skill_health import skill_health
from skillapp.models.profiles import ResultProfile
from skillapp.results.profile import Profile

_ACTIONS = {
    RuleState.LEARNED: "profile.undo",
    RuleState.SET_ASIDE: "profile.set_aside",
    RuleState.EXPECTED: "profile.expect",
}


@dataclass(frozen=True)
class ResultRule:
    id: str
    state: str
    path: str
    words: str
    expectation: str
    """The rule in JMESPath, or "" when it cannot be written so."""


@dataclass(frozen=True)
class ResultRules:
    subject: Subject
    stored: ResultProfile | None
    """It is None until the stable version has a profile."""
    rules: list[ResultRule]
    """Those that an operator decided on come first, and outlive the profile that they came from."""

    def find(self, rule_id: str) -> ResultRule:
        for rule in self.rules:
            if rule.id == rule_id:
                return rule
        raise NotFound(
            Message("The profile of {name} has no rule {rule!r}.", name=self.subject.skill, rule=rule_id[:100]),
            code="RULE_NOT_FOUND",
            hint=Message("The profile may have been learned again since you read it."),
        )


def result_rules(name: str, *, actor: Actor) -> ResultRules:
    authorize(actor, Right.VIEW, name)
    health = skill_health(name, Period.last(WEEK), actor=actor)
    subject = subject_of(health.settings)
    return _rules_of(subject, ResultProfile.objects.filter(skill=name).first() or ResultProfile())


def _rules_of(subject: Subject, stored: ResultProfile) -> ResultRules:
    rules = [ResultRule(rule_id, **decision) for rule_id, decision in stored.decisions.items()]
    if not describes(stored, subject):
        return ResultRules(subject, None, rules)
    rules += [
        ResultRule(rule.id, RuleState.LEARNED, rule.path, rule.words, rule.expectation)
        for rule in Profile.from_json(stored.learned).rules()
        if rule.id not in stored.decisions
    ]
    return ResultRules(subject, stored, rules)


def decide_rule(name: str, rule_id: str, state: RuleState, *, actor: Actor, reason: str = "") -> None:
    """Sets a rule aside, or makes it an expectation as it stands. `LEARNED` undoes either."""
    authorize(actor, Right.OPERATE, name)
    with audited_change(actor, _ACTIONS[state], name, reason) as change:
        subject = result_rules(name, actor=actor).subject
        with changing_profile(name) as stored:
            rule = _rules_of(subject, stored).find(rule_id)
            if state is RuleState.EXPECTED and not rule.expectation:
                message = Message("This rule cannot be written as an expectation.")
                raise Conflict(message, hint=Message("Write one of your own under `expect` in the skill."))
            if state is RuleState.LEARNED:
                stored.decisions.pop(rule.id, None)
            else:
                facts = {"path": rule.path, "words": rule.words, "expectation": rule.expectation}
                stored.decisions[rule.id] = {"state": state.value, **facts}
        if state != rule.state:
            change.before, change.after = {"state": rule.state}, {"state": state, "rule": str(rule.words)}
