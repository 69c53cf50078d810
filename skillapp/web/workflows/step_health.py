"""Which step of a workflow fails most, and which takes longest."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from skillapp.calllog.facets import Facet
from skillapp.calllog.periods import Period
from skillapp.catalog.snapshot import Snapshot
from skillapp.config.message import translated
from skillapp.health.measures import Measures
from skillapp.health.series import tallies
from skillapp.spec.workflow.plan import Plan, Step
from skillapp.web.ui.formatting import latency, percent
from skillapp.web.workflows.graph import Marking

_WORRYING_FAILURES = 0.02


@dataclass
class StepHealth:
    step: Step
    measures: Measures
    trouble: str
    """Why its skill cannot be called now."""
    failing: bool = False
    slowest: bool = False

    @property
    def failure_rate(self) -> float | None:
        """A step's arguments are the workflow's doing, so only the skill's own refusals are left out."""
        calls, outcomes = self.measures.calls, self.measures.outcomes
        return (calls - outcomes["ok"] - outcomes["declined"]) / calls if calls else None

    @property
    def note(self) -> str:
        if self.trouble or not self.measures.calls:
            return self.trouble or _("No calls")
        figures = {"ms": translated(latency(self.measures.avg_ms)), "rate": percent(self.failure_rate)}
        if self.failing:
            return _("%(rate)s fail · %(ms)s") % figures
        return _("Slowest · %(ms)s") % figures if self.slowest else figures["ms"]

    def marking(self, href: str) -> Marking:
        return Marking(self.note, "bad" if self.trouble or self.failing else "warn" if self.slowest else "", href)


def health_of_steps(name: str, number: str, plan: Plan, period: Period, snapshot: Snapshot) -> list[StepHealth]:
    measured = {tally.value: tally.measures for tally in tallies(Facet.STEP, name, period, number)}
    rows = [StepHealth(step, measured.get(step.id, Measures()), _trouble(step, snapshot)) for step in plan.steps]
    for row in rows:
        row.failing = (row.failure_rate or 0) >= _WORRYING_FAILURES
    timed = sorted((row for row in rows if row.measures.avg_ms), key=lambda row: -(row.measures.avg_ms or 0))
    if len(timed) > 1:
        timed[0].slowest = (timed[0].measures.avg_ms or 0) > 1.5 * (timed[1].measures.avg_ms or 0)
    return rows


def _trouble(step: Step, snapshot: Snapshot) -> str:
    skill = snapshot.skills.get(step.skill)
    if skill is None:
        return _("Retired or removed")
    if not skill.enabled:
        return _("Disabled")
    return "" if skill.stable or step.given.version else _("No version in service")
