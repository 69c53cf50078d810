"""One OpenTelemetry span per call. Arguments, results and users' words never go into one."""

import logging
import os
import re
from typing import TYPE_CHECKING, Any, ClassVar

from skillapp.calllog.facets import error_code
from skillapp.calllog.record import CallRecord, Outcome

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

logger = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def open_span(record: CallRecord) -> str:
    """Starts the call's span and returns its `traceparent`, or "" when this process sends no spans."""
    return Spans.sending.open(record) if Spans.sending else ""


def trace_headers(traceparent: str) -> dict[str, str]:
    """The headers that let a service continue the trace. A caller's malformed value is not passed on."""
    return {"traceparent": traceparent} if traceparent and _TRACEPARENT.fullmatch(traceparent) else {}


def trace_id_of(traceparent: str) -> str:
    return traceparent[3:35] if traceparent and _TRACEPARENT.fullmatch(traceparent) else ""


class Spans:
    """A span starts with its call, so that its id can be passed on, and ends once the call is logged."""

    sending: ClassVar["Spans | None"] = None

    def __init__(self, provider: "TracerProvider") -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("skill-console")

    @classmethod
    def from_environment(cls) -> "Spans | None":
        if not any(map(os.environ.get, _ENDPOINTS)):
            return None
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import OTELResourceDetector, Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            logger.warning("An OTLP endpoint is set, but no spans are sent. That needs the otel extra.")
            return None
        service = OTELResourceDetector().detect().attributes.get("service.name") or "skill-console"
        provider = TracerProvider(resource=Resource.create({"service.name": service}), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        cls.sending = cls(provider)
        return cls.sending

    def open(self, record: CallRecord) -> str:
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        propagator, headers = TraceContextTextMapPropagator(), dict[str, str]()
        parent = propagator.extract({"traceparent": record.traceparent})
        name, began = f"execute_tool {record.skill}", round(record.at * 1e9)
        record.span = self._tracer.start_span(name, parent, trace.SpanKind.INTERNAL, start_time=began)
        propagator.inject(headers, trace.set_span_in_context(record.span))
        return headers.get("traceparent", "")

    def observe(self, record: CallRecord) -> None:
        from opentelemetry.trace import StatusCode

        span, record.span, began = record.span, None, round(record.at * 1e9)
        if span is None:
            return
        span.set_attributes(_attributes(record))
        for number, attempt in enumerate(record.attempts if len(record.attempts) > 1 else (), 1):
            at = began + round(attempt["start_ms"] * 1e6)
            span.add_event("attempt", {"number": number, "outcome": str(attempt["outcome"])}, at)
        if record.outcome not in (Outcome.OK, Outcome.DECLINED):
            span.set_status(StatusCode.ERROR, error_code(record))
        span.end(began + round((record.latency_ms or 0) * 1e6))

    def close(self) -> None:
        """Blocks while the last spans are sent."""
        Spans.sending = None
        self._provider.shutdown()


def _attributes(record: CallRecord) -> dict[str, Any]:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": record.skill,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": record.id,
        "gen_ai.conversation.id": record.session_id,
        "error.type": error_code(record),
        "skill_console.version": record.version,
        "skill_console.version_reason": record.version_reason,
        "skill_console.outcome": record.outcome,
        "skill_console.source": record.source,
        "skill_console.caller": record.caller,
        "skill_console.step": record.step,
    }
    # Protocol buffers refuse a lone surrogate, and with it the whole batch of spans.
    return {name: text[:255].encode(errors="replace").decode() for name, text in attributes.items() if text}
