"""Publishes a source's tools as skills. A tool that has changed becomes a version that waits."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import yaml

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import OfTeam, allowed, authorize
from skillapp.catalog.dependents import stopping_warnings
from skillapp.catalog.lifecycle import activate_version, retire_skill
from skillapp.catalog.lookup import get_skill, shown_version
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, Forbidden, Refusal
from skillapp.kinds.mcp.tools import DEFINITION
from skillapp.models.catalog import Skill
from skillapp.publishing.ownership import of_team
from skillapp.publishing.pruning import GONE, gone_skills, take_over, was_pruned
from skillapp.publishing.publish import new_publisher
from skillapp.publishing.publisher import PublishOptions
from skillapp.publishing.report import Progress, Published, ReportedProblem, ReportedSkill
from skillapp.publishing.sources.base import Definition, Offer, SourceType, Terms
from skillapp.publishing.sources.import_report import OTHER_URL, ImportReport, warning
from skillapp.publishing.sources.registry import source_label, type_of
from skillapp.publishing.sources.store import (
    Leftovers,
    is_known,
    known_address,
    known_terms,
    record_failure,
    record_reading,
    remember_source,
    team_for_source,
    team_of_source,
)
from skillapp.publishing.warnings import AWAITS_APPROVAL
from skillapp.spec.diagnostics import Problem, has_errors
from skillapp.spec.model import name_key
from skillapp.spec.sources.tree import Tree

REPLACES = "replaces"
"""The rule of a dry run's warning that the name stands for another address."""


def import_source(
    terms: Terms,
    *,
    actor: Actor,
    team: str | None = None,
    offer: Offer | None = None,
    dry_run: bool = False,
    replace: bool = False,
    reason: str = "",
    progress: Progress | None = None,
    only: Mapping[str, str] | None = None,
) -> ImportReport:
    """`offer` is given by a caller that has read the source itself, such as an upload.

    `replace` lets a name that is in use stand for another address. A caller with nobody to ask always sets it.
    `only` is as in `PublishOptions`. A new tool that it leaves out stays out of later refreshes too.
    A new source belongs to `team`, or else to the one that `team_for_new` gives, and so do all its skills.
    """
    source_type = type_of(terms)
    team = team_for_source(terms.name, actor, source_type.right, team)
    source_type.check(terms)
    source_type.authorize(terms, actor, team)
    if source_type.secrets(terms) and not allowed(actor, Right.OPERATE, OfTeam(team)):
        raise Forbidden(
            Message("This import would send secrets to the URL."), hint=Message("An operator must make it.")
        )
    address, known = source_type.address(terms), known_address(terms, team)
    words = {"name": terms.name, "other_url": known, "url": address}
    is_other = known not in ("", address)
    clash = Message("The name {name} stands for {other_url}. Its skills would get versions that call {url}.", **words)
    if is_other and not (dry_run or replace):
        raise Conflict(clash, code=OTHER_URL, hint=Message("To keep both, choose another name."))
    offer = offer or source_type.read(terms, team)
    source_type.check_offer(terms, offer)
    report, leftovers = _publish(terms, offer, actor, team, dry_run=dry_run, progress=progress, only=only)
    if is_other and dry_run:
        report.problems.append(warning(clash, Message("To keep both, choose another name."), REPLACES))
    elif is_other and not report.all_refused:
        replaced = Message("The name {name} stood for {other_url}, and this import replaced that with {url}.", **words)
        report.problems.append(warning(replaced, Message("To undo it, import the earlier URL under this name again.")))
    if not dry_run and not report.all_refused:
        first = not is_known(terms)
        remember_source(_without(report.left_out, terms, offer), actor=actor, team=team, reason=reason)
        record_reading(terms, report, leftovers, actor=actor, first=first)
    return report


def _without(left_out: Collection[str], terms: Terms, offer: Offer) -> Terms:
    """A tool that was imported before stays selected, so that its changes are still seen."""
    kept = Skill.objects.filter(source=source_label(terms), retired=False).values_list("name", flat=True)
    unwanted = {name for name in set(left_out).difference(kept) if not has_errors(offer.skills[name].problems)}
    tools = [definition.tool for name, definition in offer.skills.items() if name not in unwanted]
    return type_of(terms).selecting(terms, tools) if unwanted else terms


def refresh_source(
    name: str, *, actor: Actor, prune: bool = False, dry_run: bool = False, unattended: bool = False
) -> ImportReport:
    """After an `unattended` refresh a new tool waits too, since nobody reads the report."""
    team = team_of_source(name, actor, Right.OPERATE if prune else Right.PUBLISH)
    terms = known_terms(name)
    source_type = type_of(terms)
    authorize(actor, source_type.right, OfTeam(team))
    if why := source_type.why_not_refreshed(terms):
        raise Conflict(why, code="NOTHING_TO_REFRESH")
    try:
        offer = source_type.read(terms, team)
        report, leftovers = _publish(
            terms, offer, actor, team, dry_run=dry_run, refresh=True, prune=prune, unattended=unattended
        )
    except Refusal as refusal:
        if not dry_run:
            record_failure(terms, refusal)
        raise
    if not dry_run:
        record_reading(terms, report, leftovers, actor=actor)
    return report


def _publish(
    terms: Terms,
    offer: Offer,
    actor: Actor,
    team: str,
    *,
    dry_run: bool,
    refresh: bool = False,
    prune: bool = False,
    unattended: bool = False,
    progress: Progress | None = None,
    only: Mapping[str, str] | None = None,
) -> tuple[ImportReport, Leftovers]:
    """A `refresh` does not repeat the warnings that an unchanged skill got when it was imported."""
    if not offer.skills:
        raise Refusal(
            Message("{name} lists no tool to import.", name=terms.name),
            code="NO_SKILLS",
            hint=Message("Nothing was changed."),
        )
    source_type, report = type_of(terms), ImportReport(source=source_label(terms), dry_run=dry_run)
    own = Skill.objects.filter(of_team(team), source=report.source)
    earlier = {skill.name: skill for skill in own.select_related("stable")}
    if prune:
        report.restored = [name for name in offer.skills if name in earlier and was_pruned(earlier[name])]
        for name in [] if dry_run else report.restored:
            take_over(earlier[name], report.source, actor=actor)
    # A tool that already waits must not get into service by changing once more.
    renamed = _possibly_renamed(source_type, offer, earlier)
    held = frozenset(offer.skills if unattended else [*earlier, *offer.held, *renamed])
    if unattended:
        offer = _sparing_samples(offer)
    options = PublishOptions(report.source, dry_run=dry_run, held=held, only=only, team=team)
    _publish_tools(terms, offer, report, actor, options, progress or Progress())
    needs_approval = source_type.secrets(terms) or offer.secrets or source_type.runs_programs
    if needs_approval and allowed(actor, Right.OPERATE, OfTeam(team)):
        _approve_new(report, held, actor)
    for skill in report.skills:
        if skill.status != "refused":
            definition = offer.skills[skill.name]
            skill.problems += [ReportedProblem(**problem.as_json()) for problem in definition.problems]
            if refresh and skill.status == "unchanged" and skill.name not in report.restored:
                skill.problems = skill.errors
            if skill.name in renamed:
                reason = Message("It waits, since it may be a changed tool under a new name.")
                skill.problems.append(warning(reason, Message("An operator reads it, and then activates it.")))
            _describe_skill(report, skill, earlier.get(skill.name))
            source_type.describe(skill, definition, earlier.get(skill.name))
    report.problems += [ReportedProblem(**problem.as_json()) for problem in offer.problems]
    if not offer.complete:
        return report, Leftovers()
    return report, _settle_leftovers(source_type, offer, report, actor, team, prune=prune)


def _possibly_renamed(source_type: SourceType[Any], offer: Offer, earlier: Mapping[str, Skill]) -> set[str]:
    """The new skills that may be earlier ones with other words. A source does not say that it has renamed a tool."""
    new = {name: definition for name, definition in offer.skills.items() if name not in earlier}
    left = [skill for name, skill in earlier.items() if new and name not in offer.skills and not skill.retired]
    by_tool = {source_type.tool_of(shown_version(skill).spec): skill for skill in left}
    is_any_gone = not by_tool.keys() <= set(offer.tools)
    return {
        name
        for name, definition in new.items()
        if (not _reads_the_same(by_tool[definition.tool], definition) if definition.tool in by_tool else is_any_gone)
    }


def _reads_the_same(skill: Skill, definition: Definition) -> bool:
    """Whether agents already read this description and these schemas, as when only the prefix is another."""
    served = skill.stable.read_files() if skill.stable else {}
    if DEFINITION not in served or DEFINITION not in definition.files:
        return False
    try:
        old, new = (yaml.safe_load(files[DEFINITION]) for files in (served, definition.files))
    except yaml.YAMLError:  # publishing repairs some of what a person writes in the editor
        return False
    return all(old.get(field) == new.get(field) for field in ("description", "parameters", "returns"))


def _describe_skill(report: ImportReport, reported: ReportedSkill, earlier: Skill | None) -> None:
    """Completes the report on a tool that was accepted. `earlier` is its skill as it was before the import."""
    if earlier and reported.status == "published":
        report.changed.append(reported.name)
    if earlier and earlier.retired:
        reported.problems = [problem for problem in reported.problems if not problem.reason.endswith(" is retired.")]
        if reported.name not in report.restored:
            fix = (
                Message("Refresh with pruning, or restore it, to serve it again.")
                if was_pruned(earlier)
                else Message("Restore it to serve it again.")
            )
            reported.stable = False
            reported.problems.append(warning(Message("{name} is retired.", name=reported.name), fix))


def _sparing_samples(offer: Offer) -> Offer:
    """A skill erases the sample of its name, and that takes a person."""
    samples = set(Skill.objects.filter(sample=True).values_list("key", flat=True))
    skills = dict(offer.skills)
    for name in (name for name in offer.skills if name_key(name) in samples):
        reason = Message("{name} would take the place of a sample.", name=name)
        problem = Problem("error", reason, fix=Message("Refresh the source by hand to allow that."))
        skills[name] = dataclasses.replace(skills[name], problems=[problem])
    return dataclasses.replace(offer, skills=skills)


def _publish_tools(
    terms: Terms, offer: Offer, report: ImportReport, actor: Actor, options: PublishOptions, progress: Progress
) -> None:
    others = set(Skill.objects.filter(sample=False).exclude(source=report.source).values_list("key", flat=True))
    files, refused = {}, []
    for name, definition in offer.skills.items():
        if options.only is not None and name not in options.only:
            report.left_out.append(name)
            continue
        problems = list(definition.problems)
        if name_key(name) in others:
            reason = Message("{name} is a skill from another source.", name=name)
            problems = [Problem("error", reason, fix=Message("Import with another prefix."))]
        if has_errors(problems):
            refused.append(Published(name, name, "refused", kind=type_of(terms).kind, problems=problems).reported())
        else:
            files.update({f"{name}/{path}": content for path, content in definition.files.items()})
    if files:
        synced = new_publisher(options, actor=actor).sync(Tree(files, name=terms.name), progress)
        report.skills, report.problems = synced.skills, synced.problems
    report.skills += refused


def _approve_new(report: ImportReport, held: Collection[str], actor: Actor) -> None:
    """An operator who lets the source have the secrets need not say so again for each of its tools."""
    for reported in report.skills:
        if reported.status != "published" or reported.name in held:
            continue
        others = [each for each in reported.problems if each.reason != AWAITS_APPROVAL]
        if len(others) < len(reported.problems):
            if not report.dry_run:
                activate_version(reported.name, reported.version or "", actor=actor)
            reported.stable, reported.problems = True, others


def _settle_leftovers(
    source_type: SourceType[Any], offer: Offer, report: ImportReport, actor: Actor, team: str, *, prune: bool
) -> Leftovers:
    """Names the source's skills that this import leaves out, each with its cause and its workflows."""
    leftovers = gone_skills(report.source, [team], offer.skills, set())
    selected = {definition.tool: name for name, definition in offer.skills.items()}
    gone, unselected, renamed = [], [], []
    left_out: dict[str, str] = {}
    for name in leftovers:
        tool = source_type.tool_of(shown_version(get_skill(name)).spec)
        if tool not in offer.tools:
            gone.append(name)
        elif tool not in selected:
            unselected.append(name)
            left_out[name] = Message("Its tool is no longer selected. It stays in service until it is retired.")
        else:
            renamed.append(name)
            left_out[name] = Message(
                "Its tool is now imported as {name}. It stays in service until it is retired.", name=selected[tool]
            )
    causes = [
        (gone, Message("The server no longer offers the tools behind {skills}.", skills=comma_list(gone))),
        (
            unselected,
            Message(
                "The tools behind {skills} are no longer selected, though the server still offers them.",
                skills=comma_list(unselected),
            ),
        ),
        (renamed, Message("The tools behind {skills} are imported under other names.", skills=comma_list(renamed))),
    ]
    fix = "" if prune else Message("Their skills stay in service until a refresh with pruning retires them.")
    report.problems += [warning(cause, fix) for names, cause in sorted(causes) if names]
    report.problems += [
        warning(Message("{name}: {use}", name=name, use=use), rule="dependents")
        for name in leftovers
        for use in stopping_warnings(name)
    ]
    if prune:
        report.retired = leftovers
        for name in [] if report.dry_run else leftovers:
            retire_skill(name, actor=actor, reason=GONE)
    return Leftovers(gone, left_out)
