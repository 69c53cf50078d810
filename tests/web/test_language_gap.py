import os

import pytest

from skillapp.config import paths

ADVICE = "SKILL_CONSOLE_EMBEDDING_MODEL"


@pytest.fixture
def pages(console):
    (paths.cache() / "chinese_miss").unlink(missing_ok=True)
    console.publish("weather", description="Gives the forecast.")
    console.publish("parcel", description="查询快递的物流进度。")
    return console.pages("viewer")


def test_routing_says_when_a_chinese_request_found_nothing(console, pages):
    agent = console.api("agent")
    for query in ("zebra", "查询快递", "あしたの天気"):
        agent.post("/search", json={"query": query})
    assert ADVICE not in pages.get("/routing/").text
    agent.get("/context", params={"query": "明天会下雨吗"})
    page = pages.get("/routing/")
    assert page.context["gap"].in_english == ["weather"]
    assert "A request in Chinese found no skill" in page.text
    assert ADVICE in page.text
    assert "下雨" not in page.text
    os.utime(paths.cache() / "chinese_miss", (0, 0))
    assert ADVICE not in pages.get("/routing/").text
    assert ADVICE in pages.get("/prompt-preview/", {"query": "明天会下雨吗"}).text
    console.publish("weather", description="Gives the forecast.", tags=["天气"], activate=True)
    assert ADVICE not in pages.get("/routing/").text


def test_routing_names_the_english_skills_that_are_called_in_chinese_to_their_team(console, pages):
    console.team("sky", "weather")
    for skill in ("weather", "parcel"):
        console.call(skill, query="明天会下雨吗")
    console.run_job("search-learning")
    assert pages.get("/routing/").context["gap"].asked_in_chinese == ["weather"]
    assert console.pages(console.member("ana", other="viewer")).get("/routing/").context["gap"] is None
