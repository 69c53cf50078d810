"""Feedback on a dispatch. A confirmed request lifts its skill in searches, and can be kept as an example or case."""

from django.db import transaction
from django.db.models import QuerySet

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, Subject, allowed, authorize
from skillapp.access.teams import in_teams, skills_allowed
from skillapp.agent.dispatch.feedback_cache import LiveFeedback
from skillapp.agent.dispatch.log import get_dispatch
from skillapp.agent.dispatch.selection import LONGEST_EXAMPLE
from skillapp.calllog.feedback import LONGEST_NOTE, mark_call
from skillapp.catalog.snapshot import Snapshot
from skillapp.config.message import Message
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.kinds.registry import callable_kinds
from skillapp.models.agent import Dispatch, DispatchFeedback
from skillapp.models.calls import Call, Feedback
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable


def mark_dispatch(
    dispatch_id: str,
    right_skill: str,
    *,
    actor: Actor,
    snapshot: Snapshot,
    live_feedback: LiveFeedback,
    note: str = "",
    wrong_answer: bool = False,
) -> DispatchFeedback:
    """`right_skill` is "" when none should serve the request. A later mark replaces an earlier one."""
    authorize(actor, Right.CALL, ANYWHERE)
    dispatch = get_dispatch(dispatch_id, actor=actor)
    authorize(actor, Right.CALL, _subject(actor, dispatch))
    if dispatch.ending == Dispatch.Ending.MODEL_ERROR and not dispatch.skill:
        raise Conflict(
            Message("The model failed before it chose, so there is no choice to judge."), code="NOTHING_CHOSEN"
        )
    if len(note) > LONGEST_NOTE:
        raise Refusal(
            Message("The note has {count:,} characters.", count=len(note)),
            hint=Message("Shorten it to {limit:,}.", limit=LONGEST_NOTE),
        )
    name = right_skill.strip()
    if name and name != dispatch.skill:
        _require_eligible(name, dispatch, actor, snapshot)
    about = {"dispatched_at": dispatch.at, "source": dispatch.source, "chosen": dispatch.skill}
    said = {"right_skill": name, "note": storable(note.strip()), "wrong_answer": wrong_answer}
    # The message of a skill that logs no payloads must not be spread further by naming that skill.
    request = dispatch.request if name not in snapshot.skills or snapshot.skills[name].log_payloads else ""
    with transaction.atomic():
        earlier = DispatchFeedback.objects.filter(dispatch=dispatch).first()
        if earlier and earlier.kept_as and earlier.right_skill != name:
            raise Conflict(
                Message("This request is kept as an example or a case."),
                hint=Message("An author must let it go first."),
            )
        values = about | said | {"request": request, "marked_by": actor.name}
        feedback, _ = DispatchFeedback.objects.update_or_create(dispatch=dispatch, defaults=values)
        _mark_first_call(dispatch, feedback, earlier, actor)
    live_feedback.refresh()
    return feedback


def may_mark(actor: Actor, dispatch: Dispatch) -> bool:
    return allowed(actor, Right.CALL, _subject(actor, dispatch))


def _subject(actor: Actor, dispatch: Dispatch) -> Subject:
    """A dispatch that chose no skill is no team's, so it is left to whoever sent it and to the whole console."""
    return dispatch.skill or (ANYWHERE if dispatch.owner == actor.id else "")


def keep_request(dispatch_id: str, use: str, *, actor: Actor, live_feedback: LiveFeedback) -> DispatchFeedback:
    """Keeps a request as an example or as a case, never both, which would show the model the answer.

    An empty `use` stops keeping it.
    """
    authorize(actor, Right.PUBLISH, ANYWHERE)
    if use and use not in DispatchFeedback.Use.values:
        raise Refusal(Message("{use!r} is not a use.", use=use[:60]), hint=Message("Choose example or case."))
    feedback = DispatchFeedback.objects.filter(dispatch_id=storable(dispatch_id[:40])).first()
    if feedback is None:
        raise NotFound(Message("This dispatch has no feedback."), hint=Message("Say first which skill was right."))
    authorize(actor, Right.PUBLISH, feedback.right_skill)
    if not (feedback.kept_as or allowed(actor, Right.VIEW, feedback.chosen)):
        get_dispatch(dispatch_id, actor=actor)  # keeping a request shows it to the right skill's team
    if use and not feedback.request.strip():
        raise Conflict(Message("The log does not hold this request's words."), code="DISPATCH_MASKED")
    if use and names_instructions(feedback):
        message = Message(
            "{name} holds instructions, and examples and cases are for skills that are called.",
            name=feedback.right_skill,
        )
        raise Conflict(message, hint=Message("The feedback lifts it in searches without being kept."))
    if use == DispatchFeedback.Use.EXAMPLE and len(feedback.request) > LONGEST_EXAMPLE:
        raise Conflict(
            Message("An example has at most {limit} characters.", limit=LONGEST_EXAMPLE),
            hint=Message("Keep it as a case instead."),
        )
    with audited_change(actor, "request.keep", feedback.right_skill or "no skill") as change:
        change.before = {"dispatch": feedback.dispatch_id, "kept_as": feedback.kept_as}
        change.after = {"dispatch": feedback.dispatch_id, "kept_as": use}
        feedback.kept_as, feedback.arguments = use, _confirmed_arguments(feedback) or feedback.arguments
        feedback.save(update_fields=["kept_as", "arguments"])
    live_feedback.refresh()
    return feedback


def names_instructions(feedback: DispatchFeedback) -> bool:
    return Skill.objects.filter(name=feedback.right_skill).exclude(kind__in=callable_kinds()).exists()


def kept_requests(*, actor: Actor, team: str = "") -> QuerySet[DispatchFeedback]:
    """A kept request belongs to the team of its right skill."""
    authorize(actor, Right.VIEW, OfTeam(team) if team else ANYWHERE)
    among = in_teams([team], "right_skill") if team else skills_allowed(actor, Right.VIEW, "right_skill")
    return DispatchFeedback.objects.filter(among, kept_as__in=DispatchFeedback.Use.values).order_by("-dispatched_at")


def _require_eligible(name: str, dispatch: Dispatch, actor: Actor, snapshot: Snapshot) -> None:
    """The agent loop can read an instruction skill, and the dispatcher cannot."""
    stable = snapshot.find(name, actor).stable
    if stable and not stable.spec.callable and dispatch.route == Dispatch.Route.DISPATCH:
        raise Refusal(
            Message("{name} holds instructions, and is not dispatched to.", name=name),
            hint=Message("Name a skill that is called."),
        )


def _confirmed_arguments(feedback: DispatchFeedback) -> object:
    """Returns the arguments of a successful call that depended on the request alone, since a case holds no more."""
    alone = Dispatch.objects.filter(pk=feedback.dispatch_id, masked=False, session_id="", user_id="")
    dispatch = alone.first() if feedback.right and not feedback.wrong_answer else None
    return dispatch.arguments if dispatch and dispatch.calls and dispatch.calls[0]["outcome"] == "ok" else None


def _mark_first_call(
    dispatch: Dispatch, feedback: DispatchFeedback, earlier: DispatchFeedback | None, actor: Actor
) -> None:
    """Makes the skill's own accuracy agree with the feedback. A mark that was given on the call itself stays."""
    call_id = next((call["call_id"] for call in dispatch.calls if call["call_id"]), "")
    marks = Feedback.objects.filter(call_id=call_id)
    if earlier and (implied := _implied_mark(dispatch, earlier)):
        marks.filter(marked_by=earlier.marked_by, **implied).delete()
    implied = _implied_mark(dispatch, feedback)
    if implied and not marks.exists() and Call.objects.filter(id=call_id, skill=dispatch.skill).exists():
        mark_call(call_id, actor=actor, **implied)


def _implied_mark(dispatch: Dispatch, feedback: DispatchFeedback) -> dict[str, str]:
    """The dispatcher's answer is its call's result. The agent loop's may be wrong though every result was right."""
    if not feedback.right:
        return {"mark": Feedback.Mark.WRONG_SKILL, "right_skill": feedback.right_skill, "note": feedback.note}
    if feedback.wrong_answer and dispatch.route == Dispatch.Route.DISPATCH:
        return {"mark": Feedback.Mark.WRONG_RESULT, "note": feedback.note}
    return {}
