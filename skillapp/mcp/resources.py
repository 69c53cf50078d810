"""Instruction skills, as `skill://` resources and through the Skills extension. A call's file is a resource too."""

import base64
import mimetypes
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from mcp import types
from mcp.extensions.skills.catalog import SkillCatalog
from mcp.extensions.skills.types import GetSkillRequestParams, GetSkillResult, ListSkillsResult, Skill, SkillResource

from skillapp.catalog.snapshot import ServedVersion
from skillapp.discovery.agent_skills import DEFINITION, Package, as_text, by_standard_name
from skillapp.discovery.reads import count_read
from skillapp.errors import NotFound
from skillapp.mcp.files import file_contents, file_id_of
from skillapp.mcp.paging import page_of
from skillapp.mcp.request import InvalidParams, McpRequest
from skillapp.mcp.sdk_handler import handler
from skillapp.models.threads import in_thread
from skillapp.spec.serving import served_description

_SCHEME = "skill://"
_MARKDOWN = "text/markdown"


@handler
async def list_resources(request: McpRequest, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
    versions = _instruction_skills(request, params)
    names, following = page_of(sorted(versions), params.cursor)
    found = [
        types.Resource(
            uri=_uri(name), name=name, description=served_description(versions[name].spec), mime_type=_MARKDOWN
        )
        for name in names
    ]
    return types.ListResourcesResult(resources=found, next_cursor=following)


@handler
async def list_templates(
    request: McpRequest, params: types.PaginatedRequestParams
) -> types.ListResourceTemplatesResult:
    if params.cursor:
        raise InvalidParams(f"{params.cursor[:60]!r} is not a cursor.", hint="This list has one page.")
    template = types.ResourceTemplate(
        uri_template=_SCHEME + "{name}/{+path}", name="skill-file", description="A file of an instruction skill."
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


@handler
async def read_resource(request: McpRequest, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    if file_id_of(params.uri):
        return types.ReadResourceResult.model_validate({"contents": [await file_contents(request, params.uri)]})
    version, path = _locate(request, params)
    content = await in_thread(lambda: _package(request, version)[0].read(path))
    if path == DEFINITION:
        await in_thread(count_read, version, request.actor)
    return types.ReadResourceResult(contents=[_contents(params.uri, path, content)])


@handler
async def list_skills(request: McpRequest, params: types.PaginatedRequestParams) -> ListSkillsResult:
    versions = _instruction_skills(request, params)
    names, following = page_of(sorted(versions), params.cursor)
    entries = await in_thread(lambda: [_entry(request, versions[name]) for name in names])
    return ListSkillsResult(skills=entries, next_cursor=following)


@handler
async def get_skill(request: McpRequest, params: GetSkillRequestParams) -> GetSkillResult:
    entry = await in_thread(_entry, request, _locate(request, params)[0])
    if entry.uri != params.uri:
        raise InvalidParams(f"{params.uri[:200]!r} is not a skill.", hint=f"Did you mean {entry.uri}?")
    return GetSkillResult(skill=entry)


def _instruction_skills(request: McpRequest, params: types.RequestParams) -> dict[str, ServedVersion]:
    return by_standard_name(
        request.runtime.discovery.listed(request.runtime.snapshot, request.asker(params.meta)).versions.values()
    )


def _locate(
    request: McpRequest, params: types.ReadResourceRequestParams | GetSkillRequestParams
) -> tuple[ServedVersion, str]:
    name, _, path = params.uri.removeprefix(_SCHEME).partition("/")
    version = _instruction_skills(request, params).get(name)
    if version is None or not params.uri.startswith(_SCHEME):
        raise NotFound(f"There is no resource {params.uri[:200]!r}.", hint="List them with resources/list.")
    return version, unquote(path)


def _uri(name: str, path: str = DEFINITION) -> str:
    # Hosts also make these from the links in SKILL.md, so no more is escaped than must be.
    return f"{_SCHEME}{name}/" + quote(path, safe="/!$&'()*+,;=:@")


def _entry(request: McpRequest, version: ServedVersion) -> Skill:
    package, front_matter = _package(request, version)
    files = [
        SkillResource(uri=_uri(package.name, path), digest=f"sha256:{file.digest}", size=file.size)
        for path, file in package.files.items()
    ]
    return Skill(uri=_uri(package.name), frontmatter=front_matter, resources=files)


def _package(request: McpRequest, version: ServedVersion) -> tuple[Package, dict[str, Any]]:
    """Hosts parse SKILL.md again, and drop a skill whose front matter they read otherwise. The SDK has their rules."""
    package = request.runtime.discovery.package_of(version)
    if (front_matter := _as_hosts_read(package.name, package.definition)) is None:
        package = package.rewritten()
        front_matter = _as_hosts_read(package.name, package.definition)
    return package, front_matter or {}


@lru_cache(maxsize=256)
def _as_hosts_read(name: str, definition: bytes) -> dict[str, Any] | None:
    try:
        return SkillCatalog({f"{name}/{DEFINITION}": definition}).skills[_uri(name)].frontmatter
    except ValueError:
        return None


def _contents(uri: str, path: str, content: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    media_type = _MARKDOWN if path.lower().endswith(".md") else mimetypes.guess_type(path)[0]
    if (text := as_text(content)) is not None:
        return types.TextResourceContents(uri=uri, mime_type=media_type or "text/plain", text=text)
    blob = base64.b64encode(content).decode()
    return types.BlobResourceContents(uri=uri, mime_type=media_type or "application/octet-stream", blob=blob)
