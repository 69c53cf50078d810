"""Checks the settings that name PostgreSQL and Redis before Django loads, where a mistake would be a traceback."""

import os
from importlib.util import find_spec
from urllib.parse import parse_qsl, urlencode, urlsplit

from skillapp.config.settings import read_settings
from skillapp.errors import Refusal

_POSTGRESQL = ("postgres://", "postgresql://")
ESCAPE_HINT = "Check its host and port. In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."


def require_usable_services() -> None:
    settings = read_settings()
    database, broker = settings.database_url, settings.broker_url
    if database and not database.startswith((*_POSTGRESQL, "sqlite://")):
        hint = "Write postgresql://USER:PASSWORD@HOST:5432/NAME."
        raise Refusal("SKILL_CONSOLE_DATABASE_URL does not name a PostgreSQL database.", hint=hint)
    if database.startswith(_POSTGRESQL):
        _require_extra("DATABASE_URL", "psycopg_pool")
        _ = settings.database_connections  # reading it refuses a bad value
    if broker:
        _require_cluster(database, broker)


def verifying_url(broker: str) -> str:
    """A Redis URL whose TLS options Celery and redis-py read alike. Left to itself, Celery checks no certificate."""
    address, _, query = broker.partition("?")
    options = dict(parse_qsl(query))
    if not address.startswith("rediss://"):
        if any(name.startswith("ssl_") for name in options):
            raise Refusal("SKILL_CONSOLE_BROKER_URL has TLS options, but redis:// has no TLS.", hint="Write rediss://.")
        return broker
    check = options.get("ssl_cert_reqs", "required")
    options["ssl_cert_reqs"] = check.lower().removeprefix("cert_")
    if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise Refusal(f"SKILL_CONSOLE_BROKER_URL has ssl_cert_reqs={check}.", hint="Write required, or leave it out.")
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in options and not os.access(options[name], os.R_OK):
            hint = "Give the path of a PEM file that this user can read."
            raise Refusal(f"SKILL_CONSOLE_BROKER_URL has {name}={options[name]}, which cannot be read.", hint=hint)
    return f"{address}?{urlencode(options)}"


def _require_cluster(database: str, broker: str) -> None:
    if not broker.startswith(("redis://", "rediss://")):
        hint = "Write redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS."
        raise Refusal("SKILL_CONSOLE_BROKER_URL does not name a Redis server.", hint=hint)
    try:
        _ = urlsplit(broker).port
    except ValueError:  # its text may quote the password
        raise Refusal("SKILL_CONSOLE_BROKER_URL cannot be read as a URL.", hint=ESCAPE_HINT) from None
    verifying_url(broker)
    _require_extra("BROKER_URL", "celery")
    if not database.startswith(_POSTGRESQL):
        raise Refusal("The nodes of a cluster share PostgreSQL.", hint="Set SKILL_CONSOLE_DATABASE_URL on each.")
    if not read_settings().secret_key:
        hint = "Set SKILL_CONSOLE_SECRET_KEY on each. A console that has data keeps its key in secret.key, in its home."
        raise Refusal("The nodes of a cluster share one secret key.", hint=hint)


def _require_extra(setting: str, module: str) -> None:
    if find_spec(module) is None:
        hint = "In a clone of the repository, run `uv tool install '.[cluster]'`."
        raise Refusal(f"SKILL_CONSOLE_{setting} needs the cluster extra.", hint=hint)
