"""Calls that wait are encrypted and bounded, and take nothing from other calls."""

import re
import subprocess
import zipfile

import pytest
from django.db import connection

from skillapp.access.actor import Actor, Role
from skillapp.calls.waiting import admission
from skillapp.config.limits import Limits
from skillapp.models.stored_calls import StoredCall
from skillapp.operations.backups.backup import back_up
from skillapp.runtime.activity import read_activity
from tests.console import ADMIN, TEXT


@pytest.fixture
def limit(console):
    console.publish(approval=True)
    step = console.runtime.pipeline.admission[-1]
    return lambda **limits: setattr(step, "_limits", Limits(**limits))


def test_nothing_that_a_caller_sent_can_be_read_in_the_database_while_its_call_waits(console, tmp_path):
    console.publish(approval=True, parameters=TEXT | {"shop": {"type": "string", "from_context": "shop"}})
    caller = {name: f"private-{name}" for name in ("user_id", "session_id", "query", "idempotency_key")}
    asked = console.call(arguments={"text": "private-text"}, context={"shop": "private-shop"}, **caller)
    back_up(tmp_path / "backup.zip", actor=ADMIN)
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        copies = [b"".join(map(archive.read, archive.namelist()))]
    if connection.vendor == "sqlite":
        # Another process reads the file, since closing it here would drop this one's locks.
        file = connection.settings_dict["NAME"]
        copies.append(subprocess.check_output(["cat", file, f"{file}-wal"]))
    for copy in copies:
        assert asked["call_id"].encode() in copy
        assert not re.search(rb"private-(text|shop|user_id|session_id|query|idempotency_key)", copy)


def test_a_key_has_only_so_many_calls_waiting_and_a_repeat_needs_no_room(console, limit):
    limit(stored_calls=2)
    agent, other = console.api("agent"), console.api("agent")

    def ask(api, text):
        return api.post("/skills/echo/invoke", json={"arguments": {"text": text}}, headers={"Idempotency-Key": text})

    first, _, third = (ask(agent, text) for text in "abc")
    assert (third.status_code, third.json()["error"]["code"]) == (429, "TOO_MANY_WAITING")
    assert (ask(agent, "a").json(), ask(other, "c").status_code) == (first.json(), 202)
    agent.post(f"/calls/{first.json()['call_id']}/cancel").raise_for_status()
    assert ask(agent, "c").status_code == 202
    # A plain call that has run for long is listed like this, and takes no room.
    listed = StoredCall.objects.filter(state="pending").order_by("created_at")[0]
    StoredCall.objects.filter(pk=listed.pk).update(state="running", size=0, **StoredCall.renewal(3600))
    assert [ask(agent, text).status_code for text in "de"] == [202, 429]


def test_the_users_of_one_clients_tokens_share_one_limit_of_bytes(console, limit):
    limit(stored_bytes=150_000)

    def code(client, user, size):
        token = Actor(f"token/{client}", Role.AGENT, subject=user, every_public=True)
        return console.call(arguments={"text": "x" * size}, actor=token)["error"]["code"]

    asked = [("app", "ann", 20_000), ("app", "bo", 20_000), ("app", "bo", 10), ("other", "cy", 20_000)]
    assert [code(*each) == "TOO_MANY_WAITING" for each in asked] == [False, True, False, False]


def test_waiting_calls_hold_no_worker_or_slot_and_cost_a_plain_call_no_query(console, monkeypatch):
    console.publish(approval={"when": "input.text != 'small'"}, max_concurrency=1)
    assert {console.call(arguments={"text": str(number)})["state"] for number in range(5)} == {"pending"}
    console.run_job("background-calls")
    assert not any(count.total() for count in read_activity(console.runtime))
    assert not console.runtime.pipeline.under_way
    console.publish("another")
    monkeypatch.setattr(admission, "in_thread", None)
    assert console.call(arguments={"text": "small"})["success"]
