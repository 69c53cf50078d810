from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillapp.cli.commands.rollout import Auto, Percent, Shadow, Steps, plan_settings
from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, stdout, warn_first
from skillapp.cli.publishing import end_with_import, print_line
from skillapp.cli.waiting import print_diffs, print_versions
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.access.actor import Actor
    from skillapp.publishing.waiting import Outcome
    from skillapp.publishing.waiting_report import WaitingReport

app = typer.Typer()
sources = typer.Typer(help="Refresh sources, and put their waiting versions into service.", no_args_is_help=True)
app.add_typer(sources, name="sources", rich_help_panel="Write skills")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and store nothing.")]
Prune = Annotated[bool, typer.Option("--prune", help="Retire the skills that the refresh leaves out.")]
Place = Annotated[str, typer.Argument(help="A source's name, or the folder, file or address that was published.")]
Only = Annotated[list[str] | None, typer.Option(help="Only this skill. Repeat it for more.")]
Seen = Annotated[str, typer.Option(help="What `sources waiting` printed. Nothing is done if anything else waits.")]
Yes = Annotated[bool, typer.Option("--yes", help="Print the diffs, and go ahead without asking.")]


@sources.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show each source's state, and what waits."""
    actor = open_home()
    from skillapp.publishing.sources.store import list_sources
    from skillapp.publishing.waiting import waiting_in_files

    found, files = list_sources(actor=actor), waiting_in_files(actor=actor)
    if as_json:
        print_json({"sources": [source.model_dump(mode="json") for source in found], "waiting_in_files": files})
        return
    for source in found:
        print_line(f"{source.name}  {source.address}")
        releasing = f", being released: {len(source.releasing):,}" if source.releasing else ""
        print_line(f"  skills: {len(source.skills):,}, waiting: {len(source.waiting):,}{releasing}")
        for note in source.package_notes:
            print_line(f"  {note}")
        notes = [source.not_refreshed, source.error and f"The last refresh failed: {source.error}"]
        notes += [f"{name}: its tool is gone." for name in source.gone]
        for note in filter(
            None, [*notes, *(f"{name}: {reason}" for name, reason in source.leftovers + source.refusals)]
        ):
            print_line(f"  {note}", "warning")
    for place, count in files.items():
        print_line(place)
        print_line(f"  waiting: {count:,}")
    if not (found or files):
        stdout.print("No source has been imported, and no version waits.")


@sources.command()
def refresh(
    name: Annotated[str | None, typer.Argument(show_default="every source")] = None,
    prune: Prune = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Import again. A tool that has changed becomes a version that waits for an operator."""
    actor = open_home()
    from skillapp.publishing.sources.store import list_sources

    names = [name] if name else [source.name for source in list_sources(actor=actor) if not source.not_refreshed]
    refresh_each(names, actor, prune=prune, dry_run=dry_run, as_json=as_json)


@sources.command()
def forget(name: str, reason: Reason = "") -> None:
    """Stop refreshing a source. Its skills stay."""
    actor = open_home()
    from skillapp.publishing.sources.store import forget_source

    forget_source(name, actor=actor, reason=reason)
    stdout.print(f"Forgot {name}. Its skills stay.")


@sources.command()
def waiting(source: Place, as_json: AsJson = False) -> None:
    """Show the waiting versions of a source, folder or file, with their diffs."""
    report = _review(source, open_home())
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        _print_review(report)


@sources.command()
def activate(
    source: Place, only: Only = None, seen: Seen = "", yes: Yes = False, reason: Reason = "", as_json: AsJson = False
) -> None:
    """Give every call to the waiting versions of a source, folder or file."""
    actor = open_home()
    from skillapp.publishing.waiting import activate_waiting

    agreed = _agreed(source, actor, seen, yes, as_json)
    _end_with(activate_waiting(*agreed, actor=actor, only=only or None, reason=reason), "activated", as_json)


@sources.command()
def release(
    context: typer.Context,
    source: Place,
    percent: Percent = None,
    auto: Auto = None,
    steps: Steps = None,
    shadow: Shadow = None,
    only: Only = None,
    seen: Seen = "",
    yes: Yes = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Start a gray release of each waiting version of a source, folder or file."""
    actor = open_home()
    from skillapp.publishing.waiting import release_waiting

    settings, agreed = plan_settings(context), _agreed(source, actor, seen, yes, as_json)
    _end_with(release_waiting(*agreed, settings, actor=actor, only=only or None, reason=reason), "releasing", as_json)


def refresh_each(names: list[str], actor: "Actor", *, prune: bool, dry_run: bool, as_json: bool) -> None:
    """A source that is down is an error in the report, and the others are still refreshed."""
    from skillapp.publishing.report import ReportedProblem
    from skillapp.publishing.sources.import_report import ImportReport
    from skillapp.publishing.sources.importing import refresh_source

    whole = ImportReport(dry_run=dry_run)
    for name in names:
        try:
            if prune and not dry_run and at_terminal():
                plan = refresh_source(name, actor=actor, prune=True, dry_run=True)
                if plan.retired:
                    warn_first([f"This retires {', '.join(plan.retired)}.", *(each.message for each in plan.problems)])
            report = refresh_source(name, actor=actor, prune=prune, dry_run=dry_run)
        except Refusal as refusal:
            said = {"message": f"{refusal.message} {refusal.hint}", "reason": refusal.message, "fix": refusal.hint}
            report = ImportReport(problems=[ReportedProblem.model_validate(said | {"level": "error"})])
        for field in ("skills", "changed", "retired", "restored", "problems"):
            getattr(whole, field).extend(getattr(report, field))
    end_with_import(whole, as_json, changes_only=True)


def _review(source: str, actor: "Actor") -> "WaitingReport":
    """A source's name wins over a folder that is called the same, and that wins over an upload."""
    from skillapp.errors import NotFound
    from skillapp.publishing.waiting import review_waiting
    from skillapp.spec.sources.source_parsing import looks_like_git, parse_git_source

    try:
        return review_waiting(source, actor=actor).report(actor)
    except NotFound:
        if not source:
            raise
        place = parse_git_source(source).identity if looks_like_git(source) else str(Path(source).resolve())
        with suppress(NotFound):
            return review_waiting(place, actor=actor).report(actor)
        with suppress(NotFound):
            return review_waiting(f"upload:{source}", actor=actor).report(actor)
        raise


def _agreed(source: str, actor: "Actor", seen: str, yes: bool, as_json: bool) -> tuple[str | None, str]:
    report = _review(source, actor)
    if seen or not report.versions:
        return report.source, seen
    if not (yes and as_json):
        _print_review(report)
    if not (yes or at_terminal()):
        raise Refusal("Nothing was done.", hint=f"Read the diffs, and then add --seen {report.seen}.")
    if not yes:
        typer.confirm("Go ahead?", abort=True, err=True)
    return report.source, report.seen


def _print_review(report: "WaitingReport") -> None:
    print_versions(shown := report.model_dump(mode="json"))
    print_diffs(shown)
    print_line(f"seen: {report.seen}" if report.versions else f"No version of {report.source} waits.")


def _end_with(outcomes: "list[Outcome]", done: str, as_json: bool) -> None:
    if as_json:
        print_json({"versions": [each.model_dump(mode="json") for each in outcomes]})
    for each in [] if as_json else outcomes:
        if each.error:
            print_line(f"refused   {each.skill} {each.version}: {each.error}", "refused")
        else:
            print_line(f"{done} {each.skill} {each.version}", "published")
    raise typer.Exit(int(any(each.error for each in outcomes)))
