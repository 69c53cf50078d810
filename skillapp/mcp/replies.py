"""A tool's result with its files, within what the client's revision and its stream can carry."""

from dataclasses import replace

from skillapp.calls.grace import GRACE
from skillapp.calls.payloads import encode_json
from skillapp.catalog.snapshot import ServedVersion
from skillapp.discovery.context.manifest import as_json
from skillapp.execution.attempt import Encoded
from skillapp.mcp.content import text_block
from skillapp.mcp.direct import revision_of
from skillapp.mcp.files import INLINE_BYTES, file_blocks
from skillapp.mcp.request import Json, McpRequest
from skillapp.mcp.results import encoded_tool_result, in_clients_revision, tool_result
from skillapp.mcp.streams import LARGEST_EVENT

_LINK_BYTES = 2_000


async def result_for(request: McpRequest, envelope: Json, version: ServedVersion | None = None) -> Json:
    revision = revision_of(request.headers)
    if type(envelope["data"]) is Encoded:
        without_files = version and replace(version, code=replace(version.code, read_files=dict))
        offloader = request.runtime.pipeline.large_results.offloader
        return await offloader.run(GRACE, encoded_tool_result, envelope, without_files, revision)
    streamed = request.progress is not None and request.progress.end()
    files: dict[str, Json] = {}
    if "files" in envelope:
        room = LARGEST_EVENT - len(encode_json(tool_result(envelope, version))) if streamed else INLINE_BYTES
        files = await file_blocks(request, envelope, room - _LINK_BYTES * len(envelope["files"]))
    result = in_clients_revision(tool_result(envelope, version, files), revision)
    if streamed and len(encode_json(result)) > LARGEST_EVENT and _repeats_structured(result):
        result["content"][0] = text_block("The result is too long to repeat as text. It is the structured content.")
    return result


def _repeats_structured(result: Json) -> bool:
    return "structuredContent" in result and result["content"][0].get("text") == as_json(result["structuredContent"])
