import json
import subprocess
import sys

from skillapp.calllog.feedback import mark_call, unmark_call
from skillapp.models.access import AuditEntry
from skillapp.models.releases import CountedKey, Rollout
from skillapp.releases import judging
from skillapp.releases.report import report
from skillapp.releases.rollouts import change_rollout, pause_rollout, resume_rollout
from tests.console import ADMIN, _environment
from tests.releases.scene import CRASH, LENIENT, judged, log, log_healthy_step, publish_two, release, start, users

JUDGE = """
from skillapp.cli.home import open_home
open_home()
from skillapp.releases import judging
judging.BATCH = 7
print("ready", flush=True)
input()
for _ in range(40):  # a turn ends when the other judge is quicker, so it may be worth only one batch
    judging.judge_rollouts()
"""


def test_a_crashing_canary_is_withdrawn_audited_and_needs_a_reason_to_return(console):
    publish_two(console, CRASH)
    api = console.api("operator")
    assert api.post("/skills/echo/rollout", json={"version": "1.1.0", "auto": True}).json()["percent"] == 10
    unlucky = users(True, 4)
    for user in users(False, 5) + unlucky:
        console.call(user_id=user)
    console.run_job("verdicts")

    shown = api.get("/skills/echo/rollout").json()
    assert (shown["state"], shown["verdict"]["status"]) == ("aborted", "worse")
    assert shown["verdict"]["reason"] == "1.1.0 failed 4 of 4 calls while 1.0.0 failed 0 of 5."
    assert [event["kind"] for event in shown["timeline"]] == ["started", "worse", "aborted"]
    assert console.call(user_id=unlucky[0])["version"] == "1.0.0"
    entry = AuditEntry.objects.get(action="rollout.abort")
    assert (entry.actor, entry.reason) == ("system", shown["verdict"]["reason"])
    assert (entry.after["evidence"]["canary"]["fault"], entry.after["evidence"]["stable"]["calls"]) == (4, 5)

    for route in ("rollout", "activate"):
        refused = api.post(f"/skills/echo/{route}", json={"version": "1.1.0", "reason": " "})
        assert (refused.status_code, refused.json()["error"]["code"]) == (409, "REASON_REQUIRED")
    console.run_job("release-keys")
    assert not CountedKey.objects.exists()
    again = api.post("/skills/echo/rollout", json={"version": "1.1.0", "reason": "Its backend is mended."}).json()
    assert (again["verdict"]["status"], again["canary"]["calls"]) == ("collecting", 0)


def test_a_healthy_release_climbs_each_step_on_new_calls_and_is_promoted(console):
    publish_two(console)
    start(auto=True, steps=[5, 40], **LENIENT)
    assert judged().percent == 5
    log_healthy_step()
    assert [judged().percent, judged().percent] == [40, 40]
    assert console.runtime.snapshot.skills["echo"].canary.percent == 40
    pause_rollout("echo", actor=ADMIN)
    log_healthy_step()
    assert judged().running
    resume_rollout("echo", actor=ADMIN)
    assert judged().running
    log_healthy_step()
    assert judged().state == "promoted"
    assert console.call()["version"] == "1.1.0"


def test_a_manual_release_is_judged_but_not_moved_until_it_is_made_automatic(console):
    publish_two(console)
    start(**LENIENT)
    log_healthy_step()
    assert (judged().verdict, release().percent) == ("healthy", 10)
    log("canary", 4, "timeout")
    assert (judged().verdict, release().state) == ("worse", "running")
    pause_rollout("echo", actor=ADMIN)
    change_rollout("echo", {"auto": True}, actor=ADMIN)
    assert judged().state == "aborted"


def test_evidence_and_counted_keys_outlast_a_change_of_percentage(console):
    publish_two(console)
    start(auto=True)
    log("canary", 2, "fault")
    log("canary", 1, "fault", routing_key="ada")
    odds = report(judged()).verdict.odds
    change_rollout("echo", {"percent": 25}, actor=ADMIN)
    log("canary", 10, "fault", routing_key="ada")
    shown = report(judged())
    assert (shown.verdict.odds, shown.canary.calls, shown.step.calls) == (odds, 13, 10)
    log("canary", 1, "fault")
    assert judged().state == "aborted"


def test_only_first_attempts_of_live_calls_placed_by_the_hash_are_judged(console):
    publish_two(console)
    start(auto=True)
    log("stable", 20)
    for source in ("playground", "test", "import"):
        log("canary", 5, "fault", source=source)
    for reason in ("pinned", "named", "draft", "anonymous"):
        log(reason, 5, "fault")
    log("canary", 5, "refused")
    shown = report(judged())
    assert (shown.state, shown.canary.calls, shown.stable.calls, shown.named.calls) == ("running", 0, 20, 5)
    log("canary", 4, attempts=[{"outcome": "refused"}, {"outcome": "fault"}, {"outcome": "ok"}])
    assert judged().state == "aborted"


def test_a_slow_canary_is_judged_by_stables_calls_from_before_but_not_for_warming_up(console):
    publish_two(console)
    first, second = (console.call(version="1.1.0")["call_id"] for _ in range(2))
    api = console.api()
    assert [api.get(f"/calls/{call}").json()["attempts"][0]["cold"] for call in (first, second)] == [True, False]
    began = start(auto=True).started_at.timestamp()
    log("stable", 20, at=began - 60, rollout_id=None)
    log("canary", 8, attempts=[{"outcome": "ok", "run_ms": 900, "cold": True}])
    assert judged().running
    log("canary", 4, attempts=[{"outcome": "ok", "run_ms": 900}])
    assert judged().end_reason == "1.1.0 took over 50 ms for 4 of 12 calls while 1.0.0 had no calls."


def test_two_new_processes_take_over_and_reach_the_state_that_one_would(console):
    publish_two(console)
    start()

    def log_a_round():
        log("stable", 40)
        log("stable", 2, "fault")
        log("canary", 3, "fault", routing_key="ada")
        log("canary", 5)
        log("canary", 1, "declined")

    def state():
        rollout = release()
        keys = sorted(rollout.counted_keys.values_list("event", "key"))
        return json.dumps(rollout.evidence, sort_keys=True), keys, rollout.verdict, rollout.judged_to

    log_a_round()
    judged()
    for _ in range(5):
        log_a_round()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    env = _environment(console.environment())
    judges = [subprocess.Popen([sys.executable, "-c", JUDGE], env=env, **pipes) for _ in range(2)]
    assert [judge.stdout.readline() for judge in judges] == ["ready\n"] * 2
    for judge in judges:
        print(file=judge.stdin, flush=True)
    assert [judge.communicate()[0] for judge in judges] == [""] * 2
    shared = state()
    assert (report(release()).canary.calls, report(release()).stable.calls) == (54, 252)

    CountedKey.objects.all().delete()
    Rollout.objects.update(judged_to=None, evidence={}, verdict="collecting")
    judged()
    assert state() == shared


def test_a_judge_that_was_overtaken_writes_nothing(console):
    publish_two(console)
    overtaken = start()
    log("canary", 4, "fault")
    judged()
    judging._follow(overtaken)
    assert report(release()).canary.calls == 4
    assert release().timeline.filter(kind="worse").count() == 1


def test_wrong_results_pause_the_canary_until_a_person_decides(console):
    publish_two(console)
    start(auto=True)
    log("stable", 50)
    calls = log("canary", 8)
    for call in log("canary", 5, routing_key="ada"):
        mark_call(call, "wrong_result", actor=ADMIN)
    for call in calls:
        mark_call(call, "wrong_skill", actor=ADMIN)
    mark_call(calls[0], "wrong_result", actor=ADMIN)
    assert not judged().paused
    unmark_call(calls[0], actor=ADMIN)
    assert judged().marks["canary"] == 5

    api = console.api("operator")
    for call in calls[:3]:
        assert api.post(f"/calls/{call}/feedback", json={"mark": "wrong_result"}).is_success
    assert judged().pause_reason == "8 of 13 calls to 1.1.0 were marked as wrong results, against 0 of 50 to 1.0.0."
    api.post("/skills/echo/disable")
    api.post("/skills/echo/enable")
    assert judged().paused

    api.post("/skills/echo/rollout/resume")
    assert not judged().paused
    for call in calls[3:]:
        mark_call(call, "wrong_result", actor=ADMIN)
    assert judged().paused
    api.post("/skills/echo/rollout/abort")
    assert release().canary.rolled_back


def test_wrong_results_in_proportion_pause_nothing(console):
    publish_two(console)
    start(auto=True)
    for call in log("canary", 4) + log("stable", 36):
        mark_call(call, "wrong_result", actor=ADMIN)
    assert (judged().paused, release().marks["stable"]) == (False, 36)


def test_only_calls_that_are_many_and_good_wait_for_the_judge(console, monkeypatch):
    monkeypatch.setattr(judging, "_LONGEST_REST_SECONDS", 3600)
    publish_two(console)
    start()
    pace = judging.JudgingPace()
    assert [pace.is_due(), pace.is_due()] == [True, False]
    log("stable", 5)
    assert pace.is_due()
    log("stable", 100, "fault")
    log("canary", 2, "fault")
    assert not pace.is_due()
    log("canary", 1, attempts=[{"outcome": "fault"}, {"outcome": "ok"}])
    assert pace.is_due()
    judged()
    assert not pace.is_due()
