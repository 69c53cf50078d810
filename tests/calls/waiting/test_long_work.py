"""Long calls are listed with their progress, can be cancelled, and end in a defined way when their server stops."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from django.utils import timezone

from skillapp.calls.outcomes import EFFECT_UNKNOWN
from skillapp.calls.waiting import background, plain_calls
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call, Rollup
from skillapp.models.stored_calls import StoredCall
from skillapp.models.threads import repeating
from tests.console import ADMIN, eventually, served
from tests.remote_servers import Service, answer

ASYNC = {"Prefer": "respond-async"}
HELD = """
import urllib.request
from skillapp.sdk import progress

def run(params):
    progress(1, 4, "Reading <b>March</b>")
    urllib.request.urlopen(URL + "/" + params["text"])
    return params
"""
PROGRESS = {"done": 1, "total": 4, "message": "Reading <b>March</b>"}


@pytest.fixture
def held(console):
    """Publishes skills that wait in a request to this service, until `held.go` is set."""
    with Service() as service:
        service.go = threading.Event()
        service.behaviour = lambda handler: service.go.wait(120) and answer()(handler)
        service.runs = lambda text: sum(seen.target == f"/{text}" for seen in service.seen)
        service.publish = lambda name, **fields: console.publish(
            name, f"URL = {service.url!r}{HELD}", **{"timeout": 120} | fields
        )
        yield service
        service.go.set()


def invoke(api, skill, text="", **options):
    return api.post(f"/skills/{skill}/invoke", json={"arguments": {"text": text}}, **options)


def result(api, call_id):
    return api.get(f"/calls/{call_id}/result", params={"wait": 30}).json()


def once_running(console, api, count=1):
    def look():
        console.run_job("background-calls")
        calls = api.get("/running-calls").json()["items"]
        return sum(bool(call["progress"]) for call in calls) == count and calls

    return eventually(look)


@contextmanager
def ticking(console):
    with repeating("the test's timed work", 0.05, lambda: console.run_job("background-calls")):
        yield


def test_an_async_call_says_where_its_result_is_and_a_repeat_joins_it_unless_its_key_differs(console, held):
    held.publish("report", max_concurrency=1)
    agent, viewer = console.api("agent"), console.api("viewer")
    first = invoke(agent, "report", headers=[("Prefer", "wait=5, Respond-Async"), ("Prefer", "return=minimal")])
    call_id = first.json()["call_id"]
    assert (first.status_code, first.headers["preference-applied"]) == (202, "respond-async")
    assert first.headers["location"] == f"/api/v1/calls/{call_id}/result"
    assert first.headers["location"] in first.json()["error"]["hint"]
    assert invoke(agent, "report", headers=ASYNC).json()["call_id"] == call_id
    second = invoke(agent, "report", headers=ASYNC | {"Idempotency-Key": "again"}).json()["call_id"]

    listed = once_running(console, viewer)
    assert [(call["id"], call["started"], call["progress"]) for call in listed] == [
        (call_id, True, PROGRESS),
        (second, False, None),
    ]
    page = viewer.get("/running-calls", params={"limit": 1}).json()
    assert viewer.get("/running-calls", params={"cursor": page["next"]}).json()["items"] == listed[1:]
    own = viewer.get(f"/calls/{call_id}").json()
    assert own.items() >= (listed[0] | {"outcome": None, "arguments": {"text": ""}}).items()
    assert agent.get(f"/calls/{call_id}/result").json()["progress"] == PROGRESS
    assert agent.get("/running-calls").status_code == 403

    held.go.set()
    assert [result(agent, each)["outcome"] for each in (call_id, second)] == ["ok", "ok"]
    assert (held.runs(""), viewer.get(f"/calls/{call_id}").json()["state"]) == (2, "done")
    assert invoke(agent, "report", headers={"Prefer": "not-respond-async"}).status_code == 200


@pytest.mark.parametrize("headers", [ASYNC, {}], ids=["stored", "plain"])
def test_calls_shows_what_runs_to_its_own_team_and_an_operator_cancels_it(console, held, monkeypatch, headers):
    monkeypatch.setattr(plain_calls, "LISTED_AFTER", 0)
    held.publish("report", effects="write")
    console.team("billing", "report")
    agent, operator = console.api("admin"), console.pages(console.member("ana", billing="operator"))
    outsider, viewer = console.pages(console.member("bo", sales="operator")), console.pages("viewer")
    assert "Running now" not in operator.get("/calls/").text
    with ThreadPoolExecutor(1) as threads, ticking(console):
        asked = threads.submit(invoke, agent, "report", "held-text", headers=headers)
        [call] = once_running(console, agent)
        own_page, cancel = f"/calls/{call['id']}/", f"/calls/{call['id']}/cancel/"
        for address in ("/calls/", "/calls/?skill=report", "/running-calls/", own_page):
            text = operator.get(address).text
            assert ("1 of 4" in text, "Reading &lt;b&gt;March" in text, cancel in text) == (True, True, True)
            assert cancel not in viewer.get(address).text
            assert "March" not in outsider.get(address).text
        assert "held-text" in operator.get(own_page).text
        assert "Running now" not in operator.get("/calls/?outcome=fault").text
        assert [pages.post(cancel).status_code for pages in (viewer, outsider)] == [403, 403]

        operator.post(cancel, {"reason": "Wrong month."})
        envelope = result(agent, call["id"]) if headers else asked.result().json()
        eventually(lambda: not agent.get("/running-calls").json()["items"])
    assert (envelope["error"]["message"], envelope["error"]["hint"]) == (
        "The call was cancelled by ana.",
        EFFECT_UNKNOWN,
    )
    assert list(Call.objects.values_list("id", "error_code")) == [(call["id"], "CALL_CANCELLED")]
    assert "already ended" in operator.post(cancel, follow=True).text
    assert AuditEntry.objects.get(action="call.cancel").reason == "Wrong month."
    assert operator.get(own_page, headers={"HX-Request": "true", "HX-Trigger": "running-call"})["HX-Refresh"] == "true"
    assert "does not count in the skill" in operator.get(own_page).text
    assert (Rollup.objects.count(), agent.get("/calls", params={"live": True}).json()["items"]) == (0, [])


def test_a_call_that_waits_for_approval_is_not_running_and_its_address_leads_to_the_approval(console):
    console.publish("refund", approval=True)
    api = console.api()
    asked = invoke(api, "refund")
    call_id = asked.json()["call_id"]
    assert ("location" in asked.headers, "preference-applied" in asked.headers) == (True, False)
    assert (api.get(f"/calls/{call_id}").json()["state"], api.get("/running-calls").json()["items"]) == ("pending", [])
    assert console.pages().get(f"/calls/{call_id}/").url == f"/approvals/{call_id}/"


def test_the_words_of_a_skill_that_logs_no_payloads_are_not_stored(console, held):
    held.publish("report")
    configure_skill("report", actor=ADMIN, log_payloads=False)
    api = console.api()
    invoke(api, "report", "private-text", headers=ASYNC)
    [call] = once_running(console, api)
    assert call["progress"] == PROGRESS | {"message": ""}
    assert "private-text" not in console.pages().get(f"/calls/{call['id']}/").text


def test_an_async_call_has_its_whole_timeout_after_its_wait_for_a_slot(console, held):
    held.publish("report", max_concurrency=1, effects="read")
    api, pipeline = console.api(), console.runtime.pipeline
    with ThreadPoolExecutor(1) as threads:
        threads.submit(invoke, api, "report", "first")
        eventually(lambda: held.runs("first"))
        call_id = invoke(api, "report", "second", headers=ASYNC).json()["call_id"]
        eventually(lambda: pipeline.slots.counts()[1]["report"])
        call = pipeline.under_way[call_id]
        deadline = call.deadline
        held.go.set()
        assert result(api, call_id)["outcome"] == "ok"
    assert call.deadline > deadline


def test_the_log_says_that_a_caller_left_before_its_answer(console, held, monkeypatch):
    monkeypatch.setattr("skillapp.calls.pipeline._LONG_ENOUGH_TO_LEAVE", 0)
    held.publish("report")
    api, pages = console.api(), console.pages()
    body = b'{"arguments": {"text": "left"}}'
    head = f"POST /api/v1/skills/report/invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection((api.base_url.host, api.base_url.port)) as client:
        client.sendall(f"{head}Authorization: {api.headers['authorization']}\r\n\r\n".encode() + body)
        eventually(lambda: held.runs("left"))
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b""
    held.go.set()
    left = eventually(Call.objects.first).id
    stayed = invoke(api, "report").json()["call_id"]
    logged = {call["id"]: (call["outcome"], call["caller_left"]) for call in api.get("/calls").json()["items"]}
    assert logged == {left: ("ok", True), stayed: ("ok", False)}
    assert [call["id"] for call in api.get("/calls", params={"caller_left": True}).json()["items"]] == [left]
    assert ["never got this answer" in pages.get(f"/calls/{each}/").text for each in (left, stayed)] == [True, False]
    assert pages.get("/calls/").text.count("Caller left") == 1
    assert stayed not in pages.get("/calls/?caller_left=true").text


def test_a_graceful_stop_ends_a_write_and_leaves_a_read_to_the_next_server_at_once(console, held, monkeypatch):
    monkeypatch.setattr(background, "DRAIN_SECONDS", 0)
    monkeypatch.setattr(StoredCall, "lease_seconds", 3600)
    api, runtime = console.api(), console.runtime
    ids = {}
    for effects in ("write", "read"):
        held.publish(effects, effects=effects)
        ids[effects] = invoke(api, effects, effects, headers=ASYNC).json()["call_id"]
    eventually(lambda: len(held.seen) == 2)
    runtime.wait(runtime.background.close())
    assert result(api, ids["write"])["error"]["hint"] == EFFECT_UNKNOWN

    held.go.set()
    runtime.background = background.BackgroundCalls(runtime.pipeline, runtime.loop)
    console.run_job("background-calls")
    assert result(api, ids["read"])["outcome"] == "ok"
    assert (held.runs("write"), held.runs("read"), Call.objects.count()) == (1, 2, 2)


def test_a_plain_call_of_a_server_that_is_killed_is_logged_with_its_effect_unknown(console, held):
    held.publish("report", effects="write")
    api = console.api()
    with served(console.environment()) as server, ThreadPoolExecutor(1) as threads:
        address, body = f"{server.url}/api/v1/skills/report/invoke", {"arguments": {"text": "once"}}
        asked = threads.submit(api.post, address, json=body)
        [call] = once_running(console, api)
        server.kill()
        server.wait()
        assert isinstance(asked.exception(), httpx2.TransportError)
    StoredCall.objects.update(held_until=timezone.now())
    console.run_job("background-calls")
    logged = eventually(Call.objects.first)
    assert (logged.id, logged.arguments, logged.error["hint"]) == (call["id"], {"text": "once"}, EFFECT_UNKNOWN)
    assert (held.runs("once"), api.get("/running-calls").json()["items"]) == (1, [])
