"""Runs a command skill's program once for each call. It inherits the worker's sandbox, limits and process group."""

from __future__ import annotations

import json
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

from skillapp.execution.worker import confinement
from skillapp.execution.worker.file_names import type_by_signature
from skillapp.execution.worker.frames import to_json
from skillapp.execution.worker.loading import FOLDER_VARIABLE
from skillapp.execution.worker.message import Message
from skillapp.execution.worker.results import Unanswered
from skillapp.sdk import progress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CHUNK = 1 << 16
_KEPT = 4000
_SHEBANG = re.compile(rb"#![ \t]*(?:/usr/bin/env[ \t]+(?:-S[ \t]+)?)?([^ \t\n]+)")
_PROGRESS = re.compile(rb"^::progress +([^ /\r\n]+)(?:/([^ \r\n]*))? *([^\r\n]*)", re.MULTILINE)
_NO_MEMORY = re.compile(r"out of memory|MemoryError|cannot allocate|allocation failed|bad_alloc", re.IGNORECASE)
_NO_SPACE = re.compile(r"No space left on device|ENOSPC")


class Command:
    def __init__(self, setup: dict[str, Any]) -> None:
        self._setup = setup
        self._words: list[str] = setup["entry"]["command"]
        self._limit, self._memory_mb = setup["result_bytes"], setup["memory_mb"]
        self._file_limit, self._returns_files = setup["file_bytes"], setup["returns_files"]
        prepare_for_programs(setup)
        self.missing = _missing_program(self._words[0])
        if self.missing and not setup["trial"]:
            raise FileNotFoundError(
                Message("The program {missing!r} is not installed where the skill runs.", missing=self.missing)
            )

    def __call__(self, arguments: dict[str, Any]) -> Any:
        pipe = subprocess.PIPE
        with subprocess.Popen(self._words, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            printed, complaint = _exchange(process, to_json(arguments) + b"\n", self._limit_of)
            if len(printed) > (limit := self._limit_of(printed)):
                process.kill()
                message = Message(
                    "The command printed more than the limit of a result, which is {limit:,} bytes.", limit=limit
                )
                # The worker is replaced, which ends whatever else the command started.
                raise Unanswered({"ending": "too_large", "message": message, "spent": True})
        if process.returncode:
            raise Unanswered(self._fault(process.returncode, printed, complaint))
        return printed if self._is_file(printed) else _result(printed)

    def _limit_of(self, printed: bytes | bytearray) -> int:
        return self._file_limit if self._is_file(printed) else self._limit

    def _is_file(self, printed: bytes | bytearray) -> bool:
        """Only a known format is taken for a file, so that text in the wrong encoding is still reported."""
        return self._returns_files and bool(type_by_signature(printed))

    def _fault(self, status: int, printed: bytes, complaint: bytes) -> dict[str, Any]:
        """The cause comes last in `detail`, because the last line is what Health shows of a crash."""
        if status > 0:
            message = Message("The command exited with status {status}.", status=status)
        else:
            message = Message(
                "The command was ended by signal {status} ({meaning}).",
                status=-status,
                meaning=signal.strsignal(-status),
            )
        said = _end_of(complaint)
        full = bool(_NO_SPACE.search(said)) and confinement.filled_scratch(self._setup)
        if full or _NO_MEMORY.search(said):
            message = confinement.out_of_memory(self._memory_mb, in_all=full)
        detail = "\n".join(filter(None, (_end_of(printed), said, message)))
        return {"ending": "crashed", "message": message, "detail": detail} | ({"spent": True} if full else {})


def prepare_for_programs(setup: dict[str, Any]) -> None:
    os.chdir(setup["folder"])
    os.environ[FOLDER_VARIABLE] = setup["folder"]
    # Node sizes its heap by the machine's memory, and would pass the limit before it collected its garbage.
    heap = f"--max-old-space-size={setup['memory_mb'] // 2}"
    preload = json.dumps(os.path.join(os.path.dirname(__file__), "blocking_output.cjs"), ensure_ascii=False)
    os.environ["NODE_OPTIONS"] = f"{heap} --require {preload} {os.environ.get('NODE_OPTIONS', '')}".strip()


def _missing_program(program: str) -> str:
    """Returns the name of the program, or of the interpreter on its `#!` line, if that cannot be found."""
    if (path := shutil.which(program)) is None:
        return program
    with suppress(OSError), open(path, "rb") as file:
        if (line := _SHEBANG.match(file.read(256))) and not shutil.which(line[1]):
            return line[1].decode(errors="replace")
    return ""


def _exchange(
    process: subprocess.Popen[bytes], request: bytes, limit_of: Callable[[bytearray], int]
) -> tuple[bytes, bytes]:
    """Returns the standard output and the end of the standard error, all of which also goes to the call's output.

    `communicate` would keep output without a limit, and would wait for a child that outlives the command.
    """
    assert process.stdin
    assert process.stdout
    assert process.stderr
    unsent, printed, complaint = memoryview(request), bytearray(), b""
    unread = b""
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while selector.get_map() and len(printed) <= limit_of(printed):
            ended = process.poll() is not None
            ready = selector.select(0 if ended else 0.05)
            if ended and not ready:
                break
            for key, _ in ready:
                if key.fileobj is process.stdin:
                    try:
                        unsent = unsent[os.write(key.fd, unsent) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif not (chunk := os.read(key.fd, _CHUNK)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stdout:
                    printed += chunk
                else:
                    sys.stderr.buffer.write(chunk)
                    complaint = (complaint + chunk)[-_KEPT - 1 :]
                    lines, _, unread = (unread[:_KEPT] + chunk).rpartition(b"\n")
                    _report_progress(lines)
    _report_progress(unread)
    return bytes(printed), complaint


def _report_progress(lines: bytes) -> None:
    """Reads each line of the form `::progress DONE/TOTAL MESSAGE`."""
    for done, total, message in _PROGRESS.findall(lines):
        progress(done, total, message.decode(errors="replace"))


def _result(printed: bytes) -> Any:
    try:
        text = printed.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        message = Message(
            "The command's output is not UTF-8 text, nor a file of a known format such as PNG, PDF or zip."
        )
        raise Unanswered({"ending": "invalid_result", "message": message}) from None
    try:
        value = json.loads(text, parse_constant=int)
    except ValueError:
        return text or None
    # A version such as 1.10 or an id such as 12e4 only looks like a number, and would not survive as one.
    return text if type(value) is float and repr(value) != text.strip() else value


def _end_of(output: bytes) -> str:
    """A cut begins with "…", which is how masking finds a secret that it split."""
    text = output[-_KEPT:].decode(errors="replace").strip()
    return f"…{text.lstrip(chr(0xFFFD))}" if len(output) > _KEPT else text
