"""One process's connection to Redis. Its commands leave in order, and all that are waiting share a round trip."""

import asyncio
import logging
from typing import Any

from celery import Celery
from django.utils.crypto import salted_hmac
from redis import RedisError
from redis.asyncio import Redis

from skillapp.config.message import Message
from skillapp.config.services import verifying_url
from skillapp.errors import Unavailable

logger = logging.getLogger(__name__)

SILENCE = 10
"""A node or an attempt that is silent for this many seconds counts as gone."""
BEAT = 1
TASK = "skill_console.attempt"
_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 5, "socket_keepalive": True}


class BrokerDown(Unavailable):
    def __init__(self) -> None:
        super().__init__(Message("The broker cannot be reached."), hint=Message("It did not run. Try again shortly."))


def namespace() -> str:
    """Consoles with different secret keys could not read each other's messages, so they do not see them."""
    return f"skill-console:{salted_hmac('cluster', '', algorithm='sha256').hexdigest()[:12]}:"


def celery_app(url: str) -> Celery:
    app = Celery("skill-console", broker=verifying_url(url), fixups=[], set_as_current=False)
    app.conf.update(
        # An attempt that nobody bids for is offered again, so the broker need not keep what it has handed out.
        broker_transport_options={"global_keyprefix": namespace(), "ack_emulation": False, **_TIMEOUTS},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue="attempts",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_prefetch_multiplier=0,
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    return app


class Broker:
    def __init__(self, url: str) -> None:
        self.prefix = namespace()
        self.reachable = True
        self._redis = Redis.from_url(verifying_url(url), decode_responses=True, **_TIMEOUTS)
        self._waiting: list[tuple[tuple[Any, ...], asyncio.Future[Any] | None]] = []
        self._sending: asyncio.Task[None] | None = None

    def tell(self, *command: Any) -> None:
        """Sends a command without waiting for its reply. Use it only where a lost command does no lasting harm."""
        self._queue(command, None)

    def ask(self, *command: Any) -> "asyncio.Future[Any]":
        """Returns the command's reply. After `BrokerDown`, the command may or may not have been carried out."""
        answer = asyncio.get_running_loop().create_future()
        self._queue(command, answer)
        return answer

    async def take_from(self, key: str) -> list[str]:
        """Pops the items of a list, after waiting briefly for one."""
        try:
            found = await self._redis.execute_command("BLMPOP", BEAT, 1, key, "LEFT", "COUNT", 64)
        except (RedisError, OSError):
            await asyncio.sleep(BEAT / 5)
            return []
        return found[1] if found else []

    async def close(self) -> None:
        if self._sending:
            await self._sending
        await self._redis.aclose()

    def _queue(self, command: tuple[Any, ...], answer: "asyncio.Future[Any] | None") -> None:
        self._waiting.append((command, answer))
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                results = await self._execute([command for command, _ in batch])
                self._note(next((result for result in results if isinstance(result, Exception)), None))
                for (_, answer), result in zip(batch, results, strict=True):
                    _settle(answer, result)
        finally:
            self._sending = None

    async def _execute(self, commands: list[tuple[Any, ...]]) -> list[Any]:
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            return await pipeline.execute(raise_on_error=False)
        except (RedisError, OSError) as error:
            return [error] * len(commands)

    def _note(self, error: Exception | None) -> None:
        if error and self.reachable:
            logger.error("The broker cannot be used, so calls are refused until it can: %s", str(error)[-300:])
        elif not error and not self.reachable:
            logger.warning("The broker can be used again.")
        self.reachable = error is None


def _settle(answer: "asyncio.Future[Any] | None", result: Any) -> None:
    if answer is None or answer.done():
        return
    if isinstance(result, Exception):
        answer.set_exception(BrokerDown())
    else:
        answer.set_result(result)
