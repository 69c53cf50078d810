from datetime import datetime
from typing import Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.calllog.facets import Facet
from skillapp.calllog.filters import version_asked
from skillapp.calllog.periods import Period, local_time, read_period
from skillapp.calllog.record import Outcome
from skillapp.health.measures import SMALL_SAMPLE, Measures
from skillapp.health.series import Tally
from skillapp.health.skill_health import skill_health
from skillapp.results.flags import FlagKind

router = Router(tags=["Health"])

_MOST_VALUES = 100
_FACETS = {
    "errors": Facet.ERROR,
    "wrong_parameters": Facet.WRONG,
    "repaired_parameters": Facet.REPAIRED,
    "callers": Facet.CALLER,
    "recoveries": Facet.RECOVERY,
    "steps": Facet.STEP,
}


class HealthQuery(BaseModel):
    start: str = Field("", alias="from", description="By default, 7 days before `to`.")
    end: str = Field("", alias="to", description="By default, now. A date alone includes its day.")
    version: str = ""


class Latency(BaseModel):
    avg: float | None
    p50: float | None
    p95: float | None
    p99: float | None


class Figures(BaseModel):
    """A figure with no calls behind it is null."""

    calls: int
    outcomes: dict[Outcome, int]
    flags: dict[FlagKind, int] = Field(description="Answered calls, by the kinds of flag on their results.")
    success_rate: float | None
    fault_rate: float | None = Field(description="Faults and timeouts, over the calls that ran.")
    param_error_rate: float | None
    latency_ms: Latency
    small_sample: bool = Field(description=f"Fewer than {SMALL_SAMPLE} calls.")


class Point(Figures):
    start: datetime
    end: datetime


class VersionFigures(Figures):
    version: str


class ValueCount(BaseModel):
    value: str
    calls: int
    details: dict[str, int] = Field(description="Calls by outcome, or for a parameter by kind.")
    first_seen: datetime
    last_seen: datetime


class Health(Point):
    skill: str
    series: list[Point]
    versions: list[VersionFigures]
    errors: list[ValueCount]
    wrong_parameters: list[ValueCount]
    repaired_parameters: list[ValueCount]
    callers: list[ValueCount]
    recoveries: list[ValueCount]
    steps: list[ValueCount]


@router.get("/skills/{name}/health", auth=ApiKey(Right.MONITOR), response=Health)
def read_health(request: ApiRequest, name: str, asked: Query[HealthQuery]) -> dict[str, Any]:
    """The range grows to whole quarters of an hour. Playground and test calls are left out.

    For another team's skill, `errors`, `callers` and both lists of parameters are empty.
    """
    period = read_period(asked.start, asked.end)
    health = skill_health(name, period, version_asked(asked.version), actor=request.auth)
    return {
        "skill": health.name,
        **_point(period, health.total),
        "series": list(map(_point, health.steps, health.series)),
        "versions": [{"version": number, **_figures(measures)} for number, measures in health.versions.items()],
        **{title: list(map(_count, health.tallies(facet)[:_MOST_VALUES])) for title, facet in _FACETS.items()},
    }


def _point(period: Period, measures: Measures) -> dict[str, Any]:
    return {"start": period.starts_at, "end": period.ends_at, **_figures(measures)}


def _figures(measures: Measures) -> dict[str, Any]:
    names = ("calls", "outcomes", "flags", "success_rate", "fault_rate", "param_error_rate")
    latency = {"avg": measures.avg_ms, "p50": measures.p50, "p95": measures.p95, "p99": measures.p99}
    return {name: getattr(measures, name) for name in names} | {"latency_ms": latency, "small_sample": measures.small}


def _count(tally: Tally) -> dict[str, Any]:
    return vars(tally) | {"first_seen": local_time(tally.first_at), "last_seen": local_time(tally.last_at)}
