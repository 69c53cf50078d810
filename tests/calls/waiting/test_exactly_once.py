"""Whatever changes or fails while a call waits, it has one result, and runs neither twice nor unapproved."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError
from django.utils import timezone

from skillapp.access.actor import Actor, Role
from skillapp.access.audit import audited_change, changed
from skillapp.access.keys import change_key, revoke_key, rotate_key
from skillapp.access.oidc.group_map import MappedGroup, map_group, unmap_group
from skillapp.access.users import change_user
from skillapp.calls.outcomes import EFFECT_UNKNOWN
from skillapp.calls.waiting import background, store
from skillapp.calls.waiting.admission import WaitingStep
from skillapp.calls.waiting.decisions import approve_call
from skillapp.catalog.lifecycle import disable_skill, enable_skill, retire_skill, roll_back_skill
from skillapp.catalog.live_catalog import LiveCatalog
from skillapp.catalog.lookup import get_skill
from skillapp.catalog.samples import erase_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.errors import Forbidden
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call
from skillapp.models.sign_in import Identity
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import DatabaseThreads
from skillapp.operations.backups.backup import back_up
from skillapp.operations.backups.restore import restore
from skillapp.releases.rollouts import start_rollout
from tests.calls.waiting.bank import AMOUNT, ASYNC, KEYED, OVER_100, Bank
from tests.console import ADMIN, eventually, served
from tests.workflows.flows import flow, step


@pytest.fixture
def bank(console):
    with Bank(console) as bank:
        bank.publish()
        yield bank


def set_rule(rule):
    configure_skill("refund", actor=ADMIN, approval=rule)


def in_currency(default):
    return AMOUNT | {"currency": {"type": "string", "description": "Which.", "default": default}}


def at_once(calls):
    start = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: (start.wait(), call())[1], calls))


def test_repeats_and_approvers_that_race_across_processes_make_one_call_one_decision_and_one_run(console, bank):
    approvers = [console.api("operator") for _ in range(6)]
    with served(console.environment(), "--workers", 2) as server:
        places = [console.url, server.url, server.url] * 2
        for amount, headers, verbs in [
            (500, {}, ["approve"] * 6),
            (600, KEYED, ["approve", "deny"] * 3),
            (700, ASYNC, ["deny", "approve"] * 3),
        ]:
            repeats = [lambda at=at, call=(amount, headers): bank.ask(*call, at) for at in places]
            [call_id] = set(at_once(repeats))
            addresses = [f"{at}/api/v1/calls/{call_id}/{verb}" for at, verb in zip(places, verbs, strict=True)]
            replies = at_once([lambda pair=pair: pair[0].post(pair[1]) for pair in zip(approvers, addresses)])  # noqa: B905
            assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
            [approval] = [reply.json()["approval"] for reply in replies if reply.is_success]
            expected = ("ok", 1) if approval["decision"] == "approved" else ("APPROVAL_DENIED", 0)
            assert (bank.ending(call_id), bank.runs(amount)) == expected
            assert Call.objects.get(id=call_id).approval == approval
        # One key, sent at once by clients that wait and by clients that do not.
        key = {"Idempotency-Key": "mixed"}
        mixed = zip(places, [key, key | ASYNC] * 3, strict=True)
        replies = at_once([lambda at=at, headers=headers: bank.refund(5, headers, at) for at, headers in mixed])
        assert len({reply.json()["call_id"] for reply in replies}) == 1
        eventually(lambda: Call.objects.count() == 4)
    assert (bank.runs(5), AuditEntry.objects.filter(action__startswith="call.").count()) == (1, 3)


def test_a_server_that_is_killed_leaves_each_call_with_one_result(console):
    code = (
        "import json, urllib.request\ndef run(params):\n    urllib.request.urlopen({!r}, json.dumps(params).encode())"
    )
    running, unstored, unclaimed, pending = amounts = 201, 202, 203, 204
    with Bank(console) as bank:
        fields = {"parameters": AMOUNT, "approval": OVER_100, "effects": "write", "max_concurrency": 2, "timeout": 120}
        console.publish("refund", code.format(bank.url), **fields)
        gates = {amount: bank.hold(amount) for amount in (running, unstored)}
        with served(console.environment()) as server:
            ids = {amount: bank.ask(amount, at=server.url) for amount in amounts}
            for amount in (running, unstored, unclaimed):
                bank.approve(ids[amount], server.url)
            eventually(lambda: bank.runs(running) and bank.runs(unstored))
            with store.turn():  # which keeps the result out of the database
                gates[unstored].set()
                eventually(lambda: unstored in bank.answered)
                server.kill()
                server.wait()
        gates[running].set()
        assert [bank.runs(amount) for amount in amounts] == [1, 1, 0, 0]
        StoredCall.objects.update(held_until=timezone.now())
        assert bank.ask(pending) == ids[pending]
        bank.approve(ids[pending])
        assert [bank.ending(ids[amount]) for amount in amounts] == [*["SKILL_INTERNAL_ERROR"] * 2, "ok", "ok"]
        assert {bank.refund(amount).json()["error"]["hint"] for amount in (running, unstored)} == {EFFECT_UNKNOWN}
        assert ([bank.runs(amount) for amount in amounts], Call.objects.count()) == ([1, 1, 1, 1], 4)


def test_a_plain_call_that_was_logged_just_before_its_server_died_is_not_logged_again(console, bank):
    call_id, now = bank.refund(5).json()["call_id"], timezone.now()
    StoredCall.objects.create(id=call_id, skill="refund", state="running", due_at=now, begun=True, repeatable=False)
    assert store.claim(call_id) is None
    assert (Call.objects.count(), StoredCall.objects.count()) == (1, 0)


CHANGES = {
    "a rollback": (lambda: roll_back_skill("refund", actor=ADMIN), "VERSION_WITHDRAWN"),
    "a disable": (lambda: disable_skill("refund", actor=ADMIN), "SKILL_DISABLED"),
    "a disable that is undone": (lambda: [each("refund", actor=ADMIN) for each in (disable_skill, enable_skill)], "ok"),
    "a retirement": (lambda: retire_skill("refund", actor=ADMIN), "SKILL_DISABLED"),
    "a revoked key": (lambda: revoke_key("shop", actor=ADMIN), "FORBIDDEN"),
    "a narrowed key": (lambda: change_key("shop", actor=ADMIN, groups=["other"]), "FORBIDDEN"),
    "a rotated key": (lambda: rotate_key("shop", actor=ADMIN), "ok"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_changed_while_a_call_waited_is_judged_when_it_is_approved(bank, change):
    make, ending = CHANGES[change]
    bank.publish(description="The second version.")
    call_id = bank.ask()
    make()
    bank.approve(call_id)
    assert (bank.ending(call_id), bank.runs(), Call.objects.count()) == (ending, int(ending == "ok"), 1)


def test_after_a_hand_over_the_new_team_decides(console, bank):
    console.team("billing", "refund")
    call_id = bank.ask()
    console.team("sales", "refund")
    old, new = (console.api("operator", team=team) for team in ("billing", "sales"))
    assert [api.post(f"/calls/{call_id}/approve").status_code for api in (old, new)] == [403, 200]
    assert (bank.ending(call_id), bank.runs()) == ("ok", 1)


@pytest.mark.parametrize("change", ["removed", "raised", "new version without it", "new default"])
def test_a_repeat_joins_its_call_whatever_becomes_of_the_rule(console, bank, change):
    version = bank.publish(parameters=in_currency("EUR"))
    waiting, finished, keyed = bank.ask(500), bank.ask(600), bank.ask(700, KEYED)
    bank.approve(finished)
    bank.ending(finished)
    if change in ("removed", "raised"):
        set_rule(change == "raised" and {"when": "input.amount > `1000`"})
    else:
        bank.publish(change == "new default" and OVER_100, parameters=in_currency("USD"))
    (started_later := LiveCatalog()).refresh()
    assert started_later.snapshot.joinable == {"refund"}
    assert (bank.ask(500), bank.refund(600).json()["call_id"], bank.ask(700, KEYED)) == (waiting, finished, keyed)
    for amount, call_id, headers in [(500, waiting, {}), (700, keyed, KEYED)]:
        bank.approve(call_id)
        assert bank.ending(call_id) == "ok"
        collected = bank.refund(amount, headers).json()
        assert (collected["call_id"], collected["version"]) == (call_id, version)
    assert [seen.body.count(b"EUR") for seen in bank.seen] == [1, 1, 1]
    console.key()
    assert not console.runtime.snapshot.joinable


def test_a_call_stored_by_a_process_that_had_not_heard_of_the_rules_removal_is_joined_too(console, bank):
    changed.disconnect(console.runtime.catalog.refresh)
    set_rule(False)
    (other := LiveCatalog()).refresh()
    bank.ask()
    other.refresh()
    assert other.snapshot.joinable == {"refund"}


def test_a_repeat_joins_its_call_from_the_other_side_of_a_release_and_in_other_words(console, bank):
    bank.publish(None, parameters=in_currency("EUR"))
    http = {"instances": bank.url, "method": "POST"}
    canary = console.publish("refund", None, parameters=in_currency("EUR"), http=http, approval=OVER_100)
    start_rollout("refund", canary, {"steps": [50]}, actor=ADMIN)
    sides = {bank.refund(5, session_id=f"s{n}").json()["version"] == canary: f"s{n}" for n in range(24)}
    call_id = bank.ask(session_id=sides[True])
    assert bank.ask(session_id=sides[False]) == call_id
    assert bank.ask(arguments={"currency": "EUR", "amount": "500"}, session_id=sides[True]) == call_id


def test_a_repeat_joins_a_workflow_whose_step_has_lost_its_rule(console, bank):
    flow(console, [step("small", "refund", amount=5), step("large", "refund", amount=500, needs=["small"])])
    first = bank.agent.post("/skills/flow/invoke").json()
    set_rule(False)
    assert bank.agent.post("/skills/flow/invoke").json()["call_id"] == first["call_id"]
    assert (first["state"], bank.runs(5), bank.runs(500)) == ("pending", 1, 0)


def test_a_workflow_ends_when_the_skill_of_the_step_that_it_waits_for_is_erased(console, bank):
    flow(console, [step("large", "refund", amount=500)])
    call_id = bank.agent.post("/skills/flow/invoke").json()["call_id"]
    console.run_job("expired-calls")
    assert StoredCall.objects.get(pk=call_id).claims == 1
    with audited_change(ADMIN, "skill.erase", "refund"):
        erase_skill(get_skill("refund"))
    console.run_job("expired-calls")
    assert (bank.ending(call_id) != "ok", bank.runs()) == (True, 0)


def test_a_rule_that_is_added_stops_a_call_that_has_not_begun_and_frees_its_key(console, bank):
    bank.publish(max_concurrency=1)
    gate, first = bank.hold(1), bank.ask(1, ASYNC)
    eventually(lambda: bank.runs(1))
    queued = bank.ask(2, ASYNC | KEYED)
    set_rule(True)
    assert (bank.ask(1), bank.ask(2, KEYED)) == (first, queued)
    gate.set()
    assert (bank.ending(first), bank.ending(queued), bank.runs(2)) == ("ok", "CHANGED_MEANWHILE", 0)
    assert bank.refund(2, KEYED).json()["state"] == "pending"


def test_one_key_names_one_call_with_and_without_approval_or_respond_async(bank):
    gate, stored = bank.hold(1), bank.ask(1, KEYED | ASYNC)
    assert bank.ask(1, KEYED) == stored
    gate.set()
    bank.ending(stored)
    plain = bank.refund(2, second := {"Idempotency-Key": "two"}).json()["call_id"]
    denied = bank.ask(500, third := {"Idempotency-Key": "three"})
    bank.operator.post(f"/calls/{denied}/deny").raise_for_status()
    for change in (lambda: None, lambda: set_rule(True), lambda: disable_skill("refund", actor=ADMIN)):
        change()
        for amount, key, call_id in [(1, KEYED, stored), (2, second, plain), (500, third, denied)]:
            for headers in (key, key | ASYNC):
                again = bank.refund(amount, headers)
                assert (again.json()["call_id"], again.headers["idempotent-replayed"]) == (call_id, "true")
                assert bank.refund(amount + 1, headers).json()["error"]["code"] == "KEY_REUSED"
    assert (len(bank.seen), Call.objects.count(), StoredCall.objects.count()) == (2, 3, 2)


def test_a_repeat_renews_its_users_credentials_and_another_users_call_is_another(bank):
    bank.publish(headers={"Authorization": "Bearer ${context.token}"})
    call_id = bank.ask(user_id="ann", context={"token": "the-old-token"})
    assert bank.ask(user_id="ann", context={"token": "the-new-token"}) == call_id
    others = [bank.ask(context={"token": token}) for token in ("first-stranger", "second-stranger")]
    assert len({call_id, bank.ask(user_id="bo", context={"token": "a-third-token"}), *others}) == 4
    bank.approve(call_id)
    assert bank.ending(call_id) == "ok"
    assert [seen.headers["authorization"] for seen in bank.seen] == ["Bearer the-new-token"]
    assert Call.objects.get(id=call_id).context == {"token": "[masked]"}


@pytest.mark.parametrize("meanwhile", ["nothing", "deactivated", "unmapped", "narrowed"])
def test_an_access_tokens_call_outlives_the_token_but_not_its_users_access(console, bank, meanwhile):
    map_group(MappedGroup(group="staff", role="agent", skills=["refund"]), actor=ADMIN)
    user = console.user("operator")
    Identity.objects.create(user=user, issuer="https://idp.example", subject="ann")
    token = console.runtime.snapshot.token_scopes.actor("https://idp.example", "ann", "app", frozenset(["staff"]))
    call_id = console.call("refund", {"amount": 500}, token)["call_id"]
    with pytest.raises(Forbidden, match="someone else"):
        approve_call(call_id, actor=Actor(user.username, Role.OPERATOR))
    if meanwhile == "deactivated":
        change_user(user.username, active=False, actor=ADMIN)
    elif meanwhile == "unmapped":
        unmap_group("staff", for_tokens=True, actor=ADMIN)
    elif meanwhile == "narrowed":
        map_group(MappedGroup(group="staff", role="agent", groups=["other"]), actor=ADMIN)
    bank.approve(call_id)
    assert (bank.ending(call_id), bank.runs()) == (("ok", 1) if meanwhile == "nothing" else ("FORBIDDEN", 0))


@pytest.mark.parametrize("committed", [False, True], ids=["down", "commit unanswered"])
def test_a_database_that_fails_once_at_any_step_loses_no_call_and_repeats_none(bank, monkeypatch, committed):
    failures = []

    def fail_once(owner, name, committed=committed):
        real = getattr(owner, name)

        def failing(*arguments, **options):
            if name in failures:
                return real(*arguments, **options)
            if committed:
                real(*arguments, **options)
            failures.append(name)
            raise OperationalError("The connection was lost.")

        monkeypatch.setattr(owner, name, failing)

    monkeypatch.setattr(background, "_RETRY_SECONDS", 0.01)
    fail_once(WaitingStep, "_store")
    refused = bank.refund()
    call_id = bank.ask()
    assert (refused.status_code, StoredCall.objects.count()) == (503, 1)
    fail_once(store, "let_run")
    assert bank.operator.post(f"/calls/{call_id}/approve").status_code == 503
    assert bank.refund().json()["state"] == "pending"
    for owner, name in [(background, "request_to_run"), (store, "put_back"), (store, "finish")]:
        fail_once(owner, name)
    fail_once(store, "claim", committed=False)
    bank.approve(call_id)
    assert (bank.ending(call_id), bank.runs(), len(failures)) == ("ok", 1, 6)
    assert sorted(Call.objects.values_list("id", flat=True)) == sorted([refused.json()["call_id"], call_id])


def test_a_lease_that_lapsed_while_the_database_was_locked_or_down_is_left_to_its_holder(console, bank, monkeypatch):
    console.runtime.wait(console.runtime.background.close())
    call_id = bank.ask(5, ASYNC)
    claimed = store.claim(call_id)
    StoredCall.objects.update(held_until=timezone.now())
    assert store.claim(call_id, after_outage=True) is None
    monkeypatch.setattr(StoredCall, "lease_seconds", 0.05)
    asking, real = threading.Event(), store.turn
    with DatabaseThreads(1) as threads:
        with store.turn():
            StoredCall.objects.update(held_until=timezone.now())
            monkeypatch.setattr(store, "turn", lambda: asking.set() or real())
            other = threads.submit(store.claim, call_id)
            asking.wait()
            time.sleep(StoredCall.lease_seconds)
        assert other.result() is None
    store.finish(claimed, console.runtime.call(background.request_to_run(claimed)))
    assert (bank.ending(call_id), bank.runs(5)) == ("ok", 1)


def test_no_call_that_was_unfinished_in_a_backup_runs_after_its_restore(console, bank, tmp_path):
    bank.publish(max_concurrency=1)
    flow(console, [step("large", "refund", amount=504)])
    gate, amounts = bank.hold(501), (501, 502, 503, 504)
    running, approved, pending = bank.ask(501), bank.ask(502, KEYED), bank.ask(503)
    workflow = bank.agent.post("/skills/flow/invoke").json()["call_id"]
    its_step = StoredCall.objects.get(awaited_by=workflow).pk
    bank.approve(running)
    eventually(lambda: bank.runs(501))
    bank.approve(approved)
    back_up(file := tmp_path / "backup.zip", actor=ADMIN)
    gate.set()
    bank.approve(pending)
    bank.approve(its_step)
    ids = running, approved, pending, its_step, workflow
    assert {bank.ending(call_id) for call_id in ids} == {"ok"}

    restore(file, actor=ADMIN, overwrite=True)
    assert bank.operator.post(f"/calls/{pending}/approve").status_code == 409
    assert {bank.ending(call_id) for call_id in ids} == {"CONSOLE_RESTORED"}
    assert {bank.refund(*call).json()["error"]["hint"] for call in [(502, KEYED), (503,)]} == {EFFECT_UNKNOWN}
    assert [bank.runs(amount) for amount in amounts] == [1, 1, 1, 1]
