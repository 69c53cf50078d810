"""What an apply changes, and what it leaves."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext
from typer.testing import CliRunner

from skillapp.access.actor import Actor, Role
from skillapp.access.policy_store import read_policy
from skillapp.access.secrets import read_secrets, set_secret
from skillapp.access.teams import members_of, team_names, team_of_skill
from skillapp.catalog import lifecycle
from skillapp.catalog.skill_settings import configure_skill
from skillapp.cli.main import app
from skillapp.models.access import AuditEntry
from skillapp.models.alerts import AlertRule, Channel
from skillapp.models.catalog import Skill
from skillapp.monitoring.alerts.channels import create_channel, target_of
from tests.console import ADMIN
from tests.operations.configuration.files import (
    HOOK,
    SIGNING,
    apply,
    content_of,
    errors,
    export,
    named,
    plan,
    publish_notes,
    refused,
)

OLGA = Actor("olga", Role.OPERATOR)
WHOLE = """
    policy: {strict_lint: true, allowed_hosts: [Hooks.Example.com], required_gates: [load, errors], catch_all: search}
    teams:
      billing:
        members: {viewer: operator}
    group_map:
      - {group: finance, team: billing, role: author}
    secrets: [TOKEN]
    skills:
      refund: {team: billing, owner: ana, timeout: 5, variables: {REGION: eu}}
      search: {pinned: true}
      crm.lookup: {logs_only: true, team: billing, log_payloads: false}
    channels:
      oncall: {kind: slack, team: billing, url: "${secrets.HOOK}"}
    alert_rules:
      - {measure: fault_rate, built_in: true, threshold: 0.2}
      - {measure: source, built_in: true, enabled: false}
      - {measure: p95_ms, team: billing, channels: [oncall]}
      - {measure: calls_below, skill: crm.lookup}
"""
EMPTY = "policy:\nteams:\ngroup_map:\nsecrets:\nskills:\n  refund:\nchannels:\nalert_rules:\n"


@pytest.fixture
def shop(console):
    publish_notes(console, "refund", "search")
    console.user("viewer")
    for name, value in {"HOOK": HOOK, "TOKEN": "token-0002"}.items():
        set_secret(name, value, actor=ADMIN)
    return console


def skill(name="echo"):
    return Skill.objects.get(name=name)


def test_an_apply_makes_it_so_is_audited_and_again_changes_nothing(shop):
    applied = apply(WHOLE, reason="Ticket 12")
    assert (read_policy().allowed_hosts, members_of("billing")) == (("hooks.example.com",), {"viewer": "operator"})
    assert (team_of_skill("refund"), skill("refund").overrides) == ("billing", {"timeout": 5})
    assert (team_of_skill("crm.lookup"), target_of(Channel.objects.get()).url) == ("billing", HOOK)
    assert AlertRule.objects.get(team="billing").channels.get().name == "oncall"
    summary = AuditEntry.objects.last()
    assert (summary.action, summary.after["changes"]) == ("config.apply", len(applied.changes))
    assert AuditEntry.objects.filter(action="skill.configure").first().reason == "Applied from c.yaml. Ticket 12"

    entries = AuditEntry.objects.count()
    for file in (WHOLE, export()):
        assert apply(file, prune=True).model_dump() == {"changes": []}
    assert AuditEntry.objects.count() == entries
    assert "token-000" not in export().decode() + applied.model_dump_json()


def test_one_refused_change_takes_back_all_and_every_refusal_is_given(shop):
    entries = AuditEntry.objects.count()
    file = WHOLE.replace("threshold: 0.2", "threshold: 20").replace("pinned: true", "user_parameter: who")
    found = errors(refused(file.replace("channels: [oncall]", "channels: [oncal]")))
    assert found.keys() == {10, 15, 17}
    assert 'Did you mean "oncall"?' in found[17]
    assert (AuditEntry.objects.count(), team_names()) == (entries, [])


def test_only_prune_removes(shop):
    shop.publish("mailer", None, secrets=["TOKEN"], http={"instances": ["https://hooks.example.com"], "path": "/"})
    apply(WHOLE)
    kept = apply(EMPTY.replace("policy:\n", ""))
    assert [change.after for change in kept.changes] == [{"timeout": None, "owner": ""}]
    assert {"remove team billing", "remove channel oncall", "change skill search"} <= set(named(kept.held))
    assert (team_of_skill("refund"), skill("refund").variables) == ("billing", {"REGION": "eu"})
    only_skills = yaml.safe_dump({"skills": yaml.safe_load(export())["skills"]})
    assert apply(only_skills, prune=True).model_dump() == {"changes": []}

    assert "its skills: crm.lookup" in refused(EMPTY, prune=True).message  # an unlisted skill keeps its team
    pruned = apply(EMPTY.replace("  refund:", "  refund:\n  crm.lookup:"), prune=True)
    assert (team_names(), Channel.objects.count(), skill("search").pinned) == ([], 0, False)
    assert AlertRule.objects.get(measure="fault_rate").threshold == 0.1
    assert (named(pruned.held), list(read_secrets())) == (["remove secret TOKEN"], ["TOKEN"])


def test_a_policy_is_whole_but_for_the_samples(console):
    apply("policy: {samples_removed: true, minimum_cases: 3}")
    assert [change.after for change in apply("policy: {}").changes] == [{"minimum_cases": 0}]
    assert "hunter2" not in refused("policy: {proxy: 'http://ana:hunter2@proxy.example.com:80'}").message


def test_a_hand_over_says_what_it_does_to_secrets_and_an_admin_may_give_a_team_its_file(shop):
    shop.publish(
        "mailer", None, activate=True, secrets=["TOKEN"], http={"instances": ["https://hooks.example.com"], "path": "/"}
    )
    file = "team: billing\nteams: {billing: {secrets: [TOKEN]}}\nskills: {mailer: , refund: }"
    assert named(apply("team: billing\nteams: {billing: }").changes) == ["add team billing"]
    set_secret("TOKEN", "token-0006", actor=ADMIN, team="billing")
    [warning] = apply(file).warnings
    assert "mailer 1.0.0 gets the new team's values" in warning
    assert (team_of_skill("refund"), skill("mailer").stable.approved_by) == ("billing", ADMIN.name)
    shop.team("support", "refund")
    assert refused(file).status == 403


def test_an_operators_disable_and_retirement_stand_until_forced(shop):
    file = export()
    lifecycle.disable_skill("refund", actor=OLGA)
    lifecycle.retire_skill("search", actor=OLGA)
    held = apply(file, prune=True).held
    assert [each.reason.split(".")[0] for each in held] == ["olga disabled it", "olga retired it"]
    assert (skill("refund").enabled, skill("search").retired) == (False, True)
    assert len(apply(file, force=True).changes) == 2

    apply("skills: {refund: {enabled: false}}")
    assert named(apply(file).changes) == ["change skill refund"]  # what a file switched off, a file switches on
    assert skill("refund").enabled


def test_a_rollback_and_a_release_stand_until_forced(console):
    console.publish()
    console.publish(description="The second.")
    second = "skills: {echo: {version: 1.0.1}}"
    apply(second)
    pinned = export(versions=True)
    lifecycle.roll_back_skill("echo", actor=OLGA)
    assert "1.0.1 was rolled back" in apply(pinned).held[0].reason
    apply(pinned, force=True)
    lifecycle.activate_version("echo", "1.0.0", actor=OLGA)
    assert "olga went back" in apply(second).held[0].reason
    console.api().post("/skills/echo/rollout", json={"version": "1.0.1"}).raise_for_status()
    assert "gray-released" in apply(second).held[0].reason
    assert skill().stable.number == "1.0.0"


def test_the_second_person_holds_even_in_the_file_that_begins_or_ends_it(console):
    console.publish()
    console.publish(description="The second.")
    pin = "skills: {echo: {version: 1.0.1}}\n"
    assert refused(pin + "policy: {second_person: true}").code == "SECOND_PERSON_REQUIRED"
    apply("policy: {second_person: true}")
    refusal = refused(pin + "policy: {}", force=True)
    assert (refusal.status, refusal.code) == (403, "SECOND_PERSON_REQUIRED")
    apply(pin, OLGA)
    assert skill().stable.number == "1.0.1"


def test_what_is_not_there_yet_refuses_the_file_or_is_held_back(console):
    publish_notes(console, "refunds")
    found = errors(refused(WHOLE))
    assert 'refund is not published. Did you mean "refunds"?' in found[9]
    assert "secret set TOKEN" in found[7]
    assert all("--skip-missing" in message for message in found.values())
    applied = apply(WHOLE, skip_missing=True)
    assert len(applied.held) == len(found) == 7
    assert (team_names(), read_policy().strict_lint) == (["billing"], True)
    assert apply("skills: {other: {}}").warnings == ["c.yaml, line 1: other is not published."]


def test_a_channel_follows_its_secret_and_one_added_by_hand_keeps_its_address(console):
    create_channel({"name": "值班", "kind": "webhook", "url": HOOK, "secret": SIGNING}, actor=ADMIN)
    file = export().decode()
    assert HOOK not in file
    assert SIGNING not in file
    apply(file.replace("kind: webhook", "kind: webhook\n    weekly_review: true"))
    assert (target_of(Channel.objects.get()).url, Channel.objects.get().weekly_review) == (HOOK, True)
    assert "not set" in refused(file.replace("_URL}", "_ADDRESS}")).message

    name = yaml.safe_load(file)["channels"]["值班"]["url"].removeprefix("${secrets.").rstrip("}")
    set_secret(name, f"{HOOK}-new\n", actor=ADMIN)
    assert plan(export()).changes == []
    assert "token-0001" not in apply(file, prune=True).model_dump_json()
    assert (target_of(Channel.objects.get()).url, export().decode()) == (f"{HOOK}-new", file)
    assert "signing secret" in refused("channels: {other: {kind: webhook, url: '${secrets.X}'}}").message


def test_a_teams_key_exports_applies_and_prunes_only_its_part(shop):
    apply(WHOLE)
    shop.team("support", "search")
    set_secret("SUPPORT_ONLY", "x", actor=ADMIN, team="support")
    whole, admin, operator = export(), shop.api(team="billing"), shop.api("operator", team="billing")

    def send(api, content, **options):
        return api.post("/config/apply", json={"content": content_of(content).decode(), **options})

    own = admin.get("/config", params={"format": "yaml"}).content
    assert own == export(team="billing")
    assert not any(word in own for word in (b"search", b"SUPPORT", b"TOKEN", b"policy", b"finance", b"built_in"))
    assert list(operator.get("/config").json()) == ["team", "sources", "skills", "channels", "alert_rules"]
    assert admin.get("/config?team=support").status_code == 403
    assert send(admin, own, prune=True).json() == {"changes": []}

    for other in ("skills: {search: {owner: x}}", "policy: {}", "teams: {support: {}}", "secrets: []", "group_map: []"):
        assert send(admin, f"team: billing\n{other}").status_code == 403
    assert send(admin, "skills: {search: {owner: x}}").status_code == 403
    assert send(admin, "skills: {search: {team: billing}}").status_code == 403
    assert send(admin, "team: support\nskills: {}").status_code == 403
    assert send(operator, own).status_code == 403
    assert send(shop.api("operator"), "policy: {}").status_code == 403
    assert export() == whole

    reply = send(admin, whole.replace(b"pinned: true", b"owner: x").replace(b"owner: ana", b"owner: bob")).json()
    assert ([change["name"] for change in reply["changes"]], "search" in reply["warnings"][0]) == (["refund"], True)
    send(admin, "team: billing\nteams: {billing: }\nsources:\nskills:\nchannels:\nalert_rules:", prune=True)
    before, after = yaml.safe_load(whole), yaml.safe_load(export())
    assert after == before | {
        "teams": before["teams"] | {"billing": {}},
        "secrets": ["HOOK", "TOKEN"],
        "skills": before["skills"]
        | {"refund": {"team": "billing"}, "crm.lookup": {"team": "billing", "logs_only": True}},
        "channels": {},
        "alert_rules": [rule for rule in before["alert_rules"] if rule.get("built_in")],
    }
    assert "config.apply" in admin.get("/audit").text


def test_of_applies_at_once_one_makes_the_changes(shop):
    clients, body = [shop.api() for _ in range(3)], {"content": content_of(WHOLE).decode()}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda api: api.post("/config/apply", json=body).json(), clients))
    assert sorted(bool(reply["changes"]) for reply in replies) == [False, False, True]
    assert AlertRule.objects.filter(built_in=False).count() == 2


def test_a_plan_makes_no_query_for_each_skill(console):
    def queries(names):
        publish_notes(console, *names)
        configure_skill(names[0], actor=ADMIN, owner="ana")
        lifecycle.disable_skill(names[0], actor=ADMIN)
        file = yaml.safe_load(export(versions=True))
        for entry in file["skills"].values():
            entry |= {"team": "billing", "timeout": 3, "enabled": not entry.get("enabled", True)}
        with CaptureQueriesContext(connection) as made:
            changes = plan(json.dumps(file | {"teams": {"billing": {}}}), force=True).changes
        assert len(changes) == 1 + 3 * Skill.objects.count()
        return len(made)

    assert queries(["a", "b"]) == queries([f"s{number}" for number in range(12)])


def test_a_plan_warns_that_a_long_apply_keeps_others_waiting(shop, monkeypatch):
    assert plan(WHOLE).warnings == []
    monkeypatch.setattr("skillapp.operations.configuration.reconciliation.MANY_CHANGES", 5)
    assert "other changes wait" in plan(WHOLE).warnings[0]


@pytest.mark.parametrize("remote", [False, True])
def test_the_commands_work_on_the_home_folder_and_at_a_url(shop, tmp_path, remote):
    file, where = tmp_path / "console.yaml", ["--url", shop.url, "--key", shop.key()] if remote else []

    def run(*words, given=None):
        result = CliRunner().invoke(app, [*map(str, words), *where], input=given)
        return result.exit_code, result.stdout

    assert run("config", "export", "-o", file) == (0, "")
    assert run("config", "export") == (0, file.read_text()) == (0, export().decode())
    assert file.read_text().startswith("# yaml-language-server: $schema=")
    assert run("plan", file, "--json") == (0, '{\n  "changes": []\n}\n')

    file.write_text(file.read_text().replace("refund: {}", "refund: {timeout: 5}"))
    assert run("plan", file) == (3, "~ skill refund\n    timeout: (default) -> 5\n\n1 change to apply.\n")
    code, printed = run("apply", "-", "--json", given=file.read_text().replace("timeout", "timout"))
    assert (code, json.loads(printed)["error"]["code"]) == (1, "INVALID_CONFIGURATION")
    assert run("apply", file)[1].endswith("Applied 1 change.\n")
    assert skill("refund").overrides == {"timeout": 5}
    assert "skills" in json.loads(run("config", "schema")[1])["properties"]
