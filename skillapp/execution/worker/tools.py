"""Reads a function as its framework sees it: a name, a description, a schema and a way to call it.

No framework is imported here unless the skill's own code has done so, since each may be of any version, or absent.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import json
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from skillapp.sdk import FIELDS_ATTRIBUTE
from skillapp.sdk import progress as report_progress

Call = Callable[[dict[str, Any]], Any]
_LOGGING = ("debug", "info", "warning", "error", "log")
_MCP = ("mcp", "mcp_types", "fastmcp")
_TOOL_CLASSES = (("BaseTool", "langchain_core"), ("FunctionTool", "agents", "fastmcp"), ("Tool", "mcp"))
_INJECTING = (*_MCP, "uncalled_for", "docket")


class Unfit(Exception):
    """The function cannot be a skill. The arguments are the kind of reason, and what it is about."""


class Declined(Exception):
    """A tool answered with an error that is meant for the model."""


@dataclass
class Tool:
    function: Any
    describe: Callable[[], dict[str, Any]]
    """Gives the fields of a definition."""
    call: Call
    whole_results: bool = True
    """Its author did not write for the console, so `success` in a result is data like any other."""
    contexts: dict[str, Collection[str]] = field(default_factory=dict)
    """A hidden parameter -> the attributes that the console's stand-in for it has."""


def is_a(value: Any, name: str, *packages: str) -> bool:
    return _extends(type(value), name, *packages)


def _extends(kind: Any, name: str, *packages: str) -> bool:
    bases = getattr(typing.get_origin(kind) or kind, "__mro__", ())
    return any(base.__name__ == name and base.__module__.partition(".")[0] in packages for base in bases)


def tools_by_function() -> dict[Any, Any]:
    """Finds tools in memory, since a server, an agent or a list may hold one, and its function bears no mark."""
    if sys.modules.keys().isdisjoint(("langchain_core", "agents", *_MCP)):
        return {}
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if any(_extends(kind, *base) for base in _TOOL_CLASSES)}
    tools = sorted((each for each in objects if type(each) in kinds), key=lambda tool: str(getattr(tool, "name", "")))
    found: dict[Any, Any] = {}
    for tool in tools:
        with contextlib.suppress(AttributeError, LookupError, TypeError):
            found.setdefault(inspect.unwrap(_function_of(tool)), tool)
    return found


def _function_of(tool: Any) -> Any:
    if is_a(tool, "FunctionTool", "agents"):
        return inspect.getclosurevars(_agents_invoke(tool)).nonlocals["the_func"]
    return tool.func or tool.coroutine if is_a(tool, "BaseTool", "langchain_core") else tool.fn


def read_tool(target: Any, made: Mapping[Any, Any]) -> Tool:
    if is_a(target, "BaseTool", "langchain_core"):
        return _langchain_tool(target)
    if is_a(target, "FunctionTool", "agents"):
        return _agents_tool(target)
    if is_a(target, "FunctionTool", "fastmcp") or is_a(target, "Tool", "mcp"):
        return _mcp_tool(target)
    if hasattr(target, "__fastmcp__"):
        return _mcp_tool(sys.modules["fastmcp.tools"].FunctionTool.from_function(target))
    if not inspect.isfunction(original := inspect.unwrap(target)):
        raise Unfit("wrapped", type(target).__name__)
    # What an author wrapped for an agent of their own does not redefine a function that is under `@skill`.
    if original in made and (is_a(made[original], "Tool", "mcp") or not hasattr(target, FIELDS_ATTRIBUTE)):
        return read_tool(made[original], {})
    return _plain_tool(target)


def _plain_tool(function: Any) -> Tool:
    with _naming_the_parameter(function):
        typed = _TypedFunction(function, {})

    def describe() -> dict[str, Any]:
        import docstring_parser

        with _naming_the_parameter(function):
            written, schema = docstring_parser.parse(inspect.getdoc(function) or ""), typed.schema()
        for parameter in written.params:
            # NumPy's style describes several at once, as "x, y".
            for name in (each.strip(" \\*") for each in parameter.arg_name.split(",")):
                if parameter.description and name in schema["properties"]:
                    schema["properties"][name].setdefault("description", parameter.description.strip())
        return {"description": (written.description or "").strip(), "parameters": schema}

    return Tool(function, describe, typed.call, whole_results=False)


@contextlib.contextmanager
def _naming_the_parameter(function: Any) -> Iterator[None]:
    """Where a type has no schema, pydantic's error does not say which parameter has that type."""
    from pydantic import PydanticInvalidForJsonSchema, PydanticSchemaGenerationError, TypeAdapter

    no_schema = (PydanticInvalidForJsonSchema, PydanticSchemaGenerationError)
    try:
        yield
    except no_schema:
        for each in _parameters(function):
            try:
                TypeAdapter(Any if each.annotation is each.empty else each.annotation).json_schema()
            except no_schema:
                raise Unfit("type", str(each.replace(default=each.empty))[:200]) from None
        raise


def _parameters(function: Any) -> Iterator[inspect.Parameter]:
    """Yields a function's parameters with their annotations evaluated. The result's annotation need not be valid."""
    original = inspect.unwrap(function)
    for parameter in inspect.signature(function).parameters.values():
        if parameter.annotation is not parameter.empty:
            holder = type(sys)("holder")
            holder.__annotations__ = {"it": parameter.annotation}
            hint = typing.get_type_hints(holder, getattr(original, "__globals__", {}), include_extras=True)["it"]
            parameter = parameter.replace(annotation=hint)
        yield parameter


def _is_passed_through(parameter: inspect.Parameter) -> bool:
    """A `*args` of no particular type is a wrapper's, and means nothing to a model."""
    hint = parameter.annotation
    untyped = hint in (parameter.empty, Any, object) or isinstance(hint, typing.ParamSpecArgs)
    return parameter.kind is parameter.VAR_POSITIONAL and untyped


def _by_keyword(parameter: inspect.Parameter) -> inspect.Parameter:
    if parameter.kind is parameter.VAR_POSITIONAL:
        listed = types.GenericAlias(list, parameter.annotation)
        return parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=listed, default=[])
    return parameter if parameter.kind is parameter.VAR_KEYWORD else parameter.replace(kind=parameter.KEYWORD_ONLY)


class _TypedFunction:
    """Calls a function with JSON arguments, each turned into its annotated type."""

    def __init__(self, function: Any, supplied: dict[str, Any]) -> None:
        from pydantic import TypeAdapter

        self._function, self._supplied = function, supplied
        every = [each for each in _parameters(function) if not _is_passed_through(each)]
        self._rest = next((each.name for each in every if each.kind is each.VAR_POSITIONAL), "")
        last = inspect.Parameter.POSITIONAL_OR_KEYWORD if self._rest else inspect.Parameter.POSITIONAL_ONLY
        self._positional = [each.name for each in every if each.kind <= last]
        self._asked = [_by_keyword(each) for each in every if each.name not in supplied]

        def collect(**values: Any) -> dict[str, Any]:
            return values

        vars(collect)["__signature__"] = inspect.Signature(self._asked)
        collect.__annotations__ = {each.name: each.annotation for each in self._asked}
        for each in self._asked:
            if each.annotation is each.empty:
                collect.__annotations__[each.name] = Any
        self._adapter: Any = TypeAdapter(typing.cast(Any, collect))

    def call(self, arguments: dict[str, Any]) -> Any:
        # Through JSON text, because only then does a strict model take a string for a date.
        values = self._adapter.validate_json(json.dumps(arguments)) | self._supplied
        rest = values.pop(self._rest) if self._rest else ()
        return self._function(*[values.pop(name) for name in self._positional], *rest, **values)

    def schema(self) -> dict[str, Any]:
        from pydantic.json_schema import GenerateJsonSchema

        class Untitled(GenerateJsonSchema):
            def field_title_should_be_set(self, schema: Any) -> bool:
                return False

        schema: dict[str, Any] = self._adapter.json_schema(schema_generator=Untitled)
        for each in self._asked:
            notes = typing.get_args(each.annotation)[1:] if typing.get_origin(each.annotation) is Annotated else ()
            texts = [note for note in notes if isinstance(note, str)]
            if texts and each.name in schema["properties"]:
                schema["properties"][each.name].setdefault("description", texts[0])
        return schema


def _langchain_tool(tool: Any) -> Tool:
    function, model = _function_of(tool), tool.tool_call_schema
    schema = model if isinstance(model, dict) else (getattr(model, "model_json_schema", None) or model.schema)()
    if is_a(tool, "Tool", "langchain_core") and not tool.args_schema:
        schema = {"type": "object", "properties": tool.args, "required": list(tool.args)}
    for each in _parameters(function):
        given = each.name in ("callbacks", "run_manager") or "RunnableConfig" in str(each.annotation)
        needed = each.default is each.empty and not each.kind.name.startswith("VAR_")
        if needed and not given and each.name not in schema.get("properties", ()) and tool.args_schema:
            injected = any(mark in str(each.annotation) for mark in ("Injected", "Runtime", "Annotated"))
            raise Unfit("injected" if injected else "dropped", each.name)
    # LangChain would turn a failure into an ordinary answer. The copy leaves the tool as it is for other callers.
    tool = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
    fields = {"name": tool.name, "description": tool.description, "parameters": schema}
    return Tool(function, lambda: fields, tool.invoke if tool.func else tool.ainvoke)


def _agents_tool(tool: Any) -> Tool:
    from agents.tool_context import ToolContext

    for option in ("needs_approval", "tool_input_guardrails", "tool_output_guardrails"):
        if getattr(tool, option, None):
            raise Unfit("guarded", option)
    if callable(tool.is_enabled):
        raise Unfit("guarded", "is_enabled")
    invoke, function = _agents_invoke(tool), _function_of(tool)
    parameters, schema = list(_parameters(function)), dict(tool.params_json_schema)
    # Strict mode lists every parameter as required, for the sake of one provider's models.
    optional = {each.name for each in parameters if _has_default(each)}
    schema["required"] = [name for name in schema.get("required", ()) if name not in optional]
    fields = {"name": tool.name, "description": tool.description, "parameters": schema}
    fields |= {"timeout": getattr(tool, "timeout_seconds", None), "enabled": None if tool.is_enabled else False}
    takes = inspect.signature(ToolContext).parameters

    def call(arguments: dict[str, Any]) -> Any:
        text = json.dumps(arguments)
        known: dict[str, Any] = {"context": None, "tool_name": tool.name, "tool_call_id": "console"}
        known["tool_arguments"] = text
        return invoke(ToolContext(**{name: value for name, value in known.items() if name in takes}), text)

    hidden = [each.name for each in parameters if _extends(each.annotation, "RunContextWrapper", "agents")]
    return Tool(function, lambda: fields, call, contexts=dict.fromkeys(hidden, ()))


def _agents_invoke(tool: Any) -> Any:
    """`on_invoke_tool` turns every exception into text. What it wraps does not."""
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    return invoke or inspect.getclosurevars(tool.on_invoke_tool).nonlocals["_on_invoke_tool_impl"]


def _has_default(parameter: inspect.Parameter) -> bool:
    if is_a(parameter.default, "FieldInfo", "pydantic"):
        return not parameter.default.is_required()
    return parameter.default is not parameter.empty


class _McpContext:
    """Stands in for an MCP server's context. What a tool logs becomes its call's output."""

    def __getattr__(self, name: str) -> Any:
        if name not in _LOGGING:
            raise AttributeError(f"The console has no MCP session, so its context has no {name!r}.")

        async def log(*values: Any, **named: Any) -> None:
            print(f"{name}:", *values, *named.values())

        return log

    async def report_progress(self, progress: Any, total: Any = None, message: Any = None) -> None:
        report_progress(progress, total, message)


def _mcp_tool(tool: Any) -> Tool:
    """FastMCP's tools and the MCP SDK's have the same attributes."""
    if getattr(tool, "auth", None):
        raise Unfit("guarded", "auth")
    supplied = {}
    for each in _parameters(tool.fn):
        parts = (each.annotation, *typing.get_args(each.annotation), each.default)
        injected = any(type(part).__module__.partition(".")[0] in _INJECTING for part in parts)
        if each.name in tool.parameters.get("properties", ()):
            continue
        if any(_extends(part, "Context", *_MCP) for part in parts[:-1]):
            supplied[each.name] = _McpContext()
        elif injected or _extends(each.annotation, "UserSession", *_MCP):
            raise Unfit("injected", each.name)
    hints = tool.annotations.model_dump(by_alias=True) if getattr(tool, "annotations", None) else {}
    fields = {
        "name": tool.name,
        "description": inspect.cleandoc(tool.description or ""),
        "parameters": tool.parameters,
        "effects": "read" if hints.get("readOnlyHint") else "idempotent" if hints.get("idempotentHint") else None,
        "tags": sorted(getattr(tool, "tags", ())) or None,
        "timeout": getattr(tool, "timeout", None),
        "enabled": None if _is_enabled(tool) else False,
    }
    contexts: dict[str, Collection[str]] = dict.fromkeys(supplied, (*_LOGGING, "report_progress"))
    return Tool(tool.fn, lambda: fields, _TypedFunction(tool.fn, supplied).call, contexts=contexts)


def _is_enabled(tool: Any) -> bool:
    return bool(getattr(getattr(tool.fn, "__fastmcp__", tool), "enabled", True))


def plain_result(result: Any) -> Any:
    """Takes the value out of the wrappers in which a framework's tool may return it."""
    if is_a(result, "ToolResult", *_MCP) or is_a(result, "CallToolResult", *_MCP):
        content = plain_result(result.content)
        content = content[0] if len(content) == 1 else content
        if getattr(result, "is_error", None) or getattr(result, "isError", None):
            raise Declined(content)
        return getattr(result, "structured_content", None) or getattr(result, "structuredContent", None) or content
    if is_a(result, "TextContent", *_MCP) or is_a(result, "ToolOutputText", "agents"):
        return result.text
    for media in ("Image", "Audio"):
        if is_a(result, media, *_MCP):
            return getattr(result, f"to_{media.lower()}_content")()
    if type(result) is list and not all(type(item) in (dict, str, int, float) for item in result):
        return [plain_result(item) for item in result]
    return result
