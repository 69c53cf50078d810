"""A team's alerts and review go to its own channels, and tell nothing of another team's skills."""

import json
import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from skillapp.access.teams import delete_team
from skillapp.calllog.storage import write_records
from skillapp.catalog.notices import notify_team
from skillapp.models.agent import Dispatch
from skillapp.models.alerts import Alert, AlertRule, Channel, Delivery, Silence
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.models.sources import Source
from skillapp.monitoring.alerts.channels import change_channel, create_channel
from skillapp.monitoring.alerts.deliveries import deliver_due
from skillapp.monitoring.alerts.evaluation import check_rules
from skillapp.monitoring.alerts.rules import all_rules, change_rule, create_rule
from skillapp.monitoring.review.weekly import send_due_review
from skillapp.publishing.hand_over import hand_over_source
from skillapp.publishing.sources.store import forget_source
from tests.calllog.records import record
from tests.console import ADMIN
from tests.figures import untrue_figures
from tests.health.clock import Clock
from tests.monitoring.alerts.receivers import receiving
from tests.pages import form_values

SKILLS = {"refund": "billing", "parcel": "shipping", "clock": ""}


class Scene:
    """Three skills fail, each with its own marker. The two teams have a channel each, and one is shared."""

    def __init__(self, console, receiver, clock):
        self.console, self.receiver, self.clock = console, receiver, clock
        for skill in SKILLS:
            self.fail(skill)
        console.team("billing", "refund")
        console.team("shipping", "parcel")
        self.ids = {team or "shared": self.channel(team or "shared", team) for team in SKILLS.values()}

    def fail(self, skill):
        error = {"code": "BROKEN", "message": f"marker-of-{skill}"}
        failed = {"error": error, "query": f"marker-of-{skill}"}
        for outcome, calls in (("fault", 20), ("declined", 1), ("ok", 40)):
            fields = {} if outcome == "ok" else failed
            write_records(record(skill, outcome, self.clock.ago(minutes=1), **fields) for _ in range(calls))

    def terms(self, name):
        terms = self.receiver.terms("webhook", name=name)
        return terms | {"url": f"{terms['url']}/{name}"}

    def channel(self, name, team):
        return create_channel(self.terms(name) | {"team": team, "weekly_review": True}, actor=ADMIN)[0].pk

    def received(self):
        """What each channel has got since this was last asked."""
        while Delivery.objects.filter(state="pending").update(due_at=timezone.now()):
            deliver_due()
        found = {}
        while self.receiver.requests:
            request = self.receiver.requests.pop(0)
            found.setdefault(request.path.rpartition("/")[2], []).append(request.json)
        return found

    def heard(self):
        check_rules()
        return {
            channel: sorted(f"{each['data']['skill']} {each['data']['state']}" for each in notices)
            for channel, notices in self.received().items()
        }


@pytest.fixture
def scene(console, monkeypatch):
    with receiving() as receiver:
        yield Scene(console, receiver, Clock(monkeypatch))


def markers(text):
    return {skill for skill in (*SKILLS, "nobody") if f"marker-of-{skill}" in text}


def fault_rule():
    return all_rules().get(measure="fault_rate", built_in=True).pk


def test_built_in_rules_reach_each_team_whichever_channels_they_name(scene):
    change_rule(fault_rule(), {"channels": [scene.ids["shared"], scene.ids["billing"]]}, actor=ADMIN)
    assert scene.heard() == {
        "billing": ["refund firing"],
        "shipping": ["parcel firing"],
        "shared": ["clock firing", "parcel firing", "refund firing"],
    }
    change_rule(fault_rule(), {"enabled": False}, actor=ADMIN)
    assert scene.heard()["shipping"] == ["parcel ended"]


def test_a_teams_rule_and_silence_cover_only_its_skills(scene, console):
    billing, shipping = (console.api("operator", team=team) for team in ("billing", "shipping"))
    rule = billing.post("/alerts/rules", json={"measure": "fault_rate", "threshold": 0.9}).json()
    silence = shipping.post("/alerts/silences", json={"minutes": 60}).json()
    assert (rule["team"], silence["team"]) == ("billing", "shipping")
    assert scene.heard() == {"shared": ["clock firing"]}
    assert sorted(Alert.objects.values_list("skill", flat=True)) == ["clock", "parcel"]

    billing.patch(f"/alerts/rules/{rule['id']}", json={"threshold": 0.2, "channels": [scene.ids["billing"]]})
    assert scene.heard() == {"billing": ["refund firing"]}
    assert Alert.objects.get(skill="refund").rule_id == rule["id"]

    own = billing.post("/alerts/rules", json={"measure": "p95_ms", "skill": "refund"}).json()
    assert own["team"] == ""
    assert billing.patch(f"/alerts/rules/{own['id']}", json={"skill": ""}).json()["team"] == "billing"

    console.team("idle")
    console.api().post("/alerts/silences", json={"minutes": 5, "team": "idle"}).raise_for_status()
    create_rule({"measure": "p95_ms", "team": "idle"}, actor=ADMIN)
    delete_team("idle", actor=ADMIN)
    assert not AlertRule.objects.filter(team="idle")
    assert not Silence.objects.filter(team="idle")


def test_a_teams_operator_manages_and_reads_only_what_is_its_own(scene, console):
    billing, admin, ids = console.api("operator", team="billing"), console.api(), scene.ids
    console.publish("echo")
    theirs = admin.post("/alerts/rules", json={"measure": "p95_ms", "skill": "parcel", "name": "Theirs"}).json()["id"]
    scene.heard()
    quiet = admin.post("/alerts/silences", json={"minutes": 5, "team": "shipping"}).json()["id"]
    refused = [
        ("POST", "rules", {"measure": "p95_ms", "skill": "parcel"}),
        ("POST", "rules", {"measure": "p95_ms", "skill": "clock"}),
        ("POST", "rules", {"measure": "p95_ms", "team": ""}),
        ("POST", "rules", {"measure": "p95_ms", "channels": [ids["shipping"]]}),
        ("PATCH", f"rules/{fault_rule()}", {"enabled": False}),
        ("PATCH", f"rules/{theirs}", {"skill": "refund"}),
        ("DELETE", f"rules/{theirs}", None),
        ("POST", "silences", {"minutes": 5, "skill": "parcel"}),
        ("POST", "silences", {"minutes": 5, "team": "shipping"}),
        ("DELETE", f"silences/{quiet}", None),
        ("POST", "channels", scene.terms("new") | {"team": ""}),
        ("PATCH", f"channels/{ids['billing']}", {"team": ""}),
        ("PATCH", f"channels/{ids['shared']}", {"team": "billing"}),
        ("DELETE", f"channels/{ids['shipping']}", None),
        ("POST", f"channels/{ids['shared']}/test", None),
        ("POST", f"deliveries/{Delivery.objects.filter(channel=ids['shipping']).get().pk}/retry", None),
    ]
    answers = [billing.request(method, f"/alerts/{path}", json=body).status_code for method, path, body in refused]
    assert answers == [403] * len(refused)
    for terms in ({"channels": [ids["shipping"]]}, {"team": "shipping"}):
        reply = admin.post("/alerts/rules", json={"measure": "p95_ms", "skill": "refund"} | terms)
        assert [problem["field"] for problem in reply.json()["error"]["fields"]] == list(terms)

    assert "Did you mean" in billing.post("/alerts/rules", json={"measure": "p95_ms", "skill": "ech0"}).text

    def listed(client, path, field):
        return {item[field] for item in client.get(f"/alerts{path}").json()["items"]}

    assert listed(billing, "", "skill") == listed(admin, "?team=billing", "skill") == {"refund"}
    assert listed(billing, "?team=shipping", "skill") == listed(billing, "/silences", "id") == set()
    assert listed(billing, "/channels", "id") == listed(billing, "/deliveries", "channel") == {ids["billing"]}
    assert listed(admin, "/rules", "id") - listed(billing, "/rules", "id") == {theirs}
    assert admin.get("/alerts?team=nobody").status_code == 404

    made = billing.post("/alerts/channels", json=scene.terms("new")).json()
    assert made["team"] == "billing"
    assert billing.post(f"/alerts/channels/{made['id']}/test").json()["state"] == "sent"
    assert billing.delete(f"/alerts/channels/{made['id']}").status_code == 204
    assert console.api("operator").post("/alerts/channels", json=scene.terms("new")).status_code == 403


@pytest.mark.parametrize("sent", [True, False])
def test_an_alert_and_its_rule_follow_a_skill_that_is_handed_over(scene, console, sent):
    change_rule(fault_rule(), {"enabled": False}, actor=ADMIN)
    rule = create_rule({"measure": "fault_rate", "skill": "refund", "channels": [scene.ids["billing"]]}, actor=ADMIN)
    check_rules()
    notify_team("refund", "version.waiting", "A version waits", ["marker-of-refund"])
    if sent:
        assert len(scene.received()["billing"]) == 2
    console.team("shipping", "refund")

    assert scene.heard() == {"shipping": ["refund firing"], "shared": ["refund firing"]}
    pages = console.pages(console.member("ana", billing="operator"))
    for path in ("", "rules/", "channels/", "deliveries/"):
        assert "refund" not in pages.get(f"/alerts/{path}?team=@all").text
    billing, shipping = (console.api("operator", team=team) for team in ("billing", "shipping"))
    for delivery in Delivery.objects.filter(channel=scene.ids["billing"]):
        assert delivery.state == ("sent" if sent else "failed")
        assert billing.post(f"/alerts/deliveries/{delivery.pk}/retry").status_code == 409
    assert shipping.patch(f"/alerts/rules/{rule.pk}", json={"enabled": False}).json()["channels"] == []
    assert scene.heard() == {"shipping": ["refund ended"], "shared": ["refund ended"]}


def test_a_channel_that_is_given_to_a_team_keeps_only_that_teams_notices(scene):
    check_rules()
    change_channel(scene.ids["shared"], {"team": "billing"}, actor=ADMIN)
    assert scene.heard()["shared"] == ["refund firing"]


def test_a_notice_goes_to_the_shared_channels_when_its_team_has_none(scene):
    Channel.objects.filter(team="shipping").update(alerts=False)
    for skill in SKILLS:
        notify_team(skill, "version.waiting", skill, [], data={"skill": skill, "state": "waits"})
    found = {channel: [each["data"]["skill"] for each in notices] for channel, notices in scene.received().items()}
    assert found == {"billing": ["refund"], "shared": ["parcel", "clock"]}


def test_a_sources_alert_is_its_teams(scene, console):
    change_rule(fault_rule(), {"enabled": False}, actor=ADMIN)
    console.publish("ledger_read")
    Skill.objects.update(source="mcp:ledger")
    terms = {"name": "ledger", "url": f"http://127.0.0.1:{scene.receiver.server_port}/mcp"}
    Source.objects.create(name="ledger", type="mcp", terms=terms, gone=["ledger_read"], changed_ms=1)
    hand_over_source("ledger", "shipping", actor=ADMIN)
    assert scene.heard() == {"shipping": ["mcp:ledger firing"], "shared": ["mcp:ledger firing"]}
    hand_over_source("ledger", "billing", actor=ADMIN)
    assert scene.heard() == {"billing": ["mcp:ledger firing"]}
    silence = {"minutes": 5, "skill": "mcp:ledger"}
    assert console.api("operator", team="shipping").post("/alerts/silences", json=silence).status_code == 403
    assert console.api("operator", team="billing").post("/alerts/silences", json=silence).status_code == 200
    forget_source("ledger", actor=ADMIN)
    assert scene.heard() == {"billing": ["mcp:ledger ended"], "shared": ["mcp:ledger ended"]}


def test_alert_pages_open_on_my_teams_and_offer_only_what_is_allowed(scene, console):
    scene.heard()
    ana = console.pages(console.member("ana", billing="operator"))
    for path in ("", "?team=@all", "deliveries/"):
        assert markers(ana.get(f"/alerts/{path}").text) == {"refund"}
    assert "another team" in ana.get("/alerts/?team=shipping").text
    assert markers(console.pages("viewer").get("/alerts/").text) == set(SKILLS)
    assert f"/alerts/rules/{fault_rule()}/" not in ana.get("/alerts/rules/").text
    for path in (f"rules/{fault_rule()}/", f"channels/{scene.ids['shared']}/", f"channels/{scene.ids['shipping']}/"):
        assert ana.get(f"/alerts/{path}").status_code == ana.post(f"/alerts/{path}", {"delete": ""}).status_code == 403

    for path, typed in (("rules/new/p95_ms/", {}), ("channels/new/webhook/", scene.terms("new"))):
        form = form_values(ana.get(f"/alerts/{path}"))
        assert "team" not in form
        assert ana.post(f"/alerts/{path}", form | typed).status_code == 302
    ana.post("/alerts/silences/", {"minutes": 60})
    assert [table.objects.latest("pk").team for table in (AlertRule, Channel, Silence)] == ["billing"] * 3

    both = console.pages(console.member("bo", billing="operator", shipping="operator"))
    path = f"/alerts/rules/{AlertRule.objects.latest('pk').pk}/"
    assert both.post(path, form_values(both.get(path)) | {"team": "shipping"}).status_code == 302
    assert AlertRule.objects.latest("pk").team == "shipping"


def test_a_review_has_only_figures_of_skills_that_its_reader_may_not_view(scene, console):
    unserved = {"source": "api", "ending": "no_skill", "message": "marker-of-nobody", "ms": 1}
    Dispatch.objects.create(id="1", at=timezone.now(), **unserved)
    admin, billing = console.api(), console.api("author", team="billing")
    ana = console.pages(console.member("ana", billing="author"))
    found = {each["skill"]: each["id"] for each in admin.get("/reviews/this").json()["findings"]}
    for skill, finding in found.items():
        path = f"/reviews/this/findings/{finding}/acknowledgement"
        admin.put(path, json={"note": f"marker-of-{skill}"}).raise_for_status()
        expected = 204 if skill == "refund" else 403
        assert billing.put(path, json={"note": "marker-of-refund"}).status_code == expected
    reopening = ana.post(f"/review/findings/{found['parcel']}/?week=this", {"reopen": ""}, headers={"X-Form": "fields"})
    assert (reopening.status_code, markers(reopening.text)) == (403, set())

    assert markers(admin.get("/reviews/this").text) == {*SKILLS, "nobody"}
    assert markers(admin.get("/reviews/this?team=shipping").text) == {"parcel"}
    for team, seen in (("", {"refund"}), ("billing", {"refund"}), ("shipping", set())):
        for path in ("", "/sample", *(f"/file?format={each}" for each in ("html", "md", "csv", "json"))):
            reply = billing.get(f"/reviews/this{path}{'&' if '?' in path else '?'}team={team}")
            assert (reply.status_code, markers(reply.text)) == (200, seen), (team, path)
        for path in ("", "sample/", "report.csv"):
            assert markers(ana.get(f"/review/{path}?week=this&team={team or '@all'}").text) == seen
    assert billing.get("/reviews/this/sample?skill=parcel").status_code == 403
    assert billing.get("/reviews/this").json()["total"]["calls"] == 183
    assert "parcel" not in ana.get("/review/?week=this").text
    everything = ana.get("/review/?week=this&team=@all").text
    assert "/skills/parcel/health/" in everything
    assert "skill=refund" in everything
    assert "skill=parcel" not in everything
    assert "No release ran. Other teams" in everything
    assert "another team" in ana.get("/review/sample/?week=this&team=shipping").text

    scene.clock.advance(days=7)
    assert markers(billing.get("/reviews/this").text) == {"refund"}  # in the follow-up


def test_a_members_review_leads_only_to_pages_that_open_and_agree_with_it(scene, console):
    scene.heard()
    ana = console.pages(console.member("ana", billing="operator"))
    for path in ("/review/?week=this", "/review/?week=this&team=@all", "/alerts/"):
        text = ana.get(path).text
        links = set(map(unescape, re.findall(r'href="(/(?:calls|skills|review/sample)/[^"]+)"', text)))
        assert links
        assert [link for link in links if ana.get(link).status_code != 200] == []
    assert untrue_figures(console.pages("viewer").get("/review/?week=this&team=billing").text) == []
    calls = {skill: Call.objects.filter(skill=skill).first().id for skill in ("refund", "parcel")}
    marked = [ana.post("/review/sample/mark/", {"call": id, "mark": "right"}).status_code for id in calls.values()]
    assert marked == [200, 403]


def test_a_teams_review_has_the_dispatches_and_chains_of_its_own_skills(scene, console):
    console.team("billing", "clock")
    for number in range(6):
        for pair in (("refund", "clock"), ("refund", "parcel")):
            value, session = f"value-{number}-{pair[1]}", {"session_id": f"{pair[1]}-{number}"}
            first = record(pair[0], at=scene.clock.ago(seconds=9), arguments={}, result={"id": value}, **session)
            write_records([first, record(pair[1], at=scene.clock.ago(seconds=8), arguments={"id": value}, **session)])
    for skill in SKILLS:
        Dispatch.objects.create(id=skill, at=timezone.now(), source="api", ending="called", skill=skill, ms=1)

    def listed(client):
        rows = {each["key"]: each["rows"] for each in client.get("/reviews/this").json()["sections"]}
        return sorted(row["skill"] for row in rows["choices"]), sorted(row["chain"] for row in rows.get("chains", ()))

    assert listed(console.api()) == (sorted(SKILLS), ["refund → clock", "refund → parcel"])
    assert listed(console.api("viewer", team="billing")) == (["clock", "refund"], ["refund → clock"])
    assert listed(console.api("viewer", team="shipping")) == (["parcel"], [])


def test_each_team_is_sent_its_own_review_from_one_reading_of_the_week(scene, console):
    def rollup_queries():
        Channel.objects.update(reviewed="2026-01-05")
        with CaptureQueriesContext(connection) as queries:
            send_due_review()
        return sum("rollup" in query["sql"] for query in queries)

    scene.clock.advance(days=7)
    before = rollup_queries()
    reviews = {channel: notice for channel, [notice] in scene.received().items()}
    assert {channel: markers(json.dumps(notice)) for channel, notice in reviews.items()} == {
        "billing": {"refund"},
        "shipping": {"parcel"},
        "shared": set(SKILLS),
    }
    assert "parcel" not in json.dumps(reviews["billing"])
    assert reviews["billing"]["data"]["title"].startswith("Weekly review of billing: ")
    assert (reviews["billing"]["data"]["teams"], reviews["billing"]["data"]["total"]["calls"]) == (["billing"], 61)

    billing = console.api("operator", team="billing")
    assert billing.post("/reviews/last/send", json={"channels": [scene.ids["shared"]]}).status_code == 403
    console.api().post("/reviews/last/send", json={"channels": [scene.ids["billing"]], "team": "shipping"})
    assert markers(json.dumps(scene.received())) == {"refund"}

    for team in ("a", "b", "c"):
        console.team(team)
        scene.channel(team, team)
    assert rollup_queries() == before
    console.team("a", "refund")
    assert "billing" not in scene.received()


def test_report_writes_a_teams_review_here_and_from_an_address(scene, console):
    asked = ("report", "--week", "2026/12/16", "--json")
    here = console.command(*asked, "--team", "billing")
    remote = console.command(*asked, "--team", "billing", "--url", console.url, "--key", console.key("viewer"))
    assert markers(here.stdout) == markers(remote.stdout) == {"refund"}, here.stderr + remote.stderr
