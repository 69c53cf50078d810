"""Fills a home folder with a large made-up call log, for other benchmarks to serve.

python -m tests.bench.big_log FOLDER [--calls 5000000]

`log_size`, `log_background` and `scale` take the same FOLDER, in any order, and fill it if it is new.

Every call is drawn independently, so a larger log also has denser rollups, as a real one would. Rows go straight into
SQLite, because the log's own writer would take many minutes. `log_counts.py` checks that both give the same rollups.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy


def skill_names(count):
    """The busiest first: skill n gets calls in proportion to 1 / (n + 1)."""
    return [f"skill_{number:02d}" for number in range(count)]


ROOT = Path(__file__).resolve().parents[2]
SKILLS = skill_names(50)
DAYS = 28
VERSIONS = {"1.0.0": 0.9, "1.1.0": 0.1}
CALLERS = {"agent-a": 0.6, "agent-b": 0.3, "agent-c": 0.1}
OUTCOMES = {"ok": 0.93, "declined": 0.03, "invalid": 0.025, "fault": 0.01, "timeout": 0.003, "refused": 0.002}
KINDS_PER_SKILL = len(VERSIONS) * len(CALLERS) * len(OUTCOMES)


def big_home(folder, calls=5_000_000, skills=50, called=None):
    """`folder`, as a home with that many calls in the last 28 days. One that was filled today is used again.

    The calls go to the first `called` skills, or to all. A console that opens the home applies newer migrations.
    """
    folder, size = Path(folder), {"calls": calls, "skills": skills, "called": called or skills}
    stamp = folder / "big-log.json"
    if stamp.exists():
        made = json.loads(stamp.read_text())
        if made["size"] != size:
            sys.exit(f"{folder} was filled with {made['size']}. Ask for the same, or name another folder.")
        if time.time() - made["at"] < 86_400:
            return folder
        shutil.rmtree(folder)
    options = [f"--{name}={number}" for name, number in size.items()]
    subprocess.run([sys.executable, "-m", "tests.bench.big_log", folder, *options], cwd=ROOT, check=True)
    return folder


def add_skills(home, tools):
    """Publishes a Python skill for each tool, unless that was done in an earlier run."""
    if not (done := Path(home, f"{len(tools)}-skills")).exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as other:
            other.submit(publish_skills, home, tools).result()
        done.touch()


def copy_of(home, name):
    """For a benchmark that changes the log or the skills, so that the home can serve the others. It is kept."""
    copy = home / "copies" / name
    if not copy.exists():
        shutil.copytree(home, copy, symlinks=True, ignore=shutil.ignore_patterns("copies"))
    return copy


def open_home_at(folder):
    """Loads Django on that folder's SQLite database, whatever the environment names."""
    from skillapp.cli.home import open_home

    os.environ["SKILL_CONSOLE_HOME"] = str(folder)
    os.environ.pop("SKILL_CONSOLE_DATABASE_URL", None)
    return open_home()


def kinds_of_call(skills=SKILLS):
    """A record for each combination of skill, version, caller and outcome, and how likely each is."""
    from skillapp.calllog.record import CallRecord, Outcome, Source

    records, weights = [], []
    for (rank, skill), version, caller, outcome in product(enumerate(skills, 1), VERSIONS, CALLERS, OUTCOMES):
        fields = [{"field": "text", "kind": "type", "message": "text must be a string."}] * (outcome == "invalid")
        error = {"code": outcome.upper(), "message": "A made-up failure.", "fields": fields}
        record = CallRecord("", 0, skill, Source.API, Outcome(outcome), version, "stable", caller=caller)
        record.arguments, record.query = {"text": "a made-up argument"}, "A made-up request"
        record.result, record.error = (record.arguments, None) if outcome == "ok" else (None, error)
        records.append(record)
        weights.append(VERSIONS[version] * CALLERS[caller] * OUTCOMES[outcome] / rank)
    return records, numpy.array(weights) / sum(weights)


def draw(calls, weights, now):
    """Each call's time, kind and latency, earliest first."""
    rng = numpy.random.default_rng(1)
    at = numpy.sort(rng.uniform(now - DAYS * 86_400, now, calls)).round(6)
    kind = rng.choice(len(weights), calls, p=weights)
    usual_ms = numpy.repeat(rng.uniform(20, 400, len(weights) // KINDS_PER_SKILL), KINDS_PER_SKILL)
    return at, kind, (usual_ms[kind] * rng.lognormal(0, 0.6, calls)).round(3)


def insert_calls(database, records, at, kind, latency):
    from skillapp.calllog.storage import CALL_COLUMNS, batch_of

    own = {
        "id": "printf('%012x%020x', CAST(?1 * 1000 AS INTEGER), ?4)",
        "at": "datetime(CAST(?1 AS INTEGER), 'unixepoch') || substr(printf('%.6f', ?1), -7)",
        "latency_ms": "?3",
        "session_id": "'session-' || (?4 / 5)",
    }
    names = [f'"{column}"' for column in CALL_COLUMNS]
    database.execute(f"CREATE TEMP TABLE kinds (kind INTEGER PRIMARY KEY, {','.join(names)})")
    rows = [(number, *row) for number, row in enumerate(batch_of(records).calls)]
    database.executemany(f"INSERT INTO kinds VALUES ({','.join('?' * len(rows[0]))})", rows)
    values = ",".join(own.get(column, name) for column, name in zip(CALL_COLUMNS, names, strict=True))
    statement = f"INSERT INTO skillapp_call ({','.join(names)}) SELECT {values} FROM kinds WHERE kind = ?2"
    database.executemany(statement, zip(at.tolist(), kind.tolist(), latency.tolist(), range(len(at)), strict=True))


def rollup_rows(records, at, kind, latency):
    from skillapp.calllog.facets import BIN_RATIO, counted_in, counted_latency, traits_of

    keys = [{key[2]: key for key in counted_in(record, traits_of(record))} for record in records]
    timed = numpy.array([counted_latency(replace(record, latency_ms=1)) is not None for record in records])[kind]
    amounts = at, timed, latency * timed
    for facet in sorted({facet for each in keys for facet in each}):
        names = sorted({each[facet] for each in keys if facet in each})
        places = {name: place for place, name in enumerate(names)}
        index = numpy.array([places[each[facet]] if facet in each else -1 for each in keys])[kind]
        yield from _grouped(names, index, *amounts)
    bins = numpy.floor(numpy.log(latency) / numpy.log(BIN_RATIO)).astype(int)
    numbers = range(bins.min(), bins.max() + 1)
    skills = [record.skill for record in records[::KINDS_PER_SKILL]]
    names = [(*version, "latency", str(number), "") for version in product(skills, VERSIONS) for number in numbers]
    index = kind // (len(CALLERS) * len(OUTCOMES)) * len(numbers) + bins - numbers[0]
    yield from _grouped(names, numpy.where(timed, index, -1), *amounts)


def _grouped(names, index, at, timed, total_ms):
    """The rows of one facet. `index` gives each call's place in `names`, or -1."""
    from skillapp.calllog.facets import LIFETIME, LIFETIME_FACETS, SPANS

    order = numpy.argsort(index, kind="stable")[numpy.count_nonzero(index < 0) :]
    if not len(order):
        return
    index, at, timed, total_ms = index[order], at[order], timed[order].astype(int), total_ms[order]
    for span in (*SPANS, LIFETIME) if names[0][2] in LIFETIME_FACETS else SPANS:
        start = (at // span * span if span else at * 0).astype(int)
        first = numpy.flatnonzero(numpy.diff(index, prepend=-1) | numpy.diff(start, prepend=-1))
        calls = numpy.diff(first, append=len(at))
        sums = calls, numpy.add.reduceat(timed, first), numpy.add.reduceat(total_ms, first)
        columns = index[first], start[first], *sums, at[first], at[first + calls - 1]
        for name, *rest in zip(*(column.tolist() for column in columns), strict=True):
            yield (*map(str, names[name]), span, *rest)


def insert_rollups(database, rows):
    from skillapp.calllog.storage import ROLLUP_COLUMNS

    names = ",".join(f'"{column}"' for column in ROLLUP_COLUMNS)
    database.execute(f"CREATE TEMP TABLE rollups ({names})")
    database.executemany(f"INSERT INTO rollups VALUES ({','.join('?' * len(ROLLUP_COLUMNS))})", rows)
    # In the order in which a running console would have made them, so that they lie on disk as its rows do.
    database.execute(f"INSERT INTO skillapp_rollup ({names}) SELECT * FROM rollups ORDER BY first_at")


def publish_skills(home, tools):
    """The first is published. The rest are copies of its rows, since publishing 10,000 takes many minutes."""
    actor = open_home_at(home)

    from django.db.models import OuterRef, Subquery

    from skillapp.models.catalog import Skill, Version
    from skillapp.publishing.publish import publish_tree
    from skillapp.publishing.publisher import PublishOptions
    from skillapp.spec.model import name_key
    from skillapp.spec.sources.tree import Tree
    from tests.console import skill_files

    first, *others = tools
    files = {path: text.encode() for path, text in skill_files(**first).items()}
    [result] = publish_tree(Tree(files), PublishOptions(), actor=actor)
    assert result.stable, f"{result.name} is {result.status}: {' '.join(map(str, result.problems))}"
    skill, version = Skill.objects.filter(name=result.name), Version.objects.filter(skill__name=result.name)
    skill, version = (rows.values().get() | {"id": None} for rows in (skill, version))
    specs = [version["spec_json"] | {"description": f"The {tool['name']} test skill."} | tool for tool in others]
    skills = Skill.objects.bulk_create(
        Skill(**skill | {"name": spec["name"], "key": name_key(spec["name"]), "description": spec["description"]})
        for spec in specs
    )
    Version.objects.bulk_create(
        Version(**version | {"skill_id": row.pk, "spec_json": spec, "warnings": []})
        for row, spec in zip(skills, specs, strict=True)
    )
    own = Version.objects.filter(skill=OuterRef("pk")).values("pk")
    Skill.objects.filter(stable=skill["stable_id"]).update(stable=Subquery(own))


def fill(folder, calls, skills, called):
    from django.db import connection

    if (folder / "console.sqlite3").exists():
        sys.exit(f"{folder} already has a database. Name a new folder.")
    publish_skills(folder, [{"name": name} for name in skill_names(skills)])
    connection.close()
    now, (records, weights) = time.time(), kinds_of_call(skill_names(called))
    drawn = draw(calls, weights, now)
    database = sqlite3.connect(folder / "console.sqlite3")
    database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-1000000")
    tables = "tbl_name IN ('skillapp_call', 'skillapp_rollup')"
    indexes = database.execute(f"SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql > '' AND {tables}")
    indexes = indexes.fetchall()
    database.executescript("".join(f"DROP INDEX {name};" for name, _ in indexes))
    insert_calls(database, records, *drawn)
    insert_rollups(database, rollup_rows(records, *drawn))
    database.executescript("".join(f"{statement};" for _, statement in indexes) + "PRAGMA journal_mode=WAL")
    database.execute("UPDATE skillapp_skill SET created_at = datetime(created_at, ?)", [f"-{DAYS} days"])
    # As if a running console had counted their payloads, which are far below its budget.
    database.execute("REPLACE INTO skillapp_payloadcount (id, exempt_to, counted_to) VALUES (1, 0, ?)", [calls])
    database.commit()
    database.close()
    size = {"calls": calls, "skills": skills, "called": called}
    (folder / "big-log.json").write_text(json.dumps({"size": size, "at": now}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=5_000_000)
    parser.add_argument("--skills", type=int, default=len(SKILLS))
    parser.add_argument("--called", type=int, help="how many of the skills get calls; by default all")
    options = parser.parse_args()
    fill(options.folder.resolve(), options.calls, options.skills, options.called or options.skills)
    print(f"{options.calls:,} calls are in {options.folder}, after {time.process_time():.0f} s of CPU.")
