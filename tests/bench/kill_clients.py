"""The clients of the kill benchmark. They remember every answer, and repeat a write until it has a final one."""

import asyncio
import itertools
import json
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field

WRITERS = ("http", "http", "mcp", "mcp", "async", "approved over http", "approved over mcp")
READERS = ("http", "http", "mcp", "mcp")
_MCP = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


@dataclass
class Write:
    token: str
    """It is the Idempotency-Key, and the line that the skill appends to the ledger."""
    way: str
    call_ids: set = field(default_factory=set)
    outcome: str = ""
    unanswered: bool = False


class Clients:
    def __init__(self, port, keys, draw):
        self._port, self._keys, self._draw = port, keys, draw
        self._numbers = itertools.count()
        self._unfinished = [deque() for _ in WRITERS]
        self._flying = set()
        self.answers = {}
        """The outcome of each call id that a client was given. It is empty while a stored call has not ended."""
        self.writes = []
        self.retries = 0
        self.served = set()
        """Whether this server has answered a "read" and a "write"."""

    @property
    def in_flight(self):
        """The requests that have been sent and have no answer, each as its number and its kind."""
        return set(self._flying)

    def start(self, *, only_finish=False):
        """Each client has one connection, and ends with it."""
        self._flying.clear()
        self.served.clear()
        work = [
            (self._write, way, unfinished, only_finish)
            for way, unfinished in zip(WRITERS, self._unfinished, strict=True)
        ]
        work += [] if only_finish else [(self._read, way) for way in READERS]
        return [asyncio.create_task(self._connected(*each)) for each in work]

    async def _connected(self, work, *given):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            stream = await asyncio.open_connection("127.0.0.1", self._port)
            with closing(stream[1]):
                await request(stream, "GET", "/healthz")
                await work(stream, *given)

    async def _read(self, stream, way):
        while True:
            await self._call(stream, way, "look", {"token": "any"})
            self.served.add("read")

    async def _write(self, stream, way, unfinished, only_finish):
        while unfinished or not only_finish:
            # A stored call that a kill cut off ends only when its lease does, so new writes go on beside it.
            if not unfinished or not (only_finish or unfinished[0].unanswered or self._draw.random() < 0.5):
                unfinished.appendleft(Write(f"w{next(self._numbers)}", way))
                self.writes.append(unfinished[0])
            await self._send(stream, unfinished[0])
            # A quarter of the writes that have ended are sent again, some of them to the next server.
            if unfinished[0].outcome and self._draw.random() > 0.25:
                unfinished.popleft()
            else:
                unfinished.rotate(-1)
            if only_finish:
                await asyncio.sleep(0.01)

    async def _send(self, stream, write):
        self.retries += write.unanswered
        arguments = {"token": write.token, "amount": 500 if "approved" in write.way else 5}
        write.unanswered = True
        call_id, outcome, state = await self._call(stream, write.way, "pay", arguments, write.token)
        write.unanswered = False
        if outcome == "refused" or not call_id:  # it did not run, which frees the key
            write.call_ids.discard(call_id)
            return
        write.call_ids.add(call_id)
        write.outcome = outcome or write.outcome
        if outcome == "ok":
            self.served.add("write")
        if state == "pending":
            await request(stream, "POST", f"/api/v1/calls/{call_id}/approve", {}, self._bearer("operator"))
        elif not outcome:
            await asyncio.sleep(0.01)

    async def _call(self, stream, way, skill, arguments, key=""):
        headers = self._bearer("agent")
        self._flying.add(sent := (next(self._numbers), "writes" if key else "reads"))
        if way.endswith("mcp"):
            params = {"name": skill, "arguments": arguments, "_meta": {"idempotency_key": key} if key else {}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            result = (await request(stream, "POST", "/mcp", message, headers | _MCP))["result"]
            said = (json.loads(result["content"][0]["text"]) if result["isError"] else {}) | result.get("_meta", {})
        else:
            headers |= {"Idempotency-Key": key} if key else {}
            headers |= {"Prefer": "respond-async"} if way == "async" else {}
            said = await request(stream, "POST", f"/api/v1/skills/{skill}/invoke", {"arguments": arguments}, headers)
        self._flying.remove(sent)
        call_id, state = said.get("call_id"), said.get("state")
        outcome = "" if state in ("pending", "running") else said.get("outcome", "")
        if call_id:
            self.answers[call_id] = self.answers.get(call_id) or outcome
        return call_id, outcome, state

    def _bearer(self, role):
        return {"Authorization": f"Bearer {self._keys[role]}"}


async def request(stream, method, path, body=None, headers=None):
    """Plain HTTP/1.1. A client library would take more of the machine than the server does."""
    reader, writer = stream
    content = b"" if body is None else json.dumps(body).encode()
    headers = {
        "Host": "127.0.0.1",
        "Content-Type": "application/json",
        "Content-Length": len(content),
        **(headers or {}),
    }
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    writer.write("\r\n".join(lines).encode() + content)
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
