import json

import httpx2
import pytest

from skillapp.calls import shadowing
from skillapp.catalog.skill_settings import configure_skill
from skillapp.config.settings import DEFAULTS
from skillapp.models.calls import Call
from skillapp.models.releases import Rollout
from tests.console import ADMIN, ECHO, eventually, served
from tests.releases.scene import CRASH, judged, release, start

PRICE = """
import time

def run(params):
    return {{"items": [{{"price": round(100 * {factor}, 2)}}], "at": time.time_ns(), {more}}}
"""
QUICK = {"shadow": True, "auto": True, "min_calls": 20, "min_seconds": 0}


def prices(factor=1, more=""):
    return PRICE.format(factor=factor, more=more)


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(shadowing, "PAUSE", 0)


def publish(console, candidate, stable=None, **fields):
    fields = {"effects": "read", "retries": 0} | fields
    console.publish(code=stable or prices(), version="1.0.0", **fields)
    console.publish(code=candidate, version="1.1.0", **fields)


def traffic(console, count, name="echo", **fields):
    """Makes live calls, waits for their shadows, and returns the versions that answered."""
    versions = {console.call(name, user_id=f"user-{number}", **fields)["version"] for number in range(count)}
    eventually(lambda: console.runtime.shadowing.idle, 120)
    return versions


def shown(console):
    console.run_job("verdicts")
    return console.api("viewer").get("/skills/echo/rollout").json()


def statuses(report):
    return {field["path"]: field["status"] for field in report["shadow_report"]["fields"]}


def confirm(pages, address, values):
    dialog = pages.post(address, values, headers={"X-Form": "fields"}).json()["confirm"]
    pages.post(address, values | {"confirmed": dialog["digest"]})


def test_prices_three_percent_off_are_held_with_no_user_served_and_resuming_accepts_them(console):
    publish(console, prices(1.03))
    api = console.api("operator")
    started = api.post(
        "/skills/echo/rollout", json={"version": "1.1.0", "named_users": ["user-1"], "percent": 25} | QUICK
    )
    assert (started.json()["shadow"], started.json()["percent"]) == (True, 0)
    assert traffic(console, 20) == {"1.0.0"}

    held = shown(console)
    assert (held["paused"], held["held"], held["canary"]["calls"], held["stable"]["calls"]) == (True, True, 0, 20)
    assert held["pause_reason"].startswith("`items[].price` is about 3% above stable's: 103")
    assert statuses(held) == {"items[].price": "differs", "at": "varies"}
    [change] = held["changes"]
    assert (change["stable"], change["canary"]) == (["100"], ["103.0"])
    assert api.get("/skills/echo/health").json()["calls"] == 20
    page = console.pages().get(f"/releases/{held['id']}/").content.decode()
    assert all(words in page for words in ("Compared in shadow", "Differs anyway", "This change is meant"))
    printed = console.command("rollout", "status", "echo").stdout
    assert "held in shadow" in printed
    assert "items[].price" in printed.split("In shadow")[1]

    api.post("/skills/echo/rollout/resume")
    left = shown(console)
    assert (left["shadow"], left["paused"], left["percent"]) == (False, False, 25)
    assert statuses(left)["items[].price"] == "accepted"
    assert console.call(user_id="user-1")["version"] == "1.1.0"


def test_results_that_the_log_shortens_are_still_compared_whole(console):
    large = f'"notes": "n" * {DEFAULTS.max_logged_bytes}'
    publish(console, prices(1.03, large), prices(more=large))
    start(**QUICK)
    traffic(console, 20)
    held = shown(console)
    assert (held["held"], statuses(held)["items[].price"]) == (True, "differs")
    [change] = held["changes"]
    assert (change["stable"], change["canary"], bool(change["canary_call"])) == ([], [], True)
    assert console.pages().get(f"/releases/{held['id']}/").status_code == 200


@pytest.mark.parametrize(
    ("candidate", "settings", "fields"),
    [
        (prices() + "# The same.\n", {}, {}),
        (prices(more='"currency": "USD"'), {}, {"currency": "added"}),
        (prices(1.03), {"ignore": ["price"]}, {"items[].price": "ignored"}),
    ],
    ids=["equal", "adds a field", "ignored"],
)
def test_a_candidate_that_agrees_leaves_shadow_by_itself(console, candidate, settings, fields):
    publish(console, candidate)
    start(**QUICK, **settings)
    traffic(console, 19)
    assert shown(console)["verdict"]["calls_needed"] == 1
    traffic(console, 1)

    left = shown(console)
    assert (left["shadow"], left["percent"], left["verdict"]["status"]) == (False, 10, "collecting")
    assert left["timeline"][-1]["text"] == "Left shadow, and went to 10%."
    assert statuses(left) == {"at": "varies"} | fields
    repeats = Call.objects.filter(source="test").count()
    traffic(console, 3)
    assert Call.objects.filter(source="test").count() == repeats


def test_a_crashing_candidate_is_never_given_users_even_with_a_fallback(console):
    console.publish("spare", prices(), effects="read")
    publish(console, CRASH, fallback="spare")
    start(**QUICK | {"auto": False})
    assert traffic(console, 20) == {"1.0.0"}
    assert shown(console)["verdict"]["status"] == "worse"
    api = console.api("operator")
    for change in ({"shadow": False}, {"percent": 10}):
        assert api.patch("/skills/echo/rollout", json=change).json()["error"]["code"] == "FAILS_IN_SHADOW"

    api.patch("/skills/echo/rollout", json={"auto": True})
    ended = judged()
    assert (ended.state, ended.canary.rolled_back) == ("aborted", True)
    assert not Call.objects.filter(version="1.1.0").exclude(source="test").exists()


@pytest.mark.parametrize(
    ("stable", "candidate"),
    [
        ({"effects": "write"}, {"effects": "read"}),
        ({"effects": "read"}, {"effects": "idempotent"}),
        ({"effects": "read"}, {"effects": "read", "fallback": "writer"}),
    ],
)
def test_a_skill_that_may_write_is_refused_shadow_and_not_offered_it(console, stable, candidate):
    console.publish("writer", effects="write")
    console.publish(version="1.0.0", **stable)
    console.publish(version="1.1.0", **candidate)
    refused = console.api("operator").post("/skills/echo/rollout", json={"version": "1.1.0", "shadow": True})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "NOT_READ_ONLY")
    assert b"Begin in shadow" not in console.pages().get("/skills/echo/release/").content


@pytest.mark.parametrize("changed", ["echo", "spare"])
def test_shadowing_stops_when_an_operator_says_that_the_skill_or_its_fallback_writes(console, changed):
    console.publish("spare", effects="read")
    publish(console, prices(1.03), fallback="spare")
    start(**QUICK)
    configure_skill(changed, effects="write", actor=ADMIN)
    traffic(console, 3)
    assert not Call.objects.filter(source="test").exists()
    assert shown(console)["verdict"]["reason"].startswith("echo may write")


def test_a_workflow_is_shadowed_only_while_its_steps_read(console):
    console.publish("step", effects="read")
    for version in ("1.0.0", "1.1.0"):
        console.publish(code=None, version=version, workflow={"steps": [{"id": "first", "skill": "step"}]})
    start(**QUICK)
    traffic(console, 2)
    assert shown(console)["shadow_report"]["pairs"] == 2
    assert console.api().get("/skills/step/health").json()["calls"] == 2

    configure_skill("step", effects="write", actor=ADMIN)
    repeats = Call.objects.filter(source="test").count()
    traffic(console, 2)
    assert Call.objects.filter(source="test").count() == repeats
    # A shadow run that was under way when the step changed is stopped at that step.
    assert console.call("step", shadow=True)["error"]["code"] == "NOT_CALLABLE"


def test_a_shadow_call_takes_neither_the_slot_nor_the_worker_of_a_live_one(console):
    pid = "import os\ndef run(params):\n    return os.getpid()\n"
    publish(console, pid + "# The same.\n", pid, max_concurrency=1)
    start(**QUICK)
    traffic(console, 3)
    live = Call.objects.exclude(source="test").values_list("result", flat=True)
    repeats = Call.objects.filter(source="test", version="1.0.0").values_list("result", flat=True)
    assert len(set(live)) == 1
    assert repeats
    assert set(live).isdisjoint(repeats)


def test_live_calls_go_on_while_a_shadow_call_hangs(console):
    publish(console, "import time\ndef run(params):\n    time.sleep(60)\n", max_concurrency=1, timeout=100)
    start(**QUICK)
    console.call()
    slots = console.runtime.pipeline.slots
    eventually(lambda: slots.counts()[0]["echo (shadow)"])
    assert all(console.call()["success"] for _ in range(5))
    assert [+counts for counts in slots.counts()] == [{"echo (shadow)": 1}, {}]


def test_shadow_keeps_secrets_and_the_setting_that_logs_no_payloads(console):
    leak = "def run(params):\n    return {params['token']: %r, 'token': params['token']}\n"
    parameters = {"token": {"type": "string", "description": "A token.", "secret": True}}
    publish(console, leak % "after", leak % "before", parameters=parameters)
    configure_skill("echo", log_payloads=False, actor=ADMIN)
    start(**QUICK)
    traffic(console, 16, arguments={"token": "open-sesame"})

    held = shown(console)
    assert held["held"]
    stored = json.dumps([held["shadow_report"], held["changes"], *Rollout.objects.values()], default=str)
    logged = json.dumps([*Call.objects.values_list("arguments", "result", "flags")])
    assert not any(word in stored + logged for word in ("sesame", "before", '"after'))


def test_the_page_offers_shadow_and_an_operator_leaves_it_by_hand(console):
    publish(console, ECHO)
    pages = console.pages("operator")
    form = pages.get("/skills/echo/release/").context["form"]
    assert "checked" in str(form["shadow"])
    posted = {field.name: field.value() for field in form if field.value() not in (None, False, ())}
    confirm(pages, "/skills/echo/release/?version=1.1.0", posted)
    assert (release().shadow, release().percent) == (True, 0)
    assert b"Leave shadow" in pages.get(f"/releases/{release().pk}/").content

    confirm(pages, f"/releases/{release().pk}/operate/", {"action": "leave_shadow"})
    assert (release().shadow, release().percent) == (False, 10)
    again = console.api("operator").patch("/skills/echo/rollout", json={"shadow": True})
    assert again.json()["error"]["code"] == "NOT_IN_SHADOW"


def test_the_command_starts_in_shadow_and_leaves_it(console):
    publish(console, ECHO)
    assert "running in shadow" in console.command("rollout", "start", "echo", "1.1.0", "--shadow").stdout
    assert "running at 10%" in console.command("rollout", "set", "echo", "--no-shadow").stdout


def test_two_servers_pool_their_pairs_and_hold_the_release(console):
    publish(console, prices(1.03))
    start(**QUICK)
    headers = {"Authorization": f"Bearer {console.key('agent')}"}
    with served(console.environment()) as other:
        traffic(console, 8)
        for _ in range(8):
            answer = httpx2.post(
                f"{other.url}/api/v1/skills/echo/invoke", json={}, headers=headers, trust_env=False, timeout=60
            )
            assert answer.json()["version"] == "1.0.0"
        eventually(lambda: judged().shadow_evidence["pairs"] == 16, 120)
    assert judged().held
