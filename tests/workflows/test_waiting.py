"""A workflow waits at a step that needs approval, goes on by itself, and has no way round it."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from skillapp.access.users import actor_of_user
from skillapp.calls.waiting import admission
from skillapp.catalog.lifecycle import disable_skill
from skillapp.catalog.skill_settings import configure_skill
from skillapp.models.calls import Call
from skillapp.models.stored_calls import StoredCall
from skillapp.models.workflows import Run
from skillapp.workflows.queries import delete_expired_runs
from skillapp.workflows.storage import store_task, tasks_of
from tests.console import ADMIN, eventually
from tests.workflows.flows import flow, invoke, puppet, statuses, step

PAY = [
    step("look", text="a"),
    step("pay", "guarded", text="${steps.look.text}b"),
    step("tell", text="${steps.pay.text}c"),
]


@pytest.fixture
def agent(console):
    puppet(console)
    puppet(console, "guarded", approval={"when": "input.text != 'free'"})
    return console.api("agent")


@pytest.fixture
def operator(console):
    return console.api("operator")


def pending(count=1):
    """The ids of the calls in the inbox, once there are that many and every workflow has come to rest."""
    waiting = StoredCall.objects.filter(state="pending").order_by("pk").values_list("pk", flat=True)
    eventually(lambda: waiting.count() == count and not StoredCall.objects.filter(state="running").exists())
    return list(waiting)


def decide(operator, call_id, decision="approve"):
    operator.post(f"/calls/{call_id}/{decision}").raise_for_status()


def result(api, call_id):
    reply = api.get(f"/calls/{call_id}/result", params={"wait": 30})
    assert reply.status_code == 200, reply.text
    return reply.json()


def logged():
    return sorted(Call.objects.values_list("skill", "step", "outcome"))


def test_a_run_waits_at_the_step_and_goes_on_by_itself(console, agent, operator):
    flow(console, PAY, "${steps.tell.text}", timeout=20)
    reply = agent.post("/skills/flow/invoke", json={})
    first, [step_id] = reply.json(), pending()
    run_id = first["call_id"]
    assert (reply.status_code, first["state"], first["error"]["code"]) == (202, "pending", "APPROVAL_PENDING")
    assert (first["progress"]["done"], first["progress"]["total"]) == (1, 3)
    assert statuses(agent, run_id) == {"look": "succeeded", "pay": "waiting", "tell": "pending"}
    assert not console.runtime.pipeline.under_way
    assert invoke(agent)["call_id"] == run_id
    assert agent.post(f"/runs/{run_id}/resume").json()["error"]["code"] == "RUN_IN_PROGRESS"
    assert operator.post(f"/calls/{run_id}/approve").status_code == 409
    page = console.pages("operator").get(f"/runs/{run_id}/").text
    assert "Step pay waits for approval" in page
    assert f"/{step_id}/" in page
    delete_expired_runs(now=time.time() + 400 * 86400)
    assert [run["id"] for run in agent.get("/runs?status=waiting").json()["items"]] == [run_id]

    decide(operator, step_id)

    eventually(lambda: StoredCall.objects.get(pk=run_id).state == "done")
    assert invoke(agent) == result(agent, run_id)
    assert result(agent, run_id)["data"] == "abc"
    assert logged() == [
        ("flow", "", "ok"),
        ("guarded", "pay", "ok"),
        ("puppet", "look", "ok"),
        ("puppet", "tell", "ok"),
    ]
    assert result(agent, run_id)["latency_ms"] >= sum(call.latency_ms for call in Call.objects.exclude(step=""))
    run = agent.get(f"/runs/{run_id}").json()
    assert (run["status"], run["resumes"], len(run["steps"][1]["calls"][0]["attempts"])) == ("succeeded", [], 1)
    assert "Time spent waiting is left out" in console.pages("operator").get(f"/runs/{run_id}/").text
    assert invoke(agent)["call_id"] != run_id


def test_a_workflow_whose_steps_have_no_rule_looks_for_no_stored_call(console, agent, monkeypatch):
    flow(console, [step("a", "guarded", text="free")], name="free")
    flow(console, [step("a")])
    assert invoke(agent, "free")["success"]
    monkeypatch.setattr(admission, "in_thread", None)
    assert invoke(agent)["success"]
    assert not StoredCall.objects.filter(has_steps=True).exists()


@pytest.mark.parametrize(("event", "code"), [("deny", "APPROVAL_DENIED"), ("expire", "APPROVAL_EXPIRED")])
def test_a_refused_step_ends_the_run_with_no_fallback_and_a_resume_asks_again(console, agent, operator, event, code):
    flow(console, [*PAY, step("also", "guarded", needs=["look"])], "${steps.tell.text}", fallback="puppet")
    run_id, (pay, also) = invoke(agent)["call_id"], pending(2)
    pay, also = sorted((pay, also), key=lambda call_id: call_id != tasks_of(Run.objects.get())["pay"].stored_call)
    if event == "deny":
        decide(operator, pay, "deny")
    else:
        StoredCall.objects.filter(pk=pay).update(due_at=timezone.now())
        console.run_job("expired-calls")

    ended = result(agent, run_id)
    assert (ended["outcome"], ended["error"]["code"], ended["error"]["step"]) == ("refused", code, "pay")
    assert Call.objects.get(id=also).error_code == "CALL_CANCELLED"
    assert Call.objects.filter(skill="puppet").count() == 1

    resumed = agent.post(f"/runs/{run_id}/resume")
    assert (resumed.status_code, resumed.json()["run_id"]) == (202, run_id)
    for call_id in pending(2):
        decide(operator, call_id)
    assert result(agent, resumed.json()["call_id"])["data"] == "abc"
    assert Call.objects.filter(step="look").count() == 1
    assert len(agent.get(f"/runs/{run_id}").json()["resumes"]) == 1


def test_items_wait_within_their_concurrency_and_a_denied_optional_one_takes_its_default(console, agent, operator):
    each = step("pay", "guarded", for_each="${input.list}", text="${item}", concurrency=2, optional=True)
    flow(console, [each | {"default": {"text": "-"}}, step("beside")], "${steps.pay[].text}")
    run_id = invoke(agent, arguments={"list": ["a", "free", "b", "c"]})["call_id"]
    a, b = pending(2)
    assert statuses(agent, run_id) == {"pay": "waiting", "beside": "succeeded"}
    decide(operator, a, "deny")
    [c] = set(pending(2)) - {b}
    decide(operator, c)
    decide(operator, b)
    assert result(agent, run_id)["data"] == ["-", "free", "b", "c"]
    assert Call.objects.count() == 6


@pytest.mark.parametrize("rule", [None, True])
def test_nested_workflows_wait_and_each_is_logged_once(console, agent, operator, rule):
    own = {"approval": True} if rule else {}
    flow(console, PAY, "${steps.tell.text}", name="inner", **own)
    flow(console, [step("in", "inner"), step("last", "guarded", text="${steps.in}d")], "${steps.last.text}", **own)
    run_id = invoke(agent)["call_id"]
    for _ in range(4 if rule else 2):
        [call_id] = pending()
        assert (invoke(agent)["call_id"], invoke(agent)["state"]) == (run_id, "pending")
        decide(operator, call_id)
    assert result(agent, run_id)["data"] == "abcd"
    assert [(skill, outcome) for skill, _, outcome in logged()] == [
        (skill, "ok") for skill in ("flow", "guarded", "guarded", "inner", "puppet", "puppet")
    ]
    assert [(run.status, run.resumptions.count()) for run in Run.objects.all()] == [("succeeded", 0)] * 2


@pytest.mark.parametrize(("event", "code"), [("cancel", "CALL_CANCELLED"), ("disable", "SKILL_DISABLED")])
def test_the_steps_of_a_workflow_that_is_stopped_never_run(console, agent, operator, event, code):
    flow(console, PAY, name="inner")
    flow(console, [step("in", "inner")])
    run_id, [step_id] = invoke(agent)["call_id"], pending()
    if event == "cancel":
        decide(agent, run_id, "cancel")
    else:
        disable_skill("flow", actor=ADMIN)
    operator.post(f"/calls/{step_id}/approve")
    error = result(agent, run_id)["error"]
    assert (error["code"], error["run_id"]) == (code, run_id)
    assert logged() == [("flow", "", "refused"), ("guarded", "pay", "refused"), ("puppet", "look", "ok")]
    assert [run.status for run in Run.objects.all()] == ["failed", "failed"]
    assert console.pages("operator").get(f"/runs/{run_id}/").status_code == 200


def test_a_run_that_fails_beside_a_step_asks_nobody(console, agent):
    flow(console, PAY, name="inner")
    flow(console, [step("in", "inner"), step("pay", "guarded"), step("bad", fail="decline")])
    assert invoke(agent)["error"]["code"] == "NO_SUCH"
    assert not StoredCall.objects.exclude(fingerprint="").exists()
    assert not Run.objects.exclude(status="failed").exists()


def test_a_fallback_never_waits_and_never_goes_round(console, agent):
    flow(console, PAY, name="spare")
    puppet(console, "to_skill", fallback="guarded")
    console.publish(
        "to_flow", "def run(params):\n    raise OSError\n", True, effects="read", retries=0, fallback="spare"
    )
    flow(console, [step("a", "to_skill", fail="crash")])
    assert invoke(agent)["error"]["code"] == "SKILL_INTERNAL_ERROR"
    assert invoke(agent, "to_flow")["error"]["cause"] == "APPROVAL_REQUIRED"
    assert list(Call.objects.filter(skill="guarded").values_list("error_code", flat=True)) == ["APPROVAL_REQUIRED"] * 2
    assert not StoredCall.objects.exclude(fingerprint="").exists()


def test_the_resume_of_a_workflow_with_its_own_rule_waits_and_repeats_no_step(console, agent, operator):
    flow(console, [step("a"), step("b", fail="once", text="b", needs=["a"])], approval=True)
    decide(operator, run_id := invoke(agent)["call_id"])
    assert result(agent, run_id)["error"]["step"] == "b"
    decide(operator, agent.post(f"/runs/{run_id}/resume").json()["call_id"], "deny")
    again = agent.post(f"/runs/{run_id}/resume").json()["call_id"]
    assert operator.post(f"/runs/{run_id}/resume").status_code == 409
    assert "The resume waits for approval" in console.pages("operator").get(f"/runs/{run_id}/").text
    decide(operator, again)
    assert result(agent, again)["success"]
    assert Call.objects.filter(step="a").count() == 1


def test_an_idempotency_key_joins_the_run_that_waits(console, agent, operator):
    flow(console, PAY, "${steps.tell.text}")

    def send(key):
        return agent.post("/skills/flow/invoke", json={}, headers={"Idempotency-Key": key}).json()

    run_id = send("one")["call_id"]
    assert send("one")["call_id"] == run_id
    decide(operator, *pending())
    assert result(agent, run_id) == send("one") == send("one")
    assert send("two")["call_id"] != run_id


def test_twins_that_begin_together_ask_once(console, agent, monkeypatch):
    flow(console, PAY)
    monkeypatch.setattr(admission, "_earlier", lambda call: None)
    assert invoke(agent)["call_id"] == invoke(agent)["call_id"]
    assert len(pending()) == 1
    assert sorted(Run.objects.values_list("status", flat=True)) == ["failed", "waiting"]


@pytest.mark.parametrize(("effects", "code"), [("read", None), ("write", "DECISION_NEEDED")])
def test_after_a_crash_a_stored_run_goes_on_or_ends_by_its_record(console, agent, effects, code):
    puppet(console, "last", effects=effects)
    flow(console, [step("look"), step("pay", "guarded", optional=True), step("tell", "last", needs=["look", "pay"])])
    run_id = agent.post("/skills/flow/invoke", json={}, headers={"Prefer": "respond-async"}).json()["call_id"]
    [step_id] = pending()
    # What a process leaves that dies during the last step.
    tasks = tasks_of(Run.objects.get())
    tasks["pay"].status, tell = "defaulted", type(tasks["pay"])("tell", "running", writes=effects == "write")
    for task in (tasks["pay"], tell):
        store_task(run_id, task)
    Run.objects.update(status="running", held_until=timezone.now())
    cut = StoredCall.objects.filter(pk=run_id)
    cut.update(state="running", claims=2, held_until=timezone.now() + timedelta(hours=1))
    assert agent.post(f"/runs/{run_id}/resume").json()["error"]["code"] == "RUN_IN_PROGRESS"

    cut.update(held_until=timezone.now())
    console.run_job("background-calls")

    assert (result(agent, run_id)["error"] or {}).get("code") == code
    assert (Call.objects.filter(step="look").count(), Call.objects.filter(step="tell").count()) == (1, code is None)
    assert Call.objects.get(id=step_id).error_code == "CALL_CANCELLED"


def test_a_run_that_fails_lets_an_approved_step_finish(console, agent, operator, tmp_path):
    gate = tmp_path / "gate"
    code = (
        f"import os, time\ndef run(params):\n    while not os.path.exists({str(gate)!r}):\n        time.sleep(0.02)\n"
    )
    console.publish("slow", code, approval=True, timeout=120)
    flow(console, [step("slow", "slow"), step("pay", "guarded"), step("after", needs=["slow"])], timeout=120)
    run_id = invoke(agent)["call_id"]
    slow, pay = (StoredCall.objects.get(skill=skill).pk for skill in ("slow", "guarded"))
    decide(operator, slow)
    eventually(lambda: StoredCall.objects.get(pk=slow).begun)
    decide(operator, pay, "deny")
    eventually(lambda: StoredCall.objects.get(pk=run_id).suspended_claim == 2)
    assert (invoke(agent)["state"], statuses(agent, run_id)["slow"]) == ("running", "running")

    gate.touch()

    error = result(agent, run_id)["error"]
    assert (error["code"], error["completed"]) == ("APPROVAL_DENIED", ["slow"])
    assert statuses(agent, run_id) == {"slow": "succeeded", "pay": "failed", "after": "pending"}


def test_another_teams_step_runs_on_the_grant_and_shows_the_workflows_team_nothing(console, agent):
    flow(console, [step("pay", "guarded", fail="decline")])
    console.team("shop", "flow")
    console.team("billing", "guarded")
    configure_skill("flow", actor=ADMIN, grants=["guarded"])
    ana = console.member("ana", shop="operator")
    run_id, [step_id] = console.call("flow", actor=actor_of_user(ana))["call_id"], pending()
    page = console.pages(ana).get(f"/runs/{run_id}/").text
    assert "Step pay waits for approval" in page
    assert f"/approvals/{step_id}/" not in page

    decide(console.api("operator"), step_id)

    logged_call = eventually(lambda: Call.objects.filter(id=run_id).first())
    assert logged_call.error_code == "NO_SUCH"
    assert "No such thing" not in str(logged_call.error) + console.pages(ana).get(f"/runs/{run_id}/").text


def test_an_approver_is_told_which_workflow_waits_and_that_its_steps_are_what_is_decided(console, agent, operator):
    flow(console, PAY)
    run_id, [step_id], pages = invoke(agent)["call_id"], pending(), console.pages("operator")
    for reply in (operator.post(f"/calls/{run_id}/approve"), operator.get(f"/approvals/{run_id}")):
        assert "waits for its steps" in reply.json()["error"]["message"]
    assert "Waiting for one of its steps" in pages.get(f"/approvals/{run_id}/", follow=True).text
    assert [asked["workflow"] for asked in operator.get("/approvals").json()["items"]] == ["flow"]
    assert "<dt>A step of</dt><dd>flow</dd>" in pages.get(f"/approvals/{step_id}/").text
    assert "a step of: flow" in console.command("approvals", "show", step_id).stdout
