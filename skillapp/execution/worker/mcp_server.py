"""Keeps a local MCP server running inside a worker, and passes it one request at a time.

The MCP SDK's client would make each worker many times larger and slower to start, and could clash with the release of
the SDK that the server itself needs.
"""

from __future__ import annotations

import json
import os
import queue
import re
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count, islice

from skillapp.execution.worker.command import prepare_for_programs
from skillapp.execution.worker.frames import to_json
from skillapp.execution.worker.media import with_files
from skillapp.execution.worker.message import Message
from skillapp.execution.worker.results import Unanswered
from skillapp.sdk import progress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

_REFERENCE = re.compile(r"\$\{\s*(?:secrets|vars)\.(\w+)\s*\}")
_CLIENT = {"name": "skill-console", "version": "1"}
_WITH_HANDSHAKE, _STATELESS = "2025-11-25", "2026-07-28"
_METHOD_NOT_FOUND = -32601
# A result travels twice, as structured content and as escaped text.
_WIRE_FACTOR = 3
_MOST_STARTS_TRIED = 20
_decode = json.JSONDecoder().raw_decode


class NotStarted(Exception):
    """The server did not come up. The message says why."""


class LocalServer:
    """A call is `{method, params}`, and its result is the server's `{result}` or `{error}`."""

    def __init__(self, setup: dict[str, Any]) -> None:
        prepare_for_programs(setup)
        self._setup = setup
        self._session = _Session(setup)

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._session.ended():
            # It died between calls, so this one has not reached it.
            self._session = _Session(self._setup)
        answer = self._session.ask(request["method"], request["params"])
        match answer:
            case {"result": {"task": {"taskId": task}}} if "task" in request["params"]:
                answer = self._session.ask("tasks/result", {"taskId": task})
        if self._setup["returns_files"] and "result" in answer:
            return {"result": with_files(answer["result"])}
        return answer


class _Session:
    def __init__(self, setup: dict[str, Any]) -> None:
        entry, pipe = setup["entry"], subprocess.PIPE
        self._limit = setup["result_bytes"]
        self._media_limit = setup["file_bytes"] * 4 // 3 if setup["returns_files"] else 0
        self._ids, self._awaited, self._progress_token = count(1), 0, 0
        self._answers: queue.SimpleQueue[dict[str, Any] | Unanswered | None] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._meta: dict[str, Any] = {}
        words = list(map(_filled, entry["command"]))
        environment = os.environ | {name: _filled(value) for name, value in entry["env"]}
        try:
            self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, env=environment, cwd=entry["cwd"] or None)
        except OSError as error:
            raise NotStarted(f"{error.filename or words[0]}: {error.strerror}.") from None
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()
        try:
            self._greet()
        except Unanswered as failure:
            raise NotStarted(failure.args[0]["message"]) from None

    def ended(self) -> bool:
        return self._process.poll() is not None

    def ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        self._awaited, meta = next(self._ids), self._meta
        if method == "tools/call":
            self._progress_token = self._awaited
            meta = meta | {"progressToken": self._progress_token}
        if meta:
            params = {**params, "_meta": {**params.get("_meta", {}), **meta}}
        self._send({"id": self._awaited, "method": method, "params": params})
        while True:
            try:
                answer = self._answers.get(timeout=0.2)
            except queue.Empty:
                # A child of the server may hold its output open.
                if not self.ended():
                    continue
                answer = None
            if isinstance(answer, dict):
                return answer
            raise answer or self._death()

    def _greet(self) -> None:
        hello = {"protocolVersion": _WITH_HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
        if "error" not in (greeting := self.ask("initialize", hello)):
            self._send({"method": "notifications/initialized"})
            return
        terms = {"protocolVersion": _STATELESS, "clientCapabilities": {}, "clientInfo": _CLIENT}
        self._meta = {f"io.modelcontextprotocol/{name}": value for name, value in terms.items()}
        if "error" in self.ask("server/discover", {}):
            raise NotStarted(
                Message("The MCP server refused the session: {said}", said=to_json(greeting["error"]).decode()[:500])
            )

    def _death(self) -> Unanswered:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if (status := self._process.returncode) is None:
            message = Message("The MCP server closed its output without answering.")
        elif status < 0:
            message = Message("The MCP server was ended by signal {status} without answering.", status=-status)
        else:
            message = Message("The MCP server exited with status {status} without answering.", status=status)
        # The worker is replaced, which ends whatever else the server started.
        return Unanswered({"ending": "crashed", "message": message, "detail": message, "spent": True})

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        # The reader finds out that the server has gone.
        with self._writing, suppress(OSError):
            self._process.stdin.write(to_json({"jsonrpc": "2.0", **message}) + b"\n")
            self._process.stdin.flush()

    def _read(self, output: IO[bytes]) -> None:
        """Reads between calls too, so that a server which prints or pings is never left waiting."""
        longest = _WIRE_FACTOR * self._limit + self._media_limit
        try:
            while line := output.readline(longest):
                if len(line) < longest:
                    self._take(line)
                elif line.startswith(b"{"):
                    message = Message("The result is over the limit of {limit:,} bytes.", limit=self._limit)
                    self._answers.put(Unanswered({"ending": "too_large", "message": message, "spent": True}))
                    return
                else:
                    sys.stdout.buffer.write(line)
        finally:
            self._answers.put(None)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self._process.kill()

    def _take(self, line: bytes) -> None:
        printed, message = _split(line.decode(errors="replace"))
        if printed.strip():
            print(printed.rstrip())
        if message is None:
            return
        if "method" not in message:
            # A server that could not read a request answers with no id.
            if self._awaited and message.get("id") in (self._awaited, None) and message.keys() & {"result", "error"}:
                self._awaited = 0
                self._answers.put(_answer(message, crowded=len(line) > self._limit))
        elif "id" in message:
            refusal = {"code": _METHOD_NOT_FOUND, "message": "The client does not offer this."}
            self._send({"id": message["id"]} | ({"result": {}} if message["method"] == "ping" else {"error": refusal}))
        elif message["method"] == "notifications/message":
            print(to_json(message.get("params")).decode())
        elif message["method"] == "notifications/progress":
            report: Any = message.get("params")
            if isinstance(report, dict) and report.get("progressToken") == self._progress_token:
                progress(*map(report.get, ("progress", "total", "message")))  # type: ignore[arg-type]


def _split(line: str) -> tuple[str, dict[str, Any] | None]:
    """Separates a message from what the server printed around it, perhaps with no line break."""
    for brace in islice(re.finditer(r'\{\s*"', line), _MOST_STARTS_TRIED):
        with suppress(ValueError, RecursionError):
            value, end = _decode(line, brace.start())
            if value.get("jsonrpc") == "2.0":
                return line[: brace.start()] + line[end:], value
    return line, None


def _answer(message: dict[str, Any], *, crowded: bool) -> dict[str, Any]:
    if message.get("error") is not None:
        return {"error": message["error"]}
    result = message.get("result")
    if crowded and isinstance(result, dict) and result.get("structuredContent") and not result.get("isError"):
        with suppress(KeyError, TypeError):
            # Its text repeats its structured content, which may fit alone.
            result["content"] = [part for part in result["content"] if part["type"] != "text"]
    return {"result": result}


def _filled(text: str) -> str:
    return _REFERENCE.sub(lambda found: os.environ[found[1]], text)
