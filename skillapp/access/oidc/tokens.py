"""Checks access tokens from memory, and remembers each until it expires."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

from joserfc.errors import JoseError
from joserfc.jwt import JWTClaimsRegistry

from skillapp.access.actor import Actor
from skillapp.access.authentication import digest_of_key
from skillapp.access.oidc.claims import Claims, audiences_in, groups_in, is_access_token
from skillapp.access.oidc.provider import CLOCK_SKEW, Provider, ProviderUnavailable, SigningKeys, unverified
from skillapp.access.oidc.scopes import TokenScopes
from skillapp.config.settings import Settings
from skillapp.errors import Unauthenticated

MOST_REMEMBERED = 10_000
_LONGEST_SUBJECT = 200  # that of a `user_id`


@dataclass(slots=True)
class _Verified:
    keys: SigningKeys
    expires_at: float
    subject: str
    client: str
    groups: frozenset[str]
    reach: tuple[TokenScopes, Actor] | None = None
    """The actor, with the map that it was worked out from."""


class AccessTokens:
    def __init__(self, provider: Provider, settings: Settings) -> None:
        self._provider = provider
        self._audiences = {audience.removesuffix("/") for audience in settings.oidc_audience}
        self._client_id, self._groups_claim = settings.oidc_client_id, settings.oidc_groups_claim
        self._remembered: OrderedDict[str, _Verified] = OrderedDict()
        self._adding = threading.Lock()

    def actor(self, token: str, scopes: TokenScopes) -> Actor:
        """A token is verified again when the issuer's keys have changed, so a withdrawn key's tokens stop."""
        digest = digest_of_key(token)
        known = self._remembered.get(digest)
        if known is None or known.keys is not self._provider.keys:
            known = self._verify(token)
            with self._adding:
                self._remembered[digest] = known
                if len(self._remembered) > MOST_REMEMBERED:
                    self._remembered.popitem(last=False)
        if known.expires_at <= time.time():
            raise _expired()
        if (reach := known.reach) is None or reach[0] is not scopes:
            reach = known.reach = scopes, scopes.actor(self._provider.issuer, known.subject, known.client, known.groups)
        return reach[1]

    def _verify(self, token: str) -> _Verified:
        # What is wrong whoever signed it comes first, since an unknown signature makes the console fetch keys.
        read = unverified(token)
        self._check(read.header, read.claims)
        if (keys := self._provider.keys) is None:
            raise ProviderUnavailable(self._provider.trouble)
        claims = keys.verified(token).claims
        named = (claims.get(name) for name in ("client_id", "azp", "cid", "appid"))
        client = next((name for name in named if name and isinstance(name, str) and name.isprintable()), "unknown")
        groups = groups_in(claims, self._groups_claim) or frozenset()
        return _Verified(keys, claims["exp"], claims["sub"], client[:100], groups)

    def _check(self, header: Claims, claims: Claims) -> None:
        if not self._provider.is_issuer(claims.get("iss")):
            raise Unauthenticated("The token is from another issuer.", hint=f"Get one from {self._provider.issuer}.")
        if not any(audience.removesuffix("/") in self._audiences for audience in audiences_in(claims)):
            hint = f"Ask the issuer for one whose audience is {' or '.join(sorted(self._audiences))}."
            raise Unauthenticated("The token is for another audience.", hint=hint)
        if not is_access_token(header, claims, self._client_id):
            raise Unauthenticated("The token is not an access token.", hint="An ID token cannot be used here.")
        if "cnf" in claims:
            raise Unauthenticated("The token is bound to a key of its client.", hint="Ask for a plain bearer token.")
        if isinstance(claims.get("exp"), int | float) and claims["exp"] <= time.time():
            raise _expired()
        try:
            JWTClaimsRegistry(leeway=CLOCK_SKEW, exp={"essential": True}, sub={"essential": True}).validate(
                dict(claims)
            )
        except JoseError as error:
            raise Unauthenticated(f"The token cannot be used. {error.description}.") from None
        if not (0 < len(claims["sub"]) <= _LONGEST_SUBJECT and claims["sub"].isprintable()):
            raise Unauthenticated(f"The token's subject is not 1 to {_LONGEST_SUBJECT} printable characters.")


def _expired() -> Unauthenticated:
    return Unauthenticated("The token has expired.", hint="Get a new one from the issuer.")
