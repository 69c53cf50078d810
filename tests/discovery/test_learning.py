import json
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillapp.calllog.feedback import unmark_call
from skillapp.calllog.record import Source
from skillapp.calllog.retention import delete_expired
from skillapp.config import paths
from skillapp.discovery.search import learned_calls
from skillapp.discovery.search.index import SearchIndex
from skillapp.discovery.search.learned import Learned, LearnedRequests
from skillapp.discovery.search.learned_calls import LearnedCalls, LoggedRequest, within_bounds
from skillapp.models.calls import Call
from tests.console import ADMIN
from tests.discovery.catalogs import SKILLS

CODE = """
def run(params):
    if params.get("text") == "crash":
        raise RuntimeError
    return {"error": "It failed."} if params.get("text") == "error" else {"done": True}
"""


@pytest.fixture
def api(console):
    console.publish("refund", CODE, description="Pays a customer back.")
    console.publish("weather", CODE, description="Gives the forecast.")
    return console.api()


def found(console, api, query):
    console.run_job("feedback")
    console.run_job("search-learning")
    return [item["name"] for item in api.post("/search", json={"query": query}).json()["items"]]


def import_calls(api, skill, *queries, **fields):
    line = {"timestamp": time.time() - 60, "skill_name": skill, "result_status": "success"} | fields
    lines = "\n".join(json.dumps(line | {"message_snapshot": query}) for query in queries)
    assert api.post("/logs", content=lines).json()["imported"] == len(queries)


def ranked(requests, query, **options):
    return SearchIndex.of(SKILLS).search(query, learned=Learned(LearnedRequests(requests)), **options)


def test_search_learns_from_calls_that_answered_and_from_no_others(console, api):
    console.call("refund", query="my kettle leaks")
    import_calls(api, "weather", "bring an umbrella")
    import_calls(api, "weather", "giraffe", result_status="error")
    console.call("refund", {"text": "crash"}, query="zebra")
    console.call("refund", {"text": "error"}, query="walrus")
    for source in (Source.PLAYGROUND, Source.TEST, Source.WORKFLOW):
        console.call("refund", query="penguin", source=source)
    assert api.post("/search", json={"query": "kettle"}).json()["items"] == []  # a search reads no log
    assert found(console, api, "the kettle is leaking") == ["refund"]
    assert found(console, api, "umbrella") == ["weather"]
    assert found(console, api, "giraffe zebra walrus penguin") == []


def test_a_log_that_was_imported_first_counts_once_its_skill_is_published(console, api):
    import_calls(api, "taxi", "get me to the airport")
    assert found(console, api, "airport") == []
    console.publish("taxi")
    assert found(console, api, "airport") == ["taxi"]
    console.pages().post("/prompt-preview/catch-all/", {"skill": "taxi"})
    assert found(console, api, "airport") == []


def test_a_mark_overrules_the_log(console, api):
    import_calls(api, "weather", *(f"my kettle leaks {word}" for word in ("badly", "again", "today", "water")))
    call = console.call("weather", query="my kettle leaks")["call_id"]
    assert found(console, api, "my kettle leaks") == ["weather"]
    api.post(f"/calls/{call}/feedback", json={"mark": "wrong_skill"})
    assert found(console, api, "my kettle leaks") == []
    api.post(f"/calls/{call}/feedback", json={"mark": "wrong_skill", "right_skill": "refund"})
    assert found(console, api, "my kettle leaks") == ["refund"]
    assert found(console, api, "the kettle is leaking")[0] == "refund"
    unmark_call(call, actor=ADMIN)
    assert found(console, api, "my kettle leaks") == ["weather"]


def test_search_forgets_what_the_log_may_no_longer_keep(console, api):
    console.call("refund", query="kettle")
    console.call("weather", query="umbrella")
    assert sorted(found(console, api, "kettle umbrella")) == ["refund", "weather"]
    api.patch("/skills/refund", json={"log_payloads": False})
    assert found(console, api, "kettle umbrella") == ["weather"]
    delete_expired(now=time.time() + 1000 * 86_400)
    assert found(console, api, "kettle umbrella") == []


def test_no_door_shows_the_words_that_were_learned(console, api):
    console.call("refund", query="kettle for Marked0name, order 8812345, zed@example.com")
    assert found(console, api, "kettle") == ["refund"]
    agent, asked = console.api("agent"), {"query": "kettle"}
    [match] = agent.post("/search", json=asked | {"explain": True}).json()["items"]
    preview = console.pages("viewer").get("/prompt-preview/", asked).text
    shown = [preview, *(agent.get(path, params=asked).text for path in ("/context", "/tools", "/skills/refund"))]
    assert match["reasons"] == []
    assert "Learned from calls" in preview
    assert all("refund" in text and "marked0" not in text.lower() for text in shown)
    assert "kettle" not in (paths.cache() / "learned_calls.json").read_text()
    assert found(console, api, "8812345 zed@example.com") == []
    assert found(console, console.api("agent", skills=["weather"]), "kettle") == []


def test_a_restart_remembers_requests_that_are_far_back_in_the_log(console, api, tmp_path, monkeypatch):
    import_calls(api, "refund", "kettle")
    snapshot = console.runtime.snapshot
    assert LearnedCalls(tmp_path).refresh(snapshot) == [("refund", "kettle")]
    import_calls(api, "weather", "umbrella")
    monkeypatch.setattr(learned_calls, "READ_BACK", 1)
    assert LearnedCalls(tmp_path).refresh(snapshot) == [("refund", "kettle"), ("weather", "umbrella")]
    for damage in ("{", "7", "{}"):
        (tmp_path / "learned_calls.json").write_text(damage)
        assert LearnedCalls(tmp_path).refresh(snapshot) == [("weather", "umbrella")]
    assert Call.objects.count() == 2


def request(seq, skill="a", key="k", user="", day=0):
    return LoggedRequest(str(seq), seq, day, skill, key, user, f"text {seq}")


def test_a_flood_pushes_out_no_other_user_or_key():
    others = [request(1, user="early"), request(2, key="other")]
    one_user = [request(seq, user="loud", day=1) for seq in range(10, 500)]
    made_up_users = [request(seq, key=f"loud {seq % 3}", user=str(seq), day=1) for seq in range(500, 1000)]
    assert Counter(each.user for each in within_bounds(others + one_user, {"a"})) == {"loud": 5, "early": 1, "": 1}
    chosen = within_bounds(others + one_user + made_up_users, {"a"})
    assert len(chosen) == 50
    assert set(others) <= set(chosen)
    assert len(within_bounds([each._replace(key="k") for each in made_up_users], {"a"})) == 25


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("klm"), st.sampled_from(["", "u"]), st.integers(0, 2)))
)
def test_the_choice_is_stable_and_does_not_depend_on_the_order_of_reading(rows):
    requests = [request(seq, *row) for seq, row in enumerate(rows * 20)]
    chosen = within_bounds(requests, {"a"})
    assert within_bounds(requests[::-1], {"a"}) == chosen
    assert set(within_bounds(chosen, {"a"})) == set(chosen)


def test_the_log_cannot_bury_a_clear_match():
    flood = [("refund_order", f"weather forecast {'!' * n}") for n in range(50)]
    assert [match.name for match in ranked(flood, "weather forecast")] == ["get_weather", "refund_order"]


def test_requests_to_a_hidden_skill_do_not_sway_scores():
    own = [("refund_order", "my kettle leaks"), ("searchFlights", "a trip"), ("track_parcel", "post")]
    hidden = [("get_weather", "kettle leaks in the rain")]

    def scores(requests):
        return [match.score for match in ranked(requests, "kettle leaks trip", allowed=[False, True, True, True])]

    assert scores(own + hidden) == pytest.approx(scores(own))
    assert len(scores(own)) == 2


def test_a_skill_gains_from_requests_on_the_same_topic():
    requests = [("refund_order", "buy a violin"), ("searchFlights", "buy a sandwich"), ("track_parcel", "post")]
    assert [ranked(requests, f"buy {thing}")[0].name for thing in ("trumpet", "pizza")] == [
        "refund_order",
        "searchFlights",
    ]
    assert ranked(requests, "trumpet") == []


def test_requests_with_no_words_teach_nothing():
    assert [match.name for match in ranked([("refund_order", "12345 ?")], "forecast")] == ["get_weather"]
