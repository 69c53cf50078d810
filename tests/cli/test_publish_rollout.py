"""`publish --rollout`, whose waiting is driven by what happens each time that it sleeps."""

import json
import re
import shlex

import httpx2
import pytest

from skillapp.access.secrets import set_secret
from skillapp.catalog.lifecycle import approve_version, decline_version, roll_back_skill
from skillapp.catalog.lookup import get_skill
from skillapp.cli import following, remote
from skillapp.models.access import AuditEntry
from skillapp.models.releases import Rollout
from skillapp.publishing.policy import set_policy
from skillapp.releases.rollouts import abort_rollout, promote_rollout
from tests.cli.conftest import invoke
from tests.console import ADMIN, ECHO, skill_files, write_files
from tests.releases.scene import CRASH, LENIENT, judged, log, log_healthy_step, release

QUICK = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in LENIENT.items())
CASES = {"echo/cases.yaml": "- name: echoes\n  arguments: {text: hi}\n  expect: {result: {text: hi}}\n"}


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes one of these steps at each sleep. One sleep too many fails the test, and does not hang it."""

    def set_steps(*steps):
        remaining = list(steps)
        monkeypatch.setattr(following, "sleep", lambda _: remaining.pop(0)())
        return remaining

    set_steps()
    return set_steps


@pytest.fixture
def publish(tmp_path, meanwhile):
    def run(command, edit, options="", files=(), code=ECHO, **fields):
        write_files(tmp_path, skill_files(code=f"{code}# {edit}\n", **fields) | dict(files))
        done = command(f"publish {tmp_path} --rollout --json {options}")
        assert done.stdout, repr(done.exception)
        done.releases = json.loads(done.stdout)["releases"]
        done.outcome = done.exit_code, *(each["result"] for each in done.releases)
        return done

    return run


def healthy_step():
    log_healthy_step()
    judged()


def failing_step():
    log("stable", 30)
    log("canary", 8, "fault")
    judged()


def test_one_command_takes_a_change_into_service_and_repeating_it_changes_nothing(console, command, publish, meanwhile):
    assert publish(command, 1, "--wait").outcome == (0, "stable")
    assert publish(command, 1, "--wait").outcome == (0, "stable")
    assert publish(command, 2, f"--timeout 0 --steps 10,50 {QUICK}").outcome == (3, "releasing")
    entries = AuditEntry.objects.count()
    again = publish(command, 2, "--manual")
    assert again.outcome == (0, "releasing")
    assert "keeps its own auto" in again.stderr
    assert AuditEntry.objects.count() == entries
    meanwhile(healthy_step, healthy_step)
    done = publish(command, 2, "--wait")
    assert done.outcome == (0, "promoted")
    assert re.findall(r"started at 10%|Raised to 50%|became stable", done.stderr) == [
        "started at 10%",
        "Raised to 50%",
        "became stable",
    ]
    older = publish(command, 1, "--wait")
    assert older.outcome == (1, "replaced")
    assert "activate echo" in older.releases[0]["message"]
    roll_back_skill("echo", actor=ADMIN)
    assert publish(command, 2, "--wait --reason 'the job again'").outcome == (1, "rolled_back")
    meanwhile(failing_step)
    assert publish(command, 3, "--wait").outcome == (1, "aborted")
    assert publish(command, 3, "--wait --reason 'the job again'").outcome == (1, "aborted")
    assert (get_skill("echo").stable.number, Rollout.objects.count()) == ("1.0.0", 2)


def test_the_required_gates_run_first_and_secrets_are_approved_for_them(console, command, publish):
    set_policy(actor=ADMIN, required_gates=["errors"])
    assert publish(command, 1, files=CASES).outcome == (0, "stable")
    broken = publish(command, 2, code=CRASH)
    assert broken.outcome == (1, "refused")
    assert re.search("required gates: errors.*echoes", broken.releases[0]["message"])
    lacking = publish(command, 3, secrets=["TOKEN"])
    assert lacking.outcome == (1, "refused")
    assert "TOKEN" in lacking.releases[0]["message"]
    assert not Rollout.objects.exists()
    set_secret("TOKEN", "a-long-value", actor=ADMIN)
    assert publish(command, 3, secrets=["TOKEN"]).outcome == (0, "releasing")
    abort_rollout("echo", actor=ADMIN)
    assert publish(command, 2, "--override-gates --reason urgent", code=CRASH).outcome == (0, "releasing")


def test_many_skills_share_their_users_and_a_later_change_queues(console, publish, meanwhile):
    def both(edit):
        return skill_files("other", f"{ECHO}# {edit}\n") | skill_files("guide", None, description=f"Guide {edit}.")

    assert publish(invoke, 1, files=both(1)).outcome == (0, "stable", "stable", "stable")
    results = {each["skill"]: each["result"] for each in publish(invoke, 2, files=both(2)).releases}
    assert results == {"echo": "releasing", "other": "releasing", "guide": "stable"}
    assert len({rollout.salt for rollout in Rollout.objects.all()}) == 1
    assert publish(invoke, 3, "--only echo").outcome == (1, "blocked")

    def hold():
        Rollout.objects.filter(pk=release().pk).update(paused_for=Rollout.Pause.WRONG_RESULTS, pause_reason="Wrong.")

    meanwhile(lambda: promote_rollout("echo", actor=ADMIN), lambda: None, hold)
    assert publish(invoke, 3, "--only echo --wait").outcome == (1, "held")
    meanwhile(lambda: promote_rollout("echo", actor=ADMIN))
    assert publish(invoke, 3, "--only echo --wait-on-hold").outcome == (0, "promoted")


def test_it_waits_for_a_second_person_and_ends_if_they_decline(console, publish, meanwhile):
    console.publish()
    author, operator = console.key("author"), console.key("operator")

    def job(line):
        return invoke(line, "--url", console.url, "--key", author)

    assert publish(job, 1).outcome == (1, "refused"), "without the policy, an author's key cannot release"
    set_policy(actor=ADMIN, second_person=True, required_gates=["errors"])
    set_secret("TOKEN", "a-long-value", actor=ADMIN)
    options = f"--steps 20 --named-user 'a b' --percent 20 {QUICK}"
    waiting = publish(job, 2, options, files=CASES)
    assert waiting.outcome == (0, "waiting")
    said = waiting.releases[0]["message"]
    link = re.search(r"http\S+(?=,)", said)[0]
    assert console.pages("operator").get(link.removeprefix(console.url)).status_code == 200
    assert publish(job, 2, "--timeout 0").outcome == (3, "waiting")

    def approve():
        assert invoke(shlex.join(shlex.split(said.split("skill-console ")[1])), "--key", operator).exit_code == 0

    meanwhile(lambda: None, approve, healthy_step)
    assert publish(job, 2, "--wait").outcome == (0, "promoted")
    assert (release().named_users, release().auto) == (["a b"], True)

    def newest():
        return get_skill("echo").versions.latest("pk")

    def decline():
        assert newest().gate_reports.get(gate="errors").passed, "the job runs the gates once it may"
        decline_version("echo", newest().number, actor=ADMIN, reason="It needs no token.")

    meanwhile(lambda: approve_version("echo", newest().number, actor=ADMIN), lambda: None, decline)
    declined = publish(job, 3, "--wait", secrets=["TOKEN"])
    assert declined.outcome == (1, "declined")
    assert "It needs no token." in declined.releases[0]["message"]


def test_a_lost_reply_and_a_brief_outage_are_waited_out(console, publish, meanwhile, monkeypatch):
    console.publish()
    key, send, faults = console.key("operator"), httpx2.Client.request, ["lost", "", "refused", "gateway"]

    def unreliable(client, method, url, **request):
        fault = faults.pop(0) if faults and url.endswith("/release") else ""
        if fault == "refused":
            raise httpx2.ConnectError("Connection refused")
        reply = httpx2.Response(502, text="Bad Gateway") if fault == "gateway" else send(client, method, url, **request)
        if fault == "lost":
            raise httpx2.ReadError("Connection reset")
        return reply

    def job(line):
        return invoke(line, "--url", console.url, "--key", key)

    monkeypatch.setattr(httpx2.Client, "request", unreliable)
    monkeypatch.setattr(remote, "sleep", lambda _: None)
    meanwhile(lambda: promote_rollout("echo", actor=ADMIN))
    done = publish(job, 1, "--wait")
    assert (done.outcome, faults, Rollout.objects.count()) == ((0, "promoted"), [], 1)
    assert done.stderr.count("Trying again.") == 2
    faults.append("refused")
    down = publish(job, 2, "--timeout 0")
    assert down.outcome == (3, "waiting")
    assert "Run this command again" in down.stderr


@pytest.mark.parametrize(
    "options",
    ["--wait", "--steps 10", "--rollout --activate", "--rollout --dry-run", "--commit main", "--url '' --key k"],
)
def test_options_that_would_be_ignored_are_refused(tmp_path, options):
    assert invoke(f"publish {tmp_path} {options}").exit_code == 2


def test_reverted_files_are_released_by_the_command_that_the_job_prints(console, publish):
    def run_advice(job):
        words = re.search(r"skill-console (rollout start .*)", job.releases[0]["message"])[1]
        assert invoke(words).exit_code == 0

    assert publish(invoke, 1).outcome == (0, "stable")
    assert publish(invoke, 2).outcome == (0, "releasing")
    promote_rollout("echo", actor=ADMIN)
    run_advice(publish(invoke, 1))
    abort_rollout("echo", actor=ADMIN, reason="It is slow.")
    aborted = publish(invoke, 1)
    assert aborted.outcome == (1, "replaced")
    assert "Its last release was aborted. It is slow." in aborted.releases[0]["message"]
    run_advice(aborted)
    promote_rollout("echo", actor=ADMIN)
    assert publish(invoke, 1).outcome == (0, "stable")
    roll_back_skill("echo", actor=ADMIN)
    run_advice(publish(invoke, 1))
    assert publish(invoke, 1).outcome == (0, "releasing")
