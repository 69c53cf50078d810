"""Checks that a skill's entry point can take the arguments that its parameters promise."""

from collections.abc import Iterable, Iterator
from typing import Literal

from skillapp.config.message import Message, comma_list, joined
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import Entry, Frozen, SkillSpec
from skillapp.spec.schema.defaults import has_usable_default
from skillapp.spec.schema.shape import shape_of

_Mismatch = tuple[Literal["error", "warning"], str, str]
"""A level, a reason and a fix. It is an error when no call could use what is promised."""


class Argument(Frozen):
    name: str
    kind: Literal["POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL", "KEYWORD_ONLY", "VAR_KEYWORD"]
    required: bool
    scalar: bool
    """It is annotated as text, a number or a boolean."""


class Signature(Frozen):
    arguments: tuple[Argument, ...]
    certain: bool
    """No decorator stands before it that might add or take arguments."""
    written: bool
    """It is not the `execute` of `BaseSkill`."""
    file: str = ""
    line: int | None = None


def check_signature(spec: SkillSpec, entry: Entry, signature: Signature) -> list[Problem]:
    if not signature.written:
        fix = Message("Add `def execute(self, input_data):`.")
        return [
            Problem(
                "error",
                Message("`{name}` has no `execute` method.", name=entry.name),
                entry.file,
                spec.line_of("name"),
                fix=fix,
            )
        ]
    name = "execute" if entry.style == "class" else entry.name
    check = _given_keywords if entry.style == "keywords" else _given_one_value
    doubt = "" if signature.certain else Message("If its decorator sees to that, nothing is wrong.")
    place = signature.file or entry.file, signature.line
    return [
        Problem(level if signature.certain else "warning", reason, *place, fix=joined(fix, doubt))
        for level, reason, fix in check(spec, entry, name, signature.arguments)
    ]


def _given_one_value(
    spec: SkillSpec, entry: Entry, function: str, arguments: tuple[Argument, ...]
) -> Iterator[_Mismatch]:
    fix = (
        Message("Write `def execute(self, input_data):`.")
        if entry.style == "class"
        else Message("Write `def run(params):`.")
    )
    if not arguments or "POSITIONAL" not in arguments[0].kind:
        reason = Message(
            "`{function}` has no positional argument, and is given all the parameters in one.", function=function
        )
        yield ("error", reason, fix)
    elif needed := [argument.name for argument in arguments[1:] if argument.required]:
        reason = Message(
            "`{function}` needs {needed}, but is given all the parameters in one argument.",
            function=function,
            needed=_quoted(needed),
        )
        yield "error", reason, fix
    elif entry.style == "params":
        names = {argument.name for argument in arguments} - {"params"}
        if arguments[0].scalar or not names.isdisjoint(spec.parameters["properties"]):
            fix = Message(
                "Write `def run(params):`, or define it in {file} with arguments named after the parameters.",
                file=entry.file,
            )
            reason = Message(
                '`{function}` is given a dict of all the parameters as "{name}".',
                function=function,
                name=arguments[0].name,
            )
            yield "warning", reason, fix


def _given_keywords(
    spec: SkillSpec, entry: Entry, function: str, arguments: tuple[Argument, ...]
) -> Iterator[_Mismatch]:
    shape = shape_of(spec.parameters)
    ways = [shape, *shape.alternatives]
    declared = dict.fromkeys(name for way in ways for name in (*way.properties, *way.required))
    named = {argument.name: argument for argument in arguments if not argument.kind.startswith("VAR_")}
    takes_any = any(argument.kind == "VAR_KEYWORD" for argument in arguments)
    positional = [name for name, argument in named.items() if argument.kind == "POSITIONAL_ONLY"]
    if unreachable := [name for name in positional if named[name].required or name in declared]:
        reason = Message(
            "`{function}` takes {unreachable} only by position, and is given keywords.",
            function=function,
            unreachable=_quoted(unreachable),
        )
        yield "error", reason, Message("Remove the `/`.")
        return
    required = [name for name, argument in named.items() if argument.required]
    unknown = [name for name in required if name not in declared]
    if not takes_any and (refused := [name for name in declared if name not in named]):
        if unknown:
            reason = Message(
                "`{function}` has no argument for {refused} of `parameters`,"
                " and needs {unknown}, which `parameters` lacks.",
                function=function,
                refused=_quoted(refused),
                unknown=_quoted(unknown),
            )
        else:
            reason = Message(
                "`{function}` has no argument for {refused} of `parameters`.",
                function=function,
                refused=_quoted(refused),
            )
        fix = Message("Name its arguments after the parameters, or take them all as `**params`.")
        yield "error", reason, fix
    elif unknown:
        # A caller who knows of the argument can still send it, unless the schema refuses all others.
        closed = shape.keywords.get("additionalProperties") is False and "patternProperties" not in shape.keywords
        reason = Message(
            "`{function}` needs {unknown}, which `parameters` lacks, so a model is not told to send it.",
            function=function,
            unknown=_quoted(unknown),
        )
        yield (
            "error" if closed else "warning",
            reason,
            Message("Add it to `parameters`, or give the argument a default."),
        )
    elif named and "parameters" not in spec.declared:
        reason = Message(
            "`{function}` takes {named}, but a model is shown no parameters.", function=function, named=_quoted(named)
        )
        yield "warning", reason, Message("Add `parameters`.")
    filled = {name for name, field in shape.properties.items() if has_usable_default(field)}
    always = filled | set(shape.required) | set.intersection(*(set(way.required) for way in ways[1:] or ways))
    if optional := [name for name in required if name in declared and name not in always]:
        fix = Message("Write `required: true`, or give the parameter or the argument a default.")
        reason = Message(
            "`{function}` needs {optional}, which is optional, so a call without it fails.",
            function=function,
            optional=_quoted(optional),
        )
        yield "warning", reason, fix


def _quoted(names: Iterable[str]) -> str:
    return comma_list(f'"{name}"' for name in names)
