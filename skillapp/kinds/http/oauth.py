"""Asks for a token with OAuth's client credentials. This imports httpx2, so import it where it is first used."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import httpx2
from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error
from oauthlib.oauth2.rfc6749.parameters import parse_token_response

from skillapp.config.limits import KIB
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Reply
from skillapp.execution.http_client import USER_AGENT, guarded_transport, read_capped, require_allowed
from skillapp.execution.network_guard import Barred, Proxy
from skillapp.kinds.http.request import Unsendable
from skillapp.spec.schema.formatting import shortened

if TYPE_CHECKING:
    from skillapp.kinds.http.auth import Grant

_SECONDS = 10
_LONGEST_REPLY = 64 * KIB


async def fetch_token(grant: "Grant", allowed_hosts: Sequence[str], proxy: Proxy | None) -> tuple[str, float | None]:
    """The access token, and the seconds that it lasts if the server says. Raises `Unsendable`."""
    try:
        request = _request(grant)
        require_allowed(request.url.host, allowed_hosts)
        async with asyncio.timeout(_SECONDS), guarded_transport(proxy) as transport:
            response = await transport.handle_async_request(request)
            body = await read_capped(response, _LONGEST_REPLY)
    except Barred as error:
        raise Unsendable(
            Reply(Ending.NOT_STARTED, message=Message("No token was asked for: {error}", error=error))
        ) from None
    except Exception as error:
        raise _no_token(Message("gave no whole answer"), f"{type(error).__name__}: {error}".rstrip(": ")) from None
    return _read_token(response.status_code, body.decode(errors="replace"))


def _request(grant: "Grant") -> httpx2.Request:
    headers = {"user-agent": USER_AGENT, "accept": "application/json"}
    headers["content-type"] = "application/x-www-form-urlencoded"
    if not grant.in_body:
        headers["authorization"] = f"Basic {grant.basic}"
    form = BackendApplicationClient(grant.client_id).prepare_request_body(
        urlencode(grant.params),
        list(grant.scopes) or None,
        include_client_id=grant.in_body,
        client_secret=grant.client_secret if grant.in_body else None,
    )
    return httpx2.Request("POST", grant.token_url, headers=headers, content=form)


def _read_token(status: int, text: str) -> tuple[str, float | None]:
    """The reply's text is never shown, since it may hold a token that the call does not know to mask."""
    try:
        token = parse_token_response(text)
        value, lifetime = token["access_token"], float(token.get("expires_in") or 0)
    except OAuth2Error as error:
        said = (
            Message("no token")
            if error.error == "missing_token"
            else Message('the error "{error}"', error=shortened(str(error.error)))
        )
        raise _no_token(
            Message("answered with status {status} and {said}", status=status, said=said),
            shortened(str(error.description), 500),
        ) from None
    except (ValueError, TypeError, AttributeError, RecursionError):
        value, lifetime = None, 0
    if not (200 <= status < 300 and isinstance(value, str) and value.strip() and value.isprintable()):
        raise _no_token(Message("answered with status {status} and no token that can be used", status=status), "")
    return value.strip(), lifetime if lifetime > 0 else None


def _no_token(what: str, detail: str) -> Unsendable:
    message = Message("The token endpoint {what}, so the service was not called.", what=what)
    return Unsendable(Reply(Ending.UNREACHABLE, message=message, detail=detail))
