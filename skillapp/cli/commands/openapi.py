from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, at_terminal, warn_first
from skillapp.cli.publishing import Team, end_with_import, showing_progress
from skillapp.cli.remote import Key, RemoteConsole, Url
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.kinds.http.openapi.source import OpenApiSource
    from skillapp.publishing.sources.import_report import ImportReport

app = typer.Typer()
documents = typer.Typer(help="Import an OpenAPI document's operations as skills.", no_args_is_help=True)
app.add_typer(documents, name="openapi", rich_help_panel="Write skills")


@documents.command("import")
def openapi_import(
    name: Annotated[str, typer.Argument(help="What to call the service. It begins each skill's name.")],
    document: Annotated[str, typer.Argument(metavar="FILE_OR_URL", help="OpenAPI or Swagger, as JSON or YAML.")],
    base_url: Annotated[str, typer.Option(help="Where calls go.", show_default="the document's first server")] = "",
    header: Annotated[list[str] | None, typer.Option(help="'Name: value', which may hold ${secrets.NAME}.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="The operations with this tag. Repeat it for more.")] = None,
    operation: Annotated[
        list[str] | None, typer.Option(help="This operationId, or 'GET /path'. Repeat it for more.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Do not ask if the name stands for another URL.")] = False,
    team: Team = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and store nothing.")] = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Publish each of a document's operations as an HTTP skill."""
    from pydantic import ValidationError

    from skillapp.kinds.http.openapi.source import OpenApiSource
    from skillapp.kinds.mcp.source import read_headers

    content = None if "://" in document else _read(Path(document).expanduser())
    place = {"url": document} if content is None else {"file": Path(document).name}
    headers = read_headers(header or [])
    try:
        source = OpenApiSource(
            name=name, base_url=base_url, headers=headers, tags=tag or [], operations=operation or [], **place
        )
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    if url:
        end_with_import(_send(source, content, RemoteConsole(url, key), team, dry_run), as_json)
    else:
        end_with_import(_import_here(source, content, team, dry_run, replace or not at_terminal()), as_json)


def _read(path: Path) -> bytes:
    from skillapp.kinds.http.openapi.document import DOCUMENT_BYTES

    try:
        with path.open("rb") as file:
            return file.read(DOCUMENT_BYTES + 1)
    except OSError as error:
        raise typer.BadParameter(f"{path} cannot be read: {error.strerror}.") from None


def _import_here(
    source: "OpenApiSource", content: bytes | None, team: str, dry_run: bool, replace: bool
) -> "ImportReport":
    actor = open_home()
    from skillapp.publishing.sources.importing import OTHER_URL
    from skillapp.publishing.sources.openapi_import import import_document

    try:
        with showing_progress() as progress:
            return import_document(
                source,
                actor=actor,
                team=team or None,
                content=content,
                dry_run=dry_run,
                replace=replace,
                progress=progress,
            )
    except Refusal as refusal:
        if refusal.code != OTHER_URL:
            raise
        warn_first([refusal.message])
    return import_document(source, actor=actor, team=team or None, content=content, replace=True)


def _send(
    source: "OpenApiSource", content: bytes | None, console: RemoteConsole, team: str, dry_run: bool
) -> "ImportReport":
    from skillapp.publishing.sources.import_report import ImportReport

    fields = source.model_dump(exclude={"file"}) | {"dry_run": dry_run} | ({"team": team} if team else {})
    if content is None:
        reply = console.ask("POST", "/openapi-documents", expect="skills", json=fields)
    else:
        fields["headers"] = [f"{name}: {value}" for name, value in source.headers.items()]
        files = {"file": (source.file, content)}
        reply = console.ask("POST", "/openapi-documents", expect="skills", data=fields, files=files)
    return ImportReport.model_validate(reply)
