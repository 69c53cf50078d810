"""Changes the folders that a local MCP server may read or write."""

import os
from collections.abc import Sequence
from typing import Any

from skillapp.access.actor import Actor, Right
from skillapp.catalog.lifecycle import activate_version, running_rollout
from skillapp.catalog.lookup import get_skill, get_version
from skillapp.catalog.second_person import SecondPersonRequired
from skillapp.config.message import Message, comma_list
from skillapp.errors import Conflict, Refusal
from skillapp.kinds.mcp.local.source import LocalSource
from skillapp.models.catalog import Skill, Version
from skillapp.publishing.sources.import_report import ImportReport, warning
from skillapp.publishing.sources.importing import import_source
from skillapp.publishing.sources.store import known_terms, team_of_source


def local_terms(name: str) -> LocalSource:
    if not isinstance(terms := known_terms(name), LocalSource):
        raise Refusal(Message("Only a server with a `command` can be given a folder."))
    return terms


def set_folders(
    name: str, read: Sequence[str], write: Sequence[str], *, actor: Actor, dry_run: bool = False, reason: str = ""
) -> ImportReport:
    """Replaces both lists. The server keeps its packages, and is started once to list its tools."""
    team_of_source(name, actor, Right.OPERATE)
    terms = local_terms(name).model_copy(update={"read": _tidy(read), "write": _tidy(write)})
    report = import_source(terms, actor=actor, dry_run=dry_run, reason=reason)
    serve_new_folders(report, actor=actor)
    return report


def serve_new_folders(report: ImportReport, *, actor: Actor) -> None:
    """Activates each version that differs only in its folders: the operator chose them, so no diff is left to see."""
    behind = []
    for reported in [] if report.dry_run else report.skills:
        if reported.status == "refused":
            continue
        skill = get_skill(reported.name)
        version = get_version(skill, reported.version or "")
        if skill.stable is None or _folders(skill.stable) == _folders(version):
            continue
        reported.stable = _activated(skill, version, actor)
        behind += [] if reported.stable else [skill.name]
    if behind:
        reason = Message("The versions in service keep their earlier folders: {skills}.", skills=comma_list(behind))
        report.problems.append(warning(reason, Message("Activate or release the versions that wait.")))


def _activated(skill: Skill, version: Version, actor: Actor) -> bool:
    if skill.stable is None or running_rollout(skill) or _all_else(skill.stable) != _all_else(version):
        return False
    # With no reason, a version that was rolled back or declined is refused.
    reason = "" if version.turned_down else Message("The server's folders were changed.")
    try:
        activate_version(skill.name, version.number, actor=actor, reason=reason, seen=skill.revision)
    except (Conflict, SecondPersonRequired):
        return False
    return True


def _tidy(folders: Sequence[str]) -> list[str]:
    return sorted({os.path.normpath(folder.strip()) for folder in folders if folder.strip()})


def _folders(version: Version) -> tuple[object, object]:
    section = version.spec.mcp or {}
    return section.get("read", []), section.get("write", [])


def _all_else(version: Version) -> tuple[Any, ...]:
    spec = version.spec
    section = {name: value for name, value in (spec.mcp or {}).items() if name not in ("read", "write")}
    files = {path: content for path, content in version.read_files().items() if path != spec.definition}
    return spec.model_dump(exclude={"mcp", "entry", "version", "lines", "returns_files"}), section, files
