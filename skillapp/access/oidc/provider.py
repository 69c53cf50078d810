"""The provider's metadata and signing keys, held in memory and fetched by a thread of their own."""

import json
import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2
from joserfc import jwk, jws, jwt
from joserfc.errors import JoseError

from skillapp.access.authentication import KeysOutdated
from skillapp.config.message import Message
from skillapp.errors import Unauthenticated, Unavailable

logger = logging.getLogger(__name__)

TIMEOUT = 5
CLOCK_SKEW = 60
_SECONDS_BETWEEN_SEARCHES = 5
# Only signatures by a private key: with HS256, whoever knows the client's secret could sign.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]
_REGISTRY = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = 8192  # some providers put a certificate there


class ProviderUnavailable(Unavailable, KeysOutdated):
    def __init__(self, cause: str) -> None:
        super().__init__(Message("The identity provider cannot be used just now."), hint=Message("Try again shortly."))
        self.cause = cause


class UnknownSigningKey(Unauthenticated, KeysOutdated):
    def __init__(self) -> None:
        super().__init__(Message("The token is not signed by any of the issuer's keys."))


@dataclass(frozen=True)
class SigningKeys:
    published: list[Any]
    keys: list[jwk.Key] = field(compare=False)

    def verified(self, token: str) -> jwt.Token:
        """Checks the signature, and none of the claims."""
        header = unverified(token).header
        if header.get("alg") not in _ALGORITHMS:
            raise Unauthenticated(Message("The token is not signed with a private key."))
        for key in self.keys:
            if header.get("kid") in (None, key.kid) or key.kid is None:
                with suppress(JoseError, ValueError, TypeError):
                    return jwt.decode(token, key, registry=_REGISTRY)
        raise UnknownSigningKey


def unverified(token: str) -> jwt.Token:
    try:
        parts = jws.extract_compact(token.encode("ascii"), registry=_REGISTRY)
        header, claims = parts.headers(), json.loads(parts.payload)
    except (JoseError, ValueError, TypeError, RecursionError):
        header = claims = None  # type: ignore[assignment]
    if not (isinstance(header, dict) and isinstance(claims, dict)):
        raise Unauthenticated(Message("The token cannot be read as a signed JWT."))
    return jwt.Token(header, claims)


class Provider:
    def __init__(self, issuer: str) -> None:
        self.issuer = issuer
        """Once the metadata is read, it has a final slash if the provider writes one."""
        self.metadata: Mapping[str, Any] = {}
        self.keys: SigningKeys | None = None
        self.trouble = ""
        """Why the last fetch failed, if it did."""
        self._starting = threading.Lock()
        self._fetch: Future[None] | None = None
        self._next_search = 0.0

    def refresh(self) -> "Future[None]":
        """Starts a fetch, or joins the one under way. What was fetched earlier stays in use if it fails."""
        with self._starting:
            if self._fetch is None or self._fetch.done():
                self._fetch = Future()
                self._fetch.set_running_or_notify_cancel()  # one waiter's timeout must not cancel it for all
                threading.Thread(target=self._run, args=(self._fetch,), name="oidc", daemon=True).start()
            return self._fetch

    def search_for_key(self) -> "Future[None]":
        """Anybody can send a token with an unknown key, so those cause a fetch only now and then."""
        if self._fetch is not None and time.monotonic() < self._next_search:
            return self._fetch
        self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
        return self.refresh()

    def require_fresh(self) -> SigningKeys:
        """Blocks for a fetch, and raises `ProviderUnavailable` if that fails."""
        try:
            self.refresh().result(3 * TIMEOUT)
        except TimeoutError:
            raise ProviderUnavailable(Message("{url} answers too slowly.", url=self.issuer)) from None
        if self.trouble or self.keys is None:
            raise ProviderUnavailable(self.trouble)
        return self.keys

    def is_issuer(self, issuer: object) -> bool:
        return isinstance(issuer, str) and issuer.removesuffix("/") == self.issuer.removesuffix("/")

    def _run(self, fetch: "Future[None]") -> None:
        try:
            self._read()
            self.trouble = ""
        except Exception as error:
            trouble = error.cause if isinstance(error, ProviderUnavailable) else repr(error)
            if trouble != self.trouble:
                logger.warning("The identity provider cannot be used. %s", trouble)
            self.trouble = trouble
        fetch.set_result(None)

    def _read(self) -> None:
        with httpx2.Client(timeout=TIMEOUT) as client:
            metadata = get_json(client, f"{self.issuer.removesuffix('/')}/.well-known/openid-configuration")
            if not self.is_issuer(named := metadata.get("issuer")):
                cause = Message("It calls itself {named}, which SKILL_CONSOLE_OIDC_ISSUER must be.", named=named)
                raise ProviderUnavailable(cause)
            keys = _signing_keys(get_json(client, self.endpoint("jwks_uri", metadata)))
        self.issuer, self.metadata = metadata["issuer"], metadata
        if keys != self.keys:  # the same object stays, and with it the tokens that it has verified
            self.keys = keys

    def endpoint(self, name: str, metadata: Mapping[str, Any] | None = None) -> str:
        url = (metadata or self.metadata).get(name)
        schemes = ("https://",) if self.issuer.startswith("https:") else ("https://", "http://")
        if not (isinstance(url, str) and url.startswith(schemes)):
            raise ProviderUnavailable(Message("Its metadata has no secure address as {name}.", name=name))
        return url


def get_json(client: httpx2.Client, url: str) -> dict[str, Any]:
    try:
        reply = client.get(url, headers={"Accept": "application/json"})
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise unreachable(url, error) from None
    with suppress(ValueError):
        if reply.status_code == 200 and isinstance(document := reply.json(), dict):
            return document
    raise ProviderUnavailable(
        Message("{url} answered {status}, and not with the JSON that it should.", url=url, status=reply.status_code)
    )


def unreachable(url: str, error: Exception) -> ProviderUnavailable:
    cause = str(error).rstrip(".") or type(error).__name__
    return ProviderUnavailable(Message("{url} cannot be reached: {cause}.", url=url, cause=cause))


def _signing_keys(document: dict[str, Any]) -> SigningKeys:
    """One key of an unknown type must not spoil the others."""
    published, keys = document.get("keys"), []
    for key in published if isinstance(published, list) else ():
        with suppress(JoseError, ValueError, TypeError, LookupError):
            if key["kty"] != "oct" and key.get("use", "sig") == "sig":
                keys.append(jwk.import_key(key))
    if not keys:
        raise ProviderUnavailable(Message("It publishes no signing key."))
    return SigningKeys(list(published or ()), keys)
