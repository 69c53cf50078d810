"""A skill goes to another team with its history, and takes nothing from either team unseen."""

import json

import pytest

from skillapp.access.secrets import set_secret
from skillapp.access.teams import team_of_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.sources import Source
from tests.calls.test_secrets import READER, token_seen
from tests.console import ADMIN
from tests.gates.test_routing import GREEDY, WEATHER
from tests.remote_servers import ToolServer, tool

TO_SUPPORT = {"team": "support"}


@pytest.fixture(autouse=True)
def teams(console):
    console.team("billing"), console.team("support")


def test_an_admin_of_the_giving_team_hands_a_skill_over_with_its_history(console):
    console.publish("refund")
    console.team("billing", "refund")
    call = f"/calls/{console.call('refund')['call_id']}"
    billing, support = (console.api("admin", team=team) for team in ("billing", "support"))
    for api in (support, console.api("operator", team="billing")):
        assert api.post("/skills/refund/hand-over", json=TO_SUPPORT).status_code == 403
    assert billing.post("/skills/refund/hand-over", json={"team": "suport"}).status_code == 404
    assert console.api().post("/skills/nothing/hand-over", json=TO_SUPPORT).status_code == 404
    assert billing.post("/skills/refund/hand-over", json=TO_SUPPORT | {"dry_run": True}).json()["skills"] == ["refund"]
    assert (billing.get(call).status_code, support.get(call).status_code) == (200, 403)
    billing.post("/skills/refund/hand-over", json=TO_SUPPORT).raise_for_status()
    assert (billing.get(call).status_code, support.get(call).status_code) == (403, 200)
    assert {"skill.publish", "skill.hand_over"} <= {entry["action"] for entry in support.get("/audit").json()["items"]}
    assert support.post("/skills/refund/hand-over", json=TO_SUPPORT).json()["skills"] == []
    done = console.command("hand-over", "refund", "", "--json", "--url", console.url, "--key", console.key())
    assert json.loads(done.stdout)["skills"] == ["refund"]
    assert console.command("hand-over", "refund", "billing").stdout == "Handed refund over to billing.\n"


def test_an_approval_does_not_carry_over_to_the_new_teams_secrets(console):
    for team in ("billing", "support"):
        set_secret("TOKEN", f"of {team}", actor=ADMIN, team=team)
    set_secret("TOKEN", "shared", actor=ADMIN)
    earlier = console.publish("reader", READER, secrets=["TOKEN"], activate=True)
    console.publish("reader", READER, secrets=["TOKEN"], activate=True, description="Reads the token.")
    route, admin, billing = "/skills/reader/hand-over", console.api(), console.api("admin", team="billing")
    [warning] = admin.post(route, json={"team": "billing", "approve": True}).json()["warnings"]
    assert "new team's values of these secrets: TOKEN" in warning
    assert token_seen(console) == "of billing"
    assert not console.call("reader", version=earlier)["success"]
    assert billing.post(route, json=TO_SUPPORT | {"approve": True}).status_code == 403
    [warning] = billing.post(route, json=TO_SUPPORT).json()["warnings"]
    assert "refuses calls until an operator" in warning
    assert "no operator has approved" in console.call("reader")["error"]["message"]
    console.api("operator", team="support").post("/skills/reader/approve", json={"version": "1.0.1"})
    assert token_seen(console) == "of support"


def test_a_source_goes_with_all_of_its_skills_and_gets_no_secret_unapproved(console):
    set_secret("TOKEN", "shared", actor=ADMIN)
    billing = console.api("admin", team="billing")
    with ToolServer([tool("add"), tool("third")]) as server:
        headers = {"Authorization": "Bearer ${secrets.TOKEN}"}
        billing.post("/mcp-servers", json={"name": "calc", "url": server.url, "headers": headers}).raise_for_status()
        assert billing.post("/skills/calc_add/hand-over", json=TO_SUPPORT).json()["error"]["code"] == "PART_OF_SOURCE"
        pushed = billing.post("/tool-sources/calc/hand-over", json=TO_SUPPORT)
        assert pushed.json()["error"]["code"] == "APPROVAL_NEEDED"
        console.pages().post("/catalog/hand-over/", {"skill": ["calc_add", "calc_third"], **TO_SUPPORT})
        assert {Source.objects.get().team, team_of_skill("calc_add"), team_of_skill("calc_third")} == {"support"}
        assert console.call("calc_add", {"a": 2, "b": 3})["data"] == {"sum": 5}


def test_the_old_teams_keys_and_workflows_lose_a_private_skill_and_its_requests_stay_behind(console):
    console.publish("weather", **WEATHER)
    console.call("weather", query="Do I need an umbrella?")
    console.publish("umbrella", visibility="private", **GREEDY)
    console.publish("flow", None, workflow={"steps": [{"id": "one", "skill": "umbrella"}]})
    configure_skill("flow", actor=ADMIN, grants=["umbrella"])
    console.team("billing", "weather", "umbrella", "flow")
    billing = console.api("admin", team="billing")
    assert billing.get("/skills/flow/settings").json()["grants"] == ["umbrella"]
    billing.post("/keys", json={"name": "bot", "role": "agent", "granted": ["umbrella"]}).raise_for_status()
    assert "Do I need" in billing.post("/skills/umbrella/gates", json={"gates": ["routing"]}).text
    assert billing.post("/skills/umbrella/hand-over", json=TO_SUPPORT).json()["warnings"] == [
        "The key bot loses umbrella, which is private.",
        "The workflow flow loses its grant of another team's private skills: umbrella.",
    ]
    assert billing.get("/skills/flow/settings").json()["grants"] == []
    pages = console.pages(console.member("ana", support="viewer"))
    for address in ("/skills/umbrella/", "/skills/umbrella/checks/"):
        assert pages.get(address).status_code == 200
        assert "Do I need" not in pages.get(address).text
