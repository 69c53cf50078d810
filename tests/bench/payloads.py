"""What large payloads cost: the database's growth under the cap and the budget, and the memory that pages take.

The pages are measured on results that were logged whole, as a console that was upgraded holds them.
"""

import argparse
import os
import tempfile
import time
import tracemalloc

ROWS = [{"id": number, "name": "a row"} for number in range(39_000)]


def database_megabytes():
    from django.db import connection

    sqlite = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM skillapp_call")  # autovacuum would come within a minute
        cursor.execute(sqlite if connection.vendor == "sqlite" else "SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0] / 1e6


def log(calls, result, **fields):
    from skillapp.calllog.storage import write_records
    from tests.calllog.records import record

    for first in range(0, calls, 50):
        write_records(record(arguments={}, result=result(), **fields) for _ in range(min(50, calls - first)))


def growth(rounds):
    from skillapp.calllog.payload_budget import keep_to_budget

    before, text = database_megabytes(), os.urandom(500_000).hex()
    log(600, lambda: text)
    print(f"600 results of 1 MB add {database_megabytes() - before:.1f} MB.")
    os.environ["SKILL_CONSOLE_KEEP_PAYLOAD_BYTES"] = str(10**7)
    for size, calls in ((200_000, 50), (2000, 5000)):
        sizes, spent = [], 0.0
        for _ in range(rounds):
            log(calls, lambda size=size: os.urandom(size // 2).hex())
            began = time.process_time()
            keep_to_budget(seconds=600)
            spent += time.process_time() - began
            sizes.append(database_megabytes())
        print(
            f"Rounds of 10 MB in results of {size:,} bytes, with a budget of 10 MB: "
            f"{', '.join(f'{each:.1f}' for each in sizes)} MB. Keeping to it took {spent / rounds / calls * 1000:.3f} "
            "ms of this process's CPU for each call."
        )


def memory(actor):
    from django.test import Client

    from skillapp.access.actor import Role
    from skillapp.access.users import create_user
    from skillapp.calllog.export import Format, export_calls
    from skillapp.calllog.filters import CallFilter

    os.environ["SKILL_CONSOLE_MAX_LOGGED_BYTES"] = str(2**22)
    log(20, lambda: ROWS, skill="large", session_id="large")
    pages = Client(headers={"host": "localhost"})
    user = create_user("viewer", Role.VIEWER, os.urandom(12).hex(), actor=actor)
    pages.force_login(user, "django.contrib.auth.backends.ModelBackend")

    def page(address):
        assert pages.get(address).status_code == 200

    for name, work in {
        "A session's page": lambda: page("/sessions/large/"),
        "The list of calls": lambda: page("/calls/?skill=large"),
        "An export": lambda: sum(map(len, export_calls(CallFilter(skill="large"), Format.JSONL, actor=actor))),
    }.items():
        work()
        tracemalloc.start()
        work()
        print(f"{name}, with 20 results of 1 MB: a peak of {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB.")
        tracemalloc.stop()


def main(rounds):
    from skillapp.cli.home import open_home

    with tempfile.TemporaryDirectory() as home:
        os.environ["SKILL_CONSOLE_HOME"] = home
        actor = open_home()
        if rounds:
            growth(rounds)
        memory(actor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    main(**vars(parser.parse_args()))
