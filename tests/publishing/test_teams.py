"""A team publishes its own skills, and no other's."""

import pytest

from skillapp.access.teams import team_of_skill
from skillapp.access.users import actor_of_user
from skillapp.errors import Refusal
from skillapp.models.catalog import LoggedSkill, Skill, Version
from skillapp.publishing.publisher import Publisher
from skillapp.spec.sources.tree import Tree
from skillapp.spec.sources.zip_archive import pack_tree
from tests.console import skill_files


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
