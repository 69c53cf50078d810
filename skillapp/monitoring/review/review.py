"""A week's review. It is worked out when asked for, so late imports and marks are in it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from skillapp.access.actor import Actor, Right, Role
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, authorize
from skillapp.calllog.feedback import LONGEST_NOTE
from skillapp.config.message import Message, comma_list, joined, translated
from skillapp.errors import NotFound, Refusal
from skillapp.health.concerns import mostly_fails
from skillapp.health.formatting import count
from skillapp.health.measures import Measures
from skillapp.models.fields import storable
from skillapp.models.review import Acknowledgement
from skillapp.monitoring.alerts.ownership import Teams
from skillapp.monitoring.review import tables
from skillapp.monitoring.review.advice import Advice, advise, format_reading
from skillapp.monitoring.review.facts import Reads, SkillWeek, gather
from skillapp.monitoring.review.findings import (
    Kind,
    Progress,
    Reading,
    Topic,
    affected,
    progress,
    ranked_topics,
    read,
    still_shows,
)
from skillapp.monitoring.review.scope import EVERYTHING, Scope
from skillapp.monitoring.review.sections import Column, Section
from skillapp.monitoring.review.weeks import Week

MOST_FINDINGS = 50


@dataclass(frozen=True)
class Finding:
    topic: Topic
    advice: Advice
    owner: str
    calls: int
    acknowledgement: Acknowledgement | None

    @property
    def text(self) -> str:
        """What is wrong, what to do and who should."""
        owner = _("Owner: %(owner)s.") % {"owner": self.owner}
        return joined(self.advice.evidence, self.advice.cause, self.advice.next_step, owner)


@dataclass(frozen=True)
class Review:
    week: Week
    total: Section
    """Its one row is for all skills together."""
    findings: list[Finding]
    sections: list[Section]
    scope: Scope = EVERYTHING
    figures_only: bool = False
    """It has skills whose findings its reader may not see."""

    @property
    def path(self) -> str:
        return self.week.path + self.scope.query

    @property
    def title(self) -> str:
        if self.scope.teams:
            names = {"teams": comma_list(self.scope.teams), "week": self.week.label}
            if self.week.under_way:
                return Message("Weekly review of {teams}: {week}, so far", **names)
            return Message("Weekly review of {teams}: {week}", **names)
        if self.week.under_way:
            return Message("Weekly review: {week}, so far", week=self.week.label)
        return Message("Weekly review: {week}", week=self.week.label)


def review_week(week: Week, *, actor: Actor, teams: Teams = None, more: Iterable[Section] = ()) -> Review:
    return review_of(week, Scope.of(actor, teams), Reads(), more)


def review_of(week: Week, scope: Scope, reads: Reads, more: Iterable[Section]) -> Review:
    """Findings are tested among all skills and then narrowed, so a skill has the same ones for every reader."""
    every_skill, every_topic = reads.once(_ranked, week)
    skills = {name: skill for name, skill in every_skill.items() if scope.shows(name)}
    readable = [skill for name, skill in skills.items() if scope.reads(name)]
    topics = [topic for topic in every_topic if scope.reads(topic.skill)]
    taken_now, taken_before = (
        [each for each in reads.once(_acknowledged, monday) if scope.reads(each.skill)]
        for monday in (week.monday, week.monday - timedelta(days=7))
    )
    acknowledged = {each.finding: each for each in taken_now}
    findings = [
        _finding(topic, skills[topic.skill], week, acknowledged.pop(topic.id, None)) for topic in topics[:MOST_FINDINGS]
    ]
    decisions = _unlisted(acknowledged.values(), topics, skills), _follow_up(taken_before, skills)
    sections = [
        *(section for section in decisions if section.rows),
        tables.skills_section(skills.values(), week, scope),
        tables.releases_section(readable),
        tables.accuracy_section(week, scope, reads),
        tables.unused_section(skills.values(), week, scope, reads),
        *more,
    ]
    figures_only = len(readable) < len(skills)
    if figures_only:
        sections = list(_without_other_teams(sections, scope))
    total = _total(skills, week, len(topics), scope, figures_only)
    return Review(week, total, findings, sections, scope, figures_only)


def acknowledge(week: Week, finding: str, note: str, *, actor: Actor) -> Acknowledgement:
    """A later note replaces an earlier one."""
    authorize(actor, Right.PUBLISH, ANYWHERE)
    if len(note) > LONGEST_NOTE:
        raise Refusal(
            Message("The note has {count:,} characters.", count=len(note)),
            hint=Message("Shorten it to {longest_note:,}.", longest_note=LONGEST_NOTE),
        )
    skills, topics = _ranked(week)
    topic = next((topic for topic in topics if topic.id == finding), None)
    if topic:
        skill = skills[topic.skill]
        seen = vars(topic) | vars(read(topic, skill.now)) | {"evidence": advise(topic, skill, week).evidence}
    elif resolved := acknowledgement_of(week, finding):
        seen = {"skill": resolved.skill, "evidence": resolved.evidence}
    else:
        raise NotFound(
            Message("The review of {name} has no finding {finding!r}.", name=week.name, finding=finding[:60]),
            hint=Message("Read the review again."),
        )
    authorize(actor, Right.PUBLISH, seen["skill"])
    said = {"note": storable(note.strip()), "by": actor.name, "at": timezone.now()}
    with audited_change(actor, "finding.acknowledge", seen["skill"], note.strip()) as change:
        change.after = {"week": week.name, "finding": seen["evidence"]}
        return Acknowledgement.objects.update_or_create(week=week.monday, finding=finding, defaults=seen | said)[0]


def acknowledgement_of(week: Week, finding: str) -> Acknowledgement | None:
    return Acknowledgement.objects.filter(week=week.monday, finding=storable(finding)).first()


def reopen(week: Week, finding: str, *, actor: Actor, reason: str = "") -> None:
    authorize(actor, Right.PUBLISH, ANYWHERE)
    acknowledged = acknowledgement_of(week, finding)
    if acknowledged is None:
        raise NotFound(
            Message("No finding {finding!r} of {name} is acknowledged.", finding=finding[:60], name=week.name)
        )
    authorize(actor, Right.PUBLISH, acknowledged.skill)
    with audited_change(actor, "finding.reopen", acknowledged.skill, reason) as change:
        change.before = {"week": week.name, "finding": acknowledged.evidence, "note": acknowledged.note}
        acknowledged.delete()


def _without_other_teams(sections: Iterable[Section], scope: Scope) -> Iterator[Section]:
    """A sentence such as "No release ran" must not seem to speak for skills of which only figures are shown."""
    for section in sections:
        if section.key in ("skills", "unused"):
            yield section
        elif scope.readable:
            left_out = _("Other teams' skills are left out.")
            yield replace(section, sentence=translated(comma_list([section.sentence, left_out], " ")))


def _ranked(week: Week) -> tuple[dict[str, SkillWeek], list[Topic]]:
    skills = gather(week)
    return skills, ranked_topics(skills.values())


def _finding(topic: Topic, skill: SkillWeek, week: Week, acknowledged: Acknowledgement | None) -> Finding:
    advice = advise(topic, skill, week)
    owner = _("an operator") if advice.role is Role.OPERATOR else skill.owner or _("its author")
    return Finding(topic, advice, owner, affected(topic, skill), acknowledged)


def _total(skills: Mapping[str, SkillWeek], week: Week, findings: int, scope: Scope, figures_only: bool) -> Section:
    now = Measures.total(skill.now.measures for skill in skills.values())
    before = Measures.total(skill.before.measures for skill in skills.values())
    if figures_only:
        sentence = _("Of other teams' skills, only figures are shown.")
        if scope.readable:
            own = ngettext("%(findings)s finding in your teams.", "%(findings)s findings in your teams.", findings)
            sentence = translated(comma_list([own, sentence], " "))
    elif findings > MOST_FINDINGS:
        sentence = _("%(findings)s findings in %(calls)s calls. The %(most)s that matter most are listed.")
    elif findings:
        sentence = ngettext(
            "%(findings)s finding in %(calls)s calls.", "%(findings)s findings in %(calls)s calls.", findings
        )
    elif any(mostly_fails(skill.now.measures) for skill in skills.values()):
        sentence = _("No finding in %(calls)s calls, but most calls of a skill with too few to judge by failed.")
    else:
        sentence = _("Nothing stands out in %(calls)s calls.") if now.calls else _("There were no calls.")
    sentence %= {"findings": count(findings), "calls": count(now.calls), "most": MOST_FINDINGS}
    row = tables.measure_cells(now, before, week.period, scope.call_filter)
    return Section("total", _("All skills"), sentence, tables.measure_columns(), [row])


def _acknowledged(monday: date) -> list[Acknowledgement]:
    return list(Acknowledgement.objects.filter(week=monday).order_by("at", "pk"))


def _subject(acknowledged: Acknowledgement, skills: Mapping[str, SkillWeek]) -> tuple[Topic, SkillWeek]:
    topic = Topic(acknowledged.skill, Kind(acknowledged.kind), acknowledged.subject, acknowledged.detail)
    return topic, skills.get(acknowledged.skill) or SkillWeek(acknowledged.skill)


def _decision_row(acknowledged: Acknowledgement, result: str, topic: Topic, skill: SkillWeek) -> list[str]:
    now = "" if topic.kind is Kind.RELEASE else format_reading(topic, read(topic, skill.now))
    return [acknowledged.skill, result, now, acknowledged.evidence, acknowledged.by, acknowledged.note]


def _decision_columns() -> list[Column]:
    titles = {"skill": _("Skill"), "result": _("Result"), "now": _("This week"), "evidence": _("Finding")}
    return [Column(*pair) for pair in (titles | {"acknowledged_by": _("Taken by"), "note": _("Note")}).items()]


def _unlisted(decisions: Iterable[Acknowledgement], topics: list[Topic], skills: Mapping[str, SkillWeek]) -> Section:
    """A decision stays in its week's review when its finding leaves the list."""
    rows = []
    for acknowledged in decisions:
        topic, skill = _subject(acknowledged, skills)
        persists = topic in topics or still_shows(topic, skill)
        rows.append(_decision_row(acknowledged, _("still over its limit") if persists else _("resolved"), topic, skill))
    sentence = _("These findings were acknowledged, and have since left the list.")
    return Section("acknowledged", _("Acknowledged this week"), sentence, _decision_columns(), rows)


def _follow_up(decisions: Iterable[Acknowledgement], skills: Mapping[str, SkillWeek]) -> Section:
    words = {
        Progress.IMPROVED: _("improved"),
        Progress.UNCHANGED: _("no clear change"),
        Progress.WORSE: _("worse"),
        Progress.UNKNOWN: _("too few calls to say"),
    }
    rows, improved = [], 0
    for acknowledged in decisions:
        topic, skill = _subject(acknowledged, skills)
        result = progress(topic, Reading(acknowledged.amount, acknowledged.calls), skill)
        improved += result is Progress.IMPROVED
        rows.append(_decision_row(acknowledged, words[result], topic, skill))
    sentence = _("Acknowledged last week: %(all)s. Improved since: %(improved)s.")
    sentence %= {"improved": improved, "all": len(rows)}
    return Section("follow_up", _("Last week's findings"), sentence, _decision_columns(), rows)
