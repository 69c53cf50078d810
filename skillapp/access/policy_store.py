from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic import ValidationError

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.access.policy import Policy
from skillapp.access.secrets import read_secrets
from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal
from skillapp.execution.network_guard import Proxy
from skillapp.models.console import ConsoleState

_OPERATORS_MAY_SET = {"catch_all", "samples_removed"}
_assumed: ContextVar[Policy | None] = ContextVar("assumed_policy", default=None)


def read_policy() -> Policy:
    return _assumed.get() or Policy.model_validate(ConsoleState.objects.values_list("policy", flat=True).first() or {})


@contextmanager
def assuming_policy(policy: Policy) -> Iterator[None]:
    """Lets this thread work under a policy that is about to be stored, with no transaction open meanwhile."""
    token = _assumed.set(policy)
    try:
        yield
    finally:
        _assumed.reset(token)


def read_proxy() -> Proxy | None:
    policy = read_policy()
    return policy.outgoing_proxy(read_secrets(policy.proxy_secrets))


def change_policy(*, actor: Actor, reason: str = "", **values: Any) -> None:
    authorize(actor, Right.OPERATE if values.keys() <= _OPERATORS_MAY_SET else Right.ADMINISTER)
    if unknown := values.keys() - Policy.model_fields.keys():
        raise Refusal(
            Message("There is no policy named {name}.", name=min(unknown)),
            hint=Message("Choose from {names}.", names=comma_list(Policy.model_fields)),
        )
    with audited_change(actor, "policy.change", "policy", reason) as change:
        change.before = read_policy().model_dump(mode="json")
        try:
            change.after = Policy.model_validate(change.before | values).model_dump(mode="json")
        except ValidationError as error:
            raise Refusal.of_validation(error.errors()) from None
        ConsoleState.objects.update(policy=change.after)
