"""Builds a `SkillSpec` from a definition's fields, whichever form they came in."""

import re
from collections.abc import Callable
from typing import Any

from skillapp.config.message import Message
from skillapp.spec.approval import lookalikes, not_in_force
from skillapp.spec.diagnostics import Diagnostics, Unloadable, did_you_mean, has_errors, shown
from skillapp.spec.model import Example, SkillSpec, name_key
from skillapp.spec.parsing import values
from skillapp.spec.parsing.parameters import read_parameters
from skillapp.spec.parsing.scalars import is_null, settle, settle_as
from skillapp.spec.parsing.schema_shorthand import read_returns
from skillapp.spec.versions import is_version

CALLABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PATH_SEGMENT = re.compile(r'(?![. ])[^/\\<>:"|?*]{1,64}(?<![. ])')

_Readers = dict[str, Callable[[Any], Any]]
_DESCRIBING: _Readers = {
    "author": values.person,
    "tags": values.names,
    "group": values.text,
    "examples": values.examples,
    "example": values.examples,
    "requires": values.names,
}
_EXPOSING: _Readers = {"visibility": values.one_of("public", "private"), "enabled": values.switch}
_RUNNING: _Readers = {
    "exceptions": values.declared_errors,
    "effects": values.one_of("read", "idempotent", "write"),
    "timeout": values.seconds(0.001),
    "attempt_timeout": values.seconds(0.001),
    "retries": values.whole_number(0, 100),
    "retry_delay": values.seconds(0),
    "max_concurrency": values.whole_number(1, 10_000),
    "memory_mb": values.whole_number(16, 1_048_576),
    "network": values.switch,
    "fallback": values.text,
    "secrets": values.variable_names,
    "summary_fields": values.names,
    "remember": values.names,
    "safe_to_test": values.switch,
    "approval": values.approval,
    "http": values.section,
    "mcp": values.section,
    "workflow": values.section,
}
_SHARED = {"name", "description", "version", *_DESCRIBING, *_EXPOSING}
KNOWN_FIELDS = _SHARED | {"parameters", "returns", "expect", *_RUNNING}
# These are the console's to set. Their warnings are not lint, so strict mode does not refuse what it accepted before.
_BELONG_ELSEWHERE: dict[str, str] = {
    "owner": Message("Set it on the skill's Runtime tab, or under `skills` in the file of `skill-console apply`."),
    "team": Message("Publish with that team's key, or set it under `skills` in the file of `skill-console apply`."),
    "alerts": Message("Add rules on the Alerts page, or under `alert_rules` in the file of `skill-console apply`."),
    "rollout": Message("Give a release its settings when it starts, as with `skill-console publish --rollout`."),
}


def tidy_keys(raw: dict[str, Any], diagnostics: Diagnostics) -> dict[str, Any]:
    """`Name` and `retry-delay` are `name` and `retry_delay`. A known field left empty is absent."""
    tidy = {}
    for key, value in raw.items():
        usual = key.strip().lower().replace("-", "_")
        if usual != key and usual in KNOWN_FIELDS and usual not in raw:
            diagnostics.lines[usual] = diagnostics.lines.get(key, 1)
            key = usual
        if not (key in KNOWN_FIELDS and is_null(value)):
            tidy[key] = value
    return tidy


def build_spec(raw: dict[str, Any], kind: str, folder: str, diagnostics: Diagnostics, **located: Any) -> SkillSpec:
    """`folder` is the name of the skill's own folder, if it has one. Raises `Unloadable` with every problem."""
    is_callable = SkillSpec.kinds[kind].callable
    known = KNOWN_FIELDS if is_callable else _SHARED
    if not is_callable and isinstance(raw.get("requires"), dict):
        # Other hosts list programs and servers there.
        known = known - {"requires"}
    extra = {key: settle(value) for key, value in raw.items() if key not in known}
    told = {kind} if "approval" in raw else {kind, *lookalikes(extra)}
    _warn_of_unknown([key for key in extra if key not in told], known, diagnostics)
    metadata = raw["metadata"] if isinstance(raw.get("metadata"), dict) else {}
    raw = {key: metadata[key] for key in ("version", "author", "tags") if not is_null(metadata.get(key))} | raw
    fields = {
        "name": _callable_name(raw, diagnostics) if is_callable else _instruction_name(raw, folder, diagnostics),
        "description": _description(raw, diagnostics),
        "version": _version(raw, diagnostics),
    }
    if folder and fields["name"] and name_key(folder) != name_key(fields["name"]):
        reason = Message(
            'The skill is named "{name}", but its folder is "{folder}".', name=fields["name"], folder=folder
        )
        diagnostics.warn("name", reason)
    described = _read({key: raw[key] for key in raw.keys() & known}, _DESCRIBING, diagnostics, extra)
    exposed = _read(raw, _EXPOSING, diagnostics, None)
    contract = _contract(raw, diagnostics) if is_callable else {}
    if is_callable:
        # Other hosts use this name for other things, so what does not fit is kept and does not refuse the skill.
        contract |= _read(raw, {"expect": values.expectations}, diagnostics, extra)
    if has_errors(diagnostics.problems):
        raise Unloadable(*diagnostics.problems)
    spec: dict[str, Any] = described | exposed | contract | fields
    examples = (*spec.get("examples", ()), *spec.pop("example", ()))
    spec["examples"] = tuple(_typed(example, spec) for example in examples)
    declared = {"examples" if key == "example" else key for key in raw if key in known and key not in extra}
    built = SkillSpec(
        **spec, **located, kind=kind, declared=tuple(sorted(declared)), lines=diagnostics.lines, extra=extra
    )
    for warning in not_in_force(built):
        diagnostics.warn(*warning)
    return built


def _read(
    raw: dict[str, Any], readers: _Readers, diagnostics: Diagnostics, extra: dict[str, Any] | None
) -> dict[str, Any]:
    """A field that does not fit is an error, or, given `extra`, is kept there with a warning."""
    fields = {}
    for key, read in readers.items():
        if key not in raw:
            continue
        try:
            fields[key] = read(raw[key])
        except values.Unfit as unfit:
            level = diagnostics.error if extra is None else diagnostics.warn
            level(
                ".".join([key, *unfit.args[1:]]),
                Message("`{key}` is {raw}.", key=key, raw=shown(raw[key])),
                unfit.args[0],
            )
            if extra is not None:
                extra[key] = settle(raw[key])
    return fields


def _contract(raw: dict[str, Any], diagnostics: Diagnostics) -> dict[str, Any]:
    fields = _read(raw, _RUNNING, diagnostics, None)
    if "parameters" in raw:
        fields |= read_parameters(raw["parameters"], diagnostics)
    if "returns" in raw:
        fields["returns"] = read_returns(raw["returns"], diagnostics)
    return fields


def _typed(example: Example, spec: dict[str, Any]) -> Example:
    """An example's arguments for this very skill take their types from its parameters."""
    actions = []
    for action in example.actions:
        schema = spec.get("parameters") if action.skill == spec["name"] else None
        actions.append(action.model_copy(update={"parameters": settle_as(action.parameters, schema)}))
    return Example(user=example.user, actions=tuple(actions))


def _warn_of_unknown(unknown: list[str], known: set[str], diagnostics: Diagnostics) -> None:
    for key in unknown:
        if fix := _BELONG_ELSEWHERE.get(key.strip().lower()):
            diagnostics.warn(key, Message("`{key}` has no effect in a skill's own files.", key=key), fix)
        elif fix := did_you_mean(key, known):
            diagnostics.warn(key, Message("`{key}` is not a known field, and has no effect.", key=key), fix)


def _callable_name(raw: dict[str, Any], diagnostics: Diagnostics) -> str:
    name = values.prose(raw.get("name"))
    if not name:
        diagnostics.error("name", Message("The skill has no `name`."), Message("Add one, such as `name: query_order`."))
    elif not isinstance(raw["name"], str) or not CALLABLE_NAME.fullmatch(name):
        fix = Message("Use up to 64 of A-Z, a-z, 0-9, _ and -, beginning with a letter or _.")
        diagnostics.error("name", Message("The name {name} cannot be called by a model.", name=shown(raw["name"])), fix)
        return ""
    return name


def _instruction_name(raw: dict[str, Any], folder: str, diagnostics: Diagnostics) -> str:
    name = values.text(raw["name"]) if isinstance(raw.get("name"), str) else ""
    if is_path_segment(name):
        return name
    written = shown(raw["name"]) if "name" in raw else ""
    if not is_path_segment(folder):
        reason = (
            Message("The name {written} cannot be a folder's name.", written=written)
            if written
            else Message("The skill has no `name`.")
        )
        diagnostics.error("name", reason, Message("Give it a short one, such as `name: release-notes`."))
        return ""
    if written:
        reason = Message(
            "The name {written} cannot be a folder's name, so it takes its folder's: \"{folder}\".",
            written=written,
            folder=folder,
        )
    else:
        reason = Message('The skill has no `name`, so it takes its folder\'s: "{folder}".', folder=folder)
    diagnostics.warn("name", reason)
    return folder


def is_path_segment(name: str) -> bool:
    return name.isprintable() and _PATH_SEGMENT.fullmatch(name) is not None


def _description(raw: dict[str, Any], diagnostics: Diagnostics) -> str:
    description = values.prose(raw.get("description"))
    if not description:
        reason = Message("The skill has no `description`.")
        diagnostics.error("description", reason, Message("Say what it does and when to use it."))
    elif not isinstance(raw["description"], str):
        reason = Message("`description` is not one piece of text, and was joined.")
        diagnostics.warn("description", reason, Message("Put it in quotes."))
    return description


def _version(raw: dict[str, Any], diagnostics: Diagnostics) -> str:
    version = values.prose(raw.get("version"))
    if "version" not in diagnostics.lines and "metadata.version" in diagnostics.lines:
        diagnostics.lines["version"] = diagnostics.lines["metadata.version"]
    if version and not is_version(version):
        reason = Message(
            "{version} is not a version number, so the console numbers this version itself.", version=shown(version)
        )
        diagnostics.warn("version", reason, Message("Write one such as 1.2.0."))
        return ""
    return version
