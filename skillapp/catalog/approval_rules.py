"""The rule of approval as an operator sets it, and what only a console can check of any rule."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, PlainSerializer

from skillapp.access.teams import require_team
from skillapp.catalog.lookup import shown_version
from skillapp.config.message import Message, joined
from skillapp.errors import NotFound, Refusal
from skillapp.models.catalog import Skill
from skillapp.spec.approval import doubts_about, problem_in_rule
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import Approval, SkillSpec
from skillapp.spec.parsing import values


class ApprovalRule(Approval):
    model_config = ConfigDict(use_attribute_docstrings=True)


def _read(given: Any) -> Any:
    try:
        return given if given is None else _written(values.approval(given) or False)
    except values.Unfit as unfit:
        raise ValueError(unfit.args[0]) from None


def _written(rule: Approval | bool | None) -> Any:
    """Each rule has one spelling, so that a configuration file's plan sees no change where there is none."""
    return rule.model_dump(exclude_defaults=True) or True if isinstance(rule, Approval) else rule


ApprovalSetting = Annotated[ApprovalRule | bool | None, BeforeValidator(_read), PlainSerializer(_written)]


def require_usable(skill: Skill, setting: dict[str, Any] | bool) -> None:
    """The newest version will do too, so that a rule can be set before the version that needs it serves."""
    rule, specs = values.approval(setting), (shown_version(skill).spec, skill.versions.latest("pk").spec)
    if rule is None:
        return
    if not any(spec.callable for spec in specs):
        raise Refusal(Message("{name} holds instructions, and is not called.", name=skill.name)).at("approval")
    errors = [[doubt for doubt in doubts_about(rule.when, spec) if doubt[0] == "error"] for spec in specs]
    if all(errors):
        _, reason, fix = errors[0][0]
        raise Refusal(reason, hint=fix).at("approval.when")
    if unknown := _unknown_team(rule):
        raise Refusal(unknown.message, hint=unknown.hint).at("approval.approvers")


def check_approvers(spec: SkillSpec, *_: object) -> list[Problem]:
    if spec.approval and (unknown := _unknown_team(spec.approval)):
        fix = joined(Message("`approvers` names one team."), unknown.hint)
        return [problem_in_rule(spec, "approvers", "error", unknown.message, fix)]
    return []


def _unknown_team(rule: Approval) -> NotFound | None:
    try:
        if rule.approvers:
            require_team(rule.approvers)
    except NotFound as unknown:
        return unknown
    return None
