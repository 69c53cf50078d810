"""What tells an OAuth client where to get a token: the metadata of RFC 9728, and the challenge that points to it."""

from typing import Any

from skillapp.config.settings import read_settings

METADATA_PATH = "/.well-known/oauth-protected-resource"
RESOURCES = ("", "/mcp", "/mcp/", "/mcp/search", "/mcp/search/", "/api/v1")


def metadata(base: str, path: str, issuer: str) -> dict[str, Any]:
    """A client asks the issuer for a token whose audience is `resource`, so that is an audience whenever one fits."""
    settings, asked = read_settings(), base + path
    own = [each for each in settings.oidc_audience if f"{each}/".startswith(f"{base}/")]
    above = [each for each in own if f"{asked}/".startswith(f"{each.removesuffix('/')}/")]
    document = {
        "resource": max(above, key=len, default=own[0] if own and not path else asked),
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
        "resource_name": "Skill Console",
    }
    return document | ({"scopes_supported": _scopes()} if _scopes() else {})


def challenge(base: str, path: str, *, has_credentials: bool) -> str:
    """Returns the `WWW-Authenticate` header of a 401."""
    resource = path if path in RESOURCES else "/api/v1" if path.startswith("/api/v1/") else ""
    terms = {
        "error": "invalid_token" if has_credentials else "",
        "resource_metadata": base + METADATA_PATH + resource,
        "scope": " ".join(_scopes()),
    }
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in terms.items() if value)


def _scopes() -> list[str]:
    return read_settings().oidc_token_scopes.replace(",", " ").split()
