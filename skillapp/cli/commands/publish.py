from pathlib import Path
from typing import Annotated, Any

import typer

from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, at_terminal, print_json, warn_first
from skillapp.cli.publishing import print_next_step, print_report, publish_here, showing_progress
from skillapp.cli.remote import Key, RemoteConsole, Url

app = typer.Typer()


@app.command(rich_help_panel="Write skills")
def publish(
    source: Annotated[str, typer.Argument(help="A skill, a Python file, a tree of skills, a zip or a git URL.")],
    ref: Annotated[str, typer.Option(help="The git branch, tag or commit.")] = "",
    subfolder: Annotated[str, typer.Option(help="Only this folder of the source.")] = "",
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only the skill of this name. It may be repeated.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and store nothing.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse a skill that has lint warnings.")] = False,
    activate: Annotated[bool, typer.Option("--activate", help="Put each version into service at once.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Retire the skills that are gone from this source.")] = False,
    team: Annotated[str, typer.Option(help="The team that the skills belong to. A team's key needs none.")] = "",
    url: Url = "",
    key: Key = "",
    label: Annotated[str, typer.Option(help="With --url: the source's name, the same from any machine.")] = "",
    as_json: AsJson = False,
) -> None:
    """Store each skill that is found as a new version."""
    from skillapp.cli.sending import send_source
    from skillapp.spec.sources.local import locate

    place = locate(source, ref, subfolder)
    if isinstance(place, Path) and not place.exists():
        raise typer.BadParameter(f"{place} does not exist.")
    if label and not url:
        raise typer.BadParameter("--label needs --url.")
    choices: dict[str, Any] = {"dry_run": dry_run, "strict": strict, "activate": activate, "prune": prune}
    if team:
        choices["team"] = team
    if only:
        choices["only"] = only if url else dict.fromkeys(only, "")
    with showing_progress() as progress:
        if url:
            report = send_source(place, choices, RemoteConsole(url, key), progress, label)
        else:
            report = publish_here(place, open_home(), progress, **choices, ask_first=at_terminal())
    if report.dry_run and not dry_run:
        warn_first(report.erasures)
        with showing_progress() as progress:
            report = publish_here(place, open_home(), progress, **choices)
    if as_json:
        print_json(report.model_dump())
    else:
        print_report(report)
        if not url:
            print_next_step(report)
    raise typer.Exit(1 if report.failed else 0)
