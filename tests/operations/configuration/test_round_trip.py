"""Whatever operators have set, an export makes the same of another console."""

import random
from contextlib import contextmanager

import jsonschema
import yaml
from django.db import transaction

from skillapp.access.actor import Role
from skillapp.access.oidc.group_map import MappedGroup, map_group
from skillapp.access.secrets import set_secret
from skillapp.access.teams import create_team, set_member
from skillapp.catalog.lifecycle import disable_skill, retire_skill
from skillapp.catalog.logged_skills import add_logged_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.alerts import Channel
from skillapp.monitoring.alerts.channels import create_channel, target_of
from skillapp.monitoring.alerts.rules import all_rules, change_rule, create_rule
from skillapp.operations.configuration.model import configuration_schema, secret_named_by
from skillapp.publishing.hand_over import hand_over_skill
from skillapp.publishing.policy import set_policy
from tests.console import ADMIN
from tests.operations.configuration.files import HOOK, SIGNING, apply, export, plan, publish_notes

SKILLS = ["refund", "search", "notes"]
WORDS = ["no", "null", "~", "007", "1.10", "1e3", "a: b", "# c", "<<", "*x", "值班", "it's", "on call", "on-call", "😀"]
TEXTS = [*WORDS, "", " padded ", "two\nlines\n", "a\r\nb", "\x85\u2028", "\ttab", "\x1b[0m", "\ufeff", "${secrets.X}"]
TARGETS = {
    "slack": {"url": HOOK},
    "feishu": {"url": HOOK, "secret": "token-0003"},
    "webhook": {"url": HOOK, "secret": SIGNING},
    "email": {"host": "mail.example.com", "sender": "a@example.com", "recipients": ["b@example.com"], "port": 25}
    | {"username": "no", "secret": "token-0004"},
}


@contextmanager
def taken_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def set_up_by_hand(chance, user):
    def some(choices):
        return {key: value for key, value in choices.items() if chance.random() < 0.5}

    pick, by = chance.choice, {"actor": ADMIN}
    teams = ["", *chance.sample(["billing", "no", "2024", "财务"], chance.randrange(3))]
    for team in teams[1:]:
        create_team(team, **by)
        set_member(team, user, pick([Role.VIEWER, Role.ADMIN, None]), **by)
    for team in teams:
        map_group(MappedGroup(group=pick(WORDS), team=team, role="author"), **by)
    map_group(MappedGroup(group=pick(WORDS), role="agent", granted=[pick(WORDS)]), **by)
    policy = {"replay_max_changed": pick([1.0, 0.07, 1e-05]), "replay_ignore": [pick(TEXTS)], "second_person": True}
    set_policy(**some(policy | {"required_gates": ["errors"], "catch_all": "notes", "minimum_cases": 3}), **by)
    logged = pick(["crm.lookup", "null", "查询"])
    add_logged_skill(logged, pick(teams), **by)
    configure_skill(logged, log_payloads=False, **some({"owner": pick(WORDS), "group": pick(WORDS)}), **by)
    for name in SKILLS:
        hand_over_skill(name, pick(teams), **by)
        settings = {"owner": pick(WORDS), "timeout": pick([5, 0.25, 1e-05]), "retries": 0, "user_parameter": ""}
        settings |= {"tags": chance.sample(WORDS, chance.randrange(3)), "group": pick(TEXTS), "visibility": "private"}
        settings |= {"variables": {key: pick(TEXTS) for key in ("NO", "null", "A")}, "log_payloads": False}
        configure_skill(name, **some(settings), **by)
        if name != "notes" and (switch := pick([None, disable_skill, retire_skill])):
            switch(name, **by)
    for name in chance.sample(WORDS, chance.randrange(4)):
        kind = pick(list(TARGETS))
        terms = {"name": name, "kind": kind, "team": pick(teams), **TARGETS[kind]}
        terms |= {"url": f"{HOOK}-{WORDS.index(name)}"} if "url" in terms else {}
        terms |= {"secret": f"{terms['secret']}{WORDS.index(name):04}"} if "secret" in terms else {}
        create_channel(terms | some({"alerts": False, "weekly_review": True}), **by)
    shared = list(Channel.objects.filter(team="").values_list("pk", flat=True))
    for _ in range(chance.randrange(5)):
        about = pick([{"team": pick(teams)}, {"skill": pick([*SKILLS, logged])}])
        terms = some({"name": pick(WORDS[:2]), "threshold": chance.randrange(2, 99), "channels": shared})
        create_rule({"measure": pick(["p95_ms", "calls_above"])} | about | terms, **by)
    built_in = pick(list(all_rules().filter(built_in=True)))
    change_rule(built_in.pk, some({"name": pick(WORDS), "enabled": False, "channels": shared}), **by)


def test_an_export_makes_the_same_of_an_empty_console(console):
    publish_notes(console, *SKILLS)
    user, validator = console.user("viewer"), jsonschema.Draft202012Validator(configuration_schema())
    for seed in range(8):
        with taken_back():
            set_up_by_hand(random.Random(seed), user)
            file, targets = export(), {channel.name: target_of(channel) for channel in Channel.objects.all()}
            assert plan(file, prune=True, force=True).model_dump() == {"changes": []}, seed
            for team in yaml.safe_load(file)["teams"]:
                assert plan(export(team=team), prune=True).model_dump() == {"changes": []}, seed
        validator.validate(yaml.safe_load(file))
        assert b"token-000" not in file
        with taken_back():
            for name, channel in yaml.safe_load(file)["channels"].items():
                for field in channel.keys() & {"url", "secret"}:
                    set_secret(secret_named_by(channel[field]), getattr(targets[name], field), actor=ADMIN)
            assert apply(file).held == [], seed
            assert export() == file, seed
            assert {channel.name: target_of(channel) for channel in Channel.objects.all()} == targets
            assert apply(file, prune=True).changes == [], seed
