"""A member has the whole console for the team's skills, and sees of the others only what agents are told."""

import re

import pytest

from skillapp.access.teams import team_of_skill
from skillapp.models.catalog import Skill
from skillapp.releases.rollouts import start_rollout
from skillapp.web.editor.templates import TEMPLATES
from tests.console import ADMIN, ECHO
from tests.pages import form_values
from tests.publishing.test_teams import notes
from tests.web.test_editor import Browser

MARKER = "zeppelin-7731"


@pytest.fixture
def pages(console):
    console.publish("faq")
    console.publish("refund", f"{ECHO}# {MARKER}\n", ticket=MARKER)
    console.team("support", "faq"), console.team("billing", "refund")
    return console.pages(console.member("ana", support="operator"))


def links(reply):
    return {link.replace("&amp;", "&") for link in re.findall(r'<a [^>]*href="(/[^"]*)"', reply.text)}


def test_another_teams_skill_shows_whose_it_is_and_no_link_that_is_refused(console, pages):
    console.call("refund")
    number = console.publish("refund", description=f"Refunds a {MARKER}.")
    release = start_rollout("refund", number, {"percent": 0}, actor=ADMIN)
    overview = pages.get("/skills/refund/")
    assert "belongs to the team billing" in overview.text
    for reply in (overview, pages.get("/skills/"), pages.get("/skills/?q=refund"), pages.get("/releases/?team=@all")):
        assert reply.status_code == 200
        assert MARKER not in reply.text
        assert {pages.get(link).status_code for link in links(reply) if "refund" in link} <= {200}
    assert f"/releases/{release.pk}/" not in links(pages.get("/releases/?team=billing"))
    closed = [f"/skills/refund/?version={number}", "/skills/refund/files/", "/editor/?copy=refund"]
    for address in (*closed, "/playground/?skill=refund", f"/releases/{release.pk}/", f"/releases/{release.pk}/live/"):
        assert pages.get(address).status_code == 403, address
    assert pages.post("/playground/edit/", {"skill": "refund"}).status_code == 403
    assert pages.post("/catalog/bulk/", {"skill": ["faq", "refund"], "action": "disable"}).status_code == 403
    assert not Skill.objects.filter(enabled=False).exists()
    assert "/skills/refund/" not in links(pages.get("/skills/?team=@mine"))
    key = console.api("operator", team="support")
    assert key.get("/rollouts").json()["items"] == []
    assert [skill["name"] for skill in key.get("/skills?team=billing").json()["items"]] == ["refund"]
    assert key.get("/skills/refund").json()["team"] == "billing"


def test_a_member_works_on_the_teams_own_skill_at_every_page(console, pages):
    number = console.publish("faq", description="Answers questions.")
    tabs = [link for link in links(pages.get("/skills/faq/")) if "faq" in link]
    others = ["/publish/", "/sources/", "/playground/", "/connect/", "/prompt-preview/", "/editor/?copy=faq"]
    assert len(tabs) > 8
    assert {address for address in tabs + others if pages.get(address).status_code != 200} == set()
    assert 'name="team"' not in pages.get("/publish/").text
    start = f"/skills/faq/release/?version={number}"
    release = pages.post(start, form_values(pages.get(start)))["Location"]
    assert release in links(pages.get("/releases/"))
    pages.post(f"{release}operate/", {"action": "promote"})
    pages.post("/catalog/bulk/", {"skill": ["faq"], "action": "disable"})
    assert Skill.objects.filter(name="faq", enabled=False, stable__number=number).exists()
    assert pages.post("/prompt-preview/catch-all/", {"skill": "faq"}).status_code == 403


def test_the_editor_tries_and_saves_for_the_team_and_opens_no_other_teams_skill(console, pages):
    browser = Browser(pages, "/editor/?copy=faq")
    browser.replace("SKILL.md", '"faq"', '"refund"')
    assert "belongs to the team billing" in browser.send("run", arguments="{}").text
    browser.replace("SKILL.md", '"refund"', '"hours"')
    assert "hello" in browser.send("run", arguments='{"text": "hello"}').text
    assert "HX-Redirect" in browser.send("save")
    assert team_of_skill("hours") == "support"
    browser.draft |= {"skill": "refund", "follows": "1.0.0"}
    assert [browser.send(action, version="1.0.0").status_code for action in ("check", "merge", "save")] == [403] * 3

    both = Browser(console.pages(console.member("bo", support="author", billing="author")), "/editor/?copy=faq")
    assert 'name="team"' in both.client.get("/publish/").text
    both.replace("SKILL.md", '"faq"', '"invoice"')
    both.send("save", team="billing")
    assert team_of_skill("invoice") == "billing"


def test_instructions_are_given_to_another_team_as_to_an_agent_key(console, pages):
    private = {"plan/SKILL.md": f"---\nname: plan\ndescription: Notes.\nvisibility: private\n---\n{MARKER}\n"}
    console.publish_files(notes("manual", body="Open to all.") | private, team="billing")
    key, index = console.api("viewer", team="support"), f"{console.url}/.well-known/agent-skills"

    def read(name):
        routes = [f"/skills/{name}", f"{index}/{name}/SKILL.md"]
        return [pages.get(f"/skills/{name}/").text, *(key.get(route).text for route in routes)]

    assert all("Open to all." in text for text in read("manual"))
    assert not any(MARKER in text for text in read("plan"))
    assert key.get("/skills/plan").json()["description"] == "Notes."


def test_a_console_with_no_teams_shows_none(console):
    console.publish("faq")
    for address in ("/skills/", "/skills/faq/settings/", "/releases/", "/publish/", "/editor/?copy=faq", "/connect/"):
        assert not re.search(r'(name|id)="team"|Hand over', console.pages().get(address).text), address


def test_a_draft_cannot_name_another_teams_file_by_its_digest(console, pages):
    browser = Browser(pages, "/skills/faq/edit/")
    theirs = Skill.objects.get(name="refund").stable.manifest["main.py"]
    replies = []
    for digest in theirs, "0" * 64:
        browser.files["main.py"]["digest"] = digest
        replies += [browser.send(action, version="1.0.0") for action in ("merge", "save")]
    assert all("main.py is no longer stored" in reply.text and MARKER not in reply.text for reply in replies)
    assert Skill.objects.get(name="faq").versions.count() == 1


def test_a_starter_that_another_team_has_saved_unchanged_still_saves(console, pages):
    address = f"/editor/?start={next(iter(TEMPLATES))}"
    assert "HX-Redirect" in Browser(console.pages("author"), address).send("save")
    name, browser = Skill.objects.latest("pk").name, Browser(pages, address)
    for path, file in list(browser.files.items()):
        if name in file["text"]:
            browser.replace(path, name, "look_up_hours")
    assert "HX-Redirect" in browser.send("save")


def test_no_link_is_refused_to_an_operator_of_one_team_who_only_views_or_is_outside_another(console, pages):
    console.publish("refund", description="Refunds an order.")
    console.publish("unowned")
    both = console.pages(console.member("bo", support="operator", billing="viewer"))
    tabs = ("versions/", "versions/compare/?old=1.0.0&new=1.0.1", "release/", "runtime/")
    for client, address in (
        (pages, "/"),
        (pages, "/skills/refund/health/"),
        *((both, f"/skills/refund/{tab}") for tab in tabs),
    ):
        reply = client.get(address)
        assert reply.status_code == 200, address
        main = re.findall(r'<a [^>]*href="(/[^"]*)"', reply.text.partition("<main")[2])
        assert [link for link in set(main) if client.get(link.replace("&amp;", "&")).status_code == 403] == [], address


def test_a_page_that_was_open_during_a_hand_over_says_where_the_skill_went(console, pages):
    admin = console.pages(console.member("bo", support="admin"))
    first, second = (admin.post("/skills/faq/hand-over/", {"team": "billing"}) for _ in range(2))
    assert (first.status_code, second.status_code) == (302, 403)
    assert "faq belongs to the team billing" in second.text
