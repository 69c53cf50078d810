"""The rest of the made-up past: marks on calls, a call that waits, and the log of a skill that runs elsewhere."""

import io
import json
from collections.abc import Iterator
from random import Random
from typing import Any

from django.db import transaction
from django.db.models import F

from skillapp.access.actor import Actor, Role
from skillapp.access.keys import actor_of_key
from skillapp.calllog.feedback import mark_call
from skillapp.calllog.importing import import_log
from skillapp.calllog.periods import HOUR
from skillapp.calllog.record import Outcome
from skillapp.calls.request import Caller, CallRequest
from skillapp.models.access import ApiKey
from skillapp.models.calls import Call, Feedback
from skillapp.operations.demo.conversations import MISROUTED, SHOP_AGENT
from skillapp.operations.demo.history import DAYS, busyness
from skillapp.operations.demo.story import OPERATOR
from skillapp.runtime.runtime import Runtime

_SHIPPER = Actor("demo-log-shipper", Role.AGENT)
_NOTE = "A made-up mark."
_REFUNDS = (
    ("issue_refund", {"order_id": "0026120042", "amount": 6.5}, "One of the mugs arrived broken."),
    ("query_order_status", {"order_id": "0026120009"}, "What did I pay for the headphones?"),
    ("issue_refund", {"order_id": "0026120009", "amount": 129}, "They no longer charge. Please refund all of it."),
)


def mark_some_calls(rng: Random) -> None:
    # Marks on the calls of a release would be weighed against its canary.
    calls = Call.objects.filter(rollout_id=None, parent_id="").order_by("at", "seq").values_list("id", "skill")
    answered, misrouted = list(calls.filter(outcome=Outcome.OK)), list(calls.filter(query=MISROUTED))
    with transaction.atomic():
        for call_id, skill in rng.sample(answered, 120):
            wrong = rng.random() < (0.3 if skill == "knowledge_retrieve" else 0.03)
            mark_call(call_id, Feedback.Mark.WRONG_RESULT if wrong else Feedback.Mark.RIGHT, actor=OPERATOR, note=_NOTE)
        for call_id, _ in misrouted[::8]:
            mark_call(call_id, Feedback.Mark.WRONG_SKILL, actor=OPERATOR, right_skill="query_return_policy", note=_NOTE)
        Feedback.objects.update(marked_at=F("called_at"))


def ask_for_refunds(runtime: Runtime) -> None:
    """The last call is left waiting for approval."""
    agent = actor_of_key(ApiKey.objects.get(name=SHOP_AGENT))
    for skill, arguments, query in _REFUNDS:
        caller = Caller(user_id="customer-1", session_id="made-up-refunds", query=query)
        runtime.call(CallRequest(skill, arguments, agent, caller))


def import_a_log(now: float, rng: Random) -> None:
    text = "".join(json.dumps(line) + "\n" for line in _lines(now, rng))
    import_log(io.BytesIO(text.encode()), actor=_SHIPPER)


def _lines(now: float, rng: Random) -> Iterator[dict[str, Any]]:
    for hours_ago in range(DAYS * 24, 0, -1):
        start = now - hours_ago * HOUR
        for _ in range(round(2 * busyness(start) * rng.uniform(0.5, 1.5))):
            status = rng.choices(["success", "param_error", "timeout"], [97, 2, 1])[0]
            yield {
                "timestamp": start + rng.uniform(0, HOUR),
                "skill_name": "legacy_invoice_lookup",
                "result_status": status,
                "error_code": {"param_error": "BAD_INVOICE_NUMBER", "timeout": "LEDGER_TIMEOUT"}.get(status),
                "latency_ms": 1000 if status == "timeout" else round(60 * rng.lognormvariate(0, 0.4)),
                "params": {"invoice": f"MADE-UP-{rng.randrange(10_000):04d}"},
                "message_snapshot": "Send me that invoice again",
            }
