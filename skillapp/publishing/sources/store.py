"""The sources that tools were imported from, and what their last refresh found."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from skillapp.access.actor import SYSTEM, Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, allowed, authorize
from skillapp.access.teams import team_for_new, teams_allowed
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Forbidden, NotFound, Refusal
from skillapp.kinds.mcp.source import McpSource, is_server_name
from skillapp.models.catalog import Skill, Version
from skillapp.models.releases import Rollout
from skillapp.models.sources import Source
from skillapp.publishing.ownership import of_team
from skillapp.publishing.sources.base import Terms
from skillapp.publishing.sources.import_report import ImportReport
from skillapp.publishing.sources.known_source import ImportedSkill, KnownSource
from skillapp.publishing.sources.registry import SOURCE_TYPES, source_label, type_of
from skillapp.publishing.waiting import skills_of_source, waiting_from


@dataclass(frozen=True)
class Leftovers:
    """The skills of a source that a reading did not import."""

    gone: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, for each one whose tool is still there."""


class KnownServer(McpSource):
    imported_by: str
    imported_at: datetime
    skills: list[ImportedSkill]


def list_sources(*, actor: Actor) -> list[KnownSource]:
    authorize(actor, Right.VIEW, ANYWHERE)
    sources = Source.objects.filter(teams_allowed(actor, Right.VIEW))
    return [_known(source) for source in sorted(sources, key=lambda source: source.name)]


def team_of_source(name: str, actor: Actor, right: Right) -> str:
    """Returns the team of a stored source, once the actor is found to have the right over it."""
    authorize(actor, right, ANYWHERE)
    team = _get_source(name, actor).team
    authorize(actor, right, OfTeam(team))
    return team


def team_for_source(name: str, actor: Actor, right: Right, wanted: str | None) -> str:
    """Returns the team that an import under this name is for. Importing a source again never changes its team."""
    source = Source.objects.filter(name=name).first() if is_server_name(name) else None
    if source is None:
        return team_for_new(actor, right, wanted)
    authorize(actor, right, ANYWHERE)
    if wanted not in (None, source.team) or not allowed(actor, Right.VIEW, OfTeam(source.team)):
        raise Forbidden(
            Message("The source {name} belongs to the team {team}.", name=name, team=source.team)
            if source.team
            else Message("The source {name} belongs to no team.", name=name),
            hint=Message("Choose another name, or have it handed over."),
        ).at("name")
    authorize(actor, right, OfTeam(source.team))
    return source.team


def list_servers(*, actor: Actor) -> list[KnownServer]:
    """The remote MCP servers, in the shape that release 1.0.0 gave them."""
    return [
        KnownServer.model_validate(
            dict(terms)
            | {"prefix": terms.skill_prefix}
            | {"imported_by": source.imported_by, "imported_at": source.imported_at, "skills": source.skills}
        )
        for source in list_sources(actor=actor)
        if source.type == "mcp"
        for terms in [McpSource(**source.terms)]
    ]


def known_terms(name: str) -> Terms:
    return terms_of(_get_source(name))


def terms_of(source: Source) -> Terms:
    return SOURCE_TYPES[source.type].terms.model_validate(source.terms)


def known_address(terms: Terms, team: str) -> str:
    """The address that the name of these terms stands for, or "". A forgotten source's skills still hold its name."""
    if source := Source.objects.filter(name=terms.name).first():
        known = terms_of(source)
        if source_label(known) != source_label(terms):
            message = Message("The name {name} stands for another type of source.", name=terms.name)
            raise Refusal(message, hint=Message("Choose another name, or forget that source.")).at("name")
        return type_of(known).address(known)
    versions = Version.objects.filter(of_team(team, "skill__name"), skill__source=source_label(terms))
    version = versions.filter(skill__retired=False).order_by("pk").last()
    return type_of(terms).address_in(version.spec) if version else ""


def remember_source(terms: Terms, *, actor: Actor, team: str, reason: str = "") -> None:
    source_type = type_of(terms)
    stored = _stored(terms)
    with audited_change(actor, f"{source_type.scheme}.import", source_label(terms), reason) as change:
        change.team = team_for_source(terms.name, actor, source_type.right, team)
        change.before = Source.objects.filter(name=terms.name).values_list("terms", flat=True).first() or {}
        change.after = stored
        fields = {"type": source_type.name, "terms": stored, "team": team, "imported_by": actor.name}
        Source.objects.update_or_create(name=terms.name, defaults=fields)


def is_known(terms: Terms) -> bool:
    return _row(terms).exists()


def record_reading(
    terms: Terms, report: ImportReport, leftovers: Leftovers, *, actor: Actor, first: bool = False
) -> None:
    """Notes which version the source offers of each skill. A reading on outdated terms is dropped.

    A new skill of the `first` reading is no change, even if it has to wait, as for a secret.
    """
    with transaction.atomic():
        source = _row(terms).select_for_update().first()
        if source is None or _stored(terms_of(source)) != _stored(terms):
            return
        gone = [name for name in leftovers.gone if name not in report.retired]
        changed = not set(gone) <= set(source.gone)
        stable = dict(Skill.objects.filter(source=report.source).values_list("name", "stable__number"))
        for skill in report.skills:
            if skill.status != "refused" and source.offered.get(skill.name, [None])[0] != skill.version:
                source.offered[skill.name] = [skill.version, stable.get(skill.name)]
                changed |= skill.version != stable.get(skill.name) and not (first and skill.new)
        source.refused = {skill.name: skill.errors[0].reason for skill in report.skills if skill.errors}
        source.gone, source.left_out, source.error = gone, leftovers.left_out, ""
        if changed:
            source.changed_ms = int(timezone.now().timestamp() * 1000)
        source.imported_by, source.imported_at, source.tried_at = actor.name, timezone.now(), timezone.now()
        source.save()


def record_failure(terms: Terms, refusal: Refusal) -> None:
    _row(terms).update(error=joined(refusal.message, refusal.hint), tried_at=timezone.now())


def forget_source(name: str, *, actor: Actor, reason: str = "") -> None:
    """Its skills stay, and serve as before."""
    team_of_source(name, actor, Right.OPERATE)
    terms = known_terms(name)
    with audited_change(actor, f"{type_of(terms).scheme}.forget", source_label(terms), reason) as change:
        change.team = team_of_source(name, actor, Right.OPERATE)
        _get_source(name).delete()
        change.before = {"url": type_of(terms).address(terms)}


def _row(terms: Terms) -> QuerySet[Source]:
    return Source.objects.filter(name=terms.name)


def _get_source(name: str, actor: Actor = SYSTEM) -> Source:
    source = Source.objects.filter(name=name).first() if is_server_name(name) else None
    if source is None:
        names = Source.objects.filter(teams_allowed(actor, Right.VIEW)).values_list("name", flat=True)
        known = comma_list(sorted(names))
        hint = Message("The known ones are: {known}.", known=known) if known else Message("Import its tools first.")
        raise NotFound(Message("There is no source named {name!r}.", name=name[:60]), hint=hint)
    return source


def _known(source: Source) -> KnownSource:
    terms = terms_of(source)
    skills = _skills_of(source)
    return KnownSource(
        name=source.name,
        type=source.type,
        team=source.team,
        source=source_label(terms),
        address=type_of(terms).address(terms),
        terms=source.terms,
        imported_by=source.imported_by,
        imported_at=source.imported_at,
        tried_at=source.tried_at,
        error=source.error,
        not_refreshed=type_of(terms).why_not_refreshed(terms),
        gone=[skill.name for skill in skills if skill.name in source.gone],
        left_out={skill.name: source.left_out[skill.name] for skill in skills if skill.name in source.left_out},
        packages=_packages_in_service(source) if source.terms.get("packages") else [],
        refused=source.refused,
        skills=skills,
    )


def _packages_in_service(source: Source) -> list[str]:
    skills = skills_of_source(source).filter(retired=False).select_related("stable")
    sections = [skill.stable.spec.mcp or {} for skill in skills if skill.stable]
    return sorted({package for section in sections for package in section.get("packages", [])})


def _skills_of(source: Source) -> list[ImportedSkill]:
    waiting = {version.skill.name: version.number for version in waiting_from(source)}
    skills = skills_of_source(source).filter(retired=False).values_list("name", "stable__number")
    running = Rollout.objects.filter(skill__in=skills_of_source(source), state=Rollout.State.RUNNING)
    canaries = dict(running.values_list("skill__name", "canary__number"))
    return [
        ImportedSkill(name=name, version=stable, waiting=waiting.get(name), canary=canaries.get(name))
        for name, stable in sorted(skills)
    ]


def _stored(terms: Terms) -> dict[str, Any]:
    return terms.model_dump(mode="json", include=set(type_of(terms).terms.model_fields))
