from pathlib import Path
from typing import Annotated

import typer

from skillapp.access.actor import Actor
from skillapp.cli.home import open_home
from skillapp.cli.output import stdout
from skillapp.cli.publishing import print_report, publish_here
from skillapp.cli.server import Host, Port, admit_hosts, listen, run_server
from skillapp.errors import Refusal

app = typer.Typer()


@app.command(rich_help_panel="Run the console")
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Server processes.")] = 1,
    skills: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            help="A folder to publish first. By default ./skills, or else the samples in an empty console.",
            show_default="./skills, if there",
        ),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Serve each save in that folder at once.")] = False,
) -> None:
    """Migrate the database, publish a folder of skills, and serve the console, the API and MCP."""
    folder = skills or (Path("skills") if Path("skills").is_dir() else None)
    if watch and folder is None:
        raise typer.BadParameter("--watch needs a folder: make ./skills, or give --skills.")
    from skillapp.access.oidc.options import require_whole_settings
    from skillapp.config.settings import read_settings

    require_whole_settings()
    _ = read_settings().keep_payload_bytes  # only timed work needs it, so a bad value would leave the log unbounded
    admit_hosts(host)
    listener = listen(host, port)
    actor = open_home()
    if watch and folder:
        from skillapp.cli.watch import watching

        with watching(folder, actor):
            run_server(listener, workers)
    else:
        _publish_at_start(folder, actor)
        run_server(listener, workers)


def _publish_at_start(folder: Path | None, actor: Actor) -> None:
    from skillapp.config import paths
    from skillapp.models.catalog import Skill

    if folder is None and Skill.objects.exists():
        return
    try:
        print_report(publish_here(folder or paths.SAMPLES, actor), changes_only=True)
    except Refusal as refusal:
        stdout.print(f"Nothing was published from {folder}. {refusal.message} {refusal.hint}".strip(), style="yellow")
