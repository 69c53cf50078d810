import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
from django.utils import timezone

from skillapp.catalog.lifecycle import disable_skill, enable_skill
from skillapp.discovery.providers.formats import for_model
from skillapp.models.access import AuditEntry
from skillapp.models.calls import Call
from skillapp.models.workflows import Run, RunTask
from skillapp.workflows.queries import delete_expired_runs
from tests.console import ADMIN, eventually, served
from tests.workflows.flows import flow, invoke, puppet, statuses, step


def ran(name):
    return Call.objects.filter(step=name).exclude(outcome="refused").count()


def stopped_at_second_step(console, api, **second):
    puppet(console, "first", effects="write")
    puppet(console)
    flow(console, [step("a", "first", text="kept"), step("b", text="${steps.a.text}", **second)], "${steps.b}")
    disable_skill("puppet", actor=ADMIN)
    answer = invoke(api)
    enable_skill("puppet", actor=ADMIN)
    assert (answer["outcome"], answer["error"]["cause"]) == ("fault", "SKILL_DISABLED")
    assert f"/runs/{answer['call_id']}/resume" in answer["error"]["hint"]
    return answer["call_id"]


def test_resumes_at_once_run_what_is_left_once(console):
    api = console.api("agent")
    run_id = stopped_at_second_step(console, api, sleep=0.2)
    assert console.api("author").post(f"/runs/{run_id}/resume").status_code == 403
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: api.post(f"/runs/{run_id}/resume").json(), range(4)))
    assert {reply["data"]["text"] for reply in replies if reply["success"]} == {"kept"}
    assert {reply["error"]["code"] for reply in replies if not reply["success"]} <= {"RUN_IN_PROGRESS"}
    assert api.post(f"/runs/{run_id}/resume", json={"session_id": "s1"}).json()["data"]["text"] == "kept"
    assert (ran("a"), ran("b")) == (1, 1)
    [resumed] = api.get(f"/runs/{run_id}").json()["resumes"]
    assert api.get(f"/runs/{resumed['call_id']}").json()["id"] == run_id


def test_a_resume_keeps_the_versions_that_the_run_began_with_unless_asked(console):
    api = console.api("agent")
    first = stopped_at_second_step(console, api)
    disable_skill("puppet", actor=ADMIN)
    second = invoke(api)["call_id"]
    enable_skill("puppet", actor=ADMIN)
    puppet(console, mark=2, activate=True)
    flow(console, [step("a", "first"), step("c")], activate=True)
    assert api.post(f"/runs/{first}/resume").json()["data"]["by"] == 1
    assert "not 1.0.0" in console.pages().get(f"/runs/{second}/").text
    assert api.post(f"/runs/{second}/resume", json={"latest_versions": True}).json()["data"]["by"] == 2


def test_a_resume_that_is_refused_leaves_the_run_as_it_was(console):
    api = console.api()
    run_id = stopped_at_second_step(console, api)
    disable_skill("flow", actor=ADMIN)
    assert api.post(f"/runs/{run_id}/resume").json()["error"]["code"] == "SKILL_DISABLED"
    assert api.get(f"/runs/{run_id}").json()["status"] == "failed"
    enable_skill("flow", actor=ADMIN)
    assert api.post(f"/runs/{run_id}/resume").json()["success"]


def test_a_write_of_unknown_effect_waits_for_a_person_even_inside_a_list_in_another_workflow(console):
    puppet(console, effects="write", max_concurrency=1)
    each = step(
        "pay", for_each=[{"n": "x"}, {"n": "y", "f": "once"}], text="${item.n}", fail="${item.f}", concurrency=1
    )
    flow(console, [each], "${steps.pay[*].text}", name="inner")
    flow(console, [step("nested", "inner")], "${steps.nested}")
    agent, operator = console.api("agent"), console.api("operator")
    answer = invoke(agent)
    assert "a person must check" in answer["error"]["hint"]
    run = agent.get(f"/runs/{answer['call_id']}").json()
    path, retry = f"/runs/{run['id']}/resume", {"decisions": {"nested/pay[1]": "retry"}}
    assert run["undecided"] == run["unknown_effects"] == answer["unknown_effects"] == ["nested/pay[1]"]
    assert agent.post(path).json()["error"]["code"] == "DECISION_NEEDED"
    assert agent.post(path, json=retry).status_code == 403
    assert operator.post(path, json={"decisions": {"nested": "retry"}}).status_code == 422
    assert operator.post(f"/runs/{run['steps'][0]['run_id']}/resume").json()["error"]["code"] == "NOT_RESUMABLE"
    assert ran("pay") == 2
    assert operator.post(path, json=retry).json()["data"] == ["x", "y"]
    assert (ran("pay"), agent.get(f"/runs/{run['id']}").json()["unknown_effects"]) == (3, [])
    assert AuditEntry.objects.get(action="run.resume").after["decisions"] == retry["decisions"]


def test_a_run_that_goes_on_without_an_optional_write_says_that_its_effect_is_unknown(console):
    puppet(console, effects="write")
    flow(console, [step("pay", fail="crash")], name="inner")
    steps = [step("mail", fail="crash"), step("nested", "inner"), step("declined", fail="decline")]
    flow(console, [one | {"optional": True} for one in steps])
    api, doubted = console.api("agent"), ["mail", "nested/pay"]
    answer = invoke(api)
    path = f"/runs/{answer['call_id']}"
    run = api.get(path).json()
    assert (answer["success"], run["undecided"]) == (True, [])
    assert answer["unknown_effects"] == run["unknown_effects"] == for_model(answer)["unknown_effects"] == doubted
    assert api.post(f"{path}/resume").json()["unknown_effects"] == doubted
    page = console.pages("viewer").get(f"{path}/")
    assert "The writes of steps mail, nested/pay may or may not have happened" in page.text
    assert [row.status for row in page.context["timeline"].rows] == ["unknown", "unknown", "defaulted"]


def test_a_person_who_says_that_the_write_happened_gives_its_result_on_the_page(console):
    returns = {"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}}
    puppet(console, effects="write", returns=returns)
    flow(console, [step("pay", fail="crash"), step("tell", text="${steps.pay.text}")], "${steps.tell.text}")
    run_id, pages = console.call("flow")["call_id"], console.pages("operator")
    assert "Did the write of step pay happen?" in pages.get(f"/runs/{run_id}/").text
    assert "Did the write" not in console.pages("viewer").get(f"/runs/{run_id}/").text

    def decide(result, seen=1):
        return pages.post(f"/runs/{run_id}/resume/", {"action:pay": "done", "result:pay": result, "seen": seen})

    assert "Step tell reads the result of pay" in decide("").text
    assert "does not fit the" in decide("{}").text.partition('id="result-1-error"')[2]
    assert 'aria-invalid="true"' in decide("{not json").text
    assert "{not json&lt;</textarea>" in decide("{not json<").text
    assert decide('{"text": "receipt"}', seen=0).status_code == 409
    assert decide('{"text": "receipt"}').status_code == 302
    assert console.api().get(f"/runs/{run_id}").json()["output"] == "receipt"
    assert ran("pay") == 1


def done(api, run_id, result, name="pay"):
    return api.post(f"/runs/{run_id}/resume", json={"decisions": {name: {"action": "done", "result": result}}}).json()


def test_a_given_result_that_lacks_what_the_run_reads_is_refused(console):
    puppet(console, effects="write")
    flow(console, [step("pay", fail="crash")], "${steps.pay}", name="inner")
    flow(console, [step("bill", "inner"), step("tell", text="${steps.bill.id}")], name="outer")
    each = step("each", for_each="${steps.pay.rows}", text="${item.id}")
    flow(console, [step("pay", fail="crash"), each], {"id": "${steps.pay.id}", "note": "${steps.pay.note || ''}"})
    api, run_id = console.api("operator"), console.call("flow")["call_id"]
    for result, said in [
        ({"ID": "I-9", "rows": []}, 'no "id", which the output reads'),
        ({"id": "I-9", "rows": [{"key": "a"}]}, 'no "id", which step each reads'),
        ({"id": "I-9", "rows": [], "Note": "x"}, 'no "note"'),
        ("I-9", 'no "rows"'),
    ]:
        assert said in done(api, run_id, result)["error"]["message"]
    assert done(api, run_id, {"id": "I-9", "rows": [{"id": "a"}]})["data"] == {"id": "I-9", "note": ""}
    run_id = console.call("outer")["call_id"]
    assert "which step tell reads" in done(api, run_id, {"ID": "I-9"}, "bill/pay")["error"]["message"]
    assert done(api, run_id, {"id": "I-9"}, "bill/pay")["success"]


def test_a_given_result_can_be_corrected_and_its_write_never_runs_again(console):
    puppet(console, effects="write")
    flow(console, [step("pay", fail="crash"), step("tell", text="${steps.pay.id}")], "${steps.tell.text}")
    api, pages, run_id = console.api("operator"), console.pages("operator"), console.call("flow")["call_id"]
    assert done(api, run_id, {"id": {"number": 9}})["error"]["step"] == "tell"
    assert api.post(f"/runs/{run_id}/resume", json={"decisions": {"pay": "retry"}}).status_code == 422
    assert "Correct the result that was given for step pay" in pages.get(f"/runs/{run_id}/").text
    assert pages.post(f"/runs/{run_id}/resume/", {"corrected:pay": '{"id": "I-9"}'}).status_code == 302
    assert (api.get(f"/runs/{run_id}").json()["output"], ran("pay")) == ("I-9", 1)


def test_a_run_goes_on_after_its_server_is_killed(console):
    puppet(console, effects="write")
    puppet(console, "reader")
    steps = [step("a"), step("read", "reader", sleep=60, needs="a", optional=True), step("write", sleep=60, needs="a")]
    flow(console, steps, timeout=100)
    api = console.api("operator")
    with served(console.environment()) as doomed, ThreadPoolExecutor(1) as pool:
        url = f"{doomed.url}/api/v1/skills/flow/invoke"
        pool.submit(httpx2.post, url, headers=api.headers, timeout=60, verify=False, trust_env=False)
        eventually(lambda: RunTask.objects.count() == 3)
        run_id = Run.objects.get().id
        assert api.post(f"/runs/{run_id}/resume").json()["error"]["code"] == "RUN_IN_PROGRESS"
        doomed.send_signal(signal.SIGKILL)
        doomed.wait()
    Run.objects.update(held_until=timezone.now())
    assert [run["id"] for run in api.get("/runs", params={"status": "interrupted"}).json()["items"]] == [run_id]
    assert statuses(api, run_id) == {"a": "succeeded", "read": "interrupted", "write": "unknown"}
    disable_skill("reader", actor=ADMIN)
    Run.objects.update(held_until=timezone.now() + timedelta(seconds=0.3))  # as a resume finds it just after a crash
    assert api.post(f"/runs/{run_id}/resume", json={"decisions": {"write": "done"}}).json()["success"]
    assert statuses(api, run_id) == {"a": "succeeded", "read": "defaulted", "write": "succeeded"}
    assert (ran("a"), ran("write")) == (1, 0)


def test_a_holder_that_was_taken_over_starts_no_further_step(console, monkeypatch):
    puppet(console)
    flow(console, [step("a"), step("b", needs="a")])
    write = console.runtime.log.write

    async def taken_over_meanwhile(record, seconds):
        await Run.objects.aupdate(claims=9)
        return await write(record, seconds)

    monkeypatch.setattr(console.runtime.log, "write", taken_over_meanwhile)
    assert "resumed elsewhere" in console.call("flow")["error"]["message"]
    assert (ran("b"), Run.objects.get().status) == (0, "running")


def test_runs_go_when_their_calls_do(console):
    puppet(console)
    flow(console, [step("a")])
    console.call("flow")
    console.run_job("run-retention")
    assert RunTask.objects.exists()
    delete_expired_runs(now=time.time() + 31 * 86_400)
    assert (Run.objects.count(), RunTask.objects.count()) == (0, 0)
