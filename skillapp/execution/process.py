"""Starts and ends one worker process. Everything here but `halt`, `begin_calls` and `has_its_folders` blocks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillapp.config.message import Message
from skillapp.execution import sandbox
from skillapp.execution.environments import NotReady
from skillapp.execution.node import find_node, node_paths
from skillapp.execution.options import WorkerOptions
from skillapp.execution.output import Output
from skillapp.execution.watchdog.client import Watch, watchdog_for
from skillapp.execution.watchdog.scheduling import heavy_cores, usable_cores
from skillapp.execution.worker import program
from skillapp.execution.worker.frames import frame, to_json
from skillapp.spec.model import Entry

ROOM_AROUND_RESULT = 1 << 18
"""Bytes that a worker's message may have beyond the result itself."""
_BUBBLEWRAP_PROCESSES = 2

# The path is taken away again, so that a skill's own `console` or `skills` package is not mistaken for ours.
# Importing the program here leaves its bytecode, which a sandboxed worker cannot write and would compile each time.
_BOOT = (
    f"import sys;sys.path.append(sys.argv[1]);from {program.__name__} import main;sys.path.pop();"
    "main(int(sys.argv[2]),int(sys.argv[3]))"
)


@dataclass(frozen=True)
class Launch:
    folder: Path
    entry: Entry
    packages: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int = 1024
    network: bool = True
    describe: bool = False
    trial: bool = False
    """The worker says how its entry point can be called."""
    aside: bool = False
    """The worker starts away from the core that is kept for the server and to quick calls."""
    node_packages: Path | None = None
    """The folder that `Environments` made of a `NodePackages`."""
    returns_files: bool = True
    skill: str = ""
    """The name that its memory counts under in the budget."""

    @property
    def programs(self) -> bool:
        """The worker starts other programs. It sees Node, and its memory limit leaves out what is only reserved."""
        return bool(self.entry.command)


class WorkerProcess:
    """bubblewrap ends a sandbox when the thread that started it ends, so make this on one that outlasts it."""

    def __init__(self, launch: Launch, options: WorkerOptions) -> None:
        isolation = sandbox.isolation_in_force(options)
        if isolation.blocked:
            raise NotReady(
                Message("Python skills cannot run, because the console's sandbox is not working."), isolation.reason
            )
        self._sandboxed, self._watchdog = isolation.sandboxed, watchdog_for(options)
        self.largest_message = options.limits.result_bytes + ROOM_AROUND_RESULT
        wrapper = _aside_command() if launch.aside else []
        if launch.programs:
            options = _with_folders(options, launch.entry)
        self.setup = frame(to_json(self._setup(launch, options) | {"limits_scratch": isolation.limits_scratch}))
        """The first message. Secrets travel in it, since a process's first environment can be read from outside."""
        if launch.node_packages and not isolation.sandboxed:
            _link_node_modules(launch.folder, launch.node_packages)
        if isolation.sandboxed:
            wrapper += sandbox.sandbox_command(
                isolation,
                options,
                launch.folder,
                launch.packages,
                network=launch.network,
                memory_mb=launch.memory_mb,
                node_packages=launch.node_packages,
            )
        output = self._spawn(wrapper, launch, options)
        self.output = Output(output, options.limits.output_bytes, launch.environment.values())

    @property
    def passed_limit(self) -> str:
        """Once it has ended, this says for which limit the watchdog ended it, if it did."""
        return self._watchdog.explain(self.watch)

    def begin_calls(self) -> None:
        self._watchdog.loaded(self.watch)

    def has_its_folders(self) -> bool:
        """False once its code or its packages have been deleted or moved, even if they have been made again."""
        try:
            return all(os.path.samestat(folder.stat(), found) for folder, _, found in self._folders)
        except OSError:
            return False

    def halt(self) -> None:
        """Stops the worker at once. Outside a sandbox it is only frozen, until `end` finds its children."""
        self._signal_group(signal.SIGKILL if self._sandboxed else signal.SIGSTOP)

    def end(self, died: bool = False) -> str:
        """Kill the worker and all that it started. Returns how it ended, which matters if it `died` by itself."""
        if not self._sandboxed:
            self._kill_descendants()
        elif died:
            # Its exit status comes by way of the sandbox, a moment later.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.3)
        self._signal_group(signal.SIGKILL)
        os.close(self._lifeline)
        for _, descriptor, _ in self._folders:
            os.close(descriptor)
        self._watchdog.forget(self.watch)
        status = self._process.wait()
        self._remove_temporary_folder()
        return self.passed_limit or _describe_exit(status, self._sandboxed)

    def _spawn(self, wrapper: list[str], launch: Launch, options: WorkerOptions) -> int:
        with ExitStack() as theirs, ExitStack() as ours:
            self.channel, far_channel = socket.socketpair()
            ours.enter_context(self.channel)
            theirs.enter_context(far_channel)
            far_lifeline, self._lifeline = os.pipe()
            ours.callback(os.close, self._lifeline)
            theirs.callback(os.close, far_lifeline)
            output, far_output = os.pipe()
            ours.callback(os.close, output)
            theirs.callback(os.close, far_output)
            self._folders: list[tuple[Path, int, os.stat_result]] = []
            for folder in filter(None, (launch.folder, launch.packages, launch.node_packages)):
                # While it is held open, a new folder cannot be given its inode number.
                descriptor = os.open(folder, os.O_RDONLY)
                ours.callback(os.close, descriptor)
                self._folders.append((folder, descriptor, os.fstat(descriptor)))
            self._temporary = "" if self._sandboxed else _temporary_folder()
            ours.callback(self._remove_temporary_folder)
            passed = (far_channel.fileno(), far_lifeline)
            python = [sys.executable, "-ISu", "-Xutf8", "-c", _BOOT, str(sandbox.CONSOLE_PACKAGE.parent)]
            self._process = subprocess.Popen(
                [*wrapper, *python, *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=far_output,
                stderr=far_output,
                pass_fds=passed,
                env=self._clean_environment(launch),
                start_new_session=True,
            )
            ours.callback(self._process.wait)
            ours.callback(self._signal_group, signal.SIGKILL)
            self.watch = Watch(self._terms(launch, options))
            self._watchdog.watch(self.watch)
            ours.pop_all()
        return output

    def _terms(self, launch: Launch, options: WorkerOptions) -> dict[str, Any]:
        return {
            "skill": launch.skill,
            "pid": self._process.pid,
            "memory": launch.memory_mb << 20,
            "processes": options.max_processes,
            "wrappers": _BUBBLEWRAP_PROCESSES if self._sandboxed else 0,
            "aside": launch.aside,
            "temporary": self._temporary,
            "mounts": sandbox.private_mounts(options) if self._sandboxed else [],
            "folder": str(launch.folder),
            "mounted_at": sandbox.SKILL_FOLDER,
        }

    def _remove_temporary_folder(self) -> None:
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)

    def _setup(self, launch: Launch, options: WorkerOptions) -> dict[str, Any]:
        return {
            "folder": sandbox.SKILL_FOLDER if self._sandboxed else str(launch.folder),
            "packages": self._packages(launch),
            "libraries": sandbox.libraries(),
            "entry": launch.entry.model_dump(),
            "environment": dict(launch.environment),
            "memory_mb": launch.memory_mb,
            "programs": launch.programs,
            "writable": list(map(str, options.writable)),
            "describe": launch.describe,
            "trial": launch.trial,
            "result_bytes": options.limits.result_bytes,
            "file_bytes": options.limits.file_bytes,
            "files": options.limits.files,
            "returns_files": launch.returns_files,
            "depth": options.limits.depth,
        }

    def _packages(self, launch: Launch) -> str:
        if launch.packages is None:
            return ""
        return sandbox.PACKAGES_FOLDER if self._sandboxed else str(launch.packages)

    def _clean_environment(self, launch: Launch) -> dict[str, str]:
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            # Each of these reserves address space per core, and the memory limit counts what is reserved.
            "MALLOC_ARENA_MAX": "2",
            "OPENBLAS_NUM_THREADS": "1",
        }
        if self._sandboxed:
            environment["HOME"] = "/tmp"
        if self._temporary:
            environment["TMPDIR"] = self._temporary
        if launch.programs and (node := find_node()):
            python, _, system = environment["PATH"].partition(":")
            environment["PATH"] = f"{python}:{node.parent}:{system}"
        if launch.node_packages:
            modules = sandbox.NODE_MODULES if self._sandboxed else launch.node_packages / "node_modules"
            environment |= {"NODE_PATH": str(modules), "PATH": f"{modules}/.bin:{environment['PATH']}"}
        if packages := self._packages(launch):
            environment |= {"PYTHONPATH": packages, "PATH": f"{packages}/bin:{environment['PATH']}"}
        return environment

    def _kill_descendants(self) -> None:
        """Kills even the descendants that left the worker's process group."""
        import psutil

        with suppress(psutil.Error):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()

    def _signal_group(self, number: int) -> None:
        # Once a process has been waited for, its id may be another's.
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)


def children_memory(pid: int) -> int:
    import psutil

    total = 0
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().pss if psutil.LINUX else child.memory_info().rss
    return total


def _with_folders(options: WorkerOptions, entry: Entry) -> WorkerOptions:
    """The folders are checked at each start: a link may have changed, and a worker node has a home of its own."""
    read, write = [*map(Path, entry.read)], [*map(Path, entry.write)]
    for folder in (*read, *write):
        if reason := sandbox.folder_fault(folder, options, writable=folder in write):
            raise NotReady(Message("The skill cannot be given one of its folders."), reason)
    return replace(options, readable=(*options.readable, *node_paths(), *read), writable=(*options.writable, *write))


def _temporary_folder() -> str:
    """Only in a folder of its own can a worker's temporary files be counted, and end with it."""
    try:
        return tempfile.mkdtemp(prefix="skill-")
    except OSError:
        return ""  # most skills need none


def _link_node_modules(folder: Path, node_packages: Path) -> None:
    """`import` ignores NODE_PATH, so with no sandbox to mount them in, the packages are linked beside the code."""
    with suppress(FileExistsError):
        (folder / "node_modules").symlink_to(os.path.relpath(node_packages / "node_modules", folder))


def _aside_command() -> list[str]:
    taskset, cores = shutil.which("taskset"), heavy_cores(usable_cores())
    return [taskset, "-c", ",".join(map(str, cores))] if taskset and cores else []


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def read_message(body: bytes | bytearray) -> dict[str, Any] | None:
    """Returns None for a malformed message. Skill code shares the worker's process, so nothing from it is trusted."""
    try:
        message = _decode(body.decode())
    except (ValueError, RecursionError):
        return None
    return message if type(message) is dict else None


def _describe_exit(status: int, sandboxed: bool) -> str:
    number = status - 128 if sandboxed and status > 128 else -status
    if number in set(signal.Signals):
        return Message(
            "The worker was ended by signal {name} ({meaning}).",
            name=signal.Signals(number).name,
            meaning=signal.strsignal(number),
        )
    return Message("The worker exited with status {status}.", status=status)
