"""Real workers for tests, with no database: write a skill in a few lines and call it."""

import asyncio
import io
import json
import tarfile
import textwrap
import time
import zipfile

import psutil

from skillapp.execution.attempt import Code, Job
from skillapp.execution.options import WorkerOptions
from skillapp.execution.pool import WorkerPool
from skillapp.spec.files import digest_of_files
from skillapp.spec.model import Entry, SkillSpec

PATIENT = 60


def python_skill(source, *, files=None, name="demo", file="main.py", style="params", entry="run", roots=("",), **spec):
    texts = {file: source, **(files or {})}
    content = {path: textwrap.dedent(text).encode() if isinstance(text, str) else text for path, text in texts.items()}
    entry = Entry(file=file, style=style, name=entry, roots=roots)
    spec = SkillSpec(name=name, description="A test", kind="python", entry=entry, **spec)
    return Code(digest_of_files(content), spec, lambda: content)


class Workers:
    """A pool with a loop of its own, for tests that are not `async`."""

    def __init__(self, cache, loop_factory=None, **options):
        self.runner = asyncio.Runner(loop_factory=loop_factory)
        self.pool = WorkerPool(cache, WorkerOptions(**options))

    def call(self, code, arguments=None, timeout=PATIENT, **job):
        return self.run(self.pool.run(Job(code, arguments or {}, timeout, **job)))

    def call_until(self, code, arguments, wanted):
        deadline = time.monotonic() + PATIENT
        while not wanted(reply := self.call(code, arguments)):
            assert time.monotonic() < deadline, reply
            time.sleep(0.01)

    def run(self, coroutine):
        return self.runner.run(coroutine)

    def until(self, condition):
        self.run(until(condition))

    def close(self):
        self.run(self.pool.close())
        self.runner.close()


async def until(condition):
    deadline = time.monotonic() + PATIENT
    while not condition():
        assert time.monotonic() < deadline, "It never happened"
        await asyncio.sleep(0.01)


def living(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]


def write_wheel(folder, name, version, source="", requires=()):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}\n{source}")
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def npm_archive(name, files, **manifest):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps({"name": name, "version": "1.0.0", **manifest}), **files}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()
