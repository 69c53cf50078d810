"""Runs HTTP skills, spreading their calls over the service's instances."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, replace
from time import monotonic
from typing import TYPE_CHECKING

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.execution.attempt import Code, Ending, Job, Reply
from skillapp.kinds.http.auth import Authorizer
from skillapp.kinds.http.load_balancer import Balancer, Instance, Share
from skillapp.kinds.http.request import Outbound, Unsendable, build_request, fill_url, shown_url
from skillapp.kinds.http.target import HttpTarget, Layout
from skillapp.spec.model import SkillSpec

if TYPE_CHECKING:
    from skillapp.kinds.http.client import Connections

_CONNECT_SECONDS = 2
_VERSIONS_KEPT = 1024
_INSTANCE_FAULTS = frozenset({Ending.CRASHED, Ending.TIMED_OUT, Ending.UNREACHABLE, Ending.NOT_STARTED})


class HttpRunner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._connections: Connections | None = None
        self._authorizer = Authorizer()
        self._layouts: dict[str, tuple[SkillSpec, Layout]] = {}
        self._balancers: OrderedDict[tuple[str, tuple[str, ...]], Balancer] = OrderedDict()

    async def run(self, job: Job) -> Reply:
        deadline = asyncio.get_running_loop().time() + job.timeout
        layout = self._layout(job.code)
        target = layout.target
        if self._connections is None:
            opened = await asyncio.to_thread(_open_connections, self._limits)
            self._connections = self._connections or opened
            if job.too_late():
                return Reply(
                    Ending.NOT_STARTED, message=Message("The console was still starting when the call's time ran out.")
                )
        try:
            outbound = build_request(layout, job.arguments, job.environment, job.caller)
            urls = [fill_url(url, job.environment) for url in target.instances]
        except Unsendable as error:
            return error.reply
        balancer, connections = self._balancer(job, target), self._connections

        async def send(authorization: dict[bytes, bytes]) -> Reply:
            signed = replace(outbound, headers=outbound.headers | authorization) if authorization else outbound
            return await _Attempt(job, target, signed, urls, balancer, connections, deadline).run()

        return await self._authorizer.run(job, target.auth, send)

    def shares(self, skill_name: str) -> list[Share]:
        """Each instance that this process has used for the skill. Any thread may ask."""
        now = monotonic()
        balancers = [balancer for (name, _), balancer in self._balancers.copy().items() if name == skill_name]
        return balancers[-1].shares(now) if balancers else []

    async def close(self) -> None:
        if self._connections:
            await self._connections.close()

    def _layout(self, code: Code) -> Layout:
        kept = self._layouts.get(code.digest)
        if kept is None or kept[0] is not code.spec:
            kept = self._layouts[code.digest] = code.spec, Layout(code.spec, HttpTarget.model_validate(code.spec.http))
            if len(self._layouts) > _VERSIONS_KEPT:
                del self._layouts[next(iter(self._layouts))]
        return kept[1]

    def _balancer(self, job: Job, target: HttpTarget) -> Balancer:
        """Versions with the same instances share what is known of them."""
        names = tuple(shown_url(url, job.environment) for url in target.instances)
        key = (job.code.spec.name, names)
        balancer = self._balancers[key] = self._balancers.get(key) or Balancer(names)
        self._balancers.move_to_end(key)
        if len(self._balancers) > _VERSIONS_KEPT:
            self._balancers.popitem(last=False)
        return balancer


def _open_connections(limits: Limits) -> "Connections":
    """The imports and the certificates take long enough to hold up other calls, so a thread does this."""
    from skillapp.execution import http_client
    from skillapp.kinds.http import client

    http_client.guarded_transport()
    return client.Connections(limits)


@dataclass(frozen=True)
class _Sending:
    instance: Instance
    began: float


class _Attempt:
    """One attempt, which may take several requests.

    A request that never left goes to another instance, whatever the skill's effects. A repeatable skill may also ask
    one more instance when the first fails or is slow; no more than one, lest a struggling service be swamped.
    """

    def __init__(
        self,
        job: Job,
        target: HttpTarget,
        outbound: Outbound,
        urls: list[str],
        balancer: Balancer,
        connections: "Connections",
        deadline: float,
    ) -> None:
        self._job, self._balancer, self._connections, self._deadline = job, balancer, connections, deadline
        self._outbound = outbound
        # A token that has lapsed, or one end user's bad one, says nothing of the instance that refused it.
        self._credentials_vary = bool(target.auth or job.caller)
        self._urls = dict(zip(balancer.instances, urls, strict=True))
        self._may_repeat = job.repeatable and len(urls) > 1
        self._tried: list[Instance] = []
        self._running: dict[asyncio.Task[tuple[Reply, bool]], _Sending] = {}
        self._notes: list[str] = []

    async def run(self) -> Reply:
        self._start()
        try:
            reply = await self._first_answer()
        finally:
            for task in self._running:
                task.cancel()
        reply.detail = "\n".join(filter(None, [*self._notes, reply.detail]))
        return reply

    async def _first_answer(self) -> Reply:
        failures: list[tuple[bool, Reply]] = []
        while self._running:
            patience = self._balancer.patience(self._job.timeout) if self._may_repeat else None
            done, _ = await asyncio.wait(self._running, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                self._repeat()
                continue
            task = done.pop()
            sending, (reply, sent) = self._running.pop(task), task.result()
            reply.instance = sending.instance.name
            if reply.unauthorized and self._credentials_vary:
                return reply
            if not (reply.ending in _INSTANCE_FAULTS or reply.retryable):
                self._won(sending)
                return reply
            # Pages show this reason unmasked, so it is never the service's own text, which may quote a secret.
            reason = Message("It asked to be tried again later.") if reply.ending is Ending.FAILED else reply.message
            sending.instance.failed(monotonic(), reason, reply.retry_after)
            failures.append((sent, reply))
            self._notes.append(f"{reply.instance}: {reply.message}")
            if not sent:
                self._start()
            elif self._may_repeat:
                self._repeat()
        # What a request that was sent came to matters more than a later one that never left.
        return sorted(failures, key=lambda failure: failure[0])[-1][1]

    def _won(self, winner: _Sending) -> None:
        now = monotonic()
        winner.instance.succeeded(now)
        self._balancer.answered_in(now - winner.began)
        for other in self._running.values():
            if other.began < winner.began:
                reason = Message(
                    "No answer after {seconds:.2f} s, when another instance had answered.", seconds=now - other.began
                )
                other.instance.failed(now, reason)
                self._notes.append(f"{other.instance.name}: {reason}")

    def _repeat(self) -> None:
        self._may_repeat = False
        self._start(last_resort=False)

    def _start(self, *, last_resort: bool = True) -> None:
        now = asyncio.get_running_loop().time()
        if self._tried and now >= self._deadline:
            return
        instance = self._balancer.choose(monotonic(), self._tried, last_resort=last_resort)
        if instance is None:
            return
        self._tried.append(instance)
        connect_by = self._deadline
        if untried := len(self._urls) - len(self._tried):
            connect_by = now + min(_CONNECT_SECONDS, (self._deadline - now) / (untried + 1))
        task = asyncio.create_task(
            self._connections.send(
                self._job, self._urls[instance], self._outbound, deadline=self._deadline, connect_by=connect_by
            )
        )
        task.add_done_callback(lambda _: instance.release())
        self._running[task] = _Sending(instance, monotonic())
