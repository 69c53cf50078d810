import json
from pathlib import Path
from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, print_json, stderr, stdout
from skillapp.cli.remote import Key, Url, connect
from skillapp.errors import Refusal

app = typer.Typer()
PANEL = "Configuration as code"
config = typer.Typer(help="Write the console's configuration as one file.", no_args_is_help=True)
app.add_typer(config, name="config", rich_help_panel=PANEL)

HAS_CHANGES = 3
"""The exit code of a plan that has changes. An error is 1, and wrong usage 2."""
_SIGNS = {"add": ("+", "green"), "change": ("~", "yellow"), "remove": ("-", "red")}

File = Annotated[
    typer.FileBinaryRead, typer.Argument(metavar="FILE", help="The configuration, or - for standard input.")
]
Prune = Annotated[bool, typer.Option("--prune", help="Remove what the file's sections do not list.")]
Force = Annotated[bool, typer.Option("--force", help="Undo an operator's disable, retirement or rollback.")]
SkipMissing = Annotated[
    bool, typer.Option("--skip-missing", help="Hold back what needs a skill, secret or user that is not there yet.")
]


@config.command()
def export(
    team: Annotated[str, typer.Option(help="Only this team's part.", show_default=False)] = "",
    versions: Annotated[bool, typer.Option("--versions", help="Also the version that each skill serves.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="Write it here.")] = None,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Print teams, skills' settings, sources, alert rules, channels, the policy and the secrets' names."""
    from skillapp.operations.configuration.writing import as_yaml

    def here(actor: Actor) -> Any:
        from skillapp.operations.configuration.export import export_configuration

        return export_configuration(actor=actor, team=team, versions=versions)

    params = {"team": team, "versions": versions}
    exported = connect(url, key).perform(here, "GET", "/config", expect="skills", params=params)
    text = json.dumps(exported, indent=2, ensure_ascii=False) + "\n" if as_json else as_yaml(exported)
    if output is None:
        typer.echo(text.encode(), nl=False)
        return
    try:
        output.write_bytes(text.encode())
    except OSError as error:
        raise Refusal(f"{output} cannot be written: {error.strerror}.") from None


@config.command()
def schema(url: Url = "", key: Key = "", as_json: AsJson = False) -> None:
    """Print the file's JSON Schema, for editors."""

    def here(actor: Actor) -> Any:
        from skillapp.operations.configuration.model import configuration_schema

        return configuration_schema()

    print_json(connect(url, key).perform(here, "GET", "/config/schema", expect="$schema"))


@app.command(rich_help_panel=PANEL)
def plan(
    file: File,
    prune: Prune = False,
    force: Force = False,
    skip_missing: SkipMissing = False,
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Show what `apply` would change. It exits 0 if that is nothing, and 3 if there are changes."""
    result = _send("plan", file, url, key, as_json, prune=prune, force=force, skip_missing=skip_missing)
    raise typer.Exit(HAS_CHANGES if result["changes"] else 0)


@app.command(rich_help_panel=PANEL)
def apply(
    file: File,
    prune: Prune = False,
    force: Force = False,
    skip_missing: SkipMissing = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
    as_json: AsJson = False,
) -> None:
    """Make the console as the file says: all of it, or nothing."""
    _send("apply", file, url, key, as_json, prune=prune, force=force, skip_missing=skip_missing, reason=reason)


def _send(verb: str, file: typer.FileBinaryRead, url: str, key: str, as_json: bool, **options: Any) -> Any:
    from skillapp.operations.configuration.report import FILE_BYTES, ApplyOptions, require_small
    from skillapp.spec.parsing.yaml_document import decode

    content, name = file.read(FILE_BYTES + 1), str(getattr(file, "name", "<stdin>"))
    require_small(len(content), name)
    decode(content, name)

    def here(actor: Actor) -> Any:
        from skillapp.operations.configuration.apply import apply_configuration, plan_configuration

        operation = apply_configuration if verb == "apply" else plan_configuration
        return operation(content, name, ApplyOptions(**options), actor=actor)

    # The bytes are sent as they are, so that the audit log has the file's own digest.
    body = {"content": content.decode(), "file": name} | options
    try:
        result = connect(url, key).perform(here, "POST", f"/config/{verb}", expect="changes", json=body)
    except Refusal as refusal:
        if as_json:
            print_json({"success": False, "error": refusal.as_error()})
        raise
    if as_json:
        print_json(result)
    else:
        _show(result, applied=verb == "apply")
    return result


def _show(result: dict[str, Any], *, applied: bool) -> None:
    changes, held = result["changes"], result.get("held", [])
    for change in changes:
        _show_difference(change)
    if held:
        stdout.print("\nHeld back:" if changes else "Held back:", style="bold")
    for change in held:
        _show_difference(change)
        stdout.print(f"    {change['reason']}", style="dim")
    for warning in result.get("warnings", []):
        stderr.print(f"warning: {warning}", style="yellow")
    count = f"{len(changes):,} {'change' if len(changes) == 1 else 'changes'}"
    summary = "No changes" if not changes else f"Applied {count}" if applied else f"{count} to apply"
    stdout.print(("\n" if changes or held else "") + summary + (f", and {len(held):,} held back." if held else "."))


def _show_difference(change: dict[str, Any]) -> None:
    sign, colour = _SIGNS[change["action"]]
    subject = "policy" if change["kind"] == "policy" else f"{change['kind']} {change['name']}"
    stdout.print(f"{sign} {subject}", style=colour)
    for field in change["after"] | change["before"]:
        sides = [_value(side[field]) for side in (change["before"], change["after"]) if field in side]
        stdout.print(f"    {field}: {' -> '.join(sides)}")


def _value(value: Any) -> str:
    return "(default)" if value is None else json.dumps(value, ensure_ascii=False).removesuffix(".0")
