"""Filters on the call log. The page, the route and the export take the same ones, under the same names."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from skillapp.access.teams import in_teams
from skillapp.calllog.facets import CALLER_LEFT, Facet, Recovery, trait_text
from skillapp.calllog.judged import judged_calls
from skillapp.calllog.periods import read_range
from skillapp.calllog.record import CANCELLED, TRIAL_SOURCES, JudgedEvent, Outcome, Source
from skillapp.calllog.storage import fitted
from skillapp.catalog.lookup import logged_number
from skillapp.errors import Refusal
from skillapp.models.calls import Call, Feedback
from skillapp.models.fields import storable

BLANK = "-"
"""Asks for the calls that have no version, no caller or no parameter name, since an empty filter is no filter."""

_COLUMNS = (
    *("skill", "version", "source", "caller", "user_id", "session_id", "request_id", "error_code", "parent_id"),
    *("workflow", "workflow_version", "step"),
)


class CallFilter(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    skill: str = ""
    team: str = Field(default="", description="The team whose skills were called, or `@mine` for the caller's own.")
    version: str = ""
    outcome: list[Outcome] = Field(default=[], description="Any of these.")
    source: Source | None = None
    live: bool = Field(default=False, description="Leave out playground, test and cancelled calls, as Health does.")
    caller: str = Field(default="", description="The name of an API key or of a console user.")
    user_id: str = Field(
        default="", description="In this and the other ids and names, `-` asks for calls that have none."
    )
    session_id: str = ""
    request_id: str = ""
    trace_id: str = Field(default="", description="The id of an OpenTelemetry trace.")
    error_code: str = ""
    wrong: str = Field(default="", description="A parameter that failed the check.")
    repaired: str = Field(default="", description="A parameter that was repaired.")
    kind: str = Field(default="", description="With `wrong` or `repaired`: the kind of problem or repair.")
    recovery: Recovery | None = Field(default=None, description="How the call recovered from a failure.")
    flag: Literal["empty", "error_like", "unusual", "unexpected", "any"] | None = Field(
        default=None, description="Answered calls whose result has this kind of flag, or any."
    )
    caller_left: bool = Field(default=False, description="Only calls whose caller disconnected before the answer.")
    min_latency_ms: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = Field(
        default=None, description="Calls that were at least this slow."
    )
    rollout: Annotated[int, Field(ge=0, lt=2**63)] | None = Field(default=None, description="The number of a release.")
    judged: Literal["all", "fault", "rejection", "slow"] | None = Field(
        default=None, description="The calls that a release's verdict counts, or those that it counts as this event."
    )
    parent_id: str = Field(default="", description="The calls that this call made, as steps or as its fallback.")
    workflow: str = ""
    workflow_version: str = ""
    step: str = ""
    mark: Feedback.Mark | None = Field(default=None, description="Calls that were marked so.")
    text: str = Field(default="", max_length=500, description="Words in the user's request.")
    start: str = Field(default="", alias="from", description="A time, or a date in the console's zone.")
    end: str = Field(default="", alias="to", description="A time, which is left out, or a date, which is included.")

    @field_validator("outcome", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        items = [given] if isinstance(given, str) else given
        return [word.strip().lower() for item in items for word in str(item).split(",") if word.strip()]

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate({name: value for name, value in values.items() if value not in ("", None)})
        except ValidationError as error:
            raise Refusal.of_validation(error.errors()) from None

    @property
    def named_team(self) -> str:
        return "" if self.team in ("@mine", "@all") else self.team

    def calls(self) -> QuerySet[Call]:
        """Applies the filters, whoever asks. `queries.visible_calls` adds the reader's rights and `@mine`."""
        start, end = read_range(self.start, self.end)
        lookups = {column: _stored(value) for column in _COLUMNS if (value := getattr(self, column))}
        if self.skill and self.version:
            lookups["version"] = _stored(logged_number(self.skill, self.version))
        given = {
            "outcome__in": self.outcome or None,
            "trace_id": _stored(self.trace_id.lower()) or None,
            "trace_id__isnull": self.trace_id == BLANK or None,
            "rollout_id": self.rollout,
            "latency_ms__gte": self.min_latency_ms,
            "query__icontains": storable(self.text) or None,
            "fallback_for": "" if self.workflow else None,
            "id__in": Feedback.objects.filter(mark=self.mark).values("call_id") if self.mark else None,
            "at__gte": start,
            "at__lt": end,
        }
        calls = Call.objects.filter(*self.trait_conditions(), **lookups)
        calls = calls.filter(**{lookup: value for lookup, value in given.items() if value is not None})
        if self.named_team:
            calls = calls.filter(in_teams([storable(self.named_team)]))
        if self.judged:
            calls = calls.filter(judged_calls(None if self.judged == "all" else JudgedEvent(self.judged)))
        uncounted = Q(source__in=TRIAL_SOURCES) | Q(outcome=Outcome.REFUSED, error_code=CANCELLED)
        return calls.exclude(uncounted) if self.live else calls

    def trait_conditions(self) -> list[Q]:
        kind = [_stored(self.kind)] if self.kind else []
        parameters = ((Facet.WRONG, self.wrong), (Facet.REPAIRED, self.repaired))
        texts = [trait_text(facet, _stored(name), *kind) for facet, name in parameters if name]
        if self.recovery:
            texts.append(trait_text(Facet.RECOVERY, self.recovery))
        if self.caller_left:
            texts.append(trait_text(Facet.DELIVERY, CALLER_LEFT))
        if self.flag:
            texts.append(trait_text(Facet.FLAG) if self.flag == "any" else trait_text(Facet.FLAG, self.flag))
        # Not `contains`: SQLite's LIKE would take orderID for orderId.
        return [Q(GreaterThan(StrIndex("traits", Value(text)), 0)) for text in texts]


def _stored(value: str) -> str:
    return "" if value == BLANK else fitted(str(value))


def version_asked(text: str) -> str | None:
    """Returns the version as it is stored, or None when every version is wanted."""
    return _stored(text) if text else None
