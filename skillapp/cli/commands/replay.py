from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.commands.lifecycle import PANEL, Version
from skillapp.cli.output import AsJson, print_json, stderr
from skillapp.cli.releases import print_impact, print_replay
from skillapp.cli.remote import Key, Url, connect, route
from skillapp.config.shares import read_share

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def replay(
    skill: str,
    version: Version,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many of stable's last calls.")] = 100,
    ignore: Annotated[list[str] | None, typer.Option(help="A field that may differ. Repeatable.")] = None,
    run_idempotent: Annotated[
        bool, typer.Option("--run-idempotent", help="Run an idempotent skill too. Old writes may undo newer ones.")
    ] = False,
    max_changed: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The share of results that may change: 0, 0.05 or 5%.")
    ] = None,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Run stable's last calls on a version. Exits 1 if any newly fails or is newly invalid, or too many change."""
    try:
        share = None if max_changed is None else read_share(max_changed)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--max-changed") from None
    options: dict[str, Any] = {
        "limit": limit,
        "ignore": ignore or [],
        "run_idempotent": run_idempotent,
        "max_changed": share,
    }

    def here(actor: Actor) -> Any:
        from skillapp.gates.replay.gate import annotated
        from skillapp.gates.replay.replay import ReplayOptions, replay_version
        from skillapp.runtime.current import running_in_background

        with running_in_background() as runtime:
            return annotated(replay_version(skill, version, ReplayOptions(**options), actor=actor, call=runtime.call))

    path = route("skills", skill, "versions", version, "replay")
    report = connect(url, key).perform(here, "POST", path, expect="policy_note", json=options)
    if as_json:
        print_json(report)
    else:
        print_replay(report)
    if report["policy_note"]:
        stderr.print(report["policy_note"])
    raise typer.Exit(0 if report["passed"] else 1)


@app.command(rich_help_panel=PANEL)
def impact(
    skill: str,
    version: Version,
    days: Annotated[int, typer.Option(min=1, max=400, help="How far back to look.")] = 7,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Show which keys sent calls that a version would refuse. Exits 1 if any did."""

    def here(actor: Actor) -> Any:
        from skillapp.gates.replay.impact import assess_impact

        return assess_impact(skill, version, actor=actor, days=days)

    path = route("skills", skill, "versions", version, "impact")
    report = connect(url, key).perform(here, "GET", path, expect="refused", params={"days": days})
    if as_json:
        print_json(report)
    else:
        print_impact(report)
    raise typer.Exit(1 if report["refused"] else 0)
