"""Random walks through the states of stored calls. The test stands in for any number of server processes."""

from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from django.utils import timezone

from skillapp.access.actor import Actor, Role
from skillapp.access.keys import actor_of_key, get_key
from skillapp.calls.request import Answer
from skillapp.calls.waiting import store
from skillapp.calls.waiting.background import request_to_run
from skillapp.calls.waiting.decisions import approve_call, cancel_call, deny_call, fetch_result
from skillapp.errors import Conflict
from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from tests.calls.waiting.bank import Bank

APPROVERS = [Actor(name, Role.OPERATOR) for name in ("first", "second")]
DECISIONS = {"approve": ("approved", approve_call), "deny": ("denied", deny_call), "cancel": ("cancelled", cancel_call)}
WEIGHTS = {
    "submit": 3,
    "repeat": 2,
    "approve": 4,
    "deny": 1,
    "cancel": 1,
    "expire": 1,
    "claim": 8,
    "lapse": 2,
    "run": 5,
    "put_back": 5,
    "finish": 3,
    "fetch": 2,
}


@dataclass
class Claim:
    stored: StoredCall
    answer: Answer | None = None
    put_back: bool = False


class Walk:
    def __init__(self, console, bank, seed, most_runs):
        self.console, self.bank, self.random, self.most_runs = console, bank, Random(seed), most_runs
        self.caller = actor_of_key(get_key("shop"))
        self.requests, self.claims, self.runs = {}, [], Counter()
        self.decisions, self.answers, self.fetched = {}, {}, set()

    def step(self):
        [name] = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if name == "submit" or not self.requests:
            self.submit()
        elif name in DECISIONS:
            self.decide(*DECISIONS[name], self.recent(self.requests))
        elif name in ("claim", "lapse"):
            running = set(StoredCall.objects.filter(state="running").values_list("pk", flat=True))
            oldest = [call_id for call_id in self.requests if call_id in running][:2]
            getattr(self, name)(self.random.choice([*oldest, *oldest, self.recent(self.requests)]))
        elif name not in ("run", "put_back", "finish"):
            getattr(self, name)(self.recent(self.requests))
        elif self.claims:
            getattr(self, name)(self.recent(self.claims))
        self.check()

    def recent(self, items):
        return self.random.choice(list(items)[-3:])

    def send(self, amount, key):
        envelope = self.console.call("refund", {"amount": amount}, self.caller, idempotency_key=key, detached=True)
        self.requests[envelope["call_id"]] = amount, key
        return envelope

    def submit(self):
        number = len(self.requests)
        amount = self.random.choice([-number, 500 + number, 500 + number])
        assert self.send(amount, self.random.choice(["", f"key-{number}"]))["state"]

    def repeat(self, call_id):
        amount, key = self.requests[call_id]
        latest = [other for other, request in self.requests.items() if request == (amount, key)][-1]
        envelope = self.send(amount, key)
        assert (envelope["call_id"] == latest) == bool(key or latest not in self.fetched)
        self.saw(envelope)

    def fetch(self, call_id):
        self.saw(fetch_result(call_id, self.caller).envelope)

    def saw(self, envelope):
        if envelope["outcome"] != "waiting":
            self.fetched.add(envelope["call_id"])
            assert envelope == self.answers[envelope["call_id"]]

    def decide(self, decision, operation, call_id):
        approver, waited = self.random.choice(APPROVERS), self.waits(call_id)
        try:
            operation(call_id, actor=approver)
        except Conflict:
            assert not waited
        else:
            assert waited or decision == "cancelled" or self.decisions[call_id] == (decision, approver.name)
        if waited:
            self.decisions[call_id] = decision, approver.name

    def waits(self, call_id):
        return self.requests[call_id][0] > 100 and call_id not in self.decisions

    def expire(self, call_id):
        StoredCall.objects.filter(pk=call_id, state="pending").update(due_at=timezone.now())
        store.expire_and_delete()
        if self.waits(call_id):
            self.decisions[call_id] = "expired", None

    def claim(self, call_id):
        if stored := store.claim(call_id):
            self.claims.append(Claim(stored))

    def lapse(self, call_id):
        StoredCall.objects.filter(pk=call_id).update(held_until=timezone.now())

    def run(self, claim):
        """A process that has lost its lease does not know it, and goes on."""
        if not (claim.answer or claim.put_back):
            before = len(self.bank.seen)
            claim.answer = self.console.runtime.call(request_to_run(claim.stored))
            self.runs[claim.stored.pk] += len(self.bank.seen) - before

    def put_back(self, claim):
        """This and `finish` may come again at any time, as they do when a commit's answer is lost."""
        if not claim.answer:
            claim.put_back = True
            store.put_back(claim.stored, 3600)
            if self.random.random() < 0.7:
                self.lapse(claim.stored.pk)

    def finish(self, claim):
        if claim.answer:
            store.finish(claim.stored, claim.answer)

    def check(self):
        rows = list(StoredCall.objects.defer("sealed_request", "sealed_record"))
        done = [row for row in rows if row.state == "done"]
        assert sorted(Call.objects.values_list("id", flat=True)) == sorted(row.pk for row in done)
        assert sum(self.runs.values()) == len(self.bank.seen)
        for row in rows:
            made = row.approval or {}
            assert (made.get("decision"), made.get("by")) == self.decisions.get(row.pk, (None, None))
            allowed = self.requests[row.pk][0] <= 100 or made.get("decision") == "approved"
            assert self.runs[row.pk] <= (self.most_runs if allowed else 0)
            assert row.state == "done" or row.pk not in self.answers
        for row in done:
            envelope = store.answer_of(row).envelope
            assert self.answers.setdefault(row.pk, envelope) == envelope
            if envelope["success"]:
                assert self.runs[row.pk]
            elif "did not run" in envelope["error"]["hint"]:
                assert not self.runs[row.pk]


@pytest.mark.parametrize(("effects", "most_runs"), [("write", 1), ("read", store.MOST_RUNS)])
def test_no_order_of_events_runs_a_call_too_often_or_unapproved_or_changes_its_end(
    console, monkeypatch, effects, most_runs
):
    monkeypatch.setattr(StoredCall, "lease_seconds", 3600)
    console.runtime.wait(console.runtime.background.close())
    with Bank(console) as bank:
        bank.publish(effects=effects)
        walk = Walk(console, bank, 1, most_runs)
        for _ in range(400):
            walk.step()
    endings = set(Call.objects.values_list("error_code", flat=True))
    assert endings >= {"", "APPROVAL_DENIED", "APPROVAL_EXPIRED", "CALL_CANCELLED"}
    assert "SKILL_INTERNAL_ERROR" in endings if effects == "write" else max(walk.runs.values()) > 1
