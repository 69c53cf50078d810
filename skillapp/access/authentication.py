"""Checks API keys from memory."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from skillapp.access.actor import Actor
from skillapp.errors import Refusal, Unauthenticated

_HINT = "Send `Authorization: Bearer KEY`. An admin makes a key with `skill-console key create NAME --role agent`."


@dataclass(slots=True)
class KnownKey:
    actor: Actor
    expires_at: float | None
    used_at: float = field(default=0, compare=False)
    """The key's last use in this process. A timed job stores it, so that a call writes nothing for it."""


class KeysOutdated(Refusal):
    """A token could not be checked with the issuer's keys that are held. Newer ones may do."""


def access_token_in(authorization: str) -> str:
    """Returns the bearer's credential if it is shaped like a JWT. No API key has a dot."""
    scheme, _, credential = authorization.strip().partition(" ")
    return credential.strip() if "." in credential and scheme.lower() == "bearer" else ""


def digest_of_key(key: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def authenticate(keys: Mapping[str, KnownKey], authorization: str) -> Actor:
    scheme, _, key = authorization.strip().partition(" ")
    if scheme.lower() != "bearer" or not key:
        raise Unauthenticated("The request has no API key.", hint=_HINT)
    known = keys.get(digest_of_key(key.strip()))
    if known is None:
        raise Unauthenticated("The API key is unknown or has been revoked.", hint=_HINT)
    now = time.time()
    if known.expires_at is not None and known.expires_at <= now:
        raise Unauthenticated(f"The API key {known.actor.name} has expired.", hint="Ask an admin for a new one.")
    known.used_at = now
    return known.actor
