"""Which web pages may use the MCP server, and the CORS headers that tell their browsers so."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from skillapp.calls.asgi import Send
from skillapp.errors import Forbidden


def require_allowed_origin(headers: Mapping[bytes, bytes]) -> None:
    """A `*` among the allowed hosts lets the console be reached by any name, and admits no other site's pages."""
    origin = headers[b"origin"].decode("latin-1")
    address = origin.partition("://")[2].lower()
    host, _ = split_domain_port(address)
    is_same_origin = address == headers.get(b"host", b"").decode("latin-1").lower()
    allowed = [each for each in settings.ALLOWED_HOSTS if each != "*" or is_same_origin]
    if not (host and validate_host(host, allowed)):
        hint = "Name its host in SKILL_CONSOLE_ALLOWED_HOSTS."
        raise Forbidden(f"Requests from pages of {origin[:100]!r} are not allowed.", hint=hint)


def with_cors(send: Send, origin: bytes) -> Send:
    """Lets the page read every reply, refusals included."""
    added = [
        (b"access-control-allow-origin", origin),
        (b"access-control-expose-headers", b"WWW-Authenticate, Mcp-Session-Id"),
        (b"vary", b"Origin"),
    ]

    async def send_with_cors(message: Mapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *added]}
        await send(message)

    return send_with_cors


async def answer_preflight(send: Send, headers: Mapping[bytes, bytes]) -> None:
    """A browser sends a preflight without the key. It must let DELETE through, to be told 405."""
    allowed = [
        (b"access-control-allow-methods", b"POST, GET, DELETE"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
        (b"access-control-max-age", b"600"),
    ]
    await send({"type": "http.response.start", "status": 204, "headers": allowed})
    await send({"type": "http.response.body"})
