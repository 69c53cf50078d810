"""A call as it is stored, and the request that is made from it when its turn comes."""

import copy
import dataclasses
import json
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from skillapp.access.actor import COMMAND_LINE_PREFIX, Actor, Role
from skillapp.access.encryption import decrypt, encrypt
from skillapp.access.keys import actor_of_key, key_state
from skillapp.access.oidc.group_map import read_token_scopes
from skillapp.access.users import actor_of_user
from skillapp.calllog.masking import drop_payloads, mask_record, secret_names
from skillapp.calllog.record import CallRecord, Source
from skillapp.calls.call import Call
from skillapp.calls.idempotency import claim_of, request_text
from skillapp.calls.origin import origin_of
from skillapp.calls.payloads import whole_if_it_is
from skillapp.calls.request import Caller, CallRequest
from skillapp.config.message import Message
from skillapp.errors import Forbidden
from skillapp.models.access import ApiKey, User
from skillapp.models.stored_calls import StoredCall

_KEPT = ("arguments", "compact", "traceparent", "parent_id", "step", "resumes", "workflow_version", "log_payloads")
_SCOPE = ("skills", "groups", "granted")


def seal_request(call: Call) -> str:
    request, actor = call.request, call.request.actor
    who = {name: getattr(actor, name) for name in ("name", "key_id", "subject", "every_public")}
    return encrypt(
        {
            "request": {name: getattr(request, name) for name in _KEPT},
            "actor": who | {name: sorted(getattr(actor, name)) for name in _SCOPE},
            "caller": request.caller.model_dump(include=set(Caller.model_fields)),
            "source": request.source,
            "within": request.within,
            "hidden": request.hidden,
            "values": call.values,
            "origin": origin_of(request.connection.scope) if request.connection else "",
            "reason": call.record.version_reason,
        }
    )


def request_of(stored: StoredCall, sealed: dict[str, Any]) -> CallRequest:
    """Raises `Forbidden` if the caller has lost its access meanwhile. It makes queries."""
    actor = _actor_now(sealed["actor"])
    if sealed["within"]:  # what its workflow was granted
        granted = frozenset(sealed["actor"]["granted"])
        beyond = actor.beyond_team and actor.beyond_team._replace(skills=actor.beyond_team.skills | granted)
        actor = dataclasses.replace(actor, granted=actor.granted | granted, beyond_team=beyond)
    return CallRequest(
        stored.skill,
        actor=dataclasses.replace(actor, rate_limit=None),  # it was counted when it came
        caller=Caller.model_validate(sealed["caller"]),
        source=Source(sealed["source"]),
        connection=None,
        call_id=stored.id,
        within=tuple(sealed["within"]),
        hidden=tuple(sealed["hidden"]),
        **sealed["request"],
    )


def seal_record(call: Call) -> str:
    """The record is what approvers read, and what the log gets if the call never runs."""
    record, checked = copy.copy(call.record), copy.copy(call.record)
    record.span, checked.arguments = None, call.values
    for each in (record, checked):
        mask_record(each, secret_names(call.version.spec), call.hidden_values())
    sealed = {"record": dataclasses.asdict(record), "values": checked.arguments, "logs_payloads": call.logs_payloads}
    return encrypt(sealed)


def masked_values(stored: StoredCall) -> dict[str, Any]:
    """The arguments as the skill will get them, with secrets masked."""
    return dict(decrypt(stored.sealed_record)["values"])


def record_of(stored: StoredCall, *, for_log: bool = True) -> CallRecord:
    """An approver needs the arguments of a skill that logs none, too."""
    sealed = decrypt(stored.sealed_record)
    record = CallRecord(**sealed["record"] | {"source": Source(sealed["record"]["source"])})
    if for_log and not sealed["logs_payloads"]:
        drop_payloads(record)
    return record


def renew_credentials(stored: StoredCall, call: Call) -> None:
    """Gives a call that has yet to run the end user's credentials from its repeat, since its own may expire."""
    context = call.request.caller.context
    fresh = {key: context[key] for key in call.version.spec.credential_keys if key in context}
    fresh = {key: value for key, value in fresh.items() if key not in call.version.spec.from_context.values()}
    if fresh and stored.sealed_request:
        sealed = decrypt(stored.sealed_request)
        if not fresh.items() <= sealed["caller"]["context"].items():
            sealed["caller"]["context"] |= fresh
            StoredCall.objects.filter(pk=stored.pk).update(sealed_request=encrypt(sealed))


class Likeness(NamedTuple):
    """The columns by which a repeat finds a stored call."""

    match: str
    keyed: bool
    fingerprint: str
    as_given: str


def likeness_of(call: Call) -> Likeness:
    """The digests are keyed, because plain ones would let a reader of the database guess a short secret argument."""
    request = call.request
    # Two steps of a workflow that happen to be alike are still two calls, and a resume repeats no call.
    alone = call.record.id if request.within or request.resumes else ""
    fingerprint, as_given = (
        _digest(request.actor.id, call.skill.name, request.version, _asked(call, arguments), alone)
        for arguments in (call.values, request.arguments)
    )
    keyed = bool(request.idempotency_key)
    return Likeness(claim_of(call).id if keyed else fingerprint, keyed, fingerprint, as_given)


def _asked(call: Call, arguments: Any) -> Any:
    return json.loads(request_text(call, arguments), parse_float=whole_if_it_is)


def _digest(*parts: Any) -> str:
    return salted_hmac("stored call", json.dumps(parts, sort_keys=True), algorithm="sha256").hexdigest()


def _actor_now(was: dict[str, Any]) -> Actor:
    if was["subject"]:
        if actor := _token_now(was):
            return actor
    elif was["key_id"] is not None:
        if (key := ApiKey.objects.filter(pk=was["key_id"]).first()) and key_state(key) == "active":
            return actor_of_key(key)
    elif was["name"].startswith(COMMAND_LINE_PREFIX):
        return Actor(was["name"], Role.ADMIN)
    elif user := User.objects.filter(username=was["name"], is_active=True).first():
        return actor_of_user(user)
    raise Forbidden(
        Message("{name} lost its access while the call waited.", name=was["name"]), hint=Message("It did not run.")
    )


def _token_now(was: dict[str, Any]) -> Actor | None:
    """The token is not kept, and may have expired. It keeps as much of its scope as some group is still given."""
    now = read_token_scopes()
    scopes = now.by_group.values()
    kept: dict[str, Any] = {
        name: frozenset(was[name]) & {each for scope in scopes for each in getattr(scope, name)} for name in _SCOPE
    }
    every_public = was["every_public"] and any(not (scope.skills or scope.groups) for scope in scopes)
    deactivated = any(subject == was["subject"] for _, subject in now.deactivated)
    # An empty scope would stand for every public skill.
    if deactivated or not (every_public or kept["skills"] or kept["groups"]):
        return None
    return Actor(was["name"], Role.AGENT, subject=was["subject"], every_public=every_public, **kept)
