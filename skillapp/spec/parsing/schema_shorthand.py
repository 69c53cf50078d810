"""Turns a schema as an author writes it (a map of fields, a list of them, or JSON Schema) into plain JSON Schema."""

import re
import unicodedata
from typing import Any

from skillapp.config.message import Message, comma_list
from skillapp.spec.diagnostics import Diagnostics, did_you_mean, shown
from skillapp.spec.model import Schema
from skillapp.spec.parsing.scalars import as_number, as_switch, is_null, settle, settle_as

_SPELLINGS = {
    "string": ("str", "text", "enum", "字符串"),
    "integer": ("int", "long", "int32", "int64", "整数"),
    "number": ("float", "double", "decimal", "数字"),
    "boolean": ("bool", "布尔"),
    "array": ("list", "tuple", "set", "数组"),
    "object": ("dict", "map", "mapping", "对象"),
    "null": ("none",),
}
JSON_TYPES = tuple(_SPELLINGS)
_FORMATS = {"date": "date", "datetime": "date-time", "date-time": "date-time", "uuid": "uuid", "url": "uri"}
_NAMED: dict[str, Schema] = {
    **{spelling: {"type": name} for name, others in _SPELLINGS.items() for spelling in (name, *others)},
    **{spelling: {"type": "string", "format": name} for spelling, name in _FORMATS.items()},
    "any": {},
}
_LIST_OF = re.compile(r"(?:list|array|set)[\[<](.+)[\]>]|(.+)\[\]")
_OPTIONAL = re.compile(r"optional\[(.+)\]")
_MAP_OF = re.compile(r"(?:dict|map)[\[<].+[\]>]")


def schema_of_type(spelling: str) -> Schema | None:
    """Reads `int`, `list[str]`, `string | null` and the like. Returns None for a word that names no type."""
    text = unicodedata.normalize("NFKC", spelling).lower().replace(" ", "")
    if text in _NAMED:
        return dict(_NAMED[text])
    if len(text) > 100:
        return None
    if match := _OPTIONAL.fullmatch(text):
        return schema_of_union([match[1], "null"])
    if (match := _LIST_OF.fullmatch(text)) and (items := schema_of_type(match[1] or match[2])) is not None:
        return {"type": "array", "items": items}
    if _MAP_OF.fullmatch(text):
        return {"type": "object"}
    return schema_of_union(text.split("|")) if "|" in text else None


def schema_of_union(spellings: list[str]) -> Schema | None:
    union: Schema = {}
    types = []
    for spelling in spellings:
        member = schema_of_type(spelling)
        if not member:
            return member
        union |= member
        types += member["type"] if isinstance(member["type"], list) else [member["type"]]
    return union | {"type": list(dict.fromkeys(types))} if types else None


_ONE_SCHEMA = {"items", "additionalProperties", "additionalItems", "contains", "not", "if", "then", "else"}
_ONE_SCHEMA |= {"propertyNames", "unevaluatedItems", "unevaluatedProperties"}
_SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SCHEMA_MAPS = {"$defs", "definitions", "patternProperties", "dependentSchemas"}
_NUMBERS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
_NUMBERS |= {"minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}
_SWITCHES = {"uniqueItems", "deprecated", "readOnly", "writeOnly", "nullable"}
_TEXTS = {"description", "title", "pattern", "format", "$ref", "$id", "$schema", "$comment"}
_VALUES = ("default", "const", "enum", "examples")
_KEYWORDS = _ONE_SCHEMA | _SCHEMA_LISTS | _SCHEMA_MAPS | _NUMBERS | _SWITCHES | _TEXTS | set(_VALUES)
_KEYWORDS |= {"type", "properties", "required", "example", "aliases", "secret", "from_context"}


def is_whole_schema(raw: Any) -> bool:
    """Tells JSON Schema from a map of fields, one of which may well be named `type` or `properties`."""
    if not isinstance(raw, dict):
        return False
    if isinstance(raw.get("type"), str) and schema_of_type(raw["type"]) == {"type": "object"}:
        return True
    if any(key.startswith("$") or (key in _SCHEMA_LISTS and isinstance(raw[key], list)) for key in raw):
        return True
    properties = raw.get("properties")
    return (
        isinstance(properties, dict)
        and raw.keys() <= _KEYWORDS
        and not isinstance(raw.get("type"), dict)
        and all(isinstance(field, dict) for field in properties.values())
    )


def read_returns(raw: Any, diagnostics: Diagnostics) -> Schema:
    is_fields = isinstance(raw, list) or (isinstance(raw, dict) and not is_whole_schema(raw) and not _is_keywords(raw))
    schema = read_fields(raw, "returns", diagnostics) if is_fields else read_schema(raw, "returns", diagnostics)
    return schema if isinstance(schema, dict) else {}


def _is_keywords(raw: dict[str, Any]) -> bool:
    return isinstance(raw.get("type"), str | list) or (raw.keys() <= _KEYWORDS and "type" not in raw)


def read_fields(raw: Any, path: str, diagnostics: Diagnostics) -> Schema:
    """An object's schema, from its fields. Each says for itself whether it is required."""
    properties, required = {}, []
    for name, field in _named(raw, path, diagnostics).items():
        if isinstance(field, dict) and "required" in field and not isinstance(field["required"], list):
            field = dict(field)
            if _is_required(field.pop("required"), f"{path}.{name}", diagnostics):
                required.append(name)
        properties[name] = read_schema(field, f"{path}.{name}", diagnostics)
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _is_required(value: Any, path: str, diagnostics: Diagnostics) -> bool:
    switch = as_switch(value)
    if switch is None and not is_null(value):
        reason = Message("`{path}.required` is {value}.", path=path, value=shown(value))
        diagnostics.error(f"{path}.required", reason, Message("Write true or false."))
    return bool(switch)


def _named(raw: Any, path: str, diagnostics: Diagnostics) -> dict[str, Any]:
    if isinstance(raw, dict):
        return raw
    if not isinstance(raw, list):
        if not is_null(raw):
            reason = Message("`{path}` is {raw}.", path=path, raw=shown(raw))
            diagnostics.error(path, reason, Message("Write a map, a list or a JSON Schema object."))
        return {}
    named: dict[str, Any] = {}
    for index, item in enumerate(raw):
        name, field = _name_and_field(item)
        if not name:
            reason = Message("Item {number} of `{path}` has no name.", number=index + 1, path=path)
            diagnostics.error(f"{path}.{index}", reason, Message("Give it a `name`."))
        elif name in named:
            reason = Message('`{path}` names "{name}" twice.', path=path, name=name)
            diagnostics.error(f"{path}.{index}", reason, Message("Remove or rename one."))
        else:
            named[name] = field
            _share_lines(diagnostics, f"{path}.{index}", f"{path}.{name}", field)
    return named


def _name_and_field(item: Any) -> tuple[str, Any]:
    if isinstance(item, str):
        return str(item), {}
    if not isinstance(item, dict):
        return "", None
    if isinstance(item.get("name"), str):
        return str(item["name"]), {key: value for key, value in item.items() if key != "name"}
    if len(item) == 1:
        [(name, field)] = item.items()
        if isinstance(field, dict) or name not in _KEYWORDS:
            return name, field
    return "", None


def _share_lines(diagnostics: Diagnostics, written: str, meant: str, value: Any) -> None:
    """Makes `parameters.0.type` findable as `parameters.order_id.type`."""
    if written in diagnostics.lines:
        diagnostics.lines.setdefault(meant, diagnostics.lines[written])
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        _share_lines(diagnostics, f"{written}.{key}", f"{meant}.{key}", child)


def read_schema(raw: Any, path: str, diagnostics: Diagnostics) -> Schema | bool:
    if is_null(raw):
        return {}
    if (switch := as_switch(raw)) is not None:
        return switch
    if isinstance(raw, str):
        is_sentence = schema_of_type(raw) is None and (" " in raw or not raw.isascii())
        raw = {"description" if is_sentence else "type": raw}
    if not isinstance(raw, dict):
        reason = Message("`{path}` is {raw}.", path=path, raw=shown(raw))
        diagnostics.error(path, reason, Message("Write a type, or a map with `type` and `description`."))
        return {}
    schema = _type_of(raw["type"], path, diagnostics) if "type" in raw else {}
    for key, value in raw.items():
        if key not in ("type", "properties", "example", *_VALUES) and not (key in _KEYWORDS and is_null(value)):
            schema[key] = _keyword(key, value, f"{path}.{key}", diagnostics)
    if "properties" in raw:
        _add_properties(schema, raw["properties"], path, diagnostics)
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    return schema | _values(raw, schema)


def _type_of(raw: Any, path: str, diagnostics: Diagnostics) -> Schema:
    if raw is None or raw == "":
        return {}
    schema = schema_of_union([str(name) for name in raw]) if isinstance(raw, list) else schema_of_type(str(raw))
    if schema is None:
        fix = did_you_mean(str(raw), JSON_TYPES, 0.6) or Message(
            "Use one of {json_types}.", json_types=comma_list(JSON_TYPES)
        )
        owner, _, name = path.rpartition(".")
        if owner in ("parameters", "parameters.properties"):
            reason = Message('Parameter "{name}" has type {raw}.', name=name, raw=shown(raw))
        else:
            reason = Message("`{path}` has type {raw}.", path=path, raw=shown(raw))
        diagnostics.error(f"{path}.type", reason, fix)
    return schema or {}


def _keyword(key: str, value: Any, path: str, diagnostics: Diagnostics) -> Any:
    if key in _SCHEMA_LISTS | {"items"} and isinstance(value, list):
        return [read_schema(item, f"{path}.{index}", diagnostics) for index, item in enumerate(value)]
    if key in _ONE_SCHEMA:
        return read_schema(value, path, diagnostics)
    if key in _SCHEMA_MAPS and isinstance(value, dict):
        return {name: read_schema(item, f"{path}.{name}", diagnostics) for name, item in value.items()}
    if key in _NUMBERS and (number := as_number(value)) is not None:
        return number
    if key in _SWITCHES and (switch := as_switch(value)) is not None:
        return switch
    if key in _TEXTS or key in ("required", "aliases"):
        return settle_as(value, {"type": "string", "items": {"type": "string"}})
    if key not in _KEYWORDS and (fix := did_you_mean(key, _KEYWORDS)):
        diagnostics.warn(path, Message("`{path}` is not a known keyword, and has no effect.", path=path), fix)
    return settle(value)


def _add_properties(schema: Schema, raw: Any, path: str, diagnostics: Diagnostics) -> None:
    fields = read_fields(raw, f"{path}.properties", diagnostics)
    schema["properties"] = fields["properties"]
    listed = schema.get("required", [])
    if "required" in fields and isinstance(listed, list):
        schema["required"] = listed + [name for name in fields["required"] if name not in listed]


def _values(raw: dict[str, Any], schema: Schema) -> Schema:
    values: Schema = {key: settle_as(raw[key], schema) for key in ("default", "const") if key in raw}
    for key in ("enum", "examples"):
        if not is_null(raw.get(key)):
            listed = raw[key] if isinstance(raw[key], list) else [raw[key]]
            values[key] = [settle_as(item, schema) for item in listed]
    if not is_null(raw.get("example")):
        values["examples"] = [*values.get("examples", []), settle_as(raw["example"], schema)]
    return values
