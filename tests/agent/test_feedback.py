from datetime import timedelta

from django.utils import timezone

from skillapp.agent.evaluation.cases import kept_cases
from skillapp.calllog.periods import Period
from skillapp.models.agent import Dispatch
from skillapp.models.calls import Feedback
from skillapp.monitoring.review.agent_sections import dispatch_sections
from tests.agent.endpoint import call, dispatches
from tests.agent.shop import publish, send, track_order, weather
from tests.console import ADMIN


def mark(api, reply, right_skill):
    return api.post(f"/dispatches/{reply['dispatch_id']}/feedback", json={"right_skill": right_skill})


def keep(api, reply, use):
    return api.post(f"/dispatches/{reply['dispatch_id']}/keep", json={"use": use})


def test_a_correction_lifts_the_right_skill_for_similar_requests_and_ends_the_cached_choice(console, model):
    publish(console, track_order(), weather())
    api, stranger, model.otherwise = console.api("agent"), console.api("agent"), call("weather", city="Oslo")

    def scores():
        found = api.post("/search", json={"query": "courier stuck near Bergen"}).json()["items"]
        return {item["name"]: item["score"] for item in found}

    reply = send(api, "/dispatch", "courier stuck near Oslo")
    assert scores() == {}
    assert mark(stranger, reply, "track_order").status_code == 404
    assert "track_order" in mark(api, reply, "track_ordr").json()["error"]["hint"]

    assert mark(api, reply, "track_order").json()["right"] is False
    assert 0 < scores()["track_order"] <= 0.25
    assert Feedback.objects.get().right_skill == "track_order"
    assert not send(api, "/dispatch", "courier stuck near Oslo")["stages"][1]["cached"]
    viewer = console.api("viewer")
    counts = [len(viewer.get("/dispatches", params={"mark": m}).json()["items"]) for m in ("wrong", "right", "none")]
    assert counts == [1, 0, 1]
    first = viewer.get("/dispatches?limit=1").json()
    assert viewer.get("/dispatches", params={"cursor": first["next"]}).json()["items"][0]["id"] == reply["dispatch_id"]

    assert mark(api, reply, "weather").json()["right"] is True
    assert "track_order" not in scores()
    assert not Feedback.objects.exists()


def test_only_an_author_makes_a_request_an_example_or_a_case_and_it_outlives_the_log(console, model):
    publish(console, weather())
    agent, author, model.otherwise = console.api("agent"), console.api("author"), call("weather", city="Oslo")
    reply = send(agent, "/dispatch", "Brolly for Oslo?")
    assert keep(author, reply, "example").status_code == 404
    mark(agent, reply, "weather")
    assert keep(agent, reply, "example").status_code == 403
    send(agent, "/dispatch", "Oslo today")
    assert "Brolly" not in model.prompt(-2)

    keep(author, reply, "example")
    send(agent, "/dispatch", "Oslo today")
    assert 'Brolly for Oslo?\\" -> weather' in model.prompt(-2)
    assert mark(agent, reply, None).status_code == 409

    keep(author, reply, "case")
    send(agent, "/dispatch", "Oslo today")
    assert "Brolly" not in model.prompt(-2)
    Dispatch.objects.update(at=timezone.now() - timedelta(days=31))
    console.run_job("agent-retention")
    assert not Dispatch.objects.exists()
    [case] = kept_cases(actor=ADMIN)[1]
    assert (case.request, case.skill, case.arguments) == ("Brolly for Oslo?", "weather", {"city": "Oslo"})


def test_the_weekly_review_has_accuracy_spread_and_unserved_requests(console, model):
    publish(console, track_order(), weather())
    api, now = console.api("agent"), int(timezone.now().timestamp())
    week, before = Period(now - 3600, now + 3600), Period(now - 7200, now - 3600)
    assert list(dispatch_sections(week, before)) == []
    model.script(*dispatches("weather", city="Oslo") * 2, call("no_skill_fits"))
    mark(api, send(api, "/dispatch", "Rain in Oslo?"), "weather")
    mark(api, send(api, "/dispatch", "Is it in Oslo yet?"), "track_order")
    send(api, "/dispatch", "Book a flight")
    send(api, "/dispatch", "book a  flight")

    accuracy, spread, unserved = dispatch_sections(week, before)

    assert "1 of the 2" in accuracy.sentence
    assert [(row["skill"], row["accuracy"]) for row in accuracy.records()] == [("track_order", 0), ("weather", 1)]
    assert spread.records() == [{"skill": "weather", "chosen": 2, "share": 1, "share_before": None}]
    assert unserved.records() == [{"request": "book a  flight", "times": 2}]
    assert len(console.pages("viewer").get(unserved.link.path).context["rows"]) == 2
