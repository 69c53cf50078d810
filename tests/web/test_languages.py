"""People get their language. Programs and models get English, whoever asks."""

import json
import re

import pytest
from django.conf import settings
from django.test import Client

from skillapp.models.calls import Call
from tests.agent.endpoint import call, dispatches, says, scripted_model
from tests.browser.scene import is_at_rest
from tests.console import eventually
from tests.translations.pseudo_locale import LANGUAGE, is_translated, pseudo, pseudo_locale

CHINESE = {"Accept-Language": "zh-CN,zh;q=0.9", "Cookie": f"{settings.LANGUAGE_COOKIE_NAME}={LANGUAGE}"}
DAYS = {"days": {"type": "integer", "maximum": 5, "description": "How many."}}


@pytest.fixture(autouse=True)
def _pseudo_locale(tmp_path):
    with pseudo_locale(tmp_path / "locale"):
        yield


def in_chinese(client):
    client.cookies[settings.LANGUAGE_COOKIE_NAME] = LANGUAGE
    return client


def test_the_browser_decides_until_a_person_chooses_and_no_cache_mixes_them_up(db):
    def language(client, accepted):
        reply = client.get("/sign-in/", headers={"Accept-Language": accepted})
        assert {"Accept-Language", "Cookie"} <= set(reply["Vary"].split(", "))
        assert f'<html lang="{reply["Content-Language"]}"' in reply.text
        return reply["Content-Language"]

    client = Client()
    for accepted in ("zh", "zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans-CN", "zh-TW", "zh-HK", "fr, zh;q=0.5"):
        assert language(client, accepted) == "zh-hans", accepted
    for accepted in ("", "en-GB,en;q=0.9,zh;q=0.8", "fr", "*"):
        assert language(client, accepted) == "en", accepted
    for chosen, accepted in (("en", "zh-CN"), ("zh-hans", "en-US")):
        kept = client.post("/language/", {"language": chosen}).cookies[settings.LANGUAGE_COOKIE_NAME]
        assert kept["max-age"] == 365 * 24 * 3600
        assert language(client, accepted) == chosen
    assert client.post("/language/", {"language": "fr"}, headers={"X-Form": "fields"}).status_code == 422
    assert language(client, "en") == "zh-hans"


def test_the_api_and_mcp_answer_the_same_in_any_language(console):
    console.publish(parameters=DAYS)
    console.call(arguments={"days": 9})
    api = console.api()
    tool_call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "echo", "arguments": {"days": 9}},
    }
    for method, path, body, said in (
        ("GET", "/skills/absent", None, "There is no skill"),
        ("GET", "/reviews/this", None, "Calls by skill"),
        ("GET", "/reviews/this/file?format=md", None, "Success rate"),
        ("GET", "/alerts/rules", None, "Calls are failing"),
        ("GET", "/openapi.json", None, "weekly_review"),
        ("POST", "/alerts/rules", {"measure": "fault_rate", "min_calls": "x"}, "Input should be"),
        ("POST", "/users", {"name": "bo", "role": "viewer", "password": "short"}, "too short"),
        ("POST", "/skills/echo/invoke", {"arguments": {"days": 9}}, "must be an integer (at most 5)"),
        ("POST", f"{console.url}/mcp", tool_call, "must be an integer (at most 5)"),
    ):
        reply = api.request(
            method, path, json=body, headers=CHINESE | {"Accept": "application/json, text/event-stream"}
        )
        assert said in reply.text, path
        assert not is_translated(reply.text), path


def test_a_chinese_page_sends_english_to_the_model_and_the_log_and_shows_it_translated(console, monkeypatch):
    console.publish(parameters=DAYS, effects="read")
    console.publish("crash", "def run(params):\n    return {1j}\n", effects="read")
    pages = in_chinese(console.pages())
    shown = pages.post("/playground/run/", {"skill": "echo", "mode": "json", "raw": '{"days": 9}'}).text
    assert pseudo("must be") in shown
    pages.post("/playground/run/", {"skill": "crash", "mode": "json", "raw": "{}"})
    with scripted_model(monkeypatch) as model:
        model.otherwise = says("Done.")
        for route, replies in (("agent", [call("echo", days=9), call("crash")]), ("dispatch", dispatches("crash"))):
            model.script(*replies)
            pages.post("/chat/0123456789abcdef/say/", {"message": "Nine days", "route": route})
            eventually(is_at_rest)
    assert not model.replies
    sent = json.dumps(model.requests, ensure_ascii=False)
    assert "must be an integer (at most 5)" in sent
    assert not is_translated(sent)
    assert not is_translated(json.dumps(list(Call.objects.values()), default=str))

    for logged in Call.objects.all():
        page = re.sub(r"<pre.*?</pre>", "", pages.get(f"/calls/{logged.pk}/").text, flags=re.DOTALL)
        assert re.search("must be an integer|which JSON cannot hold", logged.error["message"])
        assert not re.search("must be an integer|which JSON cannot hold|It did not run|Do not repeat", page)
