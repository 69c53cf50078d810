"""Local MCP servers as sources. Reading one starts it in the sandbox, in the version that its import locked."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings
from pydantic import ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import allowed
from skillapp.catalog.folders import folder_refusal
from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal
from skillapp.execution.attempt import Code
from skillapp.execution.options import WorkerOptions
from skillapp.execution.sandbox import is_shown, isolation_in_force, on_disk
from skillapp.kinds.mcp.local.host_files import find_host_files
from skillapp.kinds.mcp.local.runner import list_tools
from skillapp.kinds.mcp.local.source import LocalSource, address_of, require_usable_folders
from skillapp.kinds.mcp.local.target import LOCK_FILES, LocalTarget, Program, started_by
from skillapp.kinds.mcp.tools import DEFINITION, Tool, definition_with, effects_of
from skillapp.models.catalog import Version
from skillapp.models.sources import Source
from skillapp.publishing.publish import new_probe
from skillapp.publishing.sources.base import Offer
from skillapp.publishing.sources.mcp_import import McpServerType, listed_with_secrets, offer_of
from skillapp.spec.diagnostics import Problem, Unloadable
from skillapp.spec.files import Files, digest_of_files
from skillapp.spec.model import Effects, SkillSpec


class LocalMcp(McpServerType[LocalSource]):
    name = "local-mcp"
    label = Message("Local MCP server")
    terms = LocalSource
    runs_programs = True
    right = Right.OPERATE

    def address(self, terms: LocalSource) -> str:
        return terms.address

    def check(self, terms: LocalSource) -> None:
        require_usable_folders("read", terms.read, worker_options())
        require_usable_folders("write", terms.write, worker_options())

    def authorize(self, terms: LocalSource, actor: Actor, team: str) -> None:
        """A program on the machine is shown to its server or copied, so naming one is a way to read files too."""
        if allowed(actor, Right.OPERATE):
            return
        host = find_host_files(terms.command, terms.cwd, worker_options(), installed=bool(terms.packages))
        known = Source.objects.filter(name=terms.name, team=team).first()
        is_known = known is not None and known.terms.get("command") == terms.command
        copied = [] if is_known else [word for word in terms.command[1:] if Path(word).name in host.files]
        if refusal := folder_refusal([*terms.read, *host.read, *copied], terms.write, team, actor):
            raise refusal

    def read(self, terms: LocalSource, team: str) -> Offer:
        """A newer package is code that no operator has agreed to run, so only an import looks for one."""
        locked = stored_lock(terms)
        if terms.packages and not locked:
            reason = Message("No version holds the packages of {name} any longer.", name=terms.name)
            raise Refusal(reason, hint=Message("Import its file again."))
        return read_local(terms, team, locked, {})

    def address_in(self, spec: SkillSpec) -> str:
        try:
            target = LocalTarget.model_validate(spec.mcp)
        except ValidationError:
            return str((spec.mcp or {}).get("url", ""))
        # A script that was copied into the version has lost the path that it was imported from.
        return address_of(target) if target.packages else ""


def worker_options() -> WorkerOptions:
    return WorkerOptions.from_environment(hidden=(settings.HOME,))


def stored_lock(terms: LocalSource) -> Files:
    """Returns the lock of an earlier import of the same packages, so that a dependency's release is no change."""
    versions = Version.objects.filter(source=f"{LocalMcp.scheme}:{terms.name}").order_by("-pk")
    for version in versions.iterator(100) if terms.packages else ():
        if (version.spec.mcp or {}).get("packages") == terms.packages:
            return {path: content for path, content in version.read_files().items() if path in LOCK_FILES}
    return {}


def read_local(terms: LocalSource, team: str, locked: Files, unstored: Mapping[str, str]) -> Offer:
    """`unstored` has the values of secrets that this import has yet to store."""
    options = worker_options()
    host = find_host_files(terms.command, terms.cwd, options, installed=bool(locked))
    read = sorted({*terms.read, *host.read} - set(terms.write))
    fields = terms.model_dump(include=set(Program.model_fields)) | {"command": host.command, "read": read}
    program, files = Program.model_validate(fields), {**locked, **host.files}
    spec = started_by(program, SkillSpec(name=terms.name, description="", kind=LocalMcp.kind), files)
    notes = list(_notes(terms, program, host.read, options))
    try:
        new_probe().install(files, spec)
        code = Code(digest_of_files(files), spec, lambda: files)
        listing = listed_with_secrets(
            terms.secrets, team, unstored, lambda secrets, _: list_tools(code, secrets, settings.CACHE, options)
        )
    except Unloadable as error:
        raise Refusal(error.problems[0].reason, code="MCP_SERVER_FAILED", hint=error.problems[0].fix) from None
    except Refusal as refusal:
        refusal.hint = next((note.message for note in notes if note.fix), refusal.hint)
        raise
    holds_nothing = not terms.secrets and all(effects_of(tool) is Effects.READ for tool in listing.tools.values())
    session = terms.session or ("shared" if holds_nothing else "user")
    section = program.model_dump(exclude_defaults=True) | {"session": session}
    write = partial(_files, terms, section, files)
    offer = offer_of(listing, terms.tools, terms.skill_prefix, terms.name, write)
    return replace(offer, problems=[*offer.problems, *notes])


def _files(terms: LocalSource, section: dict[str, object], files: Files, name: str, tool: Tool) -> Files:
    section = section | {"tool": tool["name"]}
    if isinstance(execution := tool.get("execution"), dict) and execution.get("taskSupport") == "required":
        section["task"] = True
    definition = definition_with(tool, section, terms.secrets, name=name, group=terms.name)
    return {**files, DEFINITION: definition}


def _notes(terms: LocalSource, program: Program, own: list[str], options: WorkerOptions) -> Iterator[Problem]:
    if own:
        reason = Message(
            "{name} runs from {paths}, which it may read. A change there reaches its skills without a new version.",
            name=terms.name,
            paths=comma_list(own),
        )
        yield Problem("warning", reason)
    if not isolation_in_force(options).sandboxed:
        reason = Message("{name} runs with no sandbox, so it can read all that the console can.", name=terms.name)
        yield Problem("warning", reason)
        return
    given = [*program.read, *program.write]
    for word in dict.fromkeys([*(word.rpartition("=")[2] for word in program.command[1:]), program.cwd]):
        path = Path(word)
        is_given = any(path.is_relative_to(folder) or Path(folder).is_relative_to(path) for folder in given)
        if path.is_absolute() and on_disk(path) and not is_given and not is_shown(path, options):
            reason = Message("{name} is told of {path}, which the sandbox hides.", name=terms.name, path=word)
            fix = Message(
                "Give it the folder to read or to write, as with --read {name}={path}.", name=terms.name, path=word
            )
            yield Problem("warning", reason, fix=fix)
