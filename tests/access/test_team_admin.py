"""A team's admin manages that team's members, keys and secrets, and nothing else."""

import json
import re

import pytest
from typer.testing import CliRunner

from skillapp.access.actor import Role
from skillapp.access.keys import change_key, get_key, revoke_key, rotate_key
from skillapp.access.secrets import read_secrets, set_secret
from skillapp.access.teams import delete_team, members_of
from skillapp.access.users import create_user
from skillapp.catalog.lifecycle import disable_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.cli.main import app
from skillapp.models.access import AuditEntry
from tests.console import ADMIN, PASSWORD
from tests.pages import form_values


@pytest.fixture
def billing(console):
    """The API, as an admin of billing. Its skill is refund, and that of search is lookup."""
    for team, skill in (("billing", "refund"), ("search", "lookup")):
        console.publish(skill, None, parameters={})
        console.team(team, skill)
    return console.api("admin", team="billing", name="billing-admin")


def names(reply):
    return [item["name"] for item in reply.raise_for_status().json()["items"]]


def seen_with(api, key):
    return names(api.get("/skills", headers={"Authorization": f"Bearer {key}"}))


def agent_key(api, name, **terms):
    return api.post("/keys", json={"name": name, "role": "agent"} | terms)


def confirmed(pages, address, **form):
    headers = {"X-Form": "fields"}
    dialog = pages.post(address, form, headers=headers).json()["confirm"]
    assert pages.post(address, form | {"confirmed": dialog["digest"]}, headers=headers).status_code == 200
    return dialog


def test_teams_and_members_over_the_api(console, billing):
    api = console.api()
    assert api.post("/teams", json={"name": "support"}).json()["members"] == {}
    assert [api.post("/teams", json={"name": name}).status_code for name in ("Support", "a b")] == [409, 422]
    made = api.post("/users", json={"name": "ana", "role": "author", "team": "search", "password": PASSWORD}).json()
    assert (made["role"], made["teams"]) == ("none", {"search": "author"})

    joined = billing.put("/teams/billing/members/ANA", json={"role": "operator"})
    assert joined.json()["members"] == {"ana": "operator"}
    assert billing.put("/teams/billing/members/nobody", json={"role": "viewer"}).status_code == 404
    assert billing.put("/teams/billing/members/ana", json={"role": "agent"}).status_code == 422
    listed = {team["name"]: (team["skills"], team["members"]) for team in billing.get("/teams").json()["items"]}
    assert listed == {"billing": (["refund"], {"ana": "operator"}), "search": (["lookup"], None), "support": ([], None)}
    assert [billing.delete("/teams/billing/members/ana").status_code for _ in range(2)] == [204, 204]
    assert [api.delete(f"/teams/{name}").status_code for name in ("search", "support", "support")] == [409, 204, 404]


def test_a_teams_admin_is_refused_everything_outside_the_team(console, billing):
    console.member("ana", search="author")
    console.key("admin", "console-key")
    console.key("agent", "search-key", team="search")
    entries = AuditEntry.objects.count()
    requests = [
        ("POST", "/teams", {"name": "more"}),
        ("DELETE", "/teams/billing", None),
        ("PUT", "/teams/search/members/ana", {"role": "admin"}),
        ("DELETE", "/teams/search/members/ana", None),
        ("GET", "/users", None),
        ("PATCH", "/users/ana", {"role": "admin"}),
        ("PATCH", "/policy", {"strict_lint": True}),
        ("GET", "/keys?team=search", None),
        ("GET", "/secrets?team=search", None),
    ]
    for team in ("", "search"):
        requests += [
            ("POST", "/keys", {"name": "new", "role": "agent", "team": team}),
            ("PUT", "/secrets/TOKEN", {"value": "mine", "team": team}),
            ("PUT", f"/secrets/TOKEN?team={team}", {"value": "mine"}),
            ("DELETE", f"/secrets/TOKEN?team={team}", None),
        ]
    for key in ("/keys/console-key", "/keys/search-key"):
        requests += [
            ("GET", key, None),
            ("PATCH", key, {}),
            ("POST", f"{key}/rotate", {}),
            ("POST", f"{key}/revoke", {}),
        ]
    assert [each for each in requests if billing.request(*each[:2], json=each[2]).status_code != 403] == []
    assert AuditEntry.objects.count() == entries
    assert names(billing.get("/keys")) == ["billing-admin"]

    pages = console.pages(console.member("bo", billing="admin"))
    closed = ["/users/", "/users/password/?user=ana", "/teams/named/search/", "/keys/named/search-key/"]
    assert {pages.get(address).status_code for address in closed} == {403}
    assert pages.post("/teams/named/search/members/add/", {"user": "bo", "role": "admin"}).status_code == 403
    assert pages.post("/keys/new/", {"name": "wide", "role": "admin", "team": ""}).context["form"].errors.keys() == {
        "team"
    }
    assert "search-key" not in pages.get("/keys/?team=search").text
    assert pages.get("/password/").status_code == 200


def test_a_team_cannot_grant_anothers_private_skill_now_or_later(console, billing):
    configure_skill("refund", actor=ADMIN, visibility="private")
    scopes = [{"skills": ["lookup", "refund"]}, {"granted": ["lookup", "refund"]}, {"groups": ["shop"]}]
    for skill in ("refund", "lookup"):
        configure_skill(skill, actor=ADMIN, group="shop")
    keys = [agent_key(billing, f"early-{n}", **scope).json()["key"] for n, scope in enumerate(scopes)]
    assert [seen_with(billing, key) for key in keys] == [["lookup", "refund"]] * 3

    configure_skill("lookup", actor=ADMIN, visibility="private")
    assert [seen_with(billing, key) for key in keys] == [["refund"]] * 3
    assert "lookup" in billing.get("/keys/early-2").json()["warnings"][0]
    agent_key(billing, "plain")
    for scope in scopes:
        assert agent_key(billing, "late", **scope).status_code == 403
        assert billing.patch("/keys/plain", json=scope).status_code == 403

    change_key("early-0", actor=ADMIN, rate_limit=500)  # says nothing of the scope
    console.team("search", "refund")
    assert [seen_with(billing, key) for key in keys] == [[]] * 3

    pages = console.pages()
    pages.post("/keys/named/early-1/", form_values(pages.get("/keys/named/early-1/")) | {"regrant": "on"})
    assert seen_with(billing, keys[1]) == ["lookup", "refund"]


def test_a_teams_admin_cannot_get_at_a_key_that_has_more_than_they_could_grant(console, billing):
    keys = [console.key("agent", name, team="billing", skills=["lookup"]) for name in ("kept", "rotated")]
    keys[1] = billing.post("/keys/rotated/rotate").json()["key"]
    configure_skill("lookup", actor=ADMIN, visibility="private")
    assert [seen_with(billing, key) for key in keys] == [["lookup"], []]

    assert billing.post("/keys/kept/rotate").status_code == 403
    assert billing.patch("/keys/kept", json={"expires_at": None}).status_code == 403
    page = console.pages(console.member("bo", billing="admin")).get("/keys/named/kept/").text
    assert ("/kept/rotate/" in page, "/kept/revoke/" in page) == (False, True)
    billing.patch("/keys/kept", json={"skills": ["refund"]}).raise_for_status()
    billing.post("/keys/kept/rotate").raise_for_status()


def test_a_keys_owner_is_a_member_and_every_change_of_it_is_audited(console, billing):
    console.member("ana", billing="operator")
    console.member("sam", search="operator")
    assert [agent_key(billing, "ci", owner=name).status_code for name in ("nobody", "sam", "Ana")] == [404, 403, 201]
    billing.patch("/keys/ci", json={"owner": ""}).raise_for_status()
    entry = billing.get("/audit", params={"action": "key.change"}).json()["items"][0]
    assert (entry["before"], entry["after"], entry["team"]) == ({"owner": "ana"}, {"owner": ""}, "billing")
    change_key("ci", actor=ADMIN, owner="sam")
    assert billing.post("/keys/ci/rotate").status_code == 403


@pytest.mark.parametrize(
    "change",
    [
        lambda console: console.team("billing", "lookup"),
        lambda console: rotate_key("billing-admin", actor=ADMIN),
        lambda console: revoke_key("billing-admin", actor=ADMIN),
    ],
    ids=["hand-over", "rotation", "revocation"],
)
def test_a_change_does_not_lose_a_keys_last_use(console, billing, change):
    billing.get("/keys")
    change(console)
    console.run_job("key-uses")
    assert get_key("billing-admin").last_used_at


def test_a_team_sees_its_own_secrets_and_the_shared_ones_that_it_needs(console, billing):
    for team in ("billing", "search"):
        console.publish(f"{team}_tool", secrets=["API_KEY", "COMMON", f"{team.upper()}_UNSET"])
        console.team(team, f"{team}_tool")
    for name, team in (("API_KEY", "search"), ("SEARCH_ONLY", "search"), ("COMMON", ""), ("UNUSED", "")):
        set_secret(name, "theirs", actor=ADMIN, team=team)
    assert billing.put("/secrets/API_KEY", json={"value": "ours"}).json()["team"] == "billing"
    listed = [(s["name"], s["team"], s["state"], s["needed_by"]) for s in billing.get("/secrets").json()["items"]]
    assert listed == [
        ("API_KEY", "billing", "set", ["billing_tool"]),
        ("BILLING_UNSET", "billing", "missing", ["billing_tool"]),
        ("COMMON", "", "set", ["billing_tool"]),
    ]
    api = console.api()
    first = api.get("/secrets", params={"limit": 1}).json()
    assert api.get("/secrets", params={"cursor": first["next"]}).json()["items"][0]["team"] == "search"

    pages = console.pages(console.member("bo", billing="admin"))
    assert not re.search("SEARCH_|UNUSED|search_tool", pages.get("/secrets/").text)
    asked = confirmed(pages, "/secrets/set/", name="COMMON", value="ours", team="billing")
    assert asked["warnings"] == ["The next calls to billing_tool get the new value."]
    assert [read_secrets(["COMMON"], team)["COMMON"] for team in ("billing", "search")] == ["ours", "theirs"]
    asked = confirmed(pages, "/secrets/delete/", name="COMMON", team="billing")
    assert asked["warnings"] == ["Calls to billing_tool will get the shared secret of that name."]
    assert billing.delete("/secrets/SEARCH_ONLY").json()["error"]["hint"] == ""


def test_a_team_reads_the_audit_entries_of_its_skills_and_its_things(console, billing):
    disable_skill("lookup", actor=ADMIN, reason="MARKER of search")
    set_secret("refund", "value", actor=ADMIN, reason="MARKER of the console")
    console.key("agent", "refund", team="search", reason="MARKER of a key named as a skill")
    console.member("MARKER", search="admin")
    pages = console.pages(console.member("bo", billing="viewer"))

    def markers():
        replies = [billing.get("/audit"), billing.get("/audit?team=search&q=marker"), pages.get("/audit/")]
        texts = [*(reply.text for reply in replies), pages.get("/audit/export/").getvalue().decode()]
        return [re.findall(r"MARKER[\w ]*", text) for text in texts]

    assert markers() == [[]] * 4
    actions = {entry["action"] for entry in billing.get("/audit").json()["items"]}
    assert actions >= {"team.create", "team.member", "key.create", "skill.publish", "skill.hand_over"}
    console.team("billing", "lookup")
    assert markers() == [["MARKER of search"], [], ["MARKER of search"], ["MARKER of search"]]


def test_a_new_team_does_not_inherit_the_entries_of_a_deleted_one_of_its_name(console):
    console.member("ana", old="admin")
    delete_team("old", actor=ADMIN)
    console.team("old")
    entries = console.api("viewer", team="old").get("/audit").json()["items"]
    assert [entry["action"] for entry in entries] == ["key.create", "team.create"]


def test_teams_stay_out_of_sight_until_there_is_one(console):
    pages = console.pages()
    texts = {
        address: pages.get(address).text for address in ("/keys/", "/keys/new/", "/secrets/", "/audit/", "/users/new/")
    }
    assert [address for address, text in texts.items() if re.search(r"(?i)>[^<]*\b(teams?|owner)\b", text)] == []
    assert pages.get("/users/").text.count('href="/teams/"') == 1
    assert pages.post("/teams/new/", {"name": "items"})["Location"] == "/teams/named/items/"
    assert 'href="/teams/"' in pages.get("/keys/").text


def test_members_are_added_changed_and_removed_on_the_teams_page(console):
    pages = console.pages(console.member("bo", billing="admin"))
    newcomer = console.pages(create_user("ana", "none", PASSWORD, actor=ADMIN))
    assert "You have no role yet" in newcomer.get("/").text

    add, change = (f"/teams/named/billing/members/{action}/" for action in ("add", "change"))
    pages.post(add, {"user": "Ana", "role": "author"})
    assert "Author in billing" in newcomer.get("/teams/named/billing/").text
    again = pages.post(add, {"user": "ana", "role": "viewer"}, headers={"X-Form": "fields"})
    assert again.json()["refusal"]["fields"][0]["field"] == "user"
    confirmed(pages, change, user="ana", role="operator")
    assert members_of("billing") == {"ana": "operator", "bo": "admin"}
    console.key("operator", "anas", team="billing", owner="ana")
    assert "anas" in confirmed(pages, change, user="ana", role="none")["warnings"][0]
    pages.post(change, {"user": "ana", "role": "admin"})  # from a page that was left open
    assert members_of("billing") == {"bo": "admin"}


def test_a_teams_admin_is_no_admin_of_the_console_for_the_last_admin_rule(console):
    console.member("bo", billing="admin")
    api, pages = console.api(), console.pages()
    assert api.patch("/users/admin", json={"role": "none"}).json()["error"]["code"] == "LAST_ADMIN"
    assert api.patch("/users/bo", json={"role": Role.VIEWER}).json()["role"] == "viewer"
    assert api.patch("/users/bo", json={"role": None}).json()["role"] == "viewer"
    confirmed(pages, "/users/change/", username="bo", role="none")
    confirmed(pages, "/users/change/", username="bo", active="false")
    confirmed(pages, "/users/change/", username="bo", active="true")
    bo = api.get("/users").json()["items"][1]
    assert (bo["role"], bo["teams"], bo["active"]) == ("none", {"billing": "admin"}, True)


@pytest.mark.parametrize("remote", [False, True], ids=["home", "url"])
def test_the_commands_work_alike_on_the_home_folder_and_with_url(console, monkeypatch, remote):
    monkeypatch.setattr("skillapp.cli.remote.open_home", lambda: ADMIN)
    where = ["--url", console.url, "--key", console.key()] if remote else []

    def run(line, given=None):
        result = CliRunner().invoke(app, [*line.split(), *where], input=given, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run("team create billing")
    run("user create ana --role author --team billing --password-stdin", PASSWORD)
    run("team member billing ana --role admin")
    assert run("team list") == "billing\n  members: ana (admin)\n  skills: none\n"
    assert run("user change ana --role none") == "ana has no role over the whole console, and may sign in.\n"
    assert run("user list").splitlines()[1].split() == ["ana", "none", "billing", "(admin)", "True", "never"]

    assert run("key create ci --role operator --team billing --owner ana --days 3") != run("key rotate ci")
    [key] = json.loads(run("key list --team billing --json"))["items"]
    assert key == {
        "name": "ci",
        "role": "operator",
        "team": "billing",
        "owner": "ana",
        "state": "active",
        "last_used_at": None,
    }
    assert run("secret set TOKEN --team billing", "päss\n") == "Set TOKEN for billing.\n"
    assert (read_secrets(), read_secrets(team="billing")) == ({}, {"TOKEN": "päss"})
    assert run("secret list --team billing") == "TOKEN (billing)  set\n"

    for line in ("secret delete TOKEN --team billing", "key revoke ci", "team member billing ana --remove"):
        run(line)
    run("team delete billing")
    assert json.loads(run("team list --json")) == {"items": []}


def test_a_person_with_no_role_changes_their_password(console):
    user = console.member("ana")
    pages, new = console.pages(user), "another-long-password"
    assert 'href="/password/"' in pages.get("/").text
    assert pages.post("/password/", {"current": PASSWORD, "password": new, "again": new}).status_code == 302
    user.refresh_from_db()
    assert user.check_password(new)
    pages.logout()
    assert pages.get("/password/")["Location"].startswith("/sign-in/")
