import json
import sys
from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor
from skillapp.cli.output import AsJson, Reason, print_json
from skillapp.cli.remote import Key, Url, connect, route

app = typer.Typer()
secrets = typer.Typer(help="Keep the secrets that skills need.", no_args_is_help=True)
app.add_typer(secrets, name="secret", rich_help_panel="Access")

Team = Annotated[str | None, typer.Option(help="The team whose secret it is. With none it is shared.")]


@secrets.command("set")
def secret_set(name: str, team: Team = None, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Set or replace a secret. Its value comes from stdin, and so stays out of the shell's history."""
    if sys.stdin.isatty():
        value = typer.prompt("Value", hide_input=True)
    else:
        value = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")

    def here(actor: Actor) -> Any:
        from skillapp.access.secrets import set_secret

        return {"team": set_secret(name, value, actor=actor, team=team, reason=reason)}

    # Escaped to ASCII, a value that is not text reaches the console and is refused there in the usual words.
    body = json.dumps({"value": value, "team": team, "reason": reason})
    request: dict[str, Any] = {"content": body, "headers": {"Content-Type": "application/json"}}
    stored = connect(url, key).perform(here, "PUT", route("secrets", name), expect="name", **request)
    typer.echo(f"Set {name} for {stored['team']}." if stored.get("team") else f"Set {name}.")


@secrets.command("list")
def secret_list(
    team: Annotated[str, typer.Option(help="Only this team's, and the shared ones that its skills need.")] = "",
    as_json: AsJson = False,
    url: Url = "",
    key: Key = "",
) -> None:
    """Name the secrets that are set or needed."""

    def here(actor: Actor) -> Any:
        from skillapp.catalog.secret_uses import secrets_of_team

        return secrets_of_team(team, actor=actor)

    found = connect(url, key).items(here, "/secrets", team=team)
    if as_json:
        print_json({"secrets": found})
        return
    names = [f"{each['name']} ({each['team']})" if each.get("team") else each["name"] for each in found]
    width = max(map(len, names), default=0)
    lines = (
        f"{name:{width}}  {each['state']:10}  {', '.join(each['needed_by'])}".rstrip()
        for name, each in zip(names, found, strict=True)
    )
    typer.echo("\n".join(lines) or "No secret is set, and no skill needs one.")


@secrets.command("delete")
def secret_delete(name: str, team: Team = None, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Delete a secret. Skills that need it stop serving, unless a shared one of that name takes its place."""

    def here(actor: Actor) -> None:
        from skillapp.access.secrets import delete_secret

        delete_secret(name, actor=actor, team=team, reason=reason)

    params = {"reason": reason} | ({} if team is None else {"team": team})
    connect(url, key).perform(here, "DELETE", route("secrets", name), expect="", params=params)
    typer.echo(f"Deleted {name}.")
