"""No write happens twice."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import httpx2
from django.utils import timezone

from skillapp.catalog.lifecycle import disable_skill, enable_skill
from skillapp.models.calls import Call
from skillapp.models.claims import IdempotencyClaim
from tests.console import ADMIN, eventually, served
from tests.remote_servers import closed_port


def send(api, name="pay", key="k1", url="", **body):
    return api.post(f"{url}/skills/{name}/invoke", json=body, headers={"Idempotency-Key": key})


def test_repeats_get_the_first_envelope_and_run_nothing(stage):
    stage.publish("pay", "ok", parameters={"a": {"type": "string"}, "b": {"type": "string"}})
    api = stage.console.api()
    first = send(api, arguments={"a": "card-4242", "b": "2"}, request_id="1")
    disable_skill("pay", actor=ADMIN)
    again = send(api, key='"k1"', arguments={"b": "2", "a": "card-4242"}, request_id="2")
    assert (again.status_code, again.json()) == (200, first.json())
    assert ("Idempotent-Replayed" in first.headers, again.headers["Idempotent-Replayed"]) == (False, "true")
    assert (stage.runs("pay"), Call.objects.count()) == (1, 1)
    assert "card-4242" not in str(IdempotencyClaim.objects.values().get())


def test_a_key_belongs_to_one_api_key_and_one_skill(stage):
    stage.publish("pay", "ok")
    stage.publish("refund", "ok")
    api = stage.console.api()
    assert all(sent.json()["success"] for sent in (send(api), send(api, "refund"), send(stage.console.api())))
    assert (stage.runs("pay"), stage.runs("refund")) == (2, 1)


def test_the_same_key_for_another_request_is_refused(stage):
    stage.publish(
        "pay", "ok", parameters={"text": {"type": "string"}, "shop": {"type": "string", "from_context": True}}
    )
    api, request = stage.console.api(), {"arguments": {"text": "a"}, "user_id": "u1", "context": {"shop": "s1"}}
    send(api, **request)
    for change in ({"arguments": {"text": "b"}}, {"user_id": "u2"}, {"context": {"shop": "s2"}}):
        response = send(api, **request | change)
        assert (response.status_code, response.json()["error"]["code"]) == (409, "KEY_REUSED")
    assert send(api, **request | {"context": {"shop": "s1", "trace": "other"}}).status_code == 200
    assert send(api, key="k" * 256).status_code == 422
    assert stage.runs("pay") == 1


def test_a_key_is_free_again_if_nothing_started(stage):
    stage.publish("pay", "ok")
    api = stage.console.api()
    assert send(api, arguments={"wrong": 1}).status_code == 422
    disable_skill("pay", actor=ADMIN)
    assert send(api).status_code == 409
    enable_skill("pay", actor=ADMIN)
    assert send(api).json()["success"]


def test_a_key_is_free_again_if_the_service_took_no_connection(console):
    with closed_port() as down:
        console.publish("pay", None, http={"method": "POST", "instances": down}, retries=0)
        assert send(console.api()).json()["error"]["retryable"]
    assert not IdempotencyClaim.objects.exists()


def test_a_write_that_timed_out_is_not_run_again_by_a_retry_or_a_resend(stage):
    stage.publish("pay", "ok", "hang", timeout=1.5, retries=2)
    eventually(lambda: stage.console.call("pay")["success"])
    api = stage.console.api()
    first = send(api).json()
    assert (first["error"]["code"], first["error"]["retryable"]) == ("SKILL_TIMEOUT", False)
    assert "may have happened" in first["error"]["hint"]
    assert (send(api).json(), stage.runs("pay")) == (first, 2)


def test_a_key_is_forgotten_after_a_day(stage):
    stage.publish("pay", "ok")
    api = stage.console.api()
    for key in ("old", "older"):
        send(api, key=key)
    assert IdempotencyClaim.objects.filter(expires_at__gt=timezone.now() + timedelta(hours=23.9)).count() == 2
    IdempotencyClaim.objects.update(expires_at=timezone.now())
    assert send(api, key="old").json()["data"]["run"] == 3
    stage.console.run_job("expired-claims")
    assert IdempotencyClaim.objects.count() == 1


def test_a_claim_from_another_machine_is_given_up_on_when_it_is_overdue(stage):
    stage.publish("pay", "ok")
    api = stage.console.api()
    first = send(api).json()
    IdempotencyClaim.objects.update(
        sealed_answer="", holder="elsewhere 1", due_at=timezone.now() + timedelta(seconds=0.2)
    )
    again = send(api).json()
    assert (again["call_id"], "effect is unknown" in again["error"]["hint"]) == (first["call_id"], True)


def test_one_run_across_concurrent_requests_two_processes_and_a_crash(stage):
    stage.publish("pay", "wait", timeout=600)
    stage.publish("ship", "hang", timeout=600)
    api = stage.console.api()
    with served(stage.console.environment()) as other, ThreadPoolExecutor(13) as threads:
        there = f"{other.url}/api/v1"
        repeats = [threads.submit(send, api, url=url) for url in ("", there) * 6]
        eventually(lambda: stage.runs("pay"))
        stage.go()
        envelopes = [repeat.result().json() for repeat in repeats]
        finished = send(api, key="k2", url=there).json()

        interrupted = threads.submit(send, api, "ship", url=there)
        eventually(lambda: stage.runs("ship"))
        other.kill()
        other.wait()
        with suppress(httpx2.TransportError):
            interrupted.result()

    assert envelopes == [envelopes[0]] * 12
    assert (envelopes[0]["data"]["run"], send(api, key="k2").json(), stage.runs("pay")) == (1, finished, 2)
    first, second = (send(api, "ship").json() for _ in range(2))
    error, [logged] = first["error"], api.get("/calls?skill=ship").json()["items"]
    assert (first, "logged" in first) == (second, False)
    assert (logged["id"], logged["outcome"], logged["error"]) == (first["call_id"], "fault", error)
    assert (error["retryable"], "effect is unknown" in error["hint"], stage.runs("ship")) == (False, True, 1)
