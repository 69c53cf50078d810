from typing import Annotated, Any

import typer
from rich.table import Table

from skillapp.access.actor import Actor, Role
from skillapp.cli.output import AsJson, Reason, print_json, stdout
from skillapp.cli.remote import Key, Url, connect

app = typer.Typer()
groups = typer.Typer(help="Map the identity provider's groups to roles and skills.", no_args_is_help=True)
app.add_typer(groups, name="group", rich_help_panel="Access")

Team = Annotated[str, typer.Option(help="The role is in this team, and not over the whole console.")]


@groups.command("map")
def group_map(
    group: str,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="`agent` is for the group's access tokens.")],
    team: Team = "",
    skill: Annotated[list[str] | None, typer.Option(help="Limit its tokens to this skill. Repeatable.")] = None,
    skill_group: Annotated[
        list[str] | None, typer.Option(help="Limit them to this group of skills. Repeatable.")
    ] = None,
    grant: Annotated[list[str] | None, typer.Option(help="Also give them this private skill. Repeatable.")] = None,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
) -> None:
    """Give a group's people a role, or its access tokens a scope."""
    scope = {"skills": skill or [], "groups": skill_group or [], "granted": grant or []}
    values: dict[str, Any] = {"group": group, "role": role, "team": team} | scope

    def here(actor: Actor) -> Any:
        from skillapp.access.oidc.group_map import MappedGroup, map_group

        entry = MappedGroup.of(**values)
        map_group(entry, actor=actor, reason=reason)
        return entry

    entry = connect(url, key).perform(here, "PUT", "/group-map", expect="group", json=values | {"reason": reason})
    typer.echo(f"{entry['group']} gives {_gives(entry)}.")


@groups.command("unmap")
def group_unmap(
    group: str,
    team: Team = "",
    tokens: Annotated[bool, typer.Option("--tokens", help="Remove the scope of its tokens, and not a role.")] = False,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
) -> None:
    """Take a role or a scope from a group."""

    def here(actor: Actor) -> None:
        from skillapp.access.oidc.group_map import unmap_group

        unmap_group(group, team, tokens, actor=actor, reason=reason)

    removal = {"group": group, "team": team, "tokens": tokens, "reason": reason}
    connect(url, key).perform(here, "DELETE", "/group-map", expect="", params=removal)
    typer.echo(f"Removed that entry of {group}.")


@groups.command("list")
def group_list(as_json: AsJson = False, url: Url = "", key: Key = "") -> None:
    """Show what each group gives."""

    def here(actor: Actor) -> Any:
        from skillapp.access.oidc.group_map import read_group_map

        return read_group_map()

    entries = connect(url, key).items(here, "/group-map")
    if as_json:
        return print_json({"items": entries})
    table = Table("group", "gives", box=None, pad_edge=False)
    for entry in entries:
        table.add_row(entry["group"], _gives(entry))
    return stdout.print(table if entries else "No group is mapped. Use `skill-console group map GROUP --role ROLE`.")


def _gives(entry: dict[str, Any]) -> str:
    if entry["role"] != Role.AGENT:
        return f"the {entry['role']} role " + (f"in {entry['team']}" if entry["team"] else "over the whole console")
    scope = [*entry["skills"], *(f"the group {name}" for name in entry["groups"])] or ["every public skill"]
    return f"its tokens {', '.join(scope + entry['granted'])}"
