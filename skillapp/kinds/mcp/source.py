"""Names the MCP server and the tools to import, and checks them before any request is sent."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.kinds.mcp.target import Sharing
from skillapp.kinds.mcp.tools import secrets_in
from skillapp.kinds.remote import CALLER_REFERENCE, REFERENCE, Auth, credential_faults, header_faults, url_fault
from skillapp.spec.model import SkillSpec

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,39}")
_CREDENTIAL = re.compile(r"authorization|cookie|api[-_]?key|token|secret", re.IGNORECASE)


class McpSource(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    name: str = Field(description="What the console calls the server. It is the group of its skills.")
    url: str = Field(description="Its Streamable HTTP or SSE endpoint.")
    headers: dict[str, str] = Field(
        default={}, description="A value may hold `${secrets.NAME}`, `${context.NAME}` and `${user_id}`."
    )
    listing_headers: dict[str, str] = Field(
        default={}, description="Sent only to list the tools, when there is no end user."
    )
    auth: Auth | None = Field(default=None, description="OAuth client credentials, or a user name and password.")
    session: Sharing = Field(
        default="user", description="With `shared`, end users share the server's session and its state."
    )
    prefix: str | None = Field(
        default=None, description="Begins each skill's name. By default, the server's name and `_`."
    )
    tools: list[str] = Field(default=[], description="Only these. By default, all.")

    @field_serializer("auth")
    def _given_fields(self, auth: Auth | None) -> dict[str, Any] | None:
        """A field of the other type of `auth` is refused, even when it is empty."""
        return auth.model_dump(exclude_defaults=True) if auth else None

    @property
    def skill_prefix(self) -> str:
        return f"{self.name}_" if self.prefix is None else self.prefix

    @property
    def secrets(self) -> list[str]:
        return secrets_in(self.url, self.headers, self.listing_headers, self.options)

    @property
    def options(self) -> dict[str, Any]:
        """What its skills' `mcp:` sections hold beside the URL and the headers."""
        return self.model_dump(include={"auth", "session"}, exclude_defaults=True, exclude_none=True)

    @property
    def takes_user_values(self) -> bool:
        return any(map(CALLER_REFERENCE.search, self.headers.values()))

    @property
    def headers_without_a_user(self) -> dict[str, str]:
        fixed = {name: value for name, value in self.headers.items() if not CALLER_REFERENCE.search(value)}
        return fixed | self.listing_headers

    def require_usable(self) -> None:
        require_source_name(self.name)
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,41}", self.skill_prefix):
            raise refusal_at(
                "prefix",
                Message("The prefix cannot begin a skill's name."),
                Message("Use up to 41 letters, digits, - and _."),
            )
        for tool in self.tools:
            require_plain("tools", tool)
        require_url("url", self.url, Message("The URL"))
        require_headers("headers", self.headers)
        for value in self.listing_headers.values():
            require_plain("listing_headers", value)
        require_headers("listing_headers", self.listing_headers)
        require_plain("auth", json.dumps(self.options, ensure_ascii=False))
        spec = SkillSpec(name=self.name, description="", kind="mcp", secrets=tuple(self.secrets))
        for _, reason, fix in credential_faults(spec, "mcp", self.headers | self.listing_headers, self.auth):
            raise refusal_at("auth", reason, fix)


def require_source_name(name: str) -> None:
    if not is_server_name(name):
        hint = Message("Use up to 40 letters, digits, hyphens and underscores, beginning with a letter.")
        raise refusal_at("name", Message("{name!r} cannot name a server.", name=name[:60]), hint)


def require_url(field: str, url: str, subject: str) -> None:
    require_plain(field, url)
    if reason := url_fault(REFERENCE.sub(lambda found: "1" if found.start() else "http://host", url), subject):
        raise refusal_at(field, reason)
    require_no_credential(field, parse_qsl(url.partition("?")[2]))


def require_headers(field: str, headers: dict[str, str]) -> None:
    for text in (*headers, *(CALLER_REFERENCE.sub("", value) for value in headers.values())):
        require_plain(field, text)
    for _, reason, fix in header_faults(field, headers):
        raise refusal_at(field, reason, fix)
    require_no_credential(field, headers.items())


def refusal_at(field: str, message: str, hint: str = "") -> Refusal:
    return Refusal(message, hint=hint).at(field)


def is_server_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def read_headers(lines: Iterable[str]) -> dict[str, str]:
    """Reads `Name: value` lines, as curl takes them."""
    headers = {}
    for number, line in enumerate(filter(str.strip, lines), start=1):
        name, colon, value = line.partition(":")
        if not colon:
            reason = Message("Header {number} has no colon.", number=number)
            raise refusal_at("headers", reason, Message("Write each as Name: value."))
        headers[name.strip()] = value.strip()
    return headers


def read_auth(lines: Iterable[str]) -> Auth | None:
    """Reads `field=value` lines, with `params.NAME` for a field of `params`. Raises pydantic's `ValidationError`."""
    fields: dict[str, Any] = {}
    params = {}
    for number, line in enumerate(lines, start=1):
        name, equals, value = map(str.strip, line.partition("="))
        if not equals:
            reason = Message("Field {number} of auth has no equals sign.", number=number)
            raise refusal_at("auth", reason, Message("Write each as field=value."))
        if name.startswith("params."):
            params[name.removeprefix("params.")] = value
        else:
            fields[name] = value
    return Auth.model_validate(fields | ({"params": params} if params else {})) if fields or params else None


def require_no_credential(field: str, pairs: Iterable[tuple[str, str]]) -> None:
    for name, value in pairs:
        if _CREDENTIAL.search(name) and not (REFERENCE.search(value) or CALLER_REFERENCE.search(value)):
            reason = Message("{name} holds a credential, which every viewer could read.", name=name)
            raise refusal_at(field, reason, Message("Keep it as a secret, and write ${{secrets.NAME}} in its place."))


def require_plain(field: str, text: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise refusal_at(field, Message("The URL, a header or a tool's name holds a character that is not text."))
    if "${" in REFERENCE.sub(lambda found: "" if found[1] == "secrets" else found[0], text):
        reason = Message("An import cannot fill in any ${{...}} but a secret.")
        raise refusal_at(
            field,
            reason,
            Message("Write ${{secrets.NAME}}, or the value. A header also takes ${{context.NAME}} and ${{user_id}}."),
        )
