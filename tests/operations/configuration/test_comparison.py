"""What a key that may apply nothing learns from a plan."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from skillapp.access.actor import Actor, Role
from skillapp.access.secrets import set_secret
from skillapp.catalog.skill_settings import configure_skill
from skillapp.errors import Refusal
from tests.console import ADMIN
from tests.operations.configuration.files import apply, content_of, errors, export, named, plan
from tests.operations.configuration.test_apply import EMPTY, WHOLE, shop  # noqa: F401
from tests.operations.configuration.test_sources import file_for, server  # noqa: F401

VIEWER = Actor("pull-request", Role.VIEWER)


def test_a_viewer_gets_an_admins_plan_less_what_it_may_not_view(shop):  # noqa: F811
    def visible(result):
        return sorted(name for name in named(result.changes) if name.split()[1] not in ("group", "secret"))

    export()  # the first listing of rules adds the built-in ones
    with CaptureQueriesContext(connection) as queries:
        seen = plan(WHOLE, VIEWER)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert sorted(named(seen.changes)) == visible(apply(WHOLE))
    again = plan(export(versions=True), VIEWER, prune=True)
    assert (again.changes, again.held) == ([], [])
    assert "not compared: group_map, secrets" in again.warnings[0]
    emptied = EMPTY.replace("teams:", "teams: {billing: }")
    pruned = plan(emptied, VIEWER, prune=True)
    assert sorted(named(pruned.changes)) == visible(plan(emptied, prune=True))
    assert not any(word in pruned.model_dump_json() for word in ("TOKEN", "HOOK", "finance", "token-000"))
    for secret in ("TOKEN", "UNSET"):
        file = f"secrets: [{secret}]\npolicy: {{proxy: 'http://me:${{secrets.{secret}}}@127.0.0.1:1'}}"
        assert {change.kind for change in plan(file, VIEWER).changes} == {"policy"}


def test_a_viewer_is_told_of_misspelt_names(shop):  # noqa: F811
    apply(WHOLE)
    file = """
        skills:
          refund: {team: biling}
          serch: {timeout: 5}
        alert_rules:
          - {measure: p95_ms, channels: [on-call]}
          - {measure: p95_ms, skill: refnd}
    """
    with pytest.raises(Refusal) as caught:
        plan(file, VIEWER)
    found = errors(caught.value)
    assert found.keys() == {2, 3, 5, 6}
    assert all(name in found[line] for line, name in {2: "billing", 3: "search", 5: "oncall", 6: "refund"}.items())


def test_a_teams_reader_sees_only_its_part_and_applies_nothing(shop):  # noqa: F811
    apply(WHOLE)
    shop.team("support", "search")
    configure_skill("refund", actor=ADMIN, variables={"REGION": "marker"})
    api = shop.api("author", team="support")

    def send(content, verb="plan", client=api):
        return client.post(f"/config/{verb}", json={"content": content_of(content).decode(), "prune": True})

    assert [change["after"] for change in send("skills: {search: {}}").json()["changes"]] == [{"pinned": False}]
    for file in (EMPTY, WHOLE, "skills:\nchannels:\nalert_rules:", "skills: {refund: {team: support}}", "teams:"):
        reply = send(file)
        assert reply.status_code in (200, 403), reply.text
        assert not any(word in reply.text for word in ("marker", '"ana"', "slack", "p95", "operator")), reply.text
    assert send("team: billing\nskills:").status_code == 403
    assert send("skills:", "apply").status_code == send("skills:", client=shop.api("agent")).status_code == 403


def test_a_viewers_plan_reads_no_source(console, server):  # noqa: F811
    file = file_for(server, "skills: {calc_add: {timeout: 5}}")
    seen = plan(file, VIEWER)
    assert (named(seen.changes), named(seen.held), server.requests) == (["add source calc"], ["add skill calc_add"], [])
    set_secret("TOKEN", "token-0005", actor=ADMIN)
    apply(file)
    assert plan(file, VIEWER).changes == plan(export(), VIEWER, prune=True).changes == []
