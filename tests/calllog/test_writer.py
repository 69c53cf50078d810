import asyncio
import time

import pytest
from django.db.models import Sum

from skillapp.calllog.storage import fitted, write_records
from skillapp.calllog.writer import LogWriter
from skillapp.models.calls import Call, Rollup
from tests.calllog.locks import locked_database
from tests.calllog.records import record

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def writer():
    writer = LogWriter(patience=0.2, retry_every=0.02, most_kept=5)
    yield writer
    writer.close()


def write(writer, *records):
    async def together():
        return await asyncio.gather(*map(writer.write, records))

    return asyncio.run(together())


def rolled_up(span=900):
    return Rollup.objects.filter(facet="outcome", span=span).aggregate(calls=Sum("calls"))["calls"]


def wait_until_writable(writer):
    while not writer.writable:
        time.sleep(0.01)


def test_a_call_is_in_the_log_and_the_rollups_when_write_returns(writer):
    assert write(writer, *(record(arguments={"n": n}) for n in range(700))) == [True] * 700
    assert [call.arguments["n"] for call in Call.objects.order_by("seq")] == list(range(700))
    assert rolled_up(900) == rolled_up(86400) == 700


def test_a_loop_that_is_never_idle_still_gets_its_calls_written(writer):
    async def beside_busy_work():
        writing = asyncio.create_task(writer.write(record()))
        while not writing.done():
            time.sleep(0.001)
            await asyncio.sleep(0)
        return writing.result()

    assert asyncio.run(beside_busy_work())


def test_a_call_that_cannot_wait_longer_is_answered_and_written_later():
    writer = LogWriter(patience=60)
    with locked_database():
        assert asyncio.run(writer.write(record(), 0.05)) is False
    writer.close()
    assert Call.objects.count() == 1


@pytest.mark.parametrize("odd", ["nul\0", "lone\ud800", "%s ? ' \"", "😀" * 5000], ids=["nul", "lone", "sql", "long"])
def test_no_text_fails_a_batch(writer, odd):
    error = {"code": odd, "message": odd, "fields": [{"field": odd, "kind": odd}]}
    names = dict.fromkeys(("session_id", "user_id", "caller", "version", "query", "parent_id", "step"), odd)
    strange = record(odd, "invalid", error=error, arguments={odd: odd}, turn=10**30, latency_ms=float("nan"), **names)
    assert write(writer, record(), strange) == [True, True]
    assert Call.objects.get(session_id=fitted(odd)).arguments == {odd: odd}


def test_long_ids_stay_apart():
    assert fitted("x" * 300 + "a") != fitted("x" * 300 + "b")


def test_a_broken_record_fails_alone(writer):
    assert write(writer, record(), record(at=1e30), record()) == [True, False, True]
    assert writer.writable


def test_a_record_written_twice_counts_once_and_another_call_under_its_id_is_kept():
    first = record()
    write_records([first])
    write_records([first, first, record(id=first.id, at=first.at + 5)])
    assert Call.objects.count() == rolled_up() == 2


def test_trial_calls_are_logged_but_not_counted():
    write_records([record(source="playground"), record(source="test")])
    assert (Call.objects.count(), Rollup.objects.count()) == (2, 0)


def test_calls_are_kept_while_the_database_is_locked_and_written_when_it_is_not(writer):
    with locked_database():
        assert write(writer, record()) == [False]
        assert not writer.writable
        assert write(writer, record()) == [False]
    wait_until_writable(writer)
    assert write(writer, record()) == [True]
    assert Call.objects.count() == rolled_up() == 3


def test_only_so_many_calls_are_kept(writer):
    with locked_database():
        write(writer, *(record(turn=turn) for turn in range(20)))
    writer.close()
    assert 5 <= Call.objects.count() < 20
    assert Call.objects.filter(turn=19).exists()


def test_close_drains_calls_whose_callers_have_gone(writer):
    async def abandon():
        tasks = [asyncio.create_task(writer.write(record())) for _ in range(50)]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()

    asyncio.run(abandon())
    writer.close()
    assert Call.objects.count() == 50
    assert write(writer, record()) == [False]
