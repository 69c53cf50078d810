"""Sets the policy, with the checks that need to know of gates and skills."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from django.db import transaction

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import authorize
from skillapp.access.policy import PROXY_ADDRESS
from skillapp.access.policy_store import change_policy, read_policy
from skillapp.access.secrets import secret_trouble
from skillapp.config.message import Message
from skillapp.discovery.context.catch_all import set_catch_all
from skillapp.errors import Refusal
from skillapp.gates.registry import chosen_gates

_HOST = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def set_policy(*, actor: Actor, reason: str = "", **values: Any) -> None:
    """Only the values that are given change, and all or none of them."""
    authorize(actor, Right.ADMINISTER)
    values = tidy_policy(values)
    with transaction.atomic():
        if "catch_all" in values and (name := values.pop("catch_all")) != read_policy().catch_all:
            set_catch_all(name, actor=actor, reason=reason)
        change_policy(actor=actor, reason=reason, **values)


def tidy_policy(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the values as they would be stored, or refuses them."""
    values = dict(given)
    if values.get("required_gates"):
        values["required_gates"] = chosen_gates(values["required_gates"])
    for field in ("allowed_hosts", "proxy_bypass"):
        if values.get(field):
            values[field] = list(dict.fromkeys(_host(text, field) for text in values[field]))
    if values.get("proxy"):
        values["proxy"] = _proxy(values["proxy"].strip())
    return values


def _proxy(address: str) -> str:
    """The refusal does not repeat the address, which may hold a password."""
    found = PROXY_ADDRESS.fullmatch(address)
    if not found or (found["port"] and not 0 < int(found["port"][1:]) < 2**16):
        hint = Message("Write http://HOST:PORT, or http://USER:${{secrets.NAME}}@HOST:PORT with a secret's name.")
        raise Refusal(Message("That is not a proxy's address, or it holds a password."), hint=hint).at("proxy")
    if found["secret"] and (trouble := secret_trouble([found["secret"]])):
        raise Refusal(Message("The proxy needs {what}.", what=trouble.what), hint=trouble.fix).at("proxy")
    return address


def _host(text: str, field: str) -> str:
    """An entry that could match no host would bar that host in silence."""
    host = text.strip().strip("[]").rstrip(".").lower()
    with suppress(ValueError):
        return str(ip_address(host))
    if _HOST.fullmatch(host):
        return host
    message = Message("{text!r} is not a host name.", text=text[:100])
    hint = Message("Write api.example.com or *.example.com, in ASCII, with no scheme, port or path.")
    raise Refusal(message, hint=hint).at(field)
