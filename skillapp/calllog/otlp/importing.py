"""Puts the tool calls among some spans in the log, each once.

New calls go in as any import's do. Then, in the log's turn, the spans join their traces, and calls that were logged
earlier are revised by what the spans add. Another server may have had spans of the same trace meanwhile.
"""

import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from django.db import transaction
from django.db.models import Max

from skillapp.access.actor import Actor
from skillapp.calllog.import_lines import BadLine, Line, digest_of
from skillapp.calllog.intake import Intake
from skillapp.calllog.masking import drop_payloads
from skillapp.calllog.otlp import recent_traces
from skillapp.calllog.otlp.conventions import CONSOLES_OWN, SessionKind
from skillapp.calllog.otlp.counts import Fate, Tally
from skillapp.calllog.otlp.nesting import ELSEWHERE, RAN_HERE, Node, Report, Trace, calls_in, inherited_ids
from skillapp.calllog.otlp.own_calls import ran_here
from skillapp.calllog.otlp.reading import check_ids, node_of
from skillapp.calllog.otlp.revisions import logged_record, merged, replace_calls
from skillapp.calllog.otlp.span import Span
from skillapp.calllog.record import CallRecord, Source
from skillapp.calllog.storage import fitted, take_turn
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.models.calls import Call
from skillapp.models.spans import RecentTrace

SPANS_PER_BATCH = 512
_REVISIONS_PER_TURN = 20
_CALLS_LOOKED_BACK = 20_000


@dataclass
class SpanReport:
    rejected: Counter[str] = field(default_factory=Counter)
    """How many spans were rejected, by the reason."""
    warnings: set[str] = field(default_factory=set)


class SpanImporter:
    """Imports one key's requests, in one thread. It remembers skills' rules, so it must not be kept for long."""

    def __init__(self, limits: Limits, *, actor: Actor, patience: float | None = None) -> None:
        self.intake, self.report = Intake(actor, patience=patience), SpanReport()
        self._limits, self.subject = limits, actor.subject

    def import_spans(self, spans: Iterable[Span]) -> SpanReport:
        """Raises when the log is down or busy. The spans may then be sent again, to a new importer."""
        self.report, remaining = SpanReport(), iter(spans)
        while some := list(islice(remaining, SPANS_PER_BATCH)):
            batch = _Batch(self)
            batch.read(some, self._limits)
            batch.settle()
        self.report.warnings.update(self.intake.report.warnings)
        self.intake.report.capped.clear()
        return self.report


class LateCalls:
    """A span may arrive before the console logs the same call, as when its sender stopped waiting."""

    def __init__(self) -> None:
        # Each call is looked at twice, since its trace may be in the middle of being stored the first time.
        self._seen: deque[int] = deque(maxlen=2)

    def withdraw_their_spans(self) -> None:
        latest = Call.objects.aggregate(latest=Max("seq"))["latest"] or 0
        calls = Call.objects.filter(seq__gt=self._seen[0] if self._seen else latest - _CALLS_LOOKED_BACK)
        if RecentTrace.objects.exists():
            own = calls.exclude(source=Source.IMPORT).values("trace_id")
            ids = iter(list(RecentTrace.objects.filter(id__in=own).values_list("id", flat=True)))
            while some := list(islice(ids, SPANS_PER_BATCH)):
                batch = _Batch(None)
                batch.traces = recent_traces.read_traces(some)
                batch.settle()
        self._seen.append(latest)


class _Batch:
    def __init__(self, importer: SpanImporter | None) -> None:
        self._importer, self._tally = importer, Tally(importer.intake.team.name if importer else "")
        self.traces: dict[str, Trace] = {}
        self._arrived: list[Report] = []

    @property
    def importer(self) -> SpanImporter:
        assert self._importer, "only spans that have just arrived need one"
        return self._importer

    def read(self, spans: list[Span], limits: Limits) -> None:
        self.traces = recent_traces.read_traces({span.trace_id for span in spans if len(span.trace_id) == 32})
        for span in spans:
            try:
                check_ids(span)
                trace = self.traces[span.trace_id]
                if span.id in trace.nodes:
                    self._tally.add(span.origin.service, Fate.REPEATED)
                    continue
                node = trace.nodes[span.id] = node_of(span, limits, self.importer.report.warnings)
            except BadLine as bad:
                self._reject(span.origin.service, bad)
                continue
            if subject := self.importer.subject:  # a token speaks for its own user, and of its own calls
                node.user = subject if node.tool else ""
            if node.tool:
                # Calls are paired across traces by their process, which a sender names itself.
                node.process = zlib.crc32(self._tally.team.encode(), node.process)
                self._arrived.append((trace, node))
            else:
                fate = Fate.RAN_HERE if CONSOLES_OWN in span.attributes else Fate.NOT_A_TOOL
                self._tally.add(span.origin.service, fate)
        others = recent_traces.traces_of_requests_within([node for _, node in self._arrived if not node.mcp_kind])
        self.traces |= recent_traces.read_traces(others - self.traces.keys())

    def settle(self) -> None:
        calls = calls_in(self.traces.values())
        own = ran_here(calls)
        new, earlier = [], []
        for reports in calls:
            here = reports[0][1] in own or any(node.call == RAN_HERE for _, node in reports)
            if any(node.call not in ("", RAN_HERE) for _, node in reports):
                if here or _has_news(reports):
                    earlier.append((reports, here))
            elif here:
                self._mark(reports, RAN_HERE)
            elif any(node.record for _, node in reports):
                new.append(reports)
        self._add(new)
        self._claim_new_names(reports for reports, here in earlier if not here)
        if self._importer and not new:
            self._importer.intake.rest()
        # Each turn is short, so that live calls are logged in between. Only the last one stores the traces.
        while len(earlier) > _REVISIONS_PER_TURN:
            with transaction.atomic():
                take_turn()
                for _ in range(_REVISIONS_PER_TURN):
                    self._revise(*earlier.pop())
            if self._importer:
                self._importer.intake.rest()
        self._store(earlier)

    def _add(self, calls: list[list[Report]]) -> None:
        def service_of(reports: list[Report]) -> str:
            return reports[-1][1].service

        for service, same in groupby(sorted(calls, key=service_of), service_of):
            intake = self.importer.intake
            before = intake.report.duplicates
            for reports in same:
                trace, node = reports[-1]
                digest = digest_of(["span", trace.id, node.id])
                try:
                    record = self._combined(reports, [node.record for _, node in reports if node.record])
                    intake.add(Line(record, "", digest), node.size)
                except BadLine as bad:
                    self._forget(reports, bad)
                else:
                    self._mark(reports, f"{int(record.at * 1000):012x}{digest.hex()[:20]}")
            intake.flush()
            if repeated := intake.report.duplicates - before:  # their traces had been forgotten
                self._tally.add(service, Fate.CALL, -repeated)
                self._tally.add(service, Fate.REPEATED, repeated)

    def _claim_new_names(self, calls: Iterable[list[Report]]) -> None:
        """A revised call takes its innermost span's name, which is claimed before the log's turn is taken."""
        for reports in calls:
            if (record := reports[-1][1].record) and self.importer.intake.team.name and not self._of_others(reports):
                with suppress(BadLine):  # the revision then rejects it, for the same reason
                    self.importer.intake.claim(record)

    def _of_others(self, reports: list[Report]) -> str:
        """Returns the skill of a logged call among these spans that the sender may not change, or ""."""
        if not (self._importer and self._importer.intake.team.confined):
            return ""
        names = {node.call: node.tool for _, node in reports if node.call not in ("", RAN_HERE)}.values()
        return next((name for name in names if not self.importer.intake.team.may_write(name)), "")

    def _combined(self, reports: list[Report], records: list[CallRecord]) -> CallRecord:
        """The call's record. Its spans may name it differently, and the rules for each name apply."""
        record = merged(records)
        if len(records) > 1:
            # Secrets are found in the other payloads by their values, which a logged call no longer has.
            given = (node.record.arguments for _, node in reversed(reports) if node.record)
            record.arguments = next((each for each in given if isinstance(each, dict)), record.arguments)
            name = record.skill
            for other in {node.tool for _, node in reports if node.record} - {name}:
                record.skill = other
                self.importer.intake.admit(record)
            record.skill, record.flags = name, ()
        _give_ids(record, reports)
        return record

    def _mark(self, reports: list[Report], call: str) -> None:
        owner = None if reports[-1][1].inner == ELSEWHERE else reports[-1][1]
        for _, node in reports:
            fate = Fate.RAN_HERE if call == RAN_HERE else Fate.CALL if node is owner else Fate.NESTED
            if node.fate != fate:
                self._tally.add(node.service, fate)
                if node.fate:
                    self._tally.add(node.service, Fate(node.fate), -1)
            node.call, node.fate, node.record = call, fate, None

    def _reject(self, service: str, bad: BadLine) -> None:
        self.importer.report.rejected[bad.args[0]] += 1
        self._tally.add(service, Fate.REJECTED, reason=bad.args[0])

    def _forget(self, reports: list[Report], bad: BadLine) -> None:
        """A rejected span leaves no mark on its trace, so it can be sent again once the cause is removed."""
        for trace, node in reports:
            if node.record:
                del trace.nodes[node.id]
                node.record = None
                self._reject(node.service, bad)

    def _store(self, earlier: list[tuple[list[Report], bool]]) -> None:
        texts = {trace.id: trace.text() for trace in self.traces.values() if trace.nodes}
        if not (self._importer or earlier):
            return
        with transaction.atomic():
            take_turn()
            stored = recent_traces.read_texts(texts.keys())
            overtaken = [self.traces[key] for key, text in stored.items() if text != self.traces[key].stored]
            for reports, here in earlier:
                # The other server may have replaced the call, so an overtaken trace is revised once it has caught up.
                if here or any(trace not in overtaken for trace, _ in reports):
                    self._revise(reports, here)
            for trace in overtaken:
                trace.catch_up(stored[trace.id])
            for reports in calls_in(overtaken):
                if _has_news(reports):
                    self._revise(reports, any(node.call == RAN_HERE for _, node in reports))
            revised = {*overtaken, *(trace for reports, _ in earlier for trace, _ in reports)}
            texts |= {trace.id: trace.text() for trace in revised}
            recent_traces.write_texts({key: text for key, text in texts.items() if text != stored.get(key)})
            recent_traces.list_loose_requests(self._arrived)
            self._tally.store()

    def _revise(self, reports: list[Report], here: bool) -> None:
        if other := self._of_others(reports):
            reason = Message("It reports a call that is logged for {skill}, which is not this team's.", skill=other)
            self._forget(reports, BadLine(reason))
            return
        # A logged call stands at the innermost of the spans that it was made from.
        places = {node.call: node for _, node in reports if node.call not in ("", RAN_HERE)}
        if not here and len(places) == 1 and all(node.call for _, node in reports):
            _update_ids(reports)
            return
        logged = {node: record for call_id, node in places.items() if (record := logged_record(call_id))}
        old = list(logged.values())
        if here or not old:
            replace_calls(old)
            self._mark(reports, RAN_HERE if here else next(iter(places), ""))
            return
        try:
            record = self._combined(reports, list(_reported(reports, logged)))
            if any(node.record for _, node in reports):
                self.importer.intake.admit(record)
                self.importer.intake.cap_names(record)
            else:
                record.flags = next((each.flags for each in old if each.result == record.result), ())
        except BadLine as bad:
            self._forget(reports, bad)
            return
        record.id = old[-1].id
        replace_calls(old, record)
        self._mark(reports, record.id)


def _reported(reports: list[Report], logged: dict[Node, CallRecord]) -> Iterator[CallRecord]:
    has_secrets = any(record.masked for record in logged.values())
    for _, node in reports:
        if node in logged:
            yield replace(logged[node])
        elif node.record:
            if has_secrets and not isinstance(node.record.arguments, dict):
                drop_payloads(node.record)  # a secret among the arguments could not be found in them
            yield node.record


def _has_news(reports: list[Report]) -> bool:
    first = reports[0][1]
    if any(node.call != first.call for _, node in reports):
        return True
    return first.call != RAN_HERE and inherited_ids(reports)[:2] != tuple(first.ids)


def _give_ids(record: CallRecord, reports: list[Report]) -> None:
    user, session, kind = inherited_ids(reports)
    reports[0][1].ids = user, session
    record.user_id = user or record.user_id
    record.session_id = (record.session_id or session) if kind >= SessionKind.MCP else session


def _update_ids(reports: list[Report]) -> None:
    user, session, kind = inherited_ids(reports)
    reports[0][1].ids = user, session
    call = Call.objects.filter(id=reports[0][1].call, source=Source.IMPORT)
    named = {"user_id": user, "session_id": session if kind < SessionKind.MCP else ""}
    if changes := {name: fitted(value) for name, value in named.items() if value}:
        call.update(**changes)
    if session and kind == SessionKind.MCP:
        call.filter(session_id="").update(session_id=fitted(session))
