"""`${...}` in a workflow's definition. Only the author's text is compiled, so nothing in a value is ever evaluated."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions, signature
from jmespath.parser import ParsedResult

from skillapp.config.message import Message, comma_list, joined
from skillapp.spec.diagnostics import did_you_mean

Node = Any
"""A node of JMESPath's syntax tree: `{type, children, value}`. The library gives its type no public name."""
Scope = dict[str, Any]

LONGEST = 1000
MOST_COPIES = 256
_DEEPEST = 40
_LONGEST_JOIN = 1 << 24
_OPENING = re.compile(r"\$?\$\{")
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:\\.|[^`\\])*`|[{}]""", re.DOTALL)
_CHAINED = {"pipe", "subexpression", "index_expression", "projection", "value_projection", "filter_projection"}
_SIGNATURES: dict[str, Any] = Functions.FUNCTION_TABLE
_TAKE_REFERENCES = ("map", "max_by", "min_by", "sort_by")
_SLIPS = {
    r"[<>=]\s*-?\d": Message("Put a number in backticks, as in `5`."),
    r"(?<![=!<>])=(?!=)": Message("Compare with ==."),
    r"\s(and|or)\s|^\s*not\s": Message("Write &&, || and !."),
    r"[‘’“”]": Message("Use straight quotes."),
    r"\.\w*(\w-\w|[^\x00-\x7f])": Message(
        'Put a name that has more than A-Z, 0-9 and _ in double quotes: steps."my-step".'
    ),
    r"\.\d": Message("Write a position in brackets, as in items[0]."),
}


class BadExpression(Exception):
    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(joined(reason, fix))
        self.reason, self.fix = reason, fix


class _BoundedFunctions(Functions):
    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, array: list[str]) -> str:
        # Both may be the caller's, and the result is as large as their product.
        if len(separator) * len(array) > _LONGEST_JOIN:
            raise BadExpression(
                Message("join() would make a text of over {longest_join:,} characters.", longest_join=_LONGEST_JOIN)
            )
        return separator.join(array)


FUNCTIONS = _BoundedFunctions()
OPTIONS = jmespath.Options(custom_functions=FUNCTIONS)
Interpreter = Callable[["Expression", Scope], Any]


@dataclass(frozen=True)
class Expression:
    text: str
    compiled: ParsedResult

    def __str__(self) -> str:
        return f"${{{self.text}}}"

    @property
    def tree(self) -> Node:
        return self.compiled.parsed

    def evaluate(self, scope: Scope, interpreter: Interpreter | None = None) -> Any:
        try:
            return interpreter(self, scope) if interpreter else self.compiled.search(scope, OPTIONS)
        except JMESPathTypeError as error:
            # Its own message repeats the value, which the caller may have no right to see.
            needs = comma_list(error.expected_types, " or ")
            raise BadExpression(
                Message(
                    "In {expression}, {function}() needs {needs}.",
                    expression=self,
                    function=error.function_name,
                    needs=needs,
                )
            ) from None
        except (TypeError, ValueError, ArithmeticError):
            raise BadExpression(
                Message("{expression} met a value of a type that it cannot work with.", expression=self)
            ) from None


@dataclass(frozen=True)
class Text:
    """Text with expressions in it."""

    parts: tuple[str | Expression, ...]


Template = Any
"""JSON in which an `Expression` or a `Text` may stand for any value."""


def compile_template(value: Any, path: str, refuse: Callable[[str, BadExpression], None]) -> Template:
    if isinstance(value, dict):
        return {key: compile_template(item, f"{path}.{key}", refuse) for key, item in value.items()}
    if isinstance(value, list):
        return [compile_template(item, f"{path}.{index}", refuse) for index, item in enumerate(value)]
    try:
        return compile_text(value) if isinstance(value, str) else value
    except BadExpression as error:
        refuse(path, error)
        return None


def compile_text(text: str) -> Template:
    """One expression alone keeps its value's type. `$${` is a plain `${`."""
    parts = [part for part in _parts(text) if part != ""]
    if all(isinstance(part, str) for part in parts):
        return "".join(map(str, parts))
    solid = [part for part in parts if not (isinstance(part, str) and part.isspace())]
    return solid[0] if len(solid) == 1 else Text(tuple(parts))


def escaped(value: Any) -> Any:
    """The definition that stands for exactly this JSON value."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value


def fill(
    template: Template, scope: Scope, *, allow_blanks: bool = False, interpreter: Interpreter | None = None
) -> Any:
    """Raises `BadExpression`. Null inside text is one, unless blanks are allowed: "orders/" is not "orders/7"."""
    if isinstance(template, Expression):
        return template.evaluate(scope, interpreter)
    if isinstance(template, Text):
        return "".join(_as_text(part, scope, allow_blanks, interpreter) for part in template.parts)
    if isinstance(template, dict):
        return {
            key: fill(item, scope, allow_blanks=allow_blanks, interpreter=interpreter) for key, item in template.items()
        }
    if isinstance(template, list):
        return [fill(item, scope, allow_blanks=allow_blanks, interpreter=interpreter) for item in template]
    return template


def expressions_in(template: Template, path: str = "") -> Iterator[tuple[str, Expression]]:
    if isinstance(template, Expression):
        yield path, template
    elif isinstance(template, Text):
        yield from ((path, part) for part in template.parts if isinstance(part, Expression))
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from expressions_in(item, f"{path}.{key}")


def is_true(value: Any) -> bool:
    """Follows JMESPath: zero is true, and empty text, lists and objects are not."""
    return not (value is None or value is False or value in ("", [], {}))


def _as_text(part: str | Expression, scope: Scope, allow_blanks: bool, interpreter: Interpreter | None) -> str:
    value = part.evaluate(scope, interpreter) if isinstance(part, Expression) else part
    if value is None and not allow_blanks:
        raise BadExpression(
            Message("{part} is null, and stands inside text.", part=part),
            Message("Give it a stand-in, as in ${{a || ''}}."),
        )
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parts(text: str) -> Iterator[str | Expression]:
    position = 0
    while opening := _OPENING.search(text, position):
        yield text[position : opening.start()]
        if opening[0] == "$${":
            yield "${"
            position = opening.end()
        else:
            closing = _closing_brace(text, opening.end())
            yield compile_expression(text[opening.end() : closing].strip())
            position = closing + 1
    yield text[position:]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for token in _TOKEN.finditer(text, start, start + LONGEST + 1):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    reason = Message(
        "The expression ${{{text} is not closed within {longest:,} characters.",
        text=text[start : start + 60],
        longest=LONGEST,
    )
    raise BadExpression(reason, Message("End it with }}, or write $${{ for a plain ${{."))


def compile_expression(text: str) -> Expression:
    try:
        expression = Expression(text, jmespath.compile(text))
        copies = _copies(expression.tree, 0, "")
    except (JMESPathError, RecursionError) as error:
        place = getattr(error, "lex_position", None)
        if near := text[place : place + 20] if place else "":
            reason = Message('${{{text}}} is not valid JMESPath, near "{near}".', text=text, near=near)
        else:
            reason = Message("${{{text}}} is not valid JMESPath.", text=text)
        fix = next(
            (fix for slip, fix in _SLIPS.items() if re.search(slip, text)), Message("Check its brackets and quotes.")
        )
        raise BadExpression(reason, fix) from None
    if copies > MOST_COPIES:
        reason = Message(
            "{expression} may copy a value more than {most_copies} times.",
            expression=expression,
            most_copies=MOST_COPIES,
        )
        raise BadExpression(reason, Message("Simplify it."))
    return expression


def _copies(node: Node, depth: int, called: str) -> int:
    """Says how many times larger than its input the result can be. This is limited: expressions run in the server."""
    if depth > _DEEPEST:
        reason = Message("An expression is nested more than {deepest} levels deep.", deepest=_DEEPEST)
        raise BadExpression(reason, Message("Simplify it."))
    if node["type"] == "expref" and called not in _TAKE_REFERENCES:
        reason = Message("& stands only in a call of {take_references}.", take_references=comma_list(_TAKE_REFERENCES))
        raise BadExpression(reason, Message('For "and", write &&.'))
    if function := node["value"] if node["type"] == "function_expression" else "":
        _check_call(function, len(node["children"]))
    below = [_copies(child, depth + 1, function) for child in node["children"] if isinstance(child, dict)]
    if node["type"] in _CHAINED or function == "map":
        return math.prod(below)
    # Each round of to_string() may double the backslashes of the last.
    return max(sum(below), 1) * (2 if function == "to_string" else 1)


def _check_call(name: str, given: int) -> None:
    if name not in _SIGNATURES:
        reason = Message("JMESPath has no function {name}().", name=name)
        raise BadExpression(reason, did_you_mean(name, _SIGNATURES, 0.5))
    signature = _SIGNATURES[name]["signature"]
    if given < len(signature) or (given > len(signature) and not signature[-1].get("variadic")):
        reason = Message(
            "{name}() takes {count} argument(s), and is given {given}.",
            name=name,
            count=len(signature),
            given=given,
        )
        raise BadExpression(reason)
