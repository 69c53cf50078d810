"""Those who decide are told of a call that waits, read all of it, and leave a record of their decision."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from skillapp.access.actor import Actor, Role
from skillapp.models.access import AuditEntry
from skillapp.models.alerts import Delivery
from skillapp.models.sign_in import Identity
from skillapp.models.stored_calls import StoredCall
from skillapp.monitoring.alerts.channels import create_channel
from tests.console import ADMIN, eventually
from tests.monitoring.alerts.receivers import receiving

PARAMETERS = {
    "amount": {"type": "number", "aliases": ["sum"]},
    "currency": {"type": "string", "default": "EUR"},
    "note": {"type": "string"},
    "pin": {"type": "string", "secret": True},
}


@pytest.fixture
def ask(console):
    console.team("finance")
    console.publish("refund", parameters=PARAMETERS, approval={"approvers": "finance"})
    console.team("shop", "refund")
    return lambda amount=500, **fields: console.call("refund", {"amount": amount}, **fields)["call_id"]


def decide(pages, call_id, decision, reason=""):
    return pages.post(f"/approvals/{call_id}/", {"decision": decision, "reason": reason}, follow=True)


def test_approvals_are_out_of_sight_until_a_skill_of_ones_own_has_a_rule(console):
    console.publish("sample", approval=True, tags=["sample"])
    assert "/approvals/" not in console.pages().get("/").text
    console.publish("refund", approval=True)
    assert "/approvals/" in console.pages().get("/skills/").text
    console.call("refund")
    assert "1 call waits for approval." in console.pages().get("/").text


def test_an_approver_reads_what_the_skill_will_get_and_only_the_calls_that_they_may_see(console, ask):
    console.publish("lookup")
    console.api().patch("/skills/refund", json={"log_payloads": False})
    console.call("lookup", {"text": "looked-up"}, session_id="s1")
    note = "<b>pay\u202e" + " " * 900 + "x" * 5000 + "the end"
    arguments = {"sum": "500", "note": note, "pin": "pin-73519"}
    call_id = console.call("refund", arguments, session_id="s1", query="Refund me, pin-73519")["call_id"]
    shown = console.pages("operator").get(f"/approvals/{call_id}/")
    assert dict(shown.context["rows"]).items() >= {"amount": "500", "currency": '"EUR"', "pin": '"[masked]"'}.items()
    for text in ("&lt;b&gt;pay<mark>‹U+202E›</mark><mark>‹U+0020 ×900›</mark>", "the end", "Refund me", "looked-up"):
        assert text in shown.text
    assert "pin-73519" not in shown.text + console.api().get("/approvals").text
    named = console.pages(console.member("ana", finance="author")).get(f"/approvals/{call_id}/").text
    assert ("the end" in named, "looked-up" in named) == (True, False)
    stranger = console.pages(console.member("sam", other="admin"))
    assert stranger.get(f"/approvals/{call_id}/").status_code == 403
    assert call_id not in stranger.get("/approvals/").text


def test_neither_the_caller_in_any_guise_nor_a_viewer_decides(console, ask):
    ana = console.member("ana", finance="admin", shop="author")
    Identity.objects.create(user=ana, issuer="https://id.example.com", subject="ana-1")
    by_key = console.api("agent", owner="ana").post("/skills/refund/invoke", json={"arguments": {}}).json()["call_id"]
    by_token = ask(actor=Actor("ana-1", Role.AGENT, subject="ana-1"))
    for call_id in (by_key, by_token):
        assert decide(console.pages(ana), call_id, "approve").status_code == 403
        assert console.api("operator", owner="ana").post(f"/calls/{call_id}/approve").status_code == 403
    for name, roles in {"bo": {"finance": "viewer"}, "cy": {"shop": "author"}}.items():
        pages = console.pages(console.member(name, **roles))
        assert "but not decide it" in pages.get(f"/approvals/{by_key}/").text
        assert decide(pages, by_key, "approve").status_code == 403
    assert console.api("author", team="finance").post(f"/calls/{by_key}/deny").status_code == 200
    assert "wait for its approval: 1." in console.api().delete("/teams/finance").text


def test_the_first_decision_stands_and_is_on_the_call_in_its_export_and_in_the_audit_log(console, ask):
    call_id, late, api = ask(), ask(600), console.api()
    ana, operator = console.pages(console.member("ana", finance="author")), console.pages("operator")
    assert operator.get(f"/calls/{call_id}/").url == f"/approvals/{call_id}/"
    assert api.get(f"/calls/{call_id}").json()["state"] == "pending"
    assert "The call to refund is approved." in decide(ana, call_id, "approve", "It came back.").text
    assert "ana has already approved this call." in decide(operator, call_id, "deny").text
    eventually(lambda: StoredCall.objects.get(pk=call_id).state == "done")
    assert "It came back." in ana.get(f"/approvals/{call_id}/").text
    StoredCall.objects.filter(pk=call_id).delete()
    logged = operator.get(f"/approvals/{call_id}/", follow=True).text
    assert ("ana decided this" in logged, "It came back." in logged) == (True, True)
    exported = api.get("/logs").text
    assert json.loads(exported)["approval"] == api.get(f"/calls/{call_id}").json()["approval"]
    assert "It came back." in api.get("/logs", params={"format": "csv"}).text
    entry = AuditEntry.objects.get(action="call.approve")
    assert (entry.actor, entry.reason, entry.after["call"]) == ("ana", "It came back.", call_id)
    StoredCall.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    assert "This call has expired." in decide(operator, late, "approve").text


def test_the_list_pages_without_loss_and_the_commands_decide(console, ask):
    asked, api = [ask(amount) for amount in range(5)], console.api()
    StoredCall.objects.update(due_at=timezone.now() + timedelta(hours=1))
    listed, cursor = [], ""
    while cursor is not None:
        page = api.get("/approvals", params={"limit": 2, "cursor": cursor}).json()
        listed, cursor = listed + [item["call_id"] for item in page["items"]], page["next"]
    assert sorted(listed) == sorted(asked)
    remote = "--url", console.url, "--key", console.key("author", "ana", team="finance")
    assert asked[4] in console.command("approvals", "list").stdout
    assert "  amount: 3\n" in console.command("approvals", "show", asked[3], *remote).stdout
    assert "denied by ana" in console.command("approvals", "deny", asked[3], "--reason", "No.", *remote).stdout


def test_the_named_team_is_told_once_and_a_burst_is_gathered_into_one_notice(console, ask, settings):
    settings.PUBLIC_URL = "https://console.example.com"

    def announce():
        console.run_job("approval-notices")
        console.run_job("deliveries")

    with receiving() as finance, receiving() as shop:
        create_channel(shop.terms("webhook", name="shop", team="shop"), actor=ADMIN)
        first = ask(73519, query="my own words")
        announce()
        create_channel(finance.terms("webhook", name="finance", team="finance"), actor=ADMIN)
        ask(1)
        announce()
        for amount in range(2, 22):
            ask(amount)
            console.run_job("approval-notices")
        assert Delivery.objects.count() == 2
        for _ in range(2):
            Delivery.objects.update(created_at=timezone.now() - timedelta(minutes=1))
            announce()
        eventually(lambda: len(finance.requests) == 2 and shop.requests)
    assert [each.notice["data"]["count"] for each in Delivery.objects.order_by("pk")] == [1, 1, 20]
    sent = json.dumps(shop.requests[0].json)
    assert (f"/approvals/{first}/" in sent, "73519" in sent, "own words" in sent) == (True, False, False)
