import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, Reason, at_terminal, print_json, stdout, warn_first
from skillapp.cli.publishing import Team, end_with_import
from skillapp.errors import Refusal

if TYPE_CHECKING:
    from skillapp.access.actor import Actor
    from skillapp.publishing.sources.import_report import ImportReport

app = typer.Typer()
servers = typer.Typer(help="Import another MCP server's tools as skills.", no_args_is_help=True)
app.add_typer(servers, name="mcp", rich_help_panel="Write skills")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and store nothing.")]
_FILE, _FOLDER = "From an mcpServers file", "[SERVER=]FOLDER"


@servers.command("import")
def mcp_import(
    name: Annotated[str | None, typer.Argument(help="What to call the server. It is the group of its skills.")] = None,
    url: Annotated[str | None, typer.Argument(help="Its Streamable HTTP or SSE endpoint.")] = None,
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
    as_json: AsJson = False,
) -> None:
    """Publish each of a server's tools as a skill."""
    if config and any((name, header, listing_header, auth, prefix is not None, tool)):
        raise typer.BadParameter(
            "The file names its servers, their addresses and their headers.", param_hint="--config"
        )
    if not config and (server or read or write):
        raise typer.BadParameter("--server, --read and --write go with --config FILE.")
    if config:
        session = None if shared_session is None else "shared" if shared_session else "user"
        choices = {"servers": server or [], "read": _in_full(read), "write": _in_full(write), "session": session}
        end_with_import(
            _import_file(config, choices, team, dry_run=dry_run, replace=replace or not at_terminal()), as_json
        )
    if name is None or url is None:
        raise typer.BadParameter("Give the server's NAME and URL, or --config FILE.")
    actor = open_home()
    from pydantic import ValidationError

    from skillapp.kinds.mcp.source import McpSource, read_auth, read_headers
    from skillapp.publishing.sources.importing import OTHER_URL, import_source

    try:
        source = McpSource(
            name=name,
            url=url,
            headers=read_headers(header or []),
            listing_headers=read_headers(listing_header or []),
            auth=read_auth(auth or []),
            session="shared" if shared_session else "user",
            prefix=prefix,
            tools=tool or [],
        )
    except ValidationError as error:
        raise Refusal.of_validation(error.errors()) from None
    try:
        report = import_source(
            source, actor=actor, team=team or None, dry_run=dry_run, replace=replace or not at_terminal()
        )
    except Refusal as refusal:
        if refusal.code != OTHER_URL:
            raise
        warn_first([refusal.message])
        report = import_source(source, actor=actor, team=team or None, replace=True)
    end_with_import(report, as_json)


@servers.command("refresh")
def mcp_refresh(
    name: Annotated[str | None, typer.Argument(show_default="every server")] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Retire the skills that the refresh leaves out.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Import again. A tool that has changed becomes a version that waits for an operator."""
    actor = open_home()
    from skillapp.publishing.report import ReportedProblem
    from skillapp.publishing.sources.import_report import ImportReport
    from skillapp.publishing.sources.importing import refresh_source
    from skillapp.publishing.sources.store import list_sources

    whole = ImportReport(dry_run=dry_run)
    for each in [name] if name else [each.name for each in list_sources(actor=actor) if each.source.startswith("mcp:")]:
        try:
            if prune and not dry_run and at_terminal():
                _ask_before_pruning(each, actor)
            report = refresh_source(each, actor=actor, prune=prune, dry_run=dry_run)
        except Refusal as refusal:
            said = {"message": f"{refusal.message} {refusal.hint}", "reason": refusal.message, "fix": refusal.hint}
            report = ImportReport(problems=[ReportedProblem.model_validate(said | {"level": "error"})])
        for field in ("skills", "changed", "retired", "restored", "problems"):
            getattr(whole, field).extend(getattr(report, field))
    end_with_import(whole, as_json, changes_only=True)


@servers.command("folders")
def mcp_folders(
    name: str,
    read: Annotated[list[Path] | None, typer.Option(help="Let it read this folder. Repeat it for more.")] = None,
    write: Annotated[list[Path] | None, typer.Option(help="Let it change this folder.")] = None,
    remove: Annotated[list[Path] | None, typer.Option(help="Take this folder away.")] = None,
    reason: Reason = "",
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Give a local server folders, or take them away. With no option, show them."""
    actor = open_home()
    from skillapp.publishing.sources.local_folders import local_terms, set_folders

    terms = local_terms(name)
    reads, writes, removed = ({_full_path(each) for each in given or ()} for given in (read, write, remove))
    if unknown := sorted(removed - {*terms.read, *terms.write}):
        raise typer.BadParameter(f"{name} does not have {unknown[0]}.", param_hint="--remove")
    if named := reads | writes | removed:
        reads, writes = reads | set(terms.read) - named, writes | set(terms.write) - named
        report = set_folders(name, [*reads], [*writes], actor=actor, dry_run=dry_run, reason=reason)
        end_with_import(report, as_json)
    if as_json:
        print_json({"read": terms.read, "write": terms.write})
        return
    lines = [f"read   {folder}" for folder in terms.read] + [f"write  {folder}" for folder in terms.write]
    stdout.print("\n".join(lines) or f"{name} has been given no folder.")


@servers.command("list")
def mcp_list(as_json: AsJson = False) -> None:
    """Show the servers, and their skills."""
    actor = open_home()
    from skillapp.publishing.sources.store import list_servers, list_sources

    found = [each for each in list_sources(actor=actor) if each.source.startswith("mcp:")]
    if as_json:
        remote = [server.model_dump(mode="json") for server in list_servers(actor=actor)]
        local = [each.model_dump(mode="json") for each in found if each.type != "mcp"]
        print_json({"servers": remote, "local_servers": local})
        return
    for server in found:
        stdout.print(f"{server.name}  {server.address}", style="bold")
        for skill in server.skills:
            waiting = f"({skill.waiting} waits)" if skill.waiting else ""
            stdout.print("  " + " ".join(filter(None, (skill.name, skill.version, waiting))))
    if not found:
        stdout.print("No server's tools have been imported.")


@servers.command("forget")
def mcp_forget(name: str, reason: Reason = "") -> None:
    """Stop refreshing a server. Its skills stay."""
    actor = open_home()
    from skillapp.publishing.sources.store import forget_source

    forget_source(name, actor=actor, reason=reason)
    stdout.print(f"Forgot {name}. Its skills stay.")


def _import_file(file: Path, choices: dict[str, Any], team: str, *, dry_run: bool, replace: bool) -> "ImportReport":
    actor = open_home()
    from skillapp.kinds.mcp.config_file import LARGEST_CONFIG, Origin
    from skillapp.publishing.sources.mcp_config import ConfigChoices, import_config

    with file.open("rb") as opened:
        data = opened.read(LARGEST_CONFIG + 1)
    folder = file.absolute().parent
    origin = Origin(folder.parent if folder.name in (".vscode", ".cursor") else folder, os.environ)
    return import_config(
        data, ConfigChoices(**choices), actor=actor, team=team or None, dry_run=dry_run, replace=replace, origin=origin
    )


def _in_full(folders: list[str] | None) -> list[str]:
    """A shell leaves `~` and a relative path as they are after `SERVER=`."""
    parts = (("", "", given) if given.startswith("/") else given.rpartition("=") for given in folders or ())
    return [name + equals + _full_path(Path(folder)) for name, equals, folder in parts]


def _full_path(folder: Path) -> str:
    return os.path.normpath(folder.expanduser().absolute())


def _ask_before_pruning(name: str, actor: "Actor") -> None:
    from skillapp.publishing.sources.importing import refresh_source

    preview = refresh_source(name, actor=actor, prune=True, dry_run=True)
    if preview.retired:
        warn_first([f"This retires {', '.join(preview.retired)}.", *(problem.message for problem in preview.problems)])
