import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal

import typer
from rich.table import Table

from skillapp.access.actor import Actor, Role
from skillapp.cli.home import open_home
from skillapp.cli.output import AsJson, Reason, print_json, stderr, stdout
from skillapp.cli.remote import Key, Url, connect, route

app = typer.Typer()
keys = typer.Typer(help="Make, list, rotate and revoke API keys.", no_args_is_help=True)
users = typer.Typer(help="Manage the people who can sign in.", no_args_is_help=True)
app.add_typer(keys, name="key", rich_help_panel="Access")
app.add_typer(users, name="user", rich_help_panel="Access")

RoleOption = Annotated[Role, typer.Option(case_sensitive=False)]
PersonsRole = StrEnum("PersonsRole", [*(role.value for role in Role), "none"])  # type: ignore[misc]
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
    url: Url = "",
    key: Key = "",
) -> None:
    """Print a new key, alone. It is not shown again."""
    terms: dict[str, Any] = {
        "skills": skill or [],
        "groups": group or [],
        "granted": grant or [],
        "expires_at": (datetime.now(UTC) + timedelta(days=days)).isoformat() if days else None,
        "rate_limit": rate_limit,
    }
    terms |= {} if team is None else {"team": team}
    terms |= {"owner": owner} if owner else {}

    def here(actor: Actor) -> Any:
        from skillapp.access.keys import create_key
        from skillapp.access.names import key_name_warnings

        text = create_key(name, role, actor=actor, **terms)
        return {"key": text, "warnings": key_name_warnings(name) + _scope_warnings(name)}

    issued = connect(url, key).perform(here, "POST", "/keys", expect="key", json={"name": name, "role": role} | terms)
    typer.echo(issued["key"])
    _warn(issued["warnings"])


@keys.command("revoke")
def key_revoke(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Stop a key from working."""

    def here(actor: Actor) -> None:
        from skillapp.access.keys import revoke_key

        revoke_key(name, actor=actor, reason=reason)

    connect(url, key).perform(here, "POST", route("keys", name, "revoke"), expect="name", json={"reason": reason})
    typer.echo(f"Revoked {name}.")


@keys.command("rotate")
def key_rotate(name: str, reason: Reason = "", url: Url = "", key: Key = "") -> None:
    """Print a new key with the same name and terms. The old one stops working."""

    def here(actor: Actor) -> Any:
        from skillapp.access.keys import rotate_key

        return {"key": rotate_key(name, actor=actor, reason=reason), "warnings": _scope_warnings(name)}

    path = route("keys", name, "rotate")
    issued = connect(url, key).perform(here, "POST", path, expect="key", json={"reason": reason})
    typer.echo(issued["key"])
    _warn(issued["warnings"])


@keys.command("list")
def key_list(
    team: Annotated[str, typer.Option(help="Only this team's.")] = "",
    as_json: AsJson = False,
    url: Url = "",
    key: Key = "",
) -> None:
    """Show each key's role, state and last use."""
    columns = ("name", "role", "team", "owner", "state", "last_used_at")

    def here(actor: Actor) -> Any:
        from skillapp.access.keys import key_state, list_keys

        rows = (vars(each) | {"state": key_state(each)} for each in list_keys(actor=actor, team=team))
        return [{column: row[column] for column in columns} for row in rows]

    found = connect(url, key).items(here, "/keys", team=team)
    _print_rows(
        found, columns, as_json, "There are no keys. Make one with `skill-console key create NAME --role agent`."
    )


@users.command("create")
def user_create(
    name: str,
    role: Annotated[PersonsRole, typer.Option(case_sensitive=False)],
    team: Annotated[str, typer.Option(help="The role then holds in this team, and not over the whole console.")] = "",
    password_stdin: PasswordStdin = False,
    url: Url = "",
    key: Key = "",
) -> None:
    """Add a user."""
    password = _read_password(password_stdin)

    def here(actor: Actor) -> Any:
        from skillapp.access.names import user_name_warnings
        from skillapp.access.users import create_user

        create_user(name, _role(role), password, actor=actor, team=team)
        return {"warnings": user_name_warnings(name)}

    body = {"name": name, "role": role, "password": password} | ({"team": team} if team else {})
    created = connect(url, key).perform(here, "POST", "/users", expect="name", json=body)
    standing = "with no role" if role == "none" else f"as {role} in {team}" if team else f"as {role}"
    typer.echo(f"Added {name} {standing}.")
    _warn(created["warnings"])


@users.command("password")
def user_password(name: str, password_stdin: PasswordStdin = False) -> None:
    """Give a user a new password. It also lifts a lock after failed sign-ins."""
    password = _read_password(password_stdin)
    actor = open_home()
    from skillapp.access.users import set_password

    set_password(name, password, actor=actor)
    typer.echo(f"{name} has a new password.")


@users.command("recover")
def user_recover(name: str, reason: Reason = "") -> None:
    """Make a user an admin, new if need be, and print a link that signs them in once."""
    actor = open_home()
    from django.conf import settings

    from skillapp.access.recovery import LINK_MINUTES, recover_admin

    path = f"/recover/{recover_admin(name, actor=actor, reason=reason)}/"
    where = "this link" if settings.PUBLIC_URL else "this path of the console"
    typer.echo(f"{name} is an admin. Open {where} within {LINK_MINUTES} minutes:\n{settings.PUBLIC_URL}{path}")


@users.command("change")
def user_change(
    name: str,
    role: Annotated[PersonsRole | None, typer.Option(case_sensitive=False, help="Over the whole console.")] = None,
    active: Annotated[bool | None, typer.Option("--active/--inactive", help="Whether they may sign in.")] = None,
    reason: Reason = "",
    url: Url = "",
    key: Key = "",
) -> None:
    """Change a user's role, or deactivate them."""

    def here(actor: Actor) -> Any:
        from skillapp.access.users import change_user, get_user, summarize_user

        change_user(name, actor=actor, role=_role(role) if role else None, active=active, reason=reason)
        return summarize_user(get_user(name))

    body = {"role": role, "active": active, "reason": reason}
    user = connect(url, key).perform(here, "PATCH", route("users", name), expect="name", json=body)
    has = f"the {user['role']} role" if user["role"] != "none" else "no role over the whole console"
    typer.echo(f"{name} has {has}, and {'may' if user['active'] else 'may not'} sign in.")


@users.command("list")
def user_list(as_json: AsJson = False, url: Url = "", key: Key = "") -> None:
    """Show each user's role and last sign-in."""

    def here(_: Actor) -> Any:
        from skillapp.access.users import summarize_user
        from skillapp.models.access import User

        return map(summarize_user, User.objects.order_by("username").prefetch_related("memberships"))

    found, columns = connect(url, key).items(here, "/users"), ("name", "role", "teams", "active", "signed_in_at")
    _print_rows(
        found, columns, as_json, "There are no users. Add one with `skill-console user create NAME --role admin`."
    )


def _role(given: str) -> Role | Literal["none"]:
    return "none" if given == "none" else Role(given)


def _scope_warnings(name: str) -> list[str]:
    from skillapp.access.key_grants import withheld_warnings
    from skillapp.access.keys import actor_of_key, get_key
    from skillapp.catalog.live_catalog import LiveCatalog
    from skillapp.catalog.scope import scope_gaps

    key, catalog = get_key(name), LiveCatalog()
    holder = actor_of_key(key)
    if holder.role is Role.AGENT:
        catalog.refresh()
    return [*map(str, scope_gaps(catalog.snapshot, holder)), *withheld_warnings(key)]


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        stderr.print(f"warning: {warning}", style="yellow")


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    return typer.prompt("Password", hide_input=True, confirmation_prompt=True)


def _print_rows(found: list[dict[str, Any]], columns: Iterable[str], as_json: bool, if_none: str) -> None:
    """A column about teams or owners is left out while no row has one."""
    shown = [name for name in columns if name not in ("team", "teams", "owner") or any(row.get(name) for row in found)]
    rows = [{name: _moment(row[name]) if name.endswith("_at") else row[name] for name in shown} for row in found]
    if as_json:
        return print_json({"items": rows})
    table = Table(*shown, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    return stdout.print(table if rows else if_none)


def _moment(at: str | None) -> str | None:
    return datetime.fromisoformat(at).isoformat(timespec="seconds") if at else None


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{team} ({role})" for team, role in value.items())
    return "never" if value is None else str(value)
