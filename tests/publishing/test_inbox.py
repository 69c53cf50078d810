"""The inbox of the versions that wait, and the notice that their team gets."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillapp.access.policy_store import change_policy
from skillapp.access.secrets import set_secret
from skillapp.access.users import actor_of_user
from skillapp.models.access import AuditEntry
from skillapp.models.alerts import Delivery
from skillapp.models.catalog import Version
from skillapp.models.releases import Rollout
from skillapp.monitoring.alerts.channels import create_channel
from skillapp.monitoring.alerts.deliveries import deliver_due
from skillapp.publishing.sources.importing import import_source, refresh_source
from skillapp.publishing.sources.mcp_import import McpSource
from tests.catalog.test_second_person import pages_of, person, publish, refusal, stable
from tests.console import ADMIN, skill_files
from tests.monitoring.alerts.receivers import receiving
from tests.pages import form_values
from tests.remote_servers import ToolServer, tool

SCRIPT = {"X-Form": "buttons"}


@pytest.fixture
def ben(console):
    """The key of an operator who may approve ana's echo 1.0.1."""
    publish(console, person("ana"), 0, effects="read")
    person("ben")
    change_policy(actor=ADMIN, second_person=True)
    publish(console, person("ana"), 1, effects="read")
    return console.api("operator", owner="ben")


def waiting(api, **query):
    return {each["skill"]: each for each in api.get("/waiting", params=query).raise_for_status().json()["versions"]}


def press(pages, form, decision, **fields):
    """Presses a button as the page's script does, and agrees to the question."""
    form = form | {"decision": decision}
    asked = pages.post("/waiting/", form, headers=SCRIPT)
    if asked.status_code != 428:
        return asked
    return pages.post("/waiting/", form | {"confirmed": asked.json()["confirm"]["digest"]} | fields, headers=SCRIPT)


def form_for(pages, skill="echo"):
    values = form_values(pages.get(f"/waiting/?skill={skill}"))
    return {name: values[name] for name in ("skill", "seen")}


def test_it_shows_who_published_each_version_why_it_waits_and_its_evidence(console, ben):
    console.call()
    publish(console, person("ben"), 5, "fresh")
    Version.objects.filter(number="1.0.1").update(commit="c0ffee" * 6)
    ben.post("/skills/echo/versions/1.0.1/replay", json={}).raise_for_status()

    echo, fresh = waiting(ben).values()
    assert (echo["published_by"], echo["commit"][:6], echo["stable"]) == ("ana", "c0ffee", "1.0.0")
    assert (echo["why"], echo["who_can"]) == (["It waits for a second person."], "")
    assert echo["actions"] == ["release", "activate", "decline"]
    [replay] = echo["gates"]
    assert replay["summary"].startswith("Results that changed: 1 of 1")
    assert (fresh["actions"], fresh["gates"]) == (["decline"], [])
    assert fresh["who_can"].endswith("These people can: ana.")
    assert waiting(console.api("viewer"))["echo"]["actions"] == []
    assert waiting(console.api("operator"))["fresh"]["actions"] == ["activate", "decline"]
    [file] = ben.get("/waiting?skill=echo").json()["files"]
    assert "-    return 0\n+    return 1" in file["diff"]

    page = pages_of(console, "ben").get("/waiting/").text
    assert all(text in page for text in ("by ana", "c0ffeec0ffee", "Results that changed: 1 of 1", "return 1", "fresh"))

    change_policy(actor=ADMIN, required_gates=["errors"])
    gated = waiting(ben)["echo"]
    assert gated["why"][1] == "It has not passed the required gates: errors."
    assert (gated["actions"], gated["gates"][0]["status"]) == (["decline"], "not run")

    set_secret("TOKEN", "a-secret-value", actor=ADMIN)
    publish(console, person("ana"), 2, effects="read", secrets=["TOKEN"])
    assert waiting(ben)["echo"]["actions"] == ["approve", "decline"]
    assert "/versions/approve/" in pages_of(console, "ben").get("/waiting/?skill=echo").text
    ben.post("/skills/echo/approve", json={"version": waiting(ben)["echo"]["version"]}).raise_for_status()
    assert waiting(ben)["echo"]["actions"] == ["decline"]


def test_the_side_bar_has_it_with_a_count_only_under_the_policy(console, ben):
    def link():
        return pages_of(console, "ben").get("/skills/").text.partition('href="/waiting/"')[2].partition("</a>")[0]

    publish(console, person("ana"), 2, effects="read")
    publish(console, person("ana"), 0, "fresh")
    assert link().endswith(">2</span>")
    assert waiting(ben)["echo"]["version"] == "1.0.2"
    change_policy(actor=ADMIN, second_person=False)
    assert link() == ""
    assert waiting(ben)["echo"]["why"] == ["It waits for an operator."]


def test_one_press_starts_an_automatic_release_whatever_else_has_arrived(console, ben):
    pages = pages_of(console, "ben")
    form = form_for(pages)
    publish(console, person("ana"), 0, "fresh")
    assert press(pages_of(console, "ana"), form, "release").status_code == 403
    assert press(pages, form, "release").headers["HX-Redirect"] == "/waiting/"
    release = Rollout.objects.get()
    assert (release.auto, release.percent, release.started_by) == (True, 10, "ben")

    press(pages, form_for(pages, "fresh"), "activate")
    assert (stable("fresh"), waiting(ben)) == ("1.0.0", {})
    assert "No version of echo waits now." in pages.get("/waiting/?skill=echo").text


@pytest.mark.parametrize(
    ("first", "said"),
    [("release", "ben started a release"), ("activate", "ben activated"), ("decline", "ben declined")],
)
def test_a_stale_page_does_nothing_and_says_who_decided(console, ben, first, said):
    late = console.pages("operator")
    form = form_for(late)
    press(pages_of(console, "ben"), form, first, reason="Read it.")
    entries = AuditEntry.objects.count()
    for decision in ("release", "activate", "decline"):
        reply = press(late, form, decision, reason="Mine.")
        assert reply.status_code == 409
        assert said in reply.json()["refusal"]["message"]
    assert AuditEntry.objects.count() == entries


def test_a_version_published_since_the_page_was_read_is_not_approved_unseen(console, ben):
    pages = pages_of(console, "ben")
    form = form_for(pages)
    publish(console, person("ana"), 2, effects="read")
    assert "ana published a version" in press(pages, form, "activate").json()["refusal"]["message"]
    assert stable() == "1.0.0"


def test_of_approvers_who_decide_at_once_exactly_one_does(console, ben):
    choice = {"only": ["echo"], "seen": waiting(ben)["echo"]["seen"]}
    requests = [
        (console.api("operator"), "/waiting/release", choice),
        (console.api("operator"), "/waiting/activate", choice),
        (console.api("operator"), "/skills/echo/decline", {"version": "1.0.1", "reason": "No."}),
    ]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda each: each[0].post(each[1], json=each[2]), requests))
    assert {reply.status_code for reply in replies} <= {200, 409}
    assert sum(reply.is_success and not reply.json().get("versions", [{}])[0].get("error") for reply in replies) == 1
    assert AuditEntry.objects.filter(action__in=["rollout.start", "skill.activate", "version.decline"]).count() == 1


def test_a_declined_version_stops_waiting_and_its_publisher_is_told_why(console, ben):
    def decline(api, reason, version="1.0.1"):
        return api.post("/skills/echo/decline", json={"version": version, "reason": reason})

    assert refusal(decline(ben, " ")) == (422, "REASON_REQUIRED")
    assert refusal(decline(ben, "No.", "1.0.0")) == (409, "ALREADY_DECIDED")
    assert decline(console.api("author"), "No.").status_code == 403
    press(pages_of(console, "ben"), form_for(pages_of(console, "ben")), "decline", reason="It <b>drops</b> a field.")
    assert waiting(ben) == {}
    assert decline(ben, "Again.").json()["reason"] == "It <b>drops</b> a field."

    again = publish(console, person("ana"), 1, effects="read")
    assert again.problems[-1].reason == 'ben declined echo 1.0.1, and said: "It <b>drops</b> a field."'
    assert "It &lt;b&gt;drops" in pages_of(console, "ana").get("/skills/echo/versions/").text
    assert not publish(console, ADMIN, 1, options={"activate": True, "reason": "CI"}, effects="read").stable
    assert refusal(ben.post("/skills/echo/activate", json={"version": "1.0.1"})) == (409, "REASON_REQUIRED")
    ben.post("/skills/echo/activate", json={"version": "1.0.1", "reason": "It was right."}).raise_for_status()
    assert Version.objects.get(number="1.0.1").declined_by == ""


def test_approving_the_whole_inbox_leaves_out_one_s_own(console, ben):
    publish(console, person("ben"), 0, "fresh")
    done = ben.post("/waiting/activate", json={"seen": ben.get("/waiting").json()["seen"]}).json()["versions"]
    assert [bool(each["error"]) for each in done] == [False, True]
    assert (stable(), stable("fresh")) == ("1.0.1", None)


def test_it_holds_what_a_source_offers_now(console, ben):
    def offer(description):
        server.tools[:] = [tool("add", description)]
        refresh_source("calc", actor=person("ana"))
        return waiting(ben).get("calc_add", {}).get("version")

    with ToolServer([tool("add", "First.")]) as server:
        import_source(McpSource(name="calc", url=server.url), actor=person("ana"))
        ben.post("/skills/calc_add/activate", json={"version": "1.0.0"}).raise_for_status()
        assert [offer(text) for text in ("Second.", "Third.", "Second.", "First.")] == ["1.0.1", "1.0.2", "1.0.1", None]
        ben.post("/skills/calc_add/decline", json={"version": "1.0.1", "reason": "No."}).raise_for_status()
        assert offer("Second.") is None


def test_a_reader_has_only_the_versions_of_their_teams(console, ben):
    publish(console, person("ana"), 0, "refund")
    console.team("billing", "refund")
    console.team("search", "echo")
    pages, api = console.pages(console.member("cho", billing="operator")), console.api("operator", team="billing")
    assert list(waiting(api)) == list(waiting(ben, team="billing")) == ["refund"]
    assert waiting(console.api("viewer"))["refund"]["who_can"] == "These people can: cho, ben."
    assert "echo" not in pages.get("/waiting/?team=@all").text
    choice = {"only": ["echo"], "seen": waiting(ben)["echo"]["seen"]}
    replies = [
        api.get("/waiting?skill=echo"),
        api.get("/waiting?team=search"),
        api.post("/waiting/activate", json=choice),
        api.post("/skills/echo/decline", json={"version": "1.0.1", "reason": "No."}),
        pages.get("/waiting/?skill=echo"),
        press(pages, {"skill": "echo", "seen": choice["seen"]}, "activate"),
    ]
    assert [reply.status_code for reply in replies] == [403] * 6
    press(pages, form_for(pages, "refund"), "activate")
    assert stable("refund") == "1.0.0"


def test_a_team_gets_one_notice_for_a_publishing_and_none_for_a_repeat(console, settings):
    settings.PUBLIC_URL = "https://skills.example.com"
    ana = actor_of_user(console.member("ana", billing="author"))
    console.team("search")
    many = {path: text for number in range(12) for path, text in skill_files(f"note-{number}", None).items()}
    with receiving() as receiver:
        for team in ("billing", "search"):
            create_channel(receiver.terms("webhook") | {"name": team, "team": team}, actor=ADMIN)
        publish(console, ana, 0)
        publish(console, ana, 1)
        change_policy(actor=ADMIN, second_person=True)
        console.publish_files(many, ana, dry_run=True)
        publish(console, ana, 2, options={"dev": True})
        assert not Delivery.objects.exists()

        for _ in range(2):
            console.publish_files(many, ana)
            publish(console, ana, 3)
        deliver_due()
        deliver_due()
        assert [each.channel.name for each in Delivery.objects.all()] == ["billing", "billing"]
        batch, single = (each.notice for each in Delivery.objects.order_by("pk"))
        assert len(receiver.requests) == 2
    assert (batch["title"], batch["lines"][-1]) == ("12 versions wait for a second person", "2 more wait.")
    assert (len(batch["data"]["versions"]), batch["url"]) == (12, "https://skills.example.com/waiting/?team=billing")
    assert single["url"] == "https://skills.example.com/waiting/?skill=echo"


def test_the_commands_work_on_a_console_elsewhere_and_on_the_home_folder(console, ben):
    remote = "--url", console.url, "--key", console.key("operator", "reviewer")
    shown = console.command("waiting", "echo", *remote).stdout
    assert "echo 1.0.0 -> 1.0.1\n  Published by ana. It waits for a second person.\n" in shown
    assert "+    return 1" in shown
    assert f"To release it: skill-console rollout start echo 1.0.1 --auto --url {console.url}" in shown
    console.command("approve", "echo", "1.0.1", *remote, check=True)
    assert Version.objects.get(number="1.0.1").approved_by == "reviewer"
    declined = console.command("decline", "echo", "1.0.1", "--reason", "No.", *remote)
    assert declined.stdout == "echo 1.0.1 was declined by reviewer.\n"
    assert json.loads(console.command("waiting", "--json").stdout)["versions"] == []
