"""A call as it is stored, and the request that is made from it when its turn comes."""

import copy
import dataclasses
import json
from typing import Any

from django.utils.crypto import salted_hmac

from skillapp.access.actor import Actor, Role
from skillapp.access.encryption import decrypt, encrypt
from skillapp.access.keys import actor_of_key, key_state
from skillapp.access.users import actor_of_user
from skillapp.calllog.masking import drop_payloads, mask_record, secret_names
from skillapp.calllog.record import CallRecord, Source
from skillapp.calls.call import Call
from skillapp.calls.origin import origin_of
from skillapp.calls.request import Caller, CallRequest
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
            "idempotency_key": request.idempotency_key,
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
        idempotency_key="" if stored.begun else sealed["idempotency_key"],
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


def match_and_fingerprint(call: Call) -> tuple[str, str]:
    """Both are keyed, because a plain digest would let a reader of the database guess a short secret argument."""
    request = call.request
    fingerprint = _digest(request.actor.id, call.skill.name, request.version, request.caller.user_id, call.values)
    if request.idempotency_key:
        return _digest(request.actor.id, call.skill.name, request.idempotency_key.strip('"')), fingerprint
    # Two steps of a workflow that happen to be alike are still two calls, and a resume repeats no call.
    alone = request.within or request.resumes
    return _digest(fingerprint, call.record.id) if alone else fingerprint, fingerprint


def _digest(*parts: Any) -> str:
    return salted_hmac("stored call", json.dumps(parts, sort_keys=True), algorithm="sha256").hexdigest()


def _actor_now(was: dict[str, Any]) -> Actor:
    if was["subject"]:  # the token itself is not kept, and may have expired since
        fields: dict[str, Any] = was | {name: frozenset(was[name]) for name in _SCOPE}
        return Actor(role=Role.AGENT, **fields)
    if was["key_id"] is not None:
        if (key := ApiKey.objects.filter(pk=was["key_id"]).first()) and key_state(key) == "active":
            return actor_of_key(key)
    elif user := User.objects.filter(username=was["name"], is_active=True).first():
        return actor_of_user(user)
    raise Forbidden(f"{was['name']} lost its access while the call waited.", hint="It did not run.")
