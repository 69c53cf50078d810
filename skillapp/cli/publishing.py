"""Publishing from the command line, and its report in words."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import print_json, stderr, stdout
from skillapp.spec.versions import SHORT_DIGEST

if TYPE_CHECKING:
    from skillapp.publishing.report import Progress, Report, ReportedProblem
    from skillapp.publishing.sources.import_report import ImportReport
    from skillapp.spec.sources.source_parsing import GitSource

Team = Annotated[str, typer.Option(help="The team that the skills belong to. A team's key needs none.")]

_STYLES = {"published": "green", "unchanged": "dim", "refused": "red", "warning": "yellow", "error": "red"}
_WAITING = " (not in service)"
_MOST_ADVISED = 5
"""With lint advice for more skills than this, it is only counted, or it would bury the refusals."""


def publish_here(
    place: "Path | GitSource", actor: Actor, progress: "Progress | None" = None, **choices: Any
) -> "Report":
    from skillapp.publishing.imports import publish_source
    from skillapp.publishing.publisher import PublishOptions
    from skillapp.publishing.sources.files import PathSource, Repository

    source = PathSource(place.resolve()) if isinstance(place, Path) else Repository(place, as_user=True)
    return publish_source(source, PublishOptions(**choices), actor=actor, progress=progress)


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """Shows a progress line on a terminal, and removes it at the end."""
    from rich.live import Live

    from skillapp.publishing.report import Progress

    progress = Progress()

    def line() -> str:
        return progress.stage.capitalize() + (f" {progress.done:,} of {progress.total:,}" if progress.total else "…")

    if not stderr.is_terminal:
        yield progress
        return
    with Live(get_renderable=line, console=stderr, transient=True):
        yield progress


def print_report(report: "Report", *, changes_only: bool = False, digests: bool = False) -> None:
    from skillapp.publishing.sources.import_report import is_for_operators

    shown = [skill for skill in report.skills if not changes_only or skill.status != "unchanged" or skill.errors]
    advised = [skill for skill in shown if skill.status != "refused" and not all(map(is_for_operators, skill.problems))]
    folded = {skill.name for skill in advised} if len(advised) > _MOST_ADVISED else set()
    first_with: dict[tuple[str, ...], str] = {}
    for skill in shown:
        waiting = "" if skill.stable or skill.status == "refused" else _WAITING
        print_line(f"{skill.status:<9} {skill.name} {skill.version or ''}{waiting}".rstrip(), skill.status)
        if digests and skill.status != "refused":
            commit = skill.commit and f", commit {skill.commit[:SHORT_DIGEST]}"
            print_line(f"  digest {(skill.content_digest or skill.digest)[:SHORT_DIGEST]}{commit}", "unchanged")
        if digests and skill.note:
            print_line(f"  {skill.note}")
        is_folded = skill.name in folded and skill.status != "refused"
        warnings = filter(is_for_operators, skill.warnings) if is_folded else skill.warnings
        if skill.errors and (first := first_with.setdefault(skill.error_messages, skill.name)) != skill.name:
            print_line(f"  error: The same as for {first}.", "error")
        else:
            _print_problems(skill.errors, "  ")
        _print_problems(list(warnings), "  ")
    if folded:
        rules = Counter(each.rule for skill in advised for each in skill.problems if not is_for_operators(each))
        listed = ", ".join(f"{rule} ({count:,})" for rule, count in rules.most_common())
        print_line(f"{len(folded):,} skills have lint warnings, which `skill-console check` lists: {listed}", "warning")
    for name in report.retired:
        print_line(f"retired   {name}", "warning")
    _print_problems(report.problems, "")
    counts = ", ".join(f"{count:,} {status}" for status, count in report.counts.items() if count)
    if counts:
        stdout.print(f"Dry run, so nothing was stored: {counts}" if report.dry_run else counts)


def end_with_import(report: "ImportReport", as_json: bool, *, changes_only: bool = False) -> None:
    from skillapp.publishing.sources.import_report import is_for_operators, warning

    if as_json:
        print_json(report.model_dump())
        raise typer.Exit(int(report.failed))
    for skill in report.skills:
        skill.problems = list(filter(is_for_operators, skill.problems))
        if changes_only and skill.status == "unchanged" and not skill.errors:
            # It gets no line of its own, but that it is retired must still be said.
            report.problems += [warning(f"{skill.name}: {problem.message}") for problem in skill.warnings]
    for name in report.restored:
        stdout.print(f"restored  {name}", style="green")
    print_report(report, changes_only=changes_only)
    raise typer.Exit(int(report.failed))


def print_next_step(report: "Report", options: str = "") -> None:
    held = [skill for skill in report.skills if skill.status == "published" and not (skill.stable or skill.errors)]
    if report.dry_run or not held:
        return
    if held[1:]:
        source = shlex.quote(report.source) + options
        step = f"To serve them: skill-console sources release {source}, or skill-console sources activate {source}"
    else:
        version = f"{held[0].name} {held[0].version}{options}"
        step = f"To serve it: skill-console rollout start {version}, or skill-console activate {version}"
    print_line(step, "unchanged")


def _print_problems(problems: "list[ReportedProblem]", indent: str) -> None:
    for problem in problems:
        rule = f" [{problem.rule}]" if problem.rule else ""
        print_line(f"{indent}{problem.level}{rule}: {problem.message}", problem.level)


def print_line(text: str, kind: str = "") -> None:
    """Prints text without control characters, so that a stranger's file cannot steer the terminal."""
    stdout.print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style=_STYLES.get(kind))
