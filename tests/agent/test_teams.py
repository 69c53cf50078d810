"""Messages, their log and evaluations, for a team."""

import io
import json

import pytest

from skillapp.models.agent import ChatTurn, Evaluation
from tests.agent.endpoint import call, calls, dispatches, says
from tests.agent.shop import publish, send, track_order, weather
from tests.console import eventually, skill_files

PARCEL = "EX4321"


@pytest.fixture(autouse=True)
def teams(console):
    publish(console, weather(), track_order(), skill_files("handbook", None, parameters={}))
    console.team("sky", "weather")
    console.team("post", "track_order", "handbook")


def test_the_model_is_offered_only_what_the_person_may_call(console, model):
    pages = console.pages(console.member("sam", sky="author"))
    assert "Where is my parcel?" not in pages.get("/chat/").text
    model.script(call("track_order", order_id="1111114321"), says("I cannot."))
    pages.post(f"/chat/{'a' * 16}/say/", {"message": "My parcel?", "route": "agent"})
    eventually(ChatTurn.objects.filter(state=ChatTurn.State.ENDED).exists)
    assert list(model.tools(0)) == ["weather"]
    assert PARCEL not in model.prompt()

    key = console.api("author", team="sky")
    model.script(*dispatches("weather", city="Oslo"))
    assert send(key, "/dispatch", "Rain in Oslo?")["candidates"] == ["weather"]
    listed = key.post(
        f"{console.url}/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        headers={"Accept": "application/json, text/event-stream"},
    )
    assert ("weather" in listed.text, "track_order" in listed.text) == (True, False)


def test_a_team_reads_the_dispatches_to_its_skills_without_the_others_results(console, model):
    agent, sky, post = console.api("agent"), *(console.api("author", team=team) for team in ("sky", "post"))
    both = calls(("weather", {"city": "Oslo"}), ("track_order", {"order_id": "1111114321"}))
    model.script(both, says(f"Rain, and {PARCEL}."), call("weather", city="Rome"), says(f"Sun. Still {PARCEL}."))
    model.script(call("weather", city="Bern"), says("Snow."), call("no_skill_fits"))
    mixed, later = (send(agent, "/agent", text, session_id="s1")["dispatch_id"] for text in ("Oslo?", "Rome?"))
    send(agent, "/agent", "Bern?", session_id="s2")
    unserved = send(agent, "/dispatch", "A joke?")["dispatch_id"]

    assert [each["answer"] for each in sky.get("/dispatches").json()["items"]] == ["Snow.", "", ""]
    pages = console.pages(console.member("sam", sky="author"))
    for one in (mixed, later):
        assert PARCEL in console.api("viewer").get(f"/dispatches/{one}").text
        assert PARCEL not in sky.get(f"/dispatches/{one}").text
        text = pages.get(f"/dispatches/{one}/").text
        assert "The answer is not shown" in text
        assert PARCEL not in text
    assert post.get("/dispatches").json()["items"] == []
    assert [key.get(f"/dispatches/{one}").status_code for key, one in ((post, mixed), (sky, unserved))] == [403, 403]

    # Naming another team's skill as the right one does not give that team the request.
    wrong = {"right_skill": "track_order"}
    assert [key.post(f"/dispatches/{later}/feedback", json=wrong).status_code for key in (post, sky)] == [403, 200]
    assert {key.post(f"/dispatches/{later}/keep", json={"use": "case"}).status_code for key in (post, sky)} == {403}
    sky.post(f"/dispatches/{mixed}/feedback", json={"right_skill": "weather"})
    assert sky.post(f"/dispatches/{mixed}/keep", json={"use": "case"}).status_code == 200
    assert "Oslo?" in pages.get("/dispatches/kept/").text
    assert "Oslo?" not in console.pages(console.member("pat", post="author")).get("/dispatches/kept/").text


def test_an_evaluation_is_its_teams_and_its_skills_compete_with_all(console, model):
    model.otherwise = call("weather", city="Oslo")
    sam, pat = (console.pages(console.member(team, **{team: "author"})) for team in ("sky", "post"))
    for pages in (sam, pat):
        cases = io.BytesIO(json.dumps([{"request": "Rain in Oslo?", "skill": "weather"}]).encode())
        cases.name = "cases.json"
        url = pages.post("/evaluations/start/", {"cases": "file", "file": cases})["Location"]
        eventually(lambda: not Evaluation.objects.filter(state=Evaluation.State.RUNNING).exists())
    assert {"weather", "track_order"} <= model.tools(0).keys()
    assert pat.get(url).context["change"] is None
    assert [each.team for each in sam.get("/evaluations/").context["page"]] == ["sky"]
    again = sam.post("/evaluations/start/", {"cases": url.split("/")[-2]})
    assert {reply.status_code for reply in (sam.get(url), sam.post(f"{url}stop/"), again)} == {403}


def test_the_routing_page_quotes_only_a_teams_own_users(console):
    console.call("track_order", {"order_id": "1111111111"}, query="courier stuck near Bergen")
    trial = {"skill": "couriers", "description": "Helps a courier that is stuck near a town."}
    for team, quoted in (("post", True), ("sky", False)):
        pages = console.pages(console.member(team, **{team: "viewer"}))
        reply = pages.get("/routing/trial/", trial)
        assert (reply.status_code, "Bergen" in reply.text) == (200, quoted)
    assert pages.get("/routing/trial/", {"skill": "track_order", "version": "1.0.0"}).status_code == 403
