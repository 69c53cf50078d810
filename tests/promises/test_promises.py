"""Programs written against a release keep working, and the data that it stored opens whole."""

import copy
import json
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from django.apps import apps
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command

from skillapp.models.access import User
from skillapp.operations.backups.archive import read_manifest
from skillapp.operations.backups.restore import restore
from tests.console import ADMIN, eventually, run_command, served
from tests.promises.interface import RELEASES, breaks, lost_names, names, openapi

each_release = pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda folder: folder.name)


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text(encoding="utf-8"))


def as_known(now, then):
    """`now` without the fields that were added since `then`. A restore moves every revision."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: then[name] if name == "revision" else as_known(now[name], then[name]) for name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_known, now, then))
    return now


def check_console(api, then):
    for path, reply in then["replies"].items():
        assert as_known(api.get(path).json(), reply) == reply, path
    outcomes = {name: api.post(f"/skills/{name}/invoke", json=body).json() for name, body in then["calls"].items()}
    assert {name: envelope["outcome"] for name, envelope in outcomes.items()} == then["outcomes"]


def result_of(api, waiting):
    def ended():
        reply = api.get(f"/calls/{waiting['call_id']}/result", headers={"Authorization": f"Bearer {waiting['key']}"})
        return reply.status_code != 202 and reply.json()

    return eventually(ended, seconds=120)


def rows_in(home):
    with closing(sqlite3.connect(home / "console.sqlite3")) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'skillapp_%'")
        return {name: database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables.fetchall()}


def test_a_release_is_recorded():
    assert any(RELEASES.glob("*/backup.zip"))


@each_release
def test_no_route_field_command_flag_or_setting_is_lost(release):
    assert list(breaks(recorded(release, "openapi"), openapi())) == []
    assert lost_names(recorded(release, "names"), names()) == []


def test_the_comparison_notices_each_kind_of_break():
    old = openapi()
    new = copy.deepcopy(old)
    del new["paths"]["/api/v1/search"]
    del new["components"]["schemas"]["VersionSummary"]["properties"]["digest"]
    new["components"]["schemas"]["VersionSummary"]["required"].remove("digest")
    new["components"]["schemas"]["Activation"]["required"].append("reason")
    new["components"]["schemas"]["SkillSummary"]["properties"]["added"] = {"type": "string"}
    routes = [text.split()[1].strip(":") for text in breaks(old, new)]
    assert sorted(routes) == ["/api/v1/search", "/api/v1/skills/{name}/activate", "/api/v1/skills/{name}/versions"]
    before, after = ["a", "a --x", "a needs y"], ["a", "a needs z", "b", "b needs y"]
    assert lost_names(before, after) == ["a --x", "a needs z"]


@each_release
def test_its_console_opens_whole_and_its_skills_still_run(release, console, settings):
    then, manifest = recorded(release, "console"), read_manifest(release / "backup.zip")
    settings.SECRET_KEY = manifest.secret_key
    restore(release / "backup.zip", actor=ADMIN)
    counts = {model._meta.db_table: model.objects.count() for model in apps.get_app_config("skillapp").get_models()}
    assert {table for table, entry in manifest.tables.items() if counts.get(table, entry.rows) < entry.rows} == set()
    assert PBKDF2PasswordHasher().verify(then["password"], User.objects.get(username="operator").password)
    api = console.api(None)
    api.headers["Authorization"] = f"Bearer {then['key']}"
    check_console(api, then)
    if waiting := then.get("waiting"):
        console.run_job("background-calls")
        assert result_of(api, waiting)["error"]["code"] == "CONSOLE_RESTORED"


@each_release
def test_its_home_folder_is_served_whole_and_a_call_that_waited_still_runs(release, tmp_path):
    then, home = recorded(release, "console"), tmp_path / "home"
    home.mkdir()
    subprocess.run(["tar", "-xzf", release / "home.tar.gz", "-C", home], check=True)
    before = rows_in(home)
    if waiting := then.get("waiting"):  # as if the upgrade followed the recording at once
        with closing(sqlite3.connect(home / "console.sqlite3")) as database, database:
            tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%d %H:%M:%S}"
            database.execute("UPDATE skillapp_storedcall SET due_at = ?", [tomorrow])
    env = {"SKILL_CONSOLE_HOME": str(home), "SKILL_CONSOLE_DATABASE_URL": "", "SKILL_CONSOLE_SECRET_KEY": ""}
    run_command("key", "list", env=env, check=True)  # it migrates, and unlike a server deletes nothing that has expired
    assert {table for table, rows in rows_in(home).items() if rows < before.get(table, 0)} == set()
    with served(env | {"SKILL_CONSOLE_KEEP_CALLS_DAYS": "36500"}, cwd=tmp_path) as server:
        headers = {"Authorization": f"Bearer {then['key']}"}
        with httpx2.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=120, trust_env=False) as api:
            check_console(api, then)
            if waiting:
                api.post(f"/calls/{waiting['call_id']}/approve").raise_for_status()
                assert result_of(api, waiting)["data"] == waiting["data"]


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)
