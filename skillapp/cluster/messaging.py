"""Encrypted messages between the processes of a cluster. Any one of them may be lost, or come twice."""

import asyncio
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from skillapp.access.encryption import Undecryptable, decrypt, encrypt
from skillapp.cluster.broker import SILENCE, Broker

logger = logging.getLogger(__name__)

Payload = dict[str, Any]
_POST = "redis.call('RPUSH', KEYS[1], ARGV[1]); redis.call('EXPIRE', KEYS[1], ARGV[2])"


class Inbox:
    def __init__(self, address: str) -> None:
        self.address = address
        self._queue: asyncio.Queue[Payload] = asyncio.Queue()

    def put(self, payload: Payload) -> None:
        self._queue.put_nowait(payload)

    async def next(self, seconds: float) -> Payload | None:
        try:
            async with asyncio.timeout(seconds):
                return await self._queue.get()
        except TimeoutError:
            # A process that was held up finds its timer and its message due together.
            return None if self._queue.empty() else self._queue.get_nowait()


class Messaging:
    """An address is this process's id, a slash, and the name of one of its inboxes."""

    def __init__(self, broker: Broker) -> None:
        self.id = secrets.token_hex(8)
        self.inboxes = f"{broker.prefix}inbox:"
        self._broker = broker
        self._open: dict[str, Inbox] = {}

    @contextmanager
    def inbox(self, name: str = "") -> Iterator[Inbox]:
        inbox = Inbox(f"{self.id}/{name or secrets.token_hex(8)}")
        self._open[inbox.address] = inbox
        try:
            yield inbox
        finally:
            del self._open[inbox.address]

    def post(self, address: str, **payload: Any) -> None:
        self._broker.tell(*self._command(address, payload))

    async def send(self, address: str, **payload: Any) -> None:
        """Sends a message, and raises `BrokerDown` unless the broker took it."""
        await self._broker.ask(*self._command(address, payload))

    async def deliver(self) -> None:
        """Puts incoming messages into their inboxes until it is cancelled."""
        while True:
            for text in await self._broker.take_from(self.inboxes + self.id):
                try:
                    self._route(text)
                except (Undecryptable, ValueError):
                    logger.error("A message in the broker was not written by this console, and was dropped.")

    def _command(self, address: str, payload: Payload) -> tuple[Any, ...]:
        inbox = self.inboxes + address.partition("/")[0]
        return "EVAL", _POST, 1, inbox, encrypt(payload | {"to": address}), 2 * SILENCE

    def _route(self, text: str) -> None:
        # The broker itself cannot encrypt. A bare address is a wake-up, which says only "look again".
        payload = {"to": text, "kind": "knock"} if text.startswith(f"{self.id}/") else decrypt(text)
        if inbox := self._open.get(payload["to"]):
            inbox.put(payload)
        elif payload["kind"] == "bid":
            self.post(payload["bidder"], kind="no")
        elif payload["kind"] == "working":  # nobody waits for it, and the first word of that may have been lost
            self.post(payload["bidder"], kind="cancel")
