"""A role in a team holds for that team's things, and gives only descriptions and figures of the others'."""

import pytest
from django.apps import apps

from skillapp.access.actor import Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed
from skillapp.access.keys import actor_of_key, create_key, get_key, revoke_key
from skillapp.access.teams import (
    DELETED_WITH_TEAM,
    LEFT_TO_CONSOLE,
    assign_skill,
    create_team,
    delete_team,
    set_member,
    team_for_new,
    team_names,
)
from skillapp.access.users import actor_of_user
from skillapp.errors import Conflict, Forbidden, NotFound, Refusal
from skillapp.models.access import User
from tests.console import ADMIN


@pytest.fixture
def teams(db):
    for team, skill in (("billing", "refund"), ("search", "lookup")):
        create_team(team, actor=ADMIN)
        with audited_change(ADMIN, "skill.team", skill):
            assign_skill(skill, team, actor=ADMIN)


def member(console_role="", **roles):
    user = User.objects.create(username=f"member-{User.objects.count()}", role=console_role)
    for team, role in roles.items():
        set_member(team, user, Role(role), actor=ADMIN)
    return actor_of_user(user)


def rights(actor, subject):
    return {right.value for right in Right if allowed(actor, right, subject)}


def test_a_teams_key_has_its_role_over_the_teams_things_alone(teams):
    create_key("deploy", Role.AUTHOR, team="billing", actor=ADMIN)
    key = actor_of_key(get_key("deploy"))
    for own in ("refund", OfTeam("billing"), ANYWHERE):
        assert rights(key, own) == {"find", "monitor", "view", "call", "publish"}
    for other in ("lookup", "shared", "", OfTeam("search"), OfTeam("")):
        assert rights(key, other) == {"find", "monitor"}


def test_a_persons_roles_add_up(teams):
    person = member("viewer", billing="operator")
    assert "operate" in rights(person, "refund")
    assert rights(person, "lookup") == {"find", "monitor", "view"}
    assert rights(member(), "refund") == set()


def test_a_new_thing_belongs_to_the_only_team_that_it_can(teams):
    assert team_for_new(ADMIN, Right.PUBLISH) == ""
    assert team_for_new(member(billing="author", search="viewer"), Right.PUBLISH) == "billing"
    with pytest.raises(Refusal, match="several teams"):
        team_for_new(member(billing="author", search="author"), Right.PUBLISH)
    for wanted in ("search", ""):
        with pytest.raises(Forbidden):
            team_for_new(member(billing="author"), Right.PUBLISH, wanted)
    with pytest.raises(NotFound):
        team_for_new(ADMIN, Right.PUBLISH, "biling")


def test_a_team_is_deleted_only_when_nothing_is_left_to_it(teams):
    create_team("empty", actor=ADMIN)
    create_key("old", Role.OPERATOR, team="empty", actor=ADMIN)
    for name, hint in (("billing", "Hand over its skills: refund."), ("empty", "Revoke its keys: old.")):
        with pytest.raises(Conflict) as refused:
            delete_team(name, actor=ADMIN)
        assert refused.value.hint == hint
    revoke_key("old", actor=ADMIN)
    delete_team("empty", actor=ADMIN)
    assert team_names() == ["billing", "search"]


def test_deleting_a_team_deals_with_every_table_that_names_one():
    naming = {model for model in apps.get_models() if "team" in {field.name for field in model._meta.fields}}
    others = {model.__name__ for model in naming.difference(DELETED_WITH_TEAM, LEFT_TO_CONSOLE)}
    assert others == {"SkillTeam", "Secret", "Source", "Channel", "AuditEntry"}  # all but the last prevent it
