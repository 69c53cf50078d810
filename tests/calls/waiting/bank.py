"""A refund skill whose runs are counted by a service outside the console."""

import json
import threading
from collections import defaultdict

from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from tests.console import eventually
from tests.remote_servers import Service, answer

AMOUNT = {"amount": {"type": "number", "description": "How much."}}
OVER_100 = {"when": "input.amount > `100`"}
ASYNC = {"Prefer": "respond-async"}
KEYED = {"Idempotency-Key": "one"}


class Bank(Service):
    def __init__(self, console):
        super().__init__(self._pay)
        self._console, self._gates = console, defaultdict(threading.Event)
        self.answered = []
        self.agent, self.operator = console.api("agent", name="shop"), console.api("operator")

    def __exit__(self, *error):
        for gate in self._gates.values():
            gate.set()
        return super().__exit__(*error)

    def _pay(self, handler):
        amount = json.loads(handler.body)["amount"]
        if amount in self._gates:
            self._gates[amount].wait(120)
        answer({"paid": amount})(handler)
        self.answered.append(amount)

    def hold(self, amount):
        """A payment of this amount is not answered until the event is set."""
        return self._gates[amount]

    def runs(self, amount=500):
        return sum(json.loads(seen.body)["amount"] == amount for seen in self.seen)

    def publish(self, approval=OVER_100, headers=None, **fields):
        fields = {"parameters": AMOUNT, "effects": "write"} | ({"approval": approval} if approval else {}) | fields
        http = {"instances": self.url, "method": "POST", "headers": headers or {}}
        return self._console.publish("refund", None, activate=True, http=http, **fields)

    def refund(self, amount=500, headers=None, at="", **body):
        """`at` is the address of another server."""
        address = f"{at and at + '/api/v1'}/skills/refund/invoke"
        return self.agent.post(address, json={"arguments": {"amount": amount}} | body, headers=headers)

    def ask(self, *call, **body):
        reply = self.refund(*call, **body)
        assert reply.status_code == 202, reply.text
        return reply.json()["call_id"]

    def approve(self, call_id, at=""):
        self.operator.post(f"{at and at + '/api/v1'}/calls/{call_id}/approve").raise_for_status()

    def ending(self, call_id):
        """How the call ended, from its one entry in the log. Its result stays unfetched."""

        def done():
            self._console.run_job("background-calls")
            return StoredCall.objects.filter(pk=call_id, state="done").exists()

        eventually(done)
        logged = Call.objects.get(id=call_id)
        return logged.error_code or logged.outcome
