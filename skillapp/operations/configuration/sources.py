"""The `sources` section. A source is read before the transaction begins, and imported inside it."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from django.conf import settings

from skillapp.access.policy_store import read_policy
from skillapp.access.teams import skills_of_teams
from skillapp.config.message import Message, joined
from skillapp.errors import Conflict, Refusal
from skillapp.execution.environments import Environments
from skillapp.kinds.mcp.local.packages import launcher_for, lock_command
from skillapp.kinds.mcp.local.source import LocalSource
from skillapp.kinds.mcp.source import require_no_credential, require_source_name
from skillapp.models.catalog import Skill
from skillapp.models.sources import Source
from skillapp.operations.configuration.hand_overs import move_source
from skillapp.operations.configuration.model import SourceEntry
from skillapp.operations.configuration.reconciliation import (
    Missing,
    Reconciliation,
    require_secrets,
    with_team,
    written,
)
from skillapp.operations.configuration.report import difference
from skillapp.publishing.sources.base import Offer, Terms
from skillapp.publishing.sources.import_report import ImportReport, is_for_operators
from skillapp.publishing.sources.importing import import_source
from skillapp.publishing.sources.local_folders import serve_new_folders
from skillapp.publishing.sources.local_mcp import read_local, stored_lock, worker_options
from skillapp.publishing.sources.registry import SOURCE_TYPES, type_of
from skillapp.publishing.sources.store import forget_source, terms_of
from skillapp.spec.diagnostics import Unloadable


def export_sources(team: str) -> dict[str, Any]:
    return {
        source.name: with_team("" if team else source.team, _fields(terms_of(source)))
        for source in sorted(Source.objects.all(), key=lambda source: source.name)
        if team in ("", source.team)
    }


def apply_sources(work: Reconciliation) -> None:
    stored = {source.name: source for source in Source.objects.all()}
    for name, entry in work.configuration.sources.items():
        path, source = f"sources.{name}", stored.get(name)
        today = source.team if source else None
        if not work.covers(path, name, entry.team, today, adopts=True):
            continue
        team = work.team_for("source", name, entry.team, today)
        if source is None or team == source.team or move_source(work, name, source.team, team):
            _apply_terms(work, _terms(name, entry), team, source)


def prune_sources(work: Reconciliation) -> None:
    """Their skills stay."""
    for source in Source.objects.order_by("pk") if work.configuration.has("sources") else ():
        if work.owns(source.team) and source.name not in work.configuration.sources:
            what = difference("source", source.name, with_team(source.team, {"type": source.type}), None)
            work.remove("sources", what, partial(forget_source, source.name, **work.by))


def outcome_of(read: Callable[[], Offer]) -> Offer | Refusal:
    """A failure is kept, to be reported with the file's other errors."""
    try:
        return read()
    except Refusal as refusal:
        return refusal
    except Unloadable as error:
        return Refusal(error.problems[0].reason, hint=error.problems[0].fix)
    except OSError as error:
        return Refusal(Message("Its files cannot be read: {error}", error=error))


def _apply_terms(work: Reconciliation, terms: Terms, team: str, source: Source | None) -> None:
    path, before, after = f"sources.{terms.name}", _fields(terms_of(source)) if source else None, _fields(terms)
    if before == after:
        return
    what, source_type = (
        difference("source", terms.name, before, after if source else with_team(team, after)),
        type_of(terms),
    )
    if not work.may(path, source_type.right, team):
        return
    try:
        require_source_name(terms.name)
        source_type.check(terms)
        source_type.authorize(terms, work.actor, team)
        require_no_credential("env", terms.env.items() if isinstance(terms, LocalSource) else ())
        if why := source_type.why_not_refreshed(terms):
            raise Missing(why, hint=Message("Or give the document's `url`."))
        require_secrets(source_type.secrets(terms), team)
    except Refusal as refusal:
        work.refuse(path, refusal, what)
        return
    work.to_read[terms.name, team] = partial(_read, terms, team)
    reports: list[ImportReport] = []
    work.change(path, what, lambda: reports.append(_import(work, terms, team)))
    for report in reports:
        _report(work, path, report)


def _read(terms: Terms, team: str) -> Offer:
    if not isinstance(terms, LocalSource):
        return type_of(terms).read(terms, team)
    if locked := stored_lock(terms):
        return read_local(terms, team, locked, {})
    environments = Environments(settings.CACHE.resolve(), worker_options())
    lock = lock_command([*launcher_for(terms.packages), *terms.command], environments, read_policy().allow_builds)
    if (lock.command, sorted(lock.packages)) != (terms.command, sorted(terms.packages)):
        raise Refusal(
            Message(
                "A file names the program and the exact versions of its packages, so that each console runs the same."
            ),
            hint=Message(
                "Write `command: {command}` and `packages: {packages}`.",
                command=json.dumps(lock.command),
                packages=json.dumps(lock.packages),
            ),
        ).at("command")
    return read_local(terms, team, lock.files, {})


def _import(work: Reconciliation, terms: Terms, team: str) -> ImportReport:
    offer = work.offers.get((terms.name, team))
    if offer is None:
        message = Message("The source {name} was changed while the file was being applied.", name=terms.name)
        raise Conflict(message, code="CHANGED_MEANWHILE", hint=Message("Apply it again."))
    if isinstance(offer, Refusal):
        raise offer
    # An actor learns of its team's new skills at the commit, which is too late to approve them.
    new = offer.skills.keys() - set(Skill.objects.values_list("name", flat=True))
    actor = replace(work.actor, skill_teams=skills_of_teams(work.actor.teams) | dict.fromkeys(new, team))
    report = import_source(terms, team=team, offer=offer, replace=True, actor=actor, reason=work.reason)
    if report.all_refused:
        causes = [f"{skill.name}: {skill.errors[0].reason}" for skill in report.skills[:3] if skill.errors]
        raise Refusal(joined(Message("None of its tools can be imported."), *causes))
    if isinstance(terms, LocalSource):
        serve_new_folders(report, actor=actor)
    return report


def _report(work: Reconciliation, path: str, report: ImportReport) -> None:
    for problem in filter(is_for_operators, report.problems):
        work.diagnostics.warn(path, problem.reason, problem.fix)
    for skill in report.skills:
        if skill.status == "published":
            after = {"version": skill.version} if skill.stable else {"waiting": skill.version}
            work.changes.append(difference("skill", skill.name, None if skill.new else {}, after))
        for problem in filter(is_for_operators, skill.problems):
            work.diagnostics.warn(path, Message("{name}: {use}", name=skill.name, use=problem.reason), problem.fix)


def _terms(name: str, entry: SourceEntry) -> Terms:
    return SOURCE_TYPES[entry.type].terms.model_validate(written(entry, "type", "team") | {"name": name})


def _fields(terms: Any) -> dict[str, Any]:
    return {"type": type_of(terms).name} | written(terms, "name")
