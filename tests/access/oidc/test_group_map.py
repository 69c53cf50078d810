import json

from skillapp.access.oidc.group_map import read_group_map
from skillapp.access.oidc.identities import Person, admit_person
from skillapp.access.teams import delete_team
from skillapp.models.access import AuditEntry, User
from tests.access.oidc.providers import mapped
from tests.console import ADMIN


def test_the_routes_set_and_remove_entries_and_people_change_at_once(console):
    api = console.api()
    console.team("billing")
    for entry in ({"role": "admin"}, {"role": "author", "team": "billing"}, {"role": "agent", "skills": ["echo"]}):
        assert api.put("/group-map", json={"group": "/a b"} | entry).status_code == 200
    admit_person(Person("https://id.example.com", "s", "ana", frozenset({"/a b"})))
    assert api.put("/group-map", json={"group": "/a b", "role": "viewer"}).json()["error"]["code"] == "LAST_ADMIN"
    assert api.delete("/group-map", params={"group": "/a b"}).status_code == 409

    console.user("admin")
    api.put("/group-map", json={"group": "/a b", "role": "viewer", "reason": "Too wide."})
    assert User.objects.get(username="ana").role == "viewer"
    entry = AuditEntry.objects.filter(action="group.map").latest("pk")
    assert (entry.before, entry.after, entry.reason) == ({"role": "admin"}, {"role": "viewer"}, "Too wide.")
    assert api.delete("/group-map", params={"group": "/a b"}).status_code == 204
    assert api.delete("/group-map", params={"group": "/a b"}).status_code == 404
    assert User.objects.get(username="ana").role == ""
    assert [item["role"] for item in api.get("/group-map").json()["items"]] == ["agent", "author"]

    for wrong, status in (
        ({"role": "viewer", "team": "nobody"}, 404),
        ({"role": "viewer", "skills": ["echo"]}, 422),
        ({"role": "agent", "team": "billing"}, 422),
        ({"role": "viewer", "group": " "}, 422),
    ):
        assert api.put("/group-map", json={"group": "g"} | wrong).status_code == status
    assert console.api("admin", team="billing").get("/group-map").status_code == 403


def test_a_deleted_team_takes_its_entries_with_it(console):
    console.team("billing")
    mapped("g", "admin", team="billing")
    delete_team("billing", actor=ADMIN)
    assert read_group_map() == []


def test_the_commands_work_on_the_home_folder_and_on_a_url(console):
    remote = "--url", console.url, "--key", console.key()
    said = console.command("group", "map", "support", "--role", "agent", "--skill-group", "orders", "--grant", "pay")
    assert said.stdout == "support gives its tokens the group orders, pay.\n"
    [entry] = json.loads(console.command("group", "list", "--json", *remote).stdout)["items"]
    assert (entry["groups"], entry["granted"]) == (["orders"], ["pay"])
    assert console.command("group", "unmap", "support", "--tokens", *remote).returncode == 0
    assert read_group_map() == []
