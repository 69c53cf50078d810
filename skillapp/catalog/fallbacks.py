"""Checks a skill's `fallback` against the other skills, when it is published."""

from collections.abc import Mapping
from typing import Literal

from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import SkillSpec


def check_fallback(spec: SkillSpec, others: Mapping[str, SkillSpec]) -> list[Problem]:
    if cycle := _cycle_through(spec, others):
        reason = Message("The fallbacks form a cycle: {cycle}.", cycle=" → ".join(cycle))
        return [_problem(spec, "error", reason, Message("Remove `fallback` from one of these skills."))]
    fallback = others.get(spec.fallback)
    if fallback is None:
        return []
    if not fallback.callable:
        reason = Message('The fallback "{name}" holds instructions, and cannot be called.', name=fallback.name)
        return [_problem(spec, "warning", reason, Message("Name a skill that can."))]
    if lacking := _never_supplied(spec, fallback):
        reason = Message(
            'The fallback "{name}" requires {lacking}, which this skill does not take.',
            name=fallback.name,
            lacking=comma_list(lacking),
        )
        return [
            _problem(
                spec, "warning", reason, Message("A fallback gets the same arguments, so give it an alias or default.")
            )
        ]
    return []


def _cycle_through(spec: SkillSpec, others: Mapping[str, SkillSpec]) -> list[str]:
    chain, name = [spec.name], spec.fallback
    while name in others and name not in chain:
        chain.append(name)
        name = others[name].fallback
    return [*chain, name] if name == spec.name else []


def _never_supplied(spec: SkillSpec, fallback: SkillSpec) -> list[str]:
    sent = {*spec.parameters.get("properties", {}), *spec.aliases}
    supplied = {fallback.aliases.get(name, name) for name in sent} | {*fallback.from_context, "user_id"}
    return [name for name in fallback.parameters.get("required", []) if name not in supplied]


def _problem(spec: SkillSpec, level: Literal["error", "warning"], reason: str, fix: str) -> Problem:
    return Problem(level, reason, spec.definition, spec.line_of("fallback"), "fallback", fix)
