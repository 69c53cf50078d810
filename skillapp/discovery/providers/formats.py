"""Tool definitions, calls and results, in the shape of each provider."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillapp.calls.compact import without_base64
from skillapp.discovery.context.manifest import as_json, tool_description
from skillapp.discovery.providers.schemas import provider_schema, use_plain_keys
from skillapp.errors import Refusal
from skillapp.spec.model import Effects, Schema, SkillSpec
from skillapp.spec.schema.dialects import DIALECT
from skillapp.spec.serving import model_parameters

Json = dict[str, Any]
NOTES = ("extra", "message", "cut", "fallback_for", "unknown_effects")
"""The fields of an envelope that a model reads beside its data or its error."""


@dataclass(frozen=True)
class ToolCall:
    """A call as the provider gave it. Any part may be missing or wrong."""

    id: str
    name: str
    arguments: Any


class Format(ABC):
    most_tools = 1_000
    renames_keys = False
    call_type = ""

    def tools(self, specs: Sequence[SkillSpec], *, has_user_id: bool = False) -> list[Json]:
        """The value of `tools` in a request to the provider."""
        return [self.tool(spec, has_user_id=has_user_id) for spec in specs]

    def tool(self, spec: SkillSpec, *, has_user_id: bool = False) -> Json:
        schema, rule = provider_schema(spec.parameters)
        # Parameters are hidden afterwards, when no reference leads into them and no branch can bring them back.
        schema = model_parameters(spec.model_copy(update={"parameters": schema}), has_user_id=has_user_id)
        if self.renames_keys:
            use_plain_keys(schema)
        return self.define(spec, f"{tool_description(spec)}\n{rule}".strip(), schema)

    def is_call(self, item: Json) -> bool:
        """False for the text and reasoning that some providers give in the same list as their calls."""
        return not self.call_type or item.get("type") in (None, self.call_type)

    @abstractmethod
    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json: ...

    @abstractmethod
    def read(self, call: Json) -> ToolCall: ...

    @abstractmethod
    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json: ...


class OpenAIChat(Format):
    most_tools = 128

    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json:
        return {"type": "function", "function": {"name": spec.name, "description": description, "parameters": schema}}

    def read(self, call: Json) -> ToolCall:
        function = _object(call.get("function"))
        return ToolCall(_text(call.get("id")) or _new_id(), _text(function.get("name")), function.get("arguments"))

    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": as_json(for_model(envelope))}


class OpenAIResponses(Format):
    call_type = "function_call"
    most_tools = 128

    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json:
        # Left out, `strict` is tried, and models then fill in every optional parameter.
        return {
            "type": "function",
            "name": spec.name,
            "description": description,
            "parameters": schema,
            "strict": False,
        }

    def read(self, call: Json) -> ToolCall:
        return ToolCall(_text(call.get("call_id")) or _new_id(), _text(call.get("name")), call.get("arguments"))

    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": as_json(for_model(envelope))}


class Anthropic(Format):
    renames_keys = True
    call_type = "tool_use"

    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json:
        return {"name": spec.name, "description": description, "input_schema": schema}

    def read(self, call: Json) -> ToolCall:
        return ToolCall(_text(call.get("id")) or _new_id(), _text(call.get("name")), call.get("input"))

    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json:
        content = as_json(for_model(envelope))
        return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": not envelope["success"]}


class Gemini(Format):
    most_tools = 512

    def tools(self, specs: Sequence[SkillSpec], *, has_user_id: bool = False) -> list[Json]:
        return [{"functionDeclarations": super().tools(specs, has_user_id=has_user_id)}] if specs else []

    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json:
        return {"name": spec.name, "description": description, "parametersJsonSchema": schema}

    def is_call(self, item: Json) -> bool:
        return not item or any(item.get(key) for key in ("functionCall", "function_call", "name", "args"))

    def read(self, call: Json) -> ToolCall:
        # A part as REST spells it, as the Python SDK does, or an item of the SDK's `function_calls`.
        inner = _object(call.get("functionCall") or call.get("function_call") or call)
        return ToolCall(_text(inner.get("id")), _text(inner.get("name")), inner.get("args"))

    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json:
        response = {{"data": "output"}.get(key, key): value for key, value in for_model(envelope).items()}
        del response["success"]
        return {"functionResponse": {**({"id": call.id} if call.id else {}), "name": call.name, "response": response}}


class Mcp(Format):
    renames_keys = True

    def tool(self, spec: SkillSpec, *, has_user_id: bool = False) -> Json:
        # Many MCP clients hand the schema to a provider as it is, so it takes the portable form here too.
        return super().tool(spec, has_user_id=has_user_id) | {"annotations": annotations(spec)}

    def define(self, spec: SkillSpec, description: str, schema: Schema) -> Json:
        dialect = {"$schema": DIALECT} if "$schema" in spec.parameters else {}
        return {"name": spec.name, "description": description, "inputSchema": dialect | schema}

    def read(self, call: Json) -> ToolCall:
        params = _object(call.get("params") or call)
        return ToolCall("", _text(params.get("name")), params.get("arguments"))

    def write(self, call: ToolCall, envelope: Mapping[str, Any]) -> Json:
        result = {
            "content": [{"type": "text", "text": as_json(for_model(envelope))}],
            "isError": not envelope["success"],
        }
        return result | (
            {"structuredContent": without_base64(envelope["data"])} if isinstance(envelope.get("data"), dict) else {}
        )


FORMATS: dict[str, Format] = {
    "openai": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "mcp": Mcp(),
}


def get_format(name: str) -> Format:
    if name not in FORMATS:
        raise Refusal(f"There is no format named {name[:50]!r}.", hint=f"Choose from {', '.join(FORMATS)}.")
    return FORMATS[name]


def annotations(spec: SkillSpec) -> Json:
    return {
        "readOnlyHint": spec.effects is Effects.READ,
        "destructiveHint": spec.effects is not Effects.READ,
        "idempotentHint": spec.effects is not Effects.WRITE,
        "openWorldHint": spec.network,
    }


def for_model(envelope: Mapping[str, Any]) -> Json:
    """The envelope without what is only of use to people: ids, versions and timings.

    A call that waits keeps its `state` and `call_id`.
    """
    notes = {key: without_base64(envelope[key]) for key in NOTES if envelope.get(key)}
    if envelope["success"]:
        return {"success": True, "data": without_base64(envelope["data"]), **notes}
    error = {key: value for key, value in envelope["error"].items() if value or key == "retryable"}
    waiting = {key: envelope[key] for key in ("state", "call_id")} if envelope.get("state") else {}
    return {"success": False, **waiting, "error": error, **notes}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _new_id() -> str:
    """Some OpenAI-compatible servers leave the id out."""
    return f"call_{uuid.uuid4().hex[:24]}"
