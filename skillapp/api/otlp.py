"""OTLP over HTTP, served as bare ASGI. protobuf is imported by the first request."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import DatabaseError

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.api.errors import MethodNotAllowed, as_refusal
from skillapp.calllog.otlp.conventions import ATTRIBUTES
from skillapp.calllog.otlp.counts import Fate, Tally
from skillapp.calllog.otlp.importing import SpanImporter, SpanReport
from skillapp.calls.asgi import Receive, Scope, Send, read_body
from skillapp.config.limits import MIB
from skillapp.config.message import Message
from skillapp.errors import NotFound, Refusal, Unavailable
from skillapp.models.threads import DatabaseThreads, in_thread
from skillapp.runtime.current import current_runtime
from skillapp.runtime.runtime import Runtime

TRACES = "/v1/traces"
LARGEST_BODY = 20 * MIB
MOST_WAITING_BYTES = 64 * MIB
LONGEST_WAIT = 5
"""Seconds. Exporters give up after ten."""

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_OTHER_SIGNALS = ("/v1/metrics", "/v1/logs")
_MOST_REASONS = 5
_RULES_SECONDS = 5
_RETRY_AFTER = b"1"


class Unsupported(Refusal):
    status = 415
    code = "UNSUPPORTED_MEDIA_TYPE"


class WrongEndpoint(NotFound):
    """Exporters print only the status, so the Connect page must give the cause."""


def is_otlp(scope: Scope) -> bool:
    """Also true of spans that an exporter sends to a mistaken address."""
    path = scope["path"].rstrip("/")
    if path == TRACES or path in _OTHER_SIGNALS:
        return True
    if scope["method"] != "POST":
        return False
    if path.endswith(TRACES):
        return _media_type(dict(scope["headers"])) in (_PROTOBUF, _JSON)
    return not path and _media_type(dict(scope["headers"])) == _PROTOBUF


def _busy() -> Unavailable:
    return Unavailable(Message("The console is busy with other spans."), hint=Message("Send these again shortly."))


class Receiver:
    """Takes one request at a time, in a thread of its own. The others wait, within a bound."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._thread = DatabaseThreads(1, thread_name_prefix="spans")
        self._waiting_bytes = 0
        # Reading each tool's rules costs as much as a request's spans, so requests in quick succession share them.
        self._importers: dict[Actor, SpanImporter] = {}
        self._moment = (0, 0.0)
        self._refused = Tally()
        self._counting: asyncio.Task[None] | None = None

    async def receive(self, headers: Mapping[bytes, bytes], receive: Receive) -> SpanReport:
        actor = await self._runtime.authenticator.actor(headers.get(b"authorization", b"").decode("latin-1"))
        authorize(actor, Right.CALL, ANYWHERE)
        if (media_type := _media_type(headers)) not in (_PROTOBUF, "application/protobuf", _JSON):
            raise Unsupported(Message("The Content-Type must be application/x-protobuf or application/json."))
        if (encoding := headers.get(b"content-encoding", b"").strip().lower()) not in (b"", b"identity", b"gzip"):
            raise Unsupported(Message("The only Content-Encoding that is read is gzip."))
        if not self._runtime.log.writable:
            raise Unavailable(Message("The call log cannot be written."), hint=Message("Send these again shortly."))
        size = 0

        async def counted() -> Mapping[str, Any]:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._waiting_bytes += len(message.get("body", b""))
            if self._waiting_bytes > MOST_WAITING_BYTES:
                raise _busy()
            return message

        try:
            body = await read_body(counted, headers, LARGEST_BODY)
            work = self._thread.submit(self._import, body, media_type == _JSON, encoding == b"gzip", actor)
            done = asyncio.wrap_future(work)
            await asyncio.wait([done], timeout=LONGEST_WAIT)
            if work.cancel():
                raise _busy()
            return await done
        finally:
            self._waiting_bytes -= size

    def _import(self, body: bytes, is_json: bool, gzipped: bool, actor: Actor) -> SpanReport:
        from skillapp.calllog.otlp import decoding

        content = decoding.gunzipped(body, LARGEST_BODY) if gzipped else body
        read = decoding.spans_in_json if is_json else decoding.spans_in_protobuf
        if (moment := (self._runtime.snapshot.revision, time.monotonic() // _RULES_SECONDS)) != self._moment:
            self._importers, self._moment = {}, moment
        importer = self._importers.pop(actor, None)
        importer = importer or SpanImporter(self._runtime.limits, actor=actor, patience=LONGEST_WAIT)
        try:
            report = importer.import_spans(read(content, ATTRIBUTES))
        except Unavailable as error:
            raise Unavailable(error.message, hint=Message("Send these again shortly.")) from error
        self._importers[actor] = importer
        return report

    def count(self, refusal: Refusal) -> None:
        """Anybody can send a request that is refused, so these cause one write a second at the most."""
        self._refused.add("", Fate.REFUSED, reason=refusal.text)
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(self._store_refused())

    async def _store_refused(self) -> None:
        while self._refused.counts:
            refused, self._refused = self._refused, Tally()
            with suppress(DatabaseError):
                await in_thread(refused.store)
            await asyncio.sleep(1)

    async def close(self) -> None:
        if self._counting:
            self._counting.cancel()
        await asyncio.to_thread(self._thread.shutdown)


async def serve_otlp(scope: Scope, receive: Receive, send: Send) -> None:
    headers, receiver = dict(scope["headers"]), current_runtime().part(Receiver)
    is_json = _media_type(headers) == _JSON or scope["method"] != "POST"
    try:
        if (path := scope["path"].rstrip("/")) in _OTHER_SIGNALS:
            raise NotFound(Message("The console takes only traces, at /v1/traces."))
        if path != TRACES:
            raise WrongEndpoint(
                Message("Spans were sent to another path than /v1/traces."),
                hint=Message(
                    "OTEL_EXPORTER_OTLP_ENDPOINT takes the console's address with no path. "
                    "An endpoint in code, or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, must end in /v1/traces."
                ),
            )
        if scope["method"] != "POST":
            raise MethodNotAllowed(Message("An OpenTelemetry exporter sends spans here, with POST."))
        status, body = 200, _success(await receiver.receive(headers, receive), is_json)
    except Exception as error:
        refusal = as_refusal(error)
        if isinstance(refusal, WrongEndpoint) or refusal.status not in (404, 405, 503):
            receiver.count(refusal)
        status, body = refusal.status, _failure(refusal, is_json)
    extra = {401: (b"www-authenticate", b"Bearer"), 405: (b"allow", b"POST"), 503: (b"retry-after", _RETRY_AFTER)}
    fields = [
        (b"content-type", (_JSON if is_json else _PROTOBUF).encode()),
        (b"content-length", b"%d" % len(body)),
        (b"x-content-type-options", b"nosniff"),
        *([extra[status]] if status in extra else []),
    ]
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})


def _media_type(headers: Mapping[bytes, bytes]) -> str:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower().decode("latin-1")


def _success(report: SpanReport, is_json: bool) -> bytes:
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    response = ExportTraceServiceResponse()
    reasons = [reason for reason, _ in report.rejected.most_common(_MOST_REASONS)]
    if sentences := [*reasons, *sorted(report.warnings)[:_MOST_REASONS]]:
        response.partial_success.rejected_spans = report.rejected.total()
        response.partial_success.error_message = " ".join(sentences).encode(errors="replace").decode()
    return MessageToJson(response, indent=None).encode() if is_json else response.SerializeToString()


def _failure(refusal: Refusal, is_json: bool) -> bytes:
    """A `google.rpc.Status` with only its message. A span's `Status` has that as the same field, number 2."""
    if is_json:
        return json.dumps({"message": refusal.text}).encode()
    from opentelemetry.proto.trace.v1.trace_pb2 import Status

    return Status(message=refusal.text.encode(errors="replace").decode()).SerializeToString()
