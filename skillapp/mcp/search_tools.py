"""The tools of `/mcp/search`: the same three however large the catalog is."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skillapp.calls.request import Answer
from skillapp.catalog.snapshot import Snapshot, skill_not_found
from skillapp.discovery.agent_skills import DEFINITION, as_text
from skillapp.discovery.context.manifest import in_full
from skillapp.discovery.listing import Asker
from skillapp.discovery.providers.tool_calls import read_arguments
from skillapp.discovery.queries import Discovery
from skillapp.discovery.reads import count_read
from skillapp.errors import Conflict, Refusal
from skillapp.mcp.content import text_block
from skillapp.mcp.replies import result_for
from skillapp.mcp.request import InvalidParams, Json, McpRequest
from skillapp.models.threads import in_thread

INSTRUCTIONS = (
    "This team has more skills than fit in a prompt. Before you say that something cannot be done, find skills with "
    "search_skills. Read one with describe_skill unless the search gave it in full, and run it with call_skill."
)
_SEARCH_BUDGET = 6_000
_MOST_FILES_NAMED = 100
_LONGEST_FILE = 200_000


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Search(_Arguments):
    """Find the skills that fit a request. The best three come in full, ready for call_skill, and others in a line."""

    query: str = Field("", max_length=20_000, description="The user's own words, or what you need done.")
    group: str = Field("", description="Look only in this group. With no query, list it.")


class _Describe(_Arguments):
    """Read one skill in full: its parameters, result, errors and examples, or the instructions that it holds."""

    name: str = Field(description="The skill's name, from search_skills.")
    file: str = Field("", description="Read this file of an instruction skill, such as references/template.md.")


class _Call(_Arguments):
    """Run a skill. Read its parameters first, with search_skills or describe_skill."""

    name: str = Field(description="The skill's name.")
    arguments: Any = Field(
        default_factory=dict,
        description="The skill's own parameters.",
        json_schema_extra={"type": "object", "additionalProperties": True},
    )
    compact: bool = Field(False, description="Keep the result's main fields, and cut its long lists.")


_TOOLS: dict[str, type[_Arguments]] = {"search_skills": _Search, "describe_skill": _Describe, "call_skill": _Call}


def list_tools(request: McpRequest, meta: Mapping[str, Any] | None, cursor: str | None) -> Json:
    if cursor:
        raise InvalidParams(f"{cursor[:60]!r} is not a cursor.", hint="This list has one page.")
    return {"tools": [_definition(name, model) for name, model in _TOOLS.items()]}


async def call_tool(request: McpRequest, name: str, arguments: Json | None, meta: Mapping[str, Any] | None) -> Json:
    if name not in _TOOLS:
        raise InvalidParams(f"There is no tool named {name[:100]!r}.", hint="Run a skill with call_skill.")
    discovery, snapshot, asker = request.runtime.discovery, request.runtime.snapshot, request.asker(meta)
    try:
        given = _read(_TOOLS[name], arguments or {})
        if isinstance(given, _Call):
            answer = await request.call(given.name, read_arguments(given.arguments), meta, compact=given.compact)
            return await _result(request, answer)
        if isinstance(given, _Describe):
            text = await in_thread(_describe, discovery, snapshot, asker, given)
        else:
            text = await discovery.in_search_thread(_search, discovery, snapshot, asker, given, request.group)
    except Refusal as refusal:
        return await _result(request, Answer.turned_away(name, refusal))
    return {"content": [text_block(text)], "isError": False}


async def _result(request: McpRequest, answer: Answer) -> Json:
    """The pipeline's hints name HTTP routes, which this model cannot reach."""
    error = answer.envelope["error"]
    if answer.record is None and error and "/api/" in error["hint"]:
        error["hint"] = "Read it with describe_skill." if answer.status == 409 else "Find one with search_skills."
    return await result_for(request, answer.envelope)


def _definition(name: str, model: type[_Arguments]) -> Json:
    schema, reads = model.model_json_schema(), model is not _Call
    for each in (schema, *schema["properties"].values()):
        del each["title"]
    hints = {"readOnlyHint": reads, "destructiveHint": not reads, "idempotentHint": reads, "openWorldHint": not reads}
    return {"name": name, "description": schema.pop("description"), "inputSchema": schema, "annotations": hints}


def _read(model: type[_Arguments], arguments: Json) -> Any:
    try:
        return model.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        refusal = Refusal.of_validation(error.errors())
        refusal.code, refusal.hint = "INVALID_ARGUMENTS", f"This tool takes {', '.join(model.model_fields)}."
        raise refusal from None


def _search(discovery: Discovery, snapshot: Snapshot, asker: Asker, given: _Search, group: str) -> str:
    context = discovery.skill_context(snapshot, asker, given.query, group=given.group or group, budget=_SEARCH_BUDGET)
    return context.text or "No skill is open to this key."


def _describe(discovery: Discovery, snapshot: Snapshot, asker: Asker, given: _Describe) -> str:
    versions = discovery.listed(snapshot, asker).versions
    if given.name not in versions:
        raise skill_not_found(given.name, versions)
    version = versions[given.name]
    text = in_full(version.spec, has_user_id=bool(asker.caller.user_id))
    if version.spec.callable:
        if given.file:
            raise Conflict(f"{given.name} is called, and has no files to read.", hint="Leave `file` out.")
        return text
    package = discovery.package_of(version)
    if given.file and given.file != DEFINITION:
        return _file_text(given.file, package.read(given.file))
    count_read(version, asker.actor)
    others = [path for path in package.files if path != DEFINITION][:_MOST_FILES_NAMED]
    return f"{text}\n\nFiles, to read with `file`: {', '.join(others)}" if others else text


def _file_text(path: str, content: bytes) -> str:
    text = as_text(content)
    if text is None or len(text) > _LONGEST_FILE:
        what = "is not text" if text is None else f"is over {_LONGEST_FILE:,} characters"
        raise Conflict(f"{path} {what}.", hint="The client can fetch it as a skill:// resource.")
    return text
