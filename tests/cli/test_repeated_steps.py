"""A job that is run again, or retried after a lost reply, takes each of its steps twice."""

import json

from skillapp.catalog.lookup import get_skill
from skillapp.models.access import AuditEntry
from tests.console import ECHO


def versions(console, count):
    return [console.publish(code=f"{ECHO}# {number}\n") for number in range(count)]


def test_each_step_succeeds_again_and_changes_nothing(console, command):
    versions(console, 4)
    for line in (
        "rollout start echo 1.0.0 --wait",
        "rollout start echo 1.0.1 --auto --reason ci",
        "rollout pause echo",
        "rollout resume echo",
        "rollout promote echo",
        "rollout start echo 1.0.1 --auto --wait",
        "activate echo 1.0.2",
        "rollout start echo 1.0.3",
        "rollout abort echo 1.0.3",
        "rollback echo --from 1.0.2",
        "disable echo",
        "enable echo",
        "retire echo",
        "unretire echo",
    ):
        first, entries = command(f"{line} --json"), AuditEntry.objects.count()
        second = command(f"{line} --json")
        assert (first.exit_code, second.exit_code, AuditEntry.objects.count()) == (0, 0, entries), line
        assert json.loads(first.stdout).get("version") == json.loads(second.stdout).get("version"), line
    assert get_skill("echo").stable.number == "1.0.1"


def test_an_old_job_undoes_no_later_decision(console, command):
    versions(console, 4)

    def refusal(line):
        return getattr(command(line).exception, "code", None)

    assert refusal("rollout start echo 1.0.1 --reason ci") is refusal("rollout abort echo") is None
    again = "rollout start echo 1.0.1 --repeatable"
    assert refusal(again) == refusal(f"{again} --reason ci") == "REASON_REQUIRED"
    assert refusal("rollout promote echo") == "NO_ROLLOUT"
    assert refusal("rollout start echo 1.0.2") is None
    assert refusal("rollout abort echo 1.0.1") is None
    assert refusal("rollout promote echo 1.0.1") == refusal("rollout abort echo 1.0.3") == "NO_ROLLOUT"
    assert refusal("rollback echo --from 1.0.2") == refusal("rollback echo --from 1.0.3") == "NOT_STABLE"
    assert refusal("rollout promote echo 1.0.2") is refusal("rollback echo") is None
    assert "1.0.2 was rolled back" in command("rollout promote echo 1.0.2").exception.text
    assert refusal("activate echo 1.0.3 --reason ci") is refusal("rollback echo") is None
    assert refusal("activate echo 1.0.3 --reason ci --repeatable") == "REASON_REQUIRED"
    assert get_skill("echo").stable.number == "1.0.0"
    assert refusal(f"{again} --reason 'the service is back'") is None


def test_a_script_may_bring_a_version_back_with_the_reason_that_it_always_gives(console, command):
    versions(console, 2)
    for line in 2 * ["rollout start echo 1.0.1", "rollout abort echo"]:
        assert command(line).exit_code == 0, line
    for line in 2 * ["activate echo 1.0.1 --reason deploy", "rollback echo"]:
        assert command(line).exit_code == 0, line
    assert command("rollout start echo 1.0.1").exception.code == "REASON_REQUIRED"
    started = command("rollout start echo 1.0.1 --reason deploy")
    assert (started.exit_code, "1.0.1 was rolled back. It is released again." in started.stderr) == (0, True)


def test_the_api_answers_a_repeated_request_as_before_unless_it_is_repeatable(console):
    versions(console, 2)
    api = console.api("operator")

    def statuses(route, **body):
        bodies = (body, body, body | {"repeatable": True})
        return [api.post(f"/skills/echo/{route}", json=each).status_code for each in bodies]

    assert statuses("rollout", version="1.0.1") == statuses("rollout/abort") == [200, 409, 200]
    assert api.post("/skills/echo/rollout", json={"version": "1.0.1", "repeatable": True}).status_code == 409
    assert statuses("rollout", version="1.0.1") == statuses("rollout/promote") == [200, 409, 200]
