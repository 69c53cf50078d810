from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, warn_first
from skillapp.cli.publishing import print_line
from skillapp.cli.remote import Key, Url, connect, route

app = typer.Typer()


@app.command("hand-over", rich_help_panel="Access")
def hand_over(
    name: Annotated[str, typer.Argument(help="The skill, or with --source the source.")],
    team: Annotated[str, typer.Argument(help="The team that gets it, or '' for none.")],
    source: Annotated[bool, typer.Option("--source", help="Hand over a source and all of its skills.")] = False,
    approve: Annotated[
        bool, typer.Option("--approve", help="Let what is in service read the new team's secrets.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Give the warnings, and change nothing.")] = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Give a skill, with its versions, calls and history, to another team."""
    console, path = connect(url, key), route("tool-sources" if source else "skills", name, "hand-over")

    def perform(dry_run: bool) -> Any:
        choices: dict[str, Any] = {"team": team, "approve": approve, "dry_run": dry_run, "reason": reason}

        def here(actor: Actor) -> Any:
            from skillapp.publishing.hand_over import hand_over

            return hand_over([] if source else [name], sources=[name] if source else [], actor=actor, **choices)

        return console.perform(here, "POST", path, expect="skills", json=choices)

    asked = perform(dry_run=True)["warnings"] if at_terminal() and not dry_run else []
    warn_first(asked)
    result = perform(dry_run)
    if as_json:
        print_json(result)
        return
    for warning in result["warnings"]:
        if warning not in asked:
            print_line(f"warning: {warning}", "warning")
    moved = ", ".join([*(f"the source {each}" for each in result["sources"]), *result["skills"]])
    owner = team or "no team"
    verb = "Would hand" if dry_run else "Handed"
    print_line(f"{verb} {moved} over to {owner}." if moved else f"{name} belongs to {owner} already.")
