"""A team publishes its own skills, and no other's."""

from datetime import timedelta

import pytest
from django.db.models import F

from skillapp.access.secrets import set_secret
from skillapp.access.teams import team_of_skill
from skillapp.access.users import actor_of_user
from skillapp.errors import Refusal
from skillapp.models.calls import Call
from skillapp.models.catalog import LoggedSkill, Skill, Version
from skillapp.models.sources import Source
from skillapp.publishing.publisher import Publisher
from skillapp.spec.sources.tree import Tree
from skillapp.spec.sources.zip_archive import pack_tree
from tests.console import ADMIN, skill_files
from tests.gates.test_routing import GREEDY, WEATHER
from tests.remote_servers import ToolServer, tool


def notes(*names, body="Read me."):
    return {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: Notes on {name}.\n---\n{body}\n" for name in names}


def send(api, files, **fields):
    content = pack_tree(Tree({path: text.encode() for path, text in files.items()}))
    return api.post("/skills", files={"file": ("skills.zip", content)}, data=fields)


def statuses(reply):
    return {skill["name"]: skill["status"] for skill in reply.json()["skills"]}


@pytest.fixture
def keys(console):
    console.team("billing"), console.team("support")
    return console.api("operator", team="billing"), console.api("operator", team="support")


def test_what_a_teams_key_first_publishes_is_that_teams_and_no_other_publishes_over_it(console, keys):
    billing, support = keys
    [tried] = send(billing, notes("refund"), dry_run=True, activate=True, prune=True).json()["skills"]
    assert tried["stable"]
    assert not team_of_skill("refund")
    assert statuses(send(billing, notes("refund"))) == {"refund": "published"}
    assert team_of_skill("refund") == "billing"
    billing.post("/skills/refund/retire")
    for files in (notes("refund"), notes("refund", body="Mine."), notes("Refund")):
        for dry_run in (False, True):
            reply = send(support, files, dry_run=dry_run)
            assert (reply.status_code, reply.json()["error"]["code"]) == (403, "FORBIDDEN")
    assert statuses(send(support, notes("refund", "faq", body="Mine."))) == {"refund": "refused", "faq": "published"}
    assert send(support, notes("other"), team="billing").status_code == 403
    assert send(console.api(), notes("refund", body="Mine."), team="support").status_code == 403
    assert Version.objects.filter(skill__name="refund").count() == 1
    assert statuses(send(console.api(), notes("refund", body="Fixed."))) == {"refund": "published"}
    assert team_of_skill("refund") == "billing"


def test_of_two_teams_that_race_for_a_name_the_later_is_refused(console, keys, monkeypatch):
    validate = Publisher.validate

    def overtaken(*arguments):
        monkeypatch.undo()
        console.publish_files(notes("refund"), team="billing")
        return validate(*arguments)

    monkeypatch.setattr(Publisher, "validate", overtaken)
    assert send(keys[1], notes("refund", body="Mine.")).status_code == 403
    assert (team_of_skill("refund"), Version.objects.count()) == ("billing", 1)


def test_sources_of_one_name_are_pruned_and_listed_by_team(console, keys):
    billing, support = keys
    send(billing, notes("refund", "invoice"))
    assert send(support, notes("faq"), prune=True).json()["retired"] == []
    assert send(console.api(), notes("shared"), prune=True).json()["retired"] == []
    assert send(billing, notes("refund"), prune=True).json()["retired"] == ["invoice"]
    [own] = support.get("/sources").json()["items"]
    assert own["team"] == "support"
    assert billing.get(f"/imports/{own['id']}").status_code == 403


def test_a_name_with_logged_history_stays_with_whoever_has_that(console, keys):
    billing, support = keys
    LoggedSkill.objects.create(name="legacy")
    assert "belong to no team" in send(billing, notes("legacy")).json()["error"]["message"]
    console.team("billing", "legacy")
    assert send(support, notes("legacy")).status_code == 403
    assert statuses(send(billing, notes("legacy"))) == {"legacy": "published"}


def test_a_team_takes_a_samples_place_unless_others_use_it(console, keys):
    console.publish_files(skill_files("stock", tags=["sample"]) | skill_files("price", tags=["sample"]), samples=True)
    workflow = {"steps": [{"id": "one", "skill": "stock", "with": {"text": "a"}}]}
    console.publish("restock", None, workflow=workflow)
    assert "restock uses" in send(keys[0], notes("stock")).json()["error"]["message"]
    assert send(keys[0], skill_files("price", tags=["sample"])).status_code == 403
    assert statuses(send(keys[0], notes("price"))) == {"price": "published"}
    assert team_of_skill("price") == "billing"
    assert not Skill.objects.get(name="price").sample


def test_a_person_in_several_teams_names_one(console):
    ana = actor_of_user(console.member("ana", billing="author", support="author"))
    with pytest.raises(Refusal, match="several teams"):
        console.publish_files(notes("faq"), ana)
    console.publish_files(notes("faq"), ana, team="support")
    assert team_of_skill("faq") == "support"


def test_a_source_and_its_skills_are_a_teams_and_it_is_read_with_that_teams_secrets(console, keys):
    billing, support = keys
    set_secret("TOKEN", "of-billing", actor=ADMIN, team="billing")
    with ToolServer([tool("add")], token="of-billing") as server:
        terms = {"name": "calc", "url": server.url, "headers": {"Authorization": "Bearer ${secrets.TOKEN}"}}
        assert "not set" in support.post("/mcp-servers", json=terms).json()["error"]["message"]
        assert statuses(billing.post("/mcp-servers", json=terms)) == {"calc_add": "published"}
        server.tools.append(tool("third"))
        Source.objects.update(tried_at=F("tried_at") - timedelta(days=1))
        console.run_job("sources")
    assert [team_of_skill(name) for name in ("calc_add", "calc_third")] == ["billing", "billing"]
    assert [each["skill"] for each in billing.get("/waiting?source=calc").json()["versions"]] == ["calc_third"]
    refused = [
        support.post("/mcp-servers", json=terms | {"url": "http://127.0.0.1:1/mcp"}),
        support.post("/tool-sources/calc/refresh"),
        support.delete("/tool-sources/calc"),
        support.put("/mcp-servers/calc/folders", json={"read": [], "write": []}),
        support.get("/waiting?source=calc"),
    ]
    assert [reply.status_code for reply in refused] == [403] * 5
    assert support.get("/tool-sources").json()["items"] == []
    billing.delete("/tool-sources/calc")
    with ToolServer([tool("other")]) as other:
        reply = support.post("/mcp-servers", json={"name": "calc", "url": other.url})
        assert support.post("/tool-sources/calc/refresh?prune=true").json()["retired"] == []
    assert server.url not in reply.text
    assert [skill["name"] for skill in support.get("/tool-sources").json()["items"][0]["skills"]] == ["calc_other"]


def test_takeovers_quote_the_logged_requests_of_the_same_team_alone(console, keys):
    console.publish("weather", **WEATHER)
    console.call("weather", query="Do I need an umbrella?")
    console.team("billing", "weather")
    files = skill_files("umbrella", **GREEDY)
    assert "Do I need" in send(keys[0], files, dry_run=True).text
    for reply in (send(keys[1], files), console.api().post("/skills/umbrella/gates", json={"gates": ["routing"]})):
        assert "Will it rain in Oslo?" in reply.text
        assert "Do I need" not in reply.text


def test_a_teams_key_runs_a_models_calls_of_its_own_skills_alone(console, keys):
    send(keys[0], skill_files("refund")), send(keys[1], skill_files("faq"))
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("refund", "faq")]
    reply = keys[1].post("/tool-calls", json={"format": "anthropic", "calls": calls}).json()
    assert [call["outcome"] for call in reply["calls"]] == ["refused", "ok"]


def test_a_workflow_is_granted_no_other_teams_private_skill(console, keys):
    billing, support = keys
    send(billing, skill_files("refund") | skill_files("ledger", visibility="private"))
    send(support, skill_files("flow", None, workflow={"steps": [{"id": "one", "skill": "refund"}]}))
    assert support.patch("/skills/flow", json={"grants": ["ledger"]}).status_code == 403
    assert support.patch("/skills/flow", json={"grants": ["later", "refund"]}).status_code == 200
    billing.patch("/skills/refund", json={"visibility": "private"})
    send(billing, skill_files("later", visibility="private"))
    assert support.get("/skills/flow/settings").json()["grants"] == []
    send(support, skill_files("failing", "def run(params):\n    raise OSError\n", effects="read", fallback="ledger"))
    for api in (support, console.api("agent", team="support")):
        assert not any(api.post(f"/skills/{name}/invoke", json={}).json()["success"] for name in ("flow", "failing"))
    assert not Call.objects.filter(skill__in=["refund", "ledger"], outcome="ok").exists()
    assert console.call("failing")["skill"] == "ledger"
    assert console.api().patch("/skills/flow", json={"grants": ["ledger"]}).json()["grants"] == ["ledger"]
    assert support.patch("/skills/flow", json={"grants": ["ledger", "flow"]}).status_code == 200
