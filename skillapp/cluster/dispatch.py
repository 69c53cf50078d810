"""A server's side of an attempt: offer it, give it to one bidder, and wait for that node's reply."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from django.db import DatabaseError, InterfaceError
from kombu.exceptions import KombuError
from redis import RedisError

from skillapp.access.encryption import encrypt
from skillapp.cluster.broker import BEAT, SILENCE, TASK, BrokerDown, celery_app
from skillapp.cluster.membership import Membership
from skillapp.cluster.messaging import Inbox, Payload
from skillapp.cluster.serialization import pack_files, pack_job, unpack_reply
from skillapp.config.message import Message
from skillapp.execution.attempt import Ending, Job, Reply

logger = logging.getLogger(__name__)

_WAY_BACK = 1
"""Seconds past its timeout for a node to say that it stopped the skill, with what the skill had printed."""
_NO_ROOM = Message("No worker node had room for the skill while there was time for it to finish.")
_NO_NODE_HINT = Message(
    "It did not run. An operator must start `skill-console worker`, with this console's secret key."
)


@dataclass
class _Attempt:
    job: Job
    inbox: Inbox
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def seconds_to_start(self) -> float:
        return max(0, min(self.deadline, self.job.start_by()) - time.monotonic())


class Dispatcher:
    """A `Runner` for Python skills."""

    def __init__(self, url: str, membership: Membership) -> None:
        self._membership, self._messaging = membership, membership.messaging
        self._celery = celery_app(url)
        self._publishing = ThreadPoolExecutor(2, "offer")

    async def run(self, job: Job) -> Reply:
        deadline = time.monotonic() + job.timeout
        # One node may still be installing the skill's packages, where another has them.
        for _ in range(max(1, self._worker_nodes())):
            with self._messaging.inbox() as inbox:
                attempt = _Attempt(job, inbox, deadline)
                reply = await self._try_a_node(attempt)
            if reply.ending is not Ending.NOT_STARTED or not reply.instance or not attempt.seconds_to_start:
                break
        return reply

    async def close(self) -> None:
        await asyncio.to_thread(self._publishing.shutdown, cancel_futures=True)
        self._celery.close()

    def _worker_nodes(self) -> int:
        return sum(node.takes_attempts for node in self._membership.nodes)

    async def _try_a_node(self, attempt: _Attempt) -> Reply:
        bid = await self._first_bid(attempt)
        if isinstance(bid, Reply):
            return bid
        try:
            files = await asyncio.to_thread(_files_of, attempt.job) if bid["needs_files"] else None
        except (DatabaseError, InterfaceError) as error:
            self._messaging.post(bid["bidder"], kind="no")
            return Reply(Ending.NOT_STARTED, message=Message("The skill's files could not be read."), detail=str(error))
        if not (start_within := attempt.seconds_to_start):
            self._messaging.post(bid["bidder"], kind="no")
            return Reply(Ending.NOT_STARTED, message=_NO_ROOM)
        self._messaging.post(
            bid["bidder"], kind="yes", seconds=attempt.seconds_left, start_within=start_within, files=files
        )
        try:
            reply = await self._reply_of(bid["bidder"], attempt)
        except asyncio.CancelledError:
            self._messaging.post(bid["bidder"], kind="cancel")
            raise
        reply.instance = bid["node"]
        return reply

    async def _first_bid(self, attempt: _Attempt) -> Payload | Reply:
        """An offer may be lost with a node or a broker, or reach a node that is full. Another costs nothing."""
        offer, patience = encrypt({"server": attempt.inbox.address, "job": pack_job(attempt.job)}), float(BEAT)
        while attempt.seconds_to_start > 0:
            if not self._worker_nodes():
                await self._membership.report()
            if not self._membership.broker.reachable:
                return Reply(Ending.NOT_STARTED, message=BrokerDown().message)
            if not self._worker_nodes():
                return Reply(Ending.NOT_STARTED, message=Message("No worker node is running."), hint=_NO_NODE_HINT)
            publishing = self._publishing.submit(self._publish, offer)
            bid = await attempt.inbox.next(min(patience, attempt.seconds_to_start))
            publishing.cancel()
            if bid and bid["kind"] == "bid":
                return bid
            patience = min(2 * patience, SILENCE)
        return Reply(Ending.NOT_STARTED, message=_NO_ROOM)

    def _publish(self, offer: str) -> None:
        try:
            self._celery.send_task(TASK, [offer], argsrepr="(encrypted)", ignore_result=True)
        except (KombuError, RedisError, OSError) as error:
            logger.warning("An attempt could not be offered to the worker nodes: %s", error)

    async def _reply_of(self, bidder: str, attempt: _Attempt) -> Reply:
        heard = began = time.monotonic()
        while (left := min(heard + SILENCE, attempt.deadline + _WAY_BACK) - time.monotonic()) > 0:
            if (payload := await attempt.inbox.next(left)) is None:
                break
            if payload["bidder"] != bidder:
                self._messaging.post(payload["bidder"], kind="no")
            elif payload["kind"] == "reply":
                return replace(unpack_reply(payload["reply"]), interrupted=payload.get("interrupted", False))
            else:
                heard = time.monotonic()
                if "progress" in payload:
                    attempt.job.progress(payload["progress"])
        message = Message("Contact with the worker node was lost after it had taken the call.")
        return Reply(Ending.CRASHED, message=message, run_ms=(time.monotonic() - began) * 1000, interrupted=True)


def _files_of(job: Job) -> dict[str, str]:
    return pack_files(job.code.read_files())
