"""Reads a configuration file, and names all that is wrong with it by line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list, joined
from skillapp.config.validation_errors import error_message
from skillapp.errors import Refusal
from skillapp.kinds.remote import Auth
from skillapp.operations.configuration import model
from skillapp.operations.configuration.model import Configuration
from skillapp.operations.configuration.report import FILE_BYTES, require_small
from skillapp.spec.diagnostics import Diagnostics, Problem, Unloadable, did_you_mean, has_errors
from skillapp.spec.parsing.scalars import Plain, is_null
from skillapp.spec.parsing.yaml_document import decode, read_document

MOST_ERRORS = 100
_SOURCES = {get_args(entry.model_fields["type"].annotation)[0]: entry for entry in get_args(model.SourceEntry)}
_ENTRIES: dict[str, type[BaseModel]] = {
    "policy": model.PolicyEntry,
    "teams": model.TeamEntry,
    "group_map": model.GroupEntry,
    "skills": model.SkillEntry,
    "channels": model.ChannelEntry,
    "alert_rules": model.RuleEntry,
}


class InvalidConfiguration(Refusal):
    code = "INVALID_CONFIGURATION"


def read_configuration(content: bytes, file: str) -> tuple[Configuration, Diagnostics]:
    """The diagnostics know each key's line, and hold the warnings."""
    require_small(len(content), file)
    try:
        document = read_document(decode(content, file), file, replace(Limits(), argument_bytes=FILE_BYTES))
    except Unloadable as error:
        raise refusal_for(error.problems) from None
    repeated = {line for _, line in document.repeated}
    diagnostics = Diagnostics(file, document.lines, [each for each in document.warnings if each.line not in repeated])
    for name, line in document.repeated:
        reason = Message('"{name}" is given twice.', name=name[:60])
        diagnostics.problems.append(Problem("error", reason, file, line, fix=Message("Remove one.")))
    if isinstance(document.value, dict):
        configuration = _validated(_untyped(document.value), diagnostics)
    else:
        fix = Message("`skill-console config export` writes one to begin with.")
        diagnostics.error("", Message("The file has no sections, such as `skills` or `policy`."), fix)
    if has_errors(diagnostics.problems):
        raise refusal_for(diagnostics.problems)
    return configuration, diagnostics


def refusal_for(problems: Iterable[Problem], like: Refusal | None = None) -> Refusal:
    """One refusal with a line for each error. It takes its status and code from the one that it is `like`."""
    errors = sorted({each: None for each in problems if each.level == "error"}, key=lambda each: each.line or 0)
    lines = [each.message for each in errors[:MOST_ERRORS]]
    if more := len(errors) - len(lines):
        lines.append(Message("There is {count:,} more error.", "There are {count:,} more errors.", count=more))
    fields = [
        {"field": "content", "message": each.text, "file": each.file, "line": each.line}
        for each in errors[:MOST_ERRORS]
    ]
    message = joined(*lines, Message("Nothing was changed."), separator="\n")
    refusal = InvalidConfiguration(message, fields=fields)
    if like:
        refusal.status, refusal.code = like.status, like.code
    return refusal


def _untyped(value: Any) -> Any:
    """Unquoted values stay text, and the models give them their types. So `1.10` and `no` can be a variable's."""
    if isinstance(value, dict):
        return {key: _untyped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_untyped(item) for item in value]
    return None if is_null(value) else str(value) if isinstance(value, Plain) else value


def _validated(given: dict[str, Any], diagnostics: Diagnostics) -> Configuration:
    try:
        configuration = Configuration.model_validate(given)
    except ValidationError as invalid:
        for number, error in enumerate(invalid.errors(include_url=False)):
            _explain(error, diagnostics, suggest=number < MOST_ERRORS)
        return Configuration()
    for name, source in configuration.sources.items():
        if "name" in source.model_fields_set:
            diagnostics.error(
                f"sources.{name}.name", Message("A source's name is its key."), Message("Remove this line.")
            )
    return configuration


def _explain(error: Mapping[str, Any], diagnostics: Diagnostics, *, suggest: bool) -> None:
    """A value is never repeated, since it may be a credential that was put in the wrong place."""
    parts = [str(part) for part in error["loc"] if part != "[key]"]
    source = _SOURCES.get(parts.pop(2)) if parts[0] == "sources" and parts[2:] else None
    kind, context, fix = error["type"], error.get("ctx", {}), ""
    if kind.startswith("union_tag"):
        parts.append("type")
    path, key = ".".join(parts), parts[-1][:60]
    if kind == "extra_forbidden":
        owner = Configuration if len(parts) == 1 else Auth if source and parts[3:] else source or _ENTRIES[parts[0]]
        reason, known = Message("`{key}` is not a known key.", key=key), _keys_of(owner)
        fix = did_you_mean(key, known if suggest else (), 0.7) or _choices(known)
    elif kind in ("missing", "union_tag_not_found"):
        reason = Message("`{key}` is missing.", key=key)
        fix = _choices(list(_SOURCES)) if key == "type" else ""
    elif kind in ("enum", "literal_error", "union_tag_invalid"):
        known = (context.get("expected") or context["expected_tags"]).split("'")[1::2]
        reason = Message("The value of `{key}` is none of its choices.", key=key)
        fix = did_you_mean(str(context.get("tag", error["input"])), known if suggest else (), 0.7) or _choices(known)
    else:
        reason = Message("`{path}`: {cause}", path=path[:200], cause=_cause(error))
    diagnostics.error(path, reason, fix)


def _cause(error: Mapping[str, Any]) -> str:
    kind = error["type"]
    if kind in ("dict_type", "model_type", "model_attributes_type"):
        return Message("This must be a map, with `key: value` on each line.")
    if kind in ("list_type", "tuple_type"):
        return Message("This must be a list, such as `[a, b]`.")
    if kind == "string_type":
        return Message('This must be text. Write "" for none.')
    if kind.startswith("bool_"):
        return Message("This must be true or false.")
    reason = error_message(error)
    return reason if reason.endswith(".") else Message("{reason}.", reason=reason)


def _keys_of(owner: type[BaseModel]) -> list[str]:
    return [name for name, field in owner.model_fields.items() if not field.exclude]


def _choices(known: Sequence[str]) -> str:
    return Message("Choose from {names}.", names=comma_list(known))
