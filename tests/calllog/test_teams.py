"""A team reads the calls of its own skills, and of the others' only figures. Its logs go to its own skills alone."""

import io
import json
import re
import time

import pytest

from skillapp.access.actor import Actor, Role
from skillapp.access.teams import team_of_skill
from skillapp.calllog.import_lines import BadLine
from skillapp.calllog.import_teams import SenderTeam
from skillapp.calllog.otlp.counts import read_arrivals
from skillapp.catalog.lifecycle import disable_skill
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call
from tests.calllog.otlp.receiver import logged, sender
from tests.calllog.otlp.spans import SERVER, mcp, span, tool
from tests.console import ADMIN
from tests.figures import untrue_figures

MARKER = "zebra7731"


def lines(*calls):
    usual = {"timestamp": time.time() - 60, "result_status": "ok"}
    return "\n".join(json.dumps(usual | call) for call in calls)


def send(client, *names, **params):
    return client.post("/logs", content=lines(*({"skill_name": name} for name in names)), params=params).json()


@pytest.fixture
def two_teams(console):
    """Billing's `refund` fails, with the marker in all that is not a figure. One session has both teams' calls."""
    for team, name in (("billing", "refund"), ("search", "lookup")):
        console.publish(name)
        console.team(team, name)
    said = dict.fromkeys(("error_code", "error_message", "user_id", "message_snapshot"), MARKER)
    failed = {"skill_name": "refund", "result_status": "fault", "params": {"text": MARKER}, "session_id": "s1"} | said
    console.api("agent", name=MARKER).post("/logs", content=lines(*[failed] * 40))
    console.call("refund", {MARKER: 1})
    console.call("lookup", {"text": "maps"}, session_id="s1")
    return Call.objects.filter(skill="refund").first().id


def test_a_team_lists_exports_and_marks_only_its_own_calls(console, two_teams):
    theirs, ours = console.api("author", team="billing"), console.api("author", team="search")
    for route in ("/calls", "/logs", "/calls?session_id=s1", "/calls?team=@mine", f"/calls/{two_teams}"):
        assert MARKER in theirs.get(route).text
        assert MARKER not in ours.get(route).text
    assert [call["skill"] for call in ours.get("/calls").json()["items"]] == ["lookup"]
    for route in ("/calls?skill=refund", "/calls?team=billing", "/logs?team=billing", f"/calls/{two_teams}"):
        assert ours.get(route).json()["error"]["code"] == "FORBIDDEN"
    marks = [key.post(f"/calls/{two_teams}/feedback", json={"mark": "right"}).status_code for key in (ours, theirs)]
    assert marks == [403, 200]

    admin = console.api()
    assert [call["skill"] for call in admin.get("/calls?team=search").json()["items"]] == ["lookup"]
    assert "billing, search" in admin.get("/calls?team=serach").json()["error"]["hint"]

    pages = console.pages(console.member("sam", search="operator"))
    for url in ("/calls/", "/calls/export.csv", "/sessions/s1/"):
        text = pages.get(url).getvalue().decode()
        assert ("maps" in text, MARKER in text, "refund" in text) == (True, False, False)
    assert pages.get("/sessions/s1/").context["summary"]["calls"] == 1
    assert pages.get(f"/calls/{two_teams}/").status_code == 403
    assert pages.post(f"/calls/{two_teams}/mark/", {"mark": "none"}).status_code == 403

    console.team("search", "refund")
    assert (MARKER in ours.get("/calls").text, MARKER in theirs.get("/calls").text) == (True, False)


def test_another_teams_health_is_figures_that_lead_nowhere(console, two_teams):
    disable_skill("refund", actor=ADMIN, reason=MARKER)
    owner, other = (console.pages(console.member(team, **{team: "viewer"})) for team in ("billing", "search"))
    for url in ("/skills/refund/health/", "/?team=@all", "/?team=billing"):
        assert MARKER in owner.get(url).text
        text = other.get(url).text
        assert "100% of calls fail" in text
        assert MARKER not in text
        assert [link for link in re.findall(r"/calls/\?[^\"]*", text) if "skill=lookup" not in link] == []
        assert 'href=""' not in text.partition("Needs attention")[2]

    key = console.api("viewer", team="search")
    health = key.get("/skills/refund/health")
    assert (health.json()["calls"], MARKER in health.text) == (41, False)
    assert key.get("/skills/refund/profile").status_code == 403
    metrics = key.get(f"{console.url}/metrics").text
    assert 'skill="refund"' in metrics
    assert MARKER not in metrics


def test_home_opens_on_my_teams_and_has_no_filter_without_teams(console):
    for name in ("refund", "lookup"):
        console.publish(name)
        console.call(name)
    for url in ("/", "/calls/", "/logs/import/"):
        assert 'name="team"' not in console.pages().get(url).text

    console.team("billing", "refund")
    ana = console.pages(console.member("ana", billing="viewer"))

    def shown(client, query=""):
        context = client.get(f"/{query}").context
        return sorted(row[0] for row in context["rows"]), context["total"].calls

    assert shown(ana) == shown(console.pages(), "?team=billing") == (["refund"], 1)
    assert shown(ana, "?team=@all") == shown(console.pages()) == (["lookup", "refund"], 2)
    assert untrue_figures(console.pages().get("/?team=billing").text) == []
    assert "No skills yet" in console.pages(console.member("bo", empty="viewer")).get("/").text


@pytest.mark.parametrize("role", ["agent", "author"])
def test_a_teams_log_goes_to_its_own_skills_and_to_new_names(console, role):
    console.publish("refund")
    console.publish("shared")
    console.team("billing", "refund")
    console.team("search")
    send(console.api("agent"), "legacy")
    key = console.api(role, team="search")

    report = send(key, "crawl", "refund", "Refund", "shared", "legacy", "crawl")
    assert [error["message"] for error in report["errors"]] == [
        "refund belongs to the team billing.",
        "Refund is too like refund, which is published.",
        "shared exists, and belongs to no team. An admin can hand it over.",
        "legacy exists, and belongs to no team. An admin can hand it over.",
    ]
    assert (report["imported"], team_of_skill("crawl"), team_of_skill("legacy")) == (2, "search", "")
    assert AuditEntry.objects.filter(action="skill.claim").get().subject == "crawl"
    assert len(console.api("viewer", team="search").get("/calls").json()["items"]) == 2
    assert send(console.api(role, team="billing"), "crawl")["failed"] == 1
    assert send(key, "other", team="billing")["error"]["code"] == "FORBIDDEN"

    key.post("/logs", content=lines({"skill_name": "ancient", "timestamp": "2001-01-01"}))
    assert team_of_skill("ancient") == ""


def test_a_person_in_several_teams_chooses_whose_the_new_names_are(console):
    pages = console.pages(console.member("ana", billing="author", search="author", audit="viewer"))

    def upload(**fields):
        return pages.post("/logs/import/", {"file": io.BytesIO(lines({"skill_name": "crawl"}).encode()), **fields})

    assert pages.get("/logs/import/").context["teams"] == ["billing", "search"]
    assert "Name the team" in upload().text
    assert upload(team="audit").status_code == 403
    assert upload(team="search").context["report"].imported == 1
    assert team_of_skill("crawl") == "search"


def test_of_two_teams_that_bring_one_name_at_once_the_first_has_it(console):
    senders = []
    for team in ("billing", "search"):
        console.team(team)
        senders.append(SenderTeam(Actor(team, Role.AGENT, 1, team=team)))
        senders[-1].admit("crawl")
    senders[0].claim("crawl")
    with pytest.raises(BadLine, match="belongs to the team billing"):
        senders[1].claim("crawl")


def test_a_teams_spans_never_change_another_teams_calls(console):
    for team in ("billing", "search"):
        console.team(team)
    billing, search = sender(console, team="billing"), sender(console, "author", team="search")
    root = span({"user.id": "intruder"})
    outer = tool("refund", root, {"text": MARKER})
    assert billing(outer, service="tills") is None
    assert "belongs to the team billing" in search(tool("refund"))["errorMessage"]
    assert "not this team's" in search(mcp(SERVER, "my_refund", outer), root)["errorMessage"]
    assert logged("skill", "user_id") == [("refund", "")]
    assert team_of_skill("my_refund") == ""

    prefixed = tool("web_crawl")
    assert (search(prefixed), search(mcp(SERVER, "crawl", prefixed))) == (None, None)
    assert (logged("skill"), team_of_skill("crawl")) == (["refund", "crawl"], "search")
    reader = Actor("ana", None, teams={"billing": Role.VIEWER})
    assert [each.service for each in read_arrivals(actor=reader)] == ["tills"]
