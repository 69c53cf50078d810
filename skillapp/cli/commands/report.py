import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson
from skillapp.cli.remote import Key, Url, connect, route
from skillapp.config.languages import Language
from skillapp.errors import Refusal

app = typer.Typer()

_SUFFIXES = {".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}


@app.command(rich_help_panel="Observe")
def report(
    week: Annotated[str, typer.Option(help="last, this, a week like 2026-W51, or any day in it.")] = "last",
    format: Annotated[
        Literal["html", "md", "markdown", "csv", "json"] | None,
        typer.Option(case_sensitive=False, help="Default: as the output is named, else Markdown."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="Instead of stdout.")] = None,
    section: Annotated[str, typer.Option(help="For CSV: one table, such as skills or findings.")] = "",
    team: Annotated[str, typer.Option(help="Only this team's skills.", show_default=False)] = "",
    language: Annotated[str, typer.Option(help="en, or zh-hans for Simplified Chinese.")] = "en",
    as_json: AsJson = False,
    url: Url = "",
    key: Key = "",
) -> None:
    """Write the weekly review: what to fix, who should, and each skill against the week before."""
    if as_json and format not in (None, "json"):
        raise typer.BadParameter(f"--json and --format {format} ask for different things.")
    named = "json" if as_json else format or _SUFFIXES.get(output.suffix.lower() if output else "", "md")
    chosen = "md" if named == "markdown" else named
    try:
        wanted = Language(language)
    except ValueError:
        raise typer.BadParameter(f"--language is {' or '.join(Language)}, not {language!r}.") from None

    def here(actor: Actor) -> list[bytes]:
        from skillapp.monitoring.alerts.ownership import teams_named
        from skillapp.monitoring.review.export import Format, write_review, written_in
        from skillapp.monitoring.review.weekly import weekly_review
        from skillapp.monitoring.review.weeks import read_week

        with written_in(wanted, Format(chosen)):
            review = weekly_review(read_week(week), actor=actor, teams=teams_named(team))
            return [write_review(review, Format(chosen), section)]

    # A server reads an escaped slash as a slash, and a day may be written as 2026/12/7.
    path = route("reviews", week.strip().replace("/", "-") or "last", "file")
    content = b"".join(
        connect(url, key).download(here, path, format=chosen, section=section, team=team, language=wanted.value)
    )
    if output is None:
        sys.stdout.buffer.write(content)
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise Refusal(f"{output} cannot be written: {error.strerror}.") from None
