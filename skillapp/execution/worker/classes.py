"""Skills that are classes. Their models come from the skill's own pydantic, which may be version 1."""

from __future__ import annotations

import json

from skillapp.execution.worker.values import NotJson, to_plain
from skillapp.sdk.file import file_schema

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Rejected(Exception):
    """The input model has a rule that JSON Schema cannot state, and the arguments broke it."""

    def __init__(self, errors: list[dict[str, Any]]) -> None:
        self.fields = [
            {"field": ".".join(map(str, error["loc"])), "kind": "invalid", "message": error["msg"]} for error in errors
        ]


def caller_of(skill: Any) -> Callable[[dict[str, Any]], Any]:
    execute = skill.execute
    parse = _parser(getattr(skill, "input_schema", None))

    def call(arguments: dict[str, Any]) -> Any:
        try:
            given = parse(arguments)
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            raise Rejected(error.errors()) from None
        return execute(given)

    return call


def describe(skill_class: Any, depth: int) -> dict[str, Any]:
    """The public attributes that JSON can hold, with the two models as JSON Schema."""
    skill = skill_class()
    described = {}
    for name in dir(skill):
        if name.startswith("_"):
            continue
        if name in ("input_schema", "output_schema"):
            described[name] = _schema(getattr(skill, name), "validation" if name == "input_schema" else "serialization")
            if name == "output_schema" and not isinstance(skill.output_schema, dict):
                described[name] = _with_files(described[name])
        elif hasattr(skill_class, name) or name in ("name", "description"):
            try:
                described[name] = to_plain(getattr(skill, name), depth)
            except (NotJson, AttributeError, NotImplementedError):
                continue
    return described


def _parser(model: Any) -> Callable[[dict[str, Any]], Any]:
    if model is None or isinstance(model, dict):
        return lambda arguments: arguments
    if _is_version_1(model):
        return model.parse_obj
    from pydantic import TypeAdapter

    # Through JSON text, because only then does a strict model take a string for a date.
    validate = TypeAdapter(model).validate_json
    return lambda arguments: validate(json.dumps(arguments))


def _schema(model: Any, mode: Any) -> dict[str, Any] | None:
    if model is None or isinstance(model, dict):
        return model
    if _is_version_1(model):
        return json.loads(model.schema_json())
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class DecimalsAsNumbers(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            return {"type": "number"} if mode == "serialization" else super().decimal_schema(schema)

    return TypeAdapter(model).json_schema(mode=mode, schema_generator=DecimalsAsNumbers)


def _with_files(schema: Any) -> Any:
    """pydantic describes bytes and paths as text, but in a result they become files. A folder's path stays text."""
    if isinstance(schema, list):
        return [_with_files(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "string" and schema.get("format") in ("binary", "file-path", "path"):
        notes = {key: schema[key] for key in ("title", "description") if key in schema}
        return notes | ({"anyOf": [file_schema(), {"type": "string"}]} if schema["format"] == "path" else file_schema())
    return {key: _with_files(value) for key, value in schema.items()}


def _is_version_1(model: Any) -> bool:
    return hasattr(model, "parse_obj") and not hasattr(model, "model_validate")
