"""Feedback on whether a call was right, since success says only that the skill answered."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Count, Q
from django.utils import timezone

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, SkillFacts, allowed, authorize
from skillapp.calllog.periods import Period
from skillapp.calllog.queries import call_not_found
from skillapp.calllog.record import TRIAL_SOURCES
from skillapp.calllog.storage import fitted
from skillapp.catalog.snapshot import skill_not_found
from skillapp.config.message import Message, comma_list
from skillapp.errors import Refusal
from skillapp.models.calls import Call, Feedback, Rollup
from skillapp.models.catalog import Skill
from skillapp.models.fields import storable

LONGEST_NOTE = 2000


@dataclass(frozen=True)
class Accuracy:
    right: int
    marked: int

    @property
    def rate(self) -> float:
        return self.right / self.marked


def mark_call(call_id: str, mark: str, *, actor: Actor, right_skill: str = "", note: str = "") -> Feedback:
    """A later mark replaces an earlier one."""
    call = _markable(call_id, actor)
    if mark not in Feedback.Mark.values:
        raise Refusal(
            Message("{mark!r} is not a mark.", mark=mark[:60]),
            hint=Message("Choose from {values}.", values=comma_list(Feedback.Mark.values)),
        )
    if len(note) > LONGEST_NOTE:
        raise Refusal(
            Message("The note has {count:,} characters.", count=len(note)),
            hint=Message("Shorten it to {most:,}.", most=LONGEST_NOTE),
        )
    if right_skill := right_skill.strip():
        _check_right_skill(right_skill, call, mark, actor)
    about = {"skill": call.skill, "version": call.version, "called_at": call.at, "query": call.query}
    said = {"mark": mark, "right_skill": fitted(right_skill), "note": storable(note.strip())}
    by = {"marked_by": actor.name, "marked_at": timezone.now()}
    return Feedback.objects.update_or_create(call_id=call.id, defaults=about | said | by)[0]


def unmark_call(call_id: str, *, actor: Actor) -> None:
    Feedback.objects.filter(call_id=_markable(call_id, actor).id).delete()


def marks_of(calls: Collection[Call]) -> dict[str, Feedback]:
    return {mark.call_id: mark for mark in Feedback.objects.filter(call_id__in=[call.id for call in calls])}


def accuracy_by_version(skill: str, period: Period) -> dict[str, Accuracy]:
    marks = Feedback.objects.filter(skill=fitted(skill), called_at__gte=period.starts_at, called_at__lt=period.ends_at)
    trials = Call.objects.filter(id__in=marks.values("call_id"), source__in=TRIAL_SOURCES)
    marks = marks.exclude(call_id__in=trials.values("id"))
    marked_right = Count("pk", filter=Q(mark=Feedback.Mark.RIGHT))
    counts = marks.values_list("version").annotate(right=marked_right, marked=Count("pk"))
    return {version: Accuracy(right, marked) for version, right, marked in counts}


def _markable(call_id: str, actor: Actor) -> Call:
    authorize(actor, Right.CALL, ANYWHERE)
    calls = Call.objects.filter(id=fitted(call_id))
    if not allowed(actor, Right.VIEW, ANYWHERE):
        # A person in the playground may have the same name as the key.
        calls = calls.filter(caller=actor.name).exclude(source__in=TRIAL_SOURCES)
    if actor.subject:  # all users of one client have the same caller
        calls = calls.filter(user_id=actor.subject)
    if (call := calls.only("id", "skill", "version", "at", "query").first()) is None:
        raise call_not_found(call_id)
    authorize(actor, Right.CALL, call.skill)
    return call


def _check_right_skill(name: str, call: Call, mark: str, actor: Actor) -> None:
    if mark != Feedback.Mark.WRONG_SKILL:
        raise Refusal(
            Message("A right skill goes only with the mark wrong_skill."),
            hint=Message("Leave it out, or change the mark."),
        )
    if name == call.skill:
        raise Refusal(
            Message("{name} is the skill that was called.", name=name),
            hint=Message("Name the one that should have been."),
        )
    published = {
        skill.name: allowed(actor, Right.FIND, skill) for skill in Skill.objects.only("name", "group", "private")
    }
    if not published.get(
        name, allowed(actor, Right.FIND, SkillFacts(name)) and Rollup.objects.filter(skill=fitted(name)).exists()
    ):
        raise skill_not_found(name, (other for other, seen in published.items() if seen))
