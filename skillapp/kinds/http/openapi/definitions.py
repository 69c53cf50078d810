"""Writes the selected operations of a document as skill files, ready for an ordinary publish."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal, TooLarge
from skillapp.kinds.http.openapi.document import Document, Node, Unusable, mapping, sequence, text_of
from skillapp.kinds.http.openapi.inputs import Inputs
from skillapp.kinds.http.openapi.operations import NoServer, Operation, server_of, unknown_fields_of
from skillapp.kinds.http.openapi.schemas import is_on
from skillapp.kinds.http.openapi.security import credentials_for
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.paging import MOST_TOOLS
from skillapp.kinds.mcp.source import refusal_at
from skillapp.kinds.mcp.tools import as_yaml, represent_text, secrets_in
from skillapp.spec.diagnostics import Problem
from skillapp.spec.model import Effects
from skillapp.spec.schema.validators import encodable

_EFFECTS = dict.fromkeys(("GET", "HEAD", "OPTIONS"), Effects.READ) | dict.fromkeys(
    ("PUT", "DELETE"), Effects.IDEMPOTENT
)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """libyaml's writer, since a document can have a thousand large operations."""


_Dumper.add_representer(str, represent_text)


@dataclass(frozen=True)
class Written:
    """An operation's definition, or the error that keeps it from having one."""

    content: bytes = b""
    problems: list[Problem] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    """The secrets that the document asks for, each with a sentence on what to put in it."""
    hosts: frozenset[str] = frozenset()


def select(operations: Mapping[str, Operation], source: OpenApiSource) -> dict[str, Operation]:
    """Tags and single operations add up. With neither, all are selected."""
    tags, wanted = {tag.casefold() for tag in source.tags}, set(source.operations)
    selected = {
        name: each
        for name, each in operations.items()
        if not (tags or wanted) or wanted & {name, each.id, each.address} or tags & set(map(str.casefold, each.tags))
    }
    if len(selected) > MOST_TOOLS:
        reason = Message(
            "This would import {count:,} operations, and the limit is {limit:,}.", count=len(selected), limit=MOST_TOOLS
        )
        raise TooLarge(reason, hint=Message("Select some by tag or by operation.")).at("tags")
    return selected


def unknown_selection(operations: Mapping[str, Operation], source: OpenApiSource) -> Refusal | None:
    tags = {tag.casefold(): tag for each in operations.values() for tag in each.tags}
    if unknown := [tag for tag in source.tags if tag.casefold() not in tags]:
        known = comma_list(sorted(tags.values())[:50])
        hint = Message("Its tags include {known}.", known=known) if known else Message("The document uses no tags.")
        return refusal_at("tags", Message("No operation has the tag {tag!r}.", tag=unknown[0]), hint)
    names = {word for name, each in operations.items() for word in (name, each.id, each.address) if word}
    if unknown := [word for word in source.operations if word not in names]:
        reason = Message("The document has no operation {operation!r}.", operation=unknown[0])
        return refusal_at("operations", reason, Message("A dry run of all lists them."))
    return None


def write_definitions(
    document: Document, operations: Mapping[str, Operation], source: OpenApiSource, fetched_from: str = ""
) -> dict[str, Written]:
    """Raises a `Refusal` if none of the operations has a server."""
    written: dict[str, Written] = {}
    refused: dict[str, Unusable] = {}
    for name, operation in operations.items():
        try:
            written[name] = _write(document, name, operation, source, fetched_from)
        except Unusable as error:
            refused[name] = error
        except RecursionError:
            reason = Message("Its schemas are nested too deeply, or an `allOf` holds itself.")
            refused[name] = Unusable(reason, Message("The document's author must correct it."))
    errors = list(refused.values())
    if errors and not written and all(isinstance(error, NoServer) for error in errors):
        raise refusal_at("base_url", errors[0].reason, errors[0].fix)
    return {name: written.get(name) or _refused(document, each, refused[name]) for name, each in operations.items()}


def hosts_of(http: object) -> frozenset[str]:
    """The hosts to which the `http` section of a skill can send its secrets."""
    section = mapping(http)
    urls = [*sequence(section.get("instances")), mapping(section.get("auth")).get("token_url")]
    return frozenset(found[1].lower() for url in urls if (found := re.match(r"\w+://([^/?#]+)", text_of(url))))


def _write(document: Document, name: str, operation: Operation, source: OpenApiSource, fetched_from: str) -> Written:
    server = server_of(document, operation, base_url=source.base_url, fetched_from=fetched_from)
    if operation.method == "TRACE":
        raise Unusable(Message("The console does not send TRACE, whose reply would repeat the credentials."))
    credentials = credentials_for(document, operation, prefix=source.name, headers=source.headers, server=server)
    inputs = Inputs(document, operation, credentials)
    http = {
        "method": operation.method,
        "path": inputs.path,
        "instances": [server],
        "body": inputs.body,
        "headers": credentials.headers | ({"Content-Type": inputs.content_type} if inputs.content_type else {}),
        "query": inputs.query | credentials.query,
        "auth": credentials.auth,
    }
    fields = {
        "name": name,
        "description": _description(operation, source.name),
        "group": source.name,
        "tags": ["openapi", *operation.tags],
        "operation": operation.address,
        "effects": _EFFECTS.get(operation.method, Effects.WRITE).value,
        "secrets": sorted({*secrets_in(source.base_url, source.headers), *credentials.secrets}),
        "http": _given(http),
        "parameters": inputs.schema(),
    }
    problems = unknown_fields_of(document, operation)
    if shortened := inputs.schemas.shortened:
        reason = Message(
            "Its schemas are too large to give whole, so only the type of {name} is given and checked.",
            "Its schemas are too large to give whole, so only the types of {count:,} are given and checked.",
            count=len(shortened),
            name=shortened[0],
        )
        problems.append(Problem("warning", reason))
    return Written(as_yaml(encodable(_given(fields)), _Dumper), problems, credentials.secrets, hosts_of(http))


def _description(operation: Operation, service: str) -> str:
    summary, description = (
        text_of(operation.node.get(key)) or text_of(operation.path_item.get(key)) for key in ("summary", "description")
    )
    texts = [description] if description.casefold().startswith(summary.casefold()) else [summary, description]
    text = "\n\n".join(filter(None, texts)) or f"Calls {operation.address} of {service}."
    return f"Deprecated. {text}" if is_on(operation.node, "deprecated") else text


def _given(fields: Node) -> Node:
    return {key: value for key, value in fields.items() if value}


def _refused(document: Document, operation: Operation, error: Unusable) -> Written:
    line = document.line_of("paths", operation.path, operation.method.lower())
    reason = Message("{operation} cannot be imported. {reason}", operation=operation.address, reason=error.reason)
    return Written(problems=[Problem("error", reason, document.file, line, fix=error.fix)])
