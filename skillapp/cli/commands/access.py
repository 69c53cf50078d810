import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from rich.table import Table

from skillapp.access.actor import Role
from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, Reason, print_json, stderr, stdout

app = typer.Typer()
keys = typer.Typer(help="Make, list, rotate and revoke API keys.", no_args_is_help=True)
users = typer.Typer(help="Manage the people who can sign in.", no_args_is_help=True)
app.add_typer(keys, name="key", rich_help_panel="Access")
app.add_typer(users, name="user", rich_help_panel="Access")

RoleOption = Annotated[Role, typer.Option(case_sensitive=False)]
PasswordStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")]


@keys.command("create")
def key_create(
    name: str,
    role: RoleOption,
    skill: Annotated[list[str] | None, typer.Option(help="Limit an agent key to this skill. Repeatable.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="Limit an agent key to this group. Repeatable.")] = None,
    grant: Annotated[list[str] | None, typer.Option(help="Also let it see this private skill. Repeatable.")] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Let it expire after this many days.")] = None,
    rate_limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The most calls it may make a minute.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="The team that it belongs to, and in which its role holds.")] = None,
    owner: Annotated[str, typer.Option(help="The user whom it counts as, where a second person is required.")] = "",
) -> None:
    """Print a new key, alone. It is not shown again."""
    actor = open_home()
    from skillapp.access.keys import create_key
    from skillapp.access.names import key_name_warnings

    key = create_key(
        name,
        role,
        actor=actor,
        skills=skill or (),
        groups=group or (),
        granted=grant or (),
        expires_at=datetime.now(UTC) + timedelta(days=days) if days else None,
        rate_limit=rate_limit,
        team=team,
        owner=owner,
    )
    typer.echo(key)
    _warn(key_name_warnings(name))
    _warn_of_scope(name)


@keys.command("revoke")
def key_revoke(name: str, reason: Reason = "") -> None:
    """Stop a key from working."""
    actor = open_home()
    from skillapp.access.keys import revoke_key

    revoke_key(name, actor=actor, reason=reason)
    typer.echo(f"Revoked {name}.")


@keys.command("rotate")
def key_rotate(name: str, reason: Reason = "") -> None:
    """Print a new key with the same name and terms. The old one stops working."""
    actor = open_home()
    from skillapp.access.keys import rotate_key

    typer.echo(rotate_key(name, actor=actor, reason=reason))
    _warn_of_scope(name)


@keys.command("list")
def key_list(as_json: AsJson = False) -> None:
    """Show each key's role, state and last use."""
    open_home()
    from skillapp.access.keys import key_state
    from skillapp.models.access import ApiKey

    rows = [
        {"name": key.name, "role": key.role, "state": key_state(key), "last_used_at": _moment(key.last_used_at)}
        for key in ApiKey.objects.order_by("name")
    ]
    _print_rows(rows, as_json, "There are no keys. Make one with `skill-console key create NAME --role agent`.")


@users.command("create")
def user_create(name: str, role: RoleOption, password_stdin: PasswordStdin = False) -> None:
    """Add a user."""
    password = _read_password(password_stdin)
    actor = open_home()
    from skillapp.access.names import user_name_warnings
    from skillapp.access.users import create_user

    create_user(name, role, password, actor=actor)
    typer.echo(f"Added {name} as {role}.")
    _warn(user_name_warnings(name))


@users.command("password")
def user_password(name: str, password_stdin: PasswordStdin = False) -> None:
    """Give a user a new password. It also lifts a lock after failed sign-ins."""
    password = _read_password(password_stdin)
    actor = open_home()
    from skillapp.access.users import set_password

    set_password(name, password, actor=actor)
    typer.echo(f"{name} has a new password.")


@users.command("change")
def user_change(
    name: str,
    role: Annotated[Role | None, typer.Option(case_sensitive=False)] = None,
    active: Annotated[bool | None, typer.Option("--active/--inactive", help="Whether they may sign in.")] = None,
    reason: Reason = "",
) -> None:
    """Change a user's role, or deactivate them."""
    actor = open_home()
    from skillapp.access.users import change_user, get_user

    change_user(name, actor=actor, role=role, active=active, reason=reason)
    user = get_user(name)
    typer.echo(f"{name} has the {user.role} role, and {'may' if user.is_active else 'may not'} sign in.")


@users.command("list")
def user_list(as_json: AsJson = False) -> None:
    """Show each user's role and last sign-in."""
    open_home()
    from skillapp.models.access import User

    rows = [
        {"name": user.username, "role": user.role, "active": user.is_active, "signed_in_at": _moment(user.last_login)}
        for user in User.objects.order_by("username")
    ]
    _print_rows(rows, as_json, "There are no users. Add one with `skill-console user create NAME --role admin`.")


def _warn_of_scope(name: str) -> None:
    from skillapp.access.keys import actor_of_key, get_key
    from skillapp.catalog.live_catalog import LiveCatalog
    from skillapp.catalog.scope import scope_gaps

    holder, catalog = actor_of_key(get_key(name)), LiveCatalog()
    if holder.role is Role.AGENT:
        catalog.refresh()
    _warn(map(str, scope_gaps(catalog.snapshot, holder)))


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        stderr.print(f"warning: {warning}", style="yellow")


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    return typer.prompt("Password", hide_input=True, confirmation_prompt=True)


def _moment(at: datetime | None) -> str | None:
    return at.isoformat(timespec="seconds") if at else None


def _print_rows(rows: list[dict[str, Any]], as_json: bool, if_none: str) -> None:
    if as_json:
        return print_json({"items": rows})
    table = Table(*(rows[0] if rows else ()), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("never" if value is None else str(value) for value in row.values()))
    return stdout.print(table if rows else if_none)
