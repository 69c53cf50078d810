"""The log of dispatches."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from django.db.models import F, Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, field_validator

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, allowed, authorize
from skillapp.access.teams import skills_allowed
from skillapp.agent.loop.loop import Stop
from skillapp.agent.request_context import RequestContext
from skillapp.agent.result import AgentResult
from skillapp.agent.trace import tokens_of
from skillapp.calllog.masking import MASK, mask, secret_names
from skillapp.calllog.timestamps import read_timestamp
from skillapp.calls.request import WAITING
from skillapp.config.message import Message
from skillapp.errors import NotFound
from skillapp.models.agent import Dispatch
from skillapp.models.calls import Call
from skillapp.models.fields import storable
from skillapp.spec.model import name_key


class DispatchFilter(BaseModel):
    skill: str = ""
    ending: Dispatch.Ending | Literal[""] = ""
    mark: Literal["", "right", "wrong", "wrong_answer", "none"] = Field("", description="What feedback said.")
    session_id: str = ""
    source: Literal["", "api", "playground"] = ""
    q: str = Field("", max_length=200, description="Words of the message.")
    since: datetime | None = Field(None, alias="from")
    until: datetime | None = Field(None, alias="to")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _read_time(cls, given: Any) -> datetime | None:
        return read_timestamp(given, timezone.get_current_timezone()) if given else None


def log_dispatch(result: AgentResult, context: RequestContext) -> None:
    asker, plan = context.available.asker, result.plan
    payloads = _payloads(result, context)
    Dispatch.objects.create(
        id=result.id,
        route=Dispatch.Route.AGENT if result.stop else Dispatch.Route.DISPATCH,
        source=context.source,
        owner=asker.actor.id,
        caller=asker.actor.name,
        user_id=storable(asker.caller.user_id),
        session_id=storable(asker.caller.session_id),
        model=context.trace.model.settings.model,
        skill=plan.skill or "",
        ending=_ending(result, context),
        ms=sum(stage.ms for stage in result.stages),
        tokens=tokens_of(result.stages),
        candidates=plan.candidates,
        missing=plan.missing,
        calls=[
            {"skill": use.skill, "code": use.error_code, "call_id": reply["call_id"], "outcome": reply["outcome"]}
            for use in result.turn.uses()
            if (reply := use.result)
        ],
        stages=[stage.model_dump() for stage in result.stages],
        **payloads,
    )


def find_dispatches(wanted: DispatchFilter, *, actor: Actor) -> QuerySet[Dispatch]:
    """Lists the dispatches that match, newest first. Pass those that are shown through `as_shown_to`."""
    authorize(actor, Right.VIEW, wanted.skill.strip() or ANYWHERE)
    terms = {
        "skill": storable(wanted.skill.strip()),
        "ending": wanted.ending,
        "session_id": storable(wanted.session_id),
        "source": wanted.source,
        "message__icontains": storable(wanted.q.strip()),
        "at__gte": wanted.since,
        "at__lt": wanted.until,
    }
    found = Dispatch.objects.filter(**{term: value for term, value in terms.items() if value})
    if not allowed(actor, Right.VIEW):
        found = found.filter(skills_allowed(actor, Right.VIEW) | Q(owner=actor.id, skill=""))
    if wanted.mark:
        found = found.filter(feedback__isnull=wanted.mark == "none")
    if wanted.mark == "wrong_answer":
        found = found.filter(feedback__wrong_answer=True)
    if wanted.mark in ("right", "wrong"):
        found = (found.filter if wanted.mark == "right" else found.exclude)(feedback__right_skill=F("skill"))
    return found.select_related("feedback").order_by("-id")


def get_dispatch(dispatch_id: str, *, actor: Actor) -> Dispatch:
    """An agent key can read only its own dispatches. A team reads those that went to its skills."""
    own = {} if allowed(actor, Right.VIEW, ANYWHERE) else {"owner": actor.id}
    found = Dispatch.objects.select_related("feedback").filter(id=storable(dispatch_id[:40]), **own).first()
    if found is None:
        message = Message("There is no dispatch {dispatch_id!r}.", dispatch_id=dispatch_id[:40])
        raise NotFound(message, code="DISPATCH_NOT_FOUND", hint=Message("Dispatches are kept as long as calls."))
    if not own and (found.skill or found.owner != actor.id):
        authorize(actor, Right.VIEW, found.skill)
    return as_shown_to(actor, [found])[0]


def as_shown_to(actor: Actor, dispatches: Iterable[Dispatch]) -> list[Dispatch]:
    """Leaves out the calls to other teams' skills, and an answer that may repeat what one of those returned."""
    dispatches = list(dispatches)
    if not actor.teams or allowed(actor, Right.VIEW):
        return dispatches
    sessions = Call.objects.filter(session_id__in={dispatch.session_id for dispatch in dispatches} - {""})
    mixed = set(sessions.exclude(skills_allowed(actor, Right.VIEW)).values_list("session_id", flat=True).distinct())
    for dispatch in dispatches:
        calls = [call for call in dispatch.calls if not call["call_id"] or allowed(actor, Right.VIEW, call["skill"])]
        if len(calls) < len(dispatch.calls) or (
            dispatch.route == Dispatch.Route.AGENT and dispatch.session_id in mixed
        ):
            dispatch.calls, dispatch.answer, dispatch.withheld = calls, "", True
    return dispatches


def calls_of(dispatch: Dispatch, *, actor: Actor) -> list[dict[str, Any]]:
    """Returns the dispatch's calls, with their masked arguments, result and error while the call log holds them."""
    logged = Call.objects.filter(id__in=[call["call_id"] for call in dispatch.calls if call["call_id"]])
    if actor.teams:  # the skill that answered may be another team's fallback
        logged = logged.filter(skills_allowed(actor, Right.VIEW))
    absent = dict.fromkeys(("version", "arguments", "result", "error"))
    payloads = {row.pop("id"): row for row in logged.values("id", *absent)}
    waited = logged.filter(id__in=[call["call_id"] for call in dispatch.calls if call["outcome"] == WAITING])
    for call_id, outcome, code in waited.values_list("id", "outcome", "error_code"):
        payloads[call_id] |= {"outcome": outcome, "code": code}
    return [call | payloads.get(call["call_id"], absent) for call in dispatch.calls]


def _ending(result: AgentResult, context: RequestContext) -> str:
    if result.failure:
        return Dispatch.Ending.MODEL_ERROR
    if result.stop not in (None, Stop.ANSWERED):
        return Dispatch.Ending.STOPPED
    followed_instructions = result.stop and result.plan.skill and result.plan.skill not in context.available.callable
    if result.calls or followed_instructions:
        return Dispatch.Ending.CALLED
    if result.plan.missing:
        return Dispatch.Ending.ASKED
    return Dispatch.Ending.PLANNED if result.plan.skill else Dispatch.Ending.NO_SKILL


def _payloads(result: AgentResult, context: RequestContext) -> dict[str, Any]:
    plan, error = result.plan, result.failure and result.failure.as_error()
    if _must_withhold(result, context):
        return {"masked": True, "error": error and error | {"message": ""}}
    version = context.available.callable.get(plan.skill or "")
    secret = secret_names(version.spec) if version else set()
    given = {"message": context.message, "follows": plan.follows, "answer": result.turn.answer}
    texts = {part: mask(text, context.hidden) for part, text in given.items()}
    arguments = plan.arguments and {
        name: MASK if name_key(name) in secret else mask(value, context.hidden)
        for name, value in plan.arguments.items()
    }
    masked = texts != given or arguments != plan.arguments
    stored = {part: storable(text) for part, text in texts.items()}
    return stored | {"arguments": arguments, "error": mask(error, context.hidden), "masked": masked}


def _must_withhold(result: AgentResult, context: RequestContext) -> bool:
    """When the model failed, nobody knows which skill the message was for, or which of its words are secret."""
    plan, skills, versions = result.plan, context.available.snapshot.skills, context.available.callable
    concerned = {plan.skill or "", *(use.skill for use in result.turn.uses())} & versions.keys()
    if result.failure and plan.arguments is None:
        concerned = concerned or set(plan.candidates)
        if any(versions[name].spec.secret_parameters for name in concerned):
            return True
    # An answer may repeat what a skill gave in an earlier turn.
    return not all(skills[name].log_payloads for name in {*concerned, *context.memory.skills} & skills.keys())
