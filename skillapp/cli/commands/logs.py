import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, print_json, stderr, stdout
from skillapp.cli.remote import Console, Key, Url, connect
from skillapp.errors import Refusal
from skillapp.interruption import whole_file

app = typer.Typer()
logs = typer.Typer(help="Import and export the call log.", no_args_is_help=True)
app.add_typer(logs, name="logs", rich_help_panel="Observe")

_SHOWN_ERRORS = 20


@logs.command("import")
def import_logs(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="JSON Lines, a JSON array or CSV, gzipped or not. - is stdin.",
        ),
    ],
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="FIELD=YOURS", help="Read a field from another, as in timestamp=time. Repeatable."
        ),
    ] = None,
    team: Annotated[str, typer.Option(help="The team that new skills belong to. A team's key needs none.")] = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Chart skills that run elsewhere. Good lines are kept, and importing a line again adds nothing."""
    console = connect(url, key)
    with _read_with_progress(file) as lines:
        report = _import(lines, pairs or [], team, console)
    if as_json:
        print_json(report)
    else:
        _print_report(report, file)
    raise typer.Exit(1 if report["failed"] else 0)


@logs.command("export")
def export_logs(
    output: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="Instead of stdout.")] = None,
    format: Annotated[Literal["jsonl", "csv"] | None, typer.Option(help="Default: as the output is named.")] = None,
    skill: str = "",
    version: str = "",
    team: Annotated[str, typer.Option(help="Only the calls of this team's skills.")] = "",
    outcome: Annotated[list[str] | None, typer.Option(help="May be given more than once.")] = None,
    session_id: str = "",
    user_id: str = "",
    start: Annotated[str, typer.Option("--from", help="A time, or a date in the console's zone.")] = "",
    end: Annotated[str, typer.Option("--to", help="A date alone includes its day.")] = "",
    live: Annotated[bool, typer.Option("--live", help="Leave out playground and test calls.")] = False,
    url: Url = "",
    key: Key = "",
) -> None:
    """Write calls as JSON Lines or CSV, oldest first."""
    given = {"skill": skill, "version": version, "outcome": outcome, "session_id": session_id, "user_id": user_id}
    chosen = {
        name: value for name, value in (given | {"team": team, "from": start, "to": end, "live": live}).items() if value
    }
    named_csv = output is not None and output.suffix.lower() == ".csv"
    format = format or ("csv" if named_csv else "jsonl")

    def here(actor: Actor) -> Iterator[bytes]:
        from skillapp.calllog.export import Format, export_calls
        from skillapp.calllog.filters import CallFilter

        return export_calls(CallFilter.read(chosen), Format(format), actor=actor)

    chunks = connect(url, key).download(here, "/logs", format=format, **chosen)
    if output is None:
        sys.stdout.buffer.writelines(chunks)
        return
    try:
        with whole_file(output) if _is_replaceable(output) else output.open("wb") as file:
            file.writelines(chunks)
    except OSError as error:
        raise Refusal(f"{output} cannot be written: {error.strerror}.") from None


def _is_replaceable(file: Path) -> bool:
    """A pipe, a link such as /dev/stdout, and a file in a folder that is closed to this user are written in place."""
    is_plain = not file.is_symlink() and (file.is_file() or not file.exists())
    return is_plain and os.access(file.parent, os.W_OK)


@contextmanager
def _read_with_progress(file: Path) -> Iterator[BinaryIO]:
    from rich import progress

    if str(file) == "-":
        yield sys.stdin.buffer
        return
    hidden = not stderr.is_terminal
    with progress.open(file, "rb", description="Importing", console=stderr, transient=True, disable=hidden) as lines:
        yield lines


def _import(lines: BinaryIO, pairs: list[str], team: str, console: Console) -> Any:
    def here(actor: Actor) -> Any:
        from skillapp.calllog.import_fields import FieldMap
        from skillapp.calllog.importing import import_log

        gc.freeze()  # collections would otherwise walk all of Django, for a tenth of the import's time
        return import_log(lines, actor=actor, names=FieldMap.read(pairs), team=team).summary()

    body = {"content": iter(lambda: lines.read(256 * 1024), b""), "headers": {"Content-Type": "application/x-ndjson"}}
    return console.perform(here, "POST", "/logs", expect="failed", params={"map": pairs, "team": team}, **body)


def _print_report(report: dict[str, Any], file: Path) -> None:
    for error in report["errors"][:_SHOWN_ERRORS]:
        stderr.print(f"{file}, line {error['line']}: {error['message']}", style="red")
    if report["failed"] > _SHOWN_ERRORS:
        stderr.print(f"{report['failed'] - _SHOWN_ERRORS:,} more lines failed. --json lists more of them.")
    for warning in report.get("warnings", ()):
        stderr.print(warning, style="yellow")
    counts = "{imported:,} imported, {duplicates:,} already there, {skipped:,} not calls, {failed:,} failed"
    stdout.print(counts.format_map(report))
