import json

import pytest
from typer.testing import CliRunner

from skillapp.cli import releases as terminal
from skillapp.cli.main import app
from skillapp.models.releases import Rollout
from tests.releases.scene import LENIENT, judged, log, log_healthy_step, publish_two, release, start

BAD_SETTINGS = [
    {"percent": 101},
    {"percent": -1},
    {"percent": "ten"},
    {"percent": True},
    {"steps": []},
    {"steps": [50, 10]},
    {"steps": [0, 10]},
    {"min_calls": 0},
    {"min_seconds": 10**30},
    {"named_users": [" "]},
    {"named_keys": ["nobody"]},
    {"precent": 5},
]


@pytest.fixture(params=["in the home folder", "with --url"])
def command(request, console):
    remote = ["--url", console.url, "--key", console.key("operator")] if "url" in request.param else []
    return lambda line: CliRunner().invoke(app, line.split() + remote)


def test_bad_requests_are_refused_by_name_and_change_nothing(console):
    publish_two(console)
    api = console.api("operator")

    def code(method, route, **body):
        return api.request(method, route, json=body or None).json()["error"]["code"]

    assert code("GET", "/skills/echo/rollout") == code("GET", f"/rollouts/{10**30}") == "ROLLOUT_NOT_FOUND"
    assert code("PATCH", "/skills/echo/rollout", percent=5) == "NO_ROLLOUT"
    assert code("POST", "/skills/ecko/rollout", version="1.1.0") == "SKILL_NOT_FOUND"
    assert code("POST", "/skills/echo/rollout", version="9.9.9") == "VERSION_NOT_FOUND"
    assert code("POST", "/skills/echo/rollout", version="1.0.0") == "ALREADY_STABLE"
    assert console.api("author").post("/skills/echo/rollout", json={"version": "1.1.0"}).status_code == 403
    for settings in BAD_SETTINGS:
        reply = api.post("/skills/echo/rollout", json={"version": "1.1.0", **settings})
        assert (reply.status_code, next(iter(settings)) in reply.text) == (422, True), settings
    assert not Rollout.objects.exists()
    start()
    assert {api.patch("/skills/echo/rollout", json=settings).status_code for settings in BAD_SETTINGS} == {422}
    assert release().timeline.count() == 1


def test_a_change_touches_only_what_it_names_and_releases_are_listed(console):
    publish_two(console)
    api = console.api("operator")
    api.post("/skills/echo/rollout", json={"version": "1.1.0", "steps": [1, 20], "min_calls": 7, "auto": True})
    change = {"percent": 2.5, "auto": None, "min_calls": 2_000_000, "named_users": ["a\0b"], "reason": "Quiet day."}
    shown = api.patch("/skills/echo/rollout", json=change).json()
    assert (shown["percent"], shown["auto"], shown["steps"]) == (2.5, True, [1, 20])
    assert (shown["timeline"][1]["text"], shown["timeline"][1]["reason"]) == ("Raised to 2.5%.", "Quiet day.")
    assert shown["timeline"][2]["text"].startswith("Set min calls to 2,000,000; named users to a")
    api.post("/skills/echo/rollout/abort")
    start()
    first = api.get("/rollouts", params={"limit": 1}).json()
    second = api.get("/rollouts", params={"limit": 1, "cursor": first["next"]}).json()
    assert [page["items"][0]["state"] for page in (first, second)] == ["running", "aborted"]
    assert api.get("/rollouts", params={"state": "aborted", "skill": "echo"}).json()["items"] == second["items"]


def test_waiting_exits_0_only_for_a_release_that_went_well(console, command, monkeypatch):
    publish_two(console)
    lenient = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in LENIENT.items())

    def waited(options, meanwhile):
        monkeypatch.setattr(terminal, "sleep", lambda _: (meanwhile(), judged()))
        result = command(
            f"rollout start echo 1.1.0 --wait --json --reason try-{Rollout.objects.count()} {lenient} {options}"
        )
        shown = json.loads(result.stdout)
        assert "started at 10%" in result.stderr
        if shown["state"] == "running":
            assert command("rollout abort echo").exit_code == 0
        return result.exit_code, shown["state"], shown["verdict"]["status"]

    def fail():
        log("canary", 5, "fault")

    assert waited("--auto --timeout 0", fail) == (1, "running", "collecting")
    assert waited("--manual", log_healthy_step) == (0, "running", "healthy")
    assert waited("--manual", fail) == (1, "running", "worse")
    assert waited("--auto", fail) == (1, "aborted", "worse")
    assert waited("--auto --steps 10%,50%", log_healthy_step) == (0, "promoted", "healthy")
    assert command("rollout status echo --wait").exit_code == 0


def test_a_release_and_the_switches_are_worked_from_a_terminal(console, command):
    publish_two(console)

    def said(line):
        result = command(line)
        assert result.exit_code == 0, result.exception
        return result.stdout

    assert "no releases yet" in said("rollout list")
    assert "running at 0%, manual" in said("rollout start echo 1.1.0 --named-user ada")
    assert "running at 25%" in said("rollout set echo --percent 25 --named-user=")
    assert release().named_users == []
    assert [command(f"rollout set echo {wrong}").exit_code for wrong in ("", "--steps ten", "--percent 200")] == [2] * 3
    log_healthy_step()
    judged()
    assert "paused at 25%" in said("rollout pause echo")
    assert "Faults and timeouts" in said("rollout resume echo")
    assert said("disable echo") == "echo is disabled, and 1.0.0 is stable.\n"
    assert "paused at 25%" in said("rollout list")
    assert json.loads(said("enable echo --json"))["enabled"]
    assert "promoted" in said("rollout promote echo")
    assert said("rollback echo") == "echo is enabled, and 1.0.0 is stable.\n"
    assert command("activate echo 1.1.0").exception.code == "REASON_REQUIRED"
    assert "1.1.0 is stable" in said("activate echo 1.1.0 --reason mended")
