"""Tells what a file is when it is no skill, and says how its tools are brought in."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum

from skillapp.config.message import Message, comma_list, joined
from skillapp.spec.diagnostics import Problem


class Format(StrEnum):
    OPENAPI = "openapi"
    MCP_CONFIG = "mcp_config"
    SCRIPT = "script"
    PYTHON = "python"


_INTERPRETERS = {".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "sh", ".bash": "bash"}
_DOCUMENT_SUFFIXES = ("", ".json", ".jsonc", ".yaml", ".yml", ".txt")
_OPENAPI_VERSION = re.compile(rb"""(?:openapi["']?\s*:\s*["']?3|swagger["']?\s*:\s*["']?2)\.\d""")
_OPENAPI_PART = re.compile(rb"""(?:paths|webhooks|info)["']?\s*:""")
_SERVERS = re.compile(rb'"(?:mcpServers|servers)"\s*:\s*\{')
_SERVER_PART = re.compile(rb'"(?:mcpServers|command|url)"\s*:')
_PUBLIC_FUNCTION = re.compile(rb"^(?:async )?def (?!main\b|test_)[^\W_]\w*\([^)]*:", re.MULTILINE)
_PROJECT_FILE = re.compile(r"(^|/)(\.|tests?/|test_|conftest\.|setup\.|install\.)|\.(config|test|spec)\.")
_NAMED = 3


def format_of(name: str, content: bytes) -> Format | None:
    """It parses nothing, so that a file with a mistake still reaches the reader that can name the line."""
    suffix = _suffix(name)
    if suffix == ".py":
        return Format.PYTHON
    if suffix in _INTERPRETERS or content.startswith(b"#!"):
        return Format.SCRIPT
    return document_format(content) if suffix in _DOCUMENT_SUFFIXES else None


def document_format(content: bytes) -> Format | None:
    # Without its zero bytes a file in UTF-16 is recognized too, and its reader says how to save it.
    content = content.replace(b"\0", b"")
    if _OPENAPI_VERSION.search(content) and _OPENAPI_PART.search(content):
        return Format.OPENAPI
    return Format.MCP_CONFIG if _SERVERS.search(content) and _SERVER_PART.search(content) else None


def what_to_do(found: Format, path: str) -> Problem:
    """The refusal of a file that was given as a skill."""
    return Problem("error", _REASONS[found], path, fix=_way_in(found, posixpath.basename(path)))


def of_unused_files(files: Mapping[str, bytes], *, with_code: bool) -> Iterator[Problem]:
    """Warns of the files outside every skill that look like tools. Code counts only at the top two levels."""
    paths = defaultdict(list)
    for path in sorted(files):
        found = format_of(path, files[path])
        is_code = found in (Format.SCRIPT, Format.PYTHON)
        if found and (not is_code or (with_code and _may_be_a_tool(path, files[path], found))):
            paths[found].append(path)
    for found, (first, *others) in paths.items():
        names = comma_list(others[:_NAMED]) + ("…" if others[_NAMED:] else "")
        more = Message("The same holds for {names}.", names=names) if others else ""
        yield Problem("warning", _REASONS[found], first, fix=joined(_way_in(found, first), more))


def hint_for_address(url: str) -> str:
    """What to do with an address that git could not read, if it looks like something else."""
    path = url.partition("?")[0].rstrip("/").lower()
    if path.endswith((".json", ".yaml", ".yml", "/api-docs")):
        return Message(
            "If it is an OpenAPI document, give it to the Add skills page, or to `skill-console openapi import`."
        )
    if path.endswith(("/mcp", "/sse")):
        return Message("If it is an MCP server, give it to the Add skills page, or to `skill-console mcp import`.")
    return ""


_REASONS = {
    Format.OPENAPI: Message("This is an OpenAPI or Swagger document, which is imported as a source of its own."),
    Format.MCP_CONFIG: Message("This is a list of MCP servers, which are imported as sources of their own."),
    Format.SCRIPT: Message("This script is not a skill until a description says what it takes."),
    Format.PYTHON: Message("Nothing in this Python file is marked as a tool."),
}


def _way_in(found: Format, path: str) -> str:
    name = posixpath.basename(path)
    if found is Format.OPENAPI:
        return Message(
            "Give the file to the Add skills page, or run `skill-console openapi import NAME {path}`.", path=path
        )
    if found is Format.MCP_CONFIG:
        return Message(
            "Give the file to the Add skills page, or run `skill-console mcp import --config {path}`.", path=path
        )
    if found is Format.PYTHON:
        return Message(
            "Put `@skill` from `skillapp.sdk` on a function. Or publish the file by itself, and each public function"
            " with type annotations and a docstring becomes a skill."
        )
    interpreter = _INTERPRETERS.get(_suffix(name))
    return Message(
        "Put it in a folder with a SKILL.md that has a name, a description, its parameters and"
        " `command: [{command}]`, and publish that folder."
        " It gets its arguments as JSON on standard input, and prints its result.",
        command=f"{interpreter}, {name}" if interpreter else f"./{name}",
    )


def _may_be_a_tool(path: str, content: bytes, found: Format) -> bool:
    if path.count("/") > 1 or _PROJECT_FILE.search(path):
        return False
    return found is Format.SCRIPT or _PUBLIC_FUNCTION.search(content) is not None


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
