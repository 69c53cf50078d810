"""Decides whether a call needs a person's approval."""

from functools import lru_cache
from typing import Any

from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.spec.model import Approval
from skillapp.spec.workflow.conditions import StrictInterpreter
from skillapp.spec.workflow.expressions import BadExpression, compile_expression, is_true

_compiled = lru_cache(maxsize=2048)(compile_expression)


def approval_for(skill: ServedSkill, version: ServedVersion, values: dict[str, Any]) -> Approval | None:
    """Returns the rule that asks. Stable's holds for every version, so that a pin or a draft cannot go round it."""
    for rule in (version.spec.approval, skill.stable and skill.stable.spec.approval):
        if rule and asks(rule, values, version.spec.parameters.get("properties", ())):
            return rule
    return None


def asks(rule: Approval, values: dict[str, Any], parameters: Any) -> bool:
    """A condition that cannot be evaluated asks for approval."""
    if not rule.when:
        return True
    try:
        interpreter = StrictInterpreter(lambda _: parameters, is_condition=True)
        return is_true(interpreter(_compiled(rule.when), {"input": values}))
    except (BadExpression, RecursionError):
        return True
