from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillapp.cli.output import AsJson, print_json, stdout
from skillapp.cli.remote import HomeConsole, Key, RemoteConsole, Url, connect, route
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.spec.export_index import Index, IndexEntry
    from skillapp.spec.files import Files

app = typer.Typer()


@app.command(rich_help_panel="Write skills")
def export(
    folder: Annotated[Path, typer.Argument(file_okay=False, metavar="DIR", help="Where to write them.")],
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Write each stable version to DIR/<name>/, with an index in DIR/skills.index.json."""
    console = connect(url, key)
    if isinstance(console, HomeConsole):
        from skillapp.publishing.export import export_skills

        index = export_skills(folder, actor=console.actor)
    else:
        index = _download(folder, console)
    if as_json:
        print_json(index.model_dump(mode="json"))
    else:
        stdout.print(f"Exported {len(index.skills):,} {'skill' if len(index.skills) == 1 else 'skills'} to {folder}")


def _download(folder: Path, console: RemoteConsole) -> "Index":
    from skillapp.publishing.export_folder import write_export
    from skillapp.spec.export_index import Index

    index = Index.model_validate(console.ask("GET", "/export", expect="schema_version"))
    write_export(folder, index, lambda entry: _files(entry, console))
    return index


def _files(entry: "IndexEntry", console: RemoteConsole) -> "Files":
    """Every file of the zip is taken, since `read_zip` would leave out what an older release stored."""
    import io
    import zipfile

    from skillapp.spec.files import with_mode

    content = b"".join(console.stream(route("skills", entry.name, "versions", entry.version, "zip")))
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {
                each.filename.removeprefix(f"{entry.name}/"): with_mode(archive.read(each), each.external_attr >> 16)
                for each in archive.infolist()
            }
    except zipfile.BadZipFile:
        raise Refusal(f"The files of {entry.name} did not arrive as a zip.", hint="Check --url.") from None
