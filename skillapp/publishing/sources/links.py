"""Finds out what lies behind a web address: a git repository, a file, or else perhaps an MCP server."""

import asyncio
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed
from skillapp.access.policy_store import read_policy, read_proxy
from skillapp.access.secrets import read_secrets, secret_trouble
from skillapp.calllog.masking import mask
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Forbidden, Refusal, TooLarge
from skillapp.execution.network_guard import Barred, Proxy
from skillapp.kinds.http.request import Unsendable, fill_headers, fill_url
from skillapp.kinds.mcp.tools import secrets_in
from skillapp.kinds.remote import CALLER_REFERENCE
from skillapp.publishing.sources.files import Link, Repository
from skillapp.spec.diagnostics import unloadable
from skillapp.spec.sources.formats import Format, document_format, format_of
from skillapp.spec.sources.source_parsing import looks_like_git, parse_git_source

_SECONDS = 60
_ZIP = b"PK\3\4"
_NOT_FILES = ("text/event-stream", "text/html")


@dataclass(frozen=True)
class Download:
    name: str
    content: bytes

    @property
    def is_openapi(self) -> bool:
        is_code = self.content.startswith(_ZIP) or self.name.lower().endswith((".py", ".md"))
        return not is_code and document_format(self.content) is Format.OPENAPI


@dataclass(frozen=True)
class Unknown:
    """Neither a file nor a repository. An MCP server answers so."""

    status: int


def parse_address(text: str, ref: str = "", subfolder: str = "") -> Repository | Link:
    """An address is a repository at once if only git writes one so. Raises `Unloadable`."""
    if not looks_like_git(text):
        fix = Message("Give a whole address, such as https://example.com/team/skills.git.")
        raise unloadable(Message("This is not a git URL or a web address."), fix=fix)
    address = text.partition("?")[0]
    is_web = text.lower().startswith(("https://", "http://")) and "@" not in address
    if ref or subfolder or not is_web or "#" in text or address.rstrip("/").endswith(".git"):
        return Repository(parse_git_source(text, ref, subfolder))
    is_folder_page = "${" not in address and parse_git_source(address).url != address
    return Repository(parse_git_source(text)) if is_folder_page else Link(text)


def follow(link: Link, headers: Mapping[str, str], *, actor: Actor, team: str) -> Download | Repository | Unknown:
    names = secrets_in(link.url, headers)
    if names and not allowed(actor, Right.OPERATE, OfTeam(team)):
        raise Forbidden(
            Message("This import would send secrets to the URL."), hint=Message("An operator must make it.")
        )
    if trouble := secret_trouble(names, team):
        raise Refusal(Message("The import needs {what}.", what=trouble.what), hint=trouble.fix).at("headers")
    secrets = read_secrets(names, team)
    hosts, limit = read_policy().allowed_hosts, Limits.from_environment().archive_bytes
    import httpx2

    from skillapp.execution.http_client import BodyTooLarge, UnreadableBody

    try:
        sent = fill_headers(
            {name: value for name, value in headers.items() if not CALLER_REFERENCE.search(value)}, secrets
        )
        return asyncio.run(_follow(link, fill_url(link.url, secrets), sent, hosts, read_proxy(), limit))
    except BodyTooLarge:
        raise TooLarge(Message("The file is larger than the limit of {limit:,} bytes.", limit=limit)) from None
    except Unsendable as error:
        raise Refusal(error.reply.message).at("headers") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnreadableBody, Barred, TimeoutError) as error:
        cause = mask(str(error).rstrip("."), secrets.values()) or Message("it did not answer in time")
        message = Message("{url} could not be read: {cause}.", url=link.url, cause=cause)
        raise Refusal(message, hint=Message("Check the address, or download the file and add that.")) from None


async def _follow(
    link: Link, url: str, headers: dict[bytes, bytes], hosts: Sequence[str], proxy: Proxy | None, limit: int
) -> Download | Repository | Unknown:
    import httpx2

    from skillapp.execution.http_client import USER_AGENT, guarded_transport, read_capped, require_allowed

    async def check(request: Any) -> None:
        require_allowed(request.url.host, hosts)

    client = httpx2.AsyncClient(
        transport=guarded_transport(proxy),
        headers={b"user-agent": USER_AGENT.encode(), b"accept-encoding": b"gzip"} | headers,
        event_hooks={"request": [check]},
        # The person's headers are for the host that they named.
        follow_redirects=not headers,
        timeout=_SECONDS / 2,
        trust_env=False,
    )
    name = posixpath.basename(urlsplit(link.url).path)
    async with asyncio.timeout(_SECONDS), client:
        async with client.stream("GET", url) as reply:
            if reply.is_success and not reply.headers.get("content-type", "").startswith(_NOT_FILES):
                content = await read_capped(reply, limit)
                if (
                    content.startswith(_ZIP)
                    or name.lower().endswith(".md")
                    or format_of(name, content)
                    or document_format(content)
                ):
                    return Download(name, content)
        if "?" not in url and not headers:
            async with client.stream("GET", f"{url.rstrip('/')}/info/refs?service=git-upload-pack") as refs:
                kind = refs.headers.get("content-type", "")
                # A repository that is served as plain files has no media type of its own.
                if refs.is_success and kind.startswith(("application/x-git-", "application/octet-stream")):
                    return Repository(parse_git_source(link.url))
    return Unknown(reply.status_code)
