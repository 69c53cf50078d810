from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.commands.lifecycle import Repeatable
from skillapp.cli.commands.rollout import Auto, Percent, Shadow, Steps, plan_settings
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, stdout
from skillapp.cli.publishing import print_line
from skillapp.cli.remote import Console, Key, RemoteConsole, Url, connect
from skillapp.cli.sources import forget, known_sources, refresh_each
from skillapp.cli.waiting import print_diffs, print_versions
from skillapp.errors import NotFound, Refusal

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
def list_(url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Show each source's state, and what waits."""

    def here(actor: Actor) -> Any:
        from skillapp.publishing.waiting import waiting_in_files

        return {"counts": waiting_in_files(actor=actor)}

    console = connect(url, key)
    found, files = known_sources(console), console.perform(here, "GET", "/waiting/files", expect="counts")["counts"]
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
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Import again. A tool that has changed becomes a version that waits for an operator."""
    console = connect(url, key)
    names = [name] if name else [source.name for source in known_sources(console) if not source.not_refreshed]
    refresh_each(names, console, prune=prune, dry_run=dry_run, as_json=as_json)


@sources.command("forget")
def forget_source(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Stop refreshing a source. Its skills stay."""
    forget(name, connect(url, key), reason)


@sources.command()
def waiting(source: Place, url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Show the waiting versions of a source, folder or file, with their diffs."""
    report = _review(source, connect(url, key))
    if as_json:
        print_json(report)
    else:
        _print_review(report)


@sources.command()
def activate(
    source: Place,
    only: Only = None,
    seen: Seen = "",
    yes: Yes = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Give every call to the waiting versions of a source, folder or file."""
    console = connect(url, key)
    terms = _agreed(source, console, seen, yes, as_json)
    terms |= {"only": only or None, "reason": reason}

    def here(actor: Actor) -> Any:
        from skillapp.publishing.waiting import activate_waiting

        return {"versions": activate_waiting(actor=actor, **terms)}

    _end_with(
        lambda: console.perform(here, "POST", "/waiting/activate", expect="versions", json=terms), "activated", as_json
    )


@sources.command()
def release(
    context: typer.Context,
    source: Place,
    percent: Percent = None,
    auto: Auto = None,
    steps: Steps = None,
    shadow: Shadow = None,
    repeatable: Repeatable = False,
    only: Only = None,
    seen: Seen = "",
    yes: Yes = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Start a gray release of each waiting version of a source, folder or file."""
    settings, console = plan_settings(context), connect(url, key)
    terms = _agreed(source, console, seen, yes, as_json)
    terms |= {"only": only or None, "reason": reason, "repeatable": repeatable}

    def here(actor: Actor) -> Any:
        from skillapp.publishing.waiting import release_waiting

        return {"versions": release_waiting(settings=settings, actor=actor, **terms)}

    body = settings | terms
    _end_with(
        lambda: console.perform(here, "POST", "/waiting/release", expect="versions", json=body), "releasing", as_json
    )


def _review(source: str, console: Console) -> Any:
    def ask(place: str) -> Any:
        def here(actor: Actor) -> Any:
            from skillapp.publishing.waiting import review_waiting

            return review_waiting(place, actor=actor).report(actor)

        return console.perform(here, "GET", "/waiting", expect="seen", params={"source": place})

    refusals = []
    for place in _places(source, console):
        try:
            return ask(place)
        except Refusal as refusal:
            if refusal.code != NotFound.code:
                raise
            refusals.append(refusal)
    raise refusals[0]


def _places(source: str, console: Console) -> Iterator[str]:
    """A source's name wins over a folder that is called the same, and that wins over an upload."""
    from skillapp.cli.sending import label_of
    from skillapp.spec.sources.source_parsing import looks_like_git, parse_git_source

    yield source
    if not source:
        return
    if looks_like_git(source):
        yield parse_git_source(source).identity
    elif isinstance(console, RemoteConsole):
        yield f"upload:{label_of(Path(source).resolve())}"
    else:
        yield str(Path(source).resolve())
    yield f"upload:{source}"


def _agreed(source: str, console: Console, seen: str, yes: bool, as_json: bool) -> dict[str, Any]:
    report = _review(source, console)
    if seen or not report["versions"]:
        return {"source": report["source"], "seen": seen}
    if not (yes and as_json):
        _print_review(report)
    if not (yes or at_terminal()):
        raise Refusal("Nothing was done.", hint=f"Read the diffs, and then add --seen {report['seen']}.")
    if not yes:
        typer.confirm("Go ahead?", abort=True, err=True)
    return {"source": report["source"], "seen": report["seen"]}


def _print_review(report: dict[str, Any]) -> None:
    print_versions(report)
    print_diffs(report)
    print_line(f"seen: {report['seen']}" if report["versions"] else f"No version of {report['source']} waits.")


def _end_with(change: Callable[[], Any], done: str, as_json: bool) -> None:
    """That nothing waits is no failure, since a job that is run again finds its work done."""
    try:
        outcomes = change()["versions"]
    except Refusal as refusal:
        if refusal.code != "NOTHING_WAITS":
            raise
        outcomes = []
        if not as_json:
            print_line(refusal.message)
    if as_json:
        print_json({"versions": outcomes})
    for each in [] if as_json else outcomes:
        if each["error"]:
            print_line(f"refused   {each['skill']} {each['version']}: {each['error']}", "refused")
        else:
            print_line(f"{done} {each['skill']} {each['version']}", "published")
    raise typer.Exit(int(any(each["error"] for each in outcomes)))
