"""A call that waits runs once, with its approval, and its caller can collect the result."""

import socket
from datetime import timedelta

import pytest
from django.utils import timezone

from skillapp.api import invoke
from skillapp.calls.waiting import decisions
from skillapp.catalog.lifecycle import disable_skill, roll_back_skill
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from tests.console import ADMIN, ECHO, eventually

AMOUNT = {"amount": {"type": "number", "description": "How much."}}
OVER_100 = {"when": "input.amount > `100`"}


@pytest.fixture
def agent(console):
    console.publish("refund", parameters=AMOUNT, approval=OVER_100)
    return console.api("agent")


def refund(api, amount=500, **headers):
    return api.post("/skills/refund/invoke", json={"arguments": {"amount": amount}}, headers=headers)


def result(api, call_id):
    return api.get(f"/calls/{call_id}/result", params={"wait": 30})


def test_a_call_waits_for_approval_and_a_repeat_joins_it_and_then_collects_it(console, agent):
    assert refund(agent, 5).json()["data"] == {"amount": 5}
    first = refund(agent)
    call_id = first.json()["call_id"]
    assert (first.status_code, first.json()["state"]) == (202, "pending")
    assert first.json()["error"]["code"] == "APPROVAL_PENDING"
    assert refund(agent).json()["call_id"] == call_id
    assert agent.post(f"/calls/{call_id}/approve").status_code == 403
    assert console.api("agent").get(f"/calls/{call_id}/result").status_code == 404
    operator = console.api("operator", name="on-call")
    for _ in range(2):
        assert operator.post(f"/calls/{call_id}/approve", json={"reason": "Checked."}).status_code == 200
    assert console.api("operator").post(f"/calls/{call_id}/deny").json()["error"]["code"] == "ALREADY_DECIDED"
    eventually(lambda: StoredCall.objects.get(pk=call_id).state == "done")
    collected = refund(agent).json()
    assert (collected["call_id"], collected["data"]) == (call_id, {"amount": 500})
    assert result(agent, call_id).json() == collected
    assert refund(agent).json()["call_id"] != call_id
    assert Call.objects.get(id=call_id).approval.items() >= {"by": "on-call", "reason": "Checked."}.items()
    assert AuditEntry.objects.filter(action="call.approve").count() == 1


@pytest.mark.parametrize(
    ("event", "code"),
    [
        ("deny", "APPROVAL_DENIED"),
        ("cancel", "CALL_CANCELLED"),
        ("expire", "APPROVAL_EXPIRED"),
        ("disable", "SKILL_DISABLED"),
        ("roll back", "VERSION_WITHDRAWN"),
    ],
)
def test_a_call_that_may_not_run_is_refused_and_logged_once(console, agent, event, code):
    console.publish("refund", ECHO + "# 2\n", activate=True, parameters=AMOUNT, approval=OVER_100)
    call_id, operator = refund(agent).json()["call_id"], console.api("operator")
    if event == "expire":
        StoredCall.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    elif event in ("deny", "cancel"):
        operator.post(f"/calls/{call_id}/{event}").raise_for_status()
    else:
        (disable_skill if event == "disable" else roll_back_skill)("refund", actor=ADMIN)
    operator.post(f"/calls/{call_id}/approve")
    reply = result(agent, call_id)
    assert (reply.status_code, reply.json()["outcome"], reply.json()["error"]["code"]) == (200, "refused", code)
    assert list(Call.objects.values_list("id", "error_code", "attempts")) == [(call_id, code, [])]


def test_a_caller_that_prefers_not_to_wait_fetches_the_result_later(agent):
    headers = {"Prefer": "respond-async", "Idempotency-Key": "one"}
    begun = refund(agent, 5, **headers)
    assert (begun.status_code, begun.json()["state"]) == (202, "running")
    done = result(agent, begun.json()["call_id"]).json()
    assert done["data"] == {"amount": 5}
    assert refund(agent, 5, **headers).json() == done
    assert refund(agent, 6, **headers).json()["error"]["code"] == "KEY_REUSED"
    assert Call.objects.count() == 1


def test_a_caller_that_gives_up_waiting_for_the_result_still_collects_it(console, agent, monkeypatch):
    call_id, waits = refund(agent).json()["call_id"], []

    async def watched(*call, **options):
        waits.append("began")
        answer = await decisions.result_of(*call, **options)
        waits.append("ended")
        return answer

    monkeypatch.setattr(invoke, "result_of", watched)
    head = f"GET /api/v1/calls/{call_id}/result?wait=60 HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection((agent.base_url.host, agent.base_url.port)) as client:
        client.sendall(f"{head}Authorization: {agent.headers['authorization']}\r\n\r\n".encode())
        eventually(lambda: waits)
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b""
    console.api("operator").post(f"/calls/{call_id}/approve").raise_for_status()
    eventually(lambda: "ended" in waits and StoredCall.objects.get(pk=call_id).state == "done")
    collected = refund(agent).json()
    assert (collected["call_id"], collected["data"]) == (call_id, {"amount": 500})


def test_a_repeat_joins_however_it_writes_the_same_number(agent):
    first, again, other = (refund(agent, amount).json()["call_id"] for amount in (500, 500.0, 500.5))
    assert first == again != other


@pytest.mark.parametrize(
    ("change", "code", "warning"),
    [(disable_skill, "SKILL_DISABLED", "switched off"), (roll_back_skill, "VERSION_WITHDRAWN", "has been withdrawn")],
)
def test_an_approver_is_warned_of_a_call_that_would_be_refused(console, agent, change, code, warning):
    console.publish("refund", ECHO + "# 2\n", activate=True, parameters=AMOUNT, approval=OVER_100)
    address, operator = f"/approvals/{refund(agent).json()['call_id']}", console.api("operator")
    assert operator.get(address).json()["would_be_refused"] == ""
    change("refund", actor=ADMIN)
    assert operator.get(address).json()["would_be_refused"] == code
    assert warning in console.pages("operator").get(f"{address}/").text
    assert f"refused with: {code}" in console.command("approvals", "show", StoredCall.objects.get().pk).stdout
