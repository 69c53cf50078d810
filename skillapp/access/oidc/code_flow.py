"""Sign-in by the authorization code flow, with PKCE, a state and a nonce."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from skillapp.access.oidc.claims import Claims, groups_in
from skillapp.access.oidc.identities import Person
from skillapp.access.oidc.provider import CLOCK_SKEW, TIMEOUT, Provider, UnknownSigningKey, get_json, unreachable
from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.errors import Forbidden, Unauthenticated

_NAME_CLAIMS = ("preferred_username", "email", "name")


def _random() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True)
class Attempt:
    """The browser keeps this while the person is at the provider."""

    redirect_uri: str
    next: str
    state: str = field(default_factory=_random)
    nonce: str = field(default_factory=_random)
    verifier: str = field(default_factory=_random)


def authorization_url(provider: Provider, attempt: Attempt) -> str:
    """Asks the provider first, so that one which is down gives the console's page and not the browser's."""
    provider.require_fresh()
    offers_groups = "groups" in (provider.metadata.get("scopes_supported") or ())
    scopes = read_settings().oidc_scopes.replace(",", " ").split() or ["profile", "email", *["groups"] * offers_groups]
    with _client(provider, attempt) as client:
        url, _ = client.create_authorization_url(
            provider.endpoint("authorization_endpoint"),
            state=attempt.state,
            code_verifier=attempt.verifier,
            nonce=attempt.nonce,
            scope=" ".join(dict.fromkeys(["openid", *scopes])),
        )
    return url


def person_of(provider: Provider, attempt: Attempt, answer: Claims) -> Person:
    """`answer` is the query that the provider sent the browser back with."""
    if "error" in answer or not answer.get("code"):
        raise _refused(answer.get("error_description") or answer.get("error") or "no code")
    if "iss" in answer and not provider.is_issuer(answer["iss"]):
        raise _invalid(Message("It is from another issuer."))
    if provider.keys is None:
        provider.require_fresh()
    tokens = _exchange(provider, attempt, answer["code"])
    claims, path = _id_claims(provider, attempt, tokens), read_settings().oidc_groups_claim
    if groups_in(claims, path) is None and provider.metadata.get("userinfo_endpoint"):
        claims = {**_user_info(provider, tokens, claims["sub"]), **claims}
    name = next((claims[key] for key in _NAME_CLAIMS if claims.get(key) and isinstance(claims[key], str)), "")
    return Person(provider.issuer.removesuffix("/"), claims["sub"], name, groups_in(claims, path))


def _client(provider: Provider, attempt: Attempt) -> OAuth2Client:
    settings = read_settings()
    offered = provider.metadata.get("token_endpoint_auth_methods_supported") or ()
    in_body = "client_secret_post" in offered and "client_secret_basic" not in offered
    method = "client_secret_post" if in_body else "client_secret_basic"
    return OAuth2Client(
        settings.oidc_client_id,
        settings.oidc_client_secret or None,
        method if settings.oidc_client_secret else "none",
        redirect_uri=attempt.redirect_uri,
        code_challenge_method="S256",
        timeout=TIMEOUT,
    )


def _exchange(provider: Provider, attempt: Attempt, code: str) -> Claims:
    url = provider.endpoint("token_endpoint")
    try:
        with _client(provider, attempt) as client:
            return client.fetch_token(url, grant_type="authorization_code", code=code, code_verifier=attempt.verifier)
    except AuthlibBaseError as error:
        raise _refused(f"{error.error}: {error.description or ''}".removesuffix(": ")) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError) as error:
        raise unreachable(url, error) from None


def _id_claims(provider: Provider, attempt: Attempt, tokens: Claims) -> dict[str, Any]:
    assert provider.keys is not None
    text = str(tokens.get("id_token"))
    expected = {"client_id": read_settings().oidc_client_id, "nonce": attempt.nonce}
    try:
        try:
            token = provider.keys.verified(text)
        except UnknownSigningKey:
            token = provider.require_fresh().verified(text)
        claims = CodeIDToken(token.claims, token.header, {"iss": {"value": provider.issuer}}, expected)
        claims.validate(leeway=CLOCK_SKEW)
    except Unauthenticated as refusal:
        raise _invalid(refusal.message) from None
    except JoseError as error:
        raise _invalid(f"{error.description or error.error}.") from None
    if not (0 < len(claims["sub"]) <= 255 and claims["sub"].isprintable()):
        raise _invalid(Message("Its subject is not 1 to 255 printable characters."))
    return claims


def _user_info(provider: Provider, tokens: Claims, subject: str) -> Claims:
    """A failure here stops the sign-in. It must not read as the loss of every group."""
    headers = {"Authorization": f"Bearer {tokens.get('access_token')}"}
    with httpx2.Client(timeout=TIMEOUT, headers=headers) as client:
        info = get_json(client, provider.endpoint("userinfo_endpoint"))
    if info.get("sub") != subject:
        raise _invalid(Message("Its user information is about someone else."))
    return info


def _refused(said: str) -> Forbidden:
    return Forbidden(
        Message("The identity provider did not sign you in."), hint=Message("It said: {said}", said=said[:300])
    )


def _invalid(cause: str) -> Forbidden:
    return Forbidden(Message("The identity provider's answer cannot be trusted."), hint=cause)
