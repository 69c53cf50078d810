"""The address at which callers reach the console."""

from contextvars import ContextVar

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from skillapp.calls.asgi import Scope, current_connection

stored_origin: ContextVar[str] = ContextVar("stored_origin", default="")
"""For a stored call that runs later, this is the origin of the request that made it."""


def origin_of(scope: Scope) -> str:
    """Returns the setting, or else the request's own host if the console answers to it, or else ""."""
    host = dict(scope["headers"]).get(b"host", b"").decode("latin-1")
    domain, _ = split_domain_port(host)
    is_allowed = domain and validate_host(domain, settings.ALLOWED_HOSTS)
    return settings.PUBLIC_URL or (f"{scope['scheme']}://{host}" if is_allowed else "")


def public_origin() -> str:
    """The origin for the work that is under way."""
    connection = current_connection.get()
    return settings.PUBLIC_URL or stored_origin.get() or (origin_of(connection.scope) if connection else "")
