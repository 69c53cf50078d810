"""Where access tokens are taken, every 401 says where to get one, whichever door it comes from."""

from collections.abc import Mapping
from typing import Any

from skillapp.access.oidc.protected_resource import challenge
from skillapp.calls.asgi import Scope, Send
from skillapp.calls.origin import origin_of

_HEADER = b"www-authenticate"


def with_challenge(send: Send, scope: Scope) -> Send:
    def send_with_challenge(message: Mapping[str, Any]) -> Any:
        return send(_challenged(message, scope) if message.get("status") == 401 else message)

    return send_with_challenge


def _challenged(message: Mapping[str, Any], scope: Scope) -> Mapping[str, Any]:
    asked = dict(scope["headers"])
    others = [(name, value) for name, value in message["headers"] if name.lower() != _HEADER]
    if len(others) == len(message["headers"]) or not (base := origin_of(scope)):
        return message
    value = challenge(base, scope["path"], has_credentials=b"authorization" in asked)
    return {**message, "headers": [*others, (_HEADER, value.encode())]}
