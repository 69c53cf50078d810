"""A finding in words: the evidence, who should act, and the next step."""

from collections import Counter
from dataclasses import dataclass

from django.urls import reverse

from skillapp.access.actor import Role
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.periods import Period
from skillapp.calllog.queries import previews
from skillapp.calllog.record import Outcome
from skillapp.calllog.storage import fitted
from skillapp.config.message import Message, joined
from skillapp.health.advice import explain, next_step
from skillapp.health.concerns import ConcernKind
from skillapp.health.diagnosis import Symptom, cause_of
from skillapp.health.formatting import count, latency, percent
from skillapp.health.links import calls_path, period_query
from skillapp.models.calls import Call
from skillapp.models.catalog import Skill
from skillapp.monitoring.review.facts import SkillWeek
from skillapp.monitoring.review.findings import Kind, Reading, Topic, read
from skillapp.monitoring.review.weeks import Week
from skillapp.releases.verdict import Status
from skillapp.results.flags import FlagKind

_EXAMPLES = 20


@dataclass(frozen=True)
class Advice:
    evidence: str
    next_step: str
    role: Role
    path: str
    """Where the evidence can be seen."""
    cause: str = ""
    example: Call | None = None


def advise(topic: Topic, skill: SkillWeek, week: Week) -> Advice:
    if topic.kind is Kind.RELEASE:
        return _release(topic, skill)
    if topic.kind is Kind.MARKED:
        return _marked(topic, skill, week)
    symptom = _symptom(topic, skill)
    cause = cause_of(symptom, week.period, week.before)
    return Advice(
        _evidence(topic, skill, symptom, week),
        next_step(symptom, cause, Skill.objects.filter(name=fitted(skill.name)).first()),
        Role.OPERATOR if topic.kind in (Kind.REFUSED, Kind.SILENT) or topic.detail == "context" else Role.AUTHOR,
        calls_path(week.before if topic.kind is Kind.SILENT else week.period, **symptom.filters),
        joined(*explain(symptom, cause)),
        cause.example,
    )


def format_reading(topic: Topic, reading: Reading) -> str:
    if topic.kind in (Kind.SILENT, Kind.RELEASE) or not reading.calls:
        return Message("{calls:,} calls", calls=reading.calls)
    if topic.kind is Kind.SLOW:
        return latency(reading.value)
    return Message("{share} ({some} of {all})", **_figures(reading))


def _figures(reading: Reading) -> dict[str, str]:
    return {"share": percent(reading.value), "some": count(reading.amount), "all": count(reading.calls)}


def _symptom(topic: Topic, skill: SkillWeek) -> Symptom:
    match topic.kind:
        case Kind.WRONG | Kind.REPAIRED:
            repaired = topic.kind is Kind.REPAIRED
            return Symptom(
                topic.skill, ConcernKind.INVALID, parameter=topic.subject, problem=topic.detail, repaired=repaired
            )
        case Kind.UNCODED | Kind.UNDECLARED:
            return Symptom(topic.skill, ConcernKind.DECLINED, error_code=topic.subject)
        case Kind.SLOW:
            return Symptom(topic.skill, ConcernKind.SLOW, slowest_ms=read(topic, skill.now).value)
    return Symptom(topic.skill, ConcernKind(topic.kind), flag=topic.subject)


def _evidence(topic: Topic, skill: SkillWeek, symptom: Symptom, week: Week) -> str:
    now, before = read(topic, skill.now), read(topic, skill.before)
    if topic.kind is Kind.SILENT:
        return Message("Nothing called it, after {calls:,} calls the week before.", calls=before.calls)
    if topic.kind is Kind.SLOW:
        times = {"now": latency(now.value), "before": latency(before.value)}
        return Message("Calls took {now} on average, against {before} the week before.", **times)
    figures = _figures(now) | {"subject": topic.subject}
    if symptom.parameter:
        sent = _type_sent(symptom, week.period) if topic.detail == "type" else ""
        what = _parameter_wording(topic.detail, sent, figures)
    else:
        what = _share_wording(symptom.flag or topic.kind, figures)
    repaired = Message("The console repaired them.") if symptom.repaired else ""
    return joined(what, repaired, _week_before(before))


def _week_before(before: Reading) -> str:
    return Message("The week before: {figure}.", figure=percent(before.value)) if before.calls else ""


def _share_wording(what: str, figures: dict[str, str]) -> str:
    wordings: dict[str, str] = {
        Kind.FAULTS: Message("{share} of the calls that ran failed or timed out ({some} of {all}).", **figures),
        Kind.FAILING: Message("{share} of calls did not succeed ({some} of {all}).", **figures),
        Kind.REFUSED: Message("{share} of calls were refused ({some} of {all}).", **figures),
        Kind.INVALID: Message("{share} of calls had wrong arguments ({some} of {all}).", **figures),
        Kind.DECLINED: Message("{share} of calls were declined ({some} of {all}).", **figures),
        Kind.UNCODED: Message("{share} of calls ended in an error with no code ({some} of {all}).", **figures),
        Kind.UNDECLARED: Message(
            "{share} of calls ended in {subject}, which the skill does not declare ({some} of {all}).", **figures
        ),
        FlagKind.EMPTY: Message("{share} of results were empty ({some} of {all}).", **figures),
        FlagKind.ERROR_LIKE: Message("{share} of results read as errors ({some} of {all}).", **figures),
        FlagKind.UNUSUAL: Message("{share} of results were unusual ({some} of {all}).", **figures),
        FlagKind.UNEXPECTED: Message("{share} of results broke its rules ({some} of {all}).", **figures),
    }
    return wordings[what]


def _parameter_wording(problem: str, sent: str, figures: dict[str, str]) -> str:
    by_type = {
        "number": Message('{share} of calls send "{subject}" as a number ({some} of {all}).', **figures),
        "string": Message('{share} of calls send "{subject}" as a string ({some} of {all}).', **figures),
        "boolean": Message('{share} of calls send "{subject}" as a boolean ({some} of {all}).', **figures),
        "array": Message('{share} of calls send "{subject}" as an array ({some} of {all}).', **figures),
        "object": Message('{share} of calls send "{subject}" as an object ({some} of {all}).', **figures),
        "null": Message('{share} of calls send "{subject}" as null ({some} of {all}).', **figures),
    }
    return (
        by_type.get(sent)
        or {
            "missing": Message('{share} of calls leave out "{subject}" ({some} of {all}).', **figures),
            "unknown": Message(
                '{share} of calls send "{subject}", which is not a parameter ({some} of {all}).', **figures
            ),
            "type": Message('{share} of calls send "{subject}" as the wrong type ({some} of {all}).', **figures),
            "json": Message('{share} of calls send "{subject}" as JSON inside a string ({some} of {all}).', **figures),
            "case": Message('{share} of calls send "{subject}" in the wrong letter case ({some} of {all}).', **figures),
            "enum": Message(
                '{share} of calls give "{subject}" a value that is not among its choices ({some} of {all}).', **figures
            ),
            "context": Message(
                '{share} of calls try to choose "{subject}", or come without the context that fills it '
                "({some} of {all}).",
                **figures,
            ),
        }.get(problem)
        or Message(
            '{share} of calls give "{subject}" a value that breaks its schema ({detail}) ({some} of {all}).',
            detail=problem,
            **figures,
        )
    )


def _type_sent(symptom: Symptom, period: Period) -> str:
    """Rollups do not keep the type that was sent, so this needs the week's calls to be in the log still."""
    calls = CallFilter.read(symptom.filters | period_query(period) | {"live": True}).calls()
    sent = Counter(
        str(note.get("sent"))
        for error, repairs in calls.values_list("error", "repairs")[:_EXAMPLES]
        for note in (repairs if symptom.repaired else (error or {}).get("fields") or ())
        if note.get("field") == symptom.parameter
    )
    return next(iter(sent)) if len(sent) == 1 else ""


def _marked(topic: Topic, skill: SkillWeek, week: Week) -> Advice:
    figures, filters = _figures(read(topic, skill.now)), {"skill": topic.skill, "mark": topic.subject}
    if topic.subject == "wrong_result":
        what = Message("{share} of the marked calls gave a wrong result ({some} of {all}).", **figures)
        step = Message("Save those calls as test cases, and fix the skill until they pass.")
    else:
        what = Message("{share} of the marked calls should have gone to another skill ({some} of {all}).", **figures)
        step = Message("Read those requests, and rule them out in its description.")
    example = CallFilter.read(filters | period_query(week.period) | {"live": True}).calls().order_by("at", "seq").last()
    evidence = joined(what, _week_before(read(topic, skill.before)))
    return Advice(evidence, step, Role.AUTHOR, calls_path(week.period, **filters), example=example)


def _release(topic: Topic, skill: SkillWeek) -> Advice:
    *_earlier, release = (
        each for each in skill.releases if (each.canary, each.verdict) == (topic.subject, Status.WORSE)
    )
    versions = {"canary": release.canary, "stable": release.stable}
    what, step, role = {
        "running": (
            Message("{canary} is worse than {stable}, and still took calls.", **versions),
            Message("Abort the release."),
            Role.OPERATOR,
        ),
        "promoted": (
            Message("{canary} was promoted although it was worse than {stable}.", **versions),
            Message("Roll back, unless the difference is intended."),
            Role.OPERATOR,
        ),
        "aborted": (
            Message("The release of {canary} was aborted.", **versions),
            Message("Save its failed calls as test cases, fix them, and release a new version."),
            Role.AUTHOR,
        ),
    }[release.state]
    bad = Call.objects.filter(rollout_id=release.id, version=release.canary).exclude(outcome=Outcome.OK)
    path = reverse("release", args=[release.id])
    return Advice(joined(what, release.reason), step, role, path, example=previews(bad).order_by("seq").last())
