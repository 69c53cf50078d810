"""A workflow whose steps are another team's: who may run it, and what each team reads of a run."""

import pytest

from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.calls import Call
from tests.console import ADMIN
from tests.workflows.flows import flow, invoke, puppet, step

THEIR_WORDS = "No such thing"


@pytest.fixture
def teams(console):
    """The workflow and `ours` are the shop's, and `theirs` is billing's."""
    puppet(console, "ours")
    puppet(console, "theirs")
    console.team("shop", "ours")
    console.team("billing", "theirs")

    def publish(*steps, name="flow"):
        flow(console, list(steps), {"done": True}, name=name)
        console.team("shop", name)

    return publish


def offered(api):
    return sorted(tool["function"]["name"] for tool in api.get("/tools").json()["tools"])


def test_a_team_runs_another_teams_step_only_by_a_grant(console, teams):
    teams(step("pay", "theirs"))
    shop = console.api("operator", team="shop")
    assert invoke(shop)["error"]["code"] == "FORBIDDEN"
    assert offered(shop) == ["ours"]
    assert not Call.objects.filter(skill="theirs").exists()
    assert shop.get("/skills/flow").status_code == 200

    assert shop.patch("/skills/flow", json={"grants": ["theirs"]}).status_code == 200
    assert invoke(shop)["error"]["code"] == "FORBIDDEN"
    assert invoke(console.api("agent", skills=["flow"]))["success"]
    assert "theirs (for agent keys only)" in console.pages().get("/skills/flow/workflow/").text

    configure_skill("flow", actor=ADMIN, grants=["theirs"])
    assert shop.patch("/skills/flow", json={"grants": ["ours", "theirs"]}).status_code == 200
    assert invoke(shop)["success"]
    assert offered(shop) == ["flow", "ours"]
    assert invoke(shop, "theirs")["error"]["code"] == "FORBIDDEN"
    assert offered(console.api("viewer")) == ["flow", "ours", "theirs"]


def test_a_conditional_step_and_a_fallback_are_refused_too(console, teams):
    teams(step("pay", "theirs", when="${input.text}"))
    puppet(console, "ours", mark=2, fallback="theirs", activate=True)
    shop = console.api("operator", team="shop")
    assert invoke(shop, arguments={"text": "yes"})["error"]["cause"] == "FORBIDDEN"
    assert invoke(shop, "ours", {"fail": "crash"})["skill"] == "ours"
    assert not Call.objects.filter(skill="theirs").exists()


def test_each_team_reads_its_own_part_of_a_run(console, teams):
    teams(step("first", "ours", text="shop's"), step("pay", "theirs", fail="decline", needs=["first"]))
    teams(step("inner", "flow"), name="outer")
    agent, shop, billing = (console.api("agent"), *(console.api("viewer", team=team) for team in ("shop", "billing")))
    for name in ("outer", "flow"):
        error = invoke(agent, name)["error"]
        assert THEIR_WORDS in error["message"]
        assert THEIR_WORDS not in shop.get(f"/runs/{error['run_id']}").text + shop.get("/calls").text
    run = error["run_id"]
    first, pay = shop.get(f"/runs/{run}").json()["steps"]
    assert (first["output"]["text"], pay["withheld"], pay["input"]) == ("shop's", True, None)

    assert THEIR_WORDS in billing.get(f"/calls/{pay['call_id']}").text
    assert billing.get("/runs").json()["items"] == []
    refused = (billing.get(f"/runs/{run}"), billing.get("/runs?workflow=flow"), shop.get(f"/calls/{pay['call_id']}"))
    assert {reply.status_code for reply in refused} == {403}

    pages = console.pages(console.member("sam", shop="viewer"))
    for url in (f"/runs/{run}/", f"/calls/{run}/", "/skills/flow/workflow/", "/skills/flow/health/"):
        reply = pages.get(url)
        assert reply.status_code == 200
        assert [word for word in (THEIR_WORDS, pay["call_id"], "step=pay") if word in reply.text] == []
    step_page = console.pages(console.member("ana", billing="viewer")).get(f"/calls/{pay['call_id']}/")
    assert step_page.status_code == 200
    assert f"/calls/{run}/" not in step_page.text


def test_a_team_resumes_a_run_once_the_other_teams_steps_are_over(console, teams):
    teams(step("pay", "theirs", fail="once"), step("note", "ours", fail="once", needs=["pay"]))
    agent, shop = console.api("agent"), console.api("operator", team="shop")
    run, pages = invoke(agent)["call_id"], console.pages(console.member("sam", shop="operator"))
    resume = f"/runs/{run}/resume"
    assert resume not in pages.get(f"/runs/{run}/").text
    assert 'Step "pay"' in shop.post(resume).json()["error"]["message"]
    assert agent.post(resume).json()["error"]["step"] == "note"
    assert resume in pages.get(f"/runs/{run}/").text
    assert console.api("operator", team="billing").post(resume).status_code == 403
    assert shop.post(resume).json()["success"]


def test_chains_are_found_among_a_teams_own_calls(console, teams):
    for session in "abc":
        for name in ("ours", "theirs"):
            console.call(name, {"text": f"order-{session}-1234"}, session_id=session)
    assert [chain["skills"] for chain in console.api("viewer").get("/chains").json()["items"]] == [["ours", "theirs"]]
    found = console.api("viewer", team="shop").get("/chains").json()
    assert (found["items"], found["calls"]) == ([], 3)
    assert [console.pages().get(f"/chains/{query}").context["found"].calls for query in ("", "?team=shop")] == [6, 3]
