from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson
from skillapp.cli.publishing import Team, end_with_import, showing_progress
from skillapp.cli.remote import Console, Key, Url, connect
from skillapp.cli.sources import import_asking
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.kinds.http.openapi.source import OpenApiSource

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
    choices: dict[str, Any] = {"dry_run": dry_run} | ({"team": team} if team else {})
    send = partial(_import, source, content, connect(url, key), **choices)
    end_with_import(import_asking(send, replace=replace), as_json)


def _read(path: Path) -> bytes:
    from skillapp.kinds.http.openapi.document import DOCUMENT_BYTES

    try:
        with path.open("rb") as file:
            return file.read(DOCUMENT_BYTES + 1)
    except OSError as error:
        raise typer.BadParameter(f"{path} cannot be read: {error.strerror}.") from None


def _import(source: "OpenApiSource", content: bytes | None, console: Console, replace: bool, **choices: Any) -> Any:
    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.openapi_import import import_document

        with showing_progress() as progress:
            return import_document(source, actor=actor, content=content, replace=replace, progress=progress, **choices)

    fields = source.model_dump(exclude={"file"}) | choices | {"replace": replace}
    body: dict[str, Any] = {"json": fields}
    if content is not None:
        headers = [f"{name}: {value}" for name, value in source.headers.items()]
        body = {"data": fields | {"headers": headers}, "files": {"file": (source.file, content)}}
    return console.perform(here, "POST", "/openapi-documents", expect="skills", **body)
