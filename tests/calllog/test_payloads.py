"""The cap on one logged payload, the disk budget, and what reads a payload that is not whole."""

import json
import re
import time
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from skillapp.calllog.otlp.revisions import logged_record, replace_calls
from skillapp.calllog.payload_budget import keep_to_budget, payload_use
from skillapp.calllog.periods import DAY, HOUR
from skillapp.calllog.record import Source
from skillapp.calllog.retention import delete_expired
from skillapp.calllog.samples import LoggedSamples
from skillapp.calllog.storage import write_records
from skillapp.gates.cases.saved import draft_case
from skillapp.models.calls import Call, Rollup
from skillapp.releases.observations import stable_results
from skillapp.results.shortening import REMOVED, Shortened
from tests.calllog.otlp.receiver import sender
from tests.calllog.otlp.spans import tool
from tests.calllog.records import record
from tests.console import TEXT

CAP = 1024
LONG = "订单 " * 400
PIN = {"pin": {"type": "string", "description": "A PIN.", "secret": True}}
REPEAT = "def run(params):\n    return {'text': params['text'] * 2000, 'end': %s}\n"


@pytest.fixture(autouse=True)
def small_cap(monkeypatch):
    monkeypatch.setenv("SKILL_CONSOLE_MAX_LOGGED_BYTES", str(CAP))


@pytest.fixture
def budget(monkeypatch):
    def keep(size):
        monkeypatch.setenv("SKILL_CONSOLE_KEEP_PAYLOAD_BYTES", str(size))
        keep_to_budget(seconds=600)
        return payload_use().bytes

    return keep


def thousand(**fields):
    """A call whose payloads take 1,000 bytes."""
    return record(arguments={}, result="x" * 994, **fields)


def whole():
    return [result != REMOVED for result in Call.objects.order_by("at").values_list("result", flat=True)]


def test_callers_get_the_whole_result_and_every_reader_is_told_that_the_log_has_not(console, budget):
    console.publish()
    api, pages, body = console.api(), console.pages(), {"arguments": {"text": LONG}, "session_id": "s"}
    for headers in ({"Idempotency-Key": "a"}, {"Idempotency-Key": "a"}):
        answer = api.post("/skills/echo/invoke", json=body, headers=headers).json()
        assert answer["data"] == {"text": LONG}
    call_id, text = answer["call_id"], json.dumps({"text": LONG}, separators=(",", ":"))
    addresses = (f"/calls/{call_id}/", "/calls/", "/sessions/s/", "/playground/?skill=echo")
    shortened = {"removed": False, "bytes": len(text), "start": text[: CAP - 48]}
    for note, said in [
        (shortened, r"too large to log whole: 5\.1.KB|\(shortened from 5\.1.KB\)"),
        ({"removed": True, "bytes": None, "start": ""}, "within its disk budget|removed from the log"),
    ]:
        shown, line = api.get(f"/calls/{call_id}").json(), json.loads(api.get("/logs").text)
        assert (shown["arguments"], shown["result"], shown["masked"]) == (None, None, True)
        assert shown["shortened"] == {"arguments": note, "result": note}
        assert (line["params"], line["result"], line["shortened"]) == (None, None, {"params": note, "result": note})
        assert [at for at in addresses if not re.search(said, pages.get(at).text)] == []
        assert ("订单 订单" in pages.get("/sessions/s/").text) is not note["removed"]
        assert "Type them again" in pages.get(f"/playground/?call={call_id}").text
        assert pages.get(f"/calls/{call_id}/case/").status_code == 409
        budget(1)
    assert api.post("/skills/echo/invoke", json=body, headers=headers).json()["data"] == {"text": LONG}
    stored = api.post("/skills/echo/invoke", json=body, headers={"Prefer": "respond-async"}).json()["call_id"]
    console.run_job("background-calls")
    assert api.get(f"/calls/{stored}/result?wait=30").json()["data"] == {"text": LONG}
    assert isinstance(Call.objects.get(id=stored).result, Shortened)
    small = api.get(f"/calls/{console.call(arguments={'text': 'a'})['call_id']}").json()
    assert (small["result"], small["shortened"], small["masked"]) == ({"text": "a"}, None, False)


def test_no_cut_leaves_a_part_of_a_secret(console):
    console.publish(code="def run(params):\n    return params['text'] + params['pin'] * 40\n", parameters=TEXT | PIN)
    for length in range(CAP - 70, CAP - 45, 3):
        console.call(arguments={"text": "." * length, "pin": "QZQZQZQZQZQZQZQZQZQZ"})
    starts = [result.start for result in Call.objects.values_list("result", flat=True)]
    assert "[masked]" in starts[0]
    assert not re.search("[QZ]", "".join(starts))


def test_imports_and_traces_obey_the_cap_and_an_export_keeps_its_marks(console):
    api = console.api()
    line = {"timestamp": time.time(), "skill_name": "orders", "result_status": "ok", "result": {"text": LONG}}
    failed = line | {"result_status": "fault", "error": "e" * 5000}
    assert api.post("/logs", content=f"{json.dumps(line)}\n{json.dumps(failed)}").json()["imported"] == 2
    sender(console)(tool(arguments={"text": LONG}, result={"text": LONG}))
    assert [type(call.result) for call in Call.objects.all()] == [Shortened] * 3
    assert Call.objects.get(outcome="fault").error["message"] == f"{'e' * CAP}…"
    size = Call.objects.first().result.bytes
    for format in ("jsonl", "csv"):
        exported = api.get(f"/logs?skill=orders&outcome=ok&format={format}").text.replace("orders", format)
        assert api.post("/logs", content=exported.encode()).json()["imported"] == 1
        assert Call.objects.get(skill=format).result == Shortened(size)


def test_a_replay_compares_a_shortened_result_by_its_digest_and_skips_what_it_cannot_send(console, budget):
    console.publish(code=REPEAT % "1", effects="read")
    number = console.publish(code=REPEAT % "1 + (params['text'] == 'b')", effects="read")
    for text in ("a", "b", "c" * CAP):
        console.call(arguments={"text": text})

    def replayed():
        report = console.api().post(f"/skills/echo/versions/{number}/replay", json={"max_changed": 0}).json()
        return report["passed"], {kind: count for kind, count in report["counts"].items() if count}

    assert replayed() == (False, {"same": 1, "changed": 1, "masked": 1})
    assert "outcome: ok" in draft_case(Call.objects.earliest("seq"))
    budget(1)
    assert replayed()[1] == {"masked": 3}


def test_a_profile_is_learned_from_what_comes_before_the_cut(db):
    write_records(
        [
            record(arguments={}, result={"rows": [{"id": 12345, "note": "n" * 300}] * 9, "total": 9}),
            record(arguments=REMOVED, result=REMOVED),
            record(arguments={"text": LONG}, result=1),
            record(arguments={}, result=None),
        ]
    )
    samples = LoggedSamples("orders", "")
    leading = {"rows": [{"id": 12345, "note": "n" * 300}] * 2}
    assert [sample[1:3] for sample in samples.newest_first()] == [({}, None), (None, 1), ({}, leading)]
    assert (samples.count_after(0), stable_results("orders", "1.0.0")) == (3, [1])


def test_over_the_budget_the_oldest_payloads_go_and_the_calls_and_their_figures_stay(db, budget):
    now = time.time()
    write_records(thousand(at=now - age * HOUR / 2) for age in range(10))
    figures = [*Rollup.objects.order_by("pk").values()], [*Call.objects.order_by("pk").values("seq", "id", "at")]
    assert (budget(10_000), whole()) == (10_000, [True] * 10)
    assert (budget(6_500), whole()) == (6_000, [False] * 4 + [True] * 6)
    assert figures == (
        [*Rollup.objects.order_by("pk").values()],
        [*Call.objects.order_by("pk").values("seq", "id", "at")],
    )
    # History that is imported later pushes out nothing newer.
    write_records([thousand(at=now - 9 * HOUR / 2 - 1), old := thousand(at=now - 1, source=Source.IMPORT)])
    assert (budget(7_000), whole()) == (7_000, [False] * 5 + [True] * 7)
    replace_calls([logged_record(old.id)], old)
    assert (budget(7_000), whole()) == (7_000, [False] * 5 + [True] * 7)
    delete_expired(now=now + 31 * DAY)
    assert payload_use().bytes == 0


def test_long_output_and_errors_count_and_go_too(db, budget):
    attempt = {"outcome": "fault", "code": "X", "message": "m", "detail": "d", "output": "o" * 5000, "run_ms": 3}
    error = {"code": "X", "message": "m" * 3000, "fields": [], "body": "b"}
    write_records([record(outcome="fault", arguments={}, context={"a": 1}, attempts=[attempt], error=error)])
    assert budget(10**6) > 8000
    assert budget(1) == 0
    call = Call.objects.get()
    assert (call.arguments, call.context, call.result) == (REMOVED, REMOVED, None)
    assert call.attempts == [attempt | {"detail": "", "output": ""}]
    assert call.error == {"code": "X", "message": f"{'m' * 200}…", "fields": []}


def test_what_was_logged_before_the_upgrade_stays_whole(console, budget):
    write_records(thousand() for _ in range(3))
    import_module("skillapp.migrations.0012_payload_budget").exempt_logged_calls(apps, None)
    write_records(thousand() for _ in range(3))
    assert (budget(1000), whole()) == (1000, [True, True, True, False, False, True])
    use = {"bytes": 1000, "budget_bytes": 1000, "cap_bytes": CAP, "exempt_calls": True}
    assert console.api().get("/status").json()["log"]["payloads"] == use
    assert "1000\xa0bytes of 1000\xa0bytes" in console.pages().get("/status/").text


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL's vacuum makes its room reusable")
def test_the_room_of_payloads_that_shared_a_page_is_used_again(db, budget):
    def pages_after(calls):
        write_records(record(arguments="x" * 1000, result="x" * 1000) for _ in range(calls))
        budget(100_000)
        with connection.cursor() as cursor:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()")
            return cursor.fetchone()[0]

    sizes = [pages_after(200) for _ in range(6)]
    assert (sizes[-1] - sizes[0]) / 1000 < 900, "each call's own row and index entries take about 600 bytes"


def test_pages_that_list_calls_read_no_whole_result(console):
    console.publish()
    call_id = console.call(arguments={"text": "a"}, session_id="s")["call_id"]
    pages = console.pages()
    for address in ("/", "/calls/", "/sessions/s/", f"/playground/?call={call_id}", "/skills/echo/", "/review/"):
        with CaptureQueriesContext(connection) as queries:
            assert pages.get(address, follow=True).status_code == 200
        assert [each for each in queries if re.search(r'(SELECT|,) "skillapp_call"."result"', each["sql"])] == []
