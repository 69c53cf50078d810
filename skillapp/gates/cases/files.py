"""Test cases, and the files that hold them."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from skillapp.calllog.record import Outcome
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.gates.cases.expectations import Expectation
from skillapp.spec.diagnostics import Diagnostics, Problem, Unloadable, did_you_mean, has_errors, shown
from skillapp.spec.files import Files
from skillapp.spec.model import SkillSpec
from skillapp.spec.parsing.scalars import Plain, is_null, settle, settle_as
from skillapp.spec.parsing.yaml_document import decode, read_document
from skillapp.spec.schema.formatting import type_names
from skillapp.spec.schema.shape import Shape, shape_of

_CASE_KEYS = ("name", "skill", "arguments", "user_id", "context", "expect")
_EXPECT_KEYS = ("outcome", "code", "result", "fields")
_LONGEST_USER_ID = 200


@dataclass(frozen=True)
class Case:
    name: str
    arguments: dict[str, Any]
    expect: Expectation = field(default_factory=Expectation)
    user_id: str = ""
    context: dict[str, Any] = field(default_factory=dict)
    file: str = ""
    line: int | None = None
    from_log: bool = False
    """The case was saved from a real call, and not written by the author."""


@dataclass
class Cases:
    cases: list[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def extend(self, more: "Cases") -> None:
        self.cases += more.cases
        self.problems += more.problems


def read_cases(spec: SkillSpec, files: Files, limits: Limits) -> Cases:
    found = Cases()
    for path in case_files(spec, files):
        found.extend(read_case_file(files[path], path, spec, limits))
    return found


def case_files(spec: SkillSpec, files: Files) -> list[str]:
    folder, definition = posixpath.split(spec.definition)
    stem = re.escape(posixpath.splitext(definition)[0])
    prefix = re.escape(f"{folder}/") if folder else ""
    pattern = re.compile(rf"{prefix}(cases|{stem}\.cases|tests/[^/]+)\.(ya?ml|json)", re.IGNORECASE)
    return sorted(filter(pattern.fullmatch, files))


def read_case_file(content: bytes, file: str, spec: SkillSpec, limits: Limits) -> Cases:
    """The file holds a list of cases, a map with that list under `cases`, or one case."""
    try:
        document = read_document(decode(content, file), file, limits)
    except Unloadable as error:
        return Cases(problems=error.problems)
    diagnostics, entries = Diagnostics(file, document.lines, document.warnings), _entries(document.value)
    is_case = (isinstance(raw, dict) and {"arguments", "expect"} & set(map(_key, raw)) for raw in entries.values())
    if not entries or ("tests/" in file.lower() and not any(is_case)):
        diagnostics.warn(
            "", Message("The file holds no case, and was passed over."), Message("A case has `arguments` or `expect`.")
        )
        return Cases(problems=diagnostics.problems)
    cases = (_case(raw, path, number, spec, diagnostics) for number, (path, raw) in enumerate(entries.items(), 1))
    return Cases([case for case in cases if case], diagnostics.problems)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _entries(value: Any) -> dict[str, Any]:
    prefix = ""
    if isinstance(value, dict) and (name := next((name for name in value if _key(name) == "cases"), None)):
        prefix, value = f"{name}.", value[name]
    if isinstance(value, list):
        return {f"{prefix}{index}": raw for index, raw in enumerate(value)}
    return {} if is_null(value) else {prefix.removesuffix("."): value}


def _case(raw: Any, path: str, number: int, spec: SkillSpec, diagnostics: Diagnostics) -> Case | None:
    known = len(diagnostics.problems)
    given = _section(raw, path, "", diagnostics, _CASE_KEYS)
    if str(given.get("skill", spec.name)) != spec.name:
        if not (spec.entry and spec.entry.style in ("class", "function")):
            diagnostics.error(
                _under(path, "skill"),
                Message("The case is for {skill}, not for {name}.", skill=shown(given["skill"]), name=spec.name),
            )
        return None
    expect = _expectation(given.get("expect"), _under(path, "expect"), diagnostics)
    arguments, context = (
        _section(given.get(key), _under(path, key), key, diagnostics) for key in ("arguments", "context")
    )
    name, user_id = (_text(given.get(key), _under(path, key), diagnostics) for key in ("name", "user_id"))
    if len(user_id) > _LONGEST_USER_ID:
        diagnostics.error(
            _under(path, "user_id"),
            Message("`user_id` is longer than {longest_user_id} characters.", longest_user_id=_LONGEST_USER_ID),
        )
    if has_errors(diagnostics.problems[known:]):
        return None
    shape = shape_of(spec.parameters)
    # A case that expects a refusal may send 123 for a string on purpose.
    values = settle(arguments) if expect.outcome is Outcome.INVALID else _typed(arguments, shape, spec.aliases)
    context = _typed(context, shape, {key: parameter for parameter, key in spec.from_context.items()})
    return Case(
        name or Message("case {number}", number=number),
        values,
        expect,
        user_id,
        context,
        diagnostics.file,
        diagnostics.lines.get(path, 1),
    )


def _under(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _section(raw: Any, path: str, key: str, diagnostics: Diagnostics, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """Reads the map under a case's `key`, or the case itself when `key` is empty."""
    if is_null(raw):
        return {}
    if not isinstance(raw, dict):
        reason = (
            Message("`{key}` must be a map of names to values, and is {raw}.", key=key, raw=shown(raw))
            if key
            else Message("A case must be a map of names to values, and is {raw}.", raw=shown(raw))
        )
        diagnostics.error(path, reason)
        return {}
    for name in (name for name in raw if keys and _key(name) not in keys):
        reason = (
            Message("`{key}` has no field {name}.", key=key, name=shown(name))
            if key
            else Message("A case has no field {name}.", name=shown(name))
        )
        diagnostics.error(
            _under(path, name),
            reason,
            did_you_mean(name, keys, 0.6) or Message("It may have {keys}.", keys=comma_list(keys)),
        )
    return {_key(name): value for name, value in raw.items()} if keys else raw


def _text(raw: Any, path: str, diagnostics: Diagnostics) -> str:
    if isinstance(raw, dict | list):
        diagnostics.error(
            path, Message("`{key}` must be text, and is {raw}.", key=path.rpartition(".")[2], raw=shown(raw))
        )
    return "" if is_null(raw) else str(raw).strip()


def _expectation(raw: Any, path: str, diagnostics: Diagnostics) -> Expectation:
    given = _section({"outcome": raw} if isinstance(raw, str) else raw, path, "expect", diagnostics, _EXPECT_KEYS)
    word, code = (_text(given.get(key), f"{path}.{key}", diagnostics) for key in ("outcome", "code"))
    listed = given.get("fields")
    fields = tuple(map(str, listed if isinstance(listed, list) else [] if is_null(listed) else [listed]))
    outcome = next((outcome for outcome in Outcome if outcome == word.lower()), None)
    if word and outcome is None:
        diagnostics.error(
            f"{path}.outcome",
            Message("{word} is not an outcome.", word=shown(word)),
            Message("Use one of {outcome}.", outcome=comma_list(Outcome)),
        )
    if outcome is None:
        outcome = Outcome.INVALID if fields or code == "INVALID_ARGUMENTS" else None if code else Outcome.OK
    if "result" in given and (code or outcome is not Outcome.OK):
        diagnostics.error(
            f"{path}.result",
            Message("A call that fails has no result."),
            Message("Expect either a result or an error."),
        )
    return Expectation(outcome, code, fields, (given["result"],) if "result" in given else ())


def _typed(value: Any, shape: Shape, aliases: dict[str, str] | None = None) -> Any:
    """Unquoted, 123 is text for a string parameter and a number for an integer one."""
    if isinstance(value, Plain):
        return settle_as(value, {"type": type_names(shape.types)})
    meant = shape.meant_for(value)
    if isinstance(value, dict):
        return {name: _typed(held, meant.child((aliases or {}).get(name) or name)) for name, held in value.items()}
    return [_typed(held, child) for _, held, child in meant.members(value)] if isinstance(value, list) else value
