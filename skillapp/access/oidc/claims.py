"""Reads the claims that providers write in different ways."""

from collections.abc import Mapping
from typing import Any

Claims = Mapping[str, Any]


def groups_in(claims: Claims, path: str) -> frozenset[str] | None:
    """Returns None when the claim is absent. A string is one group: a group's name may hold spaces and commas."""
    value = _at(claims, path)
    if value is None:
        return None
    # Zitadel sends an object whose keys are the roles.
    names = value if isinstance(value, list | dict) else [value]
    return frozenset(str(name) for name in names if type(name) in (str, int) and name != "")


def _at(value: Any, path: str) -> Any:
    """A key may hold dots itself, as in `https://example.com/groups` or `resource_access.my.client.roles`."""
    if not isinstance(value, Mapping):
        return None
    if path in value:
        return value[path]
    below = (_at(value[key], path[len(key) + 1 :]) for key in value if path.startswith(f"{key}."))
    return next((found for found in below if found is not None), None)


def is_access_token(header: Claims, claims: Claims, client_id: str) -> bool:
    """Tells an access token from the other things that a provider signs with the same key, ID tokens above all."""
    kind = str(header.get("typ", "jwt")).lower().removeprefix("application/")
    if kind != "jwt":
        return kind == "at+jwt"
    if said := claims.get("token_use") or claims.get("typ"):  # Cognito and Keycloak
        return str(said).lower() in ("access", "bearer")
    if claims.keys() & {"nonce", "at_hash", "c_hash", "events"}:
        return False
    # An ID token is addressed to a client, and has no scope.
    to_client = {client_id, str(claims.get("azp"))}.intersection(audiences_in(claims))
    return not to_client or bool(claims.keys() & {"scope", "scp"})


def audiences_in(claims: Claims) -> list[str]:
    audience = claims.get("aud")
    return [each for each in (audience if isinstance(audience, list) else [audience]) if isinstance(each, str)]
