"""Remote MCP servers as sources, and how any MCP server's listing becomes definitions."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from skillapp.access.policy_store import read_policy, read_proxy
from skillapp.access.secrets import read_secrets, secret_trouble
from skillapp.calllog.masking import mask
from skillapp.catalog.lookup import get_version
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal
from skillapp.kinds.mcp.kind import McpKind
from skillapp.kinds.mcp.listing import fetch_tools
from skillapp.kinds.mcp.local.source import LocalSource
from skillapp.kinds.mcp.paging import Listing
from skillapp.kinds.mcp.source import McpSource, refusal_at
from skillapp.kinds.mcp.tools import DEFINITION, Tool, definition_of, parameter_names, skill_names, tool_fault
from skillapp.models.catalog import Skill, Version
from skillapp.publishing.report import ReportedProblem, ReportedSkill
from skillapp.publishing.sources.base import Definition, Offer, SourceType
from skillapp.publishing.sources.import_report import warning
from skillapp.spec.diagnostics import Problem
from skillapp.spec.files import digest_of_files
from skillapp.spec.model import SkillSpec

Terms = TypeVar("Terms", bound=McpSource | LocalSource)
_USER_ID = re.compile(r"user[-_]?id", re.IGNORECASE)


@dataclass(frozen=True)
class McpDefinition(Definition):
    parameters: Collection[str] = ()


class McpServerType(SourceType[Terms]):
    """The part that remote and local servers have in common."""

    scheme = "mcp"
    icon = "plug"
    kind = McpKind.name

    def secrets(self, terms: Terms) -> list[str]:
        return terms.secrets

    def check_offer(self, terms: Terms, offer: Offer) -> None:
        if unknown := sorted(set(terms.tools).difference(offer.tools)):
            raise refusal_at(
                "tools",
                Message("{name} has no tool named {unknown}.", name=terms.name, unknown=comma_list(unknown)),
                Message("A dry run of all lists them."),
            )

    def tool_of(self, spec: SkillSpec) -> str:
        return str((spec.mcp or {}).get("tool", ""))

    def describe(self, reported: ReportedSkill, definition: Definition, earlier: Skill | None) -> None:
        if isinstance(definition, McpDefinition):
            reported.problems += _user_id_warnings(reported, definition.parameters, earlier)


class RemoteMcp(McpServerType[McpSource]):
    name = "mcp"
    label = Message("MCP server")
    terms = McpSource

    def address(self, terms: McpSource) -> str:
        return terms.url

    def check(self, terms: McpSource) -> None:
        terms.require_usable()

    def read(self, terms: McpSource, team: str) -> Offer:
        return read_remote(terms, team, {})

    def address_in(self, spec: SkillSpec) -> str:
        return str((spec.mcp or {}).get("url", ""))


def read_remote(source: McpSource, team: str, unstored: Mapping[str, str]) -> Offer:
    def fetch(secrets: Mapping[str, str], hide: Callable[[str], None]) -> Listing:
        return fetch_tools(source, secrets, read_policy().allowed_hosts, Limits.from_environment(), read_proxy(), hide)

    listing = listed_with_secrets(source.secrets, team, unstored, fetch)
    return offer_of(listing, source.tools, source.skill_prefix, source.name, partial(_files, source))


def offer_of(
    listing: Listing,
    selected: Collection[str],
    prefix: str,
    name: str,
    write: Callable[[str, Tool], Mapping[str, bytes]],
) -> Offer:
    """`selected` is empty for all tools. `write` makes a skill's files from its name and its tool."""
    skills: dict[str, Definition] = {}
    for called, skill in skill_names(
        [each for each in listing.tools if not selected or each in selected], prefix
    ).items():
        tool = listing.tools[called]
        if fault := tool_fault(tool):
            problem = Problem("error", fault, fix=Message("The server's author must correct it."))
            skills[skill] = Definition(called, {}, [problem])
        else:
            skills[skill] = McpDefinition(called, write(skill, tool), parameters=parameter_names(tool))
    problems = []
    if listing.nameless:
        reason = Message(
            "Entries in the listing that have no name are left out: {nameless}.", nameless=listing.nameless
        )
        problems.append(Problem("warning", reason))
    if not listing.complete:
        reason = Message(
            "{name} never ends its listing, so tools may be missing, and none is taken for gone.", name=name
        )
        fix = Message("The server should leave out `nextCursor` on its last page.")
        problems.append(Problem("warning", reason, fix=fix))
    return Offer(skills, set(listing.tools), problems, listing.complete)


def listed_with_secrets(
    names: Collection[str],
    team: str,
    unstored: Mapping[str, str],
    fetch: Callable[[Mapping[str, str], Callable[[str], None]], Listing],
) -> Listing:
    """`unstored` has the secrets that this import brings. `fetch` gets all the values, and a way to mask more."""
    if trouble := secret_trouble(set(names) - unstored.keys(), team):
        raise Refusal(Message("The import needs {what}.", what=trouble.what), hint=trouble.fix)
    secrets = {**read_secrets(names, team), **unstored}
    hidden = list(secrets.values())
    try:
        return fetch(secrets, hidden.append)
    except Refusal as refusal:
        masked = mask(refusal.message, hidden)
        message = refusal.message if masked == refusal.message else masked
        raise type(refusal)(message, code=refusal.code, hint=refusal.hint) from None


def _files(source: McpSource, name: str, tool: Tool) -> dict[str, bytes]:
    return {DEFINITION: _definition(source, name, tool)}


def _definition(source: McpSource, name: str, tool: Tool) -> bytes:
    """Release 1.0.0 let the caller's id fill a `user_id`. Such a version stands until its tool changes."""
    write = partial(
        definition_of,
        tool,
        name=name,
        group=source.name,
        url=source.url,
        headers=source.headers,
        options=source.options,
    )
    current, by_convention = write(), write(guard_user_id=False)
    if current == by_convention:
        return current
    newest = Version.objects.filter(skill__name=name).order_by("pk").values_list("digest", flat=True).last()
    return by_convention if newest == digest_of_files({DEFINITION: by_convention}) else current


def _user_id_warnings(
    reported: ReportedSkill, names: Collection[str], earlier: Skill | None
) -> Iterator[ReportedProblem]:
    bound = earlier.overrides.get("user_parameter") if earlier else None
    if bound and bound not in names:
        reason = Message(
            'An operator bound "{bound}" to the caller, and this version has no such parameter.', bound=bound
        )
        yield warning(reason, Message("Choose again on the skill's Runtime tab."))
    elif bound is not None:
        return
    elif earlier and reported.status == "unchanged":
        if get_version(earlier, reported.version or "").spec.takes_caller_user_id:
            reason = Message('The caller\'s own id replaces what a model sends as "user_id".')
            yield warning(reason, Message("An operator can keep or end that on the skill's Runtime tab."))
    else:
        for name in filter(_USER_ID.fullmatch, names):
            fix = Message("If it must be the caller's own id, an operator can bind it on the skill's Runtime tab.")
            yield warning(Message('A model chooses "{name}", so it can name any user.', name=name), fix)
