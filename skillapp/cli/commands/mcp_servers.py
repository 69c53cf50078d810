import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, stdout
from skillapp.cli.publishing import Team, end_with_import
from skillapp.cli.remote import Console, HomeConsole, Key, Url, connect, route
from skillapp.cli.sources import forget, import_asking, known_sources, refresh_each
from skillapp.errors import NotFound, Refusal

if TYPE_CHECKING:
    from skillapp.kinds.mcp.source import McpSource
    from skillapp.publishing.sources.import_report import ImportReport

app = typer.Typer()
servers = typer.Typer(help="Import another MCP server's tools as skills.", no_args_is_help=True)
app.add_typer(servers, name="mcp", rich_help_panel="Write skills")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and store nothing.")]
_FILE, _FOLDER = "From an mcpServers file", "[SERVER=]FOLDER"


@servers.command("import")
def mcp_import(
    name: Annotated[str | None, typer.Argument(help="What to call the server. It is the group of its skills.")] = None,
    endpoint: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="Its Streamable HTTP or SSE endpoint.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            help="An `mcpServers` file, in place of NAME and URL.", exists=True, dir_okay=False, rich_help_panel=_FILE
        ),
    ] = None,
    server: Annotated[
        list[str] | None, typer.Option(help="Only this server. Repeat it for more.", rich_help_panel=_FILE)
    ] = None,
    read: Annotated[
        list[str] | None, typer.Option(help="A folder to read.", metavar=_FOLDER, rich_help_panel=_FILE)
    ] = None,
    write: Annotated[
        list[str] | None, typer.Option(help="A folder to change.", metavar=_FOLDER, rich_help_panel=_FILE)
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(help="'Name: value', which may hold ${secrets.NAME}, ${context.NAME} and ${user_id}."),
    ] = None,
    listing_header: Annotated[
        list[str] | None, typer.Option(help="A header that is sent only to list the tools.")
    ] = None,
    auth: Annotated[
        list[str] | None, typer.Option(help="'field=value' of `auth`, such as token_url=URL. Repeat it.")
    ] = None,
    shared_session: Annotated[
        bool | None, typer.Option("--shared-session/--no-shared-session", help="Let end users share one session.")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help="Begins each skill's name.", show_default="NAME_")] = None,
    tool: Annotated[list[str] | None, typer.Option(help="Only this tool. Repeat it for more.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Do not ask if the name stands for another URL.")] = False,
    team: Team = "",
    dry_run: DryRun = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Publish each of a server's tools as a skill."""
    if config and any((name, header, listing_header, auth, prefix is not None, tool)):
        raise typer.BadParameter(
            "The file names its servers, their addresses and their headers.", param_hint="--config"
        )
    if not config and (server or read or write):
        raise typer.BadParameter("--server, --read and --write go with --config FILE.")
    terms: dict[str, Any] = {"dry_run": dry_run} | ({"team": team} if team else {})
    if config:
        console = connect(url, key)
        session = None if shared_session is None else "shared" if shared_session else "user"
        folders = {"read": _in_full(read, console), "write": _in_full(write, console)}
        choices = {"servers": server or [], "session": session} | folders
        end_with_import(_import_file(config, choices, console, replace=replace or not at_terminal(), **terms), as_json)
    if name is None or endpoint is None:
        raise typer.BadParameter("Give the server's NAME and URL, or --config FILE.")
    from pydantic import ValidationError

    from skillapp.kinds.mcp.source import McpSource, read_auth, read_headers

    try:
        source = McpSource(
            name=name,
            url=endpoint,
            headers=read_headers(header or []),
            listing_headers=read_headers(listing_header or []),
            auth=read_auth(auth or []),
            session="shared" if shared_session else "user",
            prefix=prefix,
            tools=tool or [],
        )
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    end_with_import(import_asking(partial(_import, source, connect(url, key), **terms), replace=replace), as_json)


@servers.command("refresh")
def mcp_refresh(
    name: Annotated[str | None, typer.Argument(show_default="every server")] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Retire the skills that the refresh leaves out.")] = False,
    dry_run: DryRun = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Import again. A tool that has changed becomes a version that waits for an operator."""
    console = connect(url, key)
    names = [name] if name else [each.name for each in known_sources(console) if each.source.startswith("mcp:")]
    refresh_each(names, console, prune=prune, dry_run=dry_run, as_json=as_json)


@servers.command("folders")
def mcp_folders(
    name: str,
    read: Annotated[list[Path] | None, typer.Option(help="Let it read this folder. Repeat it for more.")] = None,
    write: Annotated[list[Path] | None, typer.Option(help="Let it change this folder.")] = None,
    remove: Annotated[list[Path] | None, typer.Option(help="Take this folder away.")] = None,
    reason: Reason = "",
    dry_run: DryRun = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Give a local server folders, or take them away. With no option, show them."""
    console = connect(url, key)
    may_read, may_write = _folders_of(name, console)
    reads, writes, removed = ({_full_path(each, console) for each in given or ()} for given in (read, write, remove))
    if unknown := sorted(removed - {*may_read, *may_write}):
        raise typer.BadParameter(f"{name} does not have {unknown[0]}.", param_hint="--remove")
    if named := reads | writes | removed:
        folders = {"read": sorted(reads | set(may_read) - named), "write": sorted(writes | set(may_write) - named)}
        end_with_import(_set_folders(name, console, dry_run=dry_run, reason=reason, **folders), as_json)
    if as_json:
        print_json({"read": may_read, "write": may_write})
        return
    lines = [f"read   {folder}" for folder in may_read] + [f"write  {folder}" for folder in may_write]
    stdout.print("\n".join(lines) or f"{name} has been given no folder.")


@servers.command("list")
def mcp_list(url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Show the servers, and their skills."""

    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.store import list_servers

        return list_servers(actor=actor)

    console = connect(url, key)
    found = [each for each in known_sources(console) if each.source.startswith("mcp:")]
    if as_json:
        local = [each.model_dump(mode="json") for each in found if each.type != "mcp"]
        print_json({"servers": console.items(here, "/mcp-servers"), "local_servers": local})
        return
    for server in found:
        stdout.print(f"{server.name}  {server.address}", style="bold")
        for skill in server.skills:
            waiting = f"({skill.waiting} waits)" if skill.waiting else ""
            stdout.print("  " + " ".join(filter(None, (skill.name, skill.version, waiting))))
    if not found:
        stdout.print("No server's tools have been imported.")


@servers.command("forget")
def mcp_forget(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Stop refreshing a server. Its skills stay."""
    forget(name, connect(url, key), reason)


def _import(source: "McpSource", console: Console, replace: bool, **terms: Any) -> Any:
    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.importing import import_source

        return import_source(source, actor=actor, replace=replace, **terms)

    body = source.model_dump(mode="json") | terms | {"replace": replace}
    return console.perform(here, "POST", "/mcp-servers", expect="skills", json=body)


def _import_file(file: Path, choices: dict[str, Any], console: Console, **terms: Any) -> "ImportReport":
    """Only the home folder's console may fill in this machine's variables and folders."""
    from skillapp.kinds.mcp.config_file import LARGEST_CONFIG, Origin, read_entries
    from skillapp.publishing.sources.import_report import ImportReport
    from skillapp.spec.parsing.yaml_document import decode

    with file.open("rb") as opened:
        data = opened.read(LARGEST_CONFIG + 1)
    read_entries(data)

    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.mcp_config import ConfigChoices, import_config

        folder = file.absolute().parent
        origin = Origin(folder.parent if folder.name in (".vscode", ".cursor") else folder, os.environ)
        return import_config(data, ConfigChoices(**choices), actor=actor, origin=origin, **terms)

    body = choices | terms | {"config": decode(data, file.name)}
    reply = console.perform(here, "POST", "/mcp-servers/import-config", expect="skills", json=body)
    return ImportReport.model_validate(reply)


def _folders_of(name: str, console: Console) -> tuple[list[str], list[str]]:
    source = next((each for each in known_sources(console) if each.name == name), None)
    if source is None:
        raise NotFound(f"There is no source named {name[:60]!r}.", hint="`skill-console mcp list` shows the servers.")
    if "command" not in source.terms:
        raise Refusal("Only a server with a `command` can be given a folder.")
    return source.terms.get("read", []), source.terms.get("write", [])


def _set_folders(name: str, console: Console, **terms: Any) -> "ImportReport":
    from skillapp.publishing.sources.import_report import ImportReport

    def here(actor: Actor) -> Any:
        from skillapp.publishing.sources.local_folders import set_folders

        return set_folders(name, actor=actor, **terms)

    path = route("mcp-servers", name, "folders")
    return ImportReport.model_validate(console.perform(here, "PUT", path, expect="skills", json=terms))


def _in_full(folders: list[str] | None, console: Console) -> list[str]:
    """A shell leaves `~` and a relative path as they are after `SERVER=`."""
    parts = (("", "", given) if given.startswith("/") else given.rpartition("=") for given in folders or ())
    return [name + equals + _full_path(Path(folder), console) for name, equals, folder in parts]


def _full_path(folder: Path, console: Console) -> str:
    """With --url a folder is one on the console's machine, so nothing of this one is added to it."""
    return os.path.normpath(folder.expanduser().absolute() if isinstance(console, HomeConsole) else folder)
