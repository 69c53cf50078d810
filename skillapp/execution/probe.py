"""Loads a skill's code in a throwaway worker, so that code which cannot load is refused when it is published."""

import selectors
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillapp.config.message import Message, joined
from skillapp.execution.code_cache import draft_folder, write_files
from skillapp.execution.environments import Environments, NotReady
from skillapp.execution.node import node_packages_of
from skillapp.execution.options import WorkerOptions
from skillapp.execution.process import Launch, WorkerProcess, read_message
from skillapp.execution.requirements import read_requirements
from skillapp.execution.worker.frames import HEADER, length_of
from skillapp.spec.diagnostics import Problem, Unloadable
from skillapp.spec.files import Files, digest_of_files
from skillapp.spec.model import Entry, FileEntry, SkillSpec

STAND_IN = "1"
"""Stands in for a secret or variable that code reads as it loads. The real one may come only after publishing."""
MOST_STAND_INS = 20
MOST_REMEMBERED = 10_000


class Probe:
    """Its methods block, and any thread may call them."""

    def __init__(self, cache: Path, options: WorkerOptions, *, allow_builds: bool = False) -> None:
        self._cache = cache.resolve()
        self._options = options
        self._allow_builds = allow_builds
        self._environments = Environments(self._cache, self._options)
        self._loaded: dict[tuple[Any, ...], dict[str, Any]] = {}

    def describe_class(self, files: Files, entry: Entry, requirements: str) -> dict[str, Any]:
        # Whether it may use the network is among the things not yet known, and most skills may.
        secrets = dict.fromkeys(entry.secrets if isinstance(entry, FileEntry) else (), STAND_IN)
        answer = self._load(files, requirements, Launch(self._cache, entry, None, secrets, describe=True))
        described = answer["described"] if isinstance(answer.get("described"), dict) else {}
        return described | {"variables": answer["variables"]} if isinstance(entry, FileEntry) else described

    def try_entry(self, files: Files, spec: SkillSpec, environment: Mapping[str, str] | None = None) -> Any:
        """Installs the requirements and imports the entry point. Returns its signature, or raises `Unloadable`."""
        assert spec.entry
        given = {**dict.fromkeys(spec.secrets, STAND_IN), **(environment or {})}
        code = {path: content for path, content in files.items() if path != spec.definition or path.endswith(".py")}
        key = (digest_of_files(code), spec.entry, spec.requirements, spec.memory_mb, spec.network, hash(str(given)))
        # A program may be installed or removed while the skill's files stay the same.
        known = None if spec.entry.command else self._loaded.get(key)
        if known is None or spec.requirements:
            launch = Launch(self._cache, spec.entry, None, given, spec.memory_mb, spec.network, trial=True)
            answer = self._load(files, spec.requirements, None if known else launch)
            if len(self._loaded) >= MOST_REMEMBERED:
                self._loaded.clear()
            known = self._loaded[key] = known or answer
        return known.get("signature")

    def install(self, files: Files, spec: SkillSpec) -> None:
        """Installs a skill's packages and runs none of its code. It may raise `Unloadable`."""
        self._load(files, spec.requirements, None, spec.entry)

    def _load(
        self, files: Files, requirements: str, launch: Launch | None, entry: Entry | None = None
    ) -> dict[str, Any]:
        """Installs the requirements and, given a `launch`, imports the code."""
        try:
            with draft_folder(self._cache / "code") as folder:
                write_files(folder, files)
                packages = self._environments.install(read_requirements(folder, requirements), self._allow_builds)
                listed = node_packages_of(folder, launch.entry if launch else entry)
                node_packages = self._environments.install(listed, self._allow_builds)
                if launch is None:
                    return {}
                return self._import(replace(launch, folder=folder, packages=packages, node_packages=node_packages))
        except NotReady as error:
            raise Unloadable(Problem("error", joined(*error.args))) from None
        except OSError as error:
            raise Unloadable(
                Problem("error", Message("The console could not try the skill's code: {error}", error=error))
            ) from None

    def _import(self, launch: Launch) -> dict[str, Any]:
        given = launch.environment
        for _ in range(MOST_STAND_INS):
            answer = self._ask_worker(launch)
            if answer.get("loaded"):
                return answer | {"variables": [name for name in launch.environment if name not in given]}
            if not answer.get("variable"):
                break
            launch = replace(launch, environment={**launch.environment, str(answer["variable"]): STAND_IN})
        raise Unloadable(_problem(answer, launch))

    def _ask_worker(self, launch: Launch) -> dict[str, Any]:
        process = WorkerProcess(launch, self._options)
        answer = None
        try:
            with suppress(ConnectionError):
                answer = _first_message(process, self._options.load_seconds)
        except TimeoutError:
            answer = {
                "reason": Message(
                    "it was still running after {load_seconds:g} s", load_seconds=self._options.load_seconds
                ),
                "slow": True,
            }
        finally:
            ending = process.end(died=answer is None)
            printed = process.output.take()
            process.output.close()
            process.channel.close()
        return answer or {"reason": process.passed_limit or f"{ending} {printed[-500:]}".strip()}


def _first_message(process: WorkerProcess, seconds: float) -> dict[str, Any] | None:
    deadline = time.monotonic() + seconds
    process.channel.settimeout(seconds)
    process.channel.sendall(process.setup)
    received = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.channel, selectors.EVENT_READ)
        selector.register(process.output.descriptor, selectors.EVENT_READ)
        while len(received) < HEADER + length_of(received):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            for ready, _ in selector.select(left):
                if ready.fileobj is not process.channel:
                    if not process.output.read():
                        selector.unregister(ready.fileobj)
                elif (chunk := process.channel.recv(1 << 16)) and len(received) < process.largest_message:
                    received += chunk
                else:
                    return None
    return read_message(received[HEADER:])


def _problem(answer: dict[str, Any], launch: Launch) -> Problem:
    reason, fix = str(answer.get("reason", "")).rstrip("."), str(answer.get("fix", ""))
    if answer.get("slow"):
        fix = Message("Move slow work into the entry point.")
    elif reason.startswith("MemoryError"):
        fix = Message("Raise memory_mb, which is {memory_mb}.", memory_mb=launch.memory_mb)
    line = answer["line"] if type(answer.get("line")) is int else None
    file = str(answer.get("file") or launch.entry.file)
    return Problem("error", Message("The code cannot be imported: {reason}.", reason=reason), file, line, fix=fix)
