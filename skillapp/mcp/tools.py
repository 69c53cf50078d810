"""The tools of `/mcp`: one for each skill that the key may call."""

from collections.abc import Mapping
from typing import Any

from skillapp.catalog.snapshot import ServedSkill, ServedVersion
from skillapp.discovery.providers.formats import FORMATS
from skillapp.discovery.providers.tool_calls import with_original_keys
from skillapp.mcp.paging import page_of
from skillapp.mcp.replies import result_for
from skillapp.mcp.request import InvalidParams, Json, McpRequest
from skillapp.mcp.results import output_schema
from skillapp.spec.model import SkillSpec

INSTRUCTIONS = (
    "Each tool is one of this team's skills. A failed call says what was wrong, and whether to try again. "
    "Skills that are instructions to follow are the skill:// resources."
)


def list_tools(request: McpRequest, meta: Mapping[str, Any] | None, cursor: str | None) -> Json:
    """Lists the tools, and blocks. With a `query` in `meta`, it lists the skills that fit it, best first."""
    snapshot, asker, following = request.runtime.snapshot, request.asker(meta), None
    if asker.caller.query.strip() and not cursor:
        offers = request.runtime.discovery.skill_tools(
            snapshot, asker, "mcp", asker.caller.query, group=request.group
        ).offers
        specs = [offer.spec for offer in offers]
    else:
        versions = request.runtime.discovery.listed(snapshot, asker).in_group(request.group).callable.versions
        names, following = page_of(list(versions), cursor)
        specs = [versions[name].spec for name in names]
    tools = [definition(spec, has_user_id=bool(asker.caller.user_id)) for spec in specs]
    return {"tools": tools} | ({"nextCursor": following} if following else {})


async def call_tool(request: McpRequest, name: str, arguments: Json | None, meta: Mapping[str, Any] | None) -> Json:
    skill = request.runtime.snapshot.skills.get(name)
    answer = await request.call(name, with_original_keys(request.runtime.pipeline, name, arguments), meta)
    if answer.status == 404:
        raise InvalidParams(answer.envelope["error"]["message"], hint=answer.envelope["error"]["hint"])
    return await result_for(request, answer.envelope, _version_of(skill, answer.envelope["version"]) if skill else None)


def definition(spec: SkillSpec, *, has_user_id: bool = False) -> Json:
    tool = FORMATS["mcp"].tool(spec, has_user_id=has_user_id)
    if schema := output_schema(spec):
        tool["outputSchema"] = schema
    return tool


def _version_of(skill: ServedSkill, number: str | None) -> ServedVersion | None:
    return skill.canary.version if skill.canary and skill.canary.version.number == number else skill.stable
