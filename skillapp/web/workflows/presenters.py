"""Labels and the timeline for a run's page."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from skillapp.config.message import translated
from skillapp.web.ui.components import icon
from skillapp.web.ui.formatting import latency
from skillapp.web.workflows.graph import Marking
from skillapp.workflows.report import RunReport, StepCall, StepReport
from skillapp.workflows.state import FINISHED, Status

STATUSES = {
    Status.PENDING: ("neutral", "circle-dashed", _("Not started")),
    Status.RUNNING: ("accent", "loader", _("Running")),
    Status.WAITING: ("warn", "hourglass", _("Waiting")),
    Status.SUCCEEDED: ("good", "check", _("Succeeded")),
    Status.SKIPPED: ("neutral", "skip-forward", _("Skipped")),
    Status.DEFAULTED: ("info", "corner-down-right", _("Used its default")),
    Status.FAILED: ("bad", "x", _("Failed")),
    Status.INTERRUPTED: ("warn", "unplug", _("Interrupted")),
    Status.UNKNOWN: ("warn", "circle-question-mark", _("Effect unknown")),
}
"""A run's statuses are among a step's."""
_TROUBLED = (Status.FAILED, Status.UNKNOWN, Status.INTERRUPTED)


def status_badge(status: str) -> SafeString:
    tone, shape, label = STATUSES[Status(status)]
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(shape, 12), label)


@dataclass(frozen=True)
class StepRow:
    step: StepReport
    start_ms: float
    ms: float | None
    items: list["StepRow"]

    @property
    def status(self) -> Status:
        """A write of unknown effect is shown as such, even if the run went on."""
        return Status.UNKNOWN if self.step.effect_unknown and self.step.status in FINISHED else self.step.status

    @property
    def tone(self) -> str:
        return STATUSES[self.status][0]

    @property
    def troubled(self) -> bool:
        return self.status in _TROUBLED


class Timeline:
    """Places the steps of a run in time, leaving out the time that the run stood still for an approval or a resume."""

    def __init__(self, run: RunReport) -> None:
        calls = [call for step in run.steps for one in (step, *(step.items or ())) for call in one.calls]
        after_waits = [call.at for call in calls if call.waited]
        self.waited = bool(after_waits)
        self._starts = sorted([run.started_at, *(resume.at for resume in run.resumes), *after_waits])
        self._lengths = [
            max((_ms(start, call.at) + (call.latency_ms or 0) for call in calls if start <= call.at < end), default=0)
            for start, end in pairwise([*self._starts, timezone.now()])
        ]
        self.rows = [self._row(step) for step in run.steps]
        self.total_ms = max([sum(self._lengths), *(row.start_ms + (row.ms or 0) for row in self.rows)])

    @property
    def markings(self) -> dict[str, Marking]:
        return {row.step.id: Marking(_note(row), row.tone, f"#step-{row.step.id}") for row in self.rows}

    def _row(self, step: StepReport) -> StepRow:
        items = [self._row(item) for item in step.items or ()]
        spans = [(item.start_ms, item.ms) for item in items if item.ms is not None]
        if step.calls and (ms := _length(step, step.calls[-1])) is not None:
            spans = [(self._clock(step.calls[-1].at), ms)]
        start = min((start for start, _ms in spans), default=0)
        return StepRow(step, start, max((at + ms - start for at, ms in spans), default=None), items)

    def _clock(self, at: datetime) -> float:
        index = max((index for index, start in enumerate(self._starts) if start <= at), default=0)
        return sum(self._lengths[:index]) + max(_ms(self._starts[index], at), 0)


def _length(step: StepReport, call: StepCall) -> float | None:
    return _ms(call.at, timezone.now()) if step.status is Status.RUNNING and not call.waited else call.latency_ms


def _note(row: StepRow) -> str:
    label = STATUSES[row.status][2]
    return str(label) if row.ms is None else f"{label} · {translated(latency(row.ms))}"


def _ms(start: datetime, end: datetime) -> float:
    return (end - start).total_seconds() * 1000
