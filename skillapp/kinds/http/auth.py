"""Gives the requests of HTTP and MCP skills their `Authorization`, from the skill's `auth`."""

import asyncio
import base64
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from urllib.parse import quote

from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply
from skillapp.execution.network_guard import Proxy
from skillapp.kinds.http.request import Unsendable, fill, fill_url
from skillapp.kinds.remote import Auth

Headers = dict[bytes, bytes]
_GRANTS_KEPT = 1024
_RENEW_EARLY = 30


@dataclass(frozen=True, repr=False)
class Grant:
    """An OAuth `auth` with its secrets filled in. Skills with equal ones share a token."""

    token_url: str
    client_id: str
    client_secret: str
    scopes: tuple[str, ...]
    params: tuple[tuple[str, str], ...]
    in_body: bool

    @property
    def basic(self) -> str:
        """OAuth has both halves percent-encoded first (RFC 6749, section 2.3.1)."""
        return _basic(quote(self.client_id, safe=""), quote(self.client_secret, safe=""))


@dataclass(frozen=True)
class _Token:
    value: str = field(repr=False)
    renew_at: float


class Authorizer:
    """Holds the tokens of one event loop."""

    def __init__(self) -> None:
        self._tokens: dict[Grant, _Token] = {}
        self._fetches: dict[Grant, asyncio.Task[str | Reply]] = {}

    async def run(self, job: Job, auth: Auth | None, send: Callable[[Headers], Awaitable[Reply]]) -> Reply:
        """Calls `send` with the headers to add. If the service refuses a token, it does so once more with a new one."""
        if auth is None:
            return await send({})
        deadline, refused = monotonic() + job.timeout, ""
        while True:
            try:
                async with asyncio.timeout(deadline - monotonic()):
                    credential = await self._credential(auth, job.environment, job.allowed_hosts, job.proxy, refused)
            except Unsendable as error:
                return error.reply
            except TimeoutError:
                return Reply(Ending.UNREACHABLE, message=Message("The token endpoint did not answer in time."))
            job.hide(credential)
            if job.too_late():
                return Reply(
                    Ending.NOT_STARTED, message=Message("The call's time ran out while it waited for a token.")
                )
            reply = await send(_header(auth, credential))
            if refused or auth.type == "basic" or not reply.unauthorized:
                return reply
            refused = credential

    async def headers(
        self, auth: Auth | None, environment: Mapping[str, str], allowed_hosts: Sequence[str], proxy: Proxy | None
    ) -> Headers:
        """The headers to add to a request that is no call. Raises `Unsendable`."""
        return _header(auth, await self._credential(auth, environment, allowed_hosts, proxy)) if auth else {}

    async def _credential(
        self,
        auth: Auth,
        environment: Mapping[str, str],
        allowed_hosts: Sequence[str],
        proxy: Proxy | None,
        refused: str = "",
    ) -> str:
        if auth.type == "basic":
            return _basic(fill(auth.username, environment), fill(auth.password, environment))
        grant = _grant(auth, environment)
        if token := self._tokens.get(grant):
            if token.value != refused and monotonic() < token.renew_at:
                return token.value
            del self._tokens[grant]
        if grant not in self._fetches:
            self._fetches[grant] = asyncio.create_task(self._fetch(grant, allowed_hosts, proxy))
        # Other calls wait for the same fetch, so one whose time runs out must not cancel it.
        fetched = await asyncio.shield(self._fetches[grant])
        if isinstance(fetched, Reply):
            raise Unsendable(replace(fetched))
        return fetched

    async def _fetch(self, grant: Grant, allowed_hosts: Sequence[str], proxy: Proxy | None) -> str | Reply:
        try:
            fetch_token = await asyncio.to_thread(_import_client)
            asked = monotonic()
            value, lifetime = await fetch_token(grant, allowed_hosts, proxy)
        except Unsendable as error:
            return error.reply
        finally:
            del self._fetches[grant]
        usable = math.inf if lifetime is None else lifetime - min(_RENEW_EARLY, lifetime / 10)
        self._tokens[grant] = _Token(value, asked + usable)
        if len(self._tokens) > _GRANTS_KEPT:
            del self._tokens[next(iter(self._tokens))]
        return value


def _import_client() -> Callable[[Grant, Sequence[str], Proxy | None], Awaitable[tuple[str, float | None]]]:
    """The import takes long enough to hold up other calls, so a thread does this."""
    from skillapp.kinds.http.oauth import fetch_token

    return fetch_token


def _grant(auth: Auth, environment: Mapping[str, str]) -> Grant:
    return Grant(
        fill_url(auth.token_url, environment),
        fill(auth.client_id, environment),
        fill(auth.client_secret, environment),
        tuple(auth.scopes),
        tuple((name, fill(value, environment)) for name, value in auth.params.items()),
        auth.client_auth == "body",
    )


def _basic(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def _header(auth: Auth, credential: str) -> Headers:
    return {b"authorization": f"{'Basic' if auth.type == 'basic' else 'Bearer'} {credential}".encode()}
