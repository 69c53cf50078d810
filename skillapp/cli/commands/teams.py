from typing import Annotated, Any

import typer

from skillapp.access.actor import Actor, Role
from skillapp.cli.output import AsJson, Reason, print_json
from skillapp.cli.remote import Key, Url, connect, route

app = typer.Typer()
teams = typer.Typer(help="Manage teams and their members.", no_args_is_help=True)
app.add_typer(teams, name="team", rich_help_panel="Access")


@teams.command("create")
def team_create(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Add a team."""

    def here(actor: Actor) -> None:
        from skillapp.access.teams import create_team

        create_team(name, actor=actor, reason=reason)

    connect(url, key).perform(here, "POST", "/teams", expect="name", json={"name": name, "reason": reason})
    typer.echo(f"Added the team {name}.")


@teams.command("list")
def team_list(as_json: AsJson = False, url: Url = "", key: Key = "") -> None:
    """Show each team's members and skills."""

    def here(actor: Actor) -> Any:
        from skillapp.access.team_summaries import list_teams

        return list_teams(actor=actor)

    found = connect(url, key).items(here, "/teams")
    if as_json:
        print_json({"items": found})
        return
    for team in found:
        typer.echo(team["name"])
        if team["members"] is not None:
            members = ", ".join(f"{user} ({role})" for user, role in team["members"].items())
            typer.echo(f"  members: {members or 'none'}")
        typer.echo(f"  skills: {', '.join(team['skills']) or 'none'}")
    if not found:
        typer.echo("There are no teams. Add one with `skill-console team create NAME`.")


@teams.command("delete")
def team_delete(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Delete a team that has nothing left but members."""

    def here(actor: Actor) -> None:
        from skillapp.access.teams import delete_team

        delete_team(name, actor=actor, reason=reason)

    connect(url, key).perform(here, "DELETE", route("teams", name), expect="", params={"reason": reason})
    typer.echo(f"Deleted the team {name}.")


@teams.command("member")
def team_member(
    team: str,
    user: str,
    role: Annotated[Role | None, typer.Option(case_sensitive=False, help="Their role in the team.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take them out of the team.")] = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
) -> None:
    """Add a user to a team, change their role in it, or remove them."""
    if remove == bool(role):
        raise typer.BadParameter("Give either --role or --remove.")

    def here(actor: Actor) -> None:
        from skillapp.access.users import change_member

        change_member(team, user, role, actor=actor, reason=reason)

    console, path = connect(url, key), route("teams", team, "members", user)
    if role:
        console.perform(here, "PUT", path, expect="name", json={"role": role, "reason": reason})
        typer.echo(f"{user} has the {role} role in {team}.")
    else:
        console.perform(here, "DELETE", path, expect="", params={"reason": reason})
        typer.echo(f"{user} is not in {team}.")
