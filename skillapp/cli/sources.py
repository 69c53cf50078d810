"""What the commands for sources, MCP servers and OpenAPI documents share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from skillapp.access.actor import Actor
from skillapp.cli.output import at_terminal, stdout, warn_first
from skillapp.cli.publishing import end_with_import
from skillapp.cli.remote import Console, route
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.publishing.sources.import_report import ImportReport
    from skillapp.publishing.sources.known_source import KnownSource


def known_sources(console: Console) -> "list[KnownSource]":
    from skillapp.publishing.sources.known_source import KnownSource

    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.store import list_sources

        return list_sources(actor=actor)

    return [KnownSource.model_validate(each) for each in console.items(here, "/tool-sources")]


def import_asking(send: Callable[[bool], Any], *, replace: bool) -> "ImportReport":
    """`send(replace)` imports. A person at a terminal is asked before a name comes to stand for another address."""
    from skillapp.publishing.sources.import_report import OTHER_URL, ImportReport

    try:
        return ImportReport.model_validate(send(replace or not at_terminal()))
    except Refusal as refusal:
        if refusal.code != OTHER_URL:
            raise
        warn_first([refusal.message])
    return ImportReport.model_validate(send(True))


def refresh_each(names: list[str], console: Console, *, prune: bool, dry_run: bool, as_json: bool) -> None:
    """A source that is down is an error in the report, and the others are still refreshed."""
    from skillapp.publishing.report import ReportedProblem
    from skillapp.publishing.sources.import_report import ImportReport

    whole = ImportReport(dry_run=dry_run)
    for name in names:
        try:
            if prune and not dry_run and at_terminal():
                plan = _refresh(name, console, prune=True, dry_run=True)
                if plan.retired:
                    warn_first([f"This retires {', '.join(plan.retired)}.", *(each.message for each in plan.problems)])
            report = _refresh(name, console, prune=prune, dry_run=dry_run)
        except Refusal as refusal:
            said = {"message": f"{refusal.message} {refusal.hint}", "reason": refusal.message, "fix": refusal.hint}
            report = ImportReport(problems=[ReportedProblem.model_validate(said | {"level": "error"})])
        for field in ("skills", "changed", "retired", "restored", "problems"):
            getattr(whole, field).extend(getattr(report, field))
    end_with_import(whole, as_json, changes_only=True)


def forget(name: str, console: Console, reason: str) -> None:
    def here(actor: Actor) -> None:
        from skillapp.publishing.sources.store import forget_source

        forget_source(name, actor=actor, reason=reason)

    console.perform(here, "DELETE", route("tool-sources", name), expect="", params={"reason": reason})
    stdout.print(f"Forgot {name}. Its skills stay.")


def _refresh(name: str, console: Console, **choices: Any) -> "ImportReport":
    from skillapp.publishing.sources.import_report import ImportReport

    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.importing import refresh_source

        return refresh_source(name, actor=actor, **choices)

    path = route("tool-sources", name, "refresh")
    return ImportReport.model_validate(console.perform(here, "POST", path, expect="skills", params=choices))
