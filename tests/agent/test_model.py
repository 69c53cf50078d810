import asyncio
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillapp.agent.llm.client import Model
from skillapp.agent.llm.failures import BadReply, ModelFailure
from skillapp.agent.llm.replies import read_reply
from skillapp.agent.llm.settings import AgentSettings, ModelNotSet
from skillapp.discovery.search.embedders import EndpointEmbedder
from skillapp.errors import Unavailable
from skillapp.models.calls import Call
from tests.agent.endpoint import KEY, Raw, call, calls, cut_off, ends, says
from tests.agent.shop import publish, send, weather
from tests.console import eventually


def test_with_no_model_the_routes_and_pages_say_how_to_set_one(console):
    for route in ("/dispatch", "/agent"):
        response = console.api("agent").post(route, json={"message": "Hello"})
        assert (response.status_code, response.json()["error"]["code"]) == (503, "MODEL_NOT_SET")
        assert "SKILL_CONSOLE_LLM_URL" in response.json()["error"]["hint"]
    for address in ("/chat/", "/evaluations/", "/dispatches/"):
        assert "SKILL_CONSOLE_LLM_URL" in console.pages().get(address).text


def test_a_server_loads_no_large_library_before_it_needs_it():
    program = "import sys, console.asgi, console.urls; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"openai", "mcp", "numpy", "httpx2", "cryptography"}.isdisjoint(loaded)


def test_each_failure_of_the_endpoint_has_its_own_error(console, model):
    publish(console, weather())
    api = console.api("agent")
    for reply, status, code, words in [
        (Raw(429, "{}", {"Retry-After": "7"}), 429, "MODEL_RATE_LIMITED", "7 s"),
        (Raw(500, "out of memory"), 502, "MODEL_UNAVAILABLE", "out of memory"),
        (Raw(401, json.dumps({"error": {"message": f"Bad key {KEY}"}})), 502, "MODEL_REFUSED", "LLM_KEY"),
        (Raw(307, "", {"Location": model.url}), 502, "MODEL_REFUSED", "307"),
        (Raw(200, "<html>Welcome</html>"), 502, "MODEL_UNAVAILABLE", "/v1"),
        (Raw(200, '{"choices": []}'), 502, "MODEL_UNAVAILABLE", "no chat completion"),
        (says(""), 502, "MODEL_BAD_REPLY", "empty"),
        (cut_off("Once upon a time"), 502, "MODEL_BAD_REPLY", "Once upon a time"),
    ]:
        for route in ("/dispatch", "/agent"):
            model.otherwise = reply
            response = api.post(route, json={"message": "Rain?"})
            assert (response.status_code, response.json()["error"]["code"]) == (status, code)
            assert words in response.text
            assert KEY not in response.text
            assert response.headers.get("Retry-After") == ("7" if status == 429 else None)
    model.script(call("teleport"))
    assert send(api, "/dispatch", "Rain?")["error"]["code"] == "MODEL_UNKNOWN_TOOL"
    assert not Call.objects.exists()


def test_a_model_that_is_down_is_named(console, model, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SKILL_CONSOLE_LLM_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        reply = send(console.api("agent"), "/agent", "Hello")
    assert (reply["error"]["code"], reply["stop_reason"], reply["steps"]) == ("MODEL_UNAVAILABLE", "model_error", [])


def test_a_model_that_never_answers_times_out(console, model, monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_LLM_TIMEOUT", "1")
    released = threading.Event()
    model.script(lambda _: released.wait(60) and says("Late."))
    response = console.api("agent").post("/agent", json={"message": "Hello"})
    released.set()
    assert (response.status_code, response.json()["error"]["code"]) == (504, "MODEL_TIMEOUT")


def test_calls_and_pages_go_on_while_every_place_waits_for_the_model(console, model, monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_LLM_CONCURRENCY", "12")
    publish(console, weather())
    api, released = console.api(), threading.Event()
    model.otherwise = lambda _: released.wait(120) and says("At last.")
    with ThreadPoolExecutor(12) as pool:
        waiting = [pool.submit(send, api, "/agent", "Hello", session_id="s") for _ in range(12)]
        try:
            eventually(lambda: len(model.requests) == 12, 60)
            assert api.post("/skills/weather/invoke", json={"arguments": {"city": "Oslo"}}).json()["success"]
            assert api.get("/calls").is_success
            assert api.get(f"{console.url}/chat/", follow_redirects=True).is_success
            assert send(api, "/dispatch", "One more")["error"]["code"] == "MODEL_BUSY"
        finally:
            released.set()
    assert {each.result()["answer"] for each in waiting} == {"At last."}
    assert api.get("/agent/sessions/s").json()["turns"] == 12


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "localhost:11434"),
        ("URL", "http://x:port"),
        ("MODEL", ""),
        ("OPTIONS", "[]"),
        ("TIMEOUT", "0"),
        ("KEY", "“k”"),
    ],
)
def test_a_wrong_setting_is_named(model, monkeypatch, name, value):
    monkeypatch.setenv(f"SKILL_CONSOLE_LLM_{name}", value)
    with pytest.raises(ModelNotSet, match=f"SKILL_CONSOLE_LLM_{name}"):
        AgentSettings.from_environment()


@pytest.mark.parametrize("route", ["", "/", "/chat/completions/"])
@pytest.mark.parametrize("query", ["", "?api-version=2024-10-21&path=a%2Fb/"])
def test_the_address_may_be_that_of_the_whole_route_and_keeps_its_query(model, monkeypatch, route, query):
    monkeypatch.setenv("SKILL_CONSOLE_LLM_URL", f" {model.url}{route}{query} ")
    model.script(says("Hello."), Raw(200, json.dumps({"data": [{"index": 0, "embedding": [1]}]})))
    assert ask().text == "Hello."
    EndpointEmbedder(model.url + route.replace("chat/completions", "embeddings") + query, "small", KEY).embed(["a"])
    assert [unquote(path) for path in model.paths] == [
        unquote(f"/v1/{name}{query}") for name in ("chat/completions", "embeddings")
    ]
    assert [headers["api-key"] for headers in model.headers] == [KEY if query else None] * 2


def ask():
    async def once():
        client = Model(AgentSettings.from_environment())
        try:
            return await client.complete([{"role": "user", "content": "Hello"}], [], must_call=True)
        finally:
            await client.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, once()).result()


def error(status, headers=None, **fields):
    return Raw(status, json.dumps({"error": {"message": f"No luck for {KEY}.", **fields}}), headers or {})


@pytest.mark.parametrize(
    ("reply", "code", "words", "retryable"),
    [
        (ends("content_filter", says("It is")), "MODEL_FILTERED", "content filter", False),
        (ends("content_filter: OTHER", None), "MODEL_FILTERED", "content filter", False),
        (ends("error", says("It is")), "MODEL_UNAVAILABLE", "broke off", True),
        (ends("insufficient_system_resource", says("It is")), "MODEL_UNAVAILABLE", "system_resource", True),
        (ends("error", says("It is"), error={"code": 502, "message": "No luck"}), "MODEL_UNAVAILABLE", "No luck", True),
        (error(200), "MODEL_UNAVAILABLE", "with an error: No luck", True),
        (error(200, code=429), "MODEL_RATE_LIMITED", "No luck", True),
        (error(200, code="401"), "MODEL_REFUSED", "LLM_KEY", False),
        (Raw(200, f"Bad key {KEY}"), "MODEL_UNAVAILABLE", "Bad key", True),
        (error(400, code="content_filter"), "MODEL_REFUSED", "content filter", False),
        (error(429, code="insufficient_quota"), "MODEL_REFUSED", "billing", False),
        (error(429, type="insufficient_quota"), "MODEL_REFUSED", "billing", False),
        (error(402), "MODEL_REFUSED", "billing", False),
        (error(429, {"Retry-After": "20.5"}), "MODEL_RATE_LIMITED", "in 21 s", True),
        (error(429, {"retry-after-ms": "2500"}), "MODEL_RATE_LIMITED", "in 3 s", True),
        (error(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "MODEL_RATE_LIMITED", "in 1000000 s", True),
        (error(429, {"Retry-After": "nan"}), "MODEL_RATE_LIMITED", "shortly", True),
        (error(503, {"Retry-After": "30"}), "MODEL_UNAVAILABLE", "in 30 s", True),
    ],
)
def test_a_failed_reply_names_its_true_cause(model, reply, code, words, retryable):
    model.script(reply)
    with pytest.raises(ModelFailure) as raised:
        ask()
    said = f"{raised.value.message} {raised.value.hint}"
    assert (raised.value.code, raised.value.retryable) == (code, retryable)
    assert words in said
    assert KEY not in said


@pytest.mark.parametrize("status", [200, 429])
def test_an_embedding_endpoint_that_fails_is_quoted(model, status):
    model.script(error(status, code="insufficient_quota"))
    with pytest.raises(Unavailable, match="insufficient_quota") as raised:
        EndpointEmbedder(model.url, "small", KEY).embed(["a"])
    assert KEY not in raised.value.message


def test_a_request_with_no_tools_does_not_mention_them(model):
    model.script(says("Hello."))
    ask()
    assert [name for name in model.requests[0] if "tool" in name] == []


def test_no_call_runs_from_a_reply_that_did_not_end_well(console, model):
    console.publish("purge", parameters={"text": {"type": "string"}})
    api = console.api("agent")
    for ending, arguments, words in [
        ("length", "", "max_tokens"),
        ("length", {"text": "old"}, "max_tokens"),
        ("content_filter", {}, "content filter"),
        ("error", {}, "broke off"),
    ]:
        model.otherwise = ends(ending, calls(("purge", arguments)))
        for route in ("/dispatch", "/agent"):
            reply = send(api, route, "Purge the old ones")
            assert not reply["success"]
            assert words in json.dumps(reply["error"])
    assert not Call.objects.exists()


def test_a_name_that_may_be_cut_short_is_not_taken_for_the_choice(console, model):
    console.publish("purge")
    console.publish("purge_drafts")
    model.script(ends("length", calls(("purge", ""))))
    assert "limit of tokens" in send(console.api("agent"), "/dispatch", "Purge the drafts")["error"]["message"]


def thinking(message, thought):
    """Answers as DeepSeek's thinking mode does, which refuses an earlier answer that lacks its reasoning."""

    def reply(request):
        if all("reasoning_content" in one for one in request["messages"] if one["role"] == "assistant"):
            return message | {"reasoning_content": thought}
        return Raw(400, json.dumps({"error": {"message": "The `reasoning_content` must be passed back."}}))

    return reply


def test_a_thinking_model_gets_its_reasoning_back_with_every_answer(console, model):
    publish(console, weather())
    api = console.api("agent")
    model.script(thinking(call("weather", city="Oslo"), ""), *(thinking(says("Rain."), word) for word in "abc"))
    assert [send(api, "/agent", "Rain in Oslo?", session_id="s")["answer"] for _ in range(3)] == ["Rain."] * 3
    sent = [[one["reasoning_content"] for one in r["messages"] if one["role"] == "assistant"] for r in model.requests]
    assert sent == [[], [""], ["", "a"], ["", "b"]]


def test_a_session_goes_on_with_a_thinking_model_that_this_process_has_not_heard_yet(console, model):
    publish(console, weather())
    api = console.api("agent")
    model.script(says("Hello."))
    send(api, "/agent", "Hello", session_id="s")
    model.otherwise = thinking(call("weather", city="Oslo"), "Hm.")
    assert send(api, "/dispatch", "Rain in Oslo?", session_id="s")["success"]
    assert len(model.requests) == 4


KEYS = st.sampled_from(["content", "tool_calls", "function", "name", "arguments", "id", "text"])
ANYTHING = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "{}", "x", "\ud83d", "NaN", "[1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(ANYTHING, st.lists(ANYTHING | st.fixed_dictionaries({"function": st.dictionaries(KEYS, ANYTHING)}), max_size=3))
def test_any_message_is_read_into_text_and_calls_with_distinct_ids(content, tool_calls):
    reply = read_reply(json.dumps({"choices": [{"message": {"content": content, "tool_calls": tool_calls}}]}).encode())
    assert "\ud83d" not in reply.text
    assert len({each.id for each in reply.calls if each.id}) == len(tool_calls)
    for each in reply.calls:
        try:
            assert isinstance(each.arguments(), dict)
        except BadReply:
            assert each.sent not in ("", "{}", None)
