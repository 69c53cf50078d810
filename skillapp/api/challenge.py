"""Where access tokens are taken, every 401 says where to get one, whichever door it comes from."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from skillapp.access.oidc.protected_resource import challenge
from skillapp.calls.asgi import Scope, Send

_HEADER = b"www-authenticate"


def with_challenge(send: Send, scope: Scope) -> Send:
    def send_with_challenge(message: Mapping[str, Any]) -> Any:
        return send(_challenged(message, scope) if message.get("status") == 401 else message)

    return send_with_challenge


def _challenged(message: Mapping[str, Any], scope: Scope) -> Mapping[str, Any]:
    asked = dict(scope["headers"])
    others = [(name, value) for name, value in message["headers"] if name.lower() != _HEADER]
    if len(others) == len(message["headers"]) or not (base := _base(scope, asked)):
        return message
    value = challenge(base, scope["path"], has_credentials=b"authorization" in asked)
    return {**message, "headers": [*others, (_HEADER, value.encode())]}


def _base(scope: Scope, headers: Mapping[bytes, bytes]) -> str:
    host = headers.get(b"host", b"").decode("latin-1")
    domain, _ = split_domain_port(host)
    is_allowed = domain and validate_host(domain, settings.ALLOWED_HOSTS)
    return settings.PUBLIC_URL or (f"{scope['scheme']}://{host}" if is_allowed else "")
