"""A model is told that a call waits and gets no way round it. The chat's confirmation is a stored call."""

import json
import re

import pytest

from skillapp.access.encryption import decrypt, encrypt
from skillapp.models.agent import ChatTurn
from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from tests.agent.endpoint import call, dispatches, says
from tests.agent.shop import publish, refund, send, weather
from tests.agent.test_pages import post
from tests.console import eventually

ORDER = "0026120042"
REFUND = call("refund", order_id=ORDER)


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger"


def approve(console, call_id):
    console.api("operator").post(f"/calls/{call_id}/approve").raise_for_status()
    eventually(lambda: StoredCall.objects.get(pk=call_id).state == "done")


def test_the_loop_may_only_answer_once_a_call_waits_and_a_later_message_collects_it(console, model, ledger):
    publish(console, refund(ledger, approval=True), weather())
    api = console.api("agent")

    def say(key, *replies):
        model.script(*replies)
        body = {"message": f"Refund {ORDER}", "session_id": "s"}
        return api.post("/agent", json=body, headers={"Idempotency-Key": key}).json()

    first = say("one", REFUND, call("weather", city="Oslo"))
    call_id, told = StoredCall.objects.get().pk, model.results()[-1]
    assert (told["state"], told["call_id"], told["error"]["code"]) == ("pending", call_id, "APPROVAL_PENDING")
    assert (first["stop_reason"], call_id in first["answer"]) == ("call_waiting", True)
    assert not Call.objects.exists()
    assert "Waits for approval" in console.pages().get(f"/dispatches/{first['dispatch_id']}/").text
    assert say("two", REFUND, says("It still waits."))["steps"][0]["calls"][0]["result"]["call_id"] == call_id

    approve(console, call_id)

    assert say("three", REFUND, says("Done."))["steps"][0]["calls"][0]["result"]["data"] == {"refunded": 5}
    assert ledger.read_text().split() == [ORDER]
    assert api.get(f"/dispatches/{first['dispatch_id']}").json()["calls"][0]["outcome"] == "ok"


def test_the_dispatcher_and_tool_calls_name_the_call_and_collect_it(console, model, ledger):
    publish(console, refund(ledger, approval=True))
    api = console.api("agent")
    model.script(*dispatches("refund", order_id=ORDER) * 2)
    waiting = send(api, "/dispatch", f"Refund {ORDER}", session_id="s")["result"]
    [message] = api.post("/tool-calls", json={"calls": REFUND["tool_calls"]}).json()["results"]
    assert json.loads(message["content"]).items() >= {"state": "pending", "call_id": waiting["call_id"]}.items()

    approve(console, waiting["call_id"])

    assert send(api, "/dispatch", "Any news?", session_id="s")["result"]["data"] == {"refunded": 5}
    assert "has no result yet" in str(model.requests[-1])
    assert ledger.read_text().split() == [ORDER]


def test_a_confirmed_write_runs_once_on_the_version_that_was_shown(console, model, ledger):
    publish(console, refund(ledger))
    pages, other = console.pages("author"), call("refund", order_id="1111111111")
    model.script(REFUND, other, says("Well."))
    asked = post(pages, "say/", message="Refund both", route="agent")
    call_id, decide = StoredCall.objects.get().pk, f"{ChatTurn.objects.get().pk}/decide/"
    question = re.search(r'name="question" value="(\d+)"', asked)[1]
    assert console.api("operator").get("/approvals").json()["items"] == []
    assert console.api("operator").post(f"/calls/{call_id}/approve").status_code == 409
    publish(console, refund(ledger, version="2.0.0", tags=["new"]), activate=True)

    assert "1111111111" in post(pages, decide, allow="yes", question=question)
    assert "answered already" in post(pages, decide, allow="yes", question=question)

    assert ledger.read_text().split() == [ORDER]
    logged = Call.objects.get()
    assert (logged.id, logged.version, logged.approval["confirmed_by"]) == (call_id, "1.0.0", "author")
    assert "author confirmed this in the chat" in pages.get(f"/calls/{call_id}/").text

    # A question that an earlier release stored has no stored call.
    turn = ChatTurn.objects.get()
    sent = decrypt(turn.sealed)
    del sent["held"]["turn"]["steps"][-1]["calls"][0]["stored_call"]
    ChatTurn.objects.update(sealed=encrypt(sent))
    StoredCall.objects.filter(state="unconfirmed").delete()
    assert "Well." in post(pages, decide, allow="yes")
    assert ledger.read_text().split() == [ORDER, "1111111111"]


def test_a_confirmation_is_no_approval(console, model, ledger):
    publish(console, refund(ledger, approval=True))
    pages = console.pages("admin")
    model.script(REFUND, says("It waits."), REFUND, says("Done."))
    post(pages, "say/", message=f"Refund {ORDER}", route="agent")
    assert "Waits for approval" in post(pages, f"{ChatTurn.objects.get().pk}/decide/", allow="yes")
    assert ledger.read_text() == ""

    approve(console, StoredCall.objects.get(state="pending").pk)

    assert "Run it?" not in post(pages, "say/", message="Any news?", route="agent")
    assert model.results()[-1]["data"] == {"refunded": 5}
    assert Call.objects.get().approval.items() >= {"decision": "approved", "confirmed_by": "admin"}.items()
