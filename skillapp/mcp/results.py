"""A skill's output schema, and results that fit it. Clients check one against the other, and throw away a misfit.

This needs no Django, since a large result is made in another process.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from skillapp.calls.compact import without_base64
from skillapp.calls.payloads import encode_json, read_json
from skillapp.catalog.snapshot import ServedVersion
from skillapp.discovery.context.manifest import as_json
from skillapp.discovery.providers.formats import NOTES, Json, for_model
from skillapp.execution.attempt import Encoded
from skillapp.mcp.content import block_of, in_revision, text_block
from skillapp.spec.model import Schema, SkillSpec
from skillapp.spec.schema.dialects import as_2020_12
from skillapp.spec.schema.subschemas import subschemas
from skillapp.spec.schema.validators import encodable, is_encodable

_FOR_THE_CLIENT = ("call_id", "skill", "version", "outcome", "latency_ms", "repairs", "logged", "state", "expires_at")
_OTHER_SHAPE = "The call succeeded, on an earlier version of the tool whose result has another shape. Do not repeat it."
_NO_FILES: Mapping[str, Json] = {}
# Python's client checks by 2020-12 with `re`, and TypeScript's by draft 7 with doubles. They agree on these keywords.
_CHECKED_ALIKE = frozenset(
    {"$ref", "$defs", "allOf", "anyOf", "type", "enum", "const", "properties", "required", "additionalProperties"}
    | {"items", "minItems", "maxItems", "minLength", "maxLength", "minProperties"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"title", "description", "default", "examples", "deprecated"}
)
# TypeScript's client compiles a chain of references by recursion, and fails the whole listing if its stack runs out.
_MOST_DEFINITIONS = 40
# JavaScript finds these on every object, so its client checks them even when the result has no such field.
_INHERITED = frozenset(
    {"constructor", "toString", "toLocaleString", "valueOf", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"}
    | {"__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)


def output_schema(spec: SkillSpec) -> Schema | None:
    if not spec.returns or not _promises_shape(spec):
        return None
    schema = _loosened(spec.returns)
    return _wrapped(schema) if _needs_wrapping(spec) else {"type": "object"} | schema


def in_clients_revision(result: Json, revision: bytes) -> Json:
    if len(content := result["content"]) > 1 or content[0]["type"] != "text":
        result["content"] = [in_revision(block, revision) for block in content]
    return result


def encoded_tool_result(envelope: Json, version: ServedVersion | None, revision: bytes) -> Json:
    """For an envelope whose data is `Encoded`. The large fields of the result are too."""
    result = in_clients_revision(tool_result(envelope | {"data": read_json(envelope["data"].text)}, version), revision)
    large = result.keys() & {"content", "structuredContent"}
    return result | {name: Encoded(encode_json(result[name]).encode()) for name in large}


def tool_result(
    envelope: Mapping[str, Any], version: ServedVersion | None = None, files: Mapping[str, Json] = _NO_FILES
) -> Json:
    """`version` is the one whose output schema the client holds, if it holds one. `files` are blocks, by address."""
    meta = {key: envelope[key] for key in _FOR_THE_CLIENT if envelope.get(key) is not None}
    if "repairs" in meta:
        meta = encodable(meta)
    if not envelope["success"]:
        return {"content": [text_block(as_json(for_model(envelope)))], "isError": True, "_meta": meta}
    data, notes = envelope["data"], {key: envelope[key] for key in NOTES if envelope.get(key)}
    if version and version.number != envelope["version"] and _misfits(data, version):
        # Clients check every result but an error, and would lose this one.
        text = as_json(for_model(envelope) | {"note": _OTHER_SHAPE})
        return {"content": [text_block(text), *files.values()], "isError": True, "_meta": meta}
    unplaced = dict(files)
    own, own_is_whole = _blocks_in(data, unplaced)
    beside, beside_is_whole = _blocks_in(notes["extra"], unplaced) if "extra" in notes else ([], False)
    structured = _structured(data, version)
    if not is_encodable(text := as_json(structured)):
        structured = encodable(structured)
    if '"mimeType"' in text or '"blob"' in text:
        text = as_json(_structured(without_base64(data), version))
    content = own if own_is_whole else [text_block(text)]
    if beside_is_whole:
        del notes["extra"]
    if notes:
        content.append(text_block(as_json({key: without_base64(note) for key, note in notes.items()})))
    content += [*(() if own_is_whole else own), *beside, *unplaced.values()]
    return {"content": content, "structuredContent": structured, "isError": False, "_meta": meta}


def _blocks_in(value: Any, files: dict[str, Json]) -> tuple[list[Json], bool]:
    """Finds the blocks in a value that is a part or holds parts, and takes those that are files out of `files`.

    Also says whether the blocks are the whole value, as for an imported tool. If not, its JSON has the text parts.
    """
    parts = value.get("content", value) if isinstance(value, dict) else value
    if not isinstance(parts, list):
        parts = [value] if isinstance(value, dict) and "type" in value else []
    if not parts:
        return [], False
    found = [block for part in parts if isinstance(part, dict) and (block := _file_in(part, files) or block_of(part))]
    media = [block for block in found if block["type"] != "text"]
    is_whole = bool(media) and len(found) == len(parts) and isinstance(value, dict) and len(value) == 1
    return found if is_whole else media, is_whole


def _file_in(part: Json, files: dict[str, Json]) -> Json | None:
    return files.pop(url, None) if files and isinstance(url := part.get("url"), str) else None


def _misfits(data: Any, version: ServedVersion) -> bool:
    """A call that waited, or one that is replayed, may have run on an earlier version."""
    return _promises_shape(version.spec) and bool(version.result_check.check(data))


def _structured(data: Any, version: ServedVersion | None) -> Json:
    if version and _promises_shape(version.spec):
        data = version.result_check.without_absent(data)
        if _needs_wrapping(version.spec):
            return {"result": data}
    return data if isinstance(data, dict) else {"result": data}


def _promises_shape(spec: SkillSpec) -> bool:
    """A fallback answers in a shape of its own."""
    return bool(spec.returns) and not spec.fallback


def _needs_wrapping(spec: SkillSpec) -> bool:
    """Before the 2026 revision, structured content must be an object."""
    return (spec.returns or {}).get("type") != "object"


def _loosened(returns: Schema) -> Schema:
    """Keeps only rules that no client can find broken in a result that the console has accepted."""
    schema = as_2020_12(returns, only_enforced=True)
    for name in list(schema.get("$defs", ()))[_MOST_DEFINITIONS:]:
        schema["$defs"][name] = {}
    for each in subschemas(schema):
        # Loosened branches may overlap.
        if branches := each.pop("oneOf", None):
            each.setdefault("anyOf", branches)
        for keyword in (each.keys() - _CHECKED_ALIKE) | set(_unsafe_keywords(each)):
            each.pop(keyword, None)
        for name in _INHERITED & each.get("properties", {}).keys():
            each["properties"][name] = {}
    return schema


def _unsafe_keywords(schema: Schema) -> Iterator[str]:
    """Yields the keywords that clients check alike elsewhere, but not beside the rest of this schema."""
    if "prefixItems" in schema:
        yield "items"
    # A canary or a newer version may add fields to what a client listed.
    if "patternProperties" in schema or schema.get("additionalProperties") is False:
        yield "additionalProperties"
    if schema.get("enum") == []:
        yield "enum"
    # A double cannot tell a bound this large from the integer next to it.
    yield from (bound for bound in ("exclusiveMinimum", "exclusiveMaximum") if abs(schema.get(bound, 0)) >= 2**53)


def _wrapped(schema: Schema) -> Schema:
    for each in subschemas(schema):
        if each.get("$ref") == "#":
            each["$ref"] = "#/properties/result"
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {"result": schema}, "required": ["result"]} | definitions
