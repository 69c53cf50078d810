"""A skill's rule of `approval`: checks it at publish, applies it to a call, and says it in words."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from skillapp.config.message import Message
from skillapp.spec.diagnostics import Diagnostics, Problem
from skillapp.spec.model import Approval, SkillSpec
from skillapp.spec.schema.shape import shape_of
from skillapp.spec.workflow.conditions import ANY_FIELD, ORDERINGS, StrictInterpreter, as_number
from skillapp.spec.workflow.expressions import LONGEST, BadExpression, Expression, Node, compile_expression, is_true
from skillapp.spec.workflow.pitfalls import Pitfalls, optional_inputs
from skillapp.spec.workflow.references import Doubt, Value, trace

_LOOKALIKE = re.compile(r"ap+ro+v(?!ed)|confirm(?!ed)|humanintheloop|hitl|(needs|requires?)(human|review)")


def asks(rule: Approval, values: dict[str, Any]) -> bool:
    """Whether a call with these checked arguments needs approval. It does if the condition cannot be evaluated."""
    if not rule.when:
        return True
    try:
        expression, may_be_null = _compiled(rule.when)
        return is_true(expression.evaluate({"input": values}, _Wary(may_be_null)))
    except (BadExpression, RecursionError):
        return True


class _Wary(StrictInterpreter):
    """Also fails on a missing value that the condition does not provide for: the skill's code may put any there."""

    def __init__(self, may_be_null: frozenset[int]) -> None:
        super().__init__(lambda _: ANY_FIELD, is_condition=True)
        self._may_be_null = may_be_null

    def visit(self, node: Node, *args: Any, **kwargs: Any) -> Any:
        value = super().visit(node, *args, **kwargs)
        if value is None and node["type"] in ("field", "index", "function_expression"):
            if id(node) not in self._may_be_null:
                raise BadExpression(Message("A value is missing."))
        elif isinstance(value, float) and not math.isfinite(value):
            raise BadExpression(Message("A number is not finite."))
        return value

    def _require_ordered(self, left: Any, right: Any, order: Any) -> None:
        if isinstance(left, str) and isinstance(right, str) and (as_number(left) is None) != (as_number(right) is None):
            raise BadExpression(Message("Text is compared by size with a number in quotes."))
        super()._require_ordered(left, right, order)


@lru_cache(maxsize=2048)
def _compiled(text: str) -> tuple[Expression, frozenset[int]]:
    expression = compile_expression(text)
    return expression, frozenset(id(node) for part in _provided_for(expression.tree) for node in _nodes(part))


def _provided_for(tree: Node) -> Iterator[Node]:
    """The parts that the condition compares with null, or gives a stand-in."""
    for node in _nodes(tree):
        kind, children = node["type"], node["children"]
        if kind == "comparator" and node["value"] not in ORDERINGS:
            if any(child["type"] == "literal" and child["value"] is None for child in children):
                yield from children
        elif kind == "or_expression" and children[1]["type"] == "literal":
            yield children[0]
        elif kind == "function_expression" and node["value"] == "not_null":
            yield from children[:-1]


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _nodes(child)


def check_approval(spec: SkillSpec) -> list[Problem]:
    """Applies the checks of a workflow's conditions. The spec has passed `check_schemas`."""
    when = spec.approval.when if spec.approval else ""
    doubts = dict.fromkeys(doubts_about(when, spec))
    return [problem_in_rule(spec, "when", level, reason, fix) for level, reason, fix in doubts]


def problem_in_rule(spec: SkillSpec, part: str, level: Any, reason: str, fix: str) -> Problem:
    diagnostics = Diagnostics(spec.approval_file or spec.definition, spec.lines)
    diagnostics.add(level, f"approval.{part}", reason, fix)
    return diagnostics.problems[0]


def doubts_about(when: str, spec: SkillSpec) -> Iterator[Doubt]:
    if not when:
        return
    if len(when) > LONGEST:
        yield "error", Message("The condition of `approval` is over {most:,} characters.", most=LONGEST), ""
        return
    try:
        expression, may_be_null = _compiled(when)
    except BadExpression as error:
        yield "error", error.reason, error.fix
        return
    found = trace(
        expression, Value(members={"input": Value.fitting("input", shape_of(spec.parameters), "`parameters`")})
    )
    read = {id(node): found.values.get(id(node), Value()).name for node in _nodes(expression.tree)}
    doubts: list[Doubt] = [*Pitfalls(expression, found, set(), ANY_FIELD).find(is_condition=True)]
    for _, reason, fix in found.doubts:
        parameters = getattr(reason, "parameters", {})
        if parameters.get("name") == "input" and (meant := spec.aliases.get(parameters.get("field", ""))):
            fix = Message("That is an alias, which a call no longer has by then. Write input.{name}.", name=meant)
        doubts.append(("error", reason, fix))
    fields = [id(node) for node in _nodes(expression.tree) if node["type"] == "field"]
    guarded = {read[field] for field in fields if field in may_be_null}
    for name in sorted(({read[field] for field in fields} & optional_inputs(spec)) - guarded):
        fix = Message("If it should not, give the parameter a default, or begin with {name} != `null` &&.", name=name)
        doubts.append(("warning", Message("{name} may be left out, and such a call then waits.", name=name), fix))
    for level, reason, fix in doubts:
        yield level, Message("In the condition {rule}: {reason}", rule=when, reason=reason), fix


def lookalikes(fields: Mapping[str, Any]) -> list[str]:
    """The paths of the unknown fields that read like a request for approval, and are not switched off."""
    metadata = fields.get("metadata")
    inner = {f"metadata.{key}": value for key, value in metadata.items()} if isinstance(metadata, dict) else {}
    return [
        path
        for path, value in {**fields, **inner}.items()
        if _LOOKALIKE.search(re.sub("[^a-z]", "", path.lower())) and str(value).lower() not in ("false", "no", "none")
    ]


def not_in_force(spec: SkillSpec) -> list[tuple[str, str, str]]:
    """Gives the path, a warning and its fix for each field that a reader could take for a rule, where there is none."""
    if spec.approval:
        return []
    return [(path, *_why_not_in_force(path, spec)) for path in lookalikes(spec.extra)]


def _why_not_in_force(path: str, spec: SkillSpec) -> tuple[str, str]:
    if not spec.callable:
        reason = Message("`{key}` has no effect, and no approval is in force.", key=path)
        return reason, Message("A skill of instructions is read and not called, so nothing can wait.")
    if path == "approval":
        reason = Message("This version was stored when `approval` had no effect, so no approval is in force.")
        return reason, Message("Publish a changed version, or set the rule on the skill's Settings tab.")
    reason = Message("`{key}` is not a known field, and no approval is in force.", key=path)
    return reason, Message("To have calls wait for a person, write `approval: true`.")


def rule_changes(old: Approval | None, new: Approval | None) -> list[str]:
    if old == new:
        return []
    if new is None:
        return [Message("It drops the rule of approval: no call waits for a person any more.")]
    if old is None:
        return [_condition(new)]
    changes: list[str] = []
    if old.when != new.when:
        was = Message("That was when {when}.", when=old.when) if old.when else Message("Every call did before.")
        changes.append(Message("The rule of approval changes. {now} {was}", now=_condition(new), was=was))
    if old.approvers != new.approvers:
        changes.append(
            Message("The team {team} now decides approvals, beside the operators.", team=new.approvers)
            if new.approvers
            else Message("The team {team} no longer decides approvals.", team=old.approvers)
        )
    if old.expires != new.expires:
        spans = {"old": duration(old.expires), "new": duration(new.expires)}
        changes.append(Message("A call now waits {new} for approval, and waited {old} before.", **spans))
    return changes


def _condition(rule: Approval) -> str:
    if rule.when:
        return Message("A call now waits for approval when {when}.", when=rule.when)
    return Message("Every call now waits for approval.")


def duration(seconds: float) -> str:
    """Writes seconds in the largest whole unit, as `expires` reads them."""
    unit, size = next(((u, n) for u, n in (("d", 86_400), ("h", 3600), ("min", 60)) if seconds % n == 0), ("s", 1))
    return f"{seconds / size:.10g} {unit}"
